"""The annealing path from independent units (t = 0) to a machine (t = 1).

The couplings grow as t, and both layers' biases move from the base's to the machine's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skdbn._kernels.logistic import add_softplus, softplus_sums
from skdbn._kernels.products import add_dots, row_dots
from skdbn._machines.base import Machine, smoothed_logit
from skdbn._machines.chains import Chains, draw_independent


@dataclass(frozen=True, eq=False)
class Path:
    """The bases are biases, with one row for all chains or one row for each."""

    machine: Machine
    visible_base: np.ndarray
    hidden_base: np.ndarray

    @classmethod
    def from_means(
        cls, machine: Machine, visible: np.ndarray, hidden: np.ndarray, n_rows: float
    ) -> "Path":
        """Start from independent units with these means, taken over `n_rows` states."""
        bases = machine.field_for_mean(visible, n_rows), smoothed_logit(hidden, n_rows)
        return cls(machine, *(np.atleast_2d(base).astype(np.float32) for base in bases))

    @classmethod
    def matched_to(cls, machine: Machine, states: np.ndarray) -> "Path":
        """Start from the independent units that best fit these visible states."""
        hidden = machine.hidden_mean(states).mean(axis=0)
        path = cls.from_means(machine, states.mean(axis=0), hidden, len(states))
        return cls(machine, path.visible_base, machine.base_sharpness * path.hidden_base)

    def for_chains(self, rows: slice) -> "Path":
        """Return the path of some of the chains."""
        if len(self.visible_base) == 1:
            return self
        return Path(self.machine, self.visible_base[rows], self.hidden_base[rows])

    @cached_property
    def log_base_sum(self) -> np.ndarray:
        """log Z at t = 0, for each row of the bases."""
        visible = self.machine.independent_log_sum(self.visible_base.astype(np.float64))
        return visible + softplus_sums(self.hidden_base.astype(np.float64), np.zeros(1))

    def log_base_density(self, visible: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """Return the base's joint log density, up to a term that all bases share."""
        fit = row_dots(visible, self.visible_base) + row_dots(hidden, self.hidden_base)
        return fit - self.log_base_sum

    def draw_base(self, streams: np.ndarray) -> np.ndarray:
        return draw_independent(self.machine, self.visible_base, streams)

    @cached_property
    def _visible_slope(self) -> np.ndarray:
        return self.machine.visible_bias - self.visible_base

    @cached_property
    def _hidden_slope(self) -> np.ndarray:
        return self.machine.hidden_bias - self.hidden_base

    @cached_property
    def _bend(self) -> np.ndarray | None:
        return self.machine.path_bend(self.visible_base, self.hidden_base)

    def hidden_bias(self, t: float) -> np.ndarray:
        bias = self.hidden_base + t * self._hidden_slope
        return bias if self._bend is None else bias + (t * t - t) * self._bend

    def add_log_ratio(self, chains: Chains, old: float, new: float, total: np.ndarray) -> None:
        """Add the log ratio of the chains' unnormalised densities at `new` and at `old`."""
        add_softplus(chains.up, new, self.hidden_bias(new), 1.0, total)
        add_softplus(chains.up, old, self.hidden_bias(old), -1.0, total)
        add_dots(chains.visible, self._visible_slope, new - old, total)
        if chains.self_field is not None:
            add_dots(chains.visible, chains.self_field, (new - old) / 2, total)

    def step(self, chains: Chains, t: float) -> None:
        """Take a Gibbs step that leaves the distribution at t unchanged."""
        chains.draw_hidden(t, self.hidden_bias(t))
        chains.draw_visible(t, self.visible_base + t * self._visible_slope)
