"""Site-by-site work on binary units with lateral couplings."""

import numpy as np
from scipy.special import expit, logit

from skdbn._kernels.compile import kernel
from skdbn._kernels.random import logistic, next_key, spread, uniform, uniforms
from skdbn._kernels.scalar import exp, f32, log

_TILE = 25
_LANES = 64


def _lateral_sweep(
    field: np.ndarray,
    scale: float,
    bias: np.ndarray,
    lateral: np.ndarray,
    streams: np.ndarray,
    states: np.ndarray,
    lateral_field: np.ndarray,
) -> None:
    n_rows, width = states.shape
    noise = uniforms(streams, width + 1)
    rows = np.arange(n_rows)
    needed = logit(noise[:, :width]) - scale * field - spread(bias, n_rows)
    for turn in range(width):
        site = np.where(noise[:, width] < 0.5, width - 1 - turn, turn)
        new = scale * lateral_field[rows, site] > needed[rows, site]
        lateral_field += (new - states[rows, site])[:, None] * lateral[site]
        states[rows, site] = new


@kernel(_lateral_sweep)
def lateral_sweep(
    field: np.ndarray,
    scale: float,
    bias: np.ndarray,
    lateral: np.ndarray,
    streams: np.ndarray,
    states: np.ndarray,
    lateral_field: np.ndarray,
) -> None:
    """Gibbs-sample each site once from its logit `scale * (field + lateral_field) + bias`.

    `lateral_field` is `states @ lateral`, and is kept so. Each row goes forwards or backwards at
    random, which makes the sweep reversible, as annealing in reverse requires.
    """
    width = states.shape[1]
    share = len(states) // len(bias)
    gain = f32(scale)
    needed = np.empty((_TILE, width), np.float32)
    backwards = np.empty(_TILE, np.bool_)
    flipped = np.empty(_TILE + 1, np.uint64)
    for first in range(0, len(states), _TILE):
        x = states[first : first + _TILE]
        pull = lateral_field[first : first + _TILE]
        for k in range(len(x)):
            row = first + k
            key = next_key(streams, row)
            group = row // share
            for j in range(width):
                needed[k, j] = logistic(key, j) - gain * field[row, j] - bias[group, j]
            backwards[k] = uniform(key, width) < 0.5
        for turn in range(width):
            ahead = np.uint64(turn)
            behind = np.uint64(width - 1 - turn)
            count = np.uint64(0)
            for k in range(len(x)):  # listing the flips first saves a mispredicted branch for each
                site = behind if backwards[k] else ahead
                flipped[count] = k
                count += np.uint64(f32(gain * pull[k, site] > needed[k, site]) != x[k, site])
            for n in range(count):
                r = flipped[n]
                site = behind if backwards[r] else ahead
                new = f32(gain * pull[r, site] > needed[r, site])
                change = new - x[r, site]
                x[r, site] = new
                for j in range(width):
                    pull[r, j] += change * lateral[site, j]


def _sequential_weights(
    guess: np.ndarray,
    mean: np.ndarray,
    lateral: np.ndarray,
    streams: np.ndarray,
    out: np.ndarray,
) -> None:
    (n_rows, width) = guess.shape
    n_draws = out.shape[1]
    noise = uniforms(streams, n_draws * width).reshape(n_rows, n_draws, width)
    shift = np.zeros((n_rows, n_draws, width), guess.dtype)
    out[:] = 0
    for site in range(width):
        pull = shift @ lateral[site]
        logits = guess[:, site, None] + pull
        state = (noise[:, :, site] < expit(logits)).astype(guess.dtype)
        shift[:, :, site] = state - mean[:, site, None]
        out += np.logaddexp(0, logits) - mean[:, site, None] * pull


@kernel(_sequential_weights)
def sequential_weights(
    guess: np.ndarray,
    mean: np.ndarray,
    lateral: np.ndarray,
    streams: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write log importance weights for the sum of exp(guess . x + (x - mean)' L (x - mean) / 2).

    Sites are drawn in order, each given the ones before it, with the rest at their `mean`.
    `out` has a column for each draw.
    """
    (n_rows, width) = guess.shape
    n_draws = out.shape[1]
    # Draws run side by side in lanes, a site at a time, so that every inner loop vectorises.
    shift = np.empty((width, _LANES), np.float32)
    pull = np.empty(_LANES, f32)
    centre = np.empty(_LANES, f32)
    start = np.empty(_LANES, f32)
    total = np.empty(_LANES, np.float64)
    rows = np.empty(_LANES, np.uint64)
    draws = np.empty(_LANES, np.uint64)
    keys = np.empty(n_rows, np.uint64)
    lane_keys = np.empty(_LANES, np.uint64)
    for row in range(n_rows):
        keys[row] = next_key(streams, row)
    for first in range(0, out.size, _LANES):
        for lane in range(len(rows)):
            place = min(first + lane, out.size - 1)
            rows[lane] = place // n_draws
            draws[lane] = place % n_draws
            total[lane] = 0
            lane_keys[lane] = keys[rows[lane]]
        for site in range(width):
            for lane in range(len(rows)):
                pull[lane] = 0
                centre[lane] = mean[rows[lane], site]
                start[lane] = guess[rows[lane], site]
            for k in range(site // 4):
                i = 4 * k
                p = lateral[site, i]
                q = lateral[site, i + 1]
                r = lateral[site, i + 2]
                s = lateral[site, i + 3]
                for lane in range(len(rows)):
                    pair = p * shift[i, lane] + q * shift[i + 1, lane]
                    pull[lane] += pair + r * shift[i + 2, lane] + s * shift[i + 3, lane]
            for i in range(site - site % 4, site):
                for lane in range(len(rows)):
                    pull[lane] += lateral[site, i] * shift[i, lane]
            for lane in range(len(rows)):
                a = start[lane] + pull[lane]
                e = exp(-abs(a))
                u = uniform(lane_keys[lane], draws[lane] * np.uint64(width) + np.uint64(site))
                drawn = f32(1) if u * (f32(1) + e) < (f32(1) if a > 0 else e) else f32(0)
                shift[site, lane] = drawn - centre[lane]
                total[lane] += max(a, f32(0)) + log(f32(1) + e) - centre[lane] * pull[lane]
        for lane in range(len(rows)):
            out[rows[lane], draws[lane]] = total[lane]
