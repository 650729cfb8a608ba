"""Start hidden units on pairs of rare states that go together.

Weights near zero grow in proportion to the covariance that they could explain. For two rare states,
such as labels of columns that have many, that is small however tightly they are tied. Weight decay
then holds the weights at zero, although the pair is worth far more than their cost.
"""

import numpy as np
from scipy.special import kl_div, logit

from skdbn._machines.layer import Layer
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import row_slices
from skdbn._runtime.rows import Rows

_ROWS = 5000
_FALSE_ALARMS = 0.1  # the most pairs that independent columns are expected to show
_LEAST_LIFT = 3  # times as often as by chance, which only rare states can be together
_MOST_UNITS = 1 / 2  # of the hidden ones; the others are for patterns of many columns


def with_tied_pairs(layer: Layer, rows: Rows, rng: np.random.Generator) -> Layer:
    """Return this layer without weights, or a copy in which some hidden units each tie a pair."""
    states = rows.as_copies().sample(_ROWS, rng)
    # Only bits can be counted. Pairs among grey values would crowd out better features.
    is_bit = np.all((states == 0) | (states == 1), axis=0)
    states = states * (is_bit & ~layer.machine.visible.is_unit_gaussian)
    with single_threaded_blas():
        pairs = tied_pairs(states)[: int(_MOST_UNITS * layer.machine.n_hidden)]
    if not pairs:
        return layer
    layer = layer.astype(np.float64)
    machine = layer.machine
    for unit, (first, second, lift) in enumerate(pairs):
        # With weights w and the bias -w, the unit gives the pair the odds ratio cosh(w / 2)**2.
        weight = 2 * np.arccosh(np.sqrt(lift))
        machine.weights[unit, [first, second]] = weight
        machine.hidden_bias[unit] = -weight
        shares = states[:, [first, second]].mean(axis=0, dtype=float)
        lone_gain = np.log(2 / (1 + np.exp(-weight)))  # of either state, without the other
        machine.visible_bias[[first, second]] += _shifts(shares, lift) - lone_gain
    return layer


def _shifts(shares: np.ndarray, odds_ratio: float) -> np.ndarray:
    """Return the changes of two states' log odds that keep their `shares` under this tie."""
    middle = 1 + (odds_ratio - 1) * shares.sum()
    root = np.sqrt(middle**2 - 4 * odds_ratio * (odds_ratio - 1) * shares.prod())
    both = (middle - root) / (2 * (odds_ratio - 1))
    return np.log((shares - both) / (1 - shares.sum() + both)) - logit(shares)


def tied_pairs(states: np.ndarray) -> list[tuple[int, int, float]]:
    """Return pairs of 0/1 columns that are surely on together more often than by chance.

    With each comes that factor. The surest are first, and no column is in two.
    """
    n_rows, width = states.shape
    counts = states.sum(axis=0)
    least_evidence = np.log(width**2 / _FALSE_ALARMS)
    is_rare = _LEAST_LIFT * counts < n_rows
    used = np.flatnonzero(is_rare & (kl_div(counts, counts**2 / n_rows) > least_evidence))
    states, counts = states[:, used], counts[used]
    partners = np.zeros(len(used), np.intp)
    evidence, lifts = np.zeros((2, len(used)))
    for part in row_slices(len(used), len(used)):
        own = np.arange(part.stop - part.start)
        seen = states[:, part].T @ states
        seen[own, own + part.start] = 0
        expected = np.outer(counts[part], counts / n_rows)
        # By Chernoff's bound, chance gives a Poisson count as high with probability exp(-surprise).
        surprise = np.zeros_like(seen)
        is_tied = seen >= _LEAST_LIFT * expected
        surprise[is_tied] = kl_div(seen[is_tied], expected[is_tied])
        partners[part] = best = surprise.argmax(axis=1)
        evidence[part] = surprise[own, best]
        lifts[part] = seen[own, best] / expected[own, best]
    pairs = []
    is_free = evidence > least_evidence
    for first in np.argsort(-evidence, kind="stable"):
        if is_free[first] and is_free[second := partners[first]]:
            is_free[[first, second]] = False
            pairs.append((used[first], used[second], lifts[first]))
    return pairs
