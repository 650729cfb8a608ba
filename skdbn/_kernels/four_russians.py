"""Products with binary states, by the method of the Four Russians (Arlazarov et al., 1970).

Four rows of a matrix have sixteen sums. Once those are in a table, one addition does the work of
four multiplications for each state. numba does not vectorise the inner loops, so they are
written in LLVM's vector types.
"""

from typing import Any

import numpy as np

from skdbn._kernels.compile import COMPILED, kernel
from skdbn._kernels.vectors import (
    IN_ORDER,
    Matrices,
    as_intrinsic,
    call_masked,
    differing_bits,
    first_lanes,
    new_strip,
)

if COMPILED:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

_GROUP = 4  # rows of the matrix to a table
_N_SUMS = 2**_GROUP
_WORD = 48  # states to an integer: their tables fill most of the fastest cache
_STRIP = 32  # columns of a table


def new_words(n_rows: int, width: int) -> np.ndarray:
    """Return the integers that can hold so many rows of binary states."""
    return np.zeros((n_rows, -(-width // _WORD)), np.int64)


def _pack_bits(states: np.ndarray, words: np.ndarray, is_binary: np.ndarray) -> int:
    is_binary[:] = np.isin(states, (0, 1)).reshape(len(is_binary), -1).all(axis=1)
    padded = np.zeros((len(states), words.shape[1] * _WORD), np.int64)
    padded[:, : states.shape[1]] = states != 0
    words[:] = padded.reshape(*words.shape, _WORD) @ 2 ** np.arange(_WORD)
    return int(is_binary.sum())


@kernel(_pack_bits)
def pack_bits(states: np.ndarray, words: np.ndarray, is_binary: np.ndarray) -> int:
    """Mark and count the equal groups of rows that hold only 0 and 1. Write their `words`."""
    levels = np.zeros((2, states.shape[1]), np.float32)
    levels[1] = 1
    size = len(states) // len(is_binary)
    n_binary = 0
    for group in range(len(is_binary)):
        others = 0
        for row in range(group * size, (group + 1) * size):
            for word in range(words.shape[1]):
                first = word * _WORD
                count = min(_WORD, states.shape[1] - first)
                words[row, word] = differing_bits(states, row, first, levels, 0, first, count)
                not_ones = differing_bits(states, row, first, levels, 1, first, count)
                others |= words[row, word] & not_ones
            if others:
                break
        is_binary[group] = not others
        n_binary += not others
    return n_binary


def _emit_table(context: Any, b: Any, signature: Any, args: Any) -> Any:
    """Write a group's sums. Rows past the matrix's last repeat another: no state picks them."""
    matrices = Matrices(context, b, signature, args)
    matrix, tables = range(2)
    group, row, column = args[2:]
    number = row.type
    vector = ir.VectorType(ir.FloatType(), _STRIP)
    zeros = ir.Constant(vector, None)
    depth, width = matrices.shape(matrix)
    rows = [b.add(row, number(k)) for k in range(_GROUP)]
    rows = [b.select(b.icmp_signed("<", r, depth), r, row) for r in rows]
    starts = [matrices.place(matrix, r, column, vector) for r in rows]
    first = b.mul(group, number(_N_SUMS))

    def write(terms: list[Any], digit: int = 0, total: Any = zeros) -> None:
        """Write a sum, and those that add later terms to it. That order needs few registers."""
        b.store(total, matrices.whole_row(tables, b.add(first, number(digit)), vector), align=4)
        for k in range(digit.bit_length(), _GROUP):
            write(
                terms, digit + 2**k, b.fadd(total, terms[k], flags=IN_ORDER) if digit else terms[k]
            )

    n_left = b.sub(width, column)
    with b.if_else(b.icmp_signed(">=", n_left, number(_STRIP))) as (whole, cut):
        with whole:
            write([b.load(start, align=4) for start in starts])
        with cut:
            masking = ir.IntType(32)(4), first_lanes(b, n_left, _STRIP), zeros
            write([call_masked(b, "load", vector, start, *masking) for start in starts])
    return context.get_dummy_value()


def _emit_lookup(context: Any, b: Any, signature: Any, args: Any) -> Any:
    """Add to a row of `sums` one entry of each table, as the digits of a word pick them."""
    matrices = Matrices(context, b, signature, args)
    tables, sums = range(2)
    row, word, n_groups = args[2:]
    number = row.type
    vector = ir.VectorType(ir.FloatType(), _STRIP)
    place = matrices.whole_row(sums, row, vector)
    total = cgutils.alloca_once_value(b, b.load(place, align=4))

    def add(group: Any) -> None:
        digit = b.and_(b.lshr(word, b.mul(group, number(_GROUP))), number(_N_SUMS - 1))
        entry = matrices.whole_row(tables, b.add(b.mul(group, number(_N_SUMS)), digit), vector)
        b.store(b.fadd(b.load(total), b.load(entry, align=4), flags=IN_ORDER), total)

    with b.if_else(b.icmp_signed("==", n_groups, number(_WORD // _GROUP))) as (whole, cut):
        with whole:
            for group in range(_WORD // _GROUP):
                add(number(group))
        with cut, cgutils.for_range(b, n_groups) as loop:
            add(loop.index)
    b.store(b.load(total), place, align=4)
    return context.get_dummy_value()


def _on_two_matrices(emit: Any) -> Any:
    def typed(context: Any, source: Any, target: Any, i: Any, j: Any, k: Any) -> Any:
        return types.none(source, target, *[types.intp] * 3), emit

    return as_intrinsic(typed)


_write_table = _on_two_matrices(_emit_table)
_look_up = _on_two_matrices(_emit_lookup)


def _table_product(
    words: np.ndarray, matrix: np.ndarray, out: np.ndarray, first: int, end: int
) -> None:
    bits = (words[:, :, None] >> np.arange(_WORD) & 1).reshape(len(words), -1)
    out[:, first:end] = bits[:, : len(matrix)].astype(np.float32) @ matrix[:, first:end]


@kernel(_table_product)
def table_product(
    words: np.ndarray, matrix: np.ndarray, out: np.ndarray, first: int, end: int
) -> None:
    """Write these columns of `states @ matrix`, for the states that `pack_bits` wrote."""
    tables = new_strip(_WORD // _GROUP * _N_SUMS, _STRIP, np.float32)
    sums = new_strip(len(words), _STRIP, np.float32)
    for column in range(first, end, _STRIP):
        sums.fill(0)
        for word in range(words.shape[1]):
            top = word * _WORD
            n_groups = (min(_WORD, len(matrix) - top) + _GROUP - 1) // _GROUP
            for group in range(n_groups):
                _write_table(matrix, tables, group, top + group * _GROUP, column)
            for row in range(len(words)):
                _look_up(tables, sums, row, words[row, word], n_groups)
        start = np.uint64(column)
        for row in range(len(out)):
            for j in range(np.uint64(min(_STRIP, end - column))):
                out[row, start + j] = sums[row, j]
