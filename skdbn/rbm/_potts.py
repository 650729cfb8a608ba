"""The family for labels alone, whose columns may also be coupled in pairs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdbn._data.schema import Batch
from skdbn._estimator.attributes import finite_array
from skdbn._estimator.parameters import check_integer, check_option
from skdbn._machines.ising import allowed_links
from skdbn._machines.lateral import Lateral
from skdbn._machines.layer import Layer
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._training.recipe import Recipe
from skdbn._training.start import Start
from skdbn.rbm._parameters import Parameters, with_damping
from skdbn.rbm._tabular import TableParameters

# Adam moves all couplings at once, which beyond this many columns shifts whole modes.
_COLUMNS_AT_FULL_RATE = 30


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoricalParameters(TableParameters):
    lateral: np.ndarray | None = None  # (labels, labels)

    min_components = 0
    prior_precision = 5.0  # chosen on held-out sequences of a protein family

    @property
    def sigma(self) -> np.ndarray:
        """Of no column, as in a mixed table that holds only labels."""
        return np.empty(0)

    def layer(self) -> Layer:
        layer = super().layer()
        if self.lateral is None:
            return layer
        return replace(layer, machine=Lateral.added_to(layer.machine, self._lateral_by_state()))

    def _lateral_by_state(self) -> np.ndarray:
        """A rare state is coupled as its column's labels are on average."""
        entries = self.layout.entries
        lateral = finite_array("lateral_", self.lateral, (entries.width,) * 2)
        if not np.allclose(lateral, lateral.T) or lateral[~allowed_links(entries)].any():
            raise ValueError("lateral_ must be symmetric, and zero between a column's own labels.")
        for _ in range(2):
            lateral = self.layout.by_state(lateral, self.label_shares).T
        return np.ascontiguousarray(lateral)

    def with_layer(self, layer: Layer) -> "CategoricalParameters":
        new = super().with_layer(layer)
        if (pairs := layer.machine.conditional.pairs) is None:
            return new
        states = self.layout.public_states
        return new.with_lateral(pairs[np.ix_(states, states)])

    def with_lateral(self, lateral: np.ndarray) -> "CategoricalParameters":
        """Hold these couplings in the zero-sum gauge. The biases take what that leaves over."""
        layout = self.layout
        lateral = (lateral + lateral.T) / 2 * allowed_links(layout.entries)
        bias = self.visible_bias + layout.column_means(lateral).sum(axis=1)
        for _ in range(2):
            lateral = (lateral - layout.column_means(lateral).repeat(layout.entries.sizes, 1)).T
        new = self._in_gauge(self.weights, bias, self.hidden_bias)
        return replace(new, lateral=lateral)

    def arrays(self) -> list[Any]:
        return super().arrays() + [self.lateral] * (self.lateral is not None)

    @classmethod
    def check_arguments(cls, options: Any, n_visible: int) -> None:
        check_option("lateral", options.lateral, [True, False])
        check_integer("n_components", options.n_components, 0 if options.lateral else 1)
        super().check_arguments(options, n_visible)
        what = f"Lateral weights on {n_visible:,} labels"
        check_fits_in_memory(options.lateral * n_visible**2, what, "Use lateral=False.")

    @classmethod
    def n_couplings(cls, options: Any, n_visible: int) -> int:
        return super().n_couplings(options, n_visible) + options.lateral * n_visible**2

    @classmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple[Parameters, Layer]:
        blank, layer = super().blank(options, schema, batch)
        if options.lateral:
            zeros = np.zeros((layer.machine.n_visible,) * 2)
            layer = replace(layer, machine=Lateral.added_to(layer.machine, zeros))
        return blank, layer

    def start(self, options: Any, layer: Layer) -> Start:
        start = super().start(options, layer)
        return replace(start, ties_pairs=False) if options.lateral else start

    def recipe(self, options: Any, layer: Layer, n_rows: int) -> Recipe:
        recipe = super().recipe(options, layer, n_rows)
        # Large weights on rare labels would pass for couplings.
        recipe = replace(recipe, may_spare_large=False)
        if not options.lateral:
            return with_damping(recipe, options)
        share = 1 if recipe.is_plain else min(1, _COLUMNS_AT_FULL_RATE / self.schema.n_features)
        return replace(
            recipe,
            own_rates={"lateral": share * recipe.learning_rate},
            gradient_factors={"lateral": allowed_links(layer.machine.visible).astype(np.float32)},
            has_spare_units=True,
        )

    def read_more(self, options: Any, owner: Any, X: Any, weight: Any) -> tuple[Any, Batch]:
        if bool(options.lateral) != (self.lateral is not None):
            raise ValueError("partial_fit cannot change lateral; call fit.")
        new, batch = super().read_more(options, owner, X, weight)
        if self.lateral is not None and not new.has_states_of(self):
            states, _ = new.layout.sources(self.layout)
            is_old = states >= 0
            lateral = self._lateral_by_state()[np.ix_(states, states)]
            new = new.with_lateral(lateral * is_old * is_old[:, None])
        return new, batch
