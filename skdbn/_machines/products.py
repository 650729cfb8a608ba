"""Products of a layer's states with its weights, by the quickest way that the states allow."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from skdbn._kernels.compile import COMPILED
from skdbn._kernels.gather import add_changes, correlate_sparse, count_changes, gather_rows
from skdbn._kernels.moments import centre_rows
from skdbn._kernels.tables import correlate_binary, n_words, pack_bits, pack_columns, table_product
from skdbn._kernels.tiles import IS_WIDE, PAYS
from skdbn._kernels.transpose import transpose
from skdbn._runtime.products import multiplier, over_columns, over_rows, product
from skdbn._units.protocols import Units

# Adding single rows of the weights beats a dense product for up to this share of the rows.
_MAX_SHARE = 0.25 if IS_WIDE else 0.35
# Only above this many weights is it worth looking whether the states happen to be sparse.
_MIN_WEIGHTS = 20_000
_MIN_CORRELATED_WEIGHTS = 50_000
_MIN_COPIED_SIZE = 2**15  # tiles are slow to read the columns of a larger matrix
_ROWS_LOOKED_AT = 4
# Tables of sums cost this share of a dense product, and their making as much as this many rows.
_TABLE_SHARE = 0.37
_TABLE_ROWS = 15
_MIN_TABLE_SIZE = 3000  # of a matrix: a smaller one does not repay the packing of the states
_MAX_AGE = 64  # updates by changes, after which their rounding errors are cleared


class Drive(Protocol):
    """Holds `values = states @ matrix` for float32 states that change from step to step."""

    values: np.ndarray

    def forget(self) -> None:
        """Say that the matrix or the values were changed from outside."""

    def update(self, states: np.ndarray) -> None: ...


class Correlation(Protocol):
    """Multiplies two buffers of float32 states, for a gradient."""

    def __call__(self, centre: np.ndarray | None, total: np.ndarray, out: np.ndarray) -> None:
        """Write `hidden.T @ (visible - centre)`. `total` is the sum of the hidden rows."""


class Dense:
    """For any states."""

    product = staticmethod(product)

    def drive(self, n_rows: int, matrix: np.ndarray) -> Drive:
        may_skip = COMPILED and matrix.size >= _MIN_WEIGHTS and _is_frozen(matrix)
        return (_ChangeDrive if may_skip else _DenseDrive)(n_rows, matrix)

    def correlation(self, visible: np.ndarray, hidden: np.ndarray) -> Correlation:
        dense = _dense_correlation(visible, hidden)
        share = _table_share(visible.shape[1], hidden)
        if share < 1:
            dense = _binary_correlation(visible, hidden, dense)
        if not COMPILED or visible.shape[1] * hidden.shape[1] < _MIN_CORRELATED_WEIGHTS:
            return dense
        gathered = _gathered_correlation(visible, hidden)
        few = visible[:: max(1, len(visible) // _ROWS_LOOKED_AT)]  # of the data and of the model

        def correlate(centre: np.ndarray | None, total: np.ndarray, out: np.ndarray) -> None:
            is_sparse = np.count_nonzero(few != 0) <= share * _MAX_SHARE * few.size
            (gathered if is_sparse else dense)(centre, total, out)

        return correlate


class Gathered:
    """For states that are mostly zero: a field is a sum of the few rows that they pick."""

    def product(self, states: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        dtype = np.result_type(states, matrix)
        flat = np.ascontiguousarray(states, dtype).reshape(-1, len(matrix))
        out = np.empty((len(flat), matrix.shape[1]), dtype)
        gather_rows(np.ascontiguousarray(matrix, dtype), flat, out)
        return out.reshape(*states.shape[:-1], matrix.shape[1])

    def drive(self, n_rows: int, matrix: np.ndarray) -> Drive:
        return _GatheredDrive(n_rows, matrix)

    def correlation(self, visible: np.ndarray, hidden: np.ndarray) -> Correlation:
        return _gathered_correlation(visible, hidden)


def products_with(units: Units) -> Dense | Gathered:
    """Return how to multiply by the states of these units."""
    return Gathered() if COMPILED and units.density <= _MAX_SHARE else Dense()


def rounds_each_row_alone(n_rows: int, matrix: np.ndarray) -> bool:
    """Tell whether a drive of `n_rows` binary states rounds them as it would among any others."""
    is_tabled = _table_share(n_rows, matrix) < 1
    return matrix.size < (_MIN_WEIGHTS if is_tabled else _MIN_TABLE_SIZE)


def _is_frozen(matrix: np.ndarray) -> bool:
    return matrix.dtype == np.float32 and matrix.flags.c_contiguous


def _table_share(n_rows: int, matrix: np.ndarray) -> float:
    """Return the least cost of a product with `n_rows` binary states, as a share of a dense one."""
    if not (PAYS and matrix.size >= _MIN_TABLE_SIZE and _is_frozen(matrix)):
        return 1.0
    return min(1.0, _TABLE_SHARE + _TABLE_ROWS / n_rows)


def _dense_correlation(visible: np.ndarray, hidden: np.ndarray) -> Correlation:
    centred = np.empty_like(visible)
    multiply = multiplier(hidden.dtype, visible, (hidden.shape[1], visible.shape[1]))
    is_copied = IS_WIDE and hidden.size >= _MIN_COPIED_SIZE
    units = np.empty(hidden.shape[::-1], np.float32) if is_copied else hidden.T

    def correlate(centre: np.ndarray | None, total: np.ndarray, out: np.ndarray) -> None:
        if centre is not None:
            centre_rows(visible, centre, centred)
        if is_copied:
            transpose(hidden, units, 0, len(hidden))
        multiply(units, visible if centre is None else centred, out, 0, out.shape[1])

    return correlate


def _by_unit(work: Callable[..., None], units: np.ndarray, hidden: np.ndarray) -> Correlation:
    """Return the correlation by a kernel that reads `units`, with a row for each visible unit."""
    origin = np.zeros(len(units), np.float32)
    in_parts = over_columns(work, hidden.shape[1], len(units) * len(hidden))

    def correlate(centre: np.ndarray | None, total: np.ndarray, out: np.ndarray) -> None:
        in_parts(units, origin if centre is None else centre, hidden, total, out, 0, len(out))

    return correlate


def _binary_correlation(
    visible: np.ndarray, hidden: np.ndarray, otherwise: Correlation
) -> Correlation:
    words = np.empty((visible.shape[1], n_words(len(visible))), np.int64)
    by_tables = _by_unit(correlate_binary, words, hidden)

    def correlate(centre: np.ndarray | None, total: np.ndarray, out: np.ndarray) -> None:
        (by_tables if pack_columns(visible, words) else otherwise)(centre, total, out)

    return correlate


def _gathered_correlation(visible: np.ndarray, hidden: np.ndarray) -> Correlation:
    units = np.empty(visible.shape[::-1], np.float32)
    by_lists = _by_unit(correlate_sparse, units, hidden)

    def correlate(centre: np.ndarray | None, total: np.ndarray, out: np.ndarray) -> None:
        transpose(visible, units, 0, len(visible))
        by_lists(centre, total, out)

    return correlate


class _BareDrive:
    def __init__(self, n_rows: int, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.values = np.empty((n_rows, matrix.shape[1]), np.float32)

    def forget(self) -> None:
        """Nothing is remembered."""


class _DenseDrive(_BareDrive):
    def __init__(self, n_rows: int, matrix: np.ndarray) -> None:
        super().__init__(n_rows, matrix)
        self._multiply = multiplier(self.values.dtype, matrix, self.values.shape)
        self._share = _table_share(n_rows, matrix)
        self._words = np.empty((n_rows, n_words(len(matrix))), np.int64)
        self._look_up = over_columns(table_product, matrix.shape[1], n_rows * len(matrix))

    def update(self, states: np.ndarray) -> None:
        if self._share < 1 and pack_bits(states, self._words):
            self._look_up(self._words, self.matrix, self.values, 0, self.values.shape[1])
        else:
            self._multiply(states, self.matrix, self.values, 0, self.values.shape[1])


class _GatheredDrive(_BareDrive):
    def __init__(self, n_rows: int, matrix: np.ndarray) -> None:
        super().__init__(n_rows, matrix)
        self._gather = over_rows(gather_rows, n_rows, matrix.size)

    def update(self, states: np.ndarray) -> None:
        self._gather(self.matrix, states, self.values)


class _ChangeDrive(_DenseDrive):
    """Binary states are often sparse, and change little in a step. This adds only the changes."""

    def __init__(self, n_rows: int, matrix: np.ndarray) -> None:
        super().__init__(n_rows, matrix)
        self._known = np.zeros((n_rows, len(matrix)), np.float32)
        self._add_changes = over_rows(add_changes, n_rows, matrix.size)
        self._n_looked_at = min(n_rows, _ROWS_LOOKED_AT)
        self._most_changes = self._share * _MAX_SHARE * self._n_looked_at * len(matrix)
        self._age = _MAX_AGE

    def forget(self) -> None:
        self._age = _MAX_AGE

    def update(self, states: np.ndarray) -> None:
        known = self._known
        n_on, n_changed = count_changes(states, known, self._n_looked_at)
        if self._age == _MAX_AGE:
            n_changed = n_on
        self._age = self._age + 1 if n_changed < n_on else 0
        if min(n_on, n_changed) > self._most_changes:
            super().update(states)
            known[:] = states
            return
        self._add_changes(self.matrix, states, known, self.values, is_fresh=not self._age)
