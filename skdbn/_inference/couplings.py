"""Effective couplings: second differences of log p*(x) (Tubiana, Cocco and Monasson, 2019).

A move changes one column of a row, and so adds a vector to the hidden units' fields. The coupling
of two moves is what log p* gains from both together, beyond its gains from each.
"""

from dataclasses import dataclass

import numpy as np

from skdbn._kernels.pairs import LARGEST_MOVE, write_pair_sums
from skdbn._machines.machine import Machine
from skdbn._runtime.sums import log_sum
from skdbn._units.base import list_states


class BitMoves:
    """Each column flips. The sign makes it a move from 0 to 1."""

    def __init__(self, n_columns: int) -> None:
        self.sizes = np.ones(n_columns, int)

    def of(self, weights: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the moves' changes of the hidden fields, as columns, and their signs."""
        signs = 1 - 2 * state
        return weights * signs, signs

    def finish(self, machine: Machine, couplings: np.ndarray) -> np.ndarray:
        lateral = machine.conditional.pairs
        return couplings if lateral is None else couplings + lateral

    def reported(self, couplings: np.ndarray, *, norm: bool) -> np.ndarray:
        return np.abs(couplings) if norm else couplings


@dataclass(frozen=True, eq=False)
class LabelMoves:
    """Each categorical column takes each of its labels."""

    states: np.ndarray  # that stand for the labels
    units: np.ndarray  # the number of each one's unit, among the one-hot ones
    first: int  # the state from which on all are one-hot
    all_sizes: np.ndarray  # each categorical column's number of labels
    moves: np.ndarray  # which of those columns can move: one that follows a tie cannot

    @property
    def sizes(self) -> np.ndarray:
        return self.all_sizes[self.moves]

    def of(self, weights: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        held = self.first + np.flatnonzero(state[self.first :])
        return weights[:, self.states] - weights[:, held[self.units]], np.ones(1)

    def reported(self, couplings: np.ndarray, *, norm: bool) -> np.ndarray:
        """Return the couplings of all categorical columns, with NaN for those that cannot move."""
        is_known = self.moves if norm else self.moves.repeat(self.all_sizes)
        whole = np.full((len(is_known),) * 2, np.nan)
        whole[np.ix_(is_known, is_known)] = (
            column_norms(couplings, self.sizes) if norm else couplings
        )
        return whole

    def finish(self, machine: Machine, couplings: np.ndarray) -> np.ndarray:
        """In the zero-sum gauge, the labels from which the moves began no longer matter."""
        if (lateral := machine.conditional.pairs) is not None:
            couplings = couplings + lateral[np.ix_(self.states, self.states)]
        columns = np.arange(len(self.sizes)).repeat(self.sizes)
        couplings[columns[:, None] == columns] = 0
        for _ in range(2):
            means = _column_sums(couplings, self.sizes) / self.sizes
            couplings = (couplings - means[:, columns]).T
        return couplings


Moves = BitMoves | LabelMoves


def summed_couplings(
    machine: Machine, log_tilts: np.ndarray | None, moves: Moves, states: np.ndarray
) -> np.ndarray:
    """Sum over the visible `states`, below the diagonal. `log_tilts` are those of a `Target`."""
    total, pairs = np.zeros((2, *[moves.sizes.sum()] * 2))
    for state, field in zip(
        states if machine.n_hidden else (), machine.hidden_field(states), strict=False
    ):
        changes, signs = moves.of(machine.weights, state)
        changes = np.ascontiguousarray(changes)
        if not machine.has_hidden_bits:
            singles = _rises(machine, field, changes, pairs)
        elif log_tilts is None:
            is_modest = np.abs(changes).max() < LARGEST_MOVE
            (write_pair_sums if is_modest else write_pair_sums.twin)(field, changes, pairs)
            singles = (
                np.logaddexp(0, field[:, None] + changes) - np.logaddexp(0, field)[:, None]
            ).sum(0)
        else:
            singles = _listed_rises(machine, log_tilts, field, changes, pairs)
        total += (pairs - singles - singles[:, None]) * (signs * signs[:, None])
    return np.tril(total, -1)


def _rises(machine: Machine, field: np.ndarray, changes: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Do `write_pair_sums` for any hidden units, and return the rises from single moves."""
    log_partition = machine.hidden.log_partition
    moved, before = field + changes.T, log_partition(field)
    for s in range(1, len(out)):
        out[s, :s] = log_partition(moved[:s] + changes[:, s]) - before
    return log_partition(moved) - before


def _listed_rises(
    machine: Machine, log_tilts: np.ndarray, field: np.ndarray, changes: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Do `write_pair_sums` over all hidden states, and return the rises from single moves."""
    hidden = list_states(machine.hidden)
    log_posterior = hidden @ field + log_tilts
    log_posterior -= log_sum(log_posterior)
    rises = changes.T @ hidden.T
    for s in range(1, len(out)):
        out[s, :s] = log_sum(log_posterior + rises[s] + rises[:s])
    return log_sum(log_posterior + rises)


def column_norms(couplings: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the Frobenius norm of each pair of columns' block."""
    return np.sqrt(_column_sums(_column_sums(np.square(couplings), sizes).T, sizes))


def _column_sums(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, np.cumsum(sizes) - sizes, axis=1)


def average_product_corrected(norms: np.ndarray) -> np.ndarray:
    """Take off what a variable column shares with all others (Dunn, Wahl and Gloor, 2008)."""
    if not norms.any():
        return norms
    totals = norms.sum(axis=0)
    corrected = norms - np.outer(totals, totals) / totals.sum() * len(totals) / (len(totals) - 1)
    np.fill_diagonal(corrected, 0)
    return corrected
