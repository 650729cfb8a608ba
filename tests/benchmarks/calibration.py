"""Check the error bars and the `reliable` flag against models with exact answers.

Usage, from the project's root: python -m tests.benchmarks.calibration [--runs 8] [--cache DIR]

Each model is several small ones side by side, so it is too wide to enumerate and yet exactly
known. The small ones are trained on scikit-learn's digits and photographs, or drawn at random.
Exits 1 if a criterion at the foot of the table fails.
"""

import argparse
import sys
import warnings
from functools import partial

import numpy as np
from joblib import Memory, Parallel, delayed
from sklearn.datasets import load_digits, load_sample_images

import skdbn
from skdbn import BernoulliRBM, DeepBeliefNet, GaussianRBM, SemiRestrictedRBM
from skdbn.images import PatchPreprocessor, sample_patches
from tests import oracles

N_ROWS = 100
N_BLOCKS = 6
WELL = {"n_iter": 100}
BADLY = {"n_iter": 60, "algorithm": "cd", "optimizer": "sgd", "learning_rate": 0.08}
BADLY_REAL = {**BADLY, "n_iter": 15, "learning_rate": 0.01}


def digit_pixels(width, seed):
    bits = load_digits().data > 7
    busy = np.flatnonzero(np.abs(bits.mean(axis=0) - 0.5) < 0.48)
    return np.random.default_rng(seed).permutation(bits[:, np.roll(busy, -5 * seed)[:width]]) * 1.0


def patches(width, seed):
    pixels = sample_patches(load_sample_images().images, 3, 3000, random_state=seed)
    return PatchPreprocessor().fit_transform(pixels)[:, :width]


def trained(read, width, layers, fine_tune_iter=0):
    nets, rows = [], []
    for seed in range(N_BLOCKS):
        X = read(width, seed)
        model = DeepBeliefNet(layers, fine_tune_iter=fine_tune_iter, random_state=seed).fit(X)
        nets.append([oracles.parameters_of(layer) for layer in model.layers_])
        rows.append(X[:N_ROWS])
    return oracles.wide_problem(nets, N_ROWS, rows=rows)


def random(kinds, sizes, strength):
    nets = [oracles.random_net(kinds, sizes, 10 * k, strength) for k in range(N_BLOCKS)]
    return oracles.wide_problem(nets, N_ROWS)


def far_top(n_units):
    """Return a two-layer net whose top layer has a far mode."""
    below = oracles.random_layer("bernoulli", 12, 12, 0, 0.1)
    below["components"] += 6 * np.eye(12)
    below["intercept_visible"] -= 3
    below["intercept_hidden"] -= 4
    tops = [oracles.random_layer("semi", 12, 4, seed, 0.15) for seed in range(3)]
    for top in tops:
        top["intercept_visible"] -= 1.5
    rows = [oracles.draw([below, top], N_ROWS, seed) for seed, top in enumerate(tops)]
    tops[0] = oracles.with_far_mode(tops[0], n_units, 3.0, strength=20)
    return oracles.wide_problem([[below, top] for top in tops], N_ROWS, rows=rows)


def catalogue():
    """Return each model's kind of training and recipe, by name."""
    B, G, S, far = BernoulliRBM, GaussianRBM, SemiRestrictedRBM, oracles.far_mode_problem
    bits, reals = partial(partial, trained, digit_pixels), partial(partial, trained, patches, 8)
    models = {}
    for quality, binary, real in [("well", WELL, WELL), ("badly", BADLY, BADLY_REAL)]:
        first = G(10, **real) if quality == "well" else G(10, sigma=0.5, **real)
        upper = binary if quality == "well" else real
        recipes = {
            "Bernoulli": bits(40, [B(10, **binary)]),
            "Gaussian": reals([first]),
            "Semi-restricted": bits(12, [S(8, **binary)]),
            "Fully visible": bits(12, [S(0, **binary)]),
            "Bernoulli, 2 layers": bits(10, [B(8, **binary), B(10, **upper)]),
            "Gaussian, 2 layers": reals([first, S(8, **upper)]),
            "Gaussian, 3 layers": reals([first, S(8, **upper), S(8, **upper)]),
        }
        models |= {f"{name}, {quality} trained": (quality, make) for name, make in recipes.items()}
    models["Bernoulli, 3 layers, well trained"] = (
        "well",
        bits(10, [B(n, **WELL) for n in (6, 10, 10)]),
    )
    hard = {**BADLY, "n_iter": 400}
    models["Bernoulli, overtrained by CD(1)"] = "badly", bits(40, [B(12, **hard)])
    models["Semi-restricted, overtrained by CD(1)"] = "badly", bits(12, [S(10, **hard)])
    models["Gaussian, narrow, by CD(1)"] = (
        "badly",
        reals([G(12, sigma=0.25, algorithm="cd", n_iter=150)]),
    )
    planted = {
        "Bernoulli, strong random weights": partial(random, ["bernoulli"], [20, 10], 1.5),
        "Semi-restricted, 2 layers, random": partial(random, ["semi"] * 2, [6, 5, 5], 0.3),
        "Bernoulli, single-unit far mode": partial(far, "bernoulli", 1),
        "Bernoulli, collective far mode": partial(far, "bernoulli", 6, nats=0.5),
        "Gaussian, single-unit far mode": partial(far, "gaussian", 1, nats=0.0, strength=60),
        "Gaussian, collective far mode": partial(far, "gaussian", 6, strength=40),
        "Gaussian, rarely reached mode": partial(far, "gaussian", 1, strength=16),
        "Semi-restricted, single-unit far mode": partial(far, "semi", 1, strength=20),
        "Semi-restricted, collective far mode": partial(far, "semi", 6, nats=1.0, strength=20),
        "2 layers, far mode in the top": partial(far_top, 1),
    }
    return models | {name: ("built", make) for name, make in planted.items()}


def make_problem(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return catalogue()[name][1]()


def one_run(name, problem, seed):
    net, X, log_p = problem
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", skdbn.LikelihoodWarning)
        estimate = skdbn.log_likelihood(oracles.build(net, X, seed), X)
    return estimate.mean - log_p.mean(), estimate.mc_error, estimate.reliable


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=8, help="runs of each model")
    parser.add_argument("--cache", help="folder that keeps finished runs")
    parser.add_argument("--only", default="", help="run the models whose name holds this")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    make, run = (Memory(args.cache, verbose=0).cache(f) for f in (make_problem, one_run))
    results = []
    print(f"{'model':40} reliable  within 2 errors  mean error  highest  mc_error")
    for name, (quality, _) in catalogue().items():
        if args.only not in name:
            continue
        problem = make(name)
        runs = Parallel(args.jobs)(delayed(run)(name, problem, seed) for seed in range(args.runs))
        error, mc_error, reliable = np.array(runs).T
        inside = (np.abs(error) <= 2 * mc_error) & (reliable > 0)
        results.append(np.column_stack([error, reliable, inside, [quality == "well"] * args.runs]))
        print(
            f"{name:40} {reliable.sum():8.0f} {inside.sum():16} {error.mean():+11.3f} "
            f"{error.max():+8.3f} {np.median(mc_error):9.3f}",
            flush=True,
        )
    error, reliable, inside, well = np.concatenate(results).T
    coverage, highest = inside.sum() / reliable.sum(), error[reliable > 0].max()
    flagged = (well * (1 - reliable)).sum() / max(1, well.sum())
    print(f"{len(error)} runs of {len(results)} models, {reliable.sum():.0f} called reliable")
    print(f"reliable and within 2 mc_error: {coverage:.1%} (at least 90%)")
    print(f"highest reliable error: {highest:+.3f} nats (at most +0.5)")
    print(f"well-trained runs flagged: {flagged:.1%} (at most 5%)")
    return int(coverage < 0.9 or highest > 0.5 or flagged > 0.05)


if __name__ == "__main__":
    sys.exit(main())
