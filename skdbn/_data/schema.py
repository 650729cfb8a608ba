"""The one way in and out: from a user's array, sparse matrix or frame to a `Batch`, and back.

`estimator` is the model that the user called. scikit-learn keeps the columns' number and names on
it, its tags say whether it takes gaps and sparse rows, and messages name it.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from skdbn._data.checks import (
    check_each_column_is_observed,
    check_names,
    check_rows,
    feature_names,
    gaps_unmasked,
    unchecked_names,
    warn_if_not_probabilities,
)
from skdbn._data.column_types import ColumnType, Numbers
from skdbn._data.columns import joined_columns, label_array
from skdbn._data.frame_types import filled_frame, filled_narwhals_frame
from skdbn._data.frames import is_frame, split_columns, stays_a_frame, unframed
from skdbn._data.summaries import other_pair
from skdbn._data.weights import informative_rows
from skdbn._runtime.blocks import dense, map_rows
from skdbn._runtime.records import Record
from skdbn._runtime.rows import Rows


@dataclass(frozen=True, eq=False)
class Batch:
    """Checked rows of numbers and of labels' codes, with a NaN in each gap."""

    values: Any  # (rows, columns): an array of any numeric type, or a CSR matrix
    weight: np.ndarray | None = None  # how many copies each row counts as; None is one
    log_share: np.ndarray | float = 0.0  # of the values' probability, that the user's row gets

    @property
    def n_rows(self) -> int:
        """How many rows these stand for."""
        return len(Rows.of(self.values, self.weight))


@dataclass(frozen=True, eq=False)
class Schema(Record):
    """Columns of numbers. They are neither copied nor made dense."""

    n_features: int
    names: list[Any] | None = field(default=None, kw_only=True)  # as from `unchecked_names`
    pair: tuple[float, float] | None = field(default=None, kw_only=True)  # in place of 0 and 1

    is_binary = False  # whether the numbers are bits, or their probabilities
    keeps_any_frame = False  # whether `fill` returns frames of libraries other than pandas

    @classmethod
    def learn(
        cls, estimator: Any, X: Any, sample_weight: Any, *args: Any, **kwargs: Any
    ) -> tuple[Any, Batch]:
        """Return the schema of training rows, and those of them that say anything.

        Any further arguments are a subclass's own fields.
        """
        values, weight = informative_rows(check_rows(estimator, X, reset=True), sample_weight)
        check_each_column_is_observed(values, feature_names(estimator))
        schema = cls(values.shape[1], *args, **kwargs, names=unchecked_names(X))
        schema = schema.adapted(values)
        return schema, Batch(schema.checked(values, scoring=False), weight)

    def encode(self, estimator: Any, X: Any, *, scoring: bool = False) -> Batch:
        """Return all rows of `X`. Only rows for `scoring` get their `log_share`."""
        values = check_rows(estimator, X, reset=False)
        check_names(self.names, X)
        return Batch(self.checked(values, scoring=scoring))

    def encode_training(self, estimator: Any, X: Any, sample_weight: Any) -> Batch:
        """Return the rows of `X` that say anything, with their weights."""
        return Batch(*informative_rows(self.encode(estimator, X).values, sample_weight))

    def adapted(self, values: Any) -> "Schema":
        """Return the schema, with what it has to learn from the training values."""
        return self

    def checked(self, values: Any, *, scoring: bool) -> Any:
        """Return numbers as a model takes them. Refuse or warn of any that it cannot hold."""
        return values

    def log_shares(self, values: Any) -> np.ndarray | float:
        """Return what the rows' cells and ties add to the log probability of their units."""
        return 0.0

    def recorded(
        self,
        values: np.ndarray,
        rng: np.random.Generator | None,
        is_filled: np.ndarray | bool = True,
    ) -> np.ndarray:
        """Finish a model's rows: draw each filled number within its cell, if there is an `rng`."""
        return values

    def decode(self, values: np.ndarray) -> Any:
        """Return rows as the kind of table that the user gave in training."""
        return values

    def decode_means(self, values: np.ndarray) -> Any:
        """Do `decode`, without rounding any number to its column's type."""
        return values

    def fill(self, X: Any, values: Any, completed: np.ndarray) -> Any:
        """Write into the gaps of the user's table, and leave its other cells as they are.

        Parameters
        ----------
        X : table of shape (rows, columns)
        values : array or sparse matrix of shape (rows, columns)
            `X`, encoded.
        completed : ndarray of shape (copies, rows, columns)
            Copies of `values` without gaps.

        Returns
        -------
        table of shape (copies * rows, columns)
            A frame for a frame, and otherwise an array.
        """
        flat = completed.reshape(-1, self.n_features)
        types = self.column_types
        is_label = np.array([own.alphabet is not None for own in types])
        is_time = np.array([bool(own.clock) for own in types])
        keeps_frame = is_frame(X) and (stays_a_frame(X) or self.keeps_any_frame)
        if not (keeps_frame or is_label.any() or is_time.any()):
            return flat
        is_gap = np.tile(np.isnan(dense(values, None)), (len(completed), 1))
        # Observed labels are taken from X, since an unseen one has no code of its own.
        known = np.where(is_label & ~is_gap, 0, flat)
        columns = [own.decode(known[:, k]) for k, own in enumerate(types)]
        if stays_a_frame(X):
            return filled_frame(X, columns, is_gap, is_label, is_binary=self.is_binary)
        if keeps_frame:
            return filled_narwhals_frame(X, columns, is_gap, is_label)
        X = dense(X, None) if sparse.issparse(X) else unframed(gaps_unmasked(X))
        given = np.asarray(X, None if isinstance(X, np.ndarray) else object)
        for k in np.flatnonzero(is_label | is_time):
            cells = np.tile(given[:, k], len(completed)).astype(object)
            cells[is_gap[:, k]] = columns[k][is_gap[:, k]].astype(object)
            columns[k] = label_array(cells.tolist())
        return joined_columns(columns)

    @property
    def column_types(self) -> list[ColumnType]:
        return [Numbers()] * self.n_features

    @property
    def n_values(self) -> np.ndarray:
        """How many values each column can take, if those are 0, 1 and so on; else infinity."""
        return np.full(self.n_features, 2.0 if self.is_binary else np.inf)

    @property
    def is_discrete(self) -> bool:
        """Whether a model of these columns gives probabilities, not densities."""
        return bool(np.isfinite(self.n_values).all())


class BitSchema(Schema):
    """Columns of 0 and 1, or of the probabilities of a 1; or of two other values throughout."""

    is_binary = True

    def adapted(self, values: Any) -> "BitSchema":
        return replace(self, pair=other_pair(values))

    def checked(self, values: Any, *, scoring: bool) -> Any:
        if self.pair:
            low, high = self.pair
            if sparse.issparse(values) and not low:
                values = values.astype(np.float64) / high
            else:
                dtype = np.float64 if values.dtype == np.float64 else np.float32
                values = map_rows(lambda rows: ((rows - low) / (high - low)).astype(dtype), values)
        warn_if_not_probabilities(values, scoring=scoring, pair=self.pair)
        return values

    def decode(self, values: np.ndarray) -> Any:
        return self.pair[0] * (1 - values) + self.pair[1] * values if self.pair else values

    def decode_means(self, values: np.ndarray) -> Any:
        return self.decode(values)

    def fill(self, X: Any, values: Any, completed: np.ndarray) -> Any:
        if self.pair:
            is_whole = stays_a_frame(X) and [column.kind in "iu" for column in split_columns(X)]
            completed = self.decode(np.where(is_whole, np.rint(completed), completed))
        return super().fill(X, values, completed)
