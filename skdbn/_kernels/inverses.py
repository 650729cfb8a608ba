"""Invert many small matrices. LAPACK's calls take longer than their arithmetic."""

import numpy as np

from skdbn._kernels.compile import kernel
from skdbn._kernels.lanes import MOST_LANES

_LARGEST = 32  # rows of a matrix, beyond which LAPACK is quicker


def _invert_in_place(matrices: np.ndarray, log_determinants: np.ndarray) -> None:
    log_determinants[:] = np.linalg.slogdet(matrices)[1]
    matrices[:] = np.linalg.inv(matrices)


@kernel(_invert_in_place)
def invert_in_place(matrices: np.ndarray, log_determinants: np.ndarray) -> None:
    """Sweep each pivot in turn (Goodnight, 1979), for several matrices side by side."""
    size = matrices.shape[1]
    a = np.empty((size, size, MOST_LANES))  # the lower triangles
    column, scaled = np.empty((size, MOST_LANES)), np.empty((size, MOST_LANES))
    for first in range(0, len(matrices), MOST_LANES):
        n = min(MOST_LANES, len(matrices) - first)
        for r in range(n):
            log_determinants[first + r] = 0
            for i in range(size):
                for j in range(i + 1):
                    a[i, j, r] = matrices[first + r, i, j]
        for k in range(size):
            for i in range(size):
                for r in range(n):
                    column[i, r] = a[max(i, k), min(i, k), r]
                    scaled[i, r] = column[i, r] / a[k, k, r]
            for i in range(size):
                for j in range(i + 1):
                    for r in range(n):
                        a[i, j, r] -= column[i, r] * scaled[j, r]
            for i in range(size):
                for r in range(n):
                    a[max(i, k), min(i, k), r] = scaled[i, r]
            for r in range(n):
                a[k, k, r] = -1 / column[k, r]
                log_determinants[first + r] += np.log(abs(column[k, r]))
        for r in range(n):
            for i in range(size):
                for j in range(i + 1):
                    matrices[first + r, i, j] = matrices[first + r, j, i] = -a[i, j, r]


def inverted(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inverses and the log determinants of a stack of positive definite matrices."""
    log_determinants = np.empty(matrices.shape[:-2])
    inverses = np.array(matrices, np.float64, order="C")
    invert = invert_in_place if matrices.shape[-1] <= _LARGEST else _invert_in_place
    invert(inverses.reshape(log_determinants.size, *matrices.shape[-2:]), log_determinants.ravel())
    return inverses, log_determinants
