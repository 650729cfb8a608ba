"""Weighted means of cross-validated scores, with cluster-robust standard errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from skdbn._runtime.rows import effective_count

_NOISE_ERRORS = 2  # chance explains a gap of this many standard errors, about 95% of the time


@dataclass(frozen=True, eq=False)
class Design:
    """The test rows of each fold, and how much independent evidence they are.

    Units are independent of each other: the groups if there are any, and otherwise each copy of a
    row. A splitter that tests a row several times does not make it several units.
    """

    tests: list[np.ndarray]  # row numbers, of rows that have weight
    groups: np.ndarray | None
    weight: np.ndarray | None

    @property
    def fold_shares(self) -> np.ndarray:
        """Each fold's share of the tested weight."""
        return np.bincount(self._folds, self._shares)

    @property
    def noise_threshold(self) -> float:
        """The standard errors that chance explains: 2, or Student's equivalent for few units."""
        _, copies = self._units
        return float(stats.t.ppf(stats.norm.cdf(_NOISE_ERRORS), max(copies.sum() - 1, 1)))

    def mc_error(self, errors: list[float], *, same_model: bool) -> float:
        """Combine the folds' Monte Carlo errors. A model that is not refitted repeats its error."""
        parts = self.fold_shares * errors
        return float(parts.sum() if same_model else np.linalg.norm(parts))

    def std_error(self, values: list[np.ndarray], mc_error: float) -> float:
        """Return the standard error of the mean of all `values`, one array a fold.

        The spread over units misses the luck of each fit, which the spread over folds shows, so
        the larger of the two counts.
        """
        pooled = np.concatenate(values)
        if not np.isfinite(pooled).all():
            return np.inf
        residuals = self._shares * (pooled - self._shares @ pooled)
        over_units = float(np.hypot(_clustered_error(residuals, *self._units), mc_error))
        if len(values) == 1:
            return over_units
        return max(over_units, _clustered_error(residuals, self._folds, np.ones(len(values))))

    # One entry for each tested row of each fold.

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.concatenate(self.tests)

    @cached_property
    def _folds(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.tests)), [len(test) for test in self.tests])

    @cached_property
    def _shares(self) -> np.ndarray:
        weight = np.ones(len(self._rows)) if self.weight is None else self.weight[self._rows]
        return weight / weight.sum()

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's cluster, which is a row or a group, and the units in each cluster."""
        labels = self._rows if self.groups is None else self.groups[self._rows]
        distinct, clusters = np.unique(labels, return_inverse=True)
        if self.groups is not None or self.weight is None:
            return clusters, np.ones(len(distinct))
        weight = self.weight[distinct]
        return clusters, weight / weight.sum() * effective_count(weight)


def _clustered_error(residuals: np.ndarray, clusters: np.ndarray, copies: np.ndarray) -> float:
    """Return sqrt(n / (n - 1) * sum of the squared totals of n units).

    A cluster that is k copies of a unit holds k totals, each a k-th of its own.
    """
    n_units = copies.sum()
    if n_units <= 1:
        return np.inf
    totals = np.bincount(clusters, residuals) / np.sqrt(copies)
    length = np.hypot.reduce(np.abs(totals))  # an outlier's square could overflow
    return float(length * np.sqrt(n_units / (n_units - 1)))
