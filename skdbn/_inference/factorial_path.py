"""The annealing path from independent units (t = 0) to a machine (t = 1).

The couplings grow as t, and both layers' biases move from the base's to the machine's. The hidden
units are summed out of every weight, as in Salakhutdinov and Murray (2008).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skdbn._inference.path import Path, Walk
from skdbn._kernels.random import as_rows
from skdbn._machines.machine import Chains, Machine
from skdbn._units.base import draw_under

# Heavy tails of real values are states with many rare hidden units on. The chains reach them from a
# base that has only this share of the data's hidden logits.
_SHARPNESS_UNDER_REAL_UNITS = 0.5


def real_shares(machine: Machine) -> np.ndarray:
    """Return the share of each hidden unit's squared weights that lead to real-valued units."""
    is_real = machine.visible.is_unit_gaussian
    if is_real.all() or not is_real.any():
        return np.full(machine.n_hidden, is_real.mean(), np.float32)
    squares = np.square(machine.weights, dtype=np.float64) + np.finfo(float).tiny
    return (squares @ is_real / squares.sum(axis=1)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class FactorialPath(Path):
    """The bases have one row for all chains, one for each, or the shape of conditioned biases."""

    @classmethod
    def from_means(
        cls, machine: Machine, visible: np.ndarray, hidden: np.ndarray, n_rows: float
    ) -> "FactorialPath":
        """Start from independent units with these means, taken over `n_rows` states."""
        visible_base = machine.visible.field_for_mean(np.atleast_2d(visible), n_rows)
        hidden_base = machine.hidden.field_for_mean(np.atleast_2d(hidden), n_rows)
        return cls(
            machine, machine.without_impossible(visible_base), hidden_base.astype(np.float32)
        )

    @classmethod
    def matched_to(cls, machine: Machine, states: np.ndarray) -> "FactorialPath":
        """Start from about the independent units that best fit these visible states."""
        hidden = machine.hidden_mean(states).mean(axis=0)
        path = cls.from_means(machine, states.mean(axis=0), hidden, len(states))
        sharpness = 1 - (1 - _SHARPNESS_UNDER_REAL_UNITS) * real_shares(machine)
        return replace(path, hidden_base=sharpness * path.hidden_base)

    def walk(self, chains: Chains) -> Walk:
        return _FactorialWalk(self, chains)

    def schedule(self, n_steps: int) -> np.ndarray:
        return np.linspace(0, 1, n_steps + 1)

    def draw_base(self, streams: np.ndarray) -> np.ndarray:
        return draw_under(
            self.machine.visible, self.visible_base, streams, self.machine.weights.dtype
        )

    @cached_property
    def log_base_sum(self) -> np.ndarray:
        visible = self.machine.visible.log_partition(self.visible_base.astype(np.float64))
        return visible + self.machine.hidden.log_partition(self.hidden_base.astype(np.float64))

    def for_chains(self, chains: slice) -> Path:
        if len(self.visible_base) == 1:
            return self
        return replace(
            self, visible_base=self.visible_base[chains], hidden_base=self.hidden_base[chains]
        )

    def visible_bias(self, t: float) -> np.ndarray:
        return as_rows(self.visible_base) + t * self.visible_slope

    @cached_property
    def visible_slope(self) -> np.ndarray:
        return as_rows(self.machine.visible_bias - self.visible_base)

    def hidden_bias(self, t: float) -> np.ndarray:
        base, slope, curvature = self._hidden_terms
        return base + t * slope if curvature is None else base + t * (slope + (t - 1) * curvature)

    @cached_property
    def _hidden_terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The hidden bias at t = 0, its rise, and any part of that which grows as t**2.

        Summing over real x couples the hidden units by t**2. A bias that grew as t would outrun
        the coupling that balances it, and hold strong units off until the last steps.
        """
        machine = self.machine
        base, slope = as_rows(self.hidden_base), as_rows(machine.hidden_bias - self.hidden_base)
        share = real_shares(machine)
        if not share.any():
            return base, slope, None
        at_mean = machine.hidden_field(machine.visible.mean(self.visible_base))
        return base, slope, share * as_rows(at_mean - self.hidden_base).astype(base.dtype)

    # For tempering, whose chains each stay at one value of t

    def log_density(self, chains: Chains, t: float) -> np.ndarray:
        """Return log p*_t of the chains' visible states, less a term that no t changes."""
        total = self.machine.hidden.log_partition(t * chains.up + self.hidden_bias(t))
        chains.add_visible_terms(self.visible_slope, t, total)
        return total

    def step(self, chains: Chains, t: float) -> None:
        """Take a reversible step that leaves p_t as it is."""
        hidden_bias = self.hidden_bias(t)
        chains.draw_hidden(t, hidden_bias)
        self.move_visible(chains, t, self.visible_bias(t), hidden_bias)


class _FactorialWalk:
    def __init__(self, path: FactorialPath, chains: Chains) -> None:
        self.path = path
        self.chains = chains
        self._hidden_bias: np.ndarray | None = None  # at the latest t

    def reweigh(self, old: float, new: float, log_weights: np.ndarray) -> None:
        path, chains = self.path, self.chains
        before = path.hidden_bias(old) if self._hidden_bias is None else self._hidden_bias
        self._hidden_bias = after = path.hidden_bias(new)
        chains.add_visible_terms(path.visible_slope, new - old, log_weights)
        path.machine.hidden.reweigh_and_draw(
            chains.up, old, before, new, after, chains.streams, chains.hidden, log_weights
        )

    def move(self, old: float, new: float) -> None:
        assert self._hidden_bias is not None
        self.path.move_visible(self.chains, new, self.path.visible_bias(new), self._hidden_bias)
