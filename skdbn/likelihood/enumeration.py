"""Exact sums over all states of a small layer."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import logsumexp, softmax

from skdbn._kernels.random import new_streams
from skdbn._machines.base import Machine
from skdbn._machines.chains import draw_given_hidden
from skdbn._runtime.blocks import row_slices

MAX_UNITS = 30
# Work is counted in unit evaluations: states times the width of both layers.
CHEAP_WORK = 2**28  # about a second
MAX_WORK = 2**37


def binary_states(codes: np.ndarray | slice, n_units: int) -> np.ndarray:
    """Return the states whose binary digits are `codes`, as float64 rows."""
    numbers = np.arange(codes.start, codes.stop) if isinstance(codes, slice) else codes
    return ((numbers[:, None] >> np.arange(n_units)) & 1).astype(np.float64)


def enumerable_side(machine: Machine) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
    """Return the size of the smallest layer that can be summed over, and its log marginal."""
    if machine.factorial and (not machine.binary or machine.n_hidden < machine.n_visible):
        return machine.n_hidden, machine.log_hidden_marginal
    return machine.n_visible, machine.log_visible_marginal


def enumeration_work(machine: Machine) -> float:
    n_units, _ = enumerable_side(machine)
    return 2.0**n_units * (machine.n_visible + machine.n_hidden) if n_units <= MAX_UNITS else np.inf


def state_blocks(machine: Machine) -> list[slice]:
    """Cut the codes of the enumerable side into blocks that stay in the cache."""
    n_units, _ = enumerable_side(machine)
    return row_slices(2**n_units, machine.n_visible + machine.n_hidden, 2**18)


def log_marginals(machine: Machine, codes: slice) -> np.ndarray:
    n_units, log_marginal = enumerable_side(machine)
    return log_marginal(binary_states(codes, n_units))


def log_sum(machine: Machine, blocks: list[slice]) -> float:
    return float(logsumexp(np.concatenate([log_marginals(machine, codes) for codes in blocks])))


def sample_exactly(
    machine: Machine, n_samples: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield blocks of visible states of a float64 machine that is cheap to enumerate."""
    n_units, log_marginal = enumerable_side(machine)
    table = np.concatenate([log_marginals(machine, codes) for codes in state_blocks(machine)])
    edges = np.cumsum(softmax(table))[:-1]
    frozen = machine.frozen()
    for rows in row_slices(n_samples, max(machine.weights.shape)):
        codes = np.searchsorted(edges, rng.random(rows.stop - rows.start), side="right")
        states = binary_states(codes, n_units).astype(np.float32)
        if log_marginal != machine.log_visible_marginal:
            states = draw_given_hidden(frozen, states, new_streams(rng, len(states)))
        yield states
