"""Work on one-hot units. `edges` are the places at which each unit's states start, and the end."""

from typing import Any

import numpy as np

from skdbn._kernels.compile import helper, kernel
from skdbn._kernels.lanes import MOST_LANES, TILE, count_below, new_lanes, turn, whole_tiles
from skdbn._kernels.random import next_key, spread, uniform, uniforms
from skdbn._kernels.scalar import LARGEST_PRODUCT, exp, f32
from skdbn._kernels.vectors import use_widest_vectors

_SAFE_LOGIT = 50  # within this, `exp` needs no shift by each unit's largest logit


def log_softmax_sums(logits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each unit's log sum of exponentials, along the last axis."""
    peaks = np.maximum.reduceat(logits, edges[:-1], axis=-1)
    terms = np.exp(logits - np.repeat(peaks, np.diff(edges), axis=-1))
    return peaks + np.log(np.add.reduceat(terms, edges[:-1], axis=-1))


def softmaxes(logits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each state's probability within its unit."""
    return np.exp(logits - np.repeat(log_softmax_sums(logits, edges), np.diff(edges), axis=-1))


@helper
def exponentiate(logits: Any, edges: Any) -> Any:
    """Overwrite a row of logits with exp(logit - a shift for each unit). Sum the shifts."""
    n_unsafe = 0
    for j in range(len(logits)):
        n_unsafe += abs(logits[j]) > _SAFE_LOGIT
    shifts = 0.0
    for unit in range(len(edges) - 1 if n_unsafe else 0):
        own = logits[edges[unit] : edges[unit + 1]]
        peak = own[0]
        for j in range(len(own)):
            peak = max(peak, own[j])
        for j in range(len(own)):
            own[j] -= peak
        shifts += peak
    for j in range(len(logits)):
        logits[j] = exp(logits[j])
    return shifts


def _draw_one_hot(
    drive: np.ndarray,
    scale: float,
    bias: np.ndarray,
    edges: np.ndarray,
    streams: np.ndarray,
    out: np.ndarray,
) -> None:
    probability = softmaxes(scale * drive + spread(bias, len(drive)), edges)
    points = uniforms(streams, len(edges) - 1)
    out[:] = 0
    for unit, point in enumerate(points.T):
        below = probability[:, edges[unit] : edges[unit + 1]].cumsum(axis=1)
        chosen = (below < point[:, None] * below[:, -1:]).sum(axis=1)
        out[np.arange(len(out)), edges[unit] + chosen] = 1


@kernel(_draw_one_hot)
def draw_one_hot(
    drive: np.ndarray,
    scale: float,
    bias: np.ndarray,
    edges: np.ndarray,
    streams: np.ndarray,
    out: np.ndarray,
) -> None:
    """Draw one state of each unit from the logits `scale * drive + bias`."""
    use_widest_vectors()
    n_rows, width = drive.shape
    share = n_rows // len(bias)
    gain = f32(scale)
    logits, lanes = new_lanes(n_rows, width)
    peaks, totals = np.empty(MOST_LANES, f32), np.empty(MOST_LANES, f32)
    keys, chosen = np.zeros(MOST_LANES, np.uint64), np.empty(MOST_LANES, np.int32)
    for top in range(0, n_rows, MOST_LANES):
        n = min(MOST_LANES, n_rows - top)
        n_lanes = whole_tiles(n)
        for r in range(n):
            row = top + r
            keys[r] = next_key(streams, row)
            group = row // share
            for j in range(width):
                logits[r % TILE, j] = gain * drive[row, j] + bias[group, j]
            for j in range(width):
                out[row, j] = 0
            if (r + 1) % TILE == 0 or r + 1 == n:
                turn(logits, lanes, r - r % TILE)
        for unit in range(len(edges) - 1):
            first, end = np.uint64(edges[unit]), np.uint64(edges[unit + 1])
            for r in range(n_lanes):
                peaks[r], totals[r] = lanes[first, r], 0
            for j in range(first, end):
                for r in range(n_lanes):
                    peaks[r] = lanes[j, r] if lanes[j, r] > peaks[r] else peaks[r]
            for j in range(first, end):
                for r in range(n_lanes):
                    totals[r] += exp(lanes[j, r] - peaks[r])
                    lanes[j, r] = totals[r]
            for r in range(n_lanes):
                totals[r] *= uniform(keys[r], unit)
            count_below(lanes, first, edges[unit + 1] - 1, totals, chosen, n_lanes)
            for r in range(n):
                out[top + r, first + np.uint64(chosen[r])] = 1


def _add_log_softmax_sums(logits: np.ndarray, edges: np.ndarray, total: np.ndarray) -> None:
    total += log_softmax_sums(logits, edges).sum(axis=1, dtype=np.float64)


@kernel(_add_log_softmax_sums)
def add_log_softmax_sums(logits: np.ndarray, edges: np.ndarray, total: np.ndarray) -> None:
    """Add each row's sum of `log_softmax_sums` to the float64 `total`."""
    terms = np.empty(logits.shape[1], f32)
    for row in range(len(logits)):
        for j in range(len(terms)):
            terms[j] = logits[row, j]
        log_sum = exponentiate(terms, edges)
        product = 1.0
        for unit in range(len(edges) - 1):
            first = np.uint64(edges[unit])
            own = f32(0)
            for k in range(edges[unit + 1] - edges[unit]):
                own += terms[first + np.uint64(k)]
            product *= float(own)
            if not 1 / LARGEST_PRODUCT < product < LARGEST_PRODUCT:
                log_sum += np.log(product)
                product = 1.0
        total[row] += log_sum + np.log(product)


def _write_softmaxes(logits: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    out[:] = softmaxes(logits, edges)


@kernel(_write_softmaxes)
def write_softmaxes(logits: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    """Write the `softmaxes` of float32 rows."""
    for row in range(len(logits)):
        terms = out[row]
        for j in range(len(terms)):
            terms[j] = logits[row, j]
        exponentiate(terms, edges)
        for unit in range(len(edges) - 1):
            first = np.uint64(edges[unit])
            size = edges[unit + 1] - edges[unit]
            total = f32(0)
            for k in range(size):
                total += terms[first + np.uint64(k)]
            share = f32(1) / total
            for k in range(size):
                terms[first + np.uint64(k)] *= share
