"""Lateral couplings among units of several types: Gaussian ones first, then one-hot, then binary.

No two Gaussian units are coupled, so Z is finite. Such a machine is never a directed layer.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skdbn._kernels.products import row_dots
from skdbn._kernels.sweeps import BINARY, GAUSSIAN, HELD, ONE_HOT, mixed_sweep
from skdbn._machines.ising import HELD_OFF, Ising
from skdbn._machines.lateral import Lateral
from skdbn._machines.machine import Side
from skdbn._runtime.products import pair_sums, product
from skdbn._units.categorical import Categorical
from skdbn._units.gaps import Gaps
from skdbn._units.gaussian import Gaussian
from skdbn._units.protocols import Units, draw_under
from skdbn._units.side_by_side import groups_of, listable


def kinds_and_sizes(units: Units) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit's kind, and how many numbers of a state it takes."""
    kinds: list[int] = []
    sizes: list[int] = []
    for group in groups_of(units):
        if isinstance(group, Categorical):
            kinds += [ONE_HOT] * len(group.sizes)
            sizes += group.sizes.tolist()
        else:
            kinds += [GAUSSIAN if isinstance(group, Gaussian) else BINARY] * group.width
            sizes += [1] * group.width
    return np.array(kinds), np.array(sizes)


def allowed_links(units: Units) -> np.ndarray:
    """Tell which numbers of a state may be linked within a layer: those of two discrete units."""
    kinds, sizes = kinds_and_sizes(units)
    owners = np.arange(len(sizes)).repeat(sizes)
    is_discrete = kinds[owners] != GAUSSIAN
    return (owners[:, None] != owners) & is_discrete & is_discrete[:, None]


@dataclass(frozen=True, eq=False)
class MixedIsing(Ising):
    units: Units

    @property
    def n_terms(self) -> float:
        return math.inf

    @cached_property
    def _kinds_and_edges(self) -> tuple[np.ndarray, np.ndarray]:
        kinds, sizes = kinds_and_sizes(self.units)
        return kinds, np.append(0, sizes.cumsum())

    def own_term(self, visible: np.ndarray) -> np.ndarray:
        return self.interaction(visible) + self.units.log_measure(visible)

    def mean(self, field: np.ndarray, visible: np.ndarray) -> np.ndarray:
        return self.units.mean(field + product(visible, self.lateral))

    def sweep(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        visible: np.ndarray,
        pull: np.ndarray,
    ) -> None:
        layout = self._kinds_and_edges
        mixed_sweep(drive, scale, bias, self.lateral, *layout, streams, visible, pull)

    def sweep_gaps(
        self, gaps: Gaps, field: np.ndarray, scale: float, visible: np.ndarray, streams: np.ndarray
    ) -> np.ndarray:
        """Draw the real gaps together. Then sweep, with every label but an observed one barred."""
        is_real = self.units.is_unit_gaussian
        if is_real.any():
            drawn = gaps.draw(field + scale * (visible @ self.lateral), streams)
            visible = np.where(is_real, drawn, visible)
        is_barred = ~gaps.is_free & (visible == 0)
        parts = np.where(is_barred, HELD_OFF, field), visible, visible @ self.lateral
        bias, states, pull = (np.array(a.reshape(streams.size, -1), "f4", order="C") for a in parts)
        kinds, edges = self._kinds_and_edges
        kinds = np.where(kinds == GAUSSIAN, HELD, kinds)
        lateral = np.ascontiguousarray(self.lateral, np.float32)
        no_drive = np.zeros_like(bias)
        mixed_sweep(no_drive, scale, bias, lateral, kinds, edges, streams.reshape(-1), states, pull)
        return np.where(gaps.is_free & ~is_real, states.reshape(field.shape), visible)


@dataclass(eq=False)
class MixedLateral(Lateral):
    """All its units count as visible."""

    @cached_property
    def conditional(self) -> MixedIsing:
        return MixedIsing(self.lateral, self.visible)

    def sides(self) -> list[Side]:
        """Given the discrete units, the Gaussian ones are independent."""
        real, *others = groups_of(self.visible)
        if not isinstance(real, Gaussian):
            return super().sides()
        n_real = real.width

        def real_field(states: np.ndarray) -> np.ndarray:
            return self.visible_bias[:n_real] + states @ self.lateral[n_real:, :n_real]

        def log_marginal(states: np.ndarray) -> np.ndarray:
            own = row_dots(states, self.visible_bias[n_real:])
            own += pair_sums(states, self.lateral[n_real:, n_real:])
            return own + real.log_partition(real_field(states))

        def draw_visible(states: np.ndarray, streams: np.ndarray) -> np.ndarray:
            return np.hstack([draw_under(real, real_field(states), streams), states])

        return [Side(listable(others), log_marginal, draw_visible)]
