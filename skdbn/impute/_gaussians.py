"""Mixtures of Gaussians as fillers of gaps. They follow a line more closely than cells can.

They take a few steps of EM under a fixed prior. `MoG` would choose that by cross-validation, at ten
times the cost, and here the hidden cells judge the result anyway.
"""

from dataclasses import dataclass

import numpy as np

from skdbn._mixtures.em import are_crowded, run_em
from skdbn._mixtures.gaussian import Gaussians, start_from_labels
from skdbn._mixtures.ridge import Ridge, WithRidge
from skdbn._mixtures.starts import kmeans
from skdbn._runtime.blocks import BLOCK_ELEMENTS, row_slices
from skdbn._runtime.records import Record
from skdbn._runtime.rows import Rows
from skdbn._units.slices import Slices

_TOLERANCE = 5e-3  # nats a row
_THIN_VARIANCE = 3e-3  # of standardised columns, along a direction that is taken for a relation


@dataclass(frozen=True, eq=False)
class GaussianFiller(Record):
    """The fields are those of `Gaussians`. Rows are standardised."""

    weights: np.ndarray
    means: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        rough: np.ndarray,
        weight: np.ndarray | None,
        n_components: int,
        n_steps: int,
        prior_rows: float,
        floors: np.ndarray | None,
        rng: np.random.Generator,
    ) -> "GaussianFiller":
        """Fit `rows` with gaps, starting from the `rough` fills. `floors` are least variances."""
        start = start_from_labels(rough, kmeans(rough, n_components, rng), n_components)
        identity = np.eye(rows.shape[1])
        ridge = Ridge(prior_rows, identity, identity, None if floors is None else np.diag(floors))
        order = np.argsort(np.isnan(rows).sum(axis=1), kind="stable")
        slices = Rows.of(rows, weight).only(order).then(Slices.of_gaps)
        blocks = slices.in_blocks(max(1, BLOCK_ELEMENTS // _width(rows, n_components) // 4))
        own = run_em(WithRidge(start, ridge), blocks, n_steps, _TOLERANCE).model.mixture
        is_kept = are_crowded(own.weights * len(rows))
        return cls(
            *(values[is_kept] for values in (own.weights, own.means, own.axes, own.variances))
        )

    def filled(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Return the rows with means in their gaps, or with draws if there is an `rng`."""
        mixture = Gaussians(self.weights, self.means, self.axes, self.variances, True, 0.0)
        filled = rows.copy()
        counts = np.isnan(rows).sum(axis=1)
        index = np.argsort(counts, kind="stable")[np.sum(counts == 0) :]
        for part in row_slices(len(index), 4 * _width(rows, len(self.weights))):
            slices = Slices.of_gaps(rows[index[part]])
            if rng:
                filled[index[part]] = mixture.conditional_draws(slices, 1, rng)[:, 0]
            else:
                filled[index[part]] = mixture.conditional_mean(slices)
        return filled


@dataclass(frozen=True, eq=False)
class Relations(Record):
    """Sums of standardised columns that hardly vary, such as parts less their total."""

    slopes: np.ndarray  # (relations, columns)
    levels: np.ndarray  # (relations,)
    variances: np.ndarray

    @classmethod
    def of(cls, gaussian: GaussianFiller) -> "Relations":
        is_thin = gaussian.variances[0] < _THIN_VARIANCE
        slopes = gaussian.axes[0].T[is_thin]
        return cls(slopes, slopes @ gaussian.means[0], gaussian.variances[0, is_thin])

    def obeyed(
        self, rows: np.ndarray, is_gap: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Move the fills the shortest way to where the relations hold, within their noise."""
        misfits = self.levels - rows @ self.slopes.T
        if rng:
            misfits += np.sqrt(self.variances) * rng.standard_normal(misfits.shape)
        moved = rows.copy()
        for part in row_slices(len(rows), self.slopes.size):
            slopes = self.slopes * is_gap[part, None]
            spreads = slopes @ self.slopes.T + np.diag(self.variances)
            moved[part] += (np.linalg.solve(spreads, misfits[part, :, None]) * slopes).sum(axis=1)
        return moved


def _width(rows: np.ndarray, n_components: int) -> int:
    return n_components * rows.shape[1] * (1 + int(np.isnan(rows).sum(axis=1).max()))
