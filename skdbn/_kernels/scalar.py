"""Branch-free float32 functions for use inside kernels.

The C library's `exp` and `log` are calls, which stop a loop from vectorising. These are
polynomials, accurate to float32 rounding.
"""

from typing import Any

import numpy as np

from skdbn._kernels.compile import helper

f32 = np.float32
i32 = np.int32


@helper
def exp_negative(a: Any) -> Any:
    """Return exp(a) for a <= 0. It stops at exp(-60), which keeps clear of slow denormals."""
    a = a if a > f32(-60) else f32(-60)
    power = np.floor(a * f32(1.442695041) + f32(0.5))
    r = a - power * f32(0.6931471806)
    series = f32(1 / 120) + r * f32(1 / 720)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * series)
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))
    return series * i32(i32(i32(power) + i32(127)) << i32(23)).view(np.float32)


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
    e = exp_negative(-abs(a))
    return (f32(1) if a > 0 else e) / (f32(1) + e)


@helper
def softplus(a: Any) -> Any:
    """Return log(1 + exp(a)), to an absolute error of 1e-7."""
    return (a if a > 0 else f32(0)) + log(f32(1) + exp_negative(-abs(a)))
