"""Visible units that are coupled in pairs: p(x | field) ~ exp(field . x + x'Lx / 2).

L is symmetric, and zero within each unit. No two Gaussian units are coupled, so the sum is finite.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from skdbn._kernels.lateral import lateral_sweep, sequential_weights
from skdbn._kernels.logistic import activate
from skdbn._kernels.products import row_dots
from skdbn._kernels.random import as_rows
from skdbn._kernels.sweeps import BINARY, GAUSSIAN, ONE_HOT, mean_field_sweep, mixed_sweep
from skdbn._machines.conditional import Conditional
from skdbn._machines.coupling import product
from skdbn._runtime.sums import log_mean, log_sum_products
from skdbn._units.base import Units, count_states, list_states
from skdbn._units.binary import Binary
from skdbn._units.categorical import Categorical
from skdbn._units.gaps import FreeUnits
from skdbn._units.gaussian import Gaussian
from skdbn._units.side_by_side import groups_of

# A normaliser is estimated for every importance sample of a deep belief net, so it uses a rough
# mean field and few draws.
_PROPOSAL_UPDATES = 3
_PROPOSAL_DAMPING = 0.4
_PROPOSAL_DRAWS = 8


@dataclass(frozen=True, eq=False)
class Pairwise(Conditional):
    lateral: np.ndarray  # L

    @property
    def n_terms(self) -> float:
        return count_states(self.units)

    @property
    def pairs(self) -> np.ndarray:
        return self.lateral

    def lateral_term(self, visible: np.ndarray) -> np.ndarray:
        return row_dots(visible, product(visible, self.lateral)) / 2

    def local_field(self, field: np.ndarray, visible: np.ndarray) -> np.ndarray:
        return field + visible @ self.lateral

    def log_sum(self, field: np.ndarray) -> np.ndarray:
        states = list_states(self.units)
        return log_sum_products(field, states, np.asarray(self.measure_and_lateral(states)))

    def draw(
        self, field: np.ndarray, streams: np.ndarray, n_sweeps: int, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Without a `start`, the first half of the sweeps anneals from uniform units."""
        visible = np.zeros_like(field) if start is None else start.copy()
        scales = np.minimum(1, np.linspace(0, 2, n_sweeps)) if start is None else np.ones(n_sweeps)
        pull = visible @ self.lateral
        no_bias = np.zeros_like(field[:1])
        for scale in scales.tolist():
            self.sweep(field, scale, no_bias, streams, visible, pull)
        return visible

    @abstractmethod
    def sweep(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        visible: np.ndarray,
        pull: np.ndarray,
    ) -> None:
        """Draw each unit once, reversibly. `pull` is `visible @ lateral`, and stays so."""


def pairwise_units(units: Units, lateral: np.ndarray) -> Pairwise:
    return (Ising if isinstance(units, Binary) else MixedIsing)(units, lateral)


class Ising(Pairwise):
    """Binary units."""

    def sweep(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        visible: np.ndarray,
        pull: np.ndarray,
    ) -> None:
        lateral_sweep(drive, scale, bias, self.lateral, streams, visible, pull)

    def updated_mean(self, field: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Update the units one by one, which never lowers the variational bound."""
        new = np.array(mean, float, order="C")
        fields = np.ascontiguousarray(np.broadcast_to(field, new.shape), float)
        mean_field_sweep(as_rows(fields), self.lateral.astype(float, copy=False), as_rows(new))
        return new

    def mean_field(
        self, field: np.ndarray, start: np.ndarray, n_updates: int, damping: float
    ) -> np.ndarray:
        """Approximate the mean by damped parallel updates from `start` (Theis et al., 2011)."""
        mean = start.copy()
        target = np.empty_like(field)
        for _ in range(n_updates):
            activate(as_rows(mean @ self.lateral), as_rows(field), as_rows(target))
            mean -= target
            mean *= damping
            mean += target
        return mean

    def rough_mean(self, field: np.ndarray) -> np.ndarray:
        return self.mean_field(field, expit(field), _PROPOSAL_UPDATES, _PROPOSAL_DAMPING)

    def quick_log_sum(self, field: np.ndarray, streams: np.ndarray) -> np.ndarray:
        """Return the log of an unbiased estimate of the normaliser, by sequential sampling."""
        mean = self.rough_mean(field)
        pull = mean @ self.lateral
        log_weights = np.empty((streams.size, _PROPOSAL_DRAWS))
        logits = as_rows(field + pull)
        sequential_weights(logits, as_rows(mean), self.lateral, streams.reshape(-1), log_weights)
        return log_mean(log_weights).reshape(field.shape[:-1]) - row_dots(mean, pull) / 2


class MixedIsing(Pairwise):
    """Gaussian, one-hot and binary units, of which each row may leave only some free."""

    n_terms = math.inf

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each unit's kind, the places where they start, those to sweep, and those drawn before."""
        units = self.units
        whole = units.whole if isinstance(units, FreeUnits) else units
        kinds, sizes = _kinds_and_sizes(whole)
        is_swept = np.ones((1, units.width), bool)
        together = np.empty(0, np.intp)
        if isinstance(units, FreeUnits):  # a row's gaps may tie its real units to each other
            is_swept = units.is_free & ~whole.is_unit_gaussian
            together = np.flatnonzero(whole.is_unit_gaussian)
        return kinds, np.append(0, sizes.cumsum()), is_swept, together

    def sweep(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        visible: np.ndarray,
        pull: np.ndarray,
    ) -> None:
        kinds, edges, is_swept, together = self._layout
        if len(together):
            drawn = np.empty_like(visible)
            self.units.draw(drive + pull, scale, bias, streams, drawn)
            change = drawn[:, together] - visible[:, together]
            visible[:, together] = drawn[:, together]
            pull += (change[:, None] @ self.lateral[together])[:, 0]  # each chain rounds alone
        if isinstance(self.units, FreeUnits):
            bias = self.units.with_evidence(bias)
        mixed_sweep(
            drive, scale, bias, self.lateral, kinds, edges, is_swept, streams, visible, pull
        )


def _kinds_and_sizes(units: Units) -> tuple[np.ndarray, np.ndarray]:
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
    kinds, sizes = _kinds_and_sizes(units)
    owners = np.arange(len(sizes)).repeat(sizes)
    is_discrete = kinds[owners] != GAUSSIAN
    return (owners[:, None] != owners) & is_discrete & is_discrete[:, None]
