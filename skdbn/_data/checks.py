"""Checks of input rows. None densifies the whole input."""

from collections import Counter
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skdbn._data.columns import MAX_EXACT_INTEGER, MAX_MAGNITUDE, Column, RowError
from skdbn._data.frames import column_names, is_frame, split_columns, unframed, with_nan_for_na
from skdbn._data.summaries import is_binary, value_range
from skdbn._runtime.gaps import empty_columns, has_gaps
from skdbn._runtime.warn import warn

# Listed types are kept, so that a memory map or a bool matrix is converted block by block.
_KEPT_TYPES = [
    np.dtype(code).type
    for code in ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]
]

_MAX_COLUMNS_NAMED = 10
_MODELS_FOR_GAPS = "MoG, MoEC and MeanCovarianceRBM sum them out, and DensityImputer fills them in."
_MODELS_FOR_LABELS = (
    "use CategoricalRBM, MixedRBM or LatentClassModel; a deep model takes them if its first layer "
    "is a size or one of those RBMs"
)


def _is_masked(values: Any) -> bool:
    parts = values if isinstance(values, list | tuple) else [values]
    return any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts)


def check_not_masked(values: Any, name: str) -> None:
    """Refuse masked cells, since NumPy's conversions would read the values under the mask."""
    if _is_masked(values):
        raise ValueError(
            f"{name} has masked cells, but needs a value in each. Drop those, or replace the mask "
            "by values with its filled method."
        )


def check_equal_rows(X: Any, name: str = "X") -> None:
    """Refuse rows of unequal length, and rows in the cells of one column."""
    is_column = getattr(X, "ndim", 0) == 1 and X.dtype == object
    if not (is_column or isinstance(X, list | tuple)):
        return
    lengths = [_length(row) for row in X]
    if len(set(lengths)) > 1:
        [(usual, _)] = Counter(n for n in lengths if n is not None).most_common(1)
        row = next(k for k, n in enumerate(lengths) if n != usual)
        found = "is a single value" if lengths[row] is None else f"has length {lengths[row]}"
        raise RowError(
            f"The rows of {name} differ in length: row ",
            row,
            f" {found}, and the usual length is {usual}. Correct or drop such rows.",
        )
    if is_column and any(lengths):
        raise ValueError(f"{name} is one column that holds whole rows. Pass list({name}).")


def _length(row: Any) -> int | None:
    try:
        return None if isinstance(row, str | bytes) else len(row)
    except TypeError:
        return None


def gaps_unmasked(X: Any) -> Any:
    """Return `X` with NaN or None in any masked cells."""
    if not _is_masked(X):
        return X
    X = np.ma.array(X)
    is_exact = X.dtype.kind in "iu" and np.abs(X.filled(0)).max() <= MAX_EXACT_INTEGER
    if X.dtype.kind == "f" or is_exact:
        return np.where(X.mask, np.nan, X.data)
    return np.where(X.mask, np.array(None), X.data.astype(object))


def check_rows(estimator: Any, X: Any, *, reset: bool, min_rows: int = 1) -> Any:
    """Return `X` as a 2-D array of any numeric type, or CSR if the tags allow it.

    It is finite, except for a NaN in each gap if the tags allow that. `reset=True` records the
    width and the feature names; `reset=False` requires a fitted estimator and compares them.
    """
    if not reset:
        check_is_fitted(estimator)
    check_equal_rows(X)
    tags = get_tags(estimator).input_tags
    as_gap = "NaN" if tags.allow_nan else "NaN and fill it in with a DensityImputer"
    name = type(estimator).__name__
    try:
        X = validate_data(
            estimator,
            with_nan_for_na(gaps_unmasked(X)),
            reset=reset,
            dtype=_KEPT_TYPES,
            accept_sparse="csr" if tags.sparse else False,
            ensure_all_finite=False,
            ensure_min_samples=min_rows,
        )
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        is_predictor = get_tags(estimator).target_tags.required
        for_labels = "put a OneHotEncoder before it" if is_predictor else _MODELS_FOR_LABELS
        raise ValueError(
            f"{name} takes numbers, and {error}. If that marks a gap, make it {as_gap}; see "
            f"na_values in pandas.read_csv. For labels {for_labels}."
        ) from error
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()  # so that each stored value is a cell's
    if not tags.allow_nan:
        check_complete(X, name, _MODELS_FOR_GAPS)
    largest = max(map(abs, value_range(X))) if X.dtype.kind == "f" else 0
    if largest == np.inf:
        raise ValueError(
            f"X contains infinity. Drop those rows or, if it marks a gap, make it {as_gap}."
        )
    if largest > MAX_MAGNITUDE:
        raise ValueError(
            f"X holds values beyond {MAX_MAGNITUDE:g}, whose squares overflow. Rescale X, or "
            "remove the rows if those values are placeholders."
        )
    return X


def as_table(X: Any) -> Any:
    """Return a frame, a CSR matrix or an array. The values are left to the models to check."""
    check_equal_rows(X)
    X = gaps_unmasked(X)
    if sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, list | tuple):
        X = _from_rows(X)
    elif not is_frame(X):
        X = np.asanyarray(X)
    if len(X.shape) != 2 or 0 in X.shape:
        raise ValueError(f"X must be a non-empty table of rows and features; got shape {X.shape}.")
    return X


def _from_rows(rows: Any) -> np.ndarray:
    """NumPy would turn numbers beside text into text, and booleans beside numbers into numbers."""
    cells = np.array(rows, dtype=object)
    types = set(map(type, cells.flat))
    all_numbers = all(issubclass(kind, Number) and kind is not bool for kind in types)
    return np.asarray(rows) if all_numbers or types <= {bool, np.bool_} else cells


def read_table(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Return a frame, an array or a sparse matrix, after recording or comparing its columns."""
    check_equal_rows(X)
    X = gaps_unmasked(X)
    if not (is_frame(X) and all(X.shape)):
        # Without a type, NumPy would turn the numbers in a list of mixed rows into text.
        dtype = None if isinstance(X, np.ndarray) or sparse.issparse(X) else object
        _check_not_whole_sequences(X)
        formats = get_tags(estimator).input_tags.sparse and "csr"
        X = check_array(unframed(X), accept_sparse=formats, dtype=dtype, ensure_all_finite=False)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X


def columns_of(estimator: Any, X: Any, *, reset: bool) -> list[Column]:
    """Return the columns of `X`, which is checked as by `read_table`."""
    return split_columns(read_table(estimator, X, reset=reset))


def unchecked_names(X: Any) -> list[Any] | None:
    """Return a frame's column names unless they are text, the only kind scikit-learn compares."""
    names = column_names(X)
    return None if names is None or all(isinstance(name, str) for name in names) else names


def check_names(fitted: list[Any] | None, X: Any) -> None:
    """Refuse a frame in which one of these `unchecked_names` has moved."""
    names = column_names(X) if fitted else None
    for name, before in zip(names or (), fitted or (), strict=False):
        if fitted and name != before and name in fitted:
            raise ValueError(
                f"X has the column {name!r} where the training frame had {before!r}. Put the "
                "columns in their order, or pass X.to_numpy() if their names mean nothing."
            )


def _check_not_whole_sequences(X: Any) -> None:
    is_flat = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    if is_flat and not sparse.issparse(X) and isinstance(next(iter(X), None), str):
        raise ValueError(
            "X must be 2-D, with a column for each variable; got one string a row. Split aligned "
            "sequences into their sites with [list(sequence) for sequence in X]. Give one row "
            "as [row], or as X.iloc[[k]]."
        )


def check_complete(X: Any, who: str, remedy: str) -> None:
    """Refuse checked rows that have gaps."""
    if has_gaps(X):
        raise ValueError(
            f"X has gaps (NaN, None or masked cells), which {who} cannot take. {remedy}"
        )


def check_each_column_is_observed(X: Any, names: np.ndarray) -> None:
    """Refuse checked training rows that say nothing of some column."""
    # An empty column has a gap in the first row, so complete data needs no pass.
    if has_gaps(X[:1]) and (is_empty := empty_columns(X)).any():
        columns = named_columns(names[is_empty])
        raise ValueError(
            f"X holds nothing but gaps (NaN or None) in {columns}, so there is nothing to learn "
            "there. Drop such columns."
        )


def warn_if_not_probabilities(
    X: Any, *, scoring: bool, pair: tuple[float, float] | None = None
) -> None:
    """Say what a binary model will do to `X`: clip it to [0, 1] and, to score, round it.

    `pair` holds the user's values, if those are other than 0 and 1.
    """
    low, high = value_range(X)
    if pair and (low < 0 or high > 1 or (scoring and not is_binary(X))):
        warn(
            f"The model was fitted to the values {pair[0]:g} and {pair[1]:g}, but X holds others, "
            f"which are clipped{' and rounded' if scoring else ''}.",
            DataConversionWarning,
        )
    elif low < 0 or high > 1:
        warn(
            f"A binary model needs values in [0, 1], but X ranges from {low:g} to {high:g} and "
            f"is clipped{' and rounded' if scoring else ''}. Scale the data to "
            "[0, 1] (MinMaxScaler), threshold it (Binarizer), or use a model of real values "
            "such as GaussianRBM or MoG.",
            DataConversionWarning,
        )
    elif scoring and not is_binary(X):
        warn(
            "Only rows of 0 and 1 have a likelihood under a binary model, so X is rounded for "
            "scoring. Binarize X first to choose the threshold.",
            DataConversionWarning,
        )


def feature_names(estimator: Any) -> np.ndarray:
    """Return the names of a fitted estimator's columns, or else their numbers."""
    return getattr(estimator, "feature_names_in_", np.arange(estimator.n_features_in_))


def named_columns(names: np.ndarray) -> str:
    """Return the first few of these names, for a message."""
    more = " and others" * (len(names) > _MAX_COLUMNS_NAMED)
    return f"columns {names[:_MAX_COLUMNS_NAMED].tolist()}{more}"


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a view that refuses edits, for a fitted attribute that the model does not read."""
    view = array.view()
    view.flags.writeable = False
    return view
