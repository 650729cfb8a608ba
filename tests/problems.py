"""Recipes for wide models with exact answers. Each gives a net, rows and their log-likelihoods.

A model is several small ones side by side, so it is too wide to enumerate and yet exactly known.
The small ones are trained on scikit-learn's digits and photographs, or drawn at random. A model of
a table is one fitted estimator instead, whose hidden states are listed.
"""

from functools import partial

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.datasets import load_digits, load_sample_images

from skdbn import (
    AIS,
    BernoulliRBM,
    CategoricalRBM,
    ConditionalRBM,
    DeepBeliefNet,
    DeepBoltzmannMachine,
    GaussianRBM,
    MeanCovarianceRBM,
    MixedRBM,
    SemiRestrictedRBM,
)
from skdbn.images import PatchPreprocessor, sample_patches
from tests import deep_oracles, oracles
from tests.conditional_oracles import conditional_log_p
from tests.tables.kinds import KINDS, log_p_by_hidden_states, rows_of

N_ROWS = 100
N_BLOCKS = 6
GREYS = [0, 1, 2, 3]
WELL = {"n_iter": 100}
BADLY = {"n_iter": 60, "algorithm": "cd", "optimizer": "sgd", "learning_rate": 0.08}
BADLY_REAL = {**BADLY, "n_iter": 15, "learning_rate": 0.01}


def block_seeds(seed, n_blocks=N_BLOCKS):
    """Return seeds that no other block, layer or `seed` shares."""
    return range(1000 * seed, 1000 * seed + 10 * n_blocks, 10)


def digit_greys(width, seed):
    pixels = load_digits().data
    rng = np.random.default_rng(seed)
    busy = np.flatnonzero(np.abs((pixels > 7).mean(axis=0) - 0.5) < 0.48)
    return rng.permutation(np.minimum(pixels // 4, 3)[:, np.roll(busy, rng.integers(64))[:width]])


def digit_bits(width, seed):
    return 1.0 * (digit_greys(width, seed) > 1)


def patches(width, seed):
    pixels = sample_patches(load_sample_images().images, 3, 3000, random_state=seed)
    return PatchPreprocessor().fit_transform(pixels)[:, :width]


def clustered_bits(width, seed):
    rng = np.random.default_rng(seed)
    centres = rng.random((4, width)) < 0.5
    rows = centres[rng.choice(4, 1500, p=rng.dirichlet(np.ones(4)))]
    return 1.0 * (rows ^ (rng.random(rows.shape) < 0.05))


def trained(read, width, layers, seed=0, scale=1):
    """The rows are training rows, times `scale`."""
    nets, rows = [], []
    for own_seed in block_seeds(seed):
        X = read(width, own_seed)
        model = DeepBeliefNet(layers, random_state=own_seed).fit(X)
        nets.append([oracles.parameters_of(layer) for layer in model.layers_])
        rows.append(scale * X[:N_ROWS])
    return oracles.wide_problem(nets, N_ROWS, rows=rows)


def random(kinds, sizes, strength, seed=0, n_blocks=N_BLOCKS):
    nets = [oracles.random_net(kinds, sizes, own, strength) for own in block_seeds(seed, n_blocks)]
    return oracles.wide_problem(nets, N_ROWS, 1000 * seed)


def far_mode(*args, seed=0, **kwargs):
    return oracles.far_mode_problem(*args, seed=1000 * seed, **kwargs)


def far_top(n_units, seed=0):
    """Return a two-layer net whose top layer has a far mode."""
    seeds = range(3 * seed, 3 * seed + 3)
    below = oracles.random_layer("bernoulli", 12, 12, seed, 0.1)
    below["components"] += 6 * np.eye(12)
    below["intercept_visible"] -= 3
    below["intercept_hidden"] -= 4
    tops = [oracles.random_layer("semi", 12, 4, own, 0.15) for own in seeds]
    for top in tops:
        top["intercept_visible"] -= 1.5
    rows = [oracles.draw([below, top], N_ROWS, own) for own, top in zip(seeds, tops, strict=True)]
    tops[0] = oracles.with_far_mode(tops[0], n_units, 3.0, strength=20)
    return oracles.wide_problem([[below, top] for top in tops], N_ROWS, rows=rows)


def light_modes(kind, n_topics, seed=0):
    """Return independent topics, each one hidden unit that is on in 0.5% to 3% of the rows."""
    rng = np.random.default_rng(seed)
    topics = []
    for own in block_seeds(seed, n_topics):
        topic = oracles.random_layer(kind, rng.integers(6, 12), 1, own, strength=4.0)
        if kind != "gaussian":
            topic["intercept_visible"] -= topic["components"][0] / 2
        off, on = oracles.log_hidden_marginal(topic)
        topic["intercept_hidden"] += logit(rng.uniform(0.005, 0.03)) - (on - off)
        topics.append([topic])
    return oracles.wide_problem(topics, 10 * N_ROWS, 1000 * seed)


def light_far_modes(n_blocks, share, seed=0):
    """Return independent blocks, each with a mode of this share of its mass that no row is near."""
    near = [oracles.random_layer("bernoulli", 20, 2, own) for own in block_seeds(seed, n_blocks)]
    rows = [oracles.draw(layer, N_ROWS, 1000 * seed + k) for k, layer in enumerate(near)]
    blocks = [[oracles.with_far_mode(layer, 1, np.log(share))] for layer in near]
    return oracles.wide_problem(blocks, N_ROWS, rows=rows)


def misleading_q(kinds, seed=0):
    """Return a net whose recognition network is sure of wrong states in one block."""
    nets = [oracles.random_net(kinds, [6, 8, 5], own, 0.6) for own in block_seeds(seed, 4)]
    nets[0][0]["intercept_hidden"] += np.resize([5, -5], 8)  # these biases enter q, and not p
    return oracles.wide_problem(nets, N_ROWS, 1000 * seed)


def trained_deep(read, width, layers, lateral, seed=0):
    machines, rows = [], []
    for own_seed in block_seeds(seed):
        X = read(width, own_seed)
        model = DeepBoltzmannMachine(layers, lateral=lateral, n_iter=40, random_state=own_seed)
        machines.append(deep_oracles.parameters_of(model.fit(X)))
        rows.append(X[:N_ROWS])
    return deep_oracles.side_by_side(machines, rows)


def random_deep(kind, widths, lateral, strength, seed=0):
    seeds = block_seeds(seed)
    machines = [deep_oracles.random_machine(kind, widths, lateral, own, strength) for own in seeds]
    rows = [
        deep_oracles.draw(*pair)
        for pair in zip(machines, [N_ROWS] * len(seeds), seeds, strict=True)
    ]
    return deep_oracles.side_by_side(machines, rows)


def deep_catalogue():
    """Return the recipes of deep Boltzmann machines, as `catalogue` does."""
    models = {}
    for lateral in (False, True):
        kind = "Lateral DBM" if lateral else "DBM"
        bits = partial(partial, trained_deep, digit_bits, 10)
        labels = CategoricalRBM(6, categories=GREYS)
        well = {
            "1 layer": bits([10], lateral),
            "2 layers": bits([6, 6], lateral),
            "3 layers": bits([5, 4, 3], lateral),
            "Gaussian": partial(trained_deep, patches, 8, [8, 5], lateral),
            "categorical": partial(trained_deep, digit_greys, 5, [labels, 5], lateral),
        }
        built = {
            "strong random weights": partial(random_deep, "binary", [6, 5, 5, 4], lateral, 2.0),
            "mixed, random weights": partial(random_deep, "mixed", [6, 6, 6], lateral, 0.8),
        }
        models |= {f"{kind}, {name}, well trained": ("well", make) for name, make in well.items()}
        models |= {f"{kind}, {name}": ("built", make) for name, make in built.items()}
    return models


def table(n_hidden, gap_share, seed=0):
    """Return a fitted model of all kinds of columns and ties, new rows, and their log p."""
    X = rows_of(*KINDS, "rounded", n_rows=1000 + N_ROWS, seed=seed)
    X = np.column_stack([X, 5 - X[:, 1], 3 * X[:, 4], X[:, [-1]].astype(int) % 3 == range(3)])
    X[-3:, -5:-1] = X[:3, -5:-1]  # which breaks the ties
    X[np.random.default_rng(seed).random(X.shape) < gap_share] = np.nan
    model = MixedRBM(n_hidden, n_iter=60, partition=AIS(), random_state=seed).fit(X[:1000])
    return model, X[1000:], log_p_by_hidden_states(model, X[1000:])


def listed_blocks(read, width, blank, seed=0):
    """Return trained blocks as one fitted machine, their training rows, and those rows' log p."""
    parts = [read(width, own) for own in block_seeds(seed)]
    models = [clone(blank).set_params(random_state=seed).fit(X) for X in parts]
    nets = [[oracles.parameters_of(model)] for model in models]
    net, X, log_p = oracles.wide_problem(nets, N_ROWS, rows=[part[:N_ROWS] for part in parts])
    return oracles.build(net, X, seed), X, log_p


def conditional(hidden_units, seed=0):
    """Return a model of 15 pixels given 16 others, some rows of both, and their log p."""
    X, Y = np.hsplit(digit_bits(31, seed), [16])
    model = ConditionalRBM(40, hidden_units=hidden_units, n_iter=60, random_state=seed).fit(X, Y)
    return model, (X[:20], Y[:20]), conditional_log_p(model, X[:20], Y[:20])


def catalogue():
    """Return each recipe's kind of training, and its function of a `seed`, by name."""
    B, G, S = BernoulliRBM, GaussianRBM, SemiRestrictedRBM
    M = MeanCovarianceRBM
    C = partial(CategoricalRBM, categories=GREYS)
    bits = partial(partial, trained, digit_bits)
    greys = partial(partial, trained, digit_greys)
    reals = partial(partial, trained, patches, 8)
    models = {}
    for quality, binary, real in [("well", WELL, WELL), ("badly", BADLY, BADLY_REAL)]:
        first = G(10, **real) if quality == "well" else G(10, sigma=0.5, **real)
        upper = binary if quality == "well" else real
        recipes = {
            "Bernoulli": bits(40, [B(10, **binary)]),
            "Gaussian": reals([first]),
            "Categorical": greys(20, [C(10, **binary)]),
            "Semi-restricted": bits(12, [S(8, **binary)]),
            "Fully visible": bits(12, [S(0, **binary)]),
            "Bernoulli, 2 layers": bits(10, [B(8, **binary), B(10, **upper)]),
            "Gaussian, 2 layers": reals([first, S(8, **upper)]),
            "Gaussian, 3 layers": reals([first, S(8, **upper), S(8, **upper)]),
        }
        models |= {f"{name}, {quality} trained": (quality, make) for name, make in recipes.items()}
    well = {
        "Bernoulli, 3 layers": bits(10, [B(n, **WELL) for n in (6, 10, 10)]),
        "Categorical, 2 layers": greys(10, [C(8, **WELL), B(8, **WELL)]),
        "Bernoulli, on clusters": partial(trained, clustered_bits, 16, [B(6, **WELL)]),
        "Bernoulli, 600 wide, on clusters": partial(trained, clustered_bits, 100, [B(8, **WELL)]),
        "Gaussian, 2 layers, on outliers": reals([G(10, **WELL), S(8, **WELL)], scale=4),
        "Full covariance": reals([G(10, covariance_type="full", **WELL)]),
        "Gated": reals([M(10, **WELL)]),
        "Gated, more filters": partial(trained, patches, 4, [M(8, n_filters=6, **WELL)]),
        "Gated, 2 layers": reals([M(8, **WELL), S(8, **WELL)]),
        "Table of every kind": partial(table, 16, 0),
        "Table of every kind, with gaps": partial(table, 16, 0.3),
        "Gaussian hidden units": partial(
            listed_blocks, digit_bits, 14, B(8, hidden_units="gaussian", **WELL)
        ),
        "Rectified hidden units": partial(
            listed_blocks, digit_bits, 14, B(8, hidden_units="relu", **WELL)
        ),
        "Rectified, on clusters": partial(
            listed_blocks, clustered_bits, 14, B(4, hidden_units="relu", **WELL)
        ),
        "Potts": partial(listed_blocks, digit_greys, 7, C(0, lateral=True, **WELL)),
        "Conditional": partial(conditional, "bernoulli"),
        "Conditional, rectified": partial(conditional, "relu"),
        "Gamma gates": partial(trained, patches, 2, [M(6, gates="gamma", **WELL)]),
    }
    hard = {**BADLY, "n_iter": 400}
    badly = {
        "Bernoulli, overtrained by CD(1)": bits(40, [B(12, **hard)]),
        "Semi-restricted, overtrained by CD(1)": bits(12, [S(10, **hard)]),
        "Gaussian, narrow, by CD(1)": reals([G(12, sigma=0.25, algorithm="cd", n_iter=150)]),
    }
    far = partial(partial, far_mode)
    built = {
        "Bernoulli, strong random weights": partial(random, ["bernoulli"], [20, 10], 1.5),
        "Categorical, strong random weights": partial(random, ["many labels"], [8, 10], 1.5),
        "Gated, strong random weights": partial(random, ["gated"], [5, 8], 3.0),
        "Gamma gates, more filters, random": partial(random, ["gamma, more filters"], [2, 5], 0.8),
        "Mixed, random weights": partial(random, ["mixed"], [9, 8], 0.6),
        "Semi-restricted, 2 layers, random": partial(random, ["semi"] * 2, [6, 5, 5], 0.3),
        "Bernoulli, single-unit far mode": far("bernoulli", 1),
        "Bernoulli, collective far mode": far("bernoulli", 6, nats=0.5),
        "Gaussian, single-unit far mode": far("gaussian", 1, nats=0.0, strength=60),
        "Gaussian, collective far mode": far("gaussian", 6, strength=40),
        "Gaussian, rarely reached mode": far("gaussian", 1, strength=16),
        "Semi-restricted, single-unit far mode": far("semi", 1, strength=20),
        "Semi-restricted, collective far mode": far("semi", 6, nats=1.0, strength=20),
        "2 layers, far mode in the top": partial(far_top, 1),
        "Bernoulli, many light modes": partial(light_modes, "bernoulli", 60),
        "Gaussian, many light modes": partial(light_modes, "gaussian", 40),
        "Categorical, many light modes": partial(light_modes, "categorical", 40),
        "Bernoulli, a few light far modes": partial(light_far_modes, 10, 0.01),
        "Bernoulli, many light far modes": partial(light_far_modes, 24, 0.01),
        "Gaussian, multimodal posteriors": partial(
            random, ["gaussian", "semi"], [6, 8, 5], 1.0, n_blocks=4
        ),
        "Bernoulli, misleading q": partial(misleading_q, ["bernoulli", "semi"]),
    }
    models |= {f"{name}, well trained": ("well", make) for name, make in well.items()}
    models |= {name: ("badly", make) for name, make in badly.items()}
    return models | {name: ("built", make) for name, make in built.items()} | deep_catalogue()
