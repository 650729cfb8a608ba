"""Score rows under any model, ours or another library's, inside any wrappers."""

from typing import Any

import numpy as np

from skdbn._estimator.data import gaps_unmasked
from skdbn._estimator.weights import check_weights
from skdbn._estimator.wrappers import unwrap
from skdbn.likelihood._estimates import without_sampling
from skdbn.likelihood._foreign import log_densities
from skdbn.likelihood.results import LikelihoodEstimate


def estimate_quietly(model: Any, X: Any, sample_weight: Any = None) -> LikelihoodEstimate:
    """Do the work of `log_likelihood`, leaving the warning to the caller.

    A model whose score is not exact offers `_estimate_likelihood(X, sample_weight)`, which does
    not warn.
    """
    inner = unwrap(model)
    X = inner.transform(gaps_unmasked(X))
    if hasattr(inner.model, "_estimate_likelihood"):
        return inner.model._estimate_likelihood(X, sample_weight)
    scores = log_densities(inner.model, X)
    weight = check_weights(sample_weight, len(scores))
    return without_sampling(scores, np.shape(X)[1], weight=weight)
