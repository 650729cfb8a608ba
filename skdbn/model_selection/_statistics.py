"""Means of cross-validated scores, with standard errors."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Design:
    """Which unit each test row belongs to, fold by fold.

    Units are independent of each other: the groups if there are any, and otherwise the rows. A
    splitter that tests a row several times does not make it several units.
    """

    units: list[np.ndarray]

    @property
    def weights(self) -> np.ndarray:
        """Each fold's share of the test rows."""
        sizes = np.array([len(fold) for fold in self.units])
        return sizes / sizes.sum()

    @property
    def noise_threshold(self) -> float:
        """The standard errors that chance explains: 2, or Student's equivalent for few units."""
        n_units = len(np.unique(np.concatenate(self.units)))
        return float(stats.t.ppf(stats.norm.cdf(2), max(n_units - 1, 1)))

    def mc_error(self, errors: list[float], *, same_model: bool) -> float:
        """Combine the folds' Monte Carlo errors. A model that is not refitted repeats its error."""
        return float(np.linalg.norm(self.weights * errors, 1 if same_model else 2))

    def std_error(self, values: list[np.ndarray], mc_error: float) -> float:
        """Return the standard error of the mean of all `values`, one array a fold.

        The spread over units misses the luck of each fit, which the spread over folds shows, so
        the larger of the two counts.
        """
        pooled = np.concatenate(values)
        if not np.isfinite(pooled).all():
            return np.inf
        over_units = np.hypot(_clustered_error(pooled, np.concatenate(self.units)), mc_error)
        if len(values) == 1:
            return float(over_units)
        folds = np.repeat(np.arange(len(values)), [len(fold) for fold in values])
        return float(max(over_units, _clustered_error(pooled, folds)))


def _clustered_error(values: np.ndarray, labels: np.ndarray) -> float:
    _, clusters = np.unique(labels, return_inverse=True)
    totals = np.bincount(clusters, values - values.mean())
    if len(totals) < 2:
        return np.inf
    # hypot, since an outlier's square could overflow
    return float(np.hypot.reduce(totals) * np.sqrt(len(totals) / (len(totals) - 1)) / len(values))
