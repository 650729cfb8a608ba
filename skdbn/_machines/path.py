"""The annealing path from independent units (t = 0) to a machine (t = 1).

The couplings grow as t, and both layers' biases move from the base's to the machine's. The hidden
units are summed out of every weight, as in Salakhutdinov and Murray (2008).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from skdbn._kernels.products import row_dots
from skdbn._machines.chains import Chains
from skdbn._machines.flips import flip_hidden
from skdbn._machines.machine import Machine
from skdbn._units.protocols import draw_under

# Heavy tails of real values are states with many rare hidden units on. The chains reach them from a
# base that has only this share of the data's hidden logits.
_SHARPNESS_UNDER_REAL_UNITS = 0.5


@dataclass(frozen=True, eq=False)
class Path:
    """The bases are biases, with one row for all chains or one row for each."""

    machine: Machine
    visible_base: np.ndarray
    hidden_base: np.ndarray
    n_flips: int = field(default=0, kw_only=True)  # tries of `flip_hidden` in each step

    @classmethod
    def from_means(
        cls, machine: Machine, visible: np.ndarray, hidden: np.ndarray, n_rows: float
    ) -> "Path":
        """Start from independent units with these means, taken over `n_rows` states."""
        visible_base = machine.visible.field_for_mean(np.atleast_2d(visible), n_rows)
        hidden_base = machine.hidden.field_for_mean(np.atleast_2d(hidden), n_rows)
        return cls(machine, visible_base.astype(np.float32), hidden_base.astype(np.float32))

    @classmethod
    def matched_to(cls, machine: Machine, states: np.ndarray) -> "Path":
        """Start from about the independent units that best fit these visible states."""
        hidden = machine.hidden_mean(states).mean(axis=0)
        path = cls.from_means(machine, states.mean(axis=0), hidden, len(states))
        sharpness = 1 - (1 - _SHARPNESS_UNDER_REAL_UNITS) * path._real_share
        return replace(path, hidden_base=sharpness * path.hidden_base)

    @property
    def n_components(self) -> int:
        """How many sets of independent units the base of one chain mixes."""
        return 1

    def for_chains(self, rows: slice) -> "Path":
        """Return the path of some of the chains."""
        if len(self.visible_base) == 1:
            return self
        return replace(
            self, visible_base=self.visible_base[rows], hidden_base=self.hidden_base[rows]
        )

    def schedule(self, n_steps: int) -> np.ndarray:
        """Return the values of t to take, before a run has shown where steps are needed."""
        return np.linspace(0, 1, n_steps + 1)

    @cached_property
    def usual_hidden(self) -> np.ndarray:
        return self.hidden_base > 0

    @cached_property
    def log_base_sum(self) -> np.ndarray:
        """log Z at t = 0, for each row of the bases."""
        visible = self.machine.visible.log_partition(self.visible_base.astype(np.float64))
        return visible + self.machine.hidden.log_partition(self.hidden_base.astype(np.float64))

    def log_base_density(self, visible: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """Return the base's joint log density, up to a term that all bases share."""
        fit = row_dots(visible, self.visible_base) + row_dots(hidden, self.hidden_base)
        return fit - self.log_base_sum

    def draw_base(self, streams: np.ndarray) -> np.ndarray:
        return draw_under(self.machine.visible, self.visible_base, streams)

    def start_hidden(self, visible: np.ndarray, t: float, streams: np.ndarray) -> np.ndarray:
        """Return hidden states for `visible` at an end of the path, if `walk` reads any."""
        return np.empty((len(visible), 0), np.float32)

    @cached_property
    def _visible_slope(self) -> np.ndarray:
        return self.machine.visible_bias - self.visible_base

    @cached_property
    def _hidden_slope(self) -> np.ndarray:
        return self.machine.hidden_bias - self.hidden_base

    @cached_property
    def _real_share(self) -> np.ndarray:
        """The share of each hidden unit's squared weights that lead to real-valued units."""
        is_real = self.machine.visible.is_unit_gaussian
        if is_real.all() or not is_real.any():
            return np.full(self.machine.n_hidden, is_real.mean(), np.float32)
        squares = np.square(self.machine.weights, dtype=np.float64) + np.finfo(float).tiny
        return (squares @ is_real / squares.sum(axis=1)).astype(np.float32)

    @cached_property
    def _curvature(self) -> np.ndarray | None:
        """The part of the hidden bias that grows as t**2 rather than t, if any.

        Summing over real x couples the hidden units by t**2. A bias that grew as t would outrun
        the coupling that balances it, and hold strong units off until the last steps.
        """
        if not self._real_share.any():
            return None
        at_mean = self.machine.hidden_field(self.machine.visible.mean(self.visible_base))
        return self._real_share * (at_mean - self.hidden_base)

    def _visible_bias(self, t: float) -> np.ndarray:
        return self.visible_base + t * self._visible_slope

    def _hidden_bias(self, t: float) -> np.ndarray:
        bias = self.hidden_base + t * self._hidden_slope
        return bias if self._curvature is None else bias + (t * t - t) * self._curvature

    def add_log_ratio(self, chains: Chains, old: float, new: float, total: np.ndarray) -> None:
        """Add the log ratio of the chains' unnormalised densities at `new` and at `old`."""
        hidden = self.machine.hidden
        hidden.add_log_partition(chains.up, new, self._hidden_bias(new), 1.0, total)
        hidden.add_log_partition(chains.up, old, self._hidden_bias(old), -1.0, total)
        chains.add_visible_terms(self._visible_slope, new - old, total)

    def step(self, chains: Chains, t: float) -> None:
        """Take a reversible step that leaves the distribution at t unchanged."""
        hidden_bias = self._hidden_bias(t)
        chains.draw_hidden(t, hidden_bias)
        self._move_visible(chains, t, self._visible_bias(t), hidden_bias)

    def _move_visible(
        self, chains: Chains, t: float, visible_bias: np.ndarray, hidden_bias: np.ndarray
    ) -> None:
        if self.n_flips:
            flip_hidden(chains, self.n_flips, t, visible_bias, hidden_bias, self.usual_hidden)
        chains.draw_visible(t, visible_bias)

    def walk(self, chains: Chains, schedule: list[float], totals: list[np.ndarray]) -> None:
        """Do `add_log_ratio` and then `step` for each value of t after the first.

        Each step adds to its own entry of `totals`.
        """
        reweigh_and_draw = self.machine.hidden.reweigh_and_draw
        bias = self._hidden_bias(schedule[0])
        for (old, new), total in zip(pairwise(schedule), totals, strict=True):
            old_bias, bias = bias, self._hidden_bias(new)
            chains.add_visible_terms(self._visible_slope, new - old, total)
            reweigh_and_draw(
                chains.up, old, old_bias, new, bias, chains.streams, chains.hidden, total
            )
            self._move_visible(chains, new, self._visible_bias(new), bias)
