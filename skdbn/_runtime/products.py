"""Matrix products that use several threads and give the same bits for any number of them.

BLAS's own threads may round differently from one thread, which would make a fit depend on
`n_jobs`. Here the cut of a large product for BLAS depends on its shape alone.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skdbn._kernels.products import row_dots
from skdbn._kernels.tiles import ALIGNMENT, IS_WIDE, PAYS, tiled_product, upper_product
from skdbn._runtime.crew import MAX_THREADS, crew_size, share_out, spans

# A smaller part takes less time than handing it to a thread.
_MULTIPLICATIONS_PER_PART = 2**23
MEMORY_COST = 64  # multiplications that take as long as moving a number that is not in the cache
_ROWS_PER_PART = 48
_COLUMNS_PER_PART = 128
# Beyond these sizes the operands leave the cache, and BLAS's packing pays.
_MAX_TILED_DEPTH, _MAX_TILED_SIZE = (2048, np.inf) if IS_WIDE else (512, 2**14)
_SINGLE = np.dtype(np.float32)


def matmul(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Write `left @ right` to `out`."""
    multiplier(left.dtype, right, out.shape)(left, right, out, 0, out.shape[1])


def multiplier(dtype: np.dtype, right: np.ndarray, shape: tuple[int, ...]) -> Callable[..., None]:
    """Choose how to multiply, once for all products of this `shape`. Call it as `tiled_product`."""
    cost = shape[0] * len(right)
    if _suits_tiles(dtype, right):
        return over_columns(tiled_product, shape[1], cost)
    return over_columns(tiled_product.twin, shape[1], cost, is_cut_fixed=True)


def over_columns(
    work: Callable[..., None], width: int, cost: int, is_cut_fixed: bool = False
) -> Callable[..., None]:
    """Share out `work(..., 0, width)`, which takes `cost` multiplications for each column.

    Each thread gets one part, unless the cut must be fixed because it affects the rounding.
    """
    parts_by_work = width * cost // _MULTIPLICATIONS_PER_PART
    most_parts = min(MAX_THREADS, parts_by_work, width // _COLUMNS_PER_PART)
    if most_parts < 2:
        return work
    n_fixed = 2 ** int(np.log2(most_parts))

    def in_parts(*arguments: Any) -> None:
        n_threads = crew_size()
        n_parts = n_fixed if is_cut_fixed and n_threads else min(most_parts, n_threads)
        if n_parts < 2:
            work(*arguments)
        else:
            share_out(work, [arguments[:-2] + ends for ends in spans(width, n_parts, ALIGNMENT)])

    return in_parts


def product(states: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `states @ matrix`. For a stack of matrices, none affects another's rounding."""
    if not _stack_suits_tiles(states, matrix):
        return states @ matrix
    out = np.empty((*states.shape[:-1], matrix.shape[1]), np.float32)
    flat = states.reshape(-1, len(matrix))
    tiled_product(flat, matrix, out.reshape(len(flat), out.shape[-1]), 0, out.shape[-1])
    return out


def pair_sums(states: np.ndarray, couplings: np.ndarray) -> np.ndarray:
    """Return x'Lx / 2 for each state x, where L is symmetric and zero on the diagonal."""
    if not _stack_suits_tiles(states, couplings):
        return 0.5 * row_dots(states, states @ couplings)
    flat = states.reshape(-1, len(couplings))
    out = np.empty_like(flat)
    upper_product(flat, couplings, out)
    return row_dots(states, out)


def _stack_suits_tiles(states: np.ndarray, matrix: np.ndarray) -> bool:
    return _suits_tiles(states.dtype, matrix) and states.flags.c_contiguous and states.size > 0


def _suits_tiles(dtype: np.dtype, right: np.ndarray) -> bool:
    is_single = dtype == right.dtype == _SINGLE
    is_small = len(right) <= _MAX_TILED_DEPTH and right.size <= _MAX_TILED_SIZE
    return PAYS and is_single and is_small and right.flags.c_contiguous


def over_rows(work: Callable[..., None], n_rows: int, cost: int) -> Callable[..., None]:
    """Share out `work(matrix, *arrays, **options)`, at `cost` multiplications for a row of those.

    It must treat each row on its own.
    """
    most_parts = min(n_rows // _ROWS_PER_PART, n_rows * cost // _MULTIPLICATIONS_PER_PART)
    if most_parts < 2:
        return work

    def in_parts(matrix: np.ndarray, *arrays: np.ndarray, **options: Any) -> None:
        n_parts = min(most_parts, crew_size())
        if n_parts < 2:
            work(matrix, *arrays, **options)
        else:
            parts = [(matrix, *[a[i:j] for a in arrays]) for i, j in spans(n_rows, n_parts)]
            share_out(partial(work, **options), parts)

    return in_parts
