"""Products of small matrices, which BLAS takes as long to copy as to multiply.

A tile of the result is summed in registers. numba cannot keep it there, so that loop is written in
LLVM's vector types.
"""

from typing import Any

import numpy as np

from skdbn._kernels.compile import COMPILED, kernel
from skdbn._kernels.vectors import (
    IN_ORDER,
    LANES,
    Matrices,
    as_intrinsic,
    call_masked,
    first_lanes,
    splat,
)

if COMPILED:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

_ROWS = 8


def _emit_tile(context: Any, b: Any, signature: Any, args: Any) -> Any:
    """Write the tile at `out[row, column]`. Rows past the last repeat the first."""
    matrices = Matrices(context, b, signature, args)
    left, right, out = range(3)
    row, column = args[3:]
    vector = ir.VectorType(ir.FloatType(), LANES)
    zeros = ir.Constant(vector, None)
    n_rows, width = matrices.shape(out)
    within = ir.IntType(32)(4), first_lanes(b, b.sub(width, column), LANES)  # an alignment, a mask
    rows = [b.add(row, row.type(r)) for r in range(_ROWS)]
    rows = [b.select(b.icmp_signed("<", r, n_rows), r, row) for r in rows]
    sums = [cgutils.alloca_once_value(b, zeros) for _ in rows]
    with cgutils.for_range(b, matrices.shape(right)[0]) as loop:
        start = matrices.place(right, loop.index, column, vector)
        strip = call_masked(b, "load", vector, start, *within, zeros)
        for r, total in zip(rows, sums, strict=True):
            factor = splat(b, b.load(matrices.place(left, r, loop.index)), LANES)
            term = b.fmul(factor, strip, flags=IN_ORDER)
            b.store(b.fadd(b.load(total), term, flags=IN_ORDER), total)
    for r, total in zip(rows, sums, strict=True):
        start = matrices.place(out, r, column, vector)
        call_masked(b, "store", vector, b.load(total), start, *within)
    return context.get_dummy_value()


def _typed_tile(context: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
    assert right.layout == out.layout == "C"
    assert left.dtype == right.dtype == out.dtype == types.float32
    return types.none(left, right, out, types.intp, types.intp), _emit_tile


_write_tile = as_intrinsic(_typed_tile)


def _tiled_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    np.matmul(left, right, out=out)


@kernel(_tiled_product)
def tiled_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Write `left @ right`, all of float32. The last two are C-ordered."""
    for row in range(0, len(out), _ROWS):
        for column in range(0, out.shape[1], LANES):
            _write_tile(left, right, out, row, column)
