"""Time `ICA` to the likelihood of scikit-learn's FastICA, with skdbn's marginals on its sources.

Usage, from the project's root: python -m tests.benchmarks.ica

The rows are whitened patches of two photographs. The likelihood is that of other patches.
"""

import time
import warnings

import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.decomposition import FastICA

from skdbn import ICA
from skdbn.images import PatchPreprocessor, sample_patches

N_ROWS = 50_000
STEPS = 5, 10, 15, 20, 30, 50, 70, 100, 200, 500


def timed_fit(model, X):
    start = time.perf_counter()
    model.fit(X)
    return time.perf_counter() - start


def with_fitted_marginals(theirs, train, test):
    """Return the likelihood of their unmixing matrix. On one column, `ICA` is just a marginal."""
    pairs = zip(*(theirs.transform(X).T[:, :, None] for X in (train, test)), strict=True)
    marginals = sum(ICA(random_state=0).fit(source).score(other) for source, other in pairs)
    return marginals + np.linalg.slogdet(theirs.components_)[1]


def main():
    warnings.simplefilter("ignore")
    for size in (4, 8, 12):
        pixels = sample_patches(load_sample_images().images, size, 2 * N_ROWS, random_state=0)
        rows = np.random.default_rng(0).permutation(PatchPreprocessor().fit_transform(pixels))
        train, test = np.split(rows.astype(float), 2)
        theirs = FastICA(random_state=0)
        allowed = timed_fit(theirs, train)
        level = with_fitted_marginals(theirs, train, test)
        print(f"{size}x{size}: FastICA scores {level:.3f} after {allowed:.2f} s", end="; ")
        for n_steps in STEPS:
            ours = ICA(max_iter=n_steps, random_state=0)
            taken = timed_fit(ours, train)
            if (score := ours.score(test)) >= level:
                break
        print(f"ICA {score:.3f} after {taken:.2f} s and {n_steps} steps", flush=True)


if __name__ == "__main__":
    main()
