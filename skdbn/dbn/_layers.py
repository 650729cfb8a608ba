"""The `layers` argument: sizes or estimators, their nested parameters, and greedy training."""

import re
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skdbn._data.schema import Batch, BitSchema, Schema
from skdbn._data.table_schema import TableSchema
from skdbn._estimator.base import SavedEstimator
from skdbn._estimator.parameters import make_rng, unless_auto
from skdbn._machines.forms import hidden_form
from skdbn._machines.layer import Layer
from skdbn._runtime.rows import Rows
from skdbn._training.inputs import hidden_rows
from skdbn.rbm._base import BaseRBM, family_of
from skdbn.rbm._fitting import fit_layer
from skdbn.rbm._parameters import Parameters
from skdbn.rbm.bernoulli import BernoulliRBM
from skdbn.rbm.gaussian import GaussianRBM
from skdbn.rbm.mixed import MixedRBM
from skdbn.rbm.semi_restricted import SemiRestrictedRBM

_KEY = re.compile(r"layer(\d+)(?:__(.+))?")
_FIRST_LAYERS = {BitSchema: BernoulliRBM, Schema: GaussianRBM, TableSchema: MixedRBM}


class LayeredEstimator(SavedEstimator):
    """Makes `layers[k]` searchable as `layer<k>`, and its parameters as `layer<k>__<name>`.

    A size has no type until the data is seen, so its parameters wait in `layer_params`.
    """

    layers: Any
    layer_params: dict[str, Any] | None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with the layers' own if `deep`."""
        params = super().get_params(deep)
        if deep and isinstance(self.layers, list | tuple):
            for k, layer in enumerate(self.layers):
                params[f"layer{k}"] = layer
                own = layer.get_params() if isinstance(layer, BaseRBM) else {}
                params |= {f"layer{k}__{name}": value for name, value in own.items()}
        if deep and isinstance(self.layer_params, dict):
            params |= self.layer_params
        return params

    def set_params(self, **params: Any) -> Any:
        """Set parameters, also nested ones such as `layer0__sigma`, and return self."""
        matches = {key: match for key in params if (match := _KEY.fullmatch(key))}
        super().set_params(**{key: params[key] for key in params if key not in matches})
        for key in sorted(matches, key=len):  # a layer before its parameters
            self._set_layer(key, int(matches[key][1]), matches[key][2], params[key])
        return self

    def _set_layer(self, key: str, k: int, name: str | None, value: Any) -> None:
        if not isinstance(self.layers, list | tuple) or k >= len(self.layers):
            raise ValueError(f"Invalid parameter {key!r}: layers={self.layers!r} has no layer {k}.")
        if name is None:
            if value is not self.layers[k]:
                self.layers = type(self.layers)([*self.layers[:k], value, *self.layers[k + 1 :]])
        elif isinstance(self.layers[k], BaseRBM) and key not in (self.layer_params or {}):
            self.layers[k].set_params(**{name: value})
        elif name.split("__")[0] in _parameters_of_sizes():
            self.layer_params = {**(self.layer_params or {}), key: value}
        else:
            raise ValueError(f"Invalid parameter {key!r}: no layer has a parameter {name!r}.")


def with_first_layers_tags(tags: Tags, layers: Any) -> Tags:
    """A model takes the input, and gives the types of output, that its first layer does."""
    first = layers[0] if isinstance(layers, list | tuple) and layers else None
    if isinstance(first, BaseRBM):
        tags.input_tags = get_tags(first).input_tags
        tags.transformer_tags = get_tags(first).transformer_tags
    return tags


def pass_down(model: Any, layer: BaseRBM, n_iter: int | str, rng: np.random.Generator) -> None:
    """Give a layer its length, a seed and the model's run options, unless it has its own."""
    seed = int(rng.integers(2**31))
    layer.n_iter = unless_auto(layer.n_iter, n_iter)
    layer.n_jobs = model.n_jobs if layer.n_jobs is None else layer.n_jobs
    layer.verbose = layer.verbose or model.verbose
    layer.random_state = seed if layer.random_state is None else layer.random_state


def _parameters_of_sizes() -> set[str]:
    """Return the parameters of every RBM that a size can stand for."""
    kinds = GaussianRBM, SemiRestrictedRBM, MixedRBM
    return {name for kind in kinds for name in kind().get_params()}


def build_layers(
    layers: Any, layer_params: Any, first_schema: Callable[[], type[Schema]], upper: Any = None
) -> list[BaseRBM]:
    """Return unfitted estimators for `layers`.

    A size at the bottom means the layer for the data's `first_schema`, which is asked only then.
    Higher up it means the type `upper`, by default semi-restricted above real-valued units.
    """
    if not isinstance(layers, list | tuple | np.ndarray) or not len(layers):
        raise ValueError(f"layers must be a list of sizes or RBMs, bottom first; got {layers!r}.")
    built: list[BaseRBM] = []
    for layer in layers:
        if isinstance(layer, BaseRBM):
            built.append(clone(layer))
        elif not isinstance(layer, Integral) or isinstance(layer, bool) or layer < 1:
            raise ValueError(
                f"Each of layers must be a positive size or an skdbn RBM; got {layer!r}."
            )
        elif built:
            usual = SemiRestrictedRBM if family_of(built[0]).couples_hidden_units else BernoulliRBM
            built.append((upper or usual)(int(layer)))
        else:
            built.append(_FIRST_LAYERS[first_schema()](int(layer)))
    _apply(built, layer_params)
    return built


def _apply(layers: list[BaseRBM], layer_params: Any) -> None:
    if not isinstance(layer_params, dict | None):
        raise ValueError(f"layer_params must be a dict or None; got {layer_params!r}.")
    for key, value in (layer_params or {}).items():
        match = _KEY.fullmatch(key)
        if not match or not match[2] or int(match[1]) >= len(layers):
            raise ValueError(f"Invalid parameter {key!r} for {len(layers)} layers.")
        layers[int(match[1])].set_params(**{match[2]: clone(value, safe=False)})


def is_binary_layer(layer: BaseRBM) -> bool:
    return family_of(layer).schema_type is BitSchema


def check_stackable(layers: list[BaseRBM]) -> None:
    for k, layer in enumerate(layers):
        if k and not is_binary_layer(layer):
            raise ValueError(
                f"Layer {k} is a {type(layer).__name__}, which can only be the first: "
                "the layers above it model binary hidden states."
            )
        if layer.hidden_units != "bernoulli" or getattr(layer, "lateral", False):
            raise ValueError(
                f"Layer {k} has real-valued hidden_units or lateral=True, which only an RBM on its "
                "own can have. A DeepBoltzmannMachine takes lateral=True itself."
            )
        if k < len(layers) - 1 and layer.n_components == 0:
            raise ValueError(f"Layer {k} has n_components=0, so no layer can go above it.")


def blank_layers(
    layers: list[BaseRBM], schema: Schema, n_rows: int, batch: Batch | None = None
) -> list[tuple[Parameters, Layer]]:
    """Check every layer's job, and return its `Parameters.blank`. `batch` is for a bottom one."""
    blanks = []
    for rbm in layers:
        family_of(rbm).check_job(rbm, schema, n_rows)
        rbm.n_features_in_ = schema.n_features
        blanks.append(family_of(rbm).blank(rbm, schema, batch))
        schema, batch = BitSchema(int(rbm.n_components)), None
    return blanks


def fit_greedily(layers: list[BaseRBM], blanks: list[tuple[Parameters, Layer]], rows: Rows) -> None:
    """Train each layer, from its blank, on hidden states of the ones below."""
    prior = None
    for rbm, (parameters, blank) in zip(layers, blanks, strict=True):
        rbm.record_ = fit_layer(rbm, parameters, blank, rows, prior)
        layer = rbm.record_.layer()
        rows = hidden_rows(rows, layer, make_rng(rbm.record_.seed))
        prior = hidden_form(layer.machine)


def check_chain(fitted: Any) -> None:
    """Refuse what is not a list of fitted layers that fit on each other."""
    if not isinstance(fitted, list | tuple) or not fitted:
        raise ValueError(f"from_layers needs a list of fitted RBMs; got {fitted!r}.")
    for k, layer in enumerate(fitted):
        if not isinstance(layer, BaseRBM):
            raise TypeError(f"Layer {k} must be an skdbn RBM; got {type(layer)}.")
        check_is_fitted(layer)
        if k and layer.n_features_in_ != len(fitted[k - 1].components_):
            raise ValueError(
                f"Layer {k} has {layer.n_features_in_} features, but the layer below has "
                f"{len(fitted[k - 1].components_)} hidden units."
            )
    check_stackable(list(fitted))
