"""Figure 7: the estimator's error against its time, for 50 patches of 20x20 pixels."""

import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
from study import Study

from skdbn import AIS, DeepBeliefNet, LikelihoodWarning

study = Study(__doc__)
train, test, _ = study.patches(20)
counts = [1, 4, 16, 64] if study.quick else [1, 4, 16, 64, 256]
figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained", sharey=True)
warnings.simplefilter("ignore", LikelihoodWarning)  # too few samples are the point here


def measure(layers, X, n_samples, seed):
    """Return bits per component, without log Z and its error, and the seconds they took."""
    net = DeepBeliefNet.from_layers(
        layers, n_importance_samples=n_samples, partition=AIS(2, 1, check=False), random_state=seed
    )
    log_z = net.log_partition().value
    start = time.perf_counter()
    return -(net.score(X) + log_z) / X.shape[1] / np.log(2), time.perf_counter() - start


for ax, sigma in zip(axes, (1.0, 0.7), strict=True):
    layers = study.large_nets(sigma, train)[1].layers_
    best, _ = study.cached(measure, layers, test[:50], 8 * counts[-1], 99)
    runs = np.array(
        [[study.cached(measure, layers, test[:50], n, s) for s in range(5)] for n in counts]
    )
    errors, seconds = runs[..., 0] - best, np.median(runs[..., 1], axis=1)
    ax.errorbar(seconds, errors.mean(axis=1), errors.std(axis=1, ddof=1), fmt="o")
    ax.axhline(0, color="grey", linewidth=0.5)
    ax.set(xscale="log", xlabel="Seconds for 50 patches", title=f"sigma = {sigma}")
    for n, error, taken in zip(counts, errors.mean(axis=1), seconds, strict=True):
        print(f"sigma {sigma}: {n:5} samples, {taken:6.2f} s, error {error:+.5f} bits", flush=True)
axes[0].set_ylabel("Error (bits per component)")
study.save(figure, "figure_7")
