"""Find the model to draw inside pipelines, searches and `TransformedDensity`."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skdbn.model_selection._wrappers import is_passthrough, unwrap
from skdbn.model_selection.transformed import TransformedDensity


def innermost(estimator: Any) -> tuple[list[Any], Any]:
    """Return all the preprocessing steps of a fitted estimator, and the model behind them."""
    steps, model = unwrap(estimator)
    check_is_fitted(model)
    if not isinstance(model, TransformedDensity):
        return flatten(steps), model
    inner_steps, inner = innermost(model.estimator_)
    return flatten([*steps, model.transformer_]) + inner_steps, inner


def flatten(steps: list[Any]) -> list[Any]:
    """Replace pipelines by their steps, and leave out those that do nothing."""
    nested = (
        flatten([part for _, part in step.steps]) if isinstance(step, Pipeline) else [step]
        for step in steps
    )
    return [step for part in nested for step in part if not is_passthrough(step)]
