"""The log-likelihood of any model, with its errors."""

from typing import Any

import numpy as np

from skdbn._estimator.data import check_not_masked
from skdbn._estimator.wrappers import unwrap
from skdbn.likelihood._foreign import log_densities
from skdbn.likelihood.results import LikelihoodEstimate, warn_if_unreliable, without_sampling


def log_likelihood(model: Any, X: Any) -> LikelihoodEstimate:
    """Score rows, and say how far the score can be trusted.

    Parameters
    ----------
    model : fitted estimator
        Anything whose `score_samples` is a normalised log-likelihood, inside any nest of
        pipelines, fitted searches and frozen estimators. A plain pipeline is scored in the space
        of its last step; see `TransformedDensity`. scikit-learn's `KernelDensity` and
        `BayesianGaussianMixture` are scored from their parameters, which normalises them.
    X : array-like of shape (n_samples, n_features)
        Rows to score.

    Returns
    -------
    LikelihoodEstimate
        `mean` and `per_sample` in nats, `bits_per_component`, the errors and `reliable`.

    Warns
    -----
    LikelihoodWarning
        If the estimate is not reliable.

    Examples
    --------
    >>> from sklearn.mixture import GaussianMixture
    >>> from skdbn import log_likelihood
    >>> X = [[-1.0], [1.0]]
    >>> round(log_likelihood(GaussianMixture().fit(X), X).mean, 3)
    -1.419
    """
    estimate = estimate_quietly(model, X)
    warn_if_unreliable(estimate)
    return estimate


def estimate_quietly(model: Any, X: Any) -> LikelihoodEstimate:
    """Do the work of `log_likelihood`, leaving the warning to the caller.

    A model whose score is not exact offers `_estimate_likelihood(X)`, which does not warn.
    """
    check_not_masked(X)
    inner = unwrap(model)
    X = inner.transform(X)
    if hasattr(inner.model, "_estimate_likelihood"):
        return inner.model._estimate_likelihood(X)
    return without_sampling(log_densities(inner.model, X), np.shape(X)[1])
