"""Transpose a float32 matrix in squares that fit the vector registers."""

from typing import Any

import numpy as np

from skdbn._kernels.compile import COMPILED, helper, kernel
from skdbn._kernels.vectors import FLOATS_PER_LINE, Matrices, as_intrinsic, prefetch

_SIDE = 8
_BAND = 256  # rows that stay in the cache while they are read column by column

if COMPILED:
    from llvmlite import ir
    from numba import types


def _emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
    place = Matrices(context, b, signature, args).place
    vector = ir.VectorType(ir.FloatType(), _SIDE)

    def lines(k: int, row: Any, column: Any) -> list[Any]:
        return [place(k, b.add(row, row.type(r)), column, vector) for r in range(_SIDE)]

    half = _SIDE // 2
    order = ir.VectorType(ir.IntType(32), _SIDE)
    zips = [order([k + i // 2 + _SIDE * (i % 2) for i in range(_SIDE)]) for k in (0, half)]
    rows = [b.load(start, align=4) for start in lines(0, args[2], args[3])]
    for _ in range(3):  # three perfect shuffles of 8 rows transpose them
        rows = [b.shuffle_vector(rows[r], rows[r + half], z) for r in range(half) for z in zips]
    for row, start in zip(rows, lines(1, args[3], args[2]), strict=True):
        b.store(row, start, align=4)
    return context.get_dummy_value()


def _typed(context: Any, matrix: Any, out: Any, row: Any, column: Any) -> Any:
    return types.none(matrix, out, types.intp, types.intp), _emit


_transpose_square = as_intrinsic(_typed)


@helper
def write_transposed(matrix: Any, out: Any, first: Any, end: Any) -> None:
    """Fill the columns `first:end` of `out`, from as many columns of `matrix` as it has rows."""
    width = len(out)
    if min(end - first, width) < _SIDE:
        for i in range(first, end):
            for j in range(width):
                out[j, i] = matrix[i, j]
        return
    for band in range(first, end, _BAND):
        for column in range(0, width, _SIDE):
            for row in range(band, min(band + _BAND, end), _SIDE):
                for k in range(0, _SIDE, 2):  # a cache line holds two squares, which take turns
                    prefetch(matrix, row + k + column // _SIDE % 2, column + 2 * FLOATS_PER_LINE)
                # A square at the edge overlaps the one before.
                _transpose_square(matrix, out, min(row, end - _SIDE), min(column, width - _SIDE))


def _transpose(matrix: np.ndarray, out: np.ndarray, first: int, end: int) -> None:
    out[:, first:end] = matrix[first:end].T


@kernel(_transpose)
def transpose(matrix: np.ndarray, out: np.ndarray, first: int, end: int) -> None:
    """Copy the columns `first:end` of `matrix.T` to `out`. Both are C-ordered."""
    write_transposed(matrix, out, first, end)
