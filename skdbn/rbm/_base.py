"""How a layer gets its parameters: by training, or from the caller."""

from abc import abstractmethod
from copy import copy
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import validate_data

from skdbn._estimator.base import all_or_nothing
from skdbn._estimator.data import finite_array, value_range
from skdbn._estimator.parameters import (
    RandomState,
    check_integer,
    check_number,
    check_option,
    check_run_options,
    make_rng,
    unless_auto,
)
from skdbn._machines.base import Arrays, Machine, smoothed_logit
from skdbn._runtime.binary import as_probabilities
from skdbn._runtime.blocks import dense
from skdbn._runtime.limits import check_fits_in_memory, check_job_fits
from skdbn._runtime.products import product_threads
from skdbn._training.contrastive import Trainer, check_not_diverged
from skdbn._training.diagnosis import warn_if_units_died
from skdbn._training.learner import Recipe
from skdbn._training.negative import N_REPLICAS, SAMPLERS
from skdbn._training.schedule import held_out_count, train
from skdbn._training.source import Source
from skdbn.likelihood.partition import partition_method
from skdbn.rbm._docs import fill_docstring
from skdbn.rbm._fitted import FittedLayer

N_TYPICAL = 256
_MIN_PRIOR_ROWS = 1000

# Measured peaks of training: the weights in two precisions, their gradient and Adam's moments;
# and the states and fields of a row or chain.
_BYTES_PER_COUPLING = 37
_BYTES_PER_STATE = 16
_BYTES_PER_REPLICA_STATE = 9

Layer = TypeVar("Layer", bound="BaseRBM")


class BaseRBM(FittedLayer):
    """Validates, calls the training algorithms and stores their result."""

    _min_components = 1
    _prior_precision = 1.5  # of each coupling, under weight_decay="auto"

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
        validation_fraction: float | str = "auto",
        partition: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.n_iter = n_iter
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.algorithm = algorithm
        self.n_gibbs_steps = n_gibbs_steps
        self.n_chains = n_chains
        self.optimizer = optimizer
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.validation_fraction = validation_fraction
        self.partition = partition
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @abstractmethod
    def _blank_machine(self, n_visible: int, X: Any) -> Machine:
        """Return a machine of zeros. `X` is the training data, or None above another layer."""

    def _blank_parameters(self, n_visible: int) -> list[np.ndarray]:
        n_hidden = self.n_components
        return [np.zeros(shape) for shape in ((n_hidden, n_visible), n_visible, n_hidden)]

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
        check_number("validation_fraction", self.validation_fraction, 0, 1, also=["auto"])
        check_run_options(self.n_jobs, self.verbose)
        n_hidden = int(self.n_components)
        what = f"The weights of {n_visible:,} x {n_hidden:,} units"
        check_fits_in_memory(n_visible * n_hidden, what, "Use fewer components or features.")

    def _adam_rate(self, n_visible: int) -> float:
        return float(np.clip(0.1 / np.sqrt(n_visible), 1e-4, 0.01))

    def _recipe(self, n_visible: int, n_rows: int) -> Recipe:
        settings = self._with_defaults()
        is_adam = settings.optimizer == "adam"
        rate = unless_auto(self.learning_rate, self._adam_rate(n_visible) if is_adam else 0.005)
        algorithm = "pcd" if self.algorithm == "auto" else self.algorithm
        batch_size = int(unless_auto(settings.batch_size, 100))
        n_chains = int(unless_auto(self.n_chains, min(batch_size, max(n_rows, 100))))
        self._check_training_fits(n_visible, min(batch_size, n_rows), n_chains)
        return Recipe(
            learning_rate=float(rate),
            lateral_learning_rate=float(rate),
            batch_size=batch_size,
            n_chains=n_chains,
            algorithm=algorithm,
            n_gibbs_steps=unless_auto(
                self.n_gibbs_steps, 3 if is_adam and algorithm == "pcd" else 1
            ),
            optimizer=settings.optimizer,
            momentum=float(unless_auto(settings.momentum, 0.3 if is_adam else 0.9)),
            weight_decay=float(
                unless_auto(
                    self.weight_decay,
                    is_adam * self._prior_precision / max(n_rows, _MIN_PRIOR_ROWS),
                )
            ),
            may_temper=self.algorithm == "auto",
            usual_rate=self._adam_rate(n_visible) if is_adam else np.inf,
        )

    def _with_defaults(self: Layer) -> Layer:
        """Return a copy whose `optimizer`, and what follows from that choice, is filled in."""
        settings = copy(self)
        settings.optimizer = unless_auto(self.optimizer, "adam")
        return settings

    def _n_couplings(self, n_visible: int) -> int:
        return n_visible * int(self.n_components)

    def _check_training_fits(self, n_visible: int, n_batch_rows: int, n_chains: int) -> None:
        width = n_visible + int(self.n_components)
        n_states = (n_batch_rows + n_chains) * width
        remedy = "Lower batch_size or n_chains."
        check_fits_in_memory(n_states, f"A batch with its {n_chains:,} chains", remedy)
        n_replica_states = (self.algorithm == "pt") * (N_REPLICAS - 1) * n_chains * width
        check_job_fits(
            _BYTES_PER_COUPLING * self._n_couplings(n_visible)
            + _BYTES_PER_STATE * n_states
            + _BYTES_PER_REPLICA_STATE * n_replica_states,
            f"Training {self._n_couplings(n_visible):,} weights with {n_chains:,} chains",
            "Use fewer components, features or chains.",
        )

    def _for_training(self, machine: Machine) -> Machine:
        """Return the machine that training samples from."""
        return machine

    @all_or_nothing
    def fit(self: Layer, X: Any, y: Any = None) -> Layer:
        """Train the layer from scratch.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. Sparse and memory-mapped input is read a chunk at a time.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        X = self._read(X, reset=True)
        self._check_parameters(X.shape[1])
        self._recipe(X.shape[1], X.shape[0])  # refuses a job too large, before any allocation
        machine = self._blank_machine(X.shape[1], X)
        self._fit_source(machine, data_source(machine, X), None)
        return self

    def _fit_source(self, machine: Machine, source: Source, prior: Arrays | None) -> None:
        """Train a blank machine, starting at the parameters `prior` if they fit into it."""
        partition_method(self.partition, machine)
        rng, recipe = make_rng(self.random_state), self._recipe(source.width, len(source))
        n_epochs = unless_auto(self._with_defaults().n_iter, None)
        self._initialise(machine, source, prior, rng)
        if n_epochs != 0:
            machine = self._with_symmetry_broken(machine, rng)
        n_held_out = held_out_count(len(source), self.validation_fraction, n_epochs is None)
        fit = train(
            self._for_training(machine),
            *(source, recipe, n_epochs, n_held_out, rng, self.n_jobs, self.verbose),
        )
        trained = machine if n_epochs == 0 else fit.trainer.machine
        self._store(trained, trained.rescale(source.sample(N_TYPICAL, rng)), rng)
        self.n_features_in_, self.n_iter_, self.learning_curve_ = (
            source.width,
            fit.n_epochs,
            fit.curve,
        )
        self._n_rows_seen = len(source)
        self._hidden_samples = fit.trainer.sampler.chains.hidden.astype(bool)

    def _initialise(
        self, machine: Machine, source: Source, prior: Arrays | None, rng: np.random.Generator
    ) -> None:
        own = machine.parameters()
        if prior and prior.keys() <= own.keys() and len(prior["weights"]) <= machine.n_hidden:
            for name, values in prior.items():
                own[name][: len(values)] = values
        elif machine.binary and not self._starts_at_zero():
            rows = source.sample(5000, rng)
            machine.visible_bias[:] = smoothed_logit(rows.mean(axis=0, dtype=float), len(rows))

    def _starts_at_zero(self) -> bool:
        """Tell whether training starts with all biases at zero."""
        return False

    def _with_symmetry_broken(self, machine: Machine, rng: np.random.Generator) -> Machine:
        """Give random weights to hidden units that have none, which would all learn the same."""
        is_blank = ~machine.weights.any(axis=1)
        if not is_blank.any():
            return machine
        machine = machine.astype(np.float64)
        activity = 0.5 if self._starts_at_zero() else self._initial_activity(machine)
        noise = rng.standard_normal((is_blank.sum(), machine.n_visible))
        noise *= self._initial_spread(machine, activity)
        machine.weights[is_blank] = noise
        machine.hidden_bias[is_blank] = np.log(activity / (1 - activity))
        machine.visible_bias -= activity * noise.sum(axis=0)
        return machine

    def _initial_activity(self, machine: Machine) -> float:
        """Hidden units that start mostly off give models that mix and anneal better."""
        return float(np.clip(4 / max(1, machine.n_hidden), 0.05, 0.5))

    def _initial_spread(self, machine: Machine, activity: float) -> float:
        return 0.01

    @all_or_nothing
    def partial_fit(self: Layer, X: Any, y: Any = None) -> Layer:
        """Train on for one pass over `X`, in batches, at a constant learning rate.

        The chains and the optimiser go on from the last call. A `GaussianRBM` takes the units of
        its steps from the first rows it sees, so make that chunk representative.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            A chunk of the training rows, of any size.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        is_first = not hasattr(self, "components_")
        X = self._read(X, reset=is_first)
        self._check_parameters(X.shape[1])
        self._recipe(X.shape[1], X.shape[0])
        machine = self._blank_machine(X.shape[1], X) if is_first else self._resumed_machine()
        partition_method(self.partition, machine)
        rng = make_rng(self.random_state if is_first else self._seed)
        source = data_source(machine, X)
        if is_first:
            self._initialise(machine, source, None, rng)
            self._typical, self._training, self._n_rows_seen, self.n_iter_ = None, None, 0, 0
        machine = self._with_symmetry_broken(machine, rng)
        trainer = self._one_pass(self._for_training(machine), source, rng)
        typical = self._mixed_typical(machine, source, rng)
        warn_if_units_died(trainer, typical)
        self._store(trainer.machine, trainer.machine.rescale(typical), rng)
        self._training, self._n_rows_seen = trainer.state(), self._n_rows_seen + len(source)
        self._hidden_samples = trainer.sampler.chains.hidden.astype(bool)
        self.n_iter_ += 1
        return self

    def _resumed_machine(self) -> Machine:
        if self.n_components != len(self.components_):
            raise ValueError(
                f"n_components is {self.n_components}, but the fitted model has "
                f"{len(self.components_)}. partial_fit cannot change that; call fit."
            )
        return self._trainable_machine()

    def _trainable_machine(self) -> Machine:
        """Return the fitted machine, with all the parameters that training may change."""
        return self._machine()

    def _one_pass(self, machine: Machine, source: Source, rng: np.random.Generator) -> Trainer:
        recipe, state = (
            self._recipe(source.width, max(len(source), self._n_rows_seen)),
            self._training,
        )
        with product_threads(self.n_jobs), np.errstate(all="ignore"):
            start = state["chains"] if state else machine.rescale(source.sample(1000, rng))
            trainer = Trainer(machine, recipe, start, rng)
            if state:
                trainer.resume(state)
            # A few rows give a noisy gradient, and so a shorter step.
            pace = min(1.0, len(source) / min(recipe.batch_size, 100)) ** 0.5
            for batch in source.epoch(recipe.batch_size, rng):
                trainer.step(batch, pace)
        check_not_diverged(trainer.machine, recipe)
        return trainer

    def _mixed_typical(
        self, machine: Machine, source: Source, rng: np.random.Generator
    ) -> np.ndarray:
        """Return standardised rows that sample all chunks so far, each by its size."""
        new = source.sample(N_TYPICAL, rng)
        if self._typical is None:
            return new
        old = self._typical / machine.rescale(np.ones(machine.n_visible))
        n_new = rng.binomial(N_TYPICAL, len(source) / (len(source) + self._n_rows_seen))
        new = new[: max(n_new, N_TYPICAL - len(old))]
        return rng.permutation(np.concatenate([new, old[: N_TYPICAL - len(new)]]))

    @classmethod
    @fill_docstring
    def from_parameters(
        cls: type[Layer],
        components: Any,
        intercept_visible: Any,
        intercept_hidden: Any,
        *,
        X: Any = None,
        **params: Any,
    ) -> Layer:
        """Return a fitted model with weights that were trained anywhere.

        Parameters
        ----------
        {given_parameters}

        Returns
        -------
        model
            Of this class, ready to score, sample and `partial_fit`.
        """
        return cls._given(components, intercept_visible, intercept_hidden, X, params)

    @classmethod
    def _given(
        cls: type[Layer],
        components: Any,
        visible: Any,
        hidden: Any,
        X: Any,
        params: dict[str, Any],
        **extra: Any,
    ) -> Layer:
        weights = finite_array("components", components).copy()
        if weights.ndim != 2 or not weights.shape[1]:
            raise ValueError(f"components must be a matrix, hidden x visible; got {weights.shape}.")
        if params.setdefault("n_components", len(weights)) != len(weights):
            raise ValueError(f"n_components must match the {len(weights)} rows of components.")
        model, hint = cls(**params), f", since components is {weights.shape}, hidden x visible"
        model.components_, model.n_features_in_ = weights, weights.shape[1]
        model.intercept_visible_ = finite_array(
            "intercept_visible", visible, weights.shape[1:], hint
        ).copy()
        model.intercept_hidden_ = finite_array(
            "intercept_hidden", hidden, weights.shape[:1], hint
        ).copy()
        model._check_parameters(weights.shape[1])
        model._take_extra(**extra)
        model._training, model._n_rows_seen, model.n_iter_ = None, 0, 0
        model._hidden_samples = np.zeros((0, len(weights)), bool)
        rng = make_rng(model.random_state)
        model._keep_typical(None, rng)
        if X is not None:
            model._take_data(X, rng)
        partition_method(model.partition, model._machine())
        return model

    def _take_extra(self, **extra: Any) -> None:
        """Check and set the given parameters that only this type of layer has."""

    def _take_data(self, X: Any, rng: np.random.Generator) -> None:
        """Keep some rows of `X` as the typical states, and its column names."""
        rows = self._read(X) if not hasattr(X, "columns") else self._read_named(X)
        chosen = dense(rows[rng.permutation(rows.shape[0])[:N_TYPICAL]])
        self._keep_typical(self._typical_states(chosen), rng)
        self._n_rows_seen = rows.shape[0]

    def _read_named(self, X: Any) -> Any:
        if np.shape(X)[1] == self.n_features_in_:
            validate_data(self, X, reset=True, skip_check_array=True)
        return self._read(X)

    def _typical_states(self, rows: np.ndarray) -> np.ndarray:
        return as_probabilities(rows)


def data_source(machine: Machine, X: Any) -> Source:
    if machine.binary and type(X) is np.ndarray and X.dtype == np.float32:
        low, high = value_range(X)
        if low >= 0 and high <= 1 and X.flags.c_contiguous:  # ready as it is
            return Source(X, None, np.arange(len(X)))
    return Source.of(X, as_probabilities if machine.binary else machine.standardise)
