"""Elementwise work on the logits `scale * field + bias` of binary units.

Arrays are C-ordered float32 matrices. `bias` has one row, one for each row of `field`, or one for
each equal group of consecutive rows.
"""

import numpy as np
from scipy.special import expit

from skdbn._kernels.compile import kernel
from skdbn._kernels.random import next_key, spread, uniform, uniforms
from skdbn._kernels.scalar import exp, f32, sigmoid

_FACTORS_AT_ONCE = 96  # each is at most 2, and float32 ends at 2**128


def _activate(field: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    expit(field + spread(bias, len(field)), out=out)


@kernel(_activate)
def activate(field: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Write the units' probabilities of being on. `out` is a different array from `field`."""
    share = len(field) // len(bias)
    for row in range(len(field)):
        group = row // share
        for j in range(field.shape[1]):
            out[row, j] = sigmoid(field[row, j] + bias[group, j])


def _draw_binary(
    field: np.ndarray, scale: float, bias: np.ndarray, streams: np.ndarray, out: np.ndarray
) -> None:
    out[:] = uniforms(streams, out.shape[1]) < expit(scale * field + spread(bias, len(field)))


@kernel(_draw_binary)
def draw_binary(
    field: np.ndarray, scale: float, bias: np.ndarray, streams: np.ndarray, out: np.ndarray
) -> None:
    """Draw the units' 0/1 states."""
    share = len(field) // len(bias)
    gain = f32(scale)
    for row in range(len(field)):
        key = next_key(streams, row)
        group = row // share
        for j in range(field.shape[1]):
            logit = gain * field[row, j] + bias[group, j]
            e = exp(-abs(logit))
            is_on = uniform(key, j) * (f32(1) + e) < (f32(1) if logit > 0 else e)
            out[row, j] = f32(1) if is_on else f32(0)


def _add_softplus(
    field: np.ndarray, scale: float, bias: np.ndarray, weight: float, total: np.ndarray
) -> None:
    logits = scale * field + spread(bias, len(field))
    terms = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    total += weight * terms.sum(axis=1, dtype=np.float64)


@kernel(_add_softplus)
def add_softplus(
    field: np.ndarray, scale: float, bias: np.ndarray, weight: float, total: np.ndarray
) -> None:
    """Add `weight` times each row's sum of log(1 + exp(logit)) to the float64 `total`."""
    share = len(field) // len(bias)
    gain = f32(scale)
    for row in range(len(field)):
        group = row // share
        terms = 0.0
        product = 1.0
        for start in range(0, field.shape[1], _FACTORS_AT_ONCE):
            first = np.uint64(start)
            linear = f32(0)
            factors = f32(1)
            for offset in range(min(_FACTORS_AT_ONCE, field.shape[1] - start)):
                j = first + np.uint64(offset)  # unsigned, so that the loop vectorises
                logit = gain * field[row, j] + bias[group, j]
                linear += f32(0) if logit < 0 else logit
                factors *= f32(1) + exp(-abs(logit))
            terms = terms + float(linear)
            product = product * float(factors)
            if product > 1e250:
                terms = terms + np.log(product)
                product = 1.0
        total[row] += weight * (terms + np.log(product))


def softplus_sums(field: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Sum log(1 + exp(field + bias)) over the last axis. float64 input keeps its precision."""
    total = np.zeros(field.shape[:-1])
    add = add_softplus if field.dtype == f32 else _add_softplus
    add(field.reshape(total.size, field.shape[-1]), 1.0, np.atleast_2d(bias), 1.0, total.ravel())
    return total
