"""Products with states that are mostly zero, such as one-hot ones. They visit only the rest."""

import numpy as np

from skdbn._kernels.compile import kernel
from skdbn._kernels.products import LIST_PADDING, add_rows, list_changes


def _gather_rows(states: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    np.matmul(states, matrix, out=out)


@kernel(_gather_rows)
def gather_rows(states: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Write `states @ matrix`, in float32 or float64."""
    zeros = np.zeros((1, states.shape[1]), states.dtype)
    index = np.empty((1, states.shape[1] + LIST_PADDING), np.uint32)
    values = np.empty(index.shape, states.dtype)
    for row in range(len(states)):
        length = list_changes(states, row, zeros, 0, index, values, 0)
        for j in range(out.shape[1]):
            out[row, j] = 0
        add_rows(matrix, index, values, 0, length, out, row)


def _scatter_rows(
    states: np.ndarray, centre: np.ndarray, rows: np.ndarray, total: np.ndarray, out: np.ndarray
) -> None:
    out[:] = states.T @ rows - np.outer(centre, total)


@kernel(_scatter_rows)
def scatter_rows(
    states: np.ndarray, centre: np.ndarray, rows: np.ndarray, total: np.ndarray, out: np.ndarray
) -> None:
    """Write `(states - centre).T @ rows`, given the sum `total` of the rows."""
    for i in range(len(out)):
        for j in range(len(total)):
            out[i, j] = -centre[i] * total[j]
    zeros = np.zeros((1, states.shape[1]), states.dtype)
    index = np.empty((1, states.shape[1] + LIST_PADDING), np.uint32)
    values = np.empty(index.shape, states.dtype)
    for row in range(len(states)):
        for k in range(list_changes(states, row, zeros, 0, index, values, 0)):
            i = index[0, k]
            value = values[0, k]
            for j in range(len(total)):
                out[i, j] += value * rows[row, j]
