"""Compile a loop with numba, or fall back on its NumPy twin."""

from collections.abc import Callable
from typing import Any

try:
    import numba
except ImportError:
    numba = None  # type: ignore[assignment]

COMPILED = numba is not None and not numba.config.DISABLE_JIT  # type: ignore[attr-defined]

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}

Function = Callable[..., Any]


def helper(function: Function) -> Function:
    """Mark a function that only kernels call."""
    return numba.njit(forceinline=True, **_OPTIONS)(function) if COMPILED else function


def kernel(twin: Function) -> Callable[[Function], Any]:
    """Compile the decorated loop. `twin` states what it computes, and stays on it as `.twin`."""

    def decorate(loop: Function) -> Function:
        compiled: Any = _compile(loop) if COMPILED else twin
        compiled.twin = twin
        return compiled

    return decorate


def _compile(loop: Function) -> Function:
    try:
        return numba.njit(cache=True, **_OPTIONS)(loop)
    except RuntimeError:  # a read-only install with no writable cache folder
        return numba.njit(**_OPTIONS)(loop)
