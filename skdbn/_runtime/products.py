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

from skdbn._runtime.parallel import single_threaded_blas, thread_count

_MULTIPLICATIONS_PER_PART = 2**23
_ROWS_PER_PART = 48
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
    n_parts = 2 ** int(np.log2(worth))
    edges = [16 * (out.shape[1] * k // n_parts // 16) for k in range(n_parts)] + [out.shape[1]]
    _share(lambda part: np.matmul(left, right[:, part], out=out[:, part]), edges)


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
