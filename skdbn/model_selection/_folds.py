"""Fit and score one model on one fold, wherever joblib runs it, and bring everything back."""

import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import joblib
import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object

from skdbn._estimator.wrappers import is_discrete, unwrap
from skdbn._runtime.blocks import dense, row_slices
from skdbn.likelihood._any_model import estimate_quietly
from skdbn.likelihood.results import LikelihoodEstimate

_SPACE_ROWS = 32
_SPACE_ELEMENTS = 2**16


@dataclass(frozen=True)
class Space:
    """Where a model scores: a few test rows as its last step sees them, and how they got there."""

    rows: np.ndarray
    recipe: str | None

    def matches(self, other: "Space") -> bool:
        """Tell whether scores compare. Equal recipes do even if a randomised solver is in them."""
        if self.recipe is not None and self.recipe == other.recipe:
            return True
        if self.rows.shape != other.rows.shape:
            return False
        tolerance = 1e-5 * np.ptp(self.rows, axis=0)
        return bool(np.isclose(self.rows, other.rows, 1e-7, tolerance, equal_nan=True).all())


@dataclass
class Fold:
    """The outcome of one model on one fold. If `error` is set, there is no estimate or space."""

    estimate: Any = None  # LikelihoodEstimate
    space: Any = None  # Space
    discrete: bool = False
    frozen: bool = False
    fit_time: float = 0.0
    score_time: float = 0.0
    warnings: tuple[str, ...] = ()
    error: str | None = None


def run_fold(
    model: Any,
    X: Any,
    y: Any,
    groups: Any,
    train: np.ndarray,
    test: np.ndarray,
    config: dict[str, Any],
) -> Fold:
    """Return the outcome; a model that raises gives its error instead."""
    fold = Fold()
    with config_context(**config), _recorded_warnings() as messages:
        try:
            start = time.perf_counter()
            model = clone(model)
            _fit(model, *(_take(data, train) for data in (X, y, groups)))
            fold.fit_time = time.perf_counter() - start
            fold.estimate, fold.space = _score(model, _take(X, test))
            fold.score_time = time.perf_counter() - start - fold.fit_time
            fold.discrete = is_discrete(model)
            fold.frozen = unwrap(model, through_densities=True).is_frozen
        except Exception as error:
            fold.error = f"{type(error).__name__}: {error}"
    fold.warnings = tuple(dict.fromkeys(messages))
    return fold


def _take(X: Any, rows: Any) -> Any:
    if X is None:
        return None
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def _fit(model: Any, X: Any, y: Any, groups: Any) -> None:
    """Fit, with the groups routed to any splitter inside the model that asks for them."""
    if groups is not None:
        with config_context(enable_metadata_routing=True):
            if get_routing_for_object(model).consumes("fit", ["groups"]):
                model.fit(X, y, groups=groups)
                return
    model.fit(X, y)


def _score(model: Any, X: Any) -> tuple[LikelihoodEstimate, Space]:
    inner = unwrap(model)
    X = inner.transform(X)
    estimate = estimate_quietly(inner.model, X)
    if estimate.per_sample.shape != np.shape(X)[:1] or (estimate.per_sample == np.inf).any():
        raise ValueError("score_samples must return one log-likelihood below infinity a row.")
    rows = row_slices(_SPACE_ROWS, np.shape(X)[1], _SPACE_ELEMENTS)[0]
    # Frozen steps were fitted on other rows, so equal arguments say nothing about them.
    recipe = None if inner.is_frozen else _recipe(inner.steps)
    return estimate, Space(dense(_take(X, rows)), recipe)


def _recipe(steps: tuple[Any, ...]) -> str | None:
    try:
        return joblib.hash([clone(step) for step in steps])
    except Exception:  # a lambda cannot be hashed; the transformed rows then decide
        return None


class _Recorder:
    """Warning filters are process-wide, and Dask runs folds on threads that overlap.

    The first thread in takes over the filters, the last one out restores them, and each warning
    goes to the list of the thread that raised it.
    """

    lock = threading.Lock()
    lists: ClassVar[dict[int, list[list[str]]]] = {}
    restore = ExitStack()
    show: ClassVar[Any] = None

    @classmethod
    def take_over(cls) -> None:
        cls.restore.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always")
        for category in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
            warnings.simplefilter("ignore", category)
        if warnings.showwarning != cls.record:
            cls.show, warnings.showwarning = warnings.showwarning, cls.record

    @classmethod
    def record(cls, message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        stacks = list(cls.lists.values())
        # A thread that a model started belongs to the only fold running, if there is just one.
        stack = cls.lists.get(threading.get_ident(), stacks[0] if len(stacks) == 1 else None)
        if stack:
            stack[-1].append(f"{category.__name__}: {message}")
        else:
            cls.show(message, category, *args, **kwargs)


@contextmanager
def _recorded_warnings() -> Iterator[list[str]]:
    thread, messages = threading.get_ident(), list[str]()
    with _Recorder.lock:
        if not _Recorder.lists:
            _Recorder.take_over()
        _Recorder.lists.setdefault(thread, []).append(messages)
    try:
        yield messages
    finally:
        with _Recorder.lock:
            _Recorder.lists[thread].pop()
            if not _Recorder.lists[thread]:
                del _Recorder.lists[thread]
            if not _Recorder.lists:
                _Recorder.restore.close()
