"""Figure 9: what each layer adds, by training rule, before and after wake-sleep."""

import matplotlib.pyplot as plt
import numpy as np
from study import RULES, Study, in_bits, mark

from skdbn import potential_log_likelihood

study = Study(__doc__, rules=(",".join(RULES), "training rules to run"))
figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained", sharey=True)


def run(rule, trial):
    """Return the estimates for one to three layers, greedy and tuned, and the potential."""
    train, test, _ = study.patches(4, trial)
    greedy = study.nets(study.paper_layers(rule, trial), train)
    tuned = [greedy[0], *(study.fine_tune(net, train) for net in greedy[1:])]
    estimates = [[study.mean_score(model, test) for model in models] for models in (greedy, tuned)]
    return *estimates, study.cached(potential_log_likelihood, greedy[0], test).optimistic_bits


print("Bits per component with 1, 2 and 3 layers; each trial's gains; the largest mc_error")
for k, rule in enumerate(study.args.rules.split(",")):
    *stages, potentials = zip(*(run(rule, trial) for trial in study.trials), strict=True)
    for ax, title, trials in zip(axes, ["Greedy", "After wake-sleep"], stages, strict=True):
        values = np.array([[e.bits_per_component for e in trial] for trial in trials])
        estimates = [e for trial in trials for e in trial]
        ax.plot([1, 2, 3], values.mean(axis=0), f"C{k}o-", label=rule)
        ax.set(title=title, xlabel="Layers", xticks=[1, 2, 3])
        print(
            f"{rule:7}{title:17}{values.mean(axis=0).round(4)}",
            (values[:, :1] - values[:, 1:]).round(4).tolist(),
            f"{max(in_bits(e.mc_error, e) for e in estimates):.4f}{mark(*estimates)}",
        )
    axes[0].axhline(np.mean(potentials), color=f"C{k}", linestyle="--", linewidth=0.8)
    print(f"{rule:7}{'Potential':17} {np.mean(potentials):.4f}", flush=True)
axes[0].set_ylabel("Bits per component")
axes[1].legend()
study.save(figure, "figure_9")
