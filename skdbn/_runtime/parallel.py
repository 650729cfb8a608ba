"""Run tasks through joblib without oversubscribing the cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller lists the libraries)
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from skdbn._runtime.blocks import dense, row_slices
from skdbn._runtime.progress import progress

Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Limit:
    """The BLAS limit is process-wide: the first thread in sets it and the last one out lifts it."""

    lock = threading.Lock()
    holders = 0
    limiter: ClassVar[Any] = None
    allowance = 1


def thread_allowance() -> int:
    """Return the threads BLAS may use: every core, or a joblib worker's share of them."""
    with _Limit.lock:
        return _Limit.allowance if _Limit.holders else _blas_threads()


def _blas_threads() -> int:
    return min((lib.num_threads for lib in _blas().lib_controllers), default=effective_n_jobs(-1))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread: faster for small products, and the same bits for any `n_jobs`."""
    with _Limit.lock:
        if not _Limit.holders:
            _Limit.allowance = _blas_threads()
            _Limit.limiter = _blas().limit(limits=1)
        _Limit.holders += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.holders -= 1
            if not _Limit.holders:
                _Limit.limiter.restore_original_limits()


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` stands for. None and -1 are the whole allowance."""
    allowance = thread_allowance()
    if n_jobs is None:
        return allowance
    return min(n_jobs, allowance) if n_jobs > 0 else max(1, allowance + 1 + n_jobs)


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    *,
    threads_pay: bool = True,
) -> Iterator[Result]:
    """Yield `function(*task)` for each task, in order, each computed with one BLAS thread.

    Tasks run on threads, or on the back end that `joblib.parallel_config` names, such as Dask.
    Keep them under a second each: Ctrl-C cannot stop one that has started. Pass
    `threads_pay=False` for tasks made of calls so short that threads would queue for the GIL.
    """
    backend, configured_jobs = get_active_backend(prefer="threads")
    if getattr(backend, "supports_sharedmem", False):
        n_jobs = min(thread_count(n_jobs), len(tasks)) if threads_pay else 1
    elif n_jobs is None:
        n_jobs = configured_jobs or -1
    with single_threaded_blas():
        if n_jobs == 1 or len(tasks) < 2:
            yield from (function(*task) for task in tasks)
        else:
            pool = Parallel(n_jobs, prefer="threads", return_as="generator")
            yield from pool(delayed(_run_one)(function, task) for task in tasks)


def _run_one(function: Callable[..., Result], task: tuple[Any, ...]) -> Result:
    with single_threaded_blas():  # a worker in another process has its own BLAS
        return function(*task)


def map_rows_in_parallel(
    function: Callable[..., np.ndarray],
    X: Any,
    arguments: tuple[Any, ...],
    width: int,
    n_jobs: int | None,
    verbose: int,
) -> np.ndarray:
    """Gather `function(rows, *arguments)` over float64 blocks of `X`, as `map_rows` does."""
    blocks = row_slices(X.shape[0], max(width, X.shape[1]))
    tasks = _RowTasks(function, X, blocks, arguments)
    result = None
    with progress("Scoring", X.shape[0], verbose) as tick:
        for rows, part in zip(blocks, run_tasks(_on_dense_rows, tasks, n_jobs), strict=True):
            if result is None:
                result = np.empty((X.shape[0], *part.shape[1:]), part.dtype)
            result[rows] = part
            tick(len(part))
    assert result is not None
    return result


@dataclass
class _RowTasks(Sequence[Any]):
    """Slices `X` only as tasks are handed out, since a slice of a sparse matrix is a copy."""

    function: Callable[..., np.ndarray]
    X: Any
    blocks: list[slice]
    arguments: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, k: Any) -> Any:
        return self.function, self.X[self.blocks[k]], self.arguments


def _on_dense_rows(
    function: Callable[..., Result], rows: Any, arguments: tuple[Any, ...]
) -> Result:
    return function(dense(rows), *arguments)
