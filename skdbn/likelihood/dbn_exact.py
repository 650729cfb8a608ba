"""A small deep belief net's likelihood, by summing over all its hidden states."""

from dataclasses import dataclass

import numpy as np

from skdbn._machines.base import Machine
from skdbn._machines.stack import Stack
from skdbn._runtime.blocks import map_rows, row_slices
from skdbn._runtime.limits import MAX_ARRAY_BYTES
from skdbn.likelihood.enumeration import binary_states
from skdbn.likelihood.weights import log_mean

# Limits on log2 of: the states summed for each row, and the pairs of states in any layer.
CHEAP_BITS = 15, 26
MAX_BITS = 20, 34


def is_enumerable(stack: Stack, limits: tuple[int, int], max_table: float) -> bool:
    """Tell whether the sums keep within `limits`, and their tables within `max_table` numbers."""
    first, (state_bits, pair_bits) = stack.directed[0], limits
    paired = stack.directed[1:] if first.factorial else stack.directed
    return (
        all(machine.n_hidden <= state_bits for machine in stack.directed)
        and all(machine.n_visible + machine.n_hidden <= pair_bits for machine in paired)
        and all(machine.n_visible <= MAX_BITS[0] for machine in paired)
        and 2**first.n_hidden * first.n_visible <= max_table
    )


def is_cheap(stack: Stack) -> bool:
    return is_enumerable(stack, CHEAP_BITS, 2**22)


def is_feasible(stack: Stack) -> bool:
    return is_enumerable(stack, MAX_BITS, MAX_ARRAY_BYTES / 8)


@dataclass(frozen=True)
class Mixture:
    """A directed layer under a prior: one component for each hidden state."""

    machine: Machine
    hidden: np.ndarray
    log_weights: np.ndarray  # the prior, less each component's log normaliser

    @classmethod
    def of(cls, machine: Machine, log_prior: np.ndarray) -> "Mixture":
        hidden = _all_states(machine.n_hidden)
        if machine.factorial:
            log_sums = map_rows(
                lambda y: machine.independent_log_sum(machine.visible_field(y)),
                hidden,
                machine.n_visible,
            )
        else:
            visible = _all_states(machine.n_visible)
            own = visible @ machine.visible_bias + machine.self_term(visible)
            log_sums = _log_sum_products(hidden, visible @ machine.upward, own)
        return cls(machine, hidden, log_prior - log_sums)

    def log_density(self, visible: np.ndarray) -> np.ndarray:
        mixed = _log_sum_products(visible @ self.machine.upward, self.hidden, self.log_weights)
        return mixed + visible @ self.machine.visible_bias + self.machine.self_term(visible)


def bottom_mixture(stack: Stack) -> Mixture:
    """Return the net as a mixture, whose density lacks only the top layer's log Z."""
    states = _all_states(stack.top.n_visible)
    log_prior = map_rows(stack.top.log_visible_marginal, states, stack.top.n_hidden)
    for machine in stack.directed[:0:-1]:
        log_prior = Mixture.of(machine, log_prior).log_density(_all_states(machine.n_visible))
    return Mixture.of(stack.directed[0], log_prior)


def _all_states(n_units: int) -> np.ndarray:
    return binary_states(slice(0, 2**n_units), n_units)


def _log_sum_products(
    left: np.ndarray, right: np.ndarray, offsets: np.ndarray | float
) -> np.ndarray:
    """Return log sum_k exp(left[n] . right[k] + offsets[k]) for each n."""
    blocks = row_slices(len(left), len(right), 2**18)
    sums = [log_mean(left[rows] @ right.T + offsets) for rows in blocks]
    return np.concatenate(sums) + np.log(len(right))
