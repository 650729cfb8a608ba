"""Smooth distributions over the ordered cells of columns, fitted to counts.

    log p(cell) = offset(cell) + features(cell) . theta - log Z.

The offset is the cell's log width, so a value and its square give a Gaussian, and a normal score
and its square a skewed law. Cosines bend those. Each group of features has a Gaussian prior whose
variance follows the evidence (MacKay, 1992), so a column pays only for the groups that it needs.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from skdbn._data.cells import Cells
from skdbn._kernels.inverses import inverted

_N_COSINES = 8
N_SMOOTH_FEATURES = 4 + _N_COSINES
# The groups: the value, the normal score, the cosines, and single cells
_GROUP_SIZES = 2, 2, _N_COSINES
_FIRST_VARIANCES = np.array([100.0, 1.0, 0.1, 0.1])
# A group that the counts say nothing about falls back on these, which weigh as this many features.
_USUAL_VARIANCES = np.array([1.0, 0.003, 0.003, 0.001])
_USUAL_WEIGHT = 0.1
_LARGEST_VARIANCE = 1e6
_MOST_HALVINGS = 12
NO_CELL = -1e30  # the offset with which a column is padded to the length of others

# The deviations of `smooth_basis`, where a trend, a label and a lone value's own weight have 1
_BEND = 0.3
_WAVE = 0.7
_WAVE_LENGTH = 0.2  # as a share of the cells
_ROUGH = 0.15
_ENOUGH_ROWS = 3000  # for those. Fewer rows can show less detail.
_FARTHEST = 4  # deviations from the mean, beyond which a value's trend is flat


def normal_scores(counts: np.ndarray) -> np.ndarray:
    """Return the quantile of a standard Gaussian at the middle of each cell's rows."""
    return ndtri((np.cumsum(counts) - counts / 2) / counts.sum())


def standard_scores(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    centred = values - np.average(values, weights=counts)
    centred /= np.abs(centred).max() or 1
    return centred / (np.sqrt(np.average(np.square(centred), weights=counts)) or 1)


def smooth_basis(cells: Cells) -> np.ndarray:
    """Return B, largest first, such that B B' is a prior covariance of weights on the cells."""
    x, z = standard_scores(cells.means, cells.shares), normal_scores(cells.shares)
    x = np.clip(x, -_FARTHEST, _FARTHEST)
    ranks = np.linspace(0, 3**0.5 / _WAVE_LENGTH, cells.n_cells)
    distances = np.abs(ranks[:, None] - ranks)
    covariance = (np.outer(x, x) + np.outer(z, z)) / 2
    detail = _BEND**2 * np.outer(z**2 - 1, z**2 - 1) + _ROUGH**2 * np.eye(len(z))
    detail += _WAVE**2 * (1 + distances) * np.exp(-distances)  # Matérn's, of order 3/2
    covariance += detail * np.sqrt(min(cells.rows.sum() / _ENOUGH_ROWS, 1))
    covariance += np.diag(cells.is_single * cells.shares)
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances))[:, ::-1]


def shape_features(means: np.ndarray, counts: np.ndarray, singles: np.ndarray) -> np.ndarray:
    """Return the features of a column's cells. Those numbered `singles` each get their own."""
    x, z = standard_scores(means, counts), normal_scores(counts)
    waves = np.arange(1, _N_COSINES + 1)
    cosines = np.cos(np.pi * np.outer(np.arange(len(x)) + 0.5, waves) / len(x)) / np.sqrt(waves)
    return np.column_stack([x, x**2, z, z**2, cosines, np.arange(len(x))[:, None] == singles])


@dataclass(frozen=True, eq=False)
class Shapes:
    """For each of some columns, several distributions that share their prior."""

    offsets: np.ndarray  # (columns, cells)
    features: np.ndarray  # (columns, cells, features)
    theta: np.ndarray  # (columns, distributions, features)
    variances: np.ndarray  # (columns, groups)
    n_parameters: float = 0.0  # that the counts decide, in all

    @classmethod
    def flat(cls, offsets: np.ndarray, features: np.ndarray, n_distributions: int) -> "Shapes":
        n_columns, _, n_features = features.shape
        theta = np.zeros((n_columns, n_distributions, n_features))
        return cls(offsets, features, theta, np.tile(_FIRST_VARIANCES, (n_columns, 1)))

    def log_probabilities(self, theta: np.ndarray | None = None) -> np.ndarray:
        """Return an array of shape (columns, distributions, cells)."""
        theta = self.theta if theta is None else theta
        logits = self.offsets[:, None] + theta @ self.features.swapaxes(1, 2)
        logits -= logits.max(axis=2, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=2, keepdims=True))

    def fitted(self, counts: np.ndarray, n_steps: int) -> "Shapes":
        """Take Newton steps towards `counts`, of shape (columns, distributions, cells)."""
        shapes = self
        for _ in range(n_steps):
            shapes = shapes._step(counts)
        return shapes

    def _step(self, counts: np.ndarray) -> "Shapes":
        features = self.features
        sizes = [*_GROUP_SIZES, features.shape[2] - N_SMOOTH_FEATURES]
        precisions = np.repeat(1 / self.variances, sizes, axis=1)[:, None]

        def log_posterior(theta: np.ndarray, log_p: np.ndarray) -> np.ndarray:
            return np.sum(counts * log_p, axis=2) - np.sum(precisions * theta**2, axis=2) / 2

        log_p = self.log_probabilities()
        p = np.exp(log_p)
        expected = counts.sum(axis=2, keepdims=True) * p
        centred = features[:, None] - (p @ features)[:, :, None]
        hessians = (centred * expected[..., None]).swapaxes(2, 3) @ centred
        # The last term keeps huge counts from drowning the prior in rounding errors.
        diagonals = precisions + 1e-12 * hessians.diagonal(axis1=2, axis2=3)
        covariances = inverted(hessians + diagonals[..., None] * np.eye(features.shape[2]))[0]
        gradient = (counts - expected) @ features - precisions * self.theta
        step = (covariances @ gradient[..., None])[..., 0]

        before = log_posterior(self.theta, log_p)
        for _ in range(_MOST_HALVINGS):
            theta = self.theta + step
            is_worse = log_posterior(theta, self.log_probabilities(theta)) < before * (1 + 1e-9)
            if not is_worse.any():
                break
            step[is_worse] /= 2
        theta[is_worse] = self.theta[is_worse]

        decided = np.clip(1 - diagonals * covariances.diagonal(axis1=2, axis2=3), 0, 1)
        in_group = np.repeat(np.eye(len(sizes)), sizes, axis=0)
        squares = np.sum(theta**2, axis=1) @ in_group + _USUAL_WEIGHT * _USUAL_VARIANCES
        variances = squares / (decided.sum(axis=1) @ in_group + _USUAL_WEIGHT)
        variances = np.minimum(variances, _LARGEST_VARIANCE)
        return replace(self, theta=theta, variances=variances, n_parameters=float(decided.sum()))
