"""Figure 6: effective sample sizes of the estimator, by training rule and after wake-sleep."""

import warnings
from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
from study import Study

from skdbn import AIS, LikelihoodWarning, log_likelihood

study = Study(__doc__, sizes=("4,20", "patch sizes to run"))
N_SAMPLES = 1000
N_ROWS = 300  # of each trial


def relative_ess(net, X):
    no_log_z = AIS(2, 1, check=False)  # the weights' spread does not depend on it
    net = deepcopy(net).set_params(n_importance_samples=N_SAMPLES, partition=no_log_z)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LikelihoodWarning)
        return study.cached(log_likelihood, net, X[: 30 if study.quick else N_ROWS]).ess / N_SAMPLES


def small_nets(trial):
    train, test, _ = study.patches(4, trial)
    nets = {rule: study.nets(study.paper_layers(rule, trial), train) for rule in ("CD(1)", "PCD")}
    nets = {rule: models[1:] for rule, models in nets.items()}
    nets["PCD, wake-sleep"] = [study.fine_tune(net, train) for net in nets["PCD"]]
    return {
        (f"{name}, {depth} layers", f"C{k}", 2 if depth == 2 else 0.8): relative_ess(net, test)
        for k, (name, models) in enumerate(nets.items())
        for depth, net in enumerate(models, 2)
    }


def large_nets():
    train, test, _ = study.patches(20)
    return {
        (f"sigma = {sigma}", f"C{k}", 2): relative_ess(study.large_nets(sigma, train)[1], test)
        for k, sigma in enumerate((0.7, 1.0))
    }


for size in map(int, study.args.sizes.split(",")):
    trials = [small_nets(trial) for trial in study.trials] if size == 4 else [large_nets()]
    figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
    for key in trials[0]:
        name, colour, width = key
        shares = np.concatenate([trial[key] for trial in trials])
        style = {"histtype": "step", "label": name, "color": colour, "linewidth": width}
        ax.hist(shares, np.linspace(0, 1, 26), density=True, **style)
        print(f"{name:32} median relative ESS {np.median(shares):.2f}")
    ax.set(
        xlabel="Relative effective sample size", ylabel="Density", title=f"{size}x{size} patches"
    )
    ax.legend(fontsize="small")
    study.save(figure, f"figure_6_{size}")
