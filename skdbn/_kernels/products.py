"""Products that BLAS does not offer, or does slowly."""

import numpy as np

from skdbn._kernels.compile import COMPILED, kernel
from skdbn._kernels.random import spread
from skdbn._kernels.scalar import f32

# Skipping zeros beats BLAS above this size and below this share of non-zero states.
_SPARSE_MIN_WEIGHTS = 50_000
_SPARSE_MAX_DENSITY = 0.3


def _add_dots(left: np.ndarray, right: np.ndarray, weight: float, total: np.ndarray) -> None:
    total += weight * (left * spread(right, len(left))).sum(axis=1, dtype=np.float64)


@kernel(_add_dots)
def add_dots(left: np.ndarray, right: np.ndarray, weight: float, total: np.ndarray) -> None:
    """Add `weight` times each row's dot product to `total`. Rows may share a row of `right`."""
    share = len(left) // len(right)
    for row in range(len(left)):
        group, dot = row // share, 0.0
        for j in range(left.shape[1]):
            dot += left[row, j] * right[group, j]
        total[row] += weight * dot


def row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return float64 dot products along the last axis, with `right` shared as in `add_dots`."""
    total, width = np.zeros(left.shape[:-1]), left.shape[-1]
    if width:
        add = add_dots if left.dtype == right.dtype == f32 else _add_dots
        add(left.reshape(-1, width), right.reshape(-1, width), 1.0, total.ravel())
    return total


def _sparse_product(states: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    np.matmul(states, matrix, out=out)


@kernel(_sparse_product)
def sparse_product(states: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Write `states @ matrix`, visiting only the rows of `matrix` whose state is not zero."""
    index = np.empty(states.shape[1] + 4, np.uint64)
    value = np.empty(states.shape[1] + 4, np.float32)
    for row in range(len(states)):
        count = 0
        for i in range(states.shape[1]):
            index[count], value[count] = i, states[row, i]
            count += states[row, i] != 0
        for k in range(count, count + 4):
            index[k], value[k] = 0, 0
        for j in range(out.shape[1]):
            out[row, j] = 0
        for k in range(0, count, 4):  # four rows a pass, to store `out` less often
            a, b, c, d = index[k], index[k + 1], index[k + 2], index[k + 3]
            p, q, r, s = value[k], value[k + 1], value[k + 2], value[k + 3]
            for j in range(out.shape[1]):
                pair = p * matrix[a, j] + q * matrix[b, j]
                out[row, j] += pair + r * matrix[c, j] + s * matrix[d, j]


def sparse_product_pays(states: np.ndarray, matrix: np.ndarray) -> bool:
    """Tell, from a few rows, whether `sparse_product` will be faster than BLAS."""
    if matrix.size < _SPARSE_MIN_WEIGHTS or not (COMPILED and matrix.flags.c_contiguous):
        return False
    return bool(np.count_nonzero(states[:4] != 0) < _SPARSE_MAX_DENSITY * states[:4].size)
