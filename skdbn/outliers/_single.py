"""A detector made of one density model that the user chose."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdbn._data.frames import split_columns, take_rows, with_gaps
from skdbn._estimator.draw import seeded_clone
from skdbn._estimator.floors import ignoring_variance_floor
from skdbn._estimator.wrappers import unwrap
from skdbn._runtime.records import Record
from skdbn.likelihood.estimate import log_likelihood
from skdbn.model_selection._layout import takes_gaps
from skdbn.outliers._ensemble import far_fence, typical

_TYPICAL_ROWS = 200


@dataclass(frozen=True, eq=False)
class SingleModel(Record):
    """Its methods take an `unframed` table."""

    estimator: Any
    typical_cells: np.ndarray | None = None  # as a `Member`'s, if the model takes gaps

    def scores(self, table: Any) -> np.ndarray:
        scores = log_likelihood(self.estimator, table).per_sample
        return scores if self.typical_cells is None else scores + _gaps(table) @ self.typical_cells

    def cell_scores(self, table: Any) -> np.ndarray:
        if self.typical_cells is None:
            raise TypeError(
                f"score_cells needs a model that sums out gaps, and {self.estimator!r} does not."
            )
        whole = log_likelihood(self.estimator, table).per_sample
        cells = np.empty(table.shape)
        for k in range(table.shape[1]):
            is_hidden = np.broadcast_to(np.arange(table.shape[1]) == k, table.shape)
            rest = log_likelihood(self.estimator, with_gaps(table, is_hidden)).per_sample
            cells[:, k] = whole - rest
        return np.where(_gaps(table), np.nan, cells - self.typical_cells)


def fit_single(
    estimator: Any, table: Any, trimmed_share: float, rng: np.random.Generator
) -> tuple[SingleModel, float]:
    """Fit to all rows but the least likely, and return the model with the `far_fence`.

    Each half of the rows is judged by a model of the other half.
    """
    order = rng.permutation(len(table))

    def fitted(index: np.ndarray) -> SingleModel:
        with ignoring_variance_floor():
            model = SingleModel(seeded_clone(estimator, rng).fit(take_rows(table, index), None))
        if not takes_gaps(estimator):
            return model
        model = replace(model, typical_cells=np.zeros(table.shape[1]))
        cells = model.cell_scores(take_rows(table, index[:_TYPICAL_ROWS]))
        return replace(model, typical_cells=typical(cells))

    n_trimmed = int(trimmed_share * len(order))
    if not n_trimmed or unwrap(estimator).is_frozen:
        model = fitted(order)
        return model, far_fence(model.scores(table))
    first, second = np.array_split(order, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as of labels that one half lacks
        scores = [
            fitted(a).scores(take_rows(table, b)) for a, b in ((second, first), (first, second))
        ]
    kept = order[np.sort(np.argsort(np.concatenate(scores))[n_trimmed:])]
    return fitted(kept), far_fence(np.concatenate(scores))


def _gaps(table: Any) -> np.ndarray:
    return np.column_stack([column.gaps() for column in split_columns(table)])
