"""Count the rows of bytes that differ from a row in few places."""

import numpy as np

from skdbn._kernels.compile import kernel

_CACHED_BYTES = 2**17


def _count_similar(rows: np.ndarray, others: np.ndarray, most_changes: int) -> np.ndarray:
    return np.array([np.sum(np.sum(others != row, axis=1) <= most_changes) for row in rows])


@kernel(_count_similar)
def count_similar(rows: np.ndarray, others: np.ndarray, most_changes: int) -> np.ndarray:
    """Return, for each of the `rows`, how many `others` differ in at most `most_changes` places."""
    counts = np.zeros(len(rows), np.int64)
    width = rows.shape[1]
    stride = max(1, _CACHED_BYTES // width)
    for first in range(0, len(others), stride):
        part = others[first : first + stride]
        for i in range(len(rows)):
            for j in range(len(part)):
                n_changes = np.int32(0)
                for k in range(width):
                    n_changes = np.int32(n_changes + np.int32(rows[i, k] != part[j, k]))
                counts[i] += n_changes <= most_changes
    return counts
