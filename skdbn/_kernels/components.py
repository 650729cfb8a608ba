"""Work on the components of a mixture, in fitting it and in annealing from it."""

import numpy as np
from scipy.special import logsumexp, softmax

from skdbn._kernels.compile import kernel
from skdbn._kernels.lanes import MOST_LANES, TILE, count_below, new_lanes, turn, whole_tiles
from skdbn._kernels.log_sums import write_terms
from skdbn._kernels.random import next_key, uniform, uniforms
from skdbn._kernels.scalar import exp, f32
from skdbn._kernels.vectors import use_widest_vectors

_LEAST_SHARE = 1e-17  # smaller ones would be slow denormals in a product


def _write_posterior(fits: np.ndarray, log_weights: np.ndarray, out: np.ndarray) -> None:
    out[:] = np.maximum(softmax(fits + log_weights, axis=1), _LEAST_SHARE)


@kernel(_write_posterior)
def write_posterior(fits: np.ndarray, log_weights: np.ndarray, out: np.ndarray) -> None:
    """Write each row's softmax of `fits + log_weights`. All are float32."""
    logits = np.empty(len(log_weights))
    terms = np.empty(len(logits), f32)
    for row in range(len(fits)):
        for k in range(len(logits)):
            logits[k] = fits[row, k] + log_weights[k]
        scale = f32(1) / write_terms(logits, terms)[1]
        for k in range(len(logits)):
            share = scale * terms[k]
            out[row, k] = f32(_LEAST_SHARE) if share < f32(_LEAST_SHARE) else share


def _reweigh_and_pick(
    fits: np.ndarray,
    log_weights: np.ndarray,
    old: float,
    new: float,
    streams: np.ndarray,
    labels: np.ndarray,
    total: np.ndarray,
) -> None:
    before = log_weights[0] + old * fits.astype(float)
    after = log_weights[1] + new * fits.astype(float)
    total += logsumexp(after, axis=1) - logsumexp(before, axis=1)
    edges = softmax(after, axis=1).cumsum(axis=1)[:, :-1]
    labels[:] = (edges < uniforms(streams, 1)).sum(axis=1)


@kernel(_reweigh_and_pick)
def reweigh_and_pick(
    fits: np.ndarray,
    log_weights: np.ndarray,
    old: float,
    new: float,
    streams: np.ndarray,
    labels: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add the rise of log sum_k exp(log_weights + t fits) from t = `old` to `new` to `total`.

    `log_weights` has a row for each. Then draw each row's k by its share of the new sum.
    """
    use_widest_vectors()
    n_rows, width = fits.shape
    rows, lanes = new_lanes(n_rows, width)
    old_peaks, new_peaks = np.empty(MOST_LANES), np.empty(MOST_LANES)
    old_sums, new_sums = np.empty(MOST_LANES, f32), np.empty(MOST_LANES, f32)
    chosen = np.empty(MOST_LANES, np.int32)
    for top in range(0, n_rows, MOST_LANES):
        n = min(MOST_LANES, n_rows - top)
        n_lanes = whole_tiles(n)
        for r in range(n):
            for k in range(width):
                rows[r % TILE, k] = fits[top + r, k]
            if (r + 1) % TILE == 0 or r + 1 == n:
                turn(rows, lanes, r - r % TILE)
        for r in range(n_lanes):
            old_peaks[r] = new_peaks[r] = -np.inf
            old_sums[r] = new_sums[r] = 0
        for k in range(width):
            before, after = log_weights[0, k], log_weights[1, k]
            for r in range(n_lanes):
                a, b = before + old * lanes[k, r], after + new * lanes[k, r]
                old_peaks[r] = a if a > old_peaks[r] else old_peaks[r]
                new_peaks[r] = b if b > new_peaks[r] else new_peaks[r]
        for k in range(width):
            before, after = log_weights[0, k], log_weights[1, k]
            for r in range(n_lanes):
                a = f32(before + old * lanes[k, r] - old_peaks[r])
                b = f32(after + new * lanes[k, r] - new_peaks[r])
                old_sums[r] += exp(a)
                new_sums[r] += b if np.isnan(b) else exp(b)
                lanes[k, r] = new_sums[r]
        for r in range(n):
            rise = np.log(np.float64(new_sums[r]) / old_sums[r])
            total[top + r] += (new_peaks[r] - old_peaks[r]) + rise
            new_sums[r] *= uniform(next_key(streams, top + r), 0)
        count_below(lanes, 0, width - 1, new_sums, chosen, n_lanes)
        for r in range(n):
            labels[top + r] = chosen[r]


def _blend_biases(
    bases: np.ndarray, labels: np.ndarray, bias: np.ndarray, t: float, out: np.ndarray
) -> None:
    out[:] = (1 - t) * bases[labels] + t * bias


@kernel(_blend_biases)
def blend_biases(
    bases: np.ndarray, labels: np.ndarray, bias: np.ndarray, t: float, out: np.ndarray
) -> None:
    """Write each row's float32 biases, a share `t` of the way from its component's to `bias`."""
    for row in range(len(out)):
        label = labels[row]
        for j in range(len(bias)):
            out[row, j] = f32(1 - t) * bases[label, j] + f32(t) * bias[j]
