"""Exact answers for a `ConditionalRBM` of bits, given numbers: each row's machine is listed."""

import numpy as np
from scipy.special import logsumexp

from tests import oracles


def layer_given(model, x):
    """Return the layer that a row of covariates leaves."""
    own, covariates = model.record_.parameters, model.record_.covariates
    z = (x - covariates.centre) / covariates.scale
    return {
        "components": model.components_,
        "intercept_visible": own.visible_bias + z @ model.visible_shifts_,
        "intercept_hidden": own.hidden_bias[: model.n_components] + z @ model.hidden_shifts_,
        "hidden_units": model.hidden_units,
    }


def conditional_log_p(model, X, Y):
    rows, scores = oracles.all_states(Y.shape[1]), []
    for x, y in zip(X, Y, strict=True):
        weights = oracles.log_marginal(layer_given(model, x), rows)
        agrees = np.all((rows == y) | np.isnan(y), axis=1)
        scores.append(logsumexp(weights[agrees]) - logsumexp(weights))
    return np.array(scores)
