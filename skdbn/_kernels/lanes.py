"""Work on several rows side by side, each in a lane of the processor's vectors.

Within a row, each running sum of a categorical draw waits for the last. Across rows none waits. So
blocks of rows are turned on their side: `lanes[j, r]` is entry j of row r.
"""

from typing import Any

import numpy as np

from skdbn._kernels.compile import COMPILED, helper
from skdbn._kernels.scalar import f32, i32
from skdbn._kernels.vectors import Matrices, as_intrinsic, new_strip

if COMPILED:
    from llvmlite import ir
    from numba import types

TILE = 16  # rows that are turned at once
MOST_LANES = 64


def _emit_turn(context: Any, b: Any, signature: Any, args: Any) -> Any:
    """Transpose a square tile. Interleaving its two halves four times does that."""
    place = Matrices(context, b, signature, args).place
    column, lane = args[2:]
    number = column.type
    vector = ir.VectorType(ir.FloatType(), TILE)
    half = TILE // 2
    orders = [[first + k // 2 + TILE * (k % 2) for k in range(TILE)] for first in (0, half)]
    zips = [ir.Constant(ir.VectorType(ir.IntType(32), TILE), order) for order in orders]
    rows = [b.load(place(0, number(r), column, vector), align=4) for r in range(TILE)]
    for _ in range(4):
        rows = [b.shuffle_vector(rows[r], rows[r + half], own) for r in range(half) for own in zips]
    for j, row in enumerate(rows):
        b.store(row, place(1, b.add(column, number(j)), lane, vector), align=4)
    return context.get_dummy_value()


def _typed_turn(context: Any, rows: Any, lanes: Any, column: Any, lane: Any) -> Any:
    return types.none(rows, lanes, types.intp, types.intp), _emit_turn


_turn_tile = as_intrinsic(_typed_turn)


@helper
def whole_tiles(count: Any) -> Any:
    return (count + TILE - 1) // TILE * TILE


@helper
def new_lanes(n_rows: Any, width: Any) -> Any:
    """Return a buffer for one tile of rows, and the lanes to which `turn` copies those."""
    rows = new_strip(TILE, whole_tiles(width), f32)
    rows.fill(0)
    return rows, new_strip(whole_tiles(width), min(whole_tiles(n_rows), MOST_LANES), f32)


@helper
def turn(rows: Any, lanes: Any, first_lane: Any) -> None:
    for column in range(0, len(lanes), TILE):
        _turn_tile(rows, lanes, column, first_lane)


@helper
def count_below(sums: Any, first: Any, end: Any, points: Any, counts: Any, n_lanes: Any) -> None:
    """Count in each lane the running sums `first:end` that are below its point."""
    for r in range(n_lanes):
        counts[r] = 0
    for j in range(np.uint64(first), np.uint64(end)):
        for r in range(n_lanes):
            counts[r] = i32(counts[r] + i32(sums[j, r] < points[r]))
