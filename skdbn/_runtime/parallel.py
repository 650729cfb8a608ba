"""Run tasks on threads, or on joblib's back end, without oversubscribing the cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import SequentialBackend, get_active_backend

from skdbn._runtime.blas import single_threaded_blas, thread_allowance
from skdbn._runtime.blocks import dense, row_slices, stacked
from skdbn._runtime.progress import progress

_TASKS_AHEAD = 2  # for each thread

Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` stands for.

    -1 is the whole allowance. None is what `joblib.parallel_config` says, or else -1.
    """
    backend, configured_jobs = (
        get_active_backend()
    )  # a preference for threads would hide the number
    if isinstance(backend, SequentialBackend):
        return 1
    n_jobs = n_jobs or configured_jobs or -1
    allowance = thread_allowance()
    return min(n_jobs, allowance) if n_jobs > 0 else max(1, allowance + 1 + n_jobs)


def results_in_order(calls: Iterable[Any], n_jobs: int | None) -> Iterable[Any]:
    """Run joblib's delayed calls. Results come one by one, on the back ends that can do that."""
    backend, _ = get_active_backend()
    form = "generator" if backend.supports_return_generator else "list"
    return Parallel(n_jobs, return_as=form)(calls)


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
    uses_threads = getattr(backend, "supports_sharedmem", False)
    if uses_threads:
        n_jobs = min(thread_count(n_jobs), len(tasks)) if threads_pay else 1
    elif n_jobs is None:
        n_jobs = configured_jobs or -1
    with single_threaded_blas():
        if n_jobs == 1 or len(tasks) < 2:
            yield from (function(*task) for task in tasks)
        elif uses_threads:
            yield from _on_threads(function, tasks, n_jobs)
        else:
            calls = (delayed(_run_one)(function, task) for task in tasks)
            yield from results_in_order(calls, n_jobs)


def _on_threads(
    function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]], n_threads: int
) -> Iterator[Result]:
    """joblib looks for results only every 10 ms, which is as long as many runs take."""
    pool = ThreadPoolExecutor(n_threads)
    started: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            started.append(pool.submit(_run_one, function, task))
            if len(started) > _TASKS_AHEAD * n_threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _run_one(function: Callable[..., Result], task: tuple[Any, ...]) -> Result:
    with single_threaded_blas():  # another process, or under MKL another thread, has its own limit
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
    tasks = LazyTasks(lambda k: (function, X[blocks[k]], arguments), len(blocks))

    def parts() -> Generator[np.ndarray, None, None]:
        with progress("Scoring", X.shape[0], verbose) as tick:
            for part in run_tasks(_on_dense_rows, tasks, n_jobs):
                tick(len(part))
                yield part

    with closing(parts()) as results:
        return stacked(results, X.shape[0])


@dataclass
class LazyTasks(Sequence[Any]):
    """Makes tasks only as they are handed out, since their rows may be copies."""

    make: Callable[[int], tuple[Any, ...]]
    n_tasks: int

    def __len__(self) -> int:
        return self.n_tasks

    def __getitem__(self, k: Any) -> Any:
        return self.make(range(self.n_tasks)[k])


def _on_dense_rows(
    function: Callable[..., Result], rows: Any, arguments: tuple[Any, ...]
) -> Result:
    return function(dense(rows), *arguments)
