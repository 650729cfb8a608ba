"""The restricted Boltzmann machine (Smolensky, 1986), with units of any type."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skdbn._machines.conditional import Independent
from skdbn._machines.machine import Chains, Machine, Side
from skdbn._units.base import Units, draw_under
from skdbn._units.hidden import HIDDEN_UNITS


@dataclass(eq=False)
class Bipartite(Machine):
    """No two visible units are coupled, so either layer can be summed out."""

    @classmethod
    def of(
        cls,
        visible: Units,
        weights: np.ndarray,
        visible_bias: np.ndarray,
        hidden_bias: np.ndarray,
        *,
        kind: str = "bernoulli",
    ) -> "Bipartite":
        """Return the machine with hidden units of this kind."""
        return cls(visible, HIDDEN_UNITS[kind](len(weights)), weights, visible_bias, hidden_bias)

    @classmethod
    def blank(cls, visible: Units, n_hidden: int, kind: str = "bernoulli") -> "Bipartite":
        """Return the machine whose parameters are all zero."""
        weights = np.zeros((n_hidden, visible.width))
        return cls.of(visible, weights, np.zeros(visible.width), np.zeros(n_hidden), kind=kind)

    @cached_property
    def conditional(self) -> Independent:
        return Independent(self.visible)

    def chains(self, visible: np.ndarray, streams: np.ndarray) -> Chains:
        return Chains(self, visible, streams)

    def part(self, units: slice) -> "Bipartite":
        weights = self.weights[units]
        hidden = replace(self.hidden, width=len(weights))  # type: ignore[type-var]
        no_bias = np.zeros_like(self.visible_bias)
        return Bipartite(self.visible, hidden, weights, no_bias, self.hidden_bias[units])

    def log_hidden_marginal(self, hidden: np.ndarray) -> np.ndarray:
        """Return log sum_x exp(-E(x, y))."""
        own = self.hidden.log_measure(hidden) + hidden @ self.hidden_bias
        return own + self.visible.log_partition(self.visible_field(hidden))

    def sides(self) -> list[Side]:
        def draw_visible(hidden: np.ndarray, streams: np.ndarray) -> np.ndarray:
            return draw_under(self.visible, self.visible_field(hidden), streams)

        return [*super().sides(), Side(self.hidden, self.log_hidden_marginal, draw_visible)]
