"""Compile a loop with numba, or fall back on its NumPy twin."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

try:
    import numba
    from numba.extending import register_jitable
except ImportError:
    numba = None  # type: ignore[assignment]

COMPILED = numba is not None and not numba.config.DISABLE_JIT  # type: ignore[attr-defined]

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,  # which only takes time to compile
}

Function = Callable[..., Any]


def helper(function: Function) -> Function:
    """Mark a function that only kernels call."""
    return register_jitable(forceinline=True, **_OPTIONS)(function) if COMPILED else function


def inlined(compiled: Any) -> Function:
    """Return a kernel as a helper, for another kernel to call.

    A plain call would link to the copy that the process loaded first, and copies round differently.
    """
    return helper(compiled.py_func) if COMPILED else compiled


def kernel(twin: Function) -> Callable[[Function], Any]:
    """Compile the decorated loop. `twin` states what it computes, and stays on it as `.twin`."""

    def decorate(loop: Function) -> Function:
        compiled: Any = _compile(loop) if COMPILED else twin
        compiled.twin = twin
        return compiled

    return decorate


def _compile(loop: Function) -> Function:
    # numba checks a cache only against the loop's own file, but names it after the loop.
    loop.__qualname__ += f"_{_source_digest()}"
    compiled: Any = numba.njit(**_OPTIONS)(loop)
    with suppress(RuntimeError):  # a read-only install with no writable cache folder
        compiled.enable_caching()
        for name in ("load_overload", "save_overload"):  # a full disk must not stop a fit
            setattr(compiled._cache, name, _ignoring_os_errors(getattr(compiled._cache, name)))
    return compiled


@cache
def _source_digest() -> str:
    """Return a hash of all the code that a kernel can call."""
    sources = (path for path in files(__package__).iterdir() if path.name.endswith(".py"))
    texts = sorted(path.read_bytes() for path in sources)
    return hashlib.sha256(b"".join(texts)).hexdigest()[:12]


def _ignoring_os_errors(function: Function) -> Function:
    def guarded(*arguments: Any) -> Any:
        with suppress(OSError):
            return function(*arguments)

    return guarded
