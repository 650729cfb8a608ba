"""Figure 9: what each layer adds, by training rule, before and after wake-sleep."""

import matplotlib.pyplot as plt
from study import RULES, Study, mark

from skdbn import potential_log_likelihood

study = Study(__doc__)
train, test, _ = study.patches(4)
figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained", sharey=True)

print("Bits per component with 1, 2 and 3 layers")
for k, rule in enumerate(RULES):
    greedy = study.nets(study.paper_layers(rule), train)
    tuned = [greedy[0], *(study.fine_tune(net, train, study.epochs(100)) for net in greedy[1:])]
    for ax, title, models in zip(
        axes, ["Greedy", "After wake-sleep"], [greedy, tuned], strict=True
    ):
        estimates = [study.score(model, test) for model in models]
        ax.plot([1, 2, 3], [e.bits_per_component for e in estimates], f"C{k}o-", label=rule)
        ax.set(title=title, xlabel="Layers", xticks=[1, 2, 3])
        print(f"{rule:7}{title:17}", *(f"{e.bits_per_component:.4f}{mark(e)}" for e in estimates))
    potential = study.cached(potential_log_likelihood, greedy[0], train)
    axes[0].axhline(potential.optimistic_bits, color=f"C{k}", linestyle="--", linewidth=0.8)
    print(
        f"{rule:7}{'Potential':17} {potential.optimistic_bits:.4f} on the training rows", flush=True
    )
axes[0].set_ylabel("Bits per component")
axes[1].legend()
study.save(figure, "figure_9")
