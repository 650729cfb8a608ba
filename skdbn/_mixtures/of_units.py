"""A cheap mixture over a machine's visible states, which knows where the data's clusters are.

Each component is the machine's own units under a field of its own. So the mixture can propose jumps
between modes, and be the base of an annealing path.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skdbn._kernels.components import write_posterior
from skdbn._machines.coupling import Coupling
from skdbn._mixtures.starts import kmeans_plusplus
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import CACHED_ELEMENTS, row_slices
from skdbn._runtime.sums import log_sum
from skdbn._units.base import Units, draw_under
from skdbn._units.categorical import Categorical
from skdbn._units.gaps import FreeUnits, Gaps

MAX_CLUSTERED_ROWS = 4000
# More components than visible units would cost more than a Gibbs step, and gain little.
_COMPONENTS = 32, 256
_ROWS_PER_COMPONENT = 8
_EM_STEPS = 10
_SETTLED_ROWS = 0.05  # EM ends early once no component gains or loses this many
_FINE_PER_COARSE = 16
_PRIOR_ROWS = 0.2  # at the overall mean, in each component
# Real units have variance 1. On rows stretched by this, clusters that far apart stay apart in EM.
_STRETCH = 4
_LEAST_COUNT = 0.5  # a component with fewer rows is dropped
_LEAST_PREDICTED = 1.5  # left-out rows; any component may win a single one by chance
_LEAST_LOG_WEIGHT = -1e4  # as good as none, and within float32
_SHARP_ROWS = 1e5  # the means are smoothed already, so their fields need next to none


class Clusters(NamedTuple):
    means: np.ndarray  # components x states
    counts: np.ndarray  # rows in each


@dataclass(frozen=True, eq=False)
class UnitMixture:
    """q(x) = sum_k weight_k exp(fields[k] . x + log_measure(x) - log_partition(fields[k])).

    It is a `Proposal`. Given some rows, it has weights for each, and takes one state of each.
    """

    units: Units
    fields: np.ndarray  # float32
    log_weights: np.ndarray  # float32

    @classmethod
    def of(cls, units: Units, clusters: Clusters) -> "UnitMixture":
        fields = units.field_for_mean(clusters.means, _SHARP_ROWS)
        log_weights = np.log(clusters.counts / clusters.counts.sum())
        return cls(units, fields.astype(np.float32), log_weights.astype(np.float32))

    def joined(self, others: "UnitMixture", weights: np.ndarray) -> "UnitMixture":
        """Add the components of `others`, with these weights beside this mixture's 1."""
        log_weights = np.append(self.log_weights, np.log(weights)) - np.log1p(weights.sum())
        return UnitMixture(
            self.units, np.vstack([self.fields, others.fields]), log_weights.astype(np.float32)
        )

    def given(self, gaps: Gaps) -> "UnitMixture":
        """Return the mixture of the gaps, with the components' posterior as each row's weights."""
        fields = self.fields.astype(np.float64)
        fits = gaps.log_sums(fields)
        fits += self.log_weights - self.units.log_partition(fields)
        fits -= log_sum(fits)[:, None]
        log_weights = np.maximum(fits, _LEAST_LOG_WEIGHT)
        return UnitMixture(gaps.free, self.fields, log_weights.astype(np.float32))

    @cached_property
    def _labels(self) -> Categorical:
        """The component, as one unit."""
        return Categorical(np.array([len(self.fields)]))

    @cached_property
    def _coupling(self) -> Coupling:
        return Coupling(self.fields, self.units)

    @cached_property
    def log_partitions(self) -> np.ndarray:
        return self.units.log_partition(self.fields.astype(np.float64)).astype(np.float32)

    def log_likelihoods(self, states: np.ndarray) -> np.ndarray:
        """Return log q(x | k), less `log_measure`, as rows x components."""
        fits = self._coupling.up(states)
        fits -= self.log_partitions
        return fits

    def own_log_likelihoods(self, states: np.ndarray) -> np.ndarray:
        """Return log q(x_k | k), less `log_measure`, for one state of each component."""
        return np.einsum("ij,ij->i", states, self.fields) - self.log_partitions

    def log_prob(self, states: np.ndarray) -> np.ndarray:
        """Return log q(x), less `log_measure`."""
        return self.log_sum(self.log_likelihoods(states))

    def log_sum(self, fits: np.ndarray) -> np.ndarray:
        """Return the log of the weighted sum over components of exp(fits)."""
        return self._labels.log_partition(fits + self.log_weights)

    def draw_labels(self, streams: np.ndarray, states: np.ndarray | None = None) -> np.ndarray:
        """Draw a component for each stream: by the weights, or given the `states`."""
        field = self.log_weights
        if states is not None:
            field = field + self.log_likelihoods(states)
        return draw_under(self._labels, field, streams).argmax(axis=1)

    def sample(self, streams: np.ndarray) -> np.ndarray:
        return draw_under(self.units, self.fields.take(self.draw_labels(streams), 0), streams)

    def offer(self, states: np.ndarray, streams: np.ndarray) -> np.ndarray:
        """Draw new states, but let real units keep their offset from their component's mean.

        A cluster may be much wider than those units are. Gaps are simply drawn afresh.
        """
        fields = self.fields.take(self.draw_labels(streams), 0)
        offered = draw_under(self.units, fields, streams)
        is_real = self.units.is_unit_gaussian
        if isinstance(self.units, FreeUnits) or not is_real.any():
            return offered
        left = self.fields.take(self.draw_labels(streams, states), 0)
        return np.where(is_real, states - left + fields, offered)


def find_clusters(units: Units, states: np.ndarray, rng: np.random.Generator) -> Clusters:
    """Cluster the states at two grains, and keep the components that predict rows left out of them.

    Fine components find small, tight clusters. In a broad cluster they fit noise, and a coarse one
    is nearer to the machine.
    """
    n_fine = min(np.clip(units.width, *_COMPONENTS), len(states) // _ROWS_PER_COMPONENT)
    stretch = np.where(units.is_unit_gaussian, _STRETCH, 1).astype(np.float32)
    em = _EM(units, np.ascontiguousarray(states * stretch, np.float32))
    with single_threaded_blas():
        grains = [em.fit(max(int(size), 1), rng) for size in (n_fine, n_fine // _FINE_PER_COARSE)]
        fits = np.hstack([em.left_out_fits(grain) for grain in grains])
    means, counts = map(np.concatenate, zip(*grains, strict=True))
    for _ in range(_EM_STEPS):
        counts = _counts(_posterior(fits, np.log(counts, dtype=np.float32)))
    is_kept = (counts >= _LEAST_PREDICTED) | (counts == counts.max())
    return Clusters((means[is_kept] / stretch).astype(np.float32), counts[is_kept])


def refitted(clusters: Clusters, units: Units, states: np.ndarray) -> Clusters:
    """Return the clusters after one step of EM on these states."""
    return _EM(units, np.ascontiguousarray(states, np.float32)).step(clusters)


def _posterior(fits: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    shares = np.empty_like(fits)
    write_posterior(fits, log_weights, shares)
    return shares


def _counts(posterior: np.ndarray) -> np.ndarray:
    return (np.ones(len(posterior), np.float32) @ posterior).astype(float)  # `sum` is far slower


class _EM:
    def __init__(self, units: Units, points: np.ndarray) -> None:
        self.units = units
        self.points = points
        mean = points.mean(axis=0, dtype=float)
        self.overall = units.mean(units.field_for_mean(mean, len(points)))
        # Smoothing would only move the mean of a unit whose variance is fixed.
        self.prior_rows = _PRIOR_ROWS * ~units.is_unit_gaussian

    def fit(self, n_components: int, rng: np.random.Generator) -> Clusters:
        centres = kmeans_plusplus(self.points, n_components, rng)
        clusters = self._smoothed(centres, np.ones(n_components))
        for _ in range(_EM_STEPS):
            before, clusters = clusters.counts, self.step(clusters)
            if (
                len(before) == len(clusters.counts)
                and abs(clusters.counts - before).max() < _SETTLED_ROWS
            ):
                break
        return clusters

    def step(self, clusters: Clusters) -> Clusters:
        _, posterior = self._expect(clusters)
        counts = _counts(posterior)
        is_kept = ~(counts < _LEAST_COUNT)  # NaN is left for the check of divergence
        return self._smoothed((posterior.T @ self.points)[is_kept], counts[is_kept])

    def left_out_fits(self, clusters: Clusters) -> np.ndarray:
        """Return log q(x | k), with each row taken out of the component that fits it best."""
        fits, posterior = self._expect(clusters)
        posterior = posterior.astype(float)  # rounding would push the differences out of range
        sums, counts = posterior.T @ self.points, posterior.sum(axis=0)
        for rows in row_slices(len(fits), self.units.width, CACHED_ELEMENTS):
            best = posterior[rows].argmax(axis=1)
            shares = posterior[rows].max(axis=1, keepdims=True)
            others = sums[best] - shares * self.points[rows] + _PRIOR_ROWS * self.overall
            means = others / (counts[best, None] - shares + _PRIOR_ROWS)
            without = UnitMixture.of(self.units, Clusters(means, np.ones(len(means))))
            fits[rows][np.arange(len(best)), best] = without.own_log_likelihoods(self.points[rows])
        return fits

    def _expect(self, clusters: Clusters) -> tuple[np.ndarray, np.ndarray]:
        mixture = UnitMixture.of(self.units, clusters)
        fits = mixture.log_likelihoods(self.points)
        return fits, _posterior(fits, mixture.log_weights)

    def _smoothed(self, sums: np.ndarray, counts: np.ndarray) -> Clusters:
        means = (sums + self.prior_rows * self.overall) / (counts[:, None] + self.prior_rows)
        return Clusters(means, counts)
