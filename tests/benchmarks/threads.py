"""Time two threads against one, from the smallest layers to large ones.

Usage, from the project's root: python -m tests.benchmarks.threads [JOB ...]

Each ratio is of the best of five runs, interleaved, after a warm-up.
"""

import sys
import time
import warnings

import numpy as np

import skdbn
from tests import oracles
from tests.benchmarks.speed import PCD, digits, patches

SIZES = (16, 16), (64, 128), (196, 256), (400, 400), (784, 500)  # visible and hidden units
N_RUNS = 5


def _pixels(width):
    return digits()[:, (784 - width) // 2 :][:, :width].copy()


def _layers(make):
    for n_visible, n_hidden in SIZES:
        yield f"{n_visible} x {n_hidden}", make(_pixels(n_visible), n_hidden)


def _fitting(kind, X, n_hidden, **settings):
    return lambda n_jobs: kind(n_hidden, n_jobs=n_jobs, random_state=0, **settings).fit(X)


def plain_fit():
    settings = {"learning_rate": 0.05, "n_iter": 3, **PCD}
    return _layers(lambda X, n_hidden: _fitting(skdbn.BernoulliRBM, X, n_hidden, **settings))


def default_fit():
    return _layers(lambda X, n_hidden: _fitting(skdbn.BernoulliRBM, X, n_hidden, n_iter=3))


def gaussian_fit():
    def make(X, n_hidden):
        noisy = X + np.random.default_rng(0).standard_normal(X.shape, np.float32)
        return _fitting(skdbn.GaussianRBM, noisy, n_hidden, n_iter=1)

    return _layers(make)


def annealing():
    def make(X, n_hidden):
        model = skdbn.BernoulliRBM(n_hidden, n_iter=2, random_state=0, **PCD).fit(X)
        layer, method = oracles.parameters_of(model), skdbn.AIS(256, 500, check=False)
        return lambda n: oracles.build(layer, X[:500], partition=method, n_jobs=n).log_partition()

    return _layers(make)


def dbn_score():
    X = patches()
    settings = {"n_iter": 2, "n_importance_samples": 200, "random_state": 0}
    for width, n_rows in [(16, 100), (16, 5000), (96, 100), (96, 5000), (400, 2000)]:
        net = skdbn.DeepBeliefNet((width, width), partition=skdbn.AIS(10, 10), **settings).fit(X)

        def score(n_jobs, net=net, rows=X[:n_rows]):
            return net.set_params(n_jobs=n_jobs).score(rows)

        yield f"{width} units, {n_rows} rows", score


def table():
    """Default jobs on a table of skewed counts and amounts, in a few kinds of row."""
    rng = np.random.default_rng(0)
    factors = (
        rng.normal(size=(10_000, 3)) + 2 * rng.normal(size=(5, 3))[rng.integers(5, size=10_000)]
    )
    X = np.exp(factors @ rng.normal(size=(3, 14)) / 4 + rng.normal(2, 0.3, (10_000, 14))).round(1)
    model = skdbn.MixedRBM(random_state=0).fit(X)
    holed = np.where(rng.random(X.shape) < 0.2, np.nan, X)[:1000]
    yield "fit", lambda n: skdbn.MixedRBM(n_jobs=n, random_state=0).fit(X)
    yield "10,000 samples", lambda n: model.set_params(n_jobs=n).sample(10_000, 0)
    yield "1,000 rows with gaps", lambda n: model.set_params(n_jobs=n).score(holed)


JOBS = [plain_fit, default_fit, gaussian_fit, annealing, dbn_score, table]


def seconds(work, n_jobs):
    start = time.perf_counter()
    work(n_jobs)
    return time.perf_counter() - start


def main():
    warnings.simplefilter("ignore")
    for job in JOBS:
        if sys.argv[1:] and job.__name__ not in sys.argv[1:]:
            continue
        for size, work in job():
            work(2)
            one, two = np.min([[seconds(work, n) for n in (1, 2)] for _ in range(N_RUNS)], axis=0)
            print(f"{job.__name__:14}{size:22}{one:7.3f} s on one, {one / two:.2f}x", flush=True)


if __name__ == "__main__":
    main()
