"""Matrix products that use several threads and give the same bits for any number of them.

BLAS's own threads may round differently from one thread, which would make a fit depend on
`n_jobs`. Here the cut of a large product depends on its shape alone.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise

import numpy as np

from skdbn._runtime.parallel import single_threaded_blas, thread_count

_MULTIPLICATIONS_PER_PART = 2**23
_MAX_PARTS = 8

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
    worth = min(_MAX_PARTS, out.size * len(right) // _MULTIPLICATIONS_PER_PART, out.shape[1] // 128)
    team = _team.get()
    if worth < 2 or team is None:
        np.matmul(left, right, out=out)
        return
    pool, n_threads = team
    n_parts = 2 ** int(np.log2(worth))
    edges = [16 * (out.shape[1] * k // n_parts // 16) for k in range(n_parts)] + [out.shape[1]]
    parts = [slice(*pair) for pair in pairwise(edges)]

    def multiply(thread: int) -> None:
        with np.errstate(all="ignore"):  # the trainer reports overflow itself
            for columns in parts[thread::n_threads]:
                np.matmul(left, right[:, columns], out=out[:, columns])

    others = [pool.submit(multiply, thread) for thread in range(1, min(n_threads, n_parts))]
    multiply(0)
    for other in others:
        other.result()
