"""What the layers that learn filters share. They train on whitened rows.

Their precisions have no limit. Instead the training rows get a little noise, which bounds the
density that they can learn, as `reg_covar` does in scikit-learn's mixtures.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space

from skdbn._codecs.linear import Whitener
from skdbn._estimator.data import column_moments, warn_floor, weighted_blocks
from skdbn._estimator.whitening import fit_whitening
from skdbn._mixtures.em import VARIANCE_FLOOR
from skdbn._runtime.rows import Rows

_WOKEN_VARIANCE = 100.0  # in floors, above which a flat direction has begun to vary
_NOTABLE_LOSS = 0.1  # nats per row that the noise costs; a direction at the floor makes it 1 / 2


@dataclass(frozen=True, eq=False)
class WhiteSpace:
    """A layer's whitening. Along the flat coordinates, the rows are constant but for the floor."""

    centre: np.ndarray
    unit: np.ndarray
    matrix: np.ndarray
    is_flat: np.ndarray

    @property
    def whitener(self) -> Whitener:
        return Whitener(self.centre, self.unit, self.matrix)

    @classmethod
    def of_rows(cls, X: Any, weight: np.ndarray | None) -> "WhiteSpace":
        """Give the flat directions the variance that the baselines give them."""
        white = fit_whitening(X, weight)
        n_varying = 0 if column_moments(X, weight)[2].all() else white.rank
        axes = np.linalg.qr(white.colorer.T)[0]
        matrix = np.hstack([white.whitener, null_space(axes.T) / np.sqrt(VARIANCE_FLOOR)])
        return cls(white.mean, white.scale, matrix, np.arange(len(matrix)) >= n_varying)

    @classmethod
    def of_filters(cls, filters: np.ndarray, centre: np.ndarray) -> "WhiteSpace":
        """Return the coordinates in which given filters are orthonormal."""
        lengths = np.linalg.norm(filters, axis=0)
        if not lengths.all() or np.linalg.matrix_rank(filters / lengths) < len(centre):
            raise ValueError(
                f"filters must span all {len(centre)} features, or the density has no integral."
            )
        matrix = np.linalg.qr(filters / lengths, mode="r").T
        return cls(centre, 1 / lengths, matrix, np.zeros(len(centre), bool))

    def woken_by(self, X: Any, weight: np.ndarray | None) -> "WhiteSpace":
        """Return the space in which flat directions that vary in these rows are white too."""
        if not self.is_flat.any():
            return self
        moments = 0
        for rows, shares in weighted_blocks(X, weight):
            flat = self.whitener.encode(rows)[:, self.is_flat]
            moments += flat.T * shares @ flat
        variances, axes = np.linalg.eigh(moments)
        has_woken = variances > max(_WOKEN_VARIANCE, np.finfo(np.float32).eps ** 2 * variances[-1])
        if not has_woken.any():
            return self
        matrix, is_flat = self.matrix.copy(), self.is_flat.copy()
        matrix[:, is_flat] = matrix[:, is_flat] @ axes / np.sqrt(np.where(has_woken, variances, 1))
        is_flat[self.is_flat] = ~has_woken
        return WhiteSpace(self.centre, self.unit, matrix, is_flat)

    def _noise(self, floor: float) -> np.ndarray:
        return np.where(self.is_flat, 1, floor).astype(np.float32)

    def smoothed(self, rows: Rows, floor: float, rng: np.random.Generator) -> Rows:
        """Return white rows with fresh noise of deviation `floor` at each reading."""
        noise = self._noise(floor)
        return rows.then(lambda block: block + noise * rng.standard_normal(block.shape, np.float32))

    def warn_if_floor_decides(
        self, filters: np.ndarray, precisions: np.ndarray, floor: float
    ) -> None:
        """`precisions` are the mean ones of the white `filters`' outputs, on the data."""
        loss = precisions @ np.square(filters * self._noise(floor)).sum(axis=1) / 2
        if n_flat := int(self.is_flat.sum()):
            warn_floor(f"the rows do not vary in {n_flat} of {len(self.is_flat)} directions")
        elif loss > _NOTABLE_LOSS:
            warn_floor(f"the model is as narrow as it may be, {floor:g} of the data's deviation")
