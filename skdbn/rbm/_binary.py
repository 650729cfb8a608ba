"""The families with binary visible units. Only they can stand on another layer."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import issymmetric

from skdbn._codecs.discrete import Bits
from skdbn._data.schema import BitSchema
from skdbn._estimator.attributes import finite_array
from skdbn._estimator.parameters import check_integer, check_number, check_option, unless_auto
from skdbn._inference.couplings import BitMoves
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.lateral import Lateral, MeanFieldChains
from skdbn._machines.layer import Layer
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._training.recipe import Recipe
from skdbn._training.start import Start
from skdbn._units.binary import Binary
from skdbn.rbm._parameters import MOMENTUM, SMALL_SPREAD, Parameters, no_weights, with_damping

# scikit-learn's users pass rates such as 0.06 and 0.1. Adam takes whole steps on the faintest
# gradient, and above this rate they switch hidden units off.
_HIGHEST_AUTO_RATE = 0.01
_WIDEST_START = 0.1

_LATERAL_RATE_SHARE = 0.1  # beside hidden units, as in Theis et al.
# Adam moves all couplings at once, which beyond this many features shifts whole modes.
_FEATURES_AT_FULL_RATE = 100


class BernoulliParameters(Parameters):
    schema_type = BitSchema

    def layer(self) -> Layer:
        return Layer(_bipartite(self), Bits())

    def moves(self) -> BitMoves:
        return BitMoves(self.schema.n_features)

    @classmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple[Parameters, Layer]:
        kind = options.hidden_units
        machine = Bipartite.blank(Binary(schema.n_features), options.n_components, kind)
        return cls(schema=schema, hidden_units=kind, **no_weights()), Layer(machine, Bits())

    def start(self, options: Any, layer: Layer) -> Start:
        start = super().start(options, layer)
        if options.optimizer == "sgd":
            # The less momentum it has, the slower it is to wake hidden units that start mostly off.
            momentum = unless_auto(options.momentum, MOMENTUM["sgd"])
            return replace(start, activity=max(start.activity, (1 - momentum) / 2))
        # A high rate goes with few epochs, of which small weights would spend many growing apart.
        spread = min(SMALL_SPREAD + 2 * _excess_rate(options), _WIDEST_START)
        return replace(start, spread=spread, ties_pairs=True)

    def recipe(self, options: Any, layer: Layer, n_rows: int) -> Recipe:
        recipe = super().recipe(options, layer, n_rows)
        recipe = with_damping(recipe, options)
        is_too_high = _excess_rate(options) > 0
        return replace(recipe, learning_rate=_HIGHEST_AUTO_RATE) if is_too_high else recipe


def _bipartite(own: Parameters) -> Bipartite:
    n_visible = own.schema.n_features
    return Bipartite.of(Binary(n_visible), *own.checked_arrays(n_visible), kind=own.hidden_units)


def _excess_rate(options: Any) -> float:
    excess = unless_auto(options.learning_rate, 0) - _HIGHEST_AUTO_RATE
    return max(float(excess), 0.0) if options.optimizer == "auto" else 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class SemiRestrictedParameters(Parameters):
    lateral: np.ndarray  # (visible, visible)
    # Above another layer, or with given weights, the lateral ones start near their best.
    models_data: bool = False

    schema_type = BitSchema
    min_components = 0

    def layer(self) -> Layer:
        lateral = checked_lateral("lateral_", self.lateral, self.schema.n_features)
        return Layer(Lateral.added_to(_bipartite(self), lateral), Bits())

    def with_layer(self, layer: Layer) -> "SemiRestrictedParameters":
        lateral = layer.parameters()["lateral"]  # whose halves rounding lets drift apart
        return replace(super().with_layer(layer), lateral=(lateral + lateral.T) / 2)

    def arrays(self) -> list[Any]:
        return [*super().arrays(), self.lateral]

    def moves(self) -> BitMoves:
        return BitMoves(self.schema.n_features)

    @classmethod
    def check_arguments(cls, options: Any, n_visible: int) -> None:
        super().check_arguments(options, n_visible)
        check_number("lateral_learning_rate", options.lateral_learning_rate, also=["auto"])
        check_option("lateral_sampler", options.lateral_sampler, ["gibbs", "mean_field"])
        check_integer("n_mean_field_steps", options.n_mean_field_steps, 1)
        check_number("damping", options.damping, 0, 1)
        if options.algorithm == "pt" and options.lateral_sampler == "mean_field":
            raise ValueError("algorithm='pt' needs exact transitions: use lateral_sampler='gibbs'.")
        what = f"Lateral weights on {n_visible:,} features"
        check_fits_in_memory(n_visible**2, what, "Use BernoulliRBM, or fewer features.")

    @classmethod
    def n_couplings(cls, options: Any, n_visible: int) -> int:
        return super().n_couplings(options, n_visible) + n_visible**2

    @classmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple[Parameters, Layer]:
        kind, n_visible = options.hidden_units, schema.n_features
        own = {"hidden_units": kind, "lateral": np.empty(0), "models_data": batch is not None}
        machine = Bipartite.blank(Binary(n_visible), options.n_components, kind)
        layer = Layer(Lateral.added_to(machine, np.zeros((n_visible, n_visible))), Bits())
        return cls(schema=schema, **no_weights(), **own), layer

    def start(self, options: Any, layer: Layer) -> Start:
        # The lateral weights leave so weak a gradient that, without Adam's scaling, weight decay
        # would switch rarely active units off for good.
        start = super().start(options, layer)
        return replace(start, activity=1 / 2) if options.optimizer == "sgd" else start

    def recipe(self, options: Any, layer: Layer, n_rows: int) -> Recipe:
        # Where the lateral weights explain the rows, a rate that keeps all units alive fits worse.
        recipe = replace(super().recipe(options, layer, n_rows), has_spare_units=True)
        recipe = replace(recipe, own_rates=self._own_rates(options, recipe))
        if options.lateral_sampler == "gibbs":
            return recipe
        mean_field = {"n_updates": options.n_mean_field_steps, "damping": options.damping}
        return replace(recipe, make_chains=partial(MeanFieldChains, **mean_field), jumps=False)

    def _own_rates(self, options: Any, recipe: Recipe) -> dict[str, float]:
        if not isinstance(options.lateral_learning_rate, str):
            return {"lateral": float(options.lateral_learning_rate)}
        share = 1 if recipe.is_plain else min(1, _FEATURES_AT_FULL_RATE / self.schema.n_features)
        rate = share * recipe.learning_rate
        if not options.n_components or (recipe.jumps and not recipe.is_plain and self.models_data):
            # Hidden units that learned faster would take the pairs' work, and do it worse.
            return {"lateral": rate, "weights": rate}
        return {"lateral": _LATERAL_RATE_SHARE * share * rate}


def checked_lateral(name: str, values: Any, n_visible: int) -> np.ndarray:
    """Check lateral weights that the user gave or may have edited."""
    lateral = finite_array(name, values, (n_visible, n_visible))
    is_symmetric = issymmetric(lateral, atol=1e-6, rtol=1e-6)
    if not is_symmetric or lateral.diagonal().any():
        raise ValueError(
            f"{name} must be symmetric with a zero diagonal; the energy holds x'Lx/2. Add half of "
            "a diagonal to the visible biases."
        )
    return lateral
