"""Branch-free functions for use inside kernels, in float32 unless they say otherwise.

The C library's `exp` and `log` are calls, which stop a loop from vectorising. These are
polynomials, accurate to rounding.
"""

from math import factorial
from typing import Any

import numpy as np

from skdbn._kernels.compile import helper

f32 = np.float32
i32 = np.int32

LARGEST_PRODUCT = 1e250  # of float64 factors, gathered so that one logarithm serves many
_EXP_SERIES = tuple(1 / factorial(k) for k in range(13, -1, -1))


@helper
def exp(a: Any) -> Any:
    """Return exp(a) for a <= 60. It stops at exp(-60), which keeps clear of slow denormals."""
    bits = (a if a > f32(-60) else f32(-60)) * f32(1.442695041)
    power = np.rint(bits)
    r = bits - power
    series = f32(0.0555073374) + r * (
        f32(0.00967151264) + r * f32(0.00132647291)
    )  # minimax for 2**r
    series = f32(1) + r * (f32(0.693146978) + r * (f32(0.240222421) + r * series))
    return i32(f32(series).view(np.int32) + i32(i32(power) << i32(23))).view(np.float32)


@helper
def double_exp(a: Any) -> Any:
    """Return exp(a) for a float64 a <= 0. It stops at exp(-700)."""
    bounded = a if a > -700.0 else -700.0
    power = np.rint(bounded / np.log(2.0))
    r = bounded - power * np.log(2.0)
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    return np.int64(np.float64(series).view(np.int64) + (np.int64(i32(power)) << 52)).view(
        np.float64
    )


@helper
def log(a: Any) -> Any:
    """Return log(a) for a positive, normal a."""
    bits = f32(a).view(np.int32)
    power = i32(i32(bits - i32(0x3F3504F3)) >> i32(23))  # leaves a mantissa within sqrt(2) of 1
    mantissa = i32(bits - i32(power << i32(23))).view(np.float32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    q = s * s
    series = f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * (f32(2 / 7) + q * f32(2 / 9))))
    return s * series + f32(power) * f32(0.6931471806)


@helper
def sigmoid(a: Any) -> Any:
    """Return 1 / (1 + exp(-a))."""
    return f32(1) / (f32(1) + exp(-a if a > f32(-60) else f32(60)))
