"""The log-likelihood of any model, with its errors."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from skdbn.likelihood.results import LikelihoodEstimate, warn_if_unreliable, without_sampling


def log_likelihood(model: Any, X: Any) -> LikelihoodEstimate:
    """Score rows, and say how far the score can be trusted.

    Parameters
    ----------
    model : fitted estimator
        Anything whose `score_samples` is a normalised log-likelihood, also inside a pipeline or
        a fitted search. A plain pipeline is scored in the space of its last step; see
        `TransformedDensity`.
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
    if hasattr(model, "_estimate_likelihood"):
        return model._estimate_likelihood(X)
    if hasattr(model, "best_estimator_"):
        return estimate_quietly(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        return estimate_quietly(model[-1], X)
    check_has_likelihood(model)
    per_sample = np.asarray(model.score_samples(X), dtype=float)
    if np.isnan(per_sample).any():
        raise ValueError(f"{type(model).__name__}.score_samples returned NaN.")
    return without_sampling(per_sample, np.shape(X)[1])


def check_has_likelihood(model: Any) -> None:
    """Refuse a model with no `score_samples`, or one known to give something else there."""
    from sklearn.base import is_outlier_detector
    from sklearn.neural_network import BernoulliRBM

    name = type(model).__name__
    if isinstance(model, BernoulliRBM):
        raise TypeError(
            "scikit-learn's BernoulliRBM scores by pseudo-likelihood, which compares with "
            "nothing. Use skdbn.BernoulliRBM, or convert it with BernoulliRBM.from_sklearn."
        )
    if not hasattr(model, "score_samples"):
        raise TypeError(f"{name} has no score_samples method, so it has no likelihood.")
    if hasattr(model, "__sklearn_tags__") and is_outlier_detector(model):
        raise TypeError(f"{name}.score_samples is an outlier score, not a log-likelihood.")
