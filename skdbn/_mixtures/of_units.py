"""A cheap mixture over a machine's visible states, which knows where the data's clusters are.

Each component is the machine's own units under a field of its own. So the mixture can propose jumps
between modes, and be the base of an annealing path.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skdbn._kernels.random import draw_uniforms
from skdbn._mixtures.starts import kmeans_plusplus
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.products import product
from skdbn._units.categorical import Categorical
from skdbn._units.protocols import Units

MAX_CLUSTERED_ROWS = 4000
# More components than visible units would cost more than a Gibbs step, and gain little.
_COMPONENTS = 32, 128
_ROWS_PER_COMPONENT = 8
_EM_STEPS = 10
_PRIOR_ROWS = 1.0
# Real units have variance 1. On rows stretched by this, clusters that far apart stay apart in EM.
_STRETCH = 4
_LEAST_COUNT = 0.5  # a component with fewer rows is dropped
_NEGLIGIBLE_LOGIT = -40  # smaller shares would be slow denormals in the product
_SHARP_ROWS = 1e5  # the means are smoothed already, so their fields need next to none


class Clusters(NamedTuple):
    means: np.ndarray  # components x states
    counts: np.ndarray  # rows in each


@dataclass(frozen=True, eq=False)
class UnitMixture:
    """q(x) = sum_k weight_k exp(fields[k] . x + log_measure(x) - log_partition(fields[k]))."""

    units: Units
    fields: np.ndarray  # float32
    log_weights: np.ndarray  # float32

    @classmethod
    def of(cls, units: Units, clusters: Clusters) -> "UnitMixture":
        fields = units.field_for_mean(clusters.means, _SHARP_ROWS)
        log_weights = np.log(clusters.counts / clusters.counts.sum())
        return cls(units, fields.astype(np.float32), log_weights.astype(np.float32))

    @cached_property
    def labels(self) -> Categorical:
        """The component, as one unit."""
        return Categorical(np.array([len(self.fields)]))

    @cached_property
    def _upward(self) -> np.ndarray:
        return self.fields.T.copy()

    @cached_property
    def _log_partitions(self) -> np.ndarray:
        return self.units.log_partition(self.fields.astype(np.float64)).astype(np.float32)

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.cumsum(np.exp(self.log_weights, dtype=np.float64))[:-1]

    def log_likelihoods(self, states: np.ndarray) -> np.ndarray:
        """Return log q(x | k), less `log_measure`, as rows x components."""
        fits = product(states, self._upward)
        fits -= self._log_partitions
        return fits

    def log_density(self, states: np.ndarray) -> np.ndarray:
        """Return log q(x), less `log_measure`."""
        return self.log_sum(self.log_likelihoods(states))

    def log_sum(self, fits: np.ndarray) -> np.ndarray:
        """Return the log of the weighted sum over components of exp(fits)."""
        return self.labels.log_partition(fits + self.log_weights)

    def draw_labels(self, fits: np.ndarray, scale: float, streams: np.ndarray) -> np.ndarray:
        """Draw a component for each row, given `scale` times its `log_likelihoods`."""
        one_hot = np.empty_like(fits)
        self.labels.draw(fits, scale, self.log_weights[None], streams, one_hot)
        return one_hot.argmax(axis=1)

    def draw_fields(self, streams: np.ndarray) -> np.ndarray:
        """Return the fields of a component for each stream, drawn by their weights."""
        return self.fields[np.searchsorted(self._edges, draw_uniforms(streams, 1)[:, 0])]


def find_clusters(units: Units, states: np.ndarray, rng: np.random.Generator) -> Clusters:
    """Fit the components by a few EM steps. Each gets one more row, at the overall mean."""
    n_components = int(np.clip(units.width, *_COMPONENTS))
    n_components = max(1, min(n_components, len(states) // _ROWS_PER_COMPONENT))
    stretch = np.where(units.is_unbounded, _STRETCH, 1).astype(np.float32)
    points = np.ascontiguousarray(states * stretch, np.float32)
    overall = units.mean(units.field_for_mean(points.mean(axis=0, dtype=float), len(points)))
    prior_rows = _PRIOR_ROWS * ~units.is_unbounded  # smoothing would only move a real mean

    def smoothed(sums: np.ndarray, counts: np.ndarray) -> Clusters:
        return Clusters((sums + prior_rows * overall) / (counts[:, None] + prior_rows), counts)

    with single_threaded_blas():
        clusters = smoothed(kmeans_plusplus(points, n_components, rng), np.ones(n_components))
        for _ in range(_EM_STEPS):
            mixture = UnitMixture.of(units, clusters)
            logits = mixture.log_likelihoods(points) + mixture.log_weights
            logits -= logits.max(axis=1, keepdims=True)
            posterior = np.exp(np.maximum(logits, _NEGLIGIBLE_LOGIT))
            posterior /= posterior.sum(axis=1, keepdims=True)
            posterior = posterior[:, posterior.sum(axis=0) >= _LEAST_COUNT]
            clusters = smoothed(posterior.T @ points, posterior.sum(axis=0, dtype=float))
    return Clusters((clusters.means / stretch).astype(np.float32), clusters.counts)
