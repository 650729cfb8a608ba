"""The logarithm of a sum of exponentials, without a pass through memory for each step."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from skdbn._kernels.compile import helper, kernel
from skdbn._kernels.scalar import exp, f32

_ALL_BUT_SIGN = 2**63 - 1


@helper
def largest(terms: Any) -> Any:
    """A maximum of float64s does not vectorise, so it is taken of integers in the same order."""
    top = np.int64(-_ALL_BUT_SIGN)
    for k in range(len(terms)):
        bits = np.float64(terms[k]).view(np.int64)
        top = max(top, bits ^ ((bits >> 63) & _ALL_BUT_SIGN))
    return np.int64(top ^ ((top >> 63) & _ALL_BUT_SIGN)).view(np.float64)


@helper
def write_terms(logits: Any, terms: Any) -> Any:
    """Write the exponentials over the largest one. Return its logit, and their sum."""
    peak = largest(logits)
    total = f32(0)
    for k in range(len(terms)):
        below = f32(logits[k] - peak)
        terms[k] = below if np.isnan(below) else exp(below)
        total += terms[k]
    return peak, total


def _write_log_sums(terms: np.ndarray, out: np.ndarray) -> None:
    out[:] = logsumexp(terms, axis=1)


@kernel(_write_log_sums)
def write_log_sums(terms: np.ndarray, out: np.ndarray) -> None:
    """Write log sum_k exp(terms[n, k]). The terms are float64, and the sum is float32."""
    shares = np.empty(terms.shape[1], f32)
    for row in range(len(terms)):
        peak, total = write_terms(terms[row], shares)
        out[row] = peak + np.log(total) if np.isfinite(peak) else peak
