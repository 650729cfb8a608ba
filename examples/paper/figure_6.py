"""Figure 6: effective sample sizes of the estimator, by training rule and after wake-sleep."""

from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
from study import Study

study = Study(__doc__)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
N_SAMPLES = 1000


def show(ax, name, net, X, **style):
    estimate = study.score(deepcopy(net).set_params(n_importance_samples=N_SAMPLES), X[:300])
    relative = estimate.ess / N_SAMPLES
    ax.hist(relative, np.linspace(0, 1, 26), density=True, histtype="step", label=name, **style)
    print(f"{name:32} median relative ESS {np.median(relative):.2f}", flush=True)


train, test, _ = study.patches(4)
for rule, colour in [("CD(1)", "C0"), ("PCD", "C1")]:
    _, two, three = study.nets(study.paper_layers(rule), train)
    show(left, f"{rule}, 2 layers", two, test, color=colour, linewidth=2)
    show(left, f"{rule}, 3 layers", three, test, color=colour, linewidth=0.8)
tuned = study.fine_tune(two, train, study.epochs(100))
show(left, "PCD, 2 layers, wake-sleep", tuned, test, color="C2", linewidth=2)

train, test, _ = study.patches(20)
for sigma in (0.7, 1.0):
    show(
        right,
        f"sigma = {sigma}",
        study.nets(study.large_layers(sigma), train)[1],
        test,
        linewidth=2,
    )

for ax, title in [(left, "4x4 patches"), (right, "20x20 patches")]:
    ax.set(xlabel="Relative effective sample size", ylabel="Density", title=title)
    ax.legend(fontsize="small")
study.save(figure, "figure_6")
