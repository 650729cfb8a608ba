"""Fit and score one model on one fold, wherever joblib runs it, and bring everything back."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context

from skdbn._data.columns import numbered_as
from skdbn._estimator.wrappers import unwrap
from skdbn._inference.results import LikelihoodEstimate
from skdbn.likelihood._any_model import estimate_quietly, is_conditional
from skdbn.model_selection._recorder import recorded_warnings
from skdbn.model_selection._routing import check_takes_weights, consumes, fitted_clone
from skdbn.model_selection._spaces import Space
from skdbn.model_selection._splits import Data, Split


@dataclass
class Fold:
    """The outcome of one model on one fold. If `error` is set, there is no estimate or space."""

    estimate: Any = None  # LikelihoodEstimate
    space: Any = None  # Space
    frozen: bool = False
    fit_time: float = 0.0
    score_time: float = 0.0
    warnings: tuple[str, ...] = ()
    error: str | None = None


def run_fold(model: Any, data: Data, split: Split, config: dict[str, Any]) -> Fold:
    """Return the outcome; a model that raises gives its error instead."""
    fold = Fold()
    with config_context(**config), recorded_warnings() as messages:
        try:
            start = time.perf_counter()
            with numbered_as(split.train):
                model = _fit(model, data.only(split.train))
            fold.fit_time = time.perf_counter() - start
            with numbered_as(split.test):
                fold.estimate, fold.space = _score(model, data.only(split.test))
            fold.score_time = time.perf_counter() - start - fold.fit_time
            fold.frozen = unwrap(model, through_densities=True).is_frozen
        except Exception as error:
            fold.error = f"{type(error).__name__}: {error}"
    fold.warnings = tuple(dict.fromkeys(messages))
    return fold


def _fit(model: Any, data: Data) -> Any:
    """Fit a clone, with the groups routed to any splitter inside it that asks for them."""
    if data.weight is not None:
        check_takes_weights(model)
    if data.groups is not None and consumes(model, "groups"):
        with config_context(enable_metadata_routing=True):
            return fitted_clone(model, data.X, data.y, data.weight, groups=data.groups)
    return fitted_clone(model, data.X, data.y, data.weight)


def _score(model: Any, data: Data) -> tuple[LikelihoodEstimate, Space]:
    inner = unwrap(model)
    X = inner.transform(data.X)
    y = data.y if is_conditional(model) else None
    estimate = estimate_quietly(inner.model, X, data.weight, y)
    if estimate.per_sample.shape != data.X.shape[:1] or (estimate.per_sample == np.inf).any():
        raise ValueError("score_samples must return one log-likelihood below infinity a row.")
    return estimate, Space.of(inner, X) if y is None else Space.of_targets(inner.model, y)
