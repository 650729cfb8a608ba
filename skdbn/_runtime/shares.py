"""Blocks of rows with their shares of the total weight, for weighted means in one pass."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skdbn._runtime.blocks import dense, row_slices


def weighted_blocks(X: Any, weight: np.ndarray | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield float64 blocks of `X`, and their rows' shares. All shares together sum to 1."""
    shares = np.full(X.shape[0], 1 / X.shape[0]) if weight is None else weight / weight.sum()
    for rows in row_slices(*X.shape):
        yield dense(X[rows]), shares[rows]
