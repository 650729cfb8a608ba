"""Flip single hidden units, with the visible ones summed out.

A strong hidden unit and its visible units hold each other in place, so Gibbs steps never change it.
Its flip under the hidden marginal crosses that barrier, whatever the rest of the state is.
"""

import numpy as np

from skdbn._kernels.random import draw_uniforms
from skdbn._machines.machine import Chains, Machine


def can_flip(machine: Machine) -> bool:
    """Tell whether the machine has hidden bits, and a closed marginal of them."""
    return machine.n_hidden > 0 and machine.has_hidden_bits and machine.conditional.n_terms == 1


def flip_hidden(
    chains: Chains,
    n_flips: int,
    scale: float,
    visible_bias: np.ndarray,
    hidden_bias: np.ndarray,
    usual: np.ndarray,
) -> None:
    """Take Metropolis-Hastings steps on the hidden states. The visible ones are then stale.

    Half the offers take a unit out of its `usual` state, and half put one back. Where few units are
    out of it, that gets far more accepted than picking any unit would.
    """
    machine = chains.machine
    hidden = chains.hidden
    rows = np.arange(len(hidden))
    hidden_bias = np.broadcast_to(hidden_bias, hidden.shape)
    field = scale * chains.visible_drive() + visible_bias
    log_sum = machine.visible.log_partition(field)
    for _ in range(n_flips):
        direction, place, level = draw_uniforms(chains.streams, 3).T
        ranks = ((hidden == usual) == (direction[:, None] < 1 / 2)).cumsum(axis=1)
        n_eligible = ranks[:, -1]
        units = (ranks > (place * n_eligible)[:, None]).argmax(axis=1)
        hastings = n_eligible / (machine.n_hidden - n_eligible + 1)
        change = 1 - 2 * hidden[rows, units]
        trial = machine.weights[units]
        trial *= scale * change[:, None]
        trial += field
        trial_sum = machine.visible.log_partition(trial)
        log_ratio = trial_sum - log_sum + change * hidden_bias[rows, units]
        with np.errstate(divide="ignore"):  # with no eligible unit, nothing is accepted
            flips = np.flatnonzero(log_ratio + np.log(hastings) > np.log(level))
        field[flips] = trial[flips]
        log_sum[flips] = trial_sum[flips]
        hidden[flips, units[flips]] += change[flips]
