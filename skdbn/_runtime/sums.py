"""Sums of exponentials, in the log domain."""

import numpy as np

from skdbn._runtime.blocks import CACHED_ELEMENTS, row_slices

# NumPy reduces a last axis shorter than this far more slowly than a first one, in the same order.
_SHORT_AXIS = 8


def log_mean(log_values: np.ndarray) -> np.ndarray:
    """Return the log of the mean of the exponentials along the last axis."""
    if log_values.shape[-1] < _SHORT_AXIS:
        terms = np.ascontiguousarray(np.moveaxis(log_values, -1, 0))
        peak = terms.max(axis=0)
        return np.log(np.exp(terms - peak).mean(axis=0)) + peak
    peak = log_values.max(axis=-1, keepdims=True)
    return np.log(np.exp(log_values - peak).mean(axis=-1)) + peak[..., 0]


def log_sum(log_values: np.ndarray) -> np.ndarray:
    """Return the log of their sum, in float64, to which NumPy 1 would not promote it."""
    return np.add(log_mean(log_values), np.log(log_values.shape[-1]), dtype=np.float64)


def log_sum_products(left: np.ndarray, right: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return log sum_k exp(left[n] . right[k] + offsets[k]) for each n."""
    blocks = row_slices(len(left), len(right), CACHED_ELEMENTS)
    means = [log_mean(left[rows] @ right.T + offsets) for rows in blocks]
    return np.concatenate(means) + np.log(len(right))
