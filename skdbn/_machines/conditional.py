"""The visible units given the hidden ones: p(x | field) = exp(field . x + own_term(x)) / sum."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skdbn._units.binary_form import BinaryForm
from skdbn._units.gaps import Gaps
from skdbn._units.protocols import HasBinaryForm, Units, draw_under


class Conditional(Protocol):
    """What a directed layer of a deep belief net is, beside its weights."""

    @property
    def n_terms(self) -> float:
        """How many terms `log_sum` adds up: 1 if it has a closed form."""

    def own_term(self, visible: np.ndarray) -> np.ndarray | float:
        """Return the part of -E that is not linear in the visible states."""

    def log_sum(self, field: np.ndarray) -> np.ndarray:
        """Return the log normaliser exactly."""

    def estimate_log_sum(self, field: np.ndarray, streams: np.ndarray, n_steps: int) -> np.ndarray:
        """Return the log of an unbiased estimate of it: quick, or annealed over `n_steps`."""

    def summed_out(self, weights: np.ndarray, bias: np.ndarray) -> BinaryForm | None:
        """Return `log_sum(y @ weights + bias)` as a function of y, if it has that form."""

    def mean(self, field: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """Return each unit's mean, given that the others are at `visible`."""

    def draw(
        self, field: np.ndarray, streams: np.ndarray, n_sweeps: int, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw float32 states. Where no direct draw exists, take `n_sweeps` from `start`."""

    # For rows with gaps. Arrays have the shape (rows, chains, ...).

    def interaction(self, visible: np.ndarray) -> np.ndarray | float:
        """Return `own_term`, less the units' own `log_measure`."""

    def sweep_gaps(
        self, gaps: Gaps, field: np.ndarray, scale: float, visible: np.ndarray, streams: np.ndarray
    ) -> np.ndarray:
        """Move the gaps of `visible`, under `field` and `scale` times the `interaction`."""

    def local_field(
        self, field: np.ndarray, visible: np.ndarray, streams: np.ndarray
    ) -> np.ndarray:
        """Return a field under which independent units have, on average, the right means."""


@dataclass(frozen=True, eq=False)
class Independent:
    """Units that are not coupled to each other, for which everything is exact."""

    units: Units

    n_terms = 1

    def own_term(self, visible: np.ndarray) -> np.ndarray | float:
        return self.units.log_measure(visible)

    def log_sum(self, field: np.ndarray) -> np.ndarray:
        return self.units.log_partition(field)

    def estimate_log_sum(self, field: np.ndarray, streams: np.ndarray, n_steps: int) -> np.ndarray:
        return self.log_sum(field)

    def summed_out(self, weights: np.ndarray, bias: np.ndarray) -> BinaryForm | None:
        if isinstance(self.units, HasBinaryForm):
            return self.units.summed_out(weights, bias)
        return None

    def mean(self, field: np.ndarray, visible: np.ndarray) -> np.ndarray:
        return self.units.mean(field)

    def draw(
        self, field: np.ndarray, streams: np.ndarray, n_sweeps: int, start: np.ndarray | None = None
    ) -> np.ndarray:
        return draw_under(self.units, field, streams)

    def interaction(self, visible: np.ndarray) -> float:
        return 0.0

    def sweep_gaps(
        self, gaps: Gaps, field: np.ndarray, scale: float, visible: np.ndarray, streams: np.ndarray
    ) -> np.ndarray:
        return gaps.draw(field, streams)

    def local_field(
        self, field: np.ndarray, visible: np.ndarray, streams: np.ndarray
    ) -> np.ndarray:
        return field
