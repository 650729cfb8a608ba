"""Check the error bars and the `reliable` flag against models with exact answers.

Usage, from the project's root: python -m tests.benchmarks.calibration [--runs 8] [--first-seed 0]

Each run makes a model of its own, from one of the recipes in `tests/problems.py`, and scores it
after saving and loading. After tuning a rule, test it from a first seed that was not used before.
Exits 1 if a criterion at the foot of the table fails.
"""

import argparse
import pickle
import sys
import warnings

import numpy as np
from joblib import Memory, Parallel, delayed

import skdbn
from tests import deep_oracles, oracles
from tests.problems import catalogue

LEAST_COVERAGE = 0.9
HIGHEST_ERROR = 0.2
MOST_FLAGGED = 0.05


def one_run(name, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        net, X, log_p = catalogue()[name][1](seed=seed)
        build = deep_oracles.build if isinstance(net, dict) else oracles.build
        saved = pickle.dumps(net if hasattr(net, "fit") else build(net, X, seed))
        X, y = X if isinstance(X, tuple) else (X, None)
        estimate = skdbn.log_likelihood(pickle.loads(saved), X, y=y)
    return estimate.mean - log_p.mean(), estimate.mc_error, estimate.reliable


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=8, help="runs of each recipe")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cache", help="folder that keeps finished runs")
    parser.add_argument("--only", default="", help="run the recipes whose name holds this")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    run = Memory(args.cache, verbose=0).cache(one_run)
    seeds = range(args.first_seed, args.first_seed + args.runs)
    results = []
    print(f"{'recipe':44} reliable  within 2 errors  mean error  highest  mc_error")
    for name, (quality, _) in catalogue().items():
        if args.only not in name:
            continue
        runs = Parallel(args.jobs)(delayed(run)(name, seed) for seed in seeds)
        error, mc_error, reliable = np.array(runs).T
        inside = (np.abs(error) <= 2 * mc_error) & (reliable > 0)
        results.append(np.column_stack([error, reliable, inside, [quality == "well"] * args.runs]))
        print(
            f"{name:44} {reliable.sum():8.0f} {inside.sum():16} {error.mean():+11.3f} "
            f"{error.max():+8.3f} {np.median(mc_error):9.3f}",
            flush=True,
        )
    error, reliable, inside, well = np.concatenate(results).T
    if not reliable.any():
        print("No run was called reliable.")
        return int(well.any())
    coverage, highest = inside.sum() / reliable.sum(), error[reliable > 0].max()
    flagged = (well * (1 - reliable)).sum() / max(1, well.sum())
    print(f"{len(error)} runs of {len(results)} recipes, {reliable.sum():.0f} called reliable")
    print(f"reliable and within 2 mc_error: {coverage:.1%} (at least {LEAST_COVERAGE:.0%})")
    print(f"highest reliable error: {highest:+.3f} nats (at most {HIGHEST_ERROR:+})")
    print(f"lowest reliable error: {error[reliable > 0].min():+.3f} nats")
    print(
        f"well-trained runs flagged: {flagged:.1%} of {well.sum():.0f} (at most {MOST_FLAGGED:.0%})"
    )
    return int(coverage < LEAST_COVERAGE or highest > HIGHEST_ERROR or flagged > MOST_FLAGGED)


if __name__ == "__main__":
    sys.exit(main())
