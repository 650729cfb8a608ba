"""Wait for another thread without the GIL, and without sleeping: waking takes tens of microseconds.

A signal is a counter in an int64 matrix, each in a row of its own so that none shares a cache line.
"""

from typing import Any

import numpy as np

from skdbn._kernels.compile import COMPILED, kernel
from skdbn._kernels.vectors import Matrices, as_intrinsic

if COMPILED:
    from llvmlite import binding, ir
    from numba import types
    from numba.core import cgutils


def _emit_look(context: Any, b: Any, signature: Any, args: Any) -> Any:
    """Pause for some 20 nanoseconds, and read a signal anew."""
    if binding.get_process_triple().startswith("x86_64"):
        shape = ir.FunctionType(ir.VoidType(), [])
        b.call(cgutils.get_or_insert_function(b.module, shape, "llvm.x86.sse2.pause"), [])
    else:
        b.fence("seq_cst")
    place = Matrices(context, b, signature, args).place(0, args[1], args[1].type(0))
    return b.load_atomic(place, "acquire", align=8)


def _typed_look(context: Any, signals: Any, row: Any) -> Any:
    return types.int64(signals, types.intp), _emit_look


_look = as_intrinsic(_typed_look)


def _signal_and_wait(
    signals: np.ndarray, own: int, count: int, other: int, wanted: int, most: int, after: int
) -> None:
    signals[own, 0] = count


@kernel(_signal_and_wait)
def signal_and_wait(
    signals: np.ndarray, own: int, count: int, other: int, wanted: int, most: int, after: int
) -> None:
    """Set the signal `own` to `count`. Look `most` times for the `other` to reach `wanted`.

    Then look `after` times more, which lets the other thread give up the GIL first.
    """
    signals[own, 0] = count
    for _ in range(most):
        if _look(signals, other) >= wanted:
            break
    for _ in range(after):
        _look(signals, other)
