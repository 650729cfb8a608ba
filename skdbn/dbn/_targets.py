"""Read a predictor's targets, which may have gaps."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import check_consistent_length

from skdbn._data.checks import check_equal_rows, gaps_unmasked
from skdbn._data.weights import counted_rows
from skdbn._runtime.blocks import dense


@contextmanager
def counted_targets(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> Iterator[tuple[Any, np.ndarray, np.ndarray | None]]:
    """Yield the rows that have any weight, their targets as an array, and those weights."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"This {name} requires y to be passed, but the target y is None.")
    check_equal_rows(y, "y")
    if isinstance(y, list | tuple) and any(isinstance(cell, str) for cell in y):
        y = np.array(y, object)  # or a NaN would become the text "nan"
    options = {"accept_sparse": True, "ensure_2d": False, "ensure_all_finite": False}
    y = dense(check_array(gaps_unmasked(y), dtype=None, input_name="y", **options), None)
    with counted_rows(X, sample_weight) as (rows, weight, is_counted):
        if is_counted is not None:
            check_consistent_length(is_counted, y)
            y = y[is_counted]
        yield rows, y, weight
