"""Products that BLAS does not offer, or does slowly."""

import numpy as np

from skdbn._kernels.compile import kernel
from skdbn._kernels.random import spread
from skdbn._kernels.scalar import f32


def _add_dots(left: np.ndarray, right: np.ndarray, weight: float, total: np.ndarray) -> None:
    total += weight * (left * spread(right, len(left))).sum(axis=1, dtype=np.float64)


@kernel(_add_dots)
def add_dots(left: np.ndarray, right: np.ndarray, weight: float, total: np.ndarray) -> None:
    """Add `weight` times each row's dot product to `total`. Rows may share a row of `right`."""
    share = len(left) // len(right)
    for row in range(len(left)):
        group, dot = row // share, np.float32(0)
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


def _add_changes(
    states: np.ndarray, known: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    out += (states - known) @ matrix
    known[:] = states


@kernel(_add_changes)
def add_changes(states: np.ndarray, known: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Turn `out` from `known @ matrix` into `states @ matrix`, and `known` into `states`.

    Only the rows of `matrix` whose state has changed are visited.
    """
    index = np.empty(states.shape[1] + 4, np.uint64)
    change = np.empty(states.shape[1] + 4, np.float32)
    for row in range(len(states)):
        count = 0
        for i in range(states.shape[1]):
            index[count] = i
            count += states[row, i] != known[row, i]
        for k in range(count):
            change[k] = states[row, index[k]] - known[row, index[k]]
            known[row, index[k]] = states[row, index[k]]
        for k in range(count, count + 4):
            index[k], change[k] = 0, 0
        for k in range(0, count, 4):  # four rows a pass, to store `out` less often
            a, b, c, d = index[k], index[k + 1], index[k + 2], index[k + 3]
            p, q, r, s = change[k], change[k + 1], change[k + 2], change[k + 3]
            for j in range(out.shape[1]):
                pair = p * matrix[a, j] + q * matrix[b, j]
                out[row, j] += pair + r * matrix[c, j] + s * matrix[d, j]


def _transpose(matrix: np.ndarray, out: np.ndarray) -> None:
    out[:] = matrix.T


@kernel(_transpose)
def transpose(matrix: np.ndarray, out: np.ndarray) -> None:
    """Copy `matrix.T` to `out`, in strips that stay in the cache."""
    for first in range(0, len(matrix), 16):
        strip = matrix[first : first + 16]
        for j in range(matrix.shape[1]):
            for i in range(len(strip)):
                out[j, np.uint64(first + i)] = strip[i, j]
