"""Exact answers for machines whose visible states can be listed, under any hidden units.

They follow the documented energies, and use the models' public attributes alone.
"""

from itertools import product

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp
from scipy.stats import norm

import skdbn

LOG_SUMS = {
    "bernoulli": lambda field: np.logaddexp(0, field),
    "gaussian": lambda field: -norm.logpdf(field),
    "relu": lambda field: norm.logcdf(field) - norm.logpdf(field),
}


def every_row(model):
    alphabets = getattr(model, "categories_", [[0, 1]] * model.n_features_in_)
    return np.array(list(product(*alphabets)))


def states_of(model, rows):
    if not hasattr(model, "categories_"):
        return rows.astype(float)
    pairs = zip(rows.T, model.categories_, strict=True)
    return np.hstack([column[:, None] == labels for column, labels in pairs]).astype(float)


def log_weights(model, rows):
    x = states_of(model, rows)
    total = LOG_SUMS[model.hidden_units](x @ model.components_.T + model.intercept_hidden_).sum(1)
    if getattr(model, "lateral_", None) is not None:
        total += np.sum(x @ model.lateral_ * x, axis=1) / 2
    return total + x @ model.intercept_visible_


def log_p(model, rows):
    return log_weights(model, rows) - logsumexp(log_weights(model, every_row(model)))


def side_by_side(models, X, **params):
    """Return one machine, too wide to list, in which these are independent blocks."""
    first = models[0]
    params |= {
        name: getattr(first, name)
        for name in ("hidden_units", "categories", "lateral")
        if hasattr(first, name)
    }
    biases = (
        np.concatenate([getattr(m, f"intercept_{side}_") for m in models])
        for side in ("visible", "hidden")
    )
    wide = type(first).from_parameters(
        block_diag(*(m.components_ for m in models)), *biases, X=X, **params
    )
    if params.get("lateral"):
        wide.lateral_ = block_diag(*(m.lateral_ for m in models))
    return wide


def conditional_log_p(model, X, Y):
    """For a `ConditionalRBM` of bits, given numbers. Each row's machine is listed on its own."""
    own = model.record_.parameters
    covariates = (X - model.record_.covariates.centre) / model.record_.covariates.scale
    scores = []
    for z, y in zip(covariates, Y, strict=True):
        visible_bias = own.visible_bias + z @ model.visible_shifts_
        hidden_bias = own.hidden_bias[: model.n_components] + z @ model.hidden_shifts_
        rbm = skdbn.BernoulliRBM.from_parameters(
            model.components_, visible_bias, hidden_bias, hidden_units=model.hidden_units
        )
        rows = every_row(rbm)
        weights = log_weights(rbm, rows)
        scores.append(
            logsumexp(weights[np.all((rows == y) | np.isnan(y), axis=1)]) - logsumexp(weights)
        )
    return np.array(scores)
