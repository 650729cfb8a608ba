"""Binary units that are coupled to each other: p(x | field) ~ exp(field . x + x'Lx / 2)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skdbn._kernels.lateral import lateral_sweep, sequential_weights
from skdbn._kernels.logistic import activate
from skdbn._kernels.products import add_dots, row_dots
from skdbn._runtime.products import pair_sums, product
from skdbn._runtime.sums import log_mean, log_sum_products
from skdbn._units.binary import Binary
from skdbn._units.gaps import Gaps, MaskedUnits
from skdbn._units.protocols import list_states

# The quick estimate of the normaliser is made for every importance sample of a deep belief net, so
# it uses a rough mean field and few draws. An audit corrects it afterwards.
_PROPOSAL_UPDATES = 3
_PROPOSAL_DAMPING = 0.4
_PROPOSAL_DRAWS = 8

HELD_OFF = -1e30  # a bias


@dataclass(frozen=True, eq=False)
class Ising:
    lateral: np.ndarray  # L: symmetric, and zero on the diagonal

    @property
    def _units(self) -> Binary:
        return Binary(len(self.lateral))

    @property
    def n_terms(self) -> float:
        return self._units.n_states()

    def own_term(self, visible: np.ndarray) -> np.ndarray:
        return self.interaction(visible)

    def log_sum(self, field: np.ndarray) -> np.ndarray:
        states = list_states(self._units)
        return log_sum_products(field, states, self.own_term(states))

    def estimate_log_sum(self, field: np.ndarray, streams: np.ndarray, n_steps: int) -> np.ndarray:
        """Both estimates sample from about the mean-field approximation."""
        width = len(self.lateral)
        mean = self.mean_field(field, expit(field), _PROPOSAL_UPDATES, _PROPOSAL_DAMPING)
        pull = product(mean, self.lateral).reshape(-1, width)
        logits = field.reshape(-1, width) + pull
        if n_steps:
            return self._annealed_sum(logits, pull, streams, n_steps).reshape(field.shape[:-1])
        mean = mean.reshape(-1, width)
        log_weights = np.empty((len(logits), _PROPOSAL_DRAWS))
        sequential_weights(logits, mean, self.lateral, streams, log_weights)
        return (log_mean(log_weights) - row_dots(mean, pull) / 2).reshape(field.shape[:-1])

    def _annealed_sum(
        self, logits: np.ndarray, pull: np.ndarray, streams: np.ndarray, n_steps: int
    ) -> np.ndarray:
        """Anneal from independent `logits`, trading their mean-field `pull` for the couplings."""
        total = self._units.log_partition(logits)
        release = -pull
        visible, lateral_field = np.zeros((2, *logits.shape), np.float32)
        for step in range(n_steps):
            t = step / n_steps
            lateral_sweep(release, t, logits, self.lateral, streams, visible, lateral_field)
            add_dots(visible, lateral_field, 1 / (2 * n_steps), total)
            add_dots(visible, release, 1 / n_steps, total)
        return total

    def summed_out(self, weights: np.ndarray, bias: np.ndarray) -> None:
        """The sum has no closed form."""

    def mean(self, field: np.ndarray, visible: np.ndarray) -> np.ndarray:
        return expit(field + product(visible, self.lateral))

    def mean_field(
        self, field: np.ndarray, start: np.ndarray, n_updates: int, damping: float
    ) -> np.ndarray:
        """Approximate the mean by damped parallel updates from `start` (Theis et al., 2011)."""
        flat = (-1, len(self.lateral))
        mean = start.copy()
        target = np.empty_like(field)
        for _ in range(n_updates):
            pull = product(mean, self.lateral)
            activate(pull.reshape(flat), field.reshape(flat), target.reshape(flat))
            mean -= target
            mean *= damping
            mean += target
        return mean

    def draw(
        self, field: np.ndarray, streams: np.ndarray, n_sweeps: int, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Without a `start`, the first half of the sweeps anneals from uniform units."""
        visible = np.zeros_like(field) if start is None else start.copy()
        scales = np.minimum(1, np.linspace(0, 2, n_sweeps)) if start is None else np.ones(n_sweeps)
        lateral_field = product(visible, self.lateral)
        no_bias = np.zeros_like(field[:1])
        for scale in scales.tolist():
            self.sweep(field, scale, no_bias, streams, visible, lateral_field)
        return visible

    def sweep(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        visible: np.ndarray,
        pull: np.ndarray,
    ) -> None:
        """Draw each float32 unit once, reversibly. `pull` is `visible @ lateral`, and stays so."""
        lateral_sweep(drive, scale, bias, self.lateral, streams, visible, pull)

    def interaction(self, visible: np.ndarray) -> np.ndarray:
        return pair_sums(visible, self.lateral)

    def sweep_gaps(
        self, gaps: Gaps, field: np.ndarray, scale: float, visible: np.ndarray, streams: np.ndarray
    ) -> np.ndarray:
        """The observed units, which may be probabilities, act as a field and are held off."""
        assert isinstance(gaps, MaskedUnits)
        free = visible * gaps.is_gap
        bias = np.where(gaps.is_gap, field + scale * (gaps.known @ self.lateral), HELD_OFF)
        bias, states, pull = (
            np.ascontiguousarray(values.reshape(streams.size, -1), np.float32)
            for values in (bias, free, free @ self.lateral)
        )
        lateral = np.ascontiguousarray(self.lateral, np.float32)
        lateral_sweep(np.zeros_like(bias), scale, bias, lateral, streams.reshape(-1), states, pull)
        return states.reshape(field.shape) + gaps.known

    def local_field(
        self, field: np.ndarray, visible: np.ndarray, streams: np.ndarray
    ) -> np.ndarray:
        return field + visible @ self.lateral
