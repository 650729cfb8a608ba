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
import time, warnings, numpy as np, skdbn
warnings.simplefilter("ignore")
X = np.random.default_rng(0).laplace(size=(300, 15))
def work():
    start = time.perf_counter()
    skdbn.DeepBeliefNet({sizes}, n_iter=2, partition=skdbn.AIS(20, 20)).fit(X).score(X[:5])
    return time.perf_counter() - start
print(work() - work())
"""


def compile_seconds():
    for sizes in [(30, 30), (250, 250, 20)]:  # the second needs every kernel of the nets
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_USE.format(sizes=sizes)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            first, later = (
                float(subprocess.check_output(command, env=environment)) for _ in range(2)
            )
        print(f"Compiling for a net of {sizes} adds {first:.1f} s once, and then {later:.2f} s")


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
