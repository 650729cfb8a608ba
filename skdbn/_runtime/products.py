"""Matrix products that use several threads and give the same bits for any number of them.

BLAS's own threads may round differently from one thread, which would make a fit depend on
`n_jobs`. Here the cut of a large product depends on its shape alone.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise

import numpy as np

from skdbn._kernels.tiles import PAYS, tiled_product
from skdbn._runtime.parallel import single_threaded_blas, thread_count

_MULTIPLICATIONS_PER_PART = 2**23
_ROWS_PER_PART = 48
_MAX_PARTS = 8
_MAX_TILED_DEPTH = 2048  # beyond it a strip leaves the cache, and BLAS's packing pays
_SINGLE = np.dtype(np.float32)

_team: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("team", default=None)


@contextmanager
def product_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `matmul` in this thread use `n_jobs` threads."""
    n_threads = min(thread_count(n_jobs), _MAX_PARTS)
    with single_threaded_blas(), ThreadPoolExecutor(max(1, n_threads - 1)) as pool:
        token = _team.set((pool, n_threads))
        try:
            yield
        finally:
            _team.reset(token)


def matmul(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Write `left @ right` to `out`."""
    multiply = tiled_product if _suits_tiles(left, right) else tiled_product.twin
    width = out.shape[1]
    worth = width >= 256 and out.size * len(right) // _MULTIPLICATIONS_PER_PART
    if worth < 2 or _team.get() is None:
        multiply(left, right, out, 0, width)
        return
    n_parts = 2 ** int(np.log2(min(_MAX_PARTS, worth, width // 128)))
    edges = [32 * (width * k // n_parts // 32) for k in range(n_parts)] + [width]
    _share(lambda part: multiply(left, right, out, part.start, part.stop), edges)


def product(states: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `states @ matrix`. For a stack of matrices, none affects another's rounding."""
    if not (_suits_tiles(states, matrix) and states.flags.c_contiguous and states.size):
        return states @ matrix
    out = np.empty((*states.shape[:-1], matrix.shape[1]), np.float32)
    flat = states.reshape(-1, len(matrix))
    tiled_product(flat, matrix, out.reshape(len(flat), out.shape[-1]), 0, out.shape[-1])
    return out


def _suits_tiles(left: np.ndarray, right: np.ndarray) -> bool:
    is_single = left.dtype is right.dtype is _SINGLE or left.dtype == right.dtype == _SINGLE
    return PAYS and is_single and right.flags.c_contiguous and len(right) <= _MAX_TILED_DEPTH


def over_rows(work: Callable[[slice], object], n_rows: int) -> None:
    """Call `work` on slices that cover the rows. It must treat each row on its own."""
    team = _team.get()
    n_parts = 1 if team is None else int(np.clip(n_rows // _ROWS_PER_PART, 1, team[1]))
    if n_parts == 1:
        work(slice(None))
    else:
        _share(work, [n_rows * k // n_parts for k in range(n_parts + 1)])


def _share(work: Callable[[slice], object], edges: list[int]) -> None:
    team, parts = _team.get(), [slice(*pair) for pair in pairwise(edges)]
    assert team is not None
    pool, n_threads = team

    def run(thread: int) -> None:
        with np.errstate(all="ignore"):  # the trainer reports overflow itself
            for part in parts[thread::n_threads]:
                work(part)

    others = [pool.submit(run, thread) for thread in range(1, min(n_threads, len(parts)))]
    run(0)
    for other in others:
        other.result()
