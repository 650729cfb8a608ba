"""The arguments that all layers share: their checks, and what "auto" stands for."""

from typing import Any

import numpy as np

from skdbn._estimator.parameters import (
    RandomState,
    check_integer,
    check_number,
    check_option,
    check_run_options,
    unless_auto,
)
from skdbn._machines.layer import Layer
from skdbn._runtime.limits import check_fits_in_memory, check_job_fits
from skdbn._training.negative import N_REPLICAS, SAMPLERS
from skdbn._training.recipe import Recipe
from skdbn._training.start import Start
from skdbn._units.protocols import Units
from skdbn.rbm._fitted import FittedLayer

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
_ADAM_RATES = 1e-4, 0.01
_MIN_PRIOR_ROWS = 1000  # on fewer, a stronger prior would keep the weights from ever growing
_LEAST_DECAY_SCALE = 1e-6  # a weight's square in such units must fit in float32

# Measured peaks of training: the weights in two precisions, their shards, their gradient and
# Adam's moments; and the states and fields of a row or chain.
_BYTES_PER_COUPLING = 45
_BYTES_PER_STATE = 16
_BYTES_PER_REPLICA_STATE = 9


class ConfiguredLayer(FittedLayer):
    """Turns the arguments into a `Recipe` and a `Start`."""

    _min_components = 1
    _prior_precision = 1.5  # of each coupling, under weight_decay="auto"

    n_components: int
    n_iter: int | str
    learning_rate: float | str
    batch_size: int | str
    algorithm: str
    n_gibbs_steps: int | str
    n_chains: int | str
    optimizer: str
    momentum: float | str
    weight_decay: float | str
    decay_scale: float | None = None  # for a model that was saved without one
    validation_fraction: float | str
    random_state: RandomState

    def __init__(
        self,
        n_components: int = 256,
        *,
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        algorithm: str = "auto",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        optimizer: str = "auto",
        momentum: float | str = "auto",
        weight_decay: float | str = "auto",
        decay_scale: float | None = None,
        validation_fraction: float | str = "auto",
        partition: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    def _keep_arguments(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments as they are, which is all that scikit-learn allows."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _check_parameters(self, n_visible: int) -> None:
        check_integer("n_components", self.n_components, self._min_components)
        check_integer("n_iter", self.n_iter, 0, also=["auto"])
        check_number("learning_rate", self.learning_rate, above=True, also=["auto"])
        check_integer("batch_size", self.batch_size, 1, also=["auto"])
        check_option("algorithm", self.algorithm, ["auto", *SAMPLERS])
        check_integer("n_gibbs_steps", self.n_gibbs_steps, 1, also=["auto"])
        check_integer("n_chains", self.n_chains, 1, also=["auto"])
        check_option("optimizer", self.optimizer, ["auto", "adam", "sgd"])
        check_number("momentum", self.momentum, 0, 1, also=["auto"])
        check_number("weight_decay", self.weight_decay, also=["auto"])
        check_number("decay_scale", self.decay_scale, _LEAST_DECAY_SCALE, also=[None])
        check_number("validation_fraction", self.validation_fraction, 0, 1, also=["auto"])
        check_run_options(self.n_jobs, self.verbose)
        n_hidden = int(self.n_components)
        what = f"The weights of {n_visible:,} x {n_hidden:,} units"
        check_fits_in_memory(n_visible * n_hidden, what, "Use fewer components or features.")

    def _n_couplings(self, n_visible: int) -> int:
        return n_visible * int(self.n_components)

    def _check_training_fits(self, n_visible: int, n_rows: int) -> None:
        batch_size, n_chains = self._batch_and_chains(n_rows)
        width = n_visible + int(self.n_components)
        n_states = (min(batch_size, n_rows) + n_chains) * width
        remedy = "Lower batch_size or n_chains; in a net, layer0__n_chains and so on."
        check_fits_in_memory(n_states, f"A batch with its {n_chains:,} chains", remedy)
        n_replica_states = (self.algorithm == "pt") * (N_REPLICAS - 1) * n_chains * width
        check_job_fits(
            _BYTES_PER_COUPLING * self._n_couplings(n_visible)
            + _BYTES_PER_STATE * n_states
            + _BYTES_PER_REPLICA_STATE * n_replica_states,
            f"Training {self._n_couplings(n_visible):,} weights with {n_chains:,} chains",
            "Use fewer components, features or chains.",
        )

    def _usual_batch_size(self, n_rows: int) -> int:
        return _BATCH_SIZE

    def _batch_and_chains(self, n_rows: int) -> tuple[int, int]:
        batch_size = int(unless_auto(self.batch_size, self._usual_batch_size(n_rows)))
        n_chains = unless_auto(self.n_chains, min(batch_size, max(n_rows, _BATCH_SIZE)))
        return batch_size, int(n_chains)

    def _adam_rate(self, layer: Layer) -> float:
        return adam_rate(layer.machine.visible)

    def _recipe(self, layer: Layer, n_rows: int) -> Recipe:
        optimizer = unless_auto(self.optimizer, "adam")
        is_adam = optimizer == "adam"
        usual_rate = self._adam_rate(layer) if is_adam else _SGD_RATE
        algorithm = unless_auto(self.algorithm, "pcd")
        n_gibbs_steps = _ADAM_GIBBS_STEPS if is_adam and algorithm == "pcd" else 1
        prior = is_adam * self._prior_precision / max(n_rows, _MIN_PRIOR_ROWS)
        batch_size, n_chains = self._batch_and_chains(n_rows)
        return Recipe(
            learning_rate=float(unless_auto(self.learning_rate, usual_rate)),
            batch_size=batch_size,
            n_chains=n_chains,
            algorithm=algorithm,
            n_gibbs_steps=unless_auto(self.n_gibbs_steps, n_gibbs_steps),
            optimizer=optimizer,
            momentum=float(unless_auto(self.momentum, MOMENTUM[optimizer])),
            weight_decay=float(unless_auto(self.weight_decay, prior)),
            decay_scale=self.decay_scale,
            may_raise_decay=is_adam and self.weight_decay == "auto",
            jumps=self.algorithm == "auto",
            usual_rate=usual_rate if is_adam else np.inf,
        )

    def _start(self, layer: Layer) -> Start:
        activity = np.clip(_ACTIVE_UNITS / max(1, layer.machine.n_hidden), *_ACTIVITIES)
        return Start(float(activity), SMALL_SPREAD)


def adam_rate(visible: Units) -> float:
    n_active = visible.density * visible.width
    return float(np.clip(_ADAM_FIELD_STEP / np.sqrt(n_active), *_ADAM_RATES))
