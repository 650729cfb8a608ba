"""The RBM whose hidden units set the covariance of real-valued data, as well as its mean."""

import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from skdbn._codecs.linear import SquaredFilters
from skdbn._estimator.data import finite_array
from skdbn._estimator.parameters import RandomState, check_integer, check_option, unless_auto
from skdbn._kernels.gated import split
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.layer import Layer
from skdbn._machines.student import Student
from skdbn._runtime.rows import Rows
from skdbn._training.gates import GateCoordinates
from skdbn._training.recipe import Recipe
from skdbn._training.start import GateStart
from skdbn._units.binary import Binary
from skdbn._units.outputs import outputs_of
from skdbn.rbm._base import BaseRBM
from skdbn.rbm._docs import fill_docstring
from skdbn.rbm._whitened import WhiteSpace

_FLOOR = 1e-3  # the smallest deviation in any direction, as a share of the data's
def E(n, d): return float(os.environ.get(n, d))

@fill_docstring
class MeanCovarianceRBM(BaseRBM):
    """DOC"""

    _couples_hidden_units = True

    n_filters: int | str
    gates: str

    def __init__(
        self,
        n_components: int = 100,
        *,
        n_filters: int | str = "auto",
        gates: str = "bernoulli",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        algorithm: str = "auto",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        optimizer: str = "auto",
        momentum: float | str = "auto",
        weight_decay: float | str = "auto",
        validation_fraction: float | str = "auto",
        partition: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def _has_gamma_gates(self) -> bool:
        return self.gate_shapes_ is not None

    @property
    def _parameter_names(self) -> tuple[str, ...]:
        own = "filters_", "pooling_", "base_precision_"
        return (*BaseRBM._parameter_names, *own) + ("gate_shapes_",) * self._has_gamma_gates

    def _n_visible(self, n_features: int) -> int:
        check_integer("n_filters", self.n_filters, n_features, also=["auto"])
        return 2 * int(unless_auto(self.n_filters, n_features))

    def _check_parameters(self, n_visible: int) -> None:
        super()._check_parameters(n_visible)
        check_option("gates", self.gates, ["bernoulli", "gamma"])

    def _space(self) -> WhiteSpace:
        return WhiteSpace(finite_array("mean_", self.mean_, (self.n_features_in_,)), **self._white)

    def _keep_space(self, space: WhiteSpace) -> None:
        self._white = asdict(space)
        self.mean_ = self._white.pop("centre")

    def _smoothed(self, rows: Rows, rng: np.random.Generator) -> Rows:
        return self._space().smoothed(rows, _FLOOR, rng)

    def _blank_layer(self, n_features: int, X: Any, weight: Any) -> Layer:
        space = WhiteSpace.of_rows(X, weight)
        self._keep_space(space)
        n_filters = self._n_visible(n_features) // 2
        filters = np.eye(n_features)[np.arange(n_filters) % n_features]
        zeros = np.zeros((self.n_components, n_filters))
        return _assembled(
            space, filters, zeros, zeros.copy(), np.zeros(n_filters), 1 / (filters @ filters.sum(axis=0)),
            np.zeros(self.n_components), np.ones(self.n_components) if self.gates == "gamma" else None,
        )

    def _layer(self) -> Layer:
        n_filters = len(self.filters_)
        weights, bias, hidden_bias = self._checked_arrays(n_filters)
        space = self._space()
        filters = finite_array("filters_", self.filters_, (n_filters, self.n_features_in_))
        return _assembled(space, space.whitener.on_white(filters), weights, self.pooling_, bias, self.base_precision_, hidden_bias, self.gate_shapes_)

    def _adopt(self, layer: Layer) -> None:
        machine = layer.machine
        self.filters_ = self._space().whitener.on_rows(layer.scales.filters)
        self.components_, self.pooling_ = (half.copy() for half in split(machine.weights))
        self.intercept_visible_, self.base_precision_ = (half.copy() for half in split(machine.visible_bias))
        self.intercept_hidden_ = machine.hidden_bias
        self.gate_shapes_ = None
        if isinstance(machine, Student):
            self.pooling_, self.gate_shapes_ = machine.pooling, machine.shapes

    def _start(self, layer: Layer) -> GateStart:
        return GateStart()

    def _adam_rate(self, layer):
        return E("RATE", 0.01)

    def _recipe(self, layer: Layer, n_rows: int) -> Recipe:
        recipe = super()._recipe(layer, n_rows)
        rate = recipe.learning_rate
        own = {"filters": E("RF", 0.2), "levels": E("RL", 1), "thresholds": E("RT", 2), "means": E("RM", .5), "base_means": E("RB", .5), "base_levels": E("RBL", 1)}
        return replace(
            recipe, coordinates=GateCoordinates, may_raise_decay=False, balances=False, jumps=recipe.jumps and bool(E("JUMP", 1)), own_rates={k: v * rate for k, v in own.items()}
        )


def _assembled(space, filters, weights, pooling, bias, precision, hidden_bias, shapes) -> Layer:
    units = outputs_of(filters)
    visible_bias = np.concatenate([bias, precision])
    if shapes is None:
        machine = Bipartite.of(units, np.hstack([weights, pooling]), visible_bias, hidden_bias)
    else:
        machine = Student(units, Binary(len(weights)), np.hstack([weights, 0 * weights]), visible_bias, hidden_bias, pooling, shapes)
    return Layer(machine, space.whitener, SquaredFilters(filters))
