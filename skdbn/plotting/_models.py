"""Find the model to draw inside pipelines, searches and `TransformedDensity`."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from skdbn._estimator.wrappers import single_steps, unwrap


def innermost(estimator: Any) -> tuple[list[Any], Any]:
    """Return all the preprocessing steps of a fitted estimator, and the model behind them."""
    inner = unwrap(estimator, through_densities=True)
    check_is_fitted(inner.model)
    return single_steps(inner.steps), inner.model
