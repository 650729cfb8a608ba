"""The log-likelihood of any model, with its errors."""

from typing import Any

from skdbn._inference.results import LikelihoodEstimate
from skdbn._inference.scores import warn_if_unreliable
from skdbn.likelihood._any_model import estimate_quietly


def log_likelihood(
    model: Any, X: Any, *, y: Any = None, sample_weight: Any = None
) -> LikelihoodEstimate:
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
    y : array-like of shape (n_samples, n_targets) or (n_samples,), optional
        For a `ConditionalRBM`: the rows to score, given those of `X`.
    sample_weight : array-like of shape (n_samples,), optional
        How many copies each row counts as in the mean and its errors. A row of weight 0 is not
        read, and its `per_sample` is NaN.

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
    estimate = estimate_quietly(model, X, sample_weight, y)
    warn_if_unreliable(estimate)
    return estimate
