"""The product of a layer's states with its weights, kept up to date as cheaply as possible."""

import numpy as np

from skdbn._kernels.compile import COMPILED
from skdbn._kernels.products import add_changes
from skdbn._kernels.tiles import IS_WIDE
from skdbn._runtime.products import multiplier, over_rows

# Adding single rows of the weights beats BLAS above this size, for up to this share of the rows.
_MIN_WEIGHTS = 50_000
_MAX_SHARE = 0.18 if IS_WIDE else 0.35
_MAX_AGE = 64  # updates, after which rounding errors are cleared


class Field:
    """Holds `values = states @ matrix`. Binary states are sparse, and change little in a step."""

    def __init__(self, n_rows: int, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.values = np.empty((n_rows, matrix.shape[1]), np.float32)
        self._multiply = multiplier(self.values.dtype, matrix, self.values)
        may_skip = COMPILED and matrix.size >= _MIN_WEIGHTS and matrix.flags.c_contiguous
        self._known = np.empty((n_rows, len(matrix)), np.float32) if may_skip else None
        self.forget()

    def forget(self) -> None:
        """Say that the weights or the values were changed from outside."""
        self._age = _MAX_AGE

    def update(self, states: np.ndarray) -> None:
        known = self._known
        if known is None:
            self._multiply(states, self.matrix, self.values, 0, self.values.shape[1])
            return
        few = states[:4]
        n_on = np.count_nonzero(few != 0)
        n_changed = np.count_nonzero(few != known[:4]) if self._age < _MAX_AGE else few.size
        self._age = self._age + 1 if n_changed < n_on else 0
        if min(n_on, n_changed) > _MAX_SHARE * few.size:
            self._multiply(states, self.matrix, self.values, 0, self.values.shape[1])
            known[:] = states
            return
        if not self._age:
            known[:], self.values[:] = 0, 0
        matrix, values = self.matrix, self.values
        over_rows(lambda r: add_changes(states[r], known[r], matrix, values[r]), len(states))
