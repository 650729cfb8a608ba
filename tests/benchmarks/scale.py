"""Measure compile time, growth with the number of rows, and peak memory.

Usage, from the project's root: python -m tests.benchmarks.scale
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings

import numpy as np
from sklearn.base import clone

import skdbn
from tests.benchmarks.speed import patches

FIRST_USE = """
import time, warnings, numpy as np
from skdbn import *
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
reals = rng.laplace(size=(300, 15))
bits = rng.random((300, 600)) < np.linspace(0, 0.3, 300)[:, None]
labels = rng.integers(9, size=(300, 40))
table = np.hstack([reals, labels])
short = dict(n_iter=80, partition=AIS(budget=0.3), random_state=0)
textbook = dict(layer0__optimizer='sgd', layer0__algorithm='cd', layer0__sigma=0.8)
def work(X={rows}):
    start = time.perf_counter()
    {model}.fit(X).score(X[:5])
    return time.perf_counter() - start
print(work() - work())
"""
FIRST_USES = {
    "BernoulliRBM(400, **short)": "bits",
    "GaussianRBM(100, **short)": "reals",
    "DeepBeliefNet((100, 100), layer_params=textbook, **short)": "reals",
    "SemiRestrictedRBM(100, **short)": "bits[:, :200]",
    "CategoricalRBM(100, **short)": "labels",
    "MixedRBM(100, categorical_features=range(15, 55), **short)": "table",
    "MeanCovarianceRBM(100, gates='gamma', **short)": "reals",
    "DeepBeliefNet((30, 30), **short)": "reals",
    "DeepBeliefNet((250, 250, 20), **short)": "reals",
    "DeepBoltzmannMachine((100, 100), **short)": "bits",
    "ICA()": "reals",
}


def compile_seconds():
    for model, rows in FIRST_USES.items():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_USE.format(model=model, rows=rows)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            first, later = (
                float(subprocess.check_output(command, env=environment)) for _ in range(2)
            )
        print(f"Compiling for {model} adds {first:.1f} s once, and then {later:.2f} s", flush=True)


def best_seconds(work, X):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work(X)
        times.append(time.perf_counter() - start)
    return min(times)


def traced(name, work):
    tracemalloc.start()
    start = time.perf_counter()
    work()
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{name}: peak {peak / 1e6:.0f} MB with the output, {seconds:.0f} s while traced")


def main():
    warnings.simplefilter("ignore")
    compile_seconds()
    rows = patches()
    X = np.tile(rows, (50, 1)) + 0.01 * np.random.default_rng(0).normal(size=(1_000_000, 15))
    settings = {"n_iter": 3, "partition": skdbn.AIS(100, 100, check=False), "random_state": 0}
    net = skdbn.DeepBeliefNet((100, 100), n_importance_samples=64, **settings).fit(rows)
    works = {
        "GaussianRBM.fit": skdbn.GaussianRBM(100, **settings).fit,
        "DeepBeliefNet.fit": clone(net).fit,
        "DeepBeliefNet.score": net.score,
        "MoG.fit": skdbn.MoG(5, max_iter=20, tol=0).fit,
    }
    for name, work in works.items():
        few, many = (best_seconds(work, X[:n]) for n in (30_000, 300_000))
        print(f"{name}: ten times the rows take {many / few:.1f} times as long", flush=True)
    for n_samples in (128, "auto"):
        net.set_params(n_importance_samples=n_samples)
        traced(f"Scoring a million rows, {n_samples} samples", lambda: net.score(X))
    traced(
        "Potential at 50,000 rows",
        lambda: skdbn.potential_log_likelihood(net.layers_[0], X[:50_000]),
    )


if __name__ == "__main__":
    main()
