"""Checks and summaries of input rows. None copies or densifies the whole input."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skdbn._runtime.blocks import dense, row_slices
from skdbn._runtime.shares import weighted_blocks
from skdbn._runtime.warn import warn

# Listed types are kept, so that a memory map or a bool matrix is converted block by block.
_KEPT_TYPES = [
    np.dtype(code).type
    for code in ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]
]

# Squares of larger values, or of their ratios to a small scale, overflow float64.
MAX_MAGNITUDE = 1e150

# A column that varies by fewer steps of float64 than this is constant.
_ROUNDING_STEPS = 4

# A floor that holds for fewer rows than this, such as a lone outlier, does not decide the score.
NOTABLE_FLOOR_SHARE = 0.02

_MAX_COLUMNS_NAMED = 10


def check_not_masked(values: Any, name: str = "X") -> None:
    """Refuse masked cells, since NumPy's conversions would read the values under the mask."""
    parts = values if isinstance(values, list | tuple) else [values]
    if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts):
        raise ValueError(
            f"{name} has masked cells, and missing values are not supported. Drop those rows, or "
            "replace the mask by values with its filled method."
        )


def finite_array(name: str, values: Any, shape: Any = None, hint: str = "") -> np.ndarray:
    """Return parameters that the caller gave or edited, as a C-ordered float64 array."""
    check_not_masked(values, name)
    array = np.asarray(values, np.float64, order="C")
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}{hint}; got {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def probabilities(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return a fitted attribute that is, after any edit, still a distribution on its last axis."""
    array = finite_array(name, values, shape)
    if array.min() < 0 or not np.allclose(array.sum(axis=-1), 1, rtol=0, atol=1e-8):
        raise ValueError(
            f"{name} must be non-negative and sum to 1, or the score is no likelihood."
        )
    return np.maximum(array, np.finfo(float).tiny)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a view that refuses edits, for a fitted attribute that the model does not read."""
    view = array.view()
    view.flags.writeable = False
    return view


def check_rows(estimator: Any, X: Any, *, reset: bool, min_rows: int = 1) -> Any:
    """Return `X` as a finite 2-D array of any numeric type, or CSR if the tags allow it.

    `reset=True` records the width and the feature names; `reset=False` requires a fitted
    estimator and compares them.
    """
    if not reset:
        check_is_fitted(estimator)
    check_not_masked(X)
    try:
        X = validate_data(
            estimator,
            X,
            reset=reset,
            dtype=_KEPT_TYPES,
            accept_sparse="csr" if get_tags(estimator).input_tags.sparse else False,
            ensure_min_samples=min_rows,
        )
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(
            f"{type(estimator).__name__} takes numbers, and {error}. For labels use "
            "CategoricalRBM, MixedRBM or LatentClassModel; either RBM can be the first layer of a "
            "DeepBeliefNet."
        ) from error
    if X.dtype == np.float64 and max(map(abs, value_range(X))) > MAX_MAGNITUDE:
        raise ValueError(
            f"X holds values beyond {MAX_MAGNITUDE:g}, whose squares overflow. Rescale X, or "
            "remove the rows if those values are placeholders."
        )
    return X


def value_range(X: Any) -> tuple[float, float]:
    """Return the smallest and the largest value."""
    return float(X.min()), float(X.max())


def is_binary(X: Any) -> bool:
    """Tell whether every value is 0 or 1."""
    return _all_among(X, 0, 1)


def _all_among(X: Any, low: float, high: float) -> bool:
    values = X.data[:, None] if sparse.issparse(X) else X
    blocks = (values[rows] for rows in row_slices(*values.shape))
    return all(((block == low) | (block == high)).all() for block in blocks)


def warn_if_not_probabilities(X: Any, *, scoring: bool) -> None:
    """Say what a binary model will do to `X`: clip it to [0, 1] and, to score, round it."""
    low, high = value_range(X)
    if low < 0 or high > 1:
        warn(
            f"A binary model needs values in [0, 1], but X ranges from {low:g} to {high:g} and "
            f"is clipped{' and rounded' if scoring else ''}. That reads -1/+1 spins and 0/255 "
            "pixels as 0/1; pass X > 0 to do so without this warning. Scale other data to "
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


def column_moments(
    X: Any, weight: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's mean, its scale, and whether it is constant.

    The scale is the standard deviation. A constant column has none and gets its magnitude (1 if
    that is 0), so that a floor set relative to the scale still follows a change of units.
    """
    origin = dense(X[:1])[0]  # sums about a row keep their digits at large offsets
    mean = origin + sum(
        _summed(shares, rows - origin) for rows, shares in weighted_blocks(X, weight)
    )
    variance = sum(
        _summed(shares, (rows - mean) ** 2) for rows, shares in weighted_blocks(X, weight)
    )
    deviation = np.sqrt(variance)
    constant = deviation <= _ROUNDING_STEPS * np.finfo(float).eps * np.abs(mean)
    magnitude = np.where(mean == 0, 1.0, np.abs(mean))
    return mean, np.where(constant, magnitude, deviation), constant


def _summed(shares: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.einsum("i,ij->j", shares, rows)  # BLAS would round by its number of threads


def feature_names(estimator: Any) -> np.ndarray:
    """Return the names of a fitted estimator's columns, or else their numbers."""
    return getattr(estimator, "feature_names_in_", np.arange(estimator.n_features_in_))


def named_columns(names: np.ndarray) -> str:
    """Return the first few of these names, for a message."""
    more = " and others" * (len(names) > _MAX_COLUMNS_NAMED)
    return f"columns {names[:_MAX_COLUMNS_NAMED].tolist()}{more}"


def warn_floor(what: str) -> None:
    """Say that a variance floor, not the data, decides the score. `what` names where it binds."""
    warn(
        f"A variance floor decides the score: {what}. A density has no upper bound on constant, "
        "duplicated, linearly dependent or discrete columns, or on fewer distinct rows than the "
        "model can memorise. Drop such columns, add noise as wide as the rounding step, or use "
        "a smaller model."
    )
