"""Read whatever can be used of a table, for the tools that need no likelihood of the whole row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._data.checks import check_names, read_table, unchecked_names
from skdbn._data.column_types import Labels, Numbers, learn_types
from skdbn._data.columns import Column
from skdbn._data.frames import split_columns
from skdbn._data.labels import are_written_dates, is_beyond_labels
from skdbn._data.schema import Batch, Schema
from skdbn._runtime.warn import warn

_MOST_LABELS = 2000  # each costs every row of training as much as a number does


def can_model(column: Column) -> bool:
    """Tell whether a column holds numbers, times or categories, and not just identifiers."""
    if not column.holds_labels():
        return True
    labels, which = column.factorised()
    return len(labels) <= _MOST_LABELS and not is_beyond_labels(labels, int(np.sum(which >= 0)))


@dataclass(frozen=True, eq=False)
class ReadableColumns(Schema):
    """Leaves out empty columns and those that cannot be modelled. Times are read as seconds.

    A label that training did not see gets the code after the last, without a warning.
    """

    places: np.ndarray  # of the columns that are read
    types: list[Any]  # theirs

    @classmethod
    def learn(cls, estimator: Any, X: Any) -> tuple["ReadableColumns", Batch]:  # type: ignore[override]
        X = read_table(estimator, X, reset=True)
        columns = split_columns(X)
        places = np.flatnonzero([not own.gaps().all() and can_model(own) for own in columns])
        if not len(places):
            raise ValueError(
                "X has no column to learn from: each is empty, or holds identifiers or free text."
            )
        for column in columns:
            if column.holds_labels() and are_written_dates(column.factorised()[0]):
                warn(
                    f"{column.name} holds dates as text, and is skipped. To use it, convert it, "
                    "or read it with parse_dates in pandas.read_csv."
                )
        kept = [columns[k] for k in places]
        found = learn_types(kept, None, len(columns[0]), "auto", "from_dtype")
        types = [
            own if isinstance(own, Labels) else Numbers(clock=column.clock())
            for own, column in zip(found, kept, strict=True)
        ]
        schema = cls(len(columns), places, types, names=unchecked_names(X))
        return schema, schema._batch(columns)

    def encode(self, estimator: Any, X: Any, *, scoring: bool = False) -> Batch:
        X = read_table(estimator, X, reset=False)
        check_names(self.names, X)
        return self._batch(split_columns(X))

    def _batch(self, columns: list[Column]) -> Batch:
        pairs = zip(self.types, self.places, strict=True)
        return Batch(np.column_stack([own.encode(columns[k]) for own, k in pairs]).astype(float))

    @property
    def n_labels(self) -> np.ndarray:
        """Of each column that is read; 0 if it is numeric."""
        return np.array([len(own.alphabet or ()) for own in self.types])
