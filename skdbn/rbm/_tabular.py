"""The families for tables: of labels, and of labels and numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from skdbn._codecs.diagonal import Diagonal
from skdbn._codecs.discrete import Identity
from skdbn._data.column_types import stated_types
from skdbn._data.schema import Batch, Schema
from skdbn._data.table_schema import ColumnArguments, TableSchema
from skdbn._inference.couplings import LabelMoves
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.layer import Layer
from skdbn._machines.machine import IMPOSSIBLE
from skdbn._training.recipe import Recipe
from skdbn._training.start import Start
from skdbn.rbm._parameters import Parameters, check_is_finite, no_weights
from skdbn.rbm._real import RealParameters, given_columns, measured_columns
from skdbn.rbm._smooth_steps import SmoothBlock, SmoothSteps, smooth_parameters
from skdbn.rbm._table_layout import TableLayout

_SPARE_DRAWS = 8  # make a second round of drawing unlikely

Self = TypeVar("Self", bound="TableParameters")
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # the weights, and the visible and hidden biases


@dataclass(frozen=True, eq=False, kw_only=True)
class TableParameters(Parameters):
    """Potts units. Their rare states have no parameters of their own: they follow from the rest."""

    schema: TableSchema
    label_shares: np.ndarray  # of each public entry within its column, in the training rows
    n_rows_read: float  # which sets how rare a rare state is

    @cached_property
    def layout(self) -> TableLayout:
        return TableLayout(self.schema.coding)

    # Between the public arrays and a layer

    def layer(self) -> Layer:
        machine = Bipartite.of(self.layout.units, *self._by_state(), kind=self.hidden_units)
        return Layer(machine, self.layout.codec(Identity()))

    def _by_state(self) -> Arrays:
        """Return the arrays in the order of a state, with the rare states."""
        weights, bias, hidden_bias = self.checked_arrays(self.layout.entries.width)
        rare_share = self.schema.coding.rare_share(self.n_rows_read)
        weights, bias = self.layout.with_rare_states(weights, bias, self.label_shares, rare_share)
        return weights, bias, hidden_bias

    def drawing_layer(self) -> Layer:
        layer = self.layer()
        bias = layer.machine.visible_bias.copy()
        bias[self.layout.rare_states] = IMPOSSIBLE
        return replace(layer, machine=layer.machine.with_parameters({"visible_bias": bias}))

    def with_layer(self: Self, layer: Layer) -> Self:
        machine = layer.machine
        return self._from_states(machine.weights, machine.visible_bias, machine.hidden_bias)

    def _from_states(self: Self, weights: Any, visible_bias: Any, hidden_bias: Any) -> Self:
        """Undo `_by_state`."""
        states = self.layout.public_states
        return self._in_gauge(weights[:, states], visible_bias[states], hidden_bias)

    def _in_gauge(self: Self, weights: Any, visible_bias: Any, hidden_bias: Any) -> Self:
        layout = self.layout
        weights, hidden_bias = layout.in_zero_sum_gauge(weights, hidden_bias)
        shared = np.repeat(layout.column_means(visible_bias), layout.entries.sizes)
        return self.with_arrays(weights, visible_bias - shared, hidden_bias)

    def trained(self: Self, layer: Layer, states: np.ndarray) -> Self:
        shares = _label_shares(self.layout, states)
        return replace(super().trained(layer, states), label_shares=shares)

    def moves(self) -> LabelMoves | None:
        layout, schema = self.layout, self.schema
        coding = schema.coding
        moves = schema.is_categorical[coding.heads]
        moves[[unit for unit, tie in coding.tied.items() if tie.n_bits]] = False
        if not moves.any():
            return None
        return LabelMoves(
            states=layout.public_states[moves.repeat(layout.entries.sizes)],
            units=(np.cumsum(layout.is_discrete) - 1)[moves].repeat(coding.n_labels[moves]),
            first=len(layout.real_columns),
            all_sizes=np.array([len(labels) for labels in schema.categories]),
            moves=np.isin(np.flatnonzero(schema.is_categorical), coding.heads[moves]),
        )

    def writable_rows(self, draw: Callable[[int], np.ndarray], n_rows: int) -> np.ndarray:
        """Leave out the rows that hold a rare state."""
        coding = self.schema.coding
        n_open = int(coding.is_open.sum())
        least_kept = (1 - coding.rare_share(self.n_rows_read)) ** n_open
        parts: list[np.ndarray] = []
        while (n_missing := n_rows - sum(map(len, parts))) > 0:
            rows = draw(int(n_missing / least_kept) + _SPARE_DRAWS * (n_open > 0))
            parts.append(rows[~coding.is_rare(coding.codes(rows)).any(axis=1)])
        return np.concatenate(parts)[:n_rows]

    # Training

    @classmethod
    def read(cls, options: Any, owner: Any, X: Any, sample_weight: Any) -> tuple[Schema, Batch]:
        return TableSchema.learn(owner, X, sample_weight, ColumnArguments.of(options))

    @classmethod
    def n_visible(cls, options: Any, schema: Any) -> int:
        return TableLayout(schema.coding).units.width

    @classmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple[Parameters, Layer]:
        blank = cls(**_table_fields(options, schema, batch), **no_weights())
        machine = Bipartite.blank(blank.layout.units, options.n_components, blank.hidden_units)
        return blank, Layer(machine, blank.layout.codec(Identity()))

    def start(self, options: Any, layer: Layer) -> Start:
        return replace(super().start(options, layer), ties_pairs=options.optimizer != "sgd")

    def read_more(self: Self, options: Any, owner: Any, X: Any, weight: Any) -> tuple[Self, Batch]:
        """A new label starts as the rare state that it was, and a new cell as the one it was in."""
        schema, batch = self.schema.extend(owner, X, weight, ColumnArguments.of(options))
        new = replace(self, schema=schema, n_rows_read=self.n_rows_read + _count(batch))
        if not new.has_states_of(self):
            states, shifts = new.layout.sources(self.layout)
            weights, bias, hidden_bias = self._by_state()
            is_new = states < 0
            new = new._in_gauge(
                weights[:, states] * ~is_new, bias[states] * ~is_new + shifts, hidden_bias
            )
            new = replace(new, label_shares=_label_shares(new.layout))
        return new, batch

    def has_states_of(self, old: Any) -> bool:
        coding, before = self.schema.coding, old.schema.coding
        has_same_cells = all(cells is before.cut[k] for k, cells in coding.cut.items())
        return has_same_cells and np.array_equal(coding.n_codes, before.n_codes)


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedParameters(RealParameters, TableParameters):
    schema: TableSchema

    @property
    def real_columns(self) -> np.ndarray:
        return self.layout.real_columns

    def layer(self) -> Layer:
        standardiser, scales = self._codecs()
        arrays = self._standardised(*self._by_state())
        machine = Bipartite.of(self.layout.units, *arrays, kind=self.hidden_units)
        return Layer(machine, self.layout.codec(standardiser), scales)

    def with_layer(self, layer: Layer) -> "MixedParameters":
        new = replace(self, sigma=layer.scales.decode(self.unit))
        return new._from_states(*new._unstandardised(layer))

    @classmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple[Parameters, Layer]:
        columns, scales = measured_columns(
            batch.values[:, TableLayout(schema.coding).real_columns], batch.weight
        )
        blank = cls(**_table_fields(options, schema, batch), **no_weights(), **columns)
        machine = Bipartite.blank(blank.layout.units, options.n_components, blank.hidden_units)
        codec = blank.layout.codec(Diagonal(blank.centre, blank.unit))
        return blank.with_tails(batch.values), Layer(machine, codec, scales)

    def _smooth_blocks(self) -> list[SmoothBlock]:
        first, ordered = self.layout.first_states, self.schema.coding.ordered
        return [SmoothBlock.of(cells, first[unit]) for unit, cells in ordered.items()]

    def start(self, options: Any, layer: Layer) -> Start:
        biases = [(block.place, block.log_shares) for block in self._smooth_blocks()]
        return replace(super().start(options, layer), biases=biases)

    def recipe(self, options: Any, layer: Layer, n_rows: int) -> Recipe:
        recipe = super().recipe(options, layer, n_rows)
        blocks = self._smooth_blocks()
        if not blocks:
            return recipe
        return replace(
            recipe,
            coordinates=partial(SmoothSteps, blocks=blocks, n_rows=n_rows),
            priced=partial(smooth_parameters, blocks=blocks),
        )


def _count(batch: Batch) -> float:
    return max(batch.values.shape[0], 0 if batch.weight is None else float(batch.weight.sum()))


def _table_fields(options: Any, schema: TableSchema, batch: Batch | None) -> dict[str, Any]:
    if not schema.coding.n_codes.all():
        check_is_finite(options.hidden_units, "Gaussian columns")
    return {
        "schema": schema,
        "hidden_units": options.hidden_units,
        "label_shares": _label_shares(TableLayout(schema.coding)),
        "n_rows_read": _count(batch) if batch else 1,
    }


def _label_shares(layout: TableLayout, states: np.ndarray | None = None) -> np.ndarray:
    """Return each label's share of its column in these states, beside one more of even shares."""
    entries = layout.entries
    counts = np.repeat(1 / entries.sizes, entries.sizes)
    if states is not None:
        is_label = np.repeat(layout.is_discrete, entries.sizes)
        counts += states[:, layout.public_states].sum(axis=0, dtype=float) * is_label
    return counts / np.repeat(entries.sums(counts), entries.sizes)


# Given parameters


def stated_schema(categories: Any, n_entries: int) -> TableSchema:
    """Return the columns that `categories` alone describes, for this many visible biases."""
    if (
        isinstance(categories, str | dict)
        or not hasattr(categories, "__len__")
        or not len(categories)
    ):
        raise ValueError(
            "from_parameters needs X, or categories as a list: of the labels of all columns, "
            "or with an entry for each column, which is its labels or None if it is real."
        )
    if all(np.ndim(label) == 0 and label is not None for label in categories):
        categories = [categories] * max(1, n_entries // len(categories))
    is_categorical = np.array([labels is not None for labels in categories])
    return TableSchema(len(categories), stated_types(list(categories), is_categorical, None))


def given_table(options: Any, arrays: dict[str, Any], X: Any) -> dict[str, Any]:
    """Return the fields of `TableParameters` for given `arrays`, with the columns of any `X`."""
    n_entries = len(arrays["visible_bias"])
    if X is None:
        schema, batch = stated_schema(options.categories, n_entries), None
    else:
        schema, batch = TableSchema.learn(options, X, None, ColumnArguments.of(options))
    layout = TableLayout(schema.coding)
    if layout.entries.width != n_entries:
        raise ValueError(
            f"components has {n_entries} columns, but the table needs "
            f"{layout.entries.width}: one for each label, and one for each real column."
        )
    weights, hidden_bias = layout.in_zero_sum_gauge(arrays["weights"], arrays["hidden_bias"])
    return (
        arrays
        | {"weights": weights, "hidden_bias": hidden_bias}
        | _table_fields(options, schema, batch)
    )


def given_mixed(options: Any, arrays: dict[str, Any], X: Any, sigma: Any) -> MixedParameters:
    fields = given_table(options, arrays, X)
    layout = TableLayout(fields["schema"].coding)
    means = arrays["visible_bias"][layout.entries.edges[:-1][~layout.is_discrete]]
    return MixedParameters(**fields, **given_columns(sigma, means))
