"""A float32 matrix product for processors with 256-bit or 512-bit vectors.

A layer's products are too small to repay BLAS for packing their operands, and OpenBLAS leaves the
wide vectors of some processors unused. numba cannot keep a tile of sums in registers, so the
innermost loop is written in LLVM's vector types.
"""

from typing import Any

import numpy as np

from skdbn._kernels.compile import COMPILED, helper, kernel
from skdbn._kernels.vectors import (
    IN_ORDER,
    Matrices,
    as_intrinsic,
    call_masked,
    first_lanes,
    new_strip,
    splat,
)

_FEATURES = ""
if COMPILED:
    from llvmlite import binding, ir
    from numba import types
    from numba.core import cgutils

    _FEATURES = binding.get_host_cpu_features().flatten()

IS_WIDE = "+avx512f" in _FEATURES
PAYS = "+avx2" in _FEATURES and "+fma" in _FEATURES
_ROWS, LANES = (8, 16) if IS_WIDE else (5, 8)  # a tile and its operands fill the registers
ALIGNMENT = 32  # columns: a whole number of wide tiles on any processor
MIN_PACKED_READS = 4  # a strip that is read this often repays a copy
_MIN_PACKED_SIZE = 2**15  # of a matrix. A smaller one is quick to read as it is


@helper
def pack(matrix: Any, column: Any, strip: Any) -> None:
    """Copy the columns from `column` on to `strip`, and zeros past the matrix's edge."""
    first = np.uint64(column)  # unsigned, so that the loop vectorises
    width = np.uint64(min(strip.shape[1], matrix.shape[1] - column))
    if width < strip.shape[1]:
        strip.fill(0)  # stray denormal numbers would be slow
    for i in range(len(strip)):
        for j in range(width):
            strip[i, j] = matrix[i, first + j]


def _tile(width: int) -> Any:
    """Return a function that writes one tile of `_ROWS` x `width`, cut off at `out`'s edges.

    With AVX2 it reads `width` columns of `right` even there, since masked loads can be slow.
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        matrices = Matrices(context, b, signature, args)
        left, right, out = range(3)
        row, column, source_column = args[3:]
        vector = ir.VectorType(ir.FloatType(), width)
        zeros = ir.Constant(vector, None)
        four = ir.IntType(32)(4)
        n_rows, n_columns = matrices.shape(out)
        depth, _ = matrices.shape(right)
        mask = first_lanes(b, b.sub(n_columns, column), width)
        rows = [b.add(row, row.type(r)) for r in range(_ROWS)]
        rows = [b.select(b.icmp_signed("<", r, n_rows), r, row) for r in rows]
        sums = [cgutils.alloca_once_value(b, zeros) for _ in rows]
        with cgutils.for_range(b, depth) as loop:
            start = matrices.place(right, loop.index, source_column, vector)
            if IS_WIDE:
                strip = call_masked(b, "load", vector, start, four, mask, zeros)
            else:
                strip = b.load(start, align=4)
            for r, total in zip(rows, sums, strict=True):
                factor = splat(b, b.load(matrices.place(left, r, loop.index)), width)
                term = b.fmul(factor, strip, flags=IN_ORDER)
                b.store(b.fadd(b.load(total), term, flags=IN_ORDER), total)
        starts = [matrices.place(out, r, column, vector) for r in rows]
        with b.if_else(b.extract_element(mask, ir.IntType(32)(width - 1))) as (whole, cut):
            with whole:
                for start, total in zip(starts, sums, strict=True):
                    b.store(b.load(total), start, align=4)
            with cut:
                for start, total in zip(starts, sums, strict=True):
                    call_masked(b, "store", vector, b.load(total), start, four, mask)
        return context.get_dummy_value()

    def typed(
        context: Any, left: Any, right: Any, out: Any, row: Any, column: Any, source_column: Any
    ) -> Any:
        return types.none(left, right, out, *[types.intp] * 3), emit

    return as_intrinsic(typed)


_narrow_tile = _tile(LANES)
_wide_tile = _tile(2 * LANES)


def _tiled_product(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, first: int, end: int
) -> None:
    np.matmul(left, right[:, first:end], out=out[:, first:end])


@kernel(_tiled_product)
def tiled_product(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, first: int, end: int
) -> None:
    """Write the columns `first:end` of `left @ right`. `right` and `out` are C-ordered.

    `end` is the last column or a multiple of `ALIGNMENT` after `first`. Every entry is summed in
    the same order, so its rounding does not depend on its place.
    """
    is_packed = right.size >= _MIN_PACKED_SIZE and len(out) >= MIN_PACKED_READS * _ROWS
    is_cut = not IS_WIDE and (end - first) % LANES > 0
    strip = new_strip(len(right) if is_packed or is_cut else 0, 2 * LANES, np.float32)
    for column in range(first, end, 2 * LANES):
        source, at = right, column
        if is_packed or (is_cut and end - column < 2 * LANES):
            pack(right, column, strip)
            source, at = strip, 0
        if end - column > LANES:
            for row in range(0, len(out), _ROWS):
                _wide_tile(left, source, out, row, column, at)
        else:
            for row in range(0, len(out), _ROWS):
                _narrow_tile(left, source, out, row, column, at)


def _upper_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    np.matmul(left, np.triu(right), out=out)


@kernel(_upper_product)
def upper_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Multiply by the upper triangle of the square matrix `right`, which skips half the work."""
    upper = np.zeros((len(right), -(-len(right) // ALIGNMENT) * ALIGNMENT), np.float32)
    for i in range(len(right)):
        for j in range(np.uint64(i), np.uint64(len(right))):
            upper[i, j] = right[i, j]
    for column in range(0, len(right), 2 * LANES):
        strip = upper[: column + 2 * LANES]
        for row in range(0, len(out), _ROWS):
            _wide_tile(left, strip, out, row, column, column)
