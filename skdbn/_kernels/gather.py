"""Products with states that are mostly zero, or that change little. They visit only the rest.

The rows that a state picks are summed in registers, a strip of columns at a time, so that the
strip stays in the cache for the next state. As in `tiles`, that loop is in LLVM's vector types.
"""

from typing import Any

import numpy as np

from skdbn._kernels.compile import COMPILED, helper, kernel
from skdbn._kernels.moments import write_centring
from skdbn._kernels.products import list_changes
from skdbn._kernels.tiles import MIN_PACKED_READS, VECTOR_BYTES, pack
from skdbn._kernels.transpose import write_transposed
from skdbn._kernels.vectors import (
    IN_ORDER,
    Matrices,
    as_intrinsic,
    new_strip,
    splat,
)

if COMPILED:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

_WIDE_BYTES, _NARROW_BYTES = 8 * VECTOR_BYTES, 4 * VECTOR_BYTES
_ROWS_PER_PASS = 128  # bounds the memory of the lists


def _strip(n_bytes: int) -> Any:
    """Return a function that adds the listed rows of `matrix` to `n_bytes` of a row of `out`."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        place = Matrices(context, b, signature, args).place
        matrix, index, change, out = range(4)
        n, length, row, column, out_column = args[4:]
        dtype = signature.args[out].dtype
        width = 8 * n_bytes // dtype.bitwidth
        vector = ir.VectorType(context.get_value_type(dtype), width)
        start = place(out, row, out_column, vector)
        total = cgutils.alloca_once_value(b, b.load(start, align=4))
        with cgutils.for_range(b, length) as loop:
            picked = b.zext(b.load(place(index, n, loop.index)), row.type)
            factor = splat(b, b.load(place(change, n, loop.index)), width)
            entries = b.load(place(matrix, picked, column, vector), align=4)
            term = b.fmul(factor, entries, flags=IN_ORDER)
            b.store(b.fadd(b.load(total), term, flags=IN_ORDER), total)
        b.store(b.load(total), start, align=4)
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
    ) -> Any:
        return types.none(matrix, index, change, out, *[types.intp] * 5), emit

    return as_intrinsic(typed)


_wide_strip = _strip(_WIDE_BYTES)
_narrow_strip = _strip(_NARROW_BYTES)


@helper
def _list_rows(states: Any, known: Any, first: Any, count: Any) -> Any:
    """List how `count` rows differ from `known`, which has a row for each state or one for all."""
    index = np.empty((count, states.shape[1]), np.uint32)
    change = np.empty(index.shape, states.dtype)
    lengths = np.empty(count, np.int64)
    for n in range(count):
        row = first + n
        lengths[n] = list_changes(states, row, known, min(row, len(known) - 1), index, change, n)
    return index, change, lengths


@helper
def _add_strip(
    lists: Any, matrix: Any, column: Any, strip: Any, out: Any, row: Any, at: Any
) -> None:
    """Add each list's sum of a strip of `matrix` to `out`, from its place `row, at` on."""
    index, change, lengths = lists
    wide, narrow = strip.shape[1], _NARROW_BYTES // matrix.itemsize
    width = min(wide, matrix.shape[1] - column)
    source, first = matrix, column
    if width % narrow or lengths.sum() >= MIN_PACKED_READS * len(matrix):
        pack(matrix, column, strip)
        source, first = strip, 0
    if width == wide:
        for n in range(len(lengths)):
            _wide_strip(source, index, change, out, n, lengths[n], row + n, first, at)
        return
    whole = width - width % narrow
    for j in range(0, whole, narrow):
        for n in range(len(lengths)):
            _narrow_strip(source, index, change, out, n, lengths[n], row + n, first + j, at + j)
    edge = np.zeros((1, narrow), out.dtype)  # stands in for the end of a row
    start = np.uint64(at + whole)
    for n in range(len(lengths) if whole < width else 0):
        for k in range(np.uint64(width - whole)):
            edge[0, k] = out[row + n, start + k]
        _narrow_strip(source, index, change, edge, n, lengths[n], 0, whole, 0)
        for k in range(np.uint64(width - whole)):
            out[row + n, start + k] = edge[0, k]


@helper
def _add_differences(states: Any, known: Any, matrix: Any, out: Any) -> None:
    strip = new_strip(len(matrix), _WIDE_BYTES // matrix.itemsize, matrix.dtype)
    for first in range(0, len(states), _ROWS_PER_PASS):
        lists = _list_rows(states, known, first, min(_ROWS_PER_PASS, len(states) - first))
        for column in range(0, out.shape[1], strip.shape[1]):
            _add_strip(lists, matrix, column, strip, out, first, column)


def _count_changes(states: np.ndarray, known: np.ndarray, n_rows: int) -> tuple[int, int]:
    few = states[:n_rows]
    return int(np.count_nonzero(few)), int(np.count_nonzero(few != known[:n_rows]))


@kernel(_count_changes)
def count_changes(states: np.ndarray, known: np.ndarray, n_rows: int) -> tuple[int, int]:
    """Count the states in the first `n_rows` that differ from zero, and from the `known` ones."""
    n_on = n_changed = 0
    for row in range(n_rows):
        for i in range(states.shape[1]):
            n_on += states[row, i] != 0
            n_changed += states[row, i] != known[row, i]
    return n_on, n_changed


def _gather_rows(matrix: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    np.matmul(states, matrix, out=out)


@kernel(_gather_rows)
def gather_rows(matrix: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    """Write `states @ matrix`, in float32 or float64. `matrix` and `out` are C-ordered."""
    out.fill(0)
    _add_differences(states, np.zeros((1, states.shape[1]), states.dtype), matrix, out)


def _add_changes(
    matrix: np.ndarray, states: np.ndarray, known: np.ndarray, out: np.ndarray, is_fresh: bool
) -> None:
    out[:] = states @ matrix if is_fresh else out + (states - known) @ matrix
    known[:] = states


@kernel(_add_changes)
def add_changes(
    matrix: np.ndarray, states: np.ndarray, known: np.ndarray, out: np.ndarray, is_fresh: bool
) -> None:
    """Turn `out` from `known @ matrix` into `states @ matrix`, and `known` into `states`.

    If `is_fresh`, it does not matter what either held.
    """
    before = known
    if is_fresh:
        out.fill(0)
        before = np.zeros((1, states.shape[1]), states.dtype)
    _add_differences(states, before, matrix, out)
    for row in range(len(states)):
        for i in range(states.shape[1]):
            known[row, i] = states[row, i]


def _correlate_sparse(
    units: np.ndarray,
    centre: np.ndarray,
    hidden: np.ndarray,
    total: np.ndarray,
    out: np.ndarray,
    first: int,
    end: int,
) -> None:
    out[first:end] = (units @ hidden - np.outer(centre, total)).T[first:end]


@kernel(_correlate_sparse)
def correlate_sparse(
    units: np.ndarray,
    centre: np.ndarray,
    hidden: np.ndarray,
    total: np.ndarray,
    out: np.ndarray,
    first: int,
    end: int,
) -> None:
    """Write the rows `first:end` of `hidden.T @ (units.T - centre)`, in float32.

    `units` has a row for each visible unit, and `total` is the sum of the hidden rows. `end` is the
    last row or a multiple of `ALIGNMENT` after `first`.
    """
    lists = _list_rows(units, np.zeros((1, units.shape[1]), np.float32), np.intp(0), len(units))
    wide = _WIDE_BYTES // hidden.itemsize
    strip, sums = new_strip(len(hidden), wide, np.float32), new_strip(len(units), wide, np.float32)
    for column in range(first, end, wide):
        write_centring(centre, total[column : column + wide], sums)
        _add_strip(lists, hidden, column, strip, sums, np.intp(0), np.intp(0))
        write_transposed(sums, out[column : min(column + wide, end)], np.intp(0), len(sums))
