"""Rough means of the gaps, from a few Gibbs chains that start at a mean field.

Nothing checks that they mix, so they serve only a caller that measures their error itself.
"""

import numpy as np

from skdbn._kernels.random import branch, content_seeds
from skdbn._machines.clamping import given_gaps
from skdbn._machines.layer import Layer

N_CHAINS = 4
_MEAN_FIELD_UPDATES = 3
_SETTLING_STEPS = 2
_AVERAGED_STEPS = 8


def rough_means(layer: Layer, rows: np.ndarray, centre: np.ndarray, seed: int) -> np.ndarray:
    """Return each row's mean visible state, under a float32 layer whose usual one is `centre`."""
    gaps = layer.gaps(rows)
    machine = layer.machine.condition(given_gaps(layer.machine, gaps))
    means = centre * gaps.free.is_free[:, None]  # (rows, 1, units)
    for _ in range(_MEAN_FIELD_UPDATES):
        means = gaps.free.mean(machine.visible_field(machine.hidden_mean(means)))

    seeds = content_seeds(np.where(np.isnan(rows), np.inf, rows), seed)
    streams = branch(seeds, N_CHAINS).reshape(-1, N_CHAINS)
    chains = machine.chains(means.repeat(N_CHAINS, axis=1), streams)
    chains.run(_SETTLING_STEPS)
    shares = np.full(streams.shape, 1 / (N_CHAINS * _AVERAGED_STEPS), np.float32)
    total = gaps.known[:, 0].astype(np.float64)
    for _ in range(_AVERAGED_STEPS):
        chains.run(1)
        total += gaps.free.average(machine.visible_field(chains.shaped(chains.hidden)), shares)
    return total
