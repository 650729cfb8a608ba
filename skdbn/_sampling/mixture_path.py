"""The annealing path from a mixture (t = 0) to a machine (t = 1).

The base already has the data's clusters in about their shares, so no chain has to cross between
them. The component k is one more hidden unit, whose couplings fade as the machine's grow:

    p*_t(x) = (the plain path from visible biases of zero) * sum_k weight_k q(x | k)**(1 - t),

where q(x | k) leaves out the units' base measure. Some steps are jumps by the same mixture.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from skdbn._kernels.products import row_dots
from skdbn._machines.chains import Chains
from skdbn._machines.path import Path
from skdbn._mixtures.of_units import UnitMixture
from skdbn._sampling.jumps import jump
from skdbn._units.protocols import draw_under

_STEPS_PER_JUMP = 3


@dataclass(frozen=True, eq=False)
class MixturePath(Path):
    mixture: UnitMixture

    @classmethod
    def replacing(cls, path: Path, mixture: UnitMixture) -> "MixturePath":
        """Return `path` with the mixture in place of its independent visible units."""
        no_bias = np.zeros_like(path.visible_base)
        return cls(path.machine, no_bias, path.hidden_base, mixture, n_flips=path.n_flips)

    @property
    def n_components(self) -> int:
        return len(self.mixture.fields)

    @cached_property
    def log_base_sum(self) -> np.ndarray:
        return self.machine.hidden.log_partition(self.hidden_base.astype(np.float64))

    @cached_property
    def _curvature(self) -> None:
        """It is taken about one mean, and would draw the clusters on one side of that together."""

    def log_base_density(self, visible: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        fit = self.mixture.log_density(visible) + row_dots(hidden, self.hidden_base)
        return fit - self.log_base_sum

    def draw_base(self, streams: np.ndarray) -> np.ndarray:
        return draw_under(self.machine.visible, self.mixture.draw_fields(streams), streams)

    def add_log_ratio(self, chains: Chains, old: float, new: float, total: np.ndarray) -> None:
        self._add_log_ratio(chains, self.mixture.log_likelihoods(chains.visible), old, new, total)

    def step(self, chains: Chains, t: float) -> None:
        self.advance(chains, t, t, np.empty(0))

    def advance(self, chains: Chains, old: float, new: float, total: np.ndarray) -> None:
        visible_bias = new * self.machine.visible_bias[None]
        if old == new == 1:
            self._step_under(chains, new, visible_bias)
            return
        fits = self.mixture.log_likelihoods(chains.visible)
        if new != old:
            self._add_log_ratio(chains, fits, old, new, total)
        if _jumps_at(new):
            jump(chains, self.mixture, partial(self._log_density, new))
            return
        labels = self.mixture.draw_labels(fits, 1 - new, chains.streams)
        self._step_under(chains, new, ((1 - new) * self.mixture.fields + visible_bias)[labels])

    def _add_log_ratio(
        self, chains: Chains, fits: np.ndarray, old: float, new: float, total: np.ndarray
    ) -> None:
        total += self._log_density(new, chains, fits) - self._log_density(old, chains, fits)

    def _log_density(self, t: float, chains: Chains, fits: np.ndarray) -> np.ndarray:
        """Return log p*_t, less the units' `log_measure`."""
        total = self.mixture.log_sum((1 - t) * fits)
        self.machine.hidden.add_log_partition(chains.up, t, self._hidden_bias(t), 1.0, total)
        chains.add_visible_terms(self._visible_slope, t, total)
        return total


def _jumps_at(t: float) -> bool:
    """The digits of t decide, so that a reverse run takes the same steps as the forward one."""
    return zlib.crc32(np.float32(t).tobytes()) % _STEPS_PER_JUMP == 0
