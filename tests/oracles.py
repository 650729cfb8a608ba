"""Models with exact answers, worked out from the documented energies without the library.

A layer is a dict of `from_parameters` arguments, and a net is a list of layers, bottom first.
"""

from itertools import product

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

import skdbn

KINDS = ["bernoulli", "gaussian", "semi"]


def all_states(n_units):
    return np.array(list(product([0.0, 1.0], repeat=n_units))).reshape(2**n_units, n_units)


def random_layer(kind, n_visible, n_hidden, seed=0, strength=0.8):
    rng = np.random.default_rng(seed)
    layer = {
        "components": strength * rng.standard_normal((n_hidden, n_visible)),
        "intercept_visible": 0.5 * rng.standard_normal(n_visible),
        "intercept_hidden": 0.5 * rng.standard_normal(n_hidden),
    }
    if kind == "gaussian":
        layer["components"] *= 0.7
        layer["sigma"] = rng.uniform(0.5, 1.5, n_visible)
    if kind == "semi":
        upper = np.triu(strength * rng.standard_normal((n_visible, n_visible)), 1)
        layer["lateral"] = upper + upper.T
    return layer


def random_net(kinds, sizes, seed=0, strength=0.8):
    return [
        random_layer(kind, sizes[k], sizes[k + 1], seed + k, strength)
        for k, kind in enumerate(kinds)
    ]


def estimator_class(layer):
    if "sigma" in layer:
        return skdbn.GaussianRBM
    return skdbn.SemiRestrictedRBM if "lateral" in layer else skdbn.BernoulliRBM


def build(net, X=None, random_state=0, **params):
    """Return an RBM for a layer or a net of one layer, and otherwise a DBN."""
    net = [net] if isinstance(net, dict) else net
    params |= {"X": X, "random_state": random_state}
    if len(net) == 1:
        return estimator_class(net[0]).from_parameters(**net[0], **params)
    layers = [estimator_class(layer).from_parameters(**layer) for layer in net]
    return skdbn.DeepBeliefNet.from_layers(layers, **params)


def parameters_of(rbm):
    names = ["components", "intercept_visible", "intercept_hidden", "sigma", "lateral"]
    return {name: getattr(rbm, f"{name}_") for name in names if hasattr(rbm, f"{name}_")}


def negative_energy(layer, x, y):
    """Return -E for every pair, as rows of x by rows of y."""
    weights, b, c = layer["components"], layer["intercept_visible"], layer["intercept_hidden"]
    if "sigma" in layer:
        own = -0.5 * (((x - b) / layer["sigma"]) ** 2).sum(axis=1)
        x = x / layer["sigma"]
    else:
        own = (
            x @ b + 0.5 * ((x @ layer["lateral"]) * x).sum(axis=1) if "lateral" in layer else x @ b
        )
    return own[:, None] + x @ (y @ weights).T + y @ c


def log_hidden_marginal(layer):
    """Return the unnormalised log probability of every hidden state."""
    weights, b = layer["components"], layer["intercept_visible"]
    y = all_states(len(weights))
    if "sigma" in layer:
        shift, sigma = y @ weights, np.broadcast_to(layer["sigma"], b.shape)
        volume = np.log(np.sqrt(2 * np.pi) * sigma).sum()
        return y @ layer["intercept_hidden"] + shift @ (b / sigma) + (shift**2).sum(1) / 2 + volume
    if "lateral" in layer:
        return logsumexp(negative_energy(layer, all_states(len(b)), y), axis=0)
    return y @ layer["intercept_hidden"] + np.logaddexp(0, y @ weights + b).sum(axis=1)


def log_z(layer):
    return logsumexp(log_hidden_marginal(layer))


def log_p(net, X):
    """Return the exact log-likelihood of each row."""
    first, *above = [net] if isinstance(net, dict) else net
    y = all_states(len(first["components"]))
    joint = negative_energy(first, np.asarray(X, float), y)
    if not above:
        return logsumexp(joint, axis=1) - log_z(first)
    return logsumexp(joint - log_hidden_marginal(first) + log_p(above, y), axis=1)


def draw(net, n_rows, seed=0):
    """Return exact samples."""
    rng = np.random.default_rng(seed)
    first, *above = [net] if isinstance(net, dict) else net
    weights, b = first["components"], first["intercept_visible"]
    y = all_states(len(weights))
    prior = log_p(above, y) if above else log_hidden_marginal(first) - log_z(first)
    y = y[rng.choice(len(y), n_rows, p=np.exp(prior - logsumexp(prior)))]
    if "sigma" in first:
        return b + first["sigma"] * (y @ weights + rng.standard_normal((n_rows, len(b))))
    if "lateral" not in first:
        return (rng.logistic(size=(n_rows, len(b))) < y @ weights + b).astype(float)
    x = all_states(len(b))
    return x[np.argmax(negative_energy(first, x, y) + rng.gumbel(size=(len(x), n_rows)), axis=0)]


def side_by_side(layers):
    """Join independent layers of one kind into one that is too wide to enumerate."""
    joined = {}
    for name in layers[0]:
        parts = [layer[name] for layer in layers]
        joined[name] = block_diag(*parts) if np.ndim(parts[0]) == 2 else np.concatenate(parts)
    return joined


def wide_problem(nets, n_rows, seed=0, rows=None):
    """Return the joined net, rows for it, and their exact log-likelihoods."""
    rows = rows or [draw(net, n_rows, seed + k) for k, net in enumerate(nets)]
    joined = [side_by_side(layers) for layers in zip(*nets, strict=True)]
    return joined, np.hstack(rows), sum(log_p(n, X) for n, X in zip(nets, rows, strict=True))


def with_far_mode(layer, n_units, nats, seed=0, strength=None):
    """Add hidden units that, all on, make a mode far from the data with e**nats times its mass.

    One unit gives a single-unit mode, and several a collective one. The layer's rows stay as
    they were drawn, since the new units are off wherever the old model puts its mass.
    """
    rng = np.random.default_rng(seed)
    n_visible = len(layer["intercept_visible"])
    if "sigma" in layer:
        direction = rng.standard_normal(n_visible)
        direction *= (strength or 16) / np.linalg.norm(direction)
    else:
        direction = (strength or 8) * np.where(draw(layer, 200, seed).mean(axis=0) < 0.5, 1, -1)
    weights = np.vstack([layer["components"], np.tile(direction / n_units, (n_units, 1))])
    far = {**layer, "components": weights}
    far["intercept_hidden"] = np.concatenate([layer["intercept_hidden"], np.zeros(n_units)])
    all_on = all_states(len(weights))[:, -n_units:].all(axis=1)
    excess = logsumexp(log_hidden_marginal(far)[all_on]) - log_z(layer)
    far["intercept_hidden"][-n_units:] = (nats - excess) / n_units
    return far


def far_mode_problem(kind, n_units, nats=4.0, seed=0, n_blocks=6, strength=None):
    """Return a wide layer with a far mode in one block, rows that avoid it, and exact scores."""
    width = {"bernoulli": 60, "gaussian": 8, "semi": 12}[kind]
    blocks = [random_layer(kind, width, 5, seed + k, 0.3) for k in range(n_blocks)]
    if kind != "gaussian":
        blocks[0]["intercept_visible"] -= 4 if kind == "semi" else 1.5
    rows = [draw(block, 200, seed + k) for k, block in enumerate(blocks)]
    blocks[0] = with_far_mode(blocks[0], n_units, nats, seed, strength)
    return wide_problem([[block] for block in blocks], 200, rows=rows)


def assert_frequencies(X, states, probabilities, n_errors=4.5):
    """Check that each state is as frequent in X as its probability says."""
    counts = np.array([(state == X).all(axis=1).sum() for state in states])
    expected = len(X) * probabilities
    assert counts.sum() == len(X)
    assert np.all(np.abs(counts - expected) <= n_errors * np.sqrt(expected + 1))
