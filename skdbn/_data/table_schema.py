"""The schema of a table, whose columns each have a type of their own."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdbn._data.checks import (
    check_each_column_is_observed,
    check_equal_rows,
    check_names,
    check_rows,
    columns_of,
    feature_names,
    read_only,
    read_table,
    unchecked_names,
)
from skdbn._data.coding import Coding, count_codes
from skdbn._data.column_types import (
    ALL_COLUMNS,
    ColumnType,
    Labels,
    Numbers,
    extend_types,
    learn_types,
)
from skdbn._data.columns import Column, joined_columns, label_array
from skdbn._data.description import ColumnTable, describe_columns
from skdbn._data.frame_types import FrameType
from skdbn._data.frames import (
    column_names,
    has_number_types,
    is_frame,
    split_columns,
)
from skdbn._data.labels import describe_strangers, warn_of_unseen
from skdbn._data.numeric import NumericColumns, Wish, evidence_weights, wishes_of, with_ties
from skdbn._data.revision import revised
from skdbn._data.schema import Batch, BitSchema, Schema
from skdbn._data.summaries import is_binary, other_pair
from skdbn._data.ties import Tie
from skdbn._data.weights import check_weights, informative_rows
from skdbn._runtime.blocks import map_rows
from skdbn._runtime.limits import check_job_fits
from skdbn._runtime.rows import as_counts


class ColumnArguments(NamedTuple):
    """What an estimator's arguments say of its columns."""

    categories: Any
    categorical_features: Any
    numeric: Any

    @classmethod
    def of(cls, options: Any) -> "ColumnArguments":
        """A model that takes only labels has neither cells nor ties."""
        chosen = getattr(options, "categorical_features", ALL_COLUMNS)
        return cls(options.categories, chosen, getattr(options, "numeric", "gaussian"))


@dataclass(frozen=True, eq=False)
class TableSchema(Schema):
    """Columns that each have a type of their own."""

    types: list[ColumnType]
    frame: FrameType | None = None  # if samples are frames
    ties: list[Tie] = field(default_factory=list)

    keeps_any_frame = True

    @classmethod
    def learn(
        cls, estimator: Any, X: Any, sample_weight: Any, arguments: ColumnArguments
    ) -> tuple["TableSchema", Batch]:
        X = read_table(estimator, X, reset=True)
        columns = split_columns(X)
        weight, n_rows = _weights_and_count(sample_weight, columns)
        types = learn_types(columns, column_names(X), n_rows, *arguments[:2])
        wishes = wishes_of(arguments.numeric, types, columns, column_names(X))
        for k, column in enumerate(columns):
            if not (types[k].alphabet or wishes[k].is_gaussian):
                types[k] = Numbers(clock=column.clock())
        values = _read(X, columns, types)
        check_each_column_is_observed(values, feature_names(estimator))
        batch = Batch(*informative_rows(values, weight))

        table = numeric_columns(batch, columns, wishes)
        types = [
            own if isinstance(own, Labels) else table.learned(k) for k, own in enumerate(types)
        ]
        types, ties = (types, []) if arguments.numeric == "gaussian" else with_ties(types, table)
        return cls(len(types), types, FrameType.of(X), ties, names=unchecked_names(X)), batch

    def extend(
        self, estimator: Any, X: Any, sample_weight: Any, arguments: ColumnArguments
    ) -> tuple["TableSchema", Batch]:
        """Do `learn` for more rows. New labels join the alphabets that were not stated."""
        X, columns = self._columns(estimator, X)
        weight, n_rows = _weights_and_count(sample_weight, columns)
        types = extend_types(self.types, columns, column_names(X), n_rows, *arguments[:2])
        wishes = wishes_of(arguments.numeric, types, columns, column_names(X))
        if any(wishes[k].is_gaussian for k in self.coding.cut):
            raise ValueError(
                "numeric differs from what the model was fitted with. partial_fit cannot change "
                "that; call fit."
            )
        batch = Batch(*informative_rows(_read(X, columns, types), weight))
        types, ties = revised(self.coding, types, numeric_columns(batch, columns, wishes))
        return replace(self, types=types, ties=ties), batch

    def _columns(self, estimator: Any, X: Any) -> tuple[Any, list[Column]]:
        X = read_table(estimator, X, reset=False)
        check_names(self.names, X)
        return X, split_columns(X)

    def encode(self, estimator: Any, X: Any, *, scoring: bool = False) -> Batch:
        X, columns = self._columns(estimator, X)
        values = _read(X, columns, self.types)
        if not scoring:
            return Batch(values)
        log_share = self.log_shares(values)
        for k, own in enumerate(self.types):
            if isinstance(own, Labels):
                log_share = log_share + own.log_shares(columns[k], values[:, k])
        return Batch(values, None, log_share)

    def log_shares(self, values: Any) -> np.ndarray | float:
        return 0.0 if self.coding.is_plain else map_rows(self.coding.log_shares, values)

    def recorded(
        self,
        values: np.ndarray,
        rng: np.random.Generator | None,
        is_filled: np.ndarray | bool = True,
    ) -> np.ndarray:
        return self.coding.recorded(values, is_filled, rng)

    def decode(self, values: np.ndarray) -> Any:
        """Undo `encode` for rows without a rare state."""
        columns = [own.decode(column) for own, column in zip(self.types, values.T, strict=True)]
        if self.frame is None:
            return joined_columns(columns)
        return self.frame.build(columns, self.is_categorical)

    def decode_means(self, values: np.ndarray) -> Any:
        is_plain = [not (own.alphabet or own.clock) for own in self.types]
        frame = self.frame and self.frame.with_floats(np.array(is_plain))
        return replace(self, frame=frame).decode(values)

    @property
    def column_types(self) -> list[ColumnType]:
        return self.types

    @property
    def categories(self) -> list[np.ndarray]:
        """The labels of each categorical column."""
        return [read_only(label_array(own.alphabet)) for own in self.types if own.alphabet]

    @cached_property
    def coding(self) -> Coding:
        return Coding(self.types, self.ties)

    @property
    def description(self) -> ColumnTable:
        return describe_columns(self.coding, self.frame.names if self.frame else None)

    @cached_property
    def is_categorical(self) -> np.ndarray:
        return np.array([isinstance(own, Labels) for own in self.types])

    @property
    def n_values(self) -> np.ndarray:
        return np.where(self.is_categorical, list(map(count_codes, self.types)), np.inf)


def _read(X: Any, columns: list[Column], types: list[Any]) -> Any:
    """Return the codes and the numbers, with NaN in each gap. Warn of unseen labels."""
    n_labels = [len(own.alphabet or ()) for own in types]
    is_of_floats = isinstance(X, np.ndarray) and X.dtype == np.float64
    if (sparse.issparse(X) or is_of_floats) and not any(n_labels):
        for column, own in zip(columns, types, strict=True):
            own.encode(column)  # which checks it
        return X if is_of_floats else X.astype(np.float64).tocoo().tocsr()  # without duplicates
    dtype = np.min_scalar_type(max(n_labels) + 1) if all(n_labels) else np.dtype(np.float64)
    check_job_fits(dtype.itemsize * math.prod(X.shape), "The table", "Use fewer rows at once.")
    matrix = np.empty(X.shape, dtype)
    complaints = []
    for k, (column, own) in enumerate(zip(columns, types, strict=True)):
        values = own.encode(column)
        if values.dtype.kind == "f":
            matrix = matrix.astype(np.float64, copy=False)
        matrix[:, k] = values
        if isinstance(own, Labels) and (n_unseen := int(np.sum(values == len(own.alphabet)))):
            found = f"{column.name} holds {describe_strangers(own.unseen(column), own.alphabet)}"
            found += f" in {n_unseen:,} of {len(matrix):,} rows"
            if not own.is_open:
                raise ValueError(
                    f"A label is outside the stated categories. {found}. Correct the labels, "
                    "or fit anew with them among the categories."
                )
            complaints.append((n_unseen, found))
    if complaints:
        warn_of_unseen(complaints)
    return matrix


def numeric_columns(batch: Batch, columns: list[Column], wishes: list[Wish]) -> NumericColumns:
    weight = evidence_weights(batch.values, as_counts(batch.weight))
    values = batch.values.tocsc() if sparse.issparse(batch.values) else batch.values
    return NumericColumns(values, weight, columns, wishes)


def _weights_and_count(sample_weight: Any, columns: list[Column]) -> tuple[Any, float]:
    """Return the checked weights, and the number of rows by which to judge the labels."""
    weight = check_weights(sample_weight, len(columns[0]))
    return weight, max(len(columns[0]), 0 if weight is None else weight.sum())


def schema_type(estimator: Any, X: Any) -> type[Schema]:
    """Return the kind of schema that rows need, where no argument says. Booleans alone are bits."""
    check_equal_rows(X)
    if not has_number_types(X if is_frame(X) or sparse.issparse(X) else np.asarray(X), "biufc"):
        columns = columns_of(estimator, X, reset=True)
        labels = (label for c in columns if c.holds_labels() for label in c.factorised()[0])
        has_labels = any(not isinstance(label, bool | np.bool_) for label in labels)
        if has_labels or any(column.clock() for column in columns):
            return TableSchema
    values = check_rows(estimator, X, reset=True)
    return BitSchema if is_binary(values) or other_pair(values) else Schema
