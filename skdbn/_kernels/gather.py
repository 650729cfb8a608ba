"""Products with states that are mostly zero, or that change little. They visit only the rest.

The rows that a state picks are summed in registers, a strip of columns at a time, so that the
strip stays in the cache for the next state. numba cannot keep sums in registers, so that loop
is written in LLVM's vector types.
"""

from typing import Any

import numpy as np

from skdbn._kernels.compile import COMPILED, helper, kernel
from skdbn._kernels.products import list_changes
from skdbn._kernels.vectors import (
    IN_ORDER,
    LANES,
    Matrices,
    as_intrinsic,
    call_masked,
    first_lanes,
    new_strip,
    splat,
)

if COMPILED:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

_WIDE, _NARROW = 8 * LANES, 4 * LANES  # columns of a strip
_MIN_PACKED_READS = 4  # a strip that is read this often repays a copy
_ROWS_PER_PASS = 128  # bounds the memory of the lists


def _strip(width: int, may_be_cut: bool) -> Any:
    """Return a function that adds the listed rows of `matrix` to `width` entries of `out`.

    One that `may_be_cut` stops at the edge of `out`, and leaves out the first `n_done` entries.
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        matrices = Matrices(context, b, signature, args)
        place = matrices.place
        matrix, index, change, out = range(4)
        n, length, row, column, out_column, n_done = args[4:]
        vector = ir.VectorType(ir.FloatType(), width)
        start = place(out, row, out_column, vector)
        n_lanes = b.sub(matrices.shape(out)[1], out_column) if may_be_cut else row.type(width)
        is_new = b.not_(first_lanes(b, n_done if may_be_cut else row.type(0), width))
        mask = b.and_(is_new, first_lanes(b, n_lanes, width))
        within = ir.IntType(32)(4), mask  # with an alignment
        before = call_masked(b, "load", vector, start, *within, ir.Constant(vector, None))
        total = cgutils.alloca_once_value(b, before)
        with cgutils.for_range(b, length) as loop:
            picked = b.zext(b.load(place(index, n, loop.index)), row.type)
            factor = splat(b, b.load(place(change, n, loop.index)), width)
            entries = b.load(place(matrix, picked, column, vector), align=4)
            term = b.fmul(factor, entries, flags=IN_ORDER)
            b.store(b.fadd(b.load(total), term, flags=IN_ORDER), total)
        call_masked(b, "store", vector, b.load(total), start, *within)
        return context.get_dummy_value()

    def typed(
        context: Any,
        matrix: Any,
        index: Any,
        change: Any,
        out: Any,
        n: Any,
        length: Any,
        row: Any,
        column: Any,
        out_column: Any,
        n_done: Any,
    ) -> Any:
        return types.none(matrix, index, change, out, *[types.intp] * 6), emit

    return as_intrinsic(typed)


_wide_strip = _strip(_WIDE, may_be_cut=False)
_narrow_strip = _strip(_NARROW, may_be_cut=True)


@helper
def _list_rows(states: Any, known: Any, first: Any, count: Any) -> Any:
    """List how `count` rows differ from `known`, which has a row for each state or one for all."""
    index = np.empty((count, states.shape[1]), np.uint32)
    change = np.empty(index.shape, np.float32)
    lengths = np.empty(count, np.int64)
    n_listed = 0
    for n in range(count):
        row = first + n
        lengths[n] = list_changes(states, row, known, min(row, len(known) - 1), index, change, n)
        n_listed += lengths[n]
    return index, change, lengths, n_listed


@helper
def _pack(matrix: Any, column: Any, strip: Any) -> None:
    """Copy the columns from `column` on to `strip`, and zeros where a vector reaches past them."""
    first = np.uint64(column)  # unsigned, so that the loop vectorises
    width = np.uint64(min(strip.shape[1], matrix.shape[1] - column))
    if width < _NARROW:
        strip.fill(0)  # stray denormal numbers would be slow
    for i in range(len(strip)):
        for j in range(width):
            strip[i, j] = matrix[i, first + j]


@helper
def _add_strip(lists: Any, matrix: Any, column: Any, strip: Any, out: Any, row: Any) -> None:
    """Add each list's sum of a strip of `matrix` to `out`, from its place `row, column` on."""
    index, change, lengths, n_listed = lists
    width = min(_WIDE, matrix.shape[1] - column)
    source, first = matrix, column
    if matrix.shape[1] < _NARROW or (
        width == _WIDE and n_listed >= _MIN_PACKED_READS * len(matrix)
    ):
        _pack(matrix, column, strip)
        source, first = strip, 0
    if width == _WIDE:
        for n in range(len(lengths)):
            _wide_strip(source, index, change, out, n, lengths[n], row + n, first, column, 0)
        return
    for j in range(column, column + width, _NARROW):
        start = max(min(j, matrix.shape[1] - _NARROW), 0)  # the last strip overlaps the one before
        for n in range(len(lengths)):
            _narrow_strip(
                source, index, change, out, n, lengths[n], row + n, start, start, j - start
            )


def _count_changes(states: np.ndarray, known: np.ndarray, stride: int) -> tuple[int, int]:
    few = states[::stride]
    return int(np.count_nonzero(few)), int(np.count_nonzero(few != known[::stride]))


@kernel(_count_changes)
def count_changes(states: np.ndarray, known: np.ndarray, stride: int) -> tuple[int, int]:
    """In every `stride`-th row, count the states that differ from zero, and from `known`."""
    n_on = n_changed = 0
    for row in range(0, len(states), stride):
        for i in range(states.shape[1]):
            n_on += states[row, i] != 0
            n_changed += states[row, i] != known[row, i]
    return n_on, n_changed


def _gather_plainly(matrix: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    np.matmul(states, matrix, out=out)


@kernel(_gather_plainly)
def gather_plainly(matrix: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    """Write `states @ matrix`. For float64, which is too rare to repay compiling the strips."""
    out.fill(0)
    for row in range(len(states)):
        for i in range(len(matrix)):
            state = states[row, i]
            if state:
                for j in range(out.shape[1]):
                    out[row, j] += state * matrix[i, j]


def _add_changes(
    matrix: np.ndarray, states: np.ndarray, known: np.ndarray, out: np.ndarray, is_fresh: bool
) -> None:
    out[:] = states @ matrix if is_fresh else out + (states - known) @ matrix
    known[:] = states[: len(known)]


@kernel(_add_changes)
def add_changes(
    matrix: np.ndarray, states: np.ndarray, known: np.ndarray, out: np.ndarray, is_fresh: bool
) -> None:
    """Turn `out` from `known @ matrix` into `states @ matrix`, and `known` into `states`.

    If `is_fresh`, it does not matter what either held, and `known` may have no rows.
    """
    before = known
    if is_fresh:
        out.fill(0)
        known.fill(0)
        before = np.zeros((1, states.shape[1]), np.float32)
    strip = new_strip(len(matrix), _WIDE, np.float32)
    for first in range(0, len(states), _ROWS_PER_PASS):
        lists = _list_rows(states, before, first, min(_ROWS_PER_PASS, len(states) - first))
        for column in range(0, out.shape[1], _WIDE):
            _add_strip(lists, matrix, column, strip, out, first)
        index, _, lengths, _ = lists
        for n in range(len(lengths) if len(known) else 0):
            for k in range(lengths[n]):
                known[first + n, index[n, k]] = states[first + n, index[n, k]]


def gather_rows(matrix: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    """Write `states @ matrix`, in float32 or float64. All three are C-ordered."""
    if out.dtype == np.float32:
        add_changes(matrix, states, np.empty((0, len(matrix)), np.float32), out, True)
    else:
        gather_plainly(matrix, states, out)
