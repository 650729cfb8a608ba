"""Turn a table with labels or gaps into the plain numbers that a network reads."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdbn._data.checks import check_rows, unchecked_names
from skdbn._data.readable import ReadableColumns
from skdbn._data.schema import Schema
from skdbn._data.summaries import column_moments
from skdbn._data.table_schema import TableSchema, schema_type
from skdbn._runtime.blocks import dense_blocks, map_rows
from skdbn._runtime.gaps import has_gaps
from skdbn._runtime.records import Record

_MOST_LABELS = 100  # of a column, which each get a feature: the commonest
_NO_END = 1e300
_MOST_TENTS = 8  # of a column
_ROWS_PER_TENT = 250


@dataclass(frozen=True, eq=False)
class InputFeatures(Record):
    """The numeric columns, their tents, a flag for each label, and one for each column with gaps.

    A tent is 1 at a knot of its column and 0 at the next ones; the last stays at 1. Sigmoid units
    are slow to learn the steps and heaps that a table's numbers have, and tents spare them that.
    A gap takes its features' means in training. An unseen or rare label sets no flag.
    """

    numeric: np.ndarray  # columns
    tents: np.ndarray  # (4, tents): a column, and where in it the tent starts, peaks and ends
    labels: np.ndarray  # (2, flags): a column, and a code in it
    holed: np.ndarray  # columns
    means: np.ndarray  # of all features but the last kind

    @classmethod
    def of_numbers(cls, values: Any, *, flags_gaps: bool) -> "InputFeatures":
        is_holed = np.zeros(values.shape[1], bool)
        for block in dense_blocks(values) if flags_gaps and has_gaps(values) else ():
            is_holed |= np.isnan(block).any(axis=0)
        nothing = np.empty((4, 0)), np.empty((2, 0), int)
        means = column_moments(values, None)[0]
        return cls(np.arange(len(means)), *nothing, np.flatnonzero(is_holed), means)

    @classmethod
    def of_table(cls, values: np.ndarray, n_labels: np.ndarray) -> "InputFeatures":
        """`values` are rows of numbers and codes, and `n_labels` is 0 for a numeric column."""
        tents, labels = [np.empty((4, 0))], [np.empty((2, 0), int)]
        for k, column in enumerate(values.T):
            seen = column[~np.isnan(column)]
            if n_labels[k]:
                counts = np.bincount(seen.astype(np.intp))
                common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LABELS])
                labels.append(np.array([np.full(len(common), k), common]))
            elif len(knots := _knots(seen)) > 2:
                ends = np.append(knots[2:], _NO_END)
                tents.append(np.array([np.full(len(ends), k), knots[:-1], knots[1:], ends]))
        holed = np.flatnonzero(np.isnan(values).any(axis=0))
        numeric = np.flatnonzero(n_labels == 0)
        features = cls(numeric, np.hstack(tents), np.hstack(labels), holed, np.empty(0))
        blocks = map(features.with_gaps, dense_blocks(values, features.width))
        n_seen = np.sum(~np.isnan(values), axis=0)[features.columns]
        return replace(features, means=sum(np.nansum(own, axis=0) for own in blocks) / n_seen)

    @property
    def columns(self) -> np.ndarray:
        return np.concatenate([self.numeric, self.tents[0], self.labels[0]]).astype(np.intp)

    @property
    def width(self) -> int:
        return len(self.columns) + len(self.holed)

    def is_plain(self, n_columns: int) -> bool:
        """Tell whether the features are just these columns."""
        return self.width == len(self.numeric) == n_columns

    def with_gaps(self, rows: np.ndarray) -> np.ndarray:
        features = rows[:, self.columns]
        first, last = len(self.numeric), len(self.numeric) + self.tents.shape[1]
        _, low, peak, high = self.tents
        numbers = np.clip(features[:, first:last], low, high)
        rising, falling = (numbers - low) / (peak - low), 1 - (numbers - peak) / (high - peak)
        features[:, first:last] = np.minimum(rising, falling)
        codes = features[:, last:]
        features[:, last:] = np.where(np.isnan(codes), np.nan, codes == self.labels[1])
        return features

    def of_block(self, rows: np.ndarray) -> np.ndarray:
        features = self.with_gaps(rows)
        filled = np.where(np.isnan(features), self.means, features)
        return np.hstack([filled, np.isnan(rows[:, self.holed])])

    def of_rows(self, values: Any) -> Any:
        """Plain numbers without gaps are their own features, and are not copied."""
        if self.is_plain(values.shape[1]) and not has_gaps(values):
            return values
        return map_rows(self.of_block, values, self.width)


def _knots(values: np.ndarray) -> np.ndarray:
    """Return quantiles, under which a heap counts as the root of its rows and so gets few."""
    distinct, counts = np.unique(values, return_counts=True)
    ranks = np.cumsum(np.sqrt(counts))
    n_tents = min(_MOST_TENTS, len(values) // _ROWS_PER_TENT)
    return np.unique(distinct[np.searchsorted(ranks, np.linspace(0, ranks[-1], n_tents + 1))])


def read_features(
    estimator: Any, X: Any, *, numbers_only: bool = False
) -> tuple[Schema, InputFeatures, Any]:
    """Learn how to read rows, and return these rows' features too."""
    if not numbers_only and schema_type(estimator, X) is TableSchema:
        table, batch = ReadableColumns.learn(estimator, X)
        features = InputFeatures.of_table(batch.values, table.n_labels)
        return table, features, features.of_rows(batch.values)
    values = check_rows(estimator, X, reset=True)
    features = InputFeatures.of_numbers(values, flags_gaps=not numbers_only)
    return Schema(values.shape[1], names=unchecked_names(X)), features, features.of_rows(values)
