"""Score rows under any model, ours or another library's, inside any wrappers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_consistent_length

from skdbn._data.checks import as_table, gaps_unmasked
from skdbn._data.frames import as_columns, take_rows
from skdbn._data.weights import counted_rows
from skdbn._estimator.wrappers import unwrap
from skdbn._inference.results import LikelihoodEstimate
from skdbn._inference.scores import among_all_rows, without_sampling
from skdbn.likelihood._foreign import log_densities


def is_conditional(model: Any) -> bool:
    """Tell whether a fitted model gives the likelihood of `y` given `X`."""
    return hasattr(unwrap(model).model, "_estimate_conditional")


def estimate_quietly(
    model: Any, X: Any, sample_weight: Any = None, y: Any = None
) -> LikelihoodEstimate:
    """Do the work of `log_likelihood`, leaving the warning to the caller.

    A model whose score is not exact offers `_estimate_likelihood(X, weight)`, or if it is
    conditional `_estimate_conditional(X, y, weight)`. Neither warns.
    """
    if is_conditional(model) != (y is not None):
        name = type(unwrap(model).model).__name__
        if y is None:
            raise ValueError(f"A {name} scores y given X, so it needs y.")
        raise ValueError(f"A {name} scores X alone, so it takes no y. A ConditionalRBM does.")
    with counted_rows(X, sample_weight) as (rows, weight, is_counted):
        if y is not None and is_counted is not None:
            y = as_table(as_columns(y))
            check_consistent_length(is_counted, y)
            y = take_rows(y, np.flatnonzero(is_counted))
        estimate = _estimate(model, rows, y, weight)
    return estimate if is_counted is None else among_all_rows(estimate, is_counted)


def _estimate(model: Any, X: Any, y: Any, weight: np.ndarray | None) -> LikelihoodEstimate:
    inner = unwrap(model)
    X = inner.transform(gaps_unmasked(X))
    if y is not None:
        return inner.model._estimate_conditional(X, y, weight)
    if hasattr(inner.model, "_estimate_likelihood"):
        return inner.model._estimate_likelihood(X, weight)
    return without_sampling(log_densities(inner.model, X), np.shape(X)[1], weight=weight)
