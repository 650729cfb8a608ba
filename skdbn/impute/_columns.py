"""Take a frame or an array apart by columns, and put the imputer's output together."""

from typing import Any

import numpy as np

from skdbn._estimator.cells import is_frame


def with_marker_as_gap(X: Any, marker: Any) -> Any:
    if np.ndim(marker):
        raise ValueError(f"missing_values must be a single value; got {marker!r}.")
    if not isinstance(marker, str | int | float | np.number) or marker != marker:
        return X
    if is_frame(X):
        return X.mask(X.isin([marker])).infer_objects()
    if X.dtype.kind in "iuf":
        return np.where(np.equal(X, marker) if not isinstance(marker, str) else False, np.nan, X)
    is_marker = np.frompyfunc(lambda cell: (cell == marker) is True, 1, 1)(X.astype(object))
    return np.where(is_marker.astype(bool), np.array(None), X.astype(object))


def with_zeros(X: Any, is_gap: np.ndarray) -> Any:
    if is_frame(X):
        return X.astype(object).mask(is_gap, 0.0).infer_objects()
    return np.where(is_gap, 0, X.astype(object) if X.dtype.kind in "SUT" else X)


def beside(parts: list[Any], order: np.ndarray, flags: np.ndarray, names: np.ndarray) -> Any:
    """Join the parts' columns in this order, and then the flags. Only labels need a frame."""
    parts = [part for part in parts if part.shape[1]]
    if is_frame(parts[0]):
        import pandas as pd

        table = pd.concat(parts, axis=1).iloc[:, order]
        if any(dtype.kind not in "biuf" for dtype in table.dtypes):
            indicators = pd.DataFrame(flags.astype(float), table.index)
            own = [*table.columns, *names[table.shape[1] :]]
            return pd.concat([table, indicators], axis=1).set_axis(own, axis=1)
        is_single = all(dtype == np.float32 for dtype in table.dtypes)
        parts = [table.to_numpy(np.float32 if is_single else np.float64)]
        order = np.arange(table.shape[1])
    parts = [part.astype(object) if part.dtype.kind in "SUT" else part for part in parts]
    cells = np.hstack(parts)[:, order]
    return np.hstack([cells, flags.astype(np.float32)]) if flags.size else cells
