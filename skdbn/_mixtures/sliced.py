"""Gaussian components, each restricted to the slice on which a row with gaps lies.

There a component is again a Gaussian: the missing cells' conditional. EM takes its mean in place of
the row, and adds its covariance to the second moments (Ghahramani and Jordan, 1994).
"""

import numpy as np

from skdbn._kernels.inverses import inverted
from skdbn._units.slices import Slices


class SlicedGaussians:
    """Arrays have the shape (components, rows, ...). `roots` take deviations to z-scores."""

    def __init__(self, means: np.ndarray, roots: np.ndarray, slices: Slices) -> None:
        self.slices = slices
        n_rows, width, n_gaps = slices.basis.shape
        self._directions = slices.basis.swapaxes(1, 2).reshape(-1, width)
        scores = ((slices.origin - means[:, None]) @ roots)[..., None, :]
        slopes = (self._directions @ roots).reshape(len(means), n_rows, n_gaps, width)
        precisions = slopes @ slopes.swapaxes(2, 3) + slices.padding
        self.covariances, log_determinants = inverted(precisions)
        shifts = -(scores @ slopes.swapaxes(2, 3)) @ self.covariances
        self.means = slices.points(shifts)[..., 0, :]
        # From the conditional mean to the component's, squared, in the component's own metric
        self.distances = np.square(scores + shifts @ slopes).sum(axis=(2, 3))
        # The log of the integral over the slice, relative to the peak there
        self.log_widths = (slices.n_free * np.log(2 * np.pi) - log_determinants) / 2

    def moments(self, of_means: np.ndarray, of_covariances: np.ndarray) -> np.ndarray:
        """Return each component's weighted sum of second moments, of the rows and a last 1."""
        spreads = (self.covariances * of_covariances[..., None, None]) @ self.slices.basis.swapaxes(
            1, 2
        )
        within = self._directions.T @ spreads.reshape(len(spreads), *self._directions.shape)
        means = np.pad(self.means, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        moments = (means * of_means[..., None]).swapaxes(1, 2) @ means
        moments[:, :-1, :-1] += within
        return moments

    def draw(
        self, labels: np.ndarray, rng: np.random.Generator, stretch: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Return a point for each label, of shape (rows, draws), with its deviation stretched."""
        rows = np.arange(len(labels))[:, None]
        roots = np.linalg.cholesky(self.covariances)[labels, rows]
        u = (roots @ rng.standard_normal((*roots.shape[:-1], 1)))[..., 0]
        return self.means[labels, rows] + stretch * (u @ self.slices.basis.swapaxes(1, 2))
