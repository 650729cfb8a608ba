"""What the loops that are written in LLVM's vector types share. `b` is llvmlite's builder."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skdbn._kernels.compile import COMPILED, helper

if COMPILED:
    from llvmlite import binding, ir
    from numba import types
    from numba.core import cgutils
    from numba.extending import intrinsic

LANES = 16 if COMPILED and "+avx512f" in binding.get_host_cpu_features().flatten() else 8
_CACHE_LINE = 64  # bytes
FLOATS_PER_LINE = _CACHE_LINE // 4
# numba lets an operation with no flags be reordered. A row's rounding would depend on its place.
IN_ORDER = ("contract",)
_COMPARED = 16  # entries at once


def splat(b: Any, value: Any, width: int) -> Any:
    """Emit a vector of `width` copies of `value`."""
    blank = ir.Constant(ir.VectorType(value.type, width), None)
    one = b.insert_element(blank, value, ir.IntType(32)(0))
    return b.shuffle_vector(one, one, ir.Constant(ir.VectorType(ir.IntType(32), width), None))


def first_lanes(b: Any, count: Any, width: int) -> Any:
    """Emit a mask of the first `count` of `width` lanes."""
    lanes = ir.Constant(ir.VectorType(ir.IntType(32), width), list(range(width)))
    return b.icmp_signed("<", lanes, splat(b, b.trunc(count, ir.IntType(32)), width))


def call_masked(b: Any, name: str, vector: Any, *operands: Any) -> Any:
    """Emit LLVM's masked "load" or "store" of a `vector`. Both are slow on some processors."""
    result = vector if name == "load" else ir.VoidType()
    shape = ir.FunctionType(result, [operand.type for operand in operands])
    name = f"llvm.masked.{name}.v{vector.count}{vector.element.intrinsic_name}.p0"
    return b.call(cgutils.get_or_insert_function(b.module, shape, name), operands)


class Matrices:
    """Emits addresses in the matrices among an intrinsic's arguments, which it takes by number."""

    def __init__(self, context: Any, b: Any, signature: Any, args: Any) -> None:
        self._context = context
        self._b = b
        self._kinds = signature.args
        self._args = args

    def _array(self, k: int) -> Any:
        return self._context.make_array(self._kinds[k])(self._context, self._b, self._args[k])

    def shape(self, k: int) -> list[Any]:
        return list(cgutils.unpack_tuple(self._b, self._array(k).shape))

    def place(self, k: int, row: Any, column: Any, kind: Any = None) -> Any:
        """Return a pointer to an entry, or to a value of another `kind` that starts there."""
        array = self._array(k)
        start = cgutils.get_item_pointer(
            self._context, self._b, self._kinds[k], array, [row, column]
        )
        return start if kind is None else self._b.bitcast(start, kind.as_pointer())

    def whole_row(self, k: int, row: Any, vector: Any) -> Any:
        """Return a pointer to a row of a matrix that is one `vector` wide."""
        return self._b.gep(self._b.bitcast(self._array(k).data, vector.as_pointer()), [row])


def as_intrinsic(typed: Callable[..., Any]) -> Any:
    return intrinsic(typed) if COMPILED else None


def _emit_preference(context: Any, b: Any, signature: Any, args: Any) -> Any:
    set.add(b.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's own list lacks it
    return context.get_dummy_value()


# Lets the calling function's loops use AVX-512. For Intel's processors LLVM stops at 256 bits.
use_widest_vectors = as_intrinsic(lambda context: (types.none(), _emit_preference))


def _emit_comparison(context: Any, b: Any, signature: Any, args: Any) -> Any:
    place = Matrices(context, b, signature, args).place
    vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), _COMPARED)
    left, right = (b.load(place(k, args[k + 1], args[k + 2], vector), align=4) for k in (0, 3))
    differs = b.fcmp_unordered("!=", left, right)
    return b.zext(b.bitcast(differs, ir.IntType(_COMPARED)), ir.IntType(64))


def _typed_comparison(context: Any, left: Any, i: Any, j: Any, right: Any, k: Any, m: Any) -> Any:
    assert left.layout == right.layout == "C" and left.dtype == right.dtype
    place = types.intp, types.intp
    return types.int64(left, *place, right, *place), _emit_comparison


_compare = as_intrinsic(_typed_comparison)


@helper
def differing_bits(left: Any, i: Any, j: Any, right: Any, k: Any, m: Any, count: Any) -> Any:
    """Return a bit for each of `count` entries from `left[i, j]` and `right[k, m]` on."""
    bits = np.int64(0)
    for n in range(0, count - _COMPARED + 1, _COMPARED):
        bits |= _compare(left, i, j + n, right, k, m + n) << n
    n_done, last = count - count % _COMPARED, count - _COMPARED
    if n_done < count and min(j, m) + last >= 0:  # a last vector, which reaches back
        return bits | (_compare(left, i, j + last, right, k, m + last) >> (n_done - last)) << n_done
    for n in range(n_done, count):
        bits |= np.int64(left[i, j + n] != right[k, m + n]) << n
    return bits


@helper
def new_strip(n_rows: Any, width: Any, dtype: Any) -> Any:
    """Return an empty matrix that starts at a cache line, so that no vector straddles two."""
    flat = np.empty(n_rows * width + _CACHE_LINE, dtype)
    start = -np.intp(flat.ctypes.data) % _CACHE_LINE // flat.itemsize
    return flat[start : start + n_rows * width].reshape(n_rows, width)
