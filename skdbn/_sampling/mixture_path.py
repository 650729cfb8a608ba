"""The annealing path from a mixture (t = 0) to a machine (t = 1).

The base already has the data's clusters in about their shares, so no chain has to cross between
them. The component k is one more hidden unit, whose couplings fade as the machine's grow:

    p*_t(x, y) = exp(-t E(x, y)) sum_k weight_k (q(x | k) q(y | k))**(1 - t),

where the units' base measure is left out of E and q. Each component has hidden biases of its own:
shared ones would pull every cluster towards the middle on the way, and the outer ones would empty.
The hidden states y cannot then be summed out cheaply, so they are part of the chains' state.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skdbn._kernels.products import add_dots
from skdbn._machines.chains import Chains
from skdbn._machines.machine import Machine
from skdbn._machines.path import Path
from skdbn._mixtures.of_units import UnitMixture
from skdbn._units.protocols import draw_under


@dataclass(frozen=True, eq=False)
class MixturePath(Path):
    """The bases have one row for each component. The chains move by `advance` alone."""

    mixture: UnitMixture

    @classmethod
    def of(cls, machine: Machine, mixture: UnitMixture, n_flips: int = 0) -> "MixturePath":
        """Start each component's hidden units under the field of its mean."""
        hidden_base = machine.hidden_field(machine.visible.mean(mixture.fields)).astype(np.float32)
        return cls(machine, mixture.fields, hidden_base, mixture, n_flips=n_flips)

    @property
    def n_components(self) -> int:
        return len(self.mixture.fields)

    def for_chains(self, rows: slice) -> Path:
        return self

    def schedule(self, n_steps: int) -> np.ndarray:
        """Components merge only once (1 - t) times their distance is about a nat: slow down."""
        return 1 - (1 - super().schedule(n_steps)) ** 2

    @cached_property
    def log_base_sum(self) -> np.ndarray:
        return np.zeros(1)

    @cached_property
    def _hidden_mixture(self) -> UnitMixture:
        return replace(self.mixture, units=self.machine.hidden, fields=self.hidden_base)

    @cached_property
    def usual_hidden(self) -> np.ndarray:
        return np.exp(self.mixture.log_weights) @ (self.hidden_base > 0) > 1 / 2

    def _fits(self, visible: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """Return log q(x | k) + log q(y | k), as rows x components."""
        return self.mixture.log_likelihoods(visible) + self._hidden_mixture.log_likelihoods(hidden)

    def log_base_density(self, visible: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        return self.mixture.log_sum(self._fits(visible, hidden))

    def draw_base(self, streams: np.ndarray) -> np.ndarray:
        return draw_under(self.machine.visible, self.mixture.draw_fields(streams), streams)

    def start_hidden(self, visible: np.ndarray, t: float, streams: np.ndarray) -> np.ndarray:
        if t == 1:
            return self.machine.draw_hidden(visible, streams)
        labels = self.mixture.draw_labels(self.mixture.log_likelihoods(visible), 1.0, streams)
        return draw_under(self.machine.hidden, self.hidden_base[labels], streams)

    def advance(self, chains: Chains, old: float, new: float, total: np.ndarray) -> None:
        machine = self.machine
        visible_bias = new * machine.visible_bias[None]
        hidden_bias = new * machine.hidden_bias[None]
        if not old == new == 1:
            fits = self._fits(chains.visible, chains.hidden)
            total += self.mixture.log_sum((1 - new) * fits) - self.mixture.log_sum((1 - old) * fits)
            add_dots(chains.hidden, chains.up + machine.hidden_bias, new - old, total)
            chains.add_visible_terms(machine.visible_bias[None], new - old, total)
            labels = self.mixture.draw_labels(fits, 1 - new, chains.streams)
            visible_bias = ((1 - new) * self.visible_base + visible_bias)[labels]
            hidden_bias = ((1 - new) * self.hidden_base + hidden_bias)[labels]
        # A reverse run must retrace the forward one, and so moves the layers in the other order.
        if new >= old:
            chains.draw_hidden(new, hidden_bias)
        self._move_visible(chains, new, visible_bias, hidden_bias)
        if new < old:
            chains.draw_hidden(new, hidden_bias)
