"""The weights between two groups of units, and the quickest way to multiply states by them.

States that are mostly zero, or that change little in a step, are gathered: only the rows of the
weights that they pick are added up. Other binary states are looked up in tables of sums, and the
rest is left to BLAS.
"""

from collections.abc import Callable

import numpy as np

from skdbn._kernels.compile import COMPILED
from skdbn._kernels.four_russians import new_words, pack_bits, table_product
from skdbn._kernels.gather import add_changes, count_changes, gather_rows
from skdbn._kernels.moments import centre_rows
from skdbn._kernels.products import transpose
from skdbn._kernels.random import as_rows
from skdbn._kernels.tiles import tiled_product
from skdbn._kernels.vectors import LANES
from skdbn._runtime.products import matmul, over_columns, over_rows
from skdbn._units.base import Units

_MAX_SHARE = 1 / 3  # of the states, up to which gathering them beats a dense product
_MIN_WEIGHTS = 20_000  # with fewer, it is not worth looking whether the states happen to be sparse
_ROWS_LOOKED_AT = 8
# Tables of sums cost this share of a dense product, and their making as much as this many rows.
_TABLE_SHARE, _TABLE_ROWS = 0.2, 18
_MIN_TABLED_WEIGHTS = 3000  # fewer do not repay the packing of the states
_MIN_WORK_OF_A_ROW = 2**21  # multiplications, that repay calls of its own
_MOST_TILED_WORK = 2**21
_MAX_AGE = 64  # updates by changes, after which their rounding errors are cleared

# Given a centre of the visible states or None, and the sum of the hidden rows, it writes
# `hidden.T @ (visible - centre)` to its last argument.
Gradient = Callable[[np.ndarray | None, np.ndarray, np.ndarray], None]


class Coupling:
    """The term y'Wx of -E. `weights` is W, of shape (hidden, visible)."""

    def __init__(self, weights: np.ndarray, visible: Units) -> None:
        self.weights = weights
        self._is_sparse = COMPILED and visible.density <= _MAX_SHARE
        may_look_up = _may_gather(weights, self._is_sparse) or _may_table(weights)
        self._gathers = may_look_up and not visible.is_unit_gaussian.all()
        # A working copy multiplies so often that it repays a transposed copy of its own.
        self.upward = weights.T.copy() if weights.dtype == np.float32 else weights.T

    def follow_weights(self) -> None:
        """Catch up after the weights were changed in place."""
        if self.weights.dtype == np.float32:
            transpose(self.weights, self.upward)

    def up(self, visible: np.ndarray) -> np.ndarray:
        """Return Wx, for states of any leading shape."""
        dtype = np.result_type(visible, self.upward)
        drive = np.empty((*visible.shape[:-1], len(self.weights)), dtype)
        if self._is_sparse:
            matrix, states = (np.ascontiguousarray(a, dtype) for a in (self.upward, visible))
            gather_rows(matrix, as_rows(states), as_rows(drive))
        elif visible.ndim == 2 and _suits_kernels(visible):
            _dense_drive(self.upward, drive).update(visible)
        else:
            return product(visible, self.upward)
        return drive

    def down(self, hidden: np.ndarray) -> np.ndarray:
        """Return W'y."""
        return product(hidden, self.weights)

    def up_drive(self, shape: tuple[int, ...]) -> "Drive":
        """Return a buffer that follows Wx, for states of this leading shape."""
        return new_drive(self.upward, shape, self._is_sparse)

    def down_drive(self, shape: tuple[int, ...]) -> "Drive":
        return new_drive(self.weights, shape)

    def gradient(self, visible: np.ndarray, hidden: np.ndarray) -> Gradient:
        """Return the function that sums y x' over whatever these two float32 buffers hold."""
        return (_binary_gradient if self._gathers else _dense_gradient)(visible, hidden)


def _dense_gradient(visible: np.ndarray, hidden: np.ndarray) -> Gradient:
    centred = np.empty_like(visible)
    multiply = _multiplier(visible, hidden.shape[1])

    def write(centre: np.ndarray | None, total: np.ndarray, out: np.ndarray) -> None:
        if centre is not None:
            centre_rows(visible, centre, centred)
        multiply(hidden.T, visible if centre is None else centred, out)

    return write


def _binary_gradient(visible: np.ndarray, hidden: np.ndarray) -> Gradient:
    """Each unit's states pick rows of `hidden`. Centred ones would not: the centre comes last."""
    by_unit = np.empty(visible.shape[::-1], np.float32)
    sums = _Gathered(hidden, np.empty((len(by_unit), hidden.shape[1]), np.float32))

    def write(centre: np.ndarray | None, total: np.ndarray, out: np.ndarray) -> None:
        transpose(visible, by_unit)
        sums.forget()
        sums.update(by_unit)
        transpose(sums.values, out, total, centre)

    return write


class Drive:
    """Holds `values = states @ matrix`, for a matrix of states that change from step to step."""

    cost = 1.0  # of an update, as a share of BLAS's

    def __init__(self, matrix: np.ndarray, values: np.ndarray) -> None:
        self.matrix = matrix
        self.values = values
        self._multiply = _multiplier(matrix, len(values))

    def forget(self) -> None:
        """Say that the matrix or the values were changed from outside."""

    def update(self, states: np.ndarray) -> None:
        self._multiply(states, self.matrix, self.values)


def new_drive(matrix: np.ndarray, shape: tuple[int, ...], is_sparse: bool = False) -> Drive:
    """Return a drive for states of the leading shape (chains,) or (rows, chains).

    In the second case each row gets products of its own, whose rounding cannot depend on the rows
    beside it: a last bit may decide a draw.
    """
    values = np.empty((*shape, matrix.shape[1]), matrix.dtype)
    if len(shape) == 1:
        return (_Gathered if _may_gather(matrix, is_sparse) else _dense_drive)(matrix, values)
    if _may_gather(matrix, is_sparse) and shape[1] * matrix.size >= _MIN_WORK_OF_A_ROW:
        return _GatheredByRow(matrix, values)
    if is_sparse and _suits_kernels(matrix):
        return _GatheredAfresh(matrix, as_rows(values))
    return _dense_drive(matrix, values)


def product(states: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `states @ matrix`. Of states of shape (rows, any, units), each row rounds alone."""
    if states.ndim != 3 or not (states.size and _suits_kernels(states) and _may_table(matrix)):
        return states @ matrix
    values = np.empty((*states.shape[:2], matrix.shape[1]), np.float32)
    _dense_drive(matrix, values).update(as_rows(states))
    return values


def _suits_kernels(matrix: np.ndarray) -> bool:
    return COMPILED and matrix.dtype == np.float32 and matrix.flags.c_contiguous


def _multiplier(matrix: np.ndarray, n_rows: int) -> Callable[..., None]:
    """Return the quickest dense product of so many rows with a matrix like this one."""
    # With narrower vectors, masks are slow and BLAS is as quick.
    is_small = LANES == 16 and n_rows * matrix.size <= _MOST_TILED_WORK
    return tiled_product if is_small and _suits_kernels(matrix) else matmul


def _may_gather(matrix: np.ndarray, is_sparse: bool) -> bool:
    return _suits_kernels(matrix) and (is_sparse or matrix.size >= _MIN_WEIGHTS)


def _may_table(matrix: np.ndarray) -> bool:
    return _suits_kernels(matrix) and matrix.size >= _MIN_TABLED_WEIGHTS


def _dense_drive(matrix: np.ndarray, values: np.ndarray) -> Drive:
    plain = (Drive if values.ndim == 2 else _Stacked)(matrix, values)
    # Rows share their tables, but the choice must not depend on how many there are.
    pays = _may_table(matrix) and (values.ndim > 2 or _table_cost(len(values)) < 1)
    return _Tabled(plain, values.shape[-2]) if pays else plain


def _table_cost(n_chains: int) -> float:
    return _TABLE_SHARE + _TABLE_ROWS / max(n_chains, 1)


class _Tabled(Drive):
    """Looks each group of `n_chains` states up in tables of sums, if it holds only 0 and 1."""

    def __init__(self, plain: Drive, n_chains: int) -> None:
        super().__init__(plain.matrix, plain.values)
        n_states, (depth, width) = len(self.values), self.matrix.shape
        self.cost = _table_cost(n_chains)
        self._plain = plain
        self._words = new_words(n_states, depth)
        self._is_binary = np.empty(n_states // n_chains, bool)
        self._look_up = over_columns(table_product, width, n_states * depth)

    def update(self, states: np.ndarray) -> None:
        n_groups = len(self._is_binary)
        n_binary = pack_bits(states, self._words, self._is_binary)
        if not n_binary:
            self._plain.update(states)
            return
        self._look_up(self._words, self.matrix, self.values, 0, self.values.shape[1])
        if n_binary < n_groups:
            given, values = (a.reshape(n_groups, -1, a.shape[1]) for a in (states, self.values))
            values[~self._is_binary] = given[~self._is_binary] @ self.matrix


class _Gathered(Drive):
    """Adds up the states that are not zero, or their changes, unless both are many."""

    def __init__(self, matrix: np.ndarray, values: np.ndarray) -> None:
        super().__init__(matrix, values)
        self._dense = _dense_drive(matrix, values)
        self._known = np.zeros((len(values), len(matrix)), np.float32)
        self._add_changes = over_rows(add_changes, len(values), matrix.size)
        self._stride = len(values) // _ROWS_LOOKED_AT | 1  # odd, or it may follow a picture's edge
        self._most_changes = _MAX_SHARE * self._dense.cost * self._known[:: self._stride].size
        self._age = _MAX_AGE

    def forget(self) -> None:
        self._age = _MAX_AGE

    def update(self, states: np.ndarray) -> None:
        n_on, n_changed = count_changes(states, self._known, self._stride)
        if self._age == _MAX_AGE:
            n_changed = n_on
        self._age = self._age + 1 if n_changed < n_on else 0
        if min(n_on, n_changed) > self._most_changes:
            self._dense.update(states)
            self._known[:] = states
        else:
            self._add_changes(self.matrix, states, self._known, self.values, is_fresh=not self._age)


class _GatheredAfresh(Drive):
    def update(self, states: np.ndarray) -> None:
        gather_rows(self.matrix, states, self.values)


class _Stacked(Drive):
    def __init__(self, matrix: np.ndarray, values: np.ndarray) -> None:
        super().__init__(matrix, as_rows(values))
        self._by_row = values

    def update(self, states: np.ndarray) -> None:
        by_row = states.reshape(*self._by_row.shape[:2], states.shape[1])
        np.matmul(by_row, self.matrix, out=self._by_row)


class _GatheredByRow(Drive):
    def __init__(self, matrix: np.ndarray, values: np.ndarray) -> None:
        super().__init__(matrix, as_rows(values))
        self._rows = [_Gathered(matrix, own) for own in values]

    def forget(self) -> None:
        for drive in self._rows:
            drive.forget()

    def update(self, states: np.ndarray) -> None:
        by_row = states.reshape(len(self._rows), -1, states.shape[1])
        for drive, own in zip(self._rows, by_row, strict=True):
            drive.update(own)
