"""The coordinates in which the full-covariance models work, whatever the data's units."""

from typing import Any, NamedTuple

import numpy as np

from skdbn._codecs.base import MAX_VALUE
from skdbn._estimator.data import column_moments
from skdbn._mixtures.em import VARIANCE_FLOOR
from skdbn._runtime.blocks import dense, row_slices
from skdbn._runtime.limits import check_fits_in_memory

# The matrix, its eigenvectors, the whitener and the colorer.
_N_MATRICES = 4


def standardize(block: Any, mean: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Return z-scores, held where their squares stay finite."""
    return np.clip((dense(block) - mean) / scale, -MAX_VALUE, MAX_VALUE)


class Whitening(NamedTuple):
    """Maps rows to white coordinates on the subspace in which the training data vary.

    A model describes those coordinates. Across the subspace, in the flat directions, the
    standardised rows are Gaussian with the floor as their variance.
    """

    mean: np.ndarray  # (features,)
    scale: np.ndarray  # (features,)
    whitener: np.ndarray  # (features, rank), from standardised rows
    colorer: np.ndarray  # (rank, features), back to standardised rows
    log_jacobian: float
    n_floored: int

    @property
    def rank(self) -> int:
        return len(self.colorer)

    def whiten(self, block: Any) -> np.ndarray:
        return standardize(block, self.mean, self.scale) @ self.whitener

    def color(self, white: np.ndarray) -> np.ndarray:
        return white @ self.colorer * self.scale + self.mean

    def log_remainder(self, block: np.ndarray) -> np.ndarray | float:
        """Return what turns the log density of white coordinates into that of the rows."""
        n_flat = len(self.mean) - self.rank
        if not n_flat:
            return self.log_jacobian
        squares = np.square(self._flat_part(standardize(block, self.mean, self.scale))).sum(axis=1)
        log_volume = n_flat * np.log(2 * np.pi * VARIANCE_FLOOR)
        return self.log_jacobian - (squares / VARIANCE_FLOOR + log_volume) / 2

    def complete(self, white: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Turn drawn white coordinates into drawn rows."""
        rows = self.color(white)
        if self.rank < len(self.mean):
            rows += self._flat_part(rng.normal(0, VARIANCE_FLOOR**0.5, rows.shape)) * self.scale
        return rows

    def color_covariances(self, covariances: np.ndarray) -> np.ndarray:
        """Return covariances of white coordinates in the units of the rows."""
        n_features = len(self.mean)
        size = len(covariances) * n_features**2
        check_fits_in_memory(size, "The covariances", "Scoring and sampling work without them.")
        flat = VARIANCE_FLOOR * self._flat_part(np.eye(n_features))
        standard = self.colorer.T @ covariances @ self.colorer + flat
        return standard * np.outer(self.scale, self.scale)

    def _flat_part(self, standard: np.ndarray) -> np.ndarray:
        return standard - standard @ self.whitener @ self.colorer


def fit_whitening(X: Any, weight: np.ndarray | None) -> Whitening:
    """Whiten by the correlation matrix, which a change of units leaves as it is."""
    check_fits_in_memory(
        _N_MATRICES * min(X.shape) * X.shape[1],
        f"Whitening {X.shape[1]:,} features",
        "Reduce the features first, or use MoIG.",
    )
    mean, scale, _ = column_moments(X, weight)
    variances, axes = _principal_axes(X, weight, mean, scale)
    rank = int(np.sum(variances > VARIANCE_FLOOR))
    kept = slice(-max(rank, 1), None)  # a model needs a coordinate, even for constant data
    deviations = np.sqrt(np.maximum(variances[kept], VARIANCE_FLOOR))
    axes = axes[:, kept]
    rotation = _canonical_rotation(axes)
    whitener = axes / deviations @ rotation
    colorer = (axes * deviations @ rotation).T
    log_jacobian = -float(np.log(scale).sum() + np.log(deviations).sum())
    return Whitening(mean, scale, whitener, colorer, log_jacobian, len(mean) - rank)


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """Return the orthogonal factor of the polar decomposition."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _canonical_rotation(axes: np.ndarray) -> np.ndarray:
    """Return the rotation after which the axes' signs, and ties among them, no longer matter."""
    if axes.shape[0] == axes.shape[1]:
        return axes.T  # which makes the whitener the symmetric root
    reference = np.random.default_rng(0).standard_normal(axes.shape)  # fixed, in general position
    return nearest_rotation(axes.T @ reference)


def _principal_axes(
    X: Any, weight: np.ndarray | None, mean: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances of the standardised rows, rising, and their axes as columns."""
    total = X.shape[0] if weight is None else weight.sum()

    def weighted(rows: slice) -> np.ndarray:
        block = standardize(X[rows], mean, scale)
        return block if weight is None else block * np.sqrt(weight[rows, None])

    if X.shape[0] < X.shape[1]:
        _, values, axes = np.linalg.svd(weighted(slice(None)), full_matrices=False)
        return values[::-1] ** 2 / total, axes[::-1].T
    blocks = map(weighted, row_slices(*X.shape))
    variances, axes = np.linalg.eigh(sum(block.T @ block for block in blocks) / total)
    return variances, axes
