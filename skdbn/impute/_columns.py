"""What the imputer makes of each column: its gaps, whether it is modelled, and by what."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skdbn._data.columns import Column
from skdbn._data.frames import split_columns, with_gaps, with_numbers
from skdbn._data.labels import as_number
from skdbn._data.summaries import value_range
from skdbn._runtime.records import Record
from skdbn.impute._blend import Blend


@dataclass(frozen=True, eq=False, kw_only=True)
class ImputerRecord(Record):
    """The arrays have an entry for each column."""

    estimator: Any  # fitted to the modelled columns
    indicator: Any
    is_numeric: np.ndarray  # whether any text or objects in it are read as numbers
    is_modelled: np.ndarray
    is_kept: np.ndarray  # in the output
    constants: np.ndarray  # which fill the columns that are kept but not modelled; NaN fills none
    has_labels: bool
    seed: int
    blend: Blend | None = None  # which fills in place of the estimator, a part of it
    limits: np.ndarray | None = None  # (2, columns), of the fills
    n_draws: list[int] = field(default_factory=lambda: [0])  # which changes in place, on use


def with_marker_as_gap(table: Any, marker: Any) -> Any:
    if np.ndim(marker):
        raise ValueError(f"missing_values must be a single value; got {marker!r}.")
    if not isinstance(marker, str | int | float | np.number) or marker != marker:
        return table
    return with_gaps(table, np.column_stack([_is_marker(c, marker) for c in split_columns(table)]))


def _is_marker(column: Column, marker: Any) -> np.ndarray:
    """A marker such as -999.9 is another number in each precision."""
    forms = [marker]
    with np.errstate(over="ignore"):
        if isinstance(marker, float | np.floating):
            written = float(str(marker))
            single = np.float32(written)  # cells may have been widened from it
            forms = [float(marker), written] + [float(single)] * (float(str(single)) == written)
        if column.kind == "f" and not isinstance(marker, str):
            forms = [float(column.cells.dtype.type(form)) for form in forms]
    return column.is_among(forms)


def holds_numbers(column: Column, *, reads_text: bool) -> bool:
    """With `reads_text`, numbers that a marker has turned into text count too."""
    if not column.holds_labels():
        return not column.clock()
    if not reads_text or column.declared_labels is not None:
        return False
    return all(isinstance(x, str) and as_number(x) is not None for x in column.factorised()[0])


def parsed(table: Any, is_numeric: np.ndarray) -> tuple[Any, np.ndarray]:
    """Return the table with floats in these columns, if they hold text or objects, and its gaps."""
    columns = split_columns(table)
    places = [k for k in np.flatnonzero(is_numeric).tolist() if columns[k].kind in "OSUT"]
    if places:
        table = with_numbers(table, {k: columns[k].numbers() for k in places})
    return table, np.column_stack([column.gaps() for column in split_columns(table)])


def constant_of(column: Column) -> float:
    """Return the one number that a column holds, or NaN if it holds anything else."""
    if column.holds_labels() or column.clock():
        return np.nan
    lowest, highest = value_range(column.numbers())
    return lowest if lowest == highest else np.nan


def checked_limits(min_value: Any, max_value: Any, n_columns: int) -> np.ndarray:
    """Return the least and the greatest fill of each column, of shape (2, columns)."""
    limits = np.empty((2, n_columns))
    given = ("min_value", min_value, -np.inf), ("max_value", max_value, np.inf)
    for own, (name, value, default) in zip(limits, given, strict=True):
        if np.shape(value) not in ((), (n_columns,)):
            raise ValueError(
                f"{name} must be a number or have shape ({n_columns},), one for each feature; got "
                f"shape {np.shape(value)}."
            )
        try:
            own[:] = np.asarray(value, float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold numbers: {error}.") from error
        own[np.isnan(own)] = default
    if (is_empty := limits[0] >= limits[1]).any():
        raise ValueError(f"min_value is not below max_value for feature {is_empty.argmax()}.")
    return limits


def within(table: Any, is_filled: np.ndarray, limits: np.ndarray) -> Any:
    """Return the table with its filled numbers clipped to these limits."""
    clipped = {}
    for k, column in enumerate(split_columns(table) if np.isfinite(limits).any() else ()):
        if is_filled[:, k].any() and not (column.holds_labels() or column.clock()):
            numbers = column.numbers()
            inside = np.where(is_filled[:, k], np.clip(numbers, *limits[:, k]), numbers)
            if (inside != numbers).any():
                clipped[k] = inside
    return with_numbers(table, clipped) if clipped else table
