"""List the values that a discrete column can take."""

from typing import Any

import numpy as np

from skdbn._data.cells import Cells
from skdbn._data.column_types import sort_key
from skdbn._data.schema import Schema

_MOST_STEPS = 1000


def discrete_values(schema: Schema, place: int, name: Any) -> tuple[list[Any], np.ndarray]:
    """Return a column's values in order: as the user writes them, and as a `Batch` holds them."""
    own = schema.column_types[place]
    if schema.is_binary:
        return schema.decode(np.arange(2)).tolist(), np.arange(2)
    if alphabet := own.alphabet:
        codes = sorted(range(len(alphabet)), key=lambda code: sort_key(alphabet[code]))
        return [alphabet[code] for code in codes], np.array(codes)
    if isinstance(own, Cells):
        first, last = own.grid.index(np.array(own.bounds))
        if last - first < _MOST_STEPS:
            values = own.at(np.arange(first, last + 1))
            return own.decode(values).tolist(), values
    raise ValueError(
        f"Column {name!r} is not discrete under this model, or has over {_MOST_STEPS:,} possible "
        "values. Use sample_missing for its distribution, or fit a table model such as MixedRBM."
    )
