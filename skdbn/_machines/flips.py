"""Flip single hidden units, with the visible ones summed out.

A strong hidden unit and its visible units hold each other in place, so Gibbs steps never change it.
Its flip under the hidden marginal crosses that wall, whatever the rest of the state is.
"""

import numpy as np

from skdbn._kernels.random import draw_uniforms
from skdbn._machines.chains import Chains
from skdbn._machines.machine import Machine


def can_flip(machine: Machine) -> bool:
    """Tell whether the machine has hidden units, and a closed marginal of them."""
    return machine.n_hidden > 0 and machine.conditional.n_terms == 1


def flip_hidden(
    chains: Chains, n_flips: int, scale: float, visible_bias: np.ndarray, hidden_bias: np.ndarray
) -> None:
    """Take Metropolis steps on each chain's random units. The visible states are then stale."""
    machine = chains.machine
    rows = np.arange(len(chains.hidden))
    hidden_bias = np.broadcast_to(hidden_bias, chains.hidden.shape)
    field = scale * chains.visible_drive() + visible_bias
    log_sum = machine.visible.log_partition(field)
    picks = (draw_uniforms(chains.streams, n_flips) * float(machine.n_hidden)).astype(np.intp)
    thresholds = np.log(draw_uniforms(chains.streams, n_flips))
    for units, threshold in zip(picks.T % machine.n_hidden, thresholds.T, strict=True):
        change = 1 - 2 * chains.hidden[rows, units]
        trial = machine.weights[units]
        trial *= scale * change[:, None]
        trial += field
        trial_sum = machine.visible.log_partition(trial)
        flips = np.flatnonzero(trial_sum - log_sum + change * hidden_bias[rows, units] > threshold)
        field[flips] = trial[flips]
        log_sum[flips] = trial_sum[flips]
        chains.hidden[flips, units[flips]] += change[flips]
