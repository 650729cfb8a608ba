"""Deep Boltzmann machines by brute force, from the documented energy.

A machine is a dict of the arguments of `DeepBoltzmannMachine.from_parameters`.
"""

from itertools import product

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax

from skdbn import DeepBoltzmannMachine
from tests.oracles import all_states

KINDS = ["binary", "gaussian", "categorical", "mixed"]
N_LABELS = {"categorical": [3, 2, 4], "mixed": [3, 0, 2]}


def random_machine(kind, widths, lateral, seed=0, strength=0.8):
    rng = np.random.default_rng(seed)
    n_features, *sizes = widths
    n_labels = np.resize(N_LABELS.get(kind, [0]), n_features)
    widths = [np.maximum(n_labels, 1).sum(), *sizes]
    machine = {
        "components": [
            strength * rng.standard_normal(shape) for shape in zip(sizes, widths, strict=False)
        ],
        "intercept_visible": 0.5 * rng.standard_normal(widths[0]),
        "intercept_hidden": [0.5 * rng.standard_normal(n) for n in sizes],
    }
    if kind in N_LABELS:
        machine["categories"] = [list(range(n)) if n else None for n in n_labels]
    if kind in ("gaussian", "mixed"):
        machine["components"][0] *= 0.7
        machine["sigma"] = rng.uniform(0.5, 1.5, np.sum(n_labels == 0))
    if lateral:
        halves = [np.triu(strength * rng.standard_normal((n, n)), 1) for n in widths]
        machine["lateral"] = [half + half.T for half in halves]
        owners, is_real = _entries(machine)
        machine["lateral"][0] *= (owners[:, None] != owners) & ~is_real & ~is_real[:, None]
    if lateral and kind == "gaussian":
        machine["correlation"] = np.corrcoef(rng.normal(size=(n_features, n_features + 6)))
    return machine


def columns_of(machine):
    """Return each column's values, or None if it is real."""
    plain = None if "sigma" in machine else [0, 1]
    return machine.get("categories", [plain] * len(machine["intercept_visible"]))


def _entries(machine):
    """Return the column of each visible bias, and whether that is real."""
    columns = columns_of(machine)
    sizes = [len(labels or [0]) if "categories" in machine else 1 for labels in columns]
    owners = np.repeat(np.arange(len(columns)), sizes)
    return owners, np.array([labels is None for labels in columns])[owners]


def _states(machine, X):
    X = np.asarray(X, float)
    if "categories" not in machine:
        return X
    pairs = zip(X.T, machine["categories"], strict=True)
    return np.hstack([x[:, None] == labels if labels else x[:, None] for x, labels in pairs])


def hidden_states(machine):
    """Return all states of the hidden layers, as an array for each."""
    sizes = [len(bias) for bias in machine["intercept_hidden"]]
    return np.split(all_states(sum(sizes)), np.cumsum(sizes)[:-1], axis=1)


def _covariance(machine):
    sigma = machine.get("sigma", np.empty(0))
    return sigma, sigma * machine.get("correlation", np.eye(len(sigma))) * sigma[:, None]


def negative_energy(machine, X, layers=None):
    """Return it as rows x hidden states. Given `layers` may hold means."""
    layers = layers or hidden_states(machine)
    is_real = _entries(machine)[1]
    sigma, covariance = _covariance(machine)
    x = _states(machine, X).astype(float)
    bias = machine["intercept_visible"]
    offsets = x[:, is_real] - bias[is_real]
    own = x[:, ~is_real] @ bias[~is_real]
    own -= np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=1) / 2
    x[:, is_real] /= sigma
    upper = sum(h @ b for h, b in zip(layers, machine["intercept_hidden"], strict=True))
    for below, above, weights in zip(layers, layers[1:], machine["components"][1:], strict=False):
        upper = upper + np.sum(above @ weights * below, axis=1)
    if "lateral" in machine:
        pairs = [
            np.sum(h @ L * h, 1) / 2 for h, L in zip([x, *layers], machine["lateral"], strict=True)
        ]
        own = own + pairs[0]
        upper = upper + sum(pairs[1:])
    return own[:, None] + x @ machine["components"][0].T @ layers[0].T + upper


def log_unnormalised(machine, X):
    return logsumexp(negative_energy(machine, X), axis=1)


def _joint(machine):
    """Return the discrete rows, the real means of each hidden state, and the pairs' log masses."""
    is_real = _entries(machine)[1]
    sigma, covariance = _covariance(machine)
    columns = columns_of(machine)
    centre = machine["intercept_visible"][is_real]
    rows = np.array(list(product(*(labels or [0] for labels in columns))), float)
    rows[:, [labels is None for labels in columns]] = centre
    slopes = hidden_states(machine)[0] @ machine["components"][0][:, is_real] / sigma
    integrals = np.sum(slopes @ covariance * slopes, axis=1) / 2
    integrals += np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    return rows, centre + slopes @ covariance, negative_energy(machine, rows) + integrals


def log_z(machine):
    return logsumexp(_joint(machine)[2])


def log_p(machine, X):
    return log_unnormalised(machine, X) - log_z(machine)


def draw(machine, n_samples, seed=0):
    rng = np.random.default_rng(seed)
    rows, means, log_masses = _joint(machine)
    picks = rng.choice(log_masses.size, n_samples, p=softmax(log_masses).ravel())
    which_row, which_hidden = np.unravel_index(picks, log_masses.shape)
    X = rows[which_row]
    noise = rng.standard_normal((n_samples, means.shape[1]))
    noise = noise @ np.linalg.cholesky(_covariance(machine)[1]).T
    X[:, [labels is None for labels in columns_of(machine)]] = means[which_hidden] + noise
    return X


def build(machine, X=None, seed=0, **params):
    return DeepBoltzmannMachine.from_parameters(**machine, X=X, random_state=seed, **params)


def parameters_of(model):
    """Return a fitted model as a machine. Its alphabets must be stated."""
    names = [
        "components",
        "intercept_visible",
        "intercept_hidden",
        "lateral",
        "sigma",
        "correlation",
    ]
    machine = {name: getattr(model, f"{name}_", None) for name in names}
    if hasattr(model, "categories_"):
        labels = iter(model.categories_)
        machine["categories"] = [
            next(labels).tolist() if c else None for c in model.is_categorical_
        ]
        machine["sigma"] = machine["sigma"] if len(machine["sigma"]) else None
    return {name: values for name, values in machine.items() if values is not None}


def side_by_side(machines, rows):
    """Return one machine of independent ones, the joined rows, and their log-likelihoods."""

    def joined(parts):
        return block_diag(*parts) if np.ndim(parts[0]) == 2 else np.concatenate(parts)

    whole = {}
    for name in machines[0]:
        parts = [machine[name] for machine in machines]
        if name == "categories":
            whole[name] = [labels for part in parts for labels in part]
        elif isinstance(parts[0], list):
            whole[name] = [joined(layer) for layer in zip(*parts, strict=True)]
        else:
            whole[name] = joined(parts)
    return whole, np.hstack(rows), sum(map(log_p, machines, rows))
