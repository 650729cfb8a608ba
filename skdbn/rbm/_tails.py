"""Allow for the values that lie beyond those in the training rows.

Hidden units follow a column's tail only as far as the rows show it. Beyond that it is a Gaussian of
deviation sigma, so a value d further out costs d**2 / (2 sigma**2). One new row in n lies there.
Training pays that expected cost, which keeps sigma wide where the tails are heavy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skdbn._runtime.blocks import CACHED_ELEMENTS, dense, row_slices

# d**2 is taken as this many times the squared span of the outermost few values. The factor is
# tuned on heavy-tailed tables, not derived. Where the tails are light, the span is small.
_N_OUTERMOST = 5
_SQUARED_SPANS = 5


def tail_lengths(X: Any, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
    """Return the root of d**2, added over both tails, for each column of the converted rows."""
    count = min(_N_OUTERMOST, 1 + X.shape[0] // 4)
    width = convert(dense(X[:1])).shape[1]
    largest = np.full((count, 2 * width), -np.inf)  # of the values, and of their negatives
    for rows in row_slices(X.shape[0], X.shape[1], CACHED_ELEMENTS):
        block = convert(dense(X[rows]))
        values = np.vstack([largest, np.fmax(np.hstack([block, -block]), -np.inf)])
        largest = np.partition(values, -count, axis=0)[-count:]
    innermost = largest.min(axis=0, where=largest > -np.inf, initial=np.inf)
    spans = np.maximum(largest.max(axis=0) - innermost, 0)
    return np.sqrt(_SQUARED_SPANS) * np.hypot(*spans.reshape(2, -1))


def unseen_deviations(lengths: np.ndarray, unit: np.ndarray | float, n_rows: int) -> np.ndarray:
    """Return the deviation that the tails add, in the columns' own `unit`, and no more than 1."""
    return np.minimum(lengths / unit / np.sqrt(float(n_rows)), 1).astype(np.float32)
