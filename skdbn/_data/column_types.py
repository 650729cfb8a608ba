"""What a column of a table can be, and how the estimators' arguments decide that.

A type turns its column's cells into one number each, and back.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from skdbn._data.cells import Cells
from skdbn._data.columns import Clock, Column, is_number, label_array
from skdbn._data.labels import (
    check_is_categorical,
    check_is_not_misread,
    unseen_log_share,
    warn_of_twins,
)
from skdbn._runtime.records import Record

ALL_COLUMNS = ...  # as `categorical_features`

_UNDER_A_TRANSFORMER = "In a TransformedDensity, such columns also need pandas' category type."


@dataclass(frozen=True)
class Numbers(Record):
    """A column of plain numbers, which a model takes as Gaussian."""

    step: float = 0.0  # on which it was recorded, if that is known
    clock: Clock | None = None  # of dates or durations, which are yet to be cut into cells

    alphabet = None
    is_open = False

    def encode(self, column: Column) -> np.ndarray:
        return column.seconds(self.clock) if self.clock else column.numbers()

    def decode(self, values: np.ndarray) -> np.ndarray:
        return values


@dataclass(frozen=True)
class Labels(Record):
    """A categorical column. A label's code is its place in the alphabet.

    An open alphabet, one that was taken from the labels seen, has one more code: the rare state,
    which all other labels share.
    """

    alphabet: list[Any]
    is_open: bool = False

    clock = None

    def encode(self, column: Column) -> np.ndarray:
        """Return each cell's code: integers, or floats with NaN in each gap."""
        labels, which = column.factorised()
        places = {label: code for code, label in enumerate(self.alphabet)}
        of_gaps = [np.nan] * int(which.min() < 0)
        return np.array([places.get(label, len(places)) for label in labels] + of_gaps)[which]

    def decode(self, values: np.ndarray) -> np.ndarray:
        return label_array(self.alphabet)[values.astype(np.intp)]

    def unseen(self, column: Column) -> list[Any]:
        """Return the column's labels that have no code of their own."""
        known = set(self.alphabet)
        return [label for label in column.factorised()[0] if label not in known]

    def log_shares(self, column: Column, codes: np.ndarray) -> np.ndarray | float:
        """Return the log of each cell's share of the probability of its code."""
        rare = np.flatnonzero(codes == len(self.alphabet))
        if not len(rare):
            return 0.0
        labels, which = column.only(rare).factorised()
        shares = np.zeros(len(codes))
        shares[rare] = np.array([unseen_log_share(label) for label in labels])[which]
        return shares


ColumnType: TypeAlias = Numbers | Cells | Labels


def learn_types(
    columns: list[Column], names: list[Any] | None, n_rows: float, categories: Any, chosen: Any
) -> list[ColumnType]:
    """Return the type of each categorical training column, and `Numbers` for the others.

    Parameters
    ----------
    columns, names
        The columns, and their names if they have any.
    n_rows : float
        How many rows the cells stand for, if they have weights.
    categories, chosen
        The estimator's `categories` and `categorical_features`.
    """
    if _is_named(chosen, "from_dtype"):
        is_categorical = np.array([column.holds_labels() for column in columns])
    else:
        is_categorical = _column_mask(chosen, len(columns), names)
    types = stated_types(categories, is_categorical, names)
    if not is_categorical.any() and not _is_named(categories, "auto"):
        raise ValueError(
            "categories is set, but no column is categorical: columns of numbers count as "
            f"real. Name the categorical ones in categorical_features. {_UNDER_A_TRANSFORMER}"
        )
    unstated = [k for k in np.flatnonzero(is_categorical) if types[k].alphabet is None]
    for k in unstated if _is_named(chosen, "from_dtype") else ():
        if columns[k].declared_labels is None:
            check_is_not_misread(columns[k].name, *columns[k].factorised())
    is_shared = _is_named(categories, "shared")
    for group in [unstated] if is_shared and unstated else [[k] for k in unstated]:
        pooled = _pooled_labels([columns[k] for k in group], n_rows)
        for k in group:
            types[k] = pooled
    return types


def extend_types(
    types: list[ColumnType],
    columns: list[Column],
    names: list[Any] | None,
    n_rows: float,
    categories: Any,
    chosen: Any,
) -> list[ColumnType]:
    """Do `learn_types` for more rows, whose new labels join the end of the open alphabets."""
    _check_as_fitted(types, names, categories, chosen)
    growing = {k: own for k, own in enumerate(types) if isinstance(own, Labels) and own.is_open}
    new = {k: own.unseen(columns[k]) for k, own in growing.items()}
    pooled = list(dict.fromkeys(label for labels in new.values() for label in labels))
    types = list(types)
    for k, own in growing.items():
        alphabet = [*own.alphabet, *(pooled if _is_named(categories, "shared") else new[k])]
        types[k] = Labels(alphabet, is_open=True)
        if new[k]:
            check_is_categorical(columns[k].name, new[k], n_rows)
            warn_of_twins(columns[k].name, alphabet)
    return types


def _check_as_fitted(
    types: list[ColumnType], names: list[Any] | None, categories: Any, chosen: Any
) -> None:
    is_categorical = np.array([own.alphabet is not None for own in types])
    is_same = _is_named(chosen, "from_dtype") or np.array_equal(
        _column_mask(chosen, len(types), names), is_categorical
    )
    if is_same:
        pairs = zip(stated_types(categories, is_categorical, names), types, strict=True)
        is_same = all(stated.alphabet is None or stated == fitted for stated, fitted in pairs)
    if _is_named(categories, "shared"):
        pooled = [own for own in types if own.is_open]
        is_same &= all(own == pooled[0] for own in pooled)
    if not is_same:
        raise ValueError(
            "categories or categorical_features differs from what the model was fitted with. "
            "partial_fit cannot change that; call fit."
        )


def _is_named(argument: Any, name: str) -> bool:
    return isinstance(argument, str) and argument == name


def _pooled_labels(columns: list[Column], n_rows: float) -> Labels:
    """Return one alphabet for these columns. It is open if any labels were taken from the cells."""
    declared = [column.declared_labels for column in columns]
    labels = list(dict.fromkeys(label for own in declared for label in own or ()))
    undeclared = [column for column in columns if column.declared_labels is None]
    name = columns[0].name if len(columns) == 1 else "The pool of all categorical columns"
    seen = list(dict.fromkeys(label for column in columns for label in column.factorised()[0]))
    # `astype("category")` declares whatever it finds, so declared labels are doubted too.
    check_is_categorical(name, seen, n_rows * len(columns), refuse=bool(undeclared))
    if undeclared:
        labels = sorted(dict.fromkeys([*labels, *seen]), key=sort_key)
    warn_of_twins(name, labels)
    return Labels(labels, is_open=bool(undeclared))


def sort_key(label: Any) -> tuple[Any, ...]:
    return (0, label) if is_number(label) else (1, type(label).__name__, str(label))


def _column_mask(chosen: Any, n_columns: int, names: list[Any] | None) -> np.ndarray:
    """Return the columns that `categorical_features` picks by a mask, by numbers or by names."""
    if chosen is ALL_COLUMNS:
        return np.ones(n_columns, bool)
    items = [] if chosen is None else chosen
    if np.ndim(items) != 1:
        raise ValueError(
            "categorical_features must be 'from_dtype', None, a boolean mask, or a list of column "
            f"numbers or names; got {chosen!r}."
        )
    is_mask = np.asarray(items).dtype == bool
    if is_mask and len(items) != n_columns:
        raise ValueError(
            f"categorical_features is a mask of {len(items)} columns, but X has {n_columns}."
        )
    if is_mask:
        return np.array(items)
    places = [place_of(item, n_columns, names, "categorical_features") for item in items]
    return np.isin(np.arange(n_columns), places)


def place_of(column: Any, n_columns: int, names: list[Any] | None, argument: str) -> int:
    """Return the place of a column that an argument gives by its name or by its number."""
    is_place = isinstance(column, int | np.integer) and 0 <= column < n_columns
    if names and column in names:
        if names.count(column) > 1:
            raise ValueError(f"{argument} names the column {column!r}, but X has several so named.")
        if is_place and names.index(column) != column:
            raise ValueError(
                f"{argument} gives the column {column}, which is the name of one column of X and "
                "the place of another. Make the names text, as X.rename(columns=str) does."
            )
        return names.index(column)
    if is_place:
        return int(column)
    have = f"the columns {names}" if names else f"{n_columns} columns without names"
    raise ValueError(f"{argument} names the column {column!r}, but X has {have}.")


def stated_types(
    categories: Any, is_categorical: np.ndarray, names: list[Any] | None
) -> list[ColumnType]:
    """Return the `Labels` that the argument `categories` states, and `Numbers` elsewhere."""
    types: list[ColumnType] = [Numbers()] * len(is_categorical)
    for k, labels in _by_column(categories, is_categorical, names).items():
        name = f"column {names[k] if names else k!r}"
        if not is_categorical[k]:
            raise ValueError(
                f"categories gives labels for {name}, which is real. Add it to "
                f"categorical_features. {_UNDER_A_TRANSFORMER}"
            )
        if not _is_list(labels) or not len(labels):
            raise ValueError(f"categories must give {name} a list of labels; got {labels!r}.")
        cells = np.fromiter(labels, object, len(labels))
        alphabet = Column(f"The list of categories of {name}", cells).factorised()[0]
        if len(alphabet) < len(labels):
            raise ValueError(
                f"categories lists a label of {name} twice, or a gap as a label: {list(labels)}."
            )
        types[k] = Labels(alphabet)
    return types


def _by_column(
    categories: Any, is_categorical: np.ndarray, names: list[Any] | None
) -> dict[int, Any]:
    n_columns = len(is_categorical)
    places = np.flatnonzero(is_categorical).tolist()
    if _is_named(categories, "auto") or _is_named(categories, "shared"):
        return {}
    if isinstance(categories, dict):
        return {place_of(key, n_columns, names, "categories"): v for key, v in categories.items()}
    if not _is_list(categories):
        raise ValueError(
            "categories must be 'auto', 'shared', a list of labels for all columns, a list of such "
            f"lists, or a dict of them by column; got {categories!r}."
        )
    if not any(map(_is_list, categories)):
        return dict.fromkeys(places, categories)
    if len(categories) not in (len(places), n_columns):
        raise ValueError(
            f"categories has {len(categories)} lists, but X has {len(places)} categorical columns."
        )
    columns = places if len(categories) == len(places) else range(n_columns)
    return {k: labels for k, labels in zip(columns, categories, strict=True) if labels is not None}


def _is_list(value: Any) -> bool:
    """Sets and strings are not: one has no order, and the other could be a single label."""
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
