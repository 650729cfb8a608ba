"""The family whose hidden units gate the precisions of filters' outputs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, gammaln

from skdbn._codecs.linear import SquaredFilters
from skdbn._data.schema import Batch, Schema
from skdbn._estimator.attributes import finite_array
from skdbn._estimator.floors import judged_rows
from skdbn._estimator.parameters import check_integer, check_option, unless_auto
from skdbn._kernels.gated import split
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.layer import Layer
from skdbn._machines.machine import Machine
from skdbn._machines.student import Student
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._runtime.rows import Rows
from skdbn._training.recipe import Recipe
from skdbn._training.start import Start
from skdbn._units.binary import Binary
from skdbn._units.outputs import outputs_of
from skdbn.rbm._filter_starts import GateStart
from skdbn.rbm._gate_steps import GammaCoordinates, GateCoordinates
from skdbn.rbm._parameters import Parameters, no_weights
from skdbn.rbm._whitened import WhiteSpace

_FLOOR = 1e-3  # the smallest deviation in any direction, as a share of the data's

# Steps in the logs of the precisions go far, so fewer and larger batches will do.
_EPOCHS = 40
_BATCH_SIZES = 100, 300
_BATCHES_PER_EPOCH = 100
_ADAM_RATE = 0.025
_USUAL_GATES = 100  # more of them each take a shorter step
_RATE_SHARES = {"thresholds": 2.0, "means": 0.5, "base_means": 0.5}
_FILTER_TURN = 0.8  # the length of a filter's step, in learning rates
_MOST_FILTER_SHARE = 0.2
_MOST_OVERCOMPLETE_GAIN = 3  # filters that have others to stand in for them can turn faster
# Decay evens out a gate's pool, but true pools are sparse. Beyond these rows, which can show that,
# its hold on them falls faster than one over the rows.
_ROWS_FOR_SPARSE_POOLS = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class GatedParameters(Parameters):
    """The symbols are those of `MeanCovarianceRBM`."""

    filters: np.ndarray  # A: (filters, features)
    pooling: np.ndarray  # P: (gates, filters)
    base_precision: np.ndarray  # l: (filters,)
    gate_shapes: np.ndarray  # a: (gates,), or empty for binary gates
    space: WhiteSpace  # whose centre is m
    # The machine's outputs are these times the public ones, and so have a variance of about 1.
    gains: np.ndarray

    couples_hidden_units = True

    # Between the public arrays and a layer

    def layer(self) -> Layer:
        gains = self.gains
        weights, bias, hidden_bias = self.checked_arrays(len(gains))
        pooling, base_precision, shapes = _checked_gates(
            weights, self.pooling, self.base_precision, self.gate_shapes
        )
        whitener = self._checked_space().whitener
        filters = finite_array("filters_", self.filters, (len(gains), self.schema.n_features))
        filters = whitener.on_white(gains[:, None] * filters)
        _check_spanning(filters)
        visible_bias = np.concatenate([bias / gains, base_precision / gains**2])
        arrays = weights / gains, pooling / gains**2, shapes, visible_bias, hidden_bias
        return Layer(_machine(filters, *arrays), whitener, SquaredFilters(filters))

    def _checked_space(self) -> WhiteSpace:
        centre = finite_array("mean_", self.space.centre, (self.schema.n_features,))
        return replace(self.space, centre=centre)

    def with_layer(self, layer: Layer) -> "GatedParameters":
        gains = self.gains
        arrays = layer.parameters()
        weights, precisions = split(arrays["weights"])
        bias, base_precision = split(arrays["visible_bias"])
        return replace(
            self.with_arrays(gains * weights, gains * bias, arrays["hidden_bias"]),
            filters=self.space.whitener.on_rows(arrays["filters"]) / gains[:, None],
            pooling=gains**2 * arrays.get("pooling", precisions),
            base_precision=gains**2 * base_precision,
            gate_shapes=arrays.get("shapes", np.empty(0)),
        )

    def arrays(self) -> list[Any]:
        gates = self.pooling, self.base_precision, self.gate_shapes
        return [*super().arrays(), self.filters, *gates]

    def log_z_offset(self) -> float:
        """The machine's gamma gates have densities, and the documented ones lack Gamma(a)."""
        return super().log_z_offset() + float(gammaln(self.gate_shapes).sum())

    @classmethod
    def given(
        cls,
        arrays: dict[str, Any],
        filters: np.ndarray,
        pooling: Any,
        base_precision: Any,
        shapes: np.ndarray,
        mean: Any,
    ) -> "GatedParameters":
        """Return the parameters that `from_parameters` was given. `arrays` are any RBM's."""
        n_filters, n_features = filters.shape
        pooling, base_precision, shapes = _checked_gates(
            arrays["weights"],
            finite_array("pooling", pooling).copy(),
            _one_for_each("base_precision", base_precision, n_filters),
            shapes,
        )
        usual_gates = shapes if shapes.size else expit(arrays["hidden_bias"])
        roots = np.sqrt(base_precision + usual_gates @ pooling)
        whitening = roots[:, None] * filters
        _check_spanning(whitening)
        return cls(
            schema=Schema(n_features),
            **arrays,
            filters=filters,
            pooling=pooling,
            base_precision=base_precision,
            gate_shapes=shapes,
            space=WhiteSpace.of_filters(whitening, _one_for_each("mean", mean, n_features)),
            gains=roots * np.sqrt(n_filters / n_features),
        )

    # Training

    @classmethod
    def n_visible(cls, options: Any, schema: Any) -> int:
        return 2 * count_filters(options, schema.n_features)

    @classmethod
    def check_arguments(cls, options: Any, n_visible: int) -> None:
        super().check_arguments(options, n_visible)
        check_option("gates", options.gates, ["bernoulli", "gamma"])

    @classmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple[Parameters, Layer]:
        space = WhiteSpace.of_rows(batch.values, batch.weight)
        n_hidden = options.n_components
        n_filters = count_filters(options, schema.n_features)
        filters = np.eye(n_filters, schema.n_features)
        zeros = np.zeros((n_hidden, n_filters))
        shapes = np.ones(n_hidden if options.gates == "gamma" else 0)
        biases = np.zeros(2 * n_filters), np.zeros(n_hidden)
        machine = _machine(filters, zeros, zeros.copy(), shapes, *biases)
        untrained: dict[str, Any] = dict.fromkeys(
            ["filters", "pooling", "base_precision", "gate_shapes"], zeros
        )
        blank = cls(
            schema=schema, space=space, gains=np.ones(n_filters), **untrained | no_weights()
        )
        return blank, Layer(machine, space.whitener, SquaredFilters(filters))

    def start(self, options: Any, layer: Layer) -> Start:
        return GateStart(super().start(options, layer).activity, spread=1.0)

    @classmethod
    def usual_batch_size(cls, n_rows: int) -> int:
        return int(np.clip(n_rows // _BATCHES_PER_EPOCH, *_BATCH_SIZES))

    def adam_rate(self, layer: Layer) -> float:
        return _ADAM_RATE * min(1.0, _USUAL_GATES / layer.machine.n_hidden) ** 0.5

    def recipe(self, options: Any, layer: Layer, n_rows: int) -> Recipe:
        recipe = super().recipe(options, layer, n_rows)
        n_features = self.schema.n_features
        filter_share = min(_FILTER_TURN / n_features**0.5, _MOST_FILTER_SHARE)
        filter_share *= min(len(self.gains) / n_features, _MOST_OVERCOMPLETE_GAIN)
        shares = _RATE_SHARES | {"filters": filter_share}
        return replace(
            recipe,
            own_rates={name: share * recipe.learning_rate for name, share in shares.items()},
            most_decay={"contrasts": _ROWS_FOR_SPARSE_POOLS / n_rows**2},
            coordinates=GammaCoordinates if isinstance(layer.machine, Student) else GateCoordinates,
            usual_epochs=_EPOCHS,
            may_raise_decay=False,
            tilts_biases=False,  # a tilt could make a precision negative
            saturated_weight=np.inf,  # precisions have no usual size
            has_spare_units=True,
        )

    def smoothed(self, rows: Rows, rng: np.random.Generator) -> Rows:
        return self.space.smoothed(rows, _FLOOR, rng)

    def warn_if_floored(self, rows: Rows, names: np.ndarray, rng: np.random.Generator) -> None:
        layer = self.layer()
        white = judged_rows(rows, rng)
        states = layer.scales.encode(white)
        field = layer.machine.slope_field(states, layer.machine.hidden_mean(states))
        filters = layer.parameters()["filters"]
        self.space.warn_if_floored(_FLOOR, filters, white, split(field)[1], names)

    def resumed(self, options: Any, batch: Batch) -> "GatedParameters":
        new = super().resumed(options, batch)
        fitted = len(self.gains), "gamma" if len(self.gate_shapes) else "bernoulli"
        if (count_filters(options, self.schema.n_features), options.gates) != fitted:
            raise ValueError(
                f"The fitted model has n_filters={fitted[0]} and gates={fitted[1]!r}. partial_fit "
                "cannot change those; call fit."
            )
        space = self._checked_space().woken_by(batch.values, batch.weight)
        return replace(new, space=space).with_layer(self.layer())


def count_filters(options: Any, n_features: int) -> int:
    check_integer("n_filters", options.n_filters, n_features, also=["auto"])
    n_filters = int(unless_auto(options.n_filters, n_features))
    if n_filters > n_features:
        what = f"The products of {n_filters:,} filters of {n_features:,} features"
        check_fits_in_memory(n_filters * n_features**2, what, "Use n_filters='auto'.")
    return n_filters


def _checked_gates(
    weights: np.ndarray, pooling: Any, base_precision: Any, shapes: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return P, l and a, which the user may have edited."""
    n_hidden, n_filters = weights.shape
    shapes = finite_array("gate_shapes_", shapes, (np.size(shapes),))
    pooling = finite_array("pooling_", pooling, (len(shapes) or n_hidden, n_filters))
    base_precision = finite_array("base_precision_", base_precision, (n_filters,))
    if np.any(pooling < 0):
        raise ValueError("pooling_ must not be negative: gates add precision.")
    for name, values in [("base_precision_", base_precision), ("gate_shapes_", shapes)]:
        if np.any(values <= 0):
            raise ValueError(f"{name} must be positive, or the density has no integral.")
    return pooling, base_precision, shapes


def _one_for_each(name: str, values: Any, count: int) -> np.ndarray:
    return np.full(count, finite_array(name, values, (count,) if np.ndim(values) else ()))


def _check_spanning(filters: np.ndarray) -> None:
    lengths = np.linalg.norm(filters, axis=0)
    if not lengths.all() or np.linalg.matrix_rank(filters / lengths) < len(lengths):
        raise ValueError(
            f"filters_ must span all {len(lengths)} features, or the density has no integral."
        )


def _machine(
    filters: np.ndarray,
    weights: np.ndarray,
    pooling: np.ndarray,
    shapes: np.ndarray,
    visible_bias: np.ndarray,
    hidden_bias: np.ndarray,
) -> Machine:
    units = outputs_of(filters)
    if not len(shapes):
        return Bipartite.of(units, np.hstack([weights, pooling]), visible_bias, hidden_bias)
    weights = np.hstack([weights, np.zeros_like(weights)])
    return Student(units, Binary(len(weights)), weights, visible_bias, hidden_bias, pooling, shapes)
