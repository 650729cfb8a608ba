"""Summaries of checked rows. None densifies the whole input."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from skdbn._runtime.blocks import CACHED_ELEMENTS, dense, row_slices, weighted_blocks
from skdbn._runtime.gaps import has_gaps

# A column that varies by fewer steps of float64 than this is constant.
_ROUNDING_STEPS = 4


def value_range(X: Any) -> tuple[float, float]:
    """Return the smallest and the largest value that is no gap."""
    if sparse.issparse(X):
        X = np.append(X.data, [0] * int(X.nnz < math.prod(X.shape)))
    lines = X.T if X.flags.f_contiguous else X
    blocks = (lines[part] for part in row_slices(len(lines), lines[0].size, CACHED_ELEMENTS))
    ends = [
        (np.fmin.reduce(block, axis=None), np.fmax.reduce(block, axis=None)) for block in blocks
    ]
    return float(np.fmin.reduce(ends, axis=None)), float(np.fmax.reduce(ends, axis=None))


def is_binary(X: Any, low: float = 0, high: float = 1) -> bool:
    """Tell whether every stored cell is one of these two values, or a gap."""
    values = X.data[:, None] if sparse.issparse(X) else X
    blocks = (values[rows] for rows in row_slices(*values.shape))
    is_bit = ((block, (block == low) | (block == high)) for block in blocks)
    return all(own.all() or np.isnan(block[~own]).all() for block, own in is_bit)


def other_pair(X: Any) -> tuple[float, float] | None:
    """Return the only two values in `X`, such as -1 and 1, unless they could be probabilities."""
    low, high = value_range(X)
    hides_zeros = sparse.issparse(X) and X.nnz < math.prod(X.shape) and low and high
    is_other = low < high and (low < 0 or high > 1) and not hides_zeros
    return (low, high) if is_other and is_binary(X, low, high) else None


def column_moments(
    X: Any, weight: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's mean, its scale, and whether it is constant.

    The scale is the standard deviation. A constant column has none and gets its magnitude (1 if
    that is 0), so that a floor set relative to the scale still follows a change of units.
    """
    mean, variance = (_observed_moments if has_gaps(X) else _moments)(X, weight)
    deviation = np.sqrt(variance)
    constant = deviation <= _ROUNDING_STEPS * np.finfo(float).eps * np.abs(mean)
    magnitude = np.where(mean == 0, 1.0, np.abs(mean))
    return mean, np.where(constant, magnitude, deviation), constant


def _moments(X: Any, weight: np.ndarray | None) -> tuple[Any, Any]:
    origin = dense(X[:1])[0]  # sums about a row keep their digits at large offsets
    mean = origin + sum(
        _summed(shares, rows - origin) for rows, shares in weighted_blocks(X, weight)
    )
    squares = (_summed(shares, (rows - mean) ** 2) for rows, shares in weighted_blocks(X, weight))
    return mean, sum(squares)


def _observed_moments(X: Any, weight: np.ndarray | None) -> tuple[Any, Any]:
    """Both are 0 in a column with nothing observed."""
    seen = sum(_summed(shares, ~np.isnan(rows)) for rows, shares in weighted_blocks(X, weight))

    def average(centre: np.ndarray, power: int) -> np.ndarray:
        blocks = weighted_blocks(X, weight)
        sums = (_summed(shares, np.nan_to_num(rows - centre) ** power) for rows, shares in blocks)
        return sum(sums) / np.maximum(seen, np.finfo(float).tiny)

    rough = average(np.zeros(X.shape[1]), 1)
    mean = rough + average(rough, 1)
    return mean, average(mean, 2)


def _summed(shares: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.einsum("i,ij->j", shares, rows)  # BLAS would round by its number of threads
