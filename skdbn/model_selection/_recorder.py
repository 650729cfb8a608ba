"""Collect the warnings of each fold, also while folds overlap on threads."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar


def _show_all() -> None:
    warnings.simplefilter("always")
    for category in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
        warnings.simplefilter("ignore", category)


class _Recorder:
    """Warning filters are process-wide, and Dask runs folds on threads that overlap.

    The first thread in takes over the filters, the last one out restores them, and each warning
    goes to the list of the thread that raised it.
    """

    lock = threading.Lock()
    lists: ClassVar[dict[int, list[list[str]]]] = {}
    restore = ExitStack()
    show: ClassVar[Any] = None

    @classmethod
    def take_over(cls) -> None:
        cls.restore.enter_context(warnings.catch_warnings())
        _show_all()
        if warnings.showwarning != cls.record:
            cls.show = warnings.showwarning
            warnings.showwarning = cls.record

    @classmethod
    def record(cls, message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        stacks = list(cls.lists.values())
        # A thread that a model started belongs to the only fold running, if there is just one.
        stack = cls.lists.get(threading.get_ident(), stacks[0] if len(stacks) == 1 else None)
        if stack:
            stack[-1].append(f"{category.__name__}: {message}")
        else:
            cls.show(message, category, *args, **kwargs)


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Yield a list that holds this thread's warnings once the block has ended."""
    messages: list[str] = []
    if getattr(sys.flags, "context_aware_warnings", False):  # each thread has filters of its own
        with warnings.catch_warnings(record=True) as caught:
            _show_all()
            yield messages
        messages += [f"{one.category.__name__}: {one.message}" for one in caught]
        return
    thread = threading.get_ident()
    with _Recorder.lock:
        if not _Recorder.lists:
            _Recorder.take_over()
        _Recorder.lists.setdefault(thread, []).append(messages)
    try:
        yield messages
    finally:
        with _Recorder.lock:
            _Recorder.lists[thread].pop()
            if not _Recorder.lists[thread]:
                del _Recorder.lists[thread]
            if not _Recorder.lists:
                _Recorder.restore.close()
