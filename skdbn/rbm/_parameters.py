"""The parameters of an RBM, and how its family is trained.

Each family of RBMs has a subclass. It holds the public attributes, which the user may edit, and
builds the `Layer` that they describe. `options` is an estimator of that family, of which only the
constructor's arguments are read.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from skdbn._data.schema import Batch, Schema
from skdbn._estimator.attributes import finite_array
from skdbn._estimator.parameters import (
    check_integer,
    check_number,
    check_option,
    check_run_options,
    unless_auto,
)
from skdbn._inference.couplings import Moves
from skdbn._machines.layer import Layer
from skdbn._runtime.limits import check_fits_in_memory, check_job_fits
from skdbn._runtime.records import Record
from skdbn._runtime.rows import Rows
from skdbn._training.negative import N_REPLICAS, SAMPLERS
from skdbn._training.recipe import HIGHEST_USUAL_RATE, Recipe
from skdbn._training.start import Start
from skdbn._units.base import Units
from skdbn._units.hidden import HIDDEN_UNITS

SMALL_SPREAD = 0.01  # of the first weights, as Hinton (2012) advises
# Hidden units that start mostly off give models that mix and anneal better.
_ACTIVE_UNITS = 4
_ACTIVITIES = 0.05, 0.5

_BATCH_SIZE = 100
# SGD follows Theis et al. Adam's short memory and three Gibbs steps let the chains keep up with it.
_SGD_RATE = 0.005
MOMENTUM = {"adam": 0.3, "sgd": 0.9}
_ADAM_GIBBS_STEPS = 3
# Adam moves every weight by its rate, and so a hidden field by that times the root of their number.
_ADAM_FIELD_STEP = 0.1
_ADAM_RATES = 1e-4, HIGHEST_USUAL_RATE
_MIN_PRIOR_ROWS = 1000  # on fewer, a stronger prior would keep the weights from ever growing
_LEAST_DECAY_SCALE = 1e-6  # a weight's square in such units must fit in float32

# Measured peaks of training: the weights in two precisions, their shards, their gradient and
# Adam's moments; and the states and fields of a row or chain.
_BYTES_PER_COUPLING = 45
_BYTES_PER_STATE = 16
_BYTES_PER_REPLICA_STATE = 9

Self = TypeVar("Self", bound="Parameters")


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameters(Record, ABC):
    """What every RBM has. These act on the user's rows; a machine's act on standardised ones."""

    schema: Schema
    weights: np.ndarray  # (hidden, visible)
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    hidden_units: str = "bernoulli"

    schema_type: ClassVar[type[Schema]] = Schema
    min_components: ClassVar[int] = 1
    prior_precision: ClassVar[float] = 1.5  # of each coupling, under weight_decay="auto"
    # Whether the hidden marginal has pairwise terms, which only a semi-restricted layer can take.
    couples_hidden_units: ClassVar[bool] = False

    # Between the public arrays and a layer

    @abstractmethod
    def layer(self) -> Layer:
        """Return the float64 layer that the arrays describe."""

    def drawing_layer(self) -> Layer:
        """Return the layer, given that each of its states can be written as a row."""
        return self.layer()

    def with_layer(self: Self, layer: Layer) -> Self:
        """Undo `layer`."""
        machine = layer.machine
        return self.with_arrays(machine.weights, machine.visible_bias, machine.hidden_bias)

    def with_arrays(self: Self, weights: Any, visible_bias: Any, hidden_bias: Any) -> Self:
        return replace(self, weights=weights, visible_bias=visible_bias, hidden_bias=hidden_bias)

    def trained(self: Self, layer: Layer, states: np.ndarray) -> Self:
        """Do `with_layer` after training. `states` are the layer's own, like the data."""
        return self.with_layer(layer.astype(np.float64))

    def checked_arrays(self, n_visible: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weights and the two biases, or name the one that an edit has spoiled."""
        n_hidden = len(self.weights)
        return (
            finite_array("components_", self.weights, (n_hidden, n_visible)),
            finite_array("intercept_visible_", self.visible_bias, (n_visible,)),
            finite_array("intercept_hidden_", self.hidden_bias, (n_hidden,)),
        )

    def arrays(self) -> list[Any]:
        """Return all arrays on which log Z depends."""
        return [self.weights, self.visible_bias, self.hidden_bias]

    def log_z_offset(self) -> float:
        return log_z_offset(self.layer())

    def moves(self) -> Moves | None:
        """Return the changes of single discrete columns, if there are any."""
        return None

    def writable_rows(self, draw: Callable[[int], np.ndarray], n_rows: int) -> np.ndarray:
        """Return rows that the schema can decode, from a function that draws any number."""
        return draw(n_rows)

    # Before training. `owner` is the estimator that the user called: `options`, or a net above it.

    @classmethod
    def read(cls, options: Any, owner: Any, X: Any, sample_weight: Any) -> tuple[Schema, Batch]:
        """Learn the columns of training rows."""
        return cls.schema_type.learn(owner, X, sample_weight)

    @classmethod
    def n_visible(cls, options: Any, schema: Any) -> int:
        """Return the width of a visible state."""
        return schema.n_features

    @classmethod
    def check_arguments(cls, options: Any, n_visible: int) -> None:
        check_integer("n_components", options.n_components, cls.min_components)
        check_option("hidden_units", options.hidden_units, list(HIDDEN_UNITS))
        check_number("weight_sparsity", options.weight_sparsity)
        check_integer("n_iter", options.n_iter, 0, also=["auto"])
        check_number("learning_rate", options.learning_rate, above=True, also=["auto"])
        check_integer("batch_size", options.batch_size, 1, also=["auto"])
        check_option("algorithm", options.algorithm, ["auto", *SAMPLERS])
        check_integer("n_gibbs_steps", options.n_gibbs_steps, 1, also=["auto"])
        check_integer("n_chains", options.n_chains, 1, also=["auto"])
        check_option("optimizer", options.optimizer, ["auto", "adam", "sgd"])
        check_number("momentum", options.momentum, 0, 1, also=["auto"])
        check_number("weight_decay", options.weight_decay, also=["auto"])
        check_number("decay_scale", options.decay_scale, _LEAST_DECAY_SCALE, also=[None])
        check_number("validation_fraction", options.validation_fraction, 0, 1, also=["auto"])
        check_run_options(options.n_jobs, options.verbose)
        n_hidden = int(options.n_components)
        what = f"The weights of {n_visible:,} x {n_hidden:,} units"
        check_fits_in_memory(n_visible * n_hidden, what, "Use fewer components or features.")

    @classmethod
    def check_job(cls, options: Any, schema: Schema, n_rows: int) -> None:
        """Refuse wrong arguments and a job that is too large, before any allocation."""
        n_visible = cls.n_visible(options, schema)
        cls.check_arguments(options, n_visible)
        batch_size, n_chains = cls._batch_and_chains(options, n_rows)
        n_couplings = cls.n_couplings(options, n_visible)
        width = n_visible + int(options.n_components)
        n_states = (min(batch_size, n_rows) + n_chains) * width
        remedy = "Lower batch_size or n_chains; in a net, layer0__n_chains and so on."
        check_fits_in_memory(n_states, f"A batch with its {n_chains:,} chains", remedy)
        n_replica_states = (options.algorithm == "pt") * (N_REPLICAS - 1) * n_chains * width
        check_job_fits(
            _BYTES_PER_COUPLING * n_couplings
            + _BYTES_PER_STATE * n_states
            + _BYTES_PER_REPLICA_STATE * n_replica_states,
            f"Training {n_couplings:,} weights with {n_chains:,} chains",
            "Use fewer components, features or chains.",
        )

    @classmethod
    def n_couplings(cls, options: Any, n_visible: int) -> int:
        return n_visible * int(options.n_components)

    @classmethod
    @abstractmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple["Parameters", Layer]:
        """Return parameters without weights yet, and the layer of zeros that training starts from.

        `batch` holds the training rows, or is None above another layer.
        """

    # Training

    def start(self, options: Any, layer: Layer) -> Start:
        """Return how the first weights and biases are chosen."""
        activity = np.clip(_ACTIVE_UNITS / max(1, layer.machine.n_hidden), *_ACTIVITIES)
        return Start(float(activity), SMALL_SPREAD)

    def recipe(self, options: Any, layer: Layer, n_rows: int) -> Recipe:
        """Return the training arguments, with every "auto" resolved."""
        optimizer = unless_auto(options.optimizer, "adam")
        is_adam = optimizer == "adam"
        usual_rate = self.adam_rate(layer) if is_adam else _SGD_RATE
        algorithm = unless_auto(options.algorithm, "pcd")
        n_gibbs_steps = _ADAM_GIBBS_STEPS if is_adam and algorithm == "pcd" else 1
        prior = is_adam * self.prior_precision / max(n_rows, _MIN_PRIOR_ROWS)
        batch_size, n_chains = self._batch_and_chains(options, n_rows)
        return Recipe(
            learning_rate=float(unless_auto(options.learning_rate, usual_rate)),
            batch_size=batch_size,
            n_chains=n_chains,
            algorithm=algorithm,
            n_gibbs_steps=unless_auto(options.n_gibbs_steps, n_gibbs_steps),
            optimizer=optimizer,
            momentum=float(unless_auto(options.momentum, MOMENTUM[optimizer])),
            weight_decay=float(unless_auto(options.weight_decay, prior)),
            decay_scale=options.decay_scale,
            weight_sparsity=float(options.weight_sparsity),
            may_raise_decay=is_adam and options.weight_decay == "auto",
            jumps=options.algorithm == "auto",
            usual_rate=usual_rate if is_adam else np.inf,
        )

    def adam_rate(self, layer: Layer) -> float:
        return adam_rate(layer.machine.visible)

    @classmethod
    def usual_batch_size(cls, n_rows: int) -> int:
        return _BATCH_SIZE

    @classmethod
    def _batch_and_chains(cls, options: Any, n_rows: int) -> tuple[int, int]:
        batch_size = int(unless_auto(options.batch_size, cls.usual_batch_size(n_rows)))
        n_chains = unless_auto(options.n_chains, min(batch_size, max(n_rows, _BATCH_SIZE)))
        return batch_size, int(n_chains)

    def smoothed(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Return the standardised rows as training is to see them."""
        return rows

    def warn_if_floored(self, rows: Rows, names: np.ndarray, rng: np.random.Generator) -> None:
        """Warn if a variance floor decides the score of these standardised rows, as given."""

    # Training further

    def read_more(self: Self, options: Any, owner: Any, X: Any, weight: Any) -> tuple[Self, Batch]:
        """Do `read` for more rows. Return parameters that cover any new labels."""
        return self, self.schema.encode_training(owner, X, weight)

    def has_states_of(self, old: Any) -> bool:
        """Tell whether a visible state means what it did before `read_more`."""
        return True

    def resumed(self: Self, options: Any, batch: Batch) -> Self:
        """Refuse arguments that `partial_fit` cannot change, and follow the new rows' spread."""
        if options.n_components != len(self.weights):
            raise ValueError(
                f"n_components is {options.n_components}, but the fitted model has "
                f"{len(self.weights)}. partial_fit cannot change that; call fit."
            )
        if options.hidden_units != self.hidden_units:
            raise ValueError(
                f"hidden_units is {options.hidden_units!r}, but the fitted model has "
                f"{self.hidden_units!r}. partial_fit cannot change that; call fit."
            )
        return self.under(options)

    def under(self: Self, options: Any) -> Self:
        """Return the same density, whose layer trains the parameters that `options` ask for."""
        return self

    def centred_on(self: Self, values: np.ndarray) -> Self:
        """Return the same density, whose layer keeps its digits near these complete rows."""
        return self


def no_weights() -> dict[str, Any]:
    """Return the arrays of parameters that are yet to be trained."""
    return {"weights": np.empty((0, 0)), "visible_bias": np.empty(0), "hidden_bias": np.empty(0)}


def check_is_finite(hidden_units: str, real_units: str) -> None:
    """Refuse real-valued hidden units over these real-valued visible ones."""
    if hidden_units != "bernoulli":
        raise ValueError(
            f"hidden_units={hidden_units!r} cannot be paired with {real_units}, since Z is "
            "infinite once their weights are large. Use 'bernoulli', or a MixedRBM with "
            "numeric='auto', which cuts numbers into cells."
        )


def log_z_offset(layer: Layer) -> float:
    """Return what turns the machine's log Z into that of the documented energy, over rows.

    That energy has |x - b|^2 / 2 for real units, where the machine's has |x|^2 / 2 - b'x.
    """
    real_bias = layer.machine.visible_bias[layer.machine.visible.is_unit_gaussian]
    return -layer.codec.log_jacobian - float(real_bias @ real_bias) / 2


def adam_rate(visible: Units) -> float:
    n_active = visible.density * visible.width
    return float(np.clip(_ADAM_FIELD_STEP / np.sqrt(n_active), *_ADAM_RATES))


def with_damping(recipe: Recipe, options: Any) -> Recipe:
    """Allow damped steps under Adam at its automatic rate, which can make up for them."""
    return replace(recipe, may_damp=not recipe.is_plain and options.learning_rate == "auto")
