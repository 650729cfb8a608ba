"""The schema of a table that holds only bits, some of which are tied."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from skdbn._data.coding import Coding
from skdbn._data.column_types import Labels
from skdbn._data.description import ColumnTable, describe_columns
from skdbn._data.frame_types import FrameType
from skdbn._data.frames import split_columns
from skdbn._data.numeric import NumericColumns, Wish, with_ties
from skdbn._data.revision import revised
from skdbn._data.schema import Batch, BitSchema
from skdbn._data.summaries import is_binary
from skdbn._data.table_schema import numeric_columns
from skdbn._data.ties import Tie
from skdbn._runtime.binary import as_bits
from skdbn._runtime.blocks import map_rows

_BIT = Labels([0, 1])


@dataclass(frozen=True, eq=False)
class TiedBits(BitSchema):
    """Values other than 0 and 1 are rounded, with a warning."""

    frame: FrameType | None = None  # if samples are frames
    ties: list[Tie] = field(default_factory=list)

    @classmethod
    def learn(cls, estimator: Any, X: Any, sample_weight: Any, _: Any) -> tuple["TiedBits", Batch]:
        schema, batch = super().learn(estimator, X, sample_weight, FrameType.of(X))
        _, ties = with_ties(schema.coding.types, _as_columns(batch))
        return replace(schema, ties=ties), batch

    def extend(
        self, estimator: Any, X: Any, sample_weight: Any, _: Any
    ) -> tuple["TiedBits", Batch]:
        """Do `learn` for more rows."""
        batch = self.encode_training(estimator, X, sample_weight)
        _, ties = revised(self.coding, self.coding.types, _as_columns(batch))
        return replace(self, ties=ties), batch

    def encode(self, estimator: Any, X: Any, *, scoring: bool = False) -> Batch:
        values = super().encode(estimator, X, scoring=True).values
        values = values if is_binary(values) else map_rows(as_bits, values)
        is_shared = scoring and self.ties
        return Batch(values, None, map_rows(self.coding.log_shares, values) if is_shared else 0.0)

    def decode(self, values: np.ndarray) -> Any:
        values = super().decode(values)
        is_label = np.zeros(self.n_features, bool)
        return self.frame.build(list(values.T), is_label) if self.frame else values

    @cached_property
    def coding(self) -> Coding:
        return Coding([_BIT] * self.n_features, self.ties)

    @property
    def description(self) -> ColumnTable:
        return describe_columns(self.coding, self.frame.names if self.frame else None)


def _as_columns(batch: Batch) -> NumericColumns:
    columns = split_columns(batch.values)
    return numeric_columns(batch, columns, [Wish()] * len(columns))
