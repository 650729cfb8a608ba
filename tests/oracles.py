"""Models with exact answers, worked out from the documented energies without the library.

A layer is a dict of `from_parameters` arguments, and a net is a list of layers, bottom first.
"""

from itertools import chain, product

import numpy as np
from scipy.linalg import block_diag
from scipy.special import comb, expit, gammaln, logsumexp, softmax
from scipy.stats import norm

import skdbn
from tests.binomial import Binomial

KINDS = ["bernoulli", "gaussian", "semi"]
# The numbers of labels in a table's columns, repeated as needed; 0 is a real column. Many labels
# take the path that gathers weights, and few the dense one.
TABLES = {
    "categorical": [3, 2, 4],
    "many labels": [7, 9, 5],
    "mixed": [3, 0, 2],
    "mixed, many labels": [0, 12, 9],
}
# The gates, and how many more filters there are than features.
GATED = {
    "gated": ("bernoulli", 0),
    "gated, more filters": ("bernoulli", 2),
    "gamma": ("gamma", 0),
    "gamma, more filters": ("gamma", 2),
}
EVERY_KIND = [*KINDS, *TABLES, "binomial", "correlated"]
# Machines whose hidden states cannot be listed, or are no help, so their rows are listed instead:
# the visible kind, and the hidden units. Only an RBM on its own may be of these kinds.
LISTED = {
    "gaussian hidden": ("bernoulli", "gaussian"),
    "relu": ("bernoulli", "relu"),
    "semi, relu": ("semi", "relu"),
    "labels, gaussian hidden": ("categorical", "gaussian"),
    "labels, relu": ("categorical", "relu"),
    "potts": ("coupled labels", None),
    "potts, bits": ("coupled labels", "bernoulli"),
}
# The log of one hidden unit's sum or integral, under a field.
LOG_SUMS = {
    "bernoulli": lambda field: np.logaddexp(0, field),
    "gaussian": lambda field: -norm.logpdf(field),
    "relu": lambda field: norm.logcdf(field) - norm.logpdf(field),
}
N_TRIALS = 3


def all_states(n_units):
    return np.array(list(product([0.0, 1.0], repeat=n_units))).reshape(2**n_units, n_units)


def random_layer(kind, n_visible, n_hidden, seed=0, strength=0.8):
    rng = np.random.default_rng(seed)
    if kind in GATED:
        return random_gated_layer(*GATED[kind], n_visible, n_hidden, rng, strength)
    if kind in LISTED:
        visible, hidden = LISTED[kind]
        layer = random_layer(visible, n_visible, n_hidden if hidden else 0, seed, 0.6 * strength)
        return layer | {"hidden_units": hidden or "bernoulli"}
    if kind == "coupled labels":
        layer = random_layer("categorical", n_visible, n_hidden, seed, strength)
        own = block_diag(*(np.ones((len(labels),) * 2) for labels in layer["categories"]))
        upper = np.triu(1.5 * strength * rng.standard_normal(own.shape), 1) * (1 - own)
        return layer | {"lateral": upper + upper.T}
    sizes = np.resize(TABLES.get(kind, [0]), n_visible)
    n_visible = np.maximum(sizes, 1).sum()
    layer = {
        "components": strength * rng.standard_normal((n_hidden, n_visible)),
        "intercept_visible": 0.5 * rng.standard_normal(n_visible),
        "intercept_hidden": 0.5 * rng.standard_normal(n_hidden),
    }
    if kind in ("gaussian", "correlated"):
        layer["components"] *= 0.7
        layer["sigma"] = rng.uniform(0.5, 1.5, n_visible)
    if kind == "correlated":
        layer["correlation"] = np.atleast_2d(
            np.corrcoef(rng.normal(size=(n_visible, n_visible + 6)))
        )
    if kind == "semi":
        upper = np.triu(strength * rng.standard_normal((n_visible, n_visible)), 1)
        layer["lateral"] = upper + upper.T
    if kind in TABLES:
        layer["categories"] = [list(range(size)) or None for size in sizes]
    if kind in TABLES and not sizes.all():
        layer["sigma"] = rng.uniform(0.5, 1.5, np.sum(sizes == 0))
    if kind == "binomial":
        layer["components"] *= 0.6
        layer["units"] = Binomial(N_TRIALS)
    return layer


def random_gated_layer(gates, n_more, n_features, n_hidden, rng, strength):
    n_filters = n_features + n_more
    frame = np.linalg.qr(rng.standard_normal((n_filters, n_features)))[0]
    layer = {
        "components": 0.7 * strength * rng.standard_normal((n_hidden, n_filters)),
        "intercept_visible": 0.3 * rng.standard_normal(n_filters),
        "intercept_hidden": 0.5 * rng.standard_normal(n_hidden),
        "filters": frame + 0.15 * rng.standard_normal(frame.shape),
        "pooling": strength * rng.exponential(size=(n_hidden, n_filters)),
        "base_precision": rng.uniform(0.5, 1.0, n_filters),
        "mean": rng.standard_normal(n_features),
    }
    if gates == "gamma":
        layer["gate_shapes"] = rng.uniform(0.2, 1.5, n_hidden)
    return layer


def random_net(kinds, sizes, seed=0, strength=0.8):
    return [
        random_layer(kind, sizes[k], sizes[k + 1], seed + k, strength)
        for k, kind in enumerate(kinds)
    ]


def estimator_class(layer):
    if "filters" in layer:
        return skdbn.MeanCovarianceRBM
    if "categories" in layer:
        return skdbn.MixedRBM if "sigma" in layer else skdbn.CategoricalRBM
    if "units" in layer:
        return skdbn.CustomRBM
    if "sigma" in layer:
        return skdbn.GaussianRBM
    return skdbn.SemiRestrictedRBM if "lateral" in layer else skdbn.BernoulliRBM


def build(net, X=None, random_state=0, **params):
    """Return an RBM for a layer or a net of one layer, and otherwise a DBN."""
    net = [net] if isinstance(net, dict) else net
    params |= {"X": X, "random_state": random_state}
    if "categories" in net[0] and "sigma" in net[0]:
        is_categorical = [labels is not None for labels in net[0]["categories"]]
        net = [net[0] | {"categorical_features": is_categorical}, *net[1:]]
    if "categories" in net[0] and "lateral" in net[0]:
        model = skdbn.CategoricalRBM.from_parameters(**net[0] | {"lateral": True}, **params)
        model.lateral_ = net[0]["lateral"]
        return model
    if len(net) == 1:
        return estimator_class(net[0]).from_parameters(**net[0], **params)
    layers = [estimator_class(layer).from_parameters(**layer) for layer in net]
    return skdbn.DeepBeliefNet.from_layers(layers, **params)


def parameters_of(rbm):
    names = ["components", "intercept_visible", "intercept_hidden", "sigma", "lateral"]
    names += ["correlation", "filters", "pooling", "base_precision", "mean"]
    names += ["gate_shapes"] * (getattr(rbm, "gates", None) == "gamma")
    layer = {
        name: getattr(rbm, f"{name}_")
        for name in names
        if getattr(rbm, f"{name}_", None) is not None
    }
    if isinstance(rbm, skdbn.CategoricalRBM):
        layer["categories"] = [list(labels) for labels in rbm.categories_]
        del layer["sigma"]  # of no column
    hidden_units = getattr(rbm, "hidden_units", "bernoulli")
    if hidden_units != "bernoulli" or {"categories", "lateral"} <= layer.keys():
        layer["hidden_units"] = hidden_units
    return layer


def columns_of(layer):
    """Yield each column of a table as its labels, and as a layer without hidden biases."""
    start, sigmas = 0, iter(layer.get("sigma", ()))
    for labels in layer["categories"]:
        place = slice(start, start := start + len(labels or [0]))
        column = {
            "components": layer["components"][:, place],
            "intercept_visible": layer["intercept_visible"][place],
            "intercept_hidden": np.zeros(len(layer["components"])),
        }
        yield labels, column if labels else column | {"sigma": np.array([next(sigmas)])}


def label_logits(column, y):
    return y @ column["components"] + column["intercept_visible"]


def correlation_of(layer):
    return layer.get("correlation", np.eye(len(layer["intercept_visible"])))


def gaussians_given_gates(layer, y):
    """Return the precision and the linear term of x - mean, for each state of binary gates."""
    A = layer["filters"]
    precisions = A.T * (layer["base_precision"] + y @ layer["pooling"])[:, None] @ A
    return precisions, label_logits(layer, y) @ A


def stretched_grid(layer, n_points=161, reach=40):
    """Return rows that are densest about the layer's centre, and the log of each one's volume."""
    t, step = np.linspace(-1, 1, n_points, retstep=True)
    stretch = np.arcsinh(20 * reach)
    n_features = len(layer["mean"])
    points, volumes = (
        np.stack(np.meshgrid(*[axis] * n_features), axis=-1).reshape(-1, n_features)
        for axis in (np.sinh(stretch * t) / 20, step * stretch * np.cosh(stretch * t) / 20)
    )
    return layer["mean"] + points, np.log(volumes).sum(axis=1)


def negative_energy(layer, x, y):
    """Return -E for every pair, as rows of x by rows of y."""
    if "categories" in layer:
        return y @ layer["intercept_hidden"] + sum(
            negative_energy(column, np.eye(len(labels))[v.astype(int)] if labels else v[:, None], y)
            for (labels, column), v in zip(columns_of(layer), x.T, strict=True)
        )
    weights, b, c = layer["components"], layer["intercept_visible"], layer["intercept_hidden"]
    if "filters" in layer:
        z = (x - layer["mean"]) @ layer["filters"].T
        own = z @ b - z**2 @ layer["base_precision"] / 2
        pooled = z**2 @ layer["pooling"].T / 2
        if "gate_shapes" not in layer:
            return own[:, None] + (z @ weights.T - pooled + c) @ y.T
        shapes = layer["gate_shapes"]  # the integral of g**(a - 1) exp(-rate g)
        own += (gammaln(shapes) - shapes * np.log1p(pooled)).sum(axis=1)
        x = z
    elif "sigma" in layer:
        u = (x - b) / layer["sigma"]
        own = -0.5 * (u @ np.linalg.inv(correlation_of(layer)) * u).sum(axis=1)
        x = x / layer["sigma"]
    else:
        own = (
            x @ b + 0.5 * ((x @ layer["lateral"]) * x).sum(axis=1) if "lateral" in layer else x @ b
        )
    if "units" in layer:
        own = own + np.log(comb(N_TRIALS, x)).sum(axis=1)
    return own[:, None] + x @ (y @ weights).T + y @ c


def log_hidden_marginal(layer):
    """Return the unnormalised log probability of every hidden state."""
    weights, b = layer["components"], layer["intercept_visible"]
    y = all_states(len(weights))
    if "categories" in layer:
        return y @ layer["intercept_hidden"] + sum(
            logsumexp(label_logits(column, y), axis=1) if labels else log_hidden_marginal(column)
            for labels, column in columns_of(layer)
        )
    if "gate_shapes" in layer:
        x, log_volumes = stretched_grid(layer)
        return logsumexp(negative_energy(layer, x, y) + log_volumes[:, None], axis=0)
    if "filters" in layer:
        precisions, linear = gaussians_given_gates(layer, y)
        squares = (linear * np.linalg.solve(precisions, linear[..., None])[..., 0]).sum(axis=1)
        volumes = np.linalg.slogdet(precisions / (2 * np.pi))[1]
        return y @ layer["intercept_hidden"] + (squares - volumes) / 2
    if "units" in layer:
        return logsumexp(negative_energy(layer, support(layer)[0], y), axis=0)
    if "sigma" in layer:
        shift, sigma = y @ weights, np.broadcast_to(layer["sigma"], b.shape)
        volume = (
            np.log(np.sqrt(2 * np.pi) * sigma).sum()
            + np.linalg.slogdet(correlation_of(layer))[1] / 2
        )
        squares = (shift @ correlation_of(layer) * shift).sum(axis=1)
        return y @ layer["intercept_hidden"] + shift @ (b / sigma) + squares / 2 + volume
    if "lateral" in layer:
        return logsumexp(negative_energy(layer, all_states(len(b)), y), axis=0)
    return y @ layer["intercept_hidden"] + np.logaddexp(0, y @ weights + b).sum(axis=1)


def support(layer, step=0.5, reach=16):
    """Return every row, with real columns on a grid, and the volume that each stands for."""
    values = range(N_TRIALS + 1) if "units" in layer else None if "sigma" in layer else [0, 1]
    columns = layer.get("categories", [values] * len(layer["intercept_visible"]))
    axes = [labels or np.arange(-reach, reach, step) for labels in columns]
    rows = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    return rows.astype(float), step ** columns.count(None)


def states_of(layer, rows):
    """Return rows of bits as they are, and rows of labels as one-hot states."""
    if "categories" not in layer:
        return np.asarray(rows, float)
    pairs = zip(rows.T, layer["categories"], strict=True)
    return np.hstack([column[:, None] == labels for column, labels in pairs]).astype(float)


def hidden_field(layer, rows):
    return states_of(layer, rows) @ layer["components"].T + layer["intercept_hidden"]


def log_marginal(layer, rows):
    """Return the unnormalised log probability of each row."""
    if "hidden_units" not in layer:
        y = all_states(len(layer["components"]))
        return logsumexp(negative_energy(layer, np.asarray(rows, float), y), axis=1)
    x = states_of(layer, rows)
    own = x @ layer["intercept_visible"]
    if "lateral" in layer:
        own += (x @ layer["lateral"] * x).sum(axis=1) / 2
    return own + LOG_SUMS[layer["hidden_units"]](hidden_field(layer, rows)).sum(axis=1)


def hidden_means(layer, rows):
    if "hidden_units" not in layer:
        y = all_states(len(layer["components"]))
        return softmax(negative_energy(layer, rows, y), axis=1) @ y
    log_sum, field = LOG_SUMS[layer["hidden_units"]], hidden_field(layer, rows)
    return (log_sum(field + 1e-4) - log_sum(field - 1e-4)) / 2e-4


def log_z(layer):
    if "hidden_units" in layer:
        return logsumexp(log_marginal(layer, support(layer)[0]))
    return logsumexp(log_hidden_marginal(layer))


def log_p(net, X):
    """Return the exact log-likelihood of each row."""
    first, *above = [net] if isinstance(net, dict) else net
    if not above:
        return log_marginal(first, X) - log_z(first)
    y = all_states(len(first["components"]))
    joint = negative_energy(first, np.asarray(X, float), y)
    return logsumexp(joint - log_hidden_marginal(first) + log_p(above, y), axis=1)


def draw(net, n_rows, seed=0):
    """Return exact samples."""
    rng = np.random.default_rng(seed)
    first, *above = [net] if isinstance(net, dict) else net
    if "hidden_units" in first:
        rows = support(first)[0]
        return rows[rng.choice(len(rows), n_rows, p=softmax(log_marginal(first, rows)))]
    y = all_states(len(first["components"]))
    prior = log_p(above, y) if above else log_hidden_marginal(first) - log_z(first)
    return draw_given(first, y[rng.choice(len(y), n_rows, p=np.exp(prior - logsumexp(prior)))], rng)


def draw_given(layer, y, rng):
    field = label_logits(layer, y)
    if "categories" in layer:
        return np.column_stack(
            [
                np.argmax(label_logits(column, y) + rng.gumbel(size=(len(y), len(labels))), axis=1)
                if labels
                else draw_given(column, y, rng)
                for labels, column in columns_of(layer)
            ]
        ).astype(float)
    if "gate_shapes" in layer:
        return draw_by_rejection(layer, y, rng)
    if "filters" in layer:
        precisions, linear = gaussians_given_gates(layer, y)
        noise = np.linalg.cholesky(precisions) @ rng.standard_normal((*linear.shape, 1))
        return layer["mean"] + np.linalg.solve(precisions, linear[..., None] + noise)[..., 0]
    if "units" in layer:
        return rng.binomial(N_TRIALS, expit(field)).astype(float)
    if "sigma" in layer:
        R = correlation_of(layer)
        noise = rng.standard_normal(field.shape) @ np.linalg.cholesky(R).T
        return layer["intercept_visible"] + layer["sigma"] * (y @ layer["components"] @ R + noise)
    if "lateral" not in layer:
        return (rng.logistic(size=field.shape) < field).astype(float)
    x = all_states(field.shape[1])
    return x[np.argmax(negative_energy(layer, x, y) + rng.gumbel(size=(len(x), len(y))), axis=0)]


def draw_by_rejection(layer, y, rng):
    """Gamma gates multiply the Gaussian that has no gates by at most 1."""
    ungated = {name: layer[name] for name in layer.keys() - {"gate_shapes"}}
    ungated["pooling"] = np.zeros_like(layer["components"])
    x = np.empty((len(y), len(layer["mean"])))
    left = np.arange(len(y))
    while len(left):
        x[left] = draw_given(ungated, y[left], rng)
        pooled = ((x[left] - layer["mean"]) @ layer["filters"].T) ** 2 @ layer["pooling"].T / 2
        left = left[np.log1p(pooled) @ layer["gate_shapes"] > rng.exponential(size=len(left))]
    return x


def side_by_side(layers):
    """Join independent layers of one kind into one that is too wide to enumerate."""
    joined = {}
    for name in layers[0]:
        parts = [layer[name] for layer in layers]
        if name in ("units", "hidden_units", "categories"):
            joined[name] = list(chain(*parts)) if name == "categories" else parts[0]
        else:
            joined[name] = block_diag(*parts) if parts[0].ndim == 2 else np.concatenate(parts)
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


def assert_same_moments(first, second):
    """Compare the means, and the means of all products of two columns."""
    first, second = (
        (x[:, :, None] * (1 + x[:, None])).reshape(len(x), -1).astype(float)
        for x in (first, second)
    )
    error = np.sqrt(first.var(axis=0) / len(first) + second.var(axis=0) / len(second))
    assert np.all(np.abs(first.mean(axis=0) - second.mean(axis=0)) < 4.5 * error)
