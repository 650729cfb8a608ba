"""What the classifier and the regressor share: a deep belief net, unrolled and fine-tuned."""

from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_consistent_length

from skdbn._data.checks import check_rows
from skdbn._data.schema import BitSchema, Schema
from skdbn._data.summaries import is_binary, other_pair
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import record_of
from skdbn._estimator.floors import ignoring_variance_floor
from skdbn._estimator.parameters import (
    RandomState,
    check_integer,
    check_number,
    check_option,
    check_run_options,
    make_rng,
    unless_auto,
)
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.limits import check_fits_in_memory, check_job_fits
from skdbn.dbn._backprop import Network
from skdbn.dbn._features import read_features
from skdbn.dbn._inputs import Scaling, unit_range
from skdbn.dbn._layers import (
    LayeredEstimator,
    build_layers,
    check_stackable,
    is_binary_layer,
    pass_down,
)
from skdbn.dbn._migrate import migrate_predictor
from skdbn.dbn._network import PredictorRecord
from skdbn.dbn._pretraining import (
    blank,
    check_reads_numbers,
    fit_binary_layers,
    fitted_net,
    input_scaling,
    unrolled,
    use_feature_recipe,
    with_idle_units_randomised,
    with_outputs,
)
from skdbn.dbn._tasks import Task
from skdbn.dbn._tuning import Labelled, Plan, Tuned, tune
from skdbn.dbn.deep_belief_net import DeepBeliefNet
from skdbn.rbm._base import BaseRBM, family_of

_BYTES_PER_WEIGHT = 40  # the net, the start, the network with its gradient and moments, the result
_ROWS_TO_FIND_IDLE_UNITS = 500

# "auto" makes as many epochs as show this many rows in all, within these limits.
_PRETRAINING_ROWS = 500_000
_PRETRAINING_EPOCHS = 10, 100
_TUNING_ROWS = 1_200_000
_TUNING_EPOCHS = 60, 400
_RATES = 0.002, 0.01  # limits on one over the widest layer
# Few features are rarely redundant, so none can be spared.
_INPUT_DROPOUT = 0.2
_MIN_FEATURES_FOR_DROPOUT = 50


class FineTunedNet(LayeredEstimator):
    """A sigmoid network under a linear layer, whose outputs a `Task` reads."""

    record_: PredictorRecord

    dbn_ = fitted("net")
    coefs_ = fitted("coefs")
    intercepts_ = fitted("intercepts")
    input_offset_ = fitted("scaling.offset")
    input_gain_ = fitted("scaling.gain")
    learning_curve_ = fitted("curve")
    n_iter_ = fitted("n_iter")

    def __init__(
        self,
        layers: Any = (100, 100),
        *,
        pretrain: bool = True,
        pretrain_iter: int | str = "auto",
        max_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int = 100,
        dropout: float = 0.2,
        input_dropout: float | str = "auto",
        weight_decay: float = 0.0,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        layer_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.layers = layers
        self.pretrain = pretrain
        self.pretrain_iter = pretrain_iter
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.weight_decay = weight_decay
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.layer_params = layer_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_clone__(self) -> "FineTunedNet":
        twin = super().__sklearn_clone__()
        if fitted_net(self.layers) is not None:
            twin.layers = self.layers
        return twin

    def set_params(self, **params: Any) -> Any:
        """Set parameters, also nested ones such as `layer0__n_iter`, and return self."""
        nested = [key for key in params if key.startswith("layers__")]
        if nested and fitted_net(params.get("layers", self.layers)) is not None:
            raise ValueError(
                f"{nested[0]!r} would have no effect: layers is a fitted DeepBeliefNet, which is "
                "not retrained. Pass an unfitted one to search its parameters."
            )
        return super().set_params(**params)

    def _has_net(self) -> bool:
        return isinstance(self.layers, DeepBeliefNet) or fitted_net(self.layers) is not None

    def _check_parameters(self) -> None:
        check_option("pretrain", self.pretrain, [True, False])
        check_integer("pretrain_iter", self.pretrain_iter, 1, also=["auto"])
        check_integer("max_iter", self.max_iter, 1, also=["auto"])
        check_number("learning_rate", self.learning_rate, above=True, also=["auto"])
        check_integer("batch_size", self.batch_size, 1)
        check_number("dropout", self.dropout, 0, 1)
        check_number("input_dropout", self.input_dropout, 0, 1, also=["auto"])
        check_number("weight_decay", self.weight_decay)
        check_number("validation_fraction", self.validation_fraction, 0, 1)
        check_integer("n_iter_no_change", self.n_iter_no_change, 1)
        check_run_options(self.n_jobs, self.verbose)
        if self._has_net() and self.layer_params:
            raise ValueError("layer_params is for a sequence of layers, not for a DeepBeliefNet.")

    def _fit(
        self, given: Any, targets: np.ndarray, weight: np.ndarray | None, task: Task
    ) -> PredictorRecord:
        """Pretrain on all the `given` rows, and fine-tune on those that have a target."""
        schema, features, X = read_features(self, given, numbers_only=self._has_net())
        check_consistent_length(X, targets)
        if weight is not None:  # or large weights would lengthen the epochs
            weight = weight / weight.mean()
        n_outputs = len(task.first_biases(targets))
        self._check_parameters()
        rng = make_rng(self.random_state)
        if (net := fitted_net(self.layers)) is not None:
            check_rows(net, given, reset=False)  # for its columns
            self._check_widths(X, net.layers_, n_outputs)
            net = deepcopy(net)
            scaling = input_scaling(net)
            if scaling.binary:
                net.record_.schema.checked(X, scoring=False)
        else:
            with ignoring_variance_floor():
                net, scaling = self._pretrained(X, weight, n_outputs, rng)
            if hasattr(self, "feature_names_in_") and features.is_plain(self.n_features_in_):
                net.feature_names_in_ = self.feature_names_in_
        if scaling.binary and not self._has_net():
            scaling = replace(scaling, limits=self._input_limits(scaling, X))
        rows = scaling.rows(X, weight).only(np.flatnonzero(task.is_labelled(targets)))
        tuned = self._fine_tune(unrolled(net), Labelled(rows, targets, task), rng)
        expects_probabilities = scaling.binary and self._has_net() and not net.record_.schema.pair
        return PredictorRecord(
            schema=BitSchema(X.shape[1]) if expects_probabilities else schema,
            features=features,
            scaling=scaling,
            net=net if self.pretrain else None,
            coefs=[weights.T for weights in tuned.network.weights],
            intercepts=tuned.network.biases,
            n_iter=tuned.n_epochs,
            curve=tuned.curve,
        )

    def _input_limits(self, scaling: Scaling, X: Any) -> Any:
        """Return the limits of features that are rescaled for a binary first layer."""
        return 0, 1

    def _check_widths(self, X: Any, layers: list[BaseRBM], n_outputs: int) -> None:
        check_reads_numbers(layers[0], type(self).__name__, get_tags(self).estimator_type)
        widths = [X.shape[1]]
        for layer in layers:
            family_of(layer).check_arguments(layer, widths[-1])
            widths.append(int(layer.n_components))
        if not widths[-1]:
            raise ValueError("The top layer has n_components=0, so it has nothing to predict by.")
        n_rows = min(int(self.batch_size), X.shape[0])
        n_weights = sum(below * above for below, above in pairwise([*widths, n_outputs]))
        check_job_fits(_BYTES_PER_WEIGHT * n_weights, "Fine-tuning", "Use smaller layers.")
        check_fits_in_memory(widths[-1] * n_outputs, "The output layer", "Use fewer outputs.")
        check_fits_in_memory(n_rows * max(*widths, n_outputs), "A batch", "Lower batch_size.")

    def _pretrained(
        self, X: Any, weight: np.ndarray | None, n_outputs: int, rng: np.random.Generator
    ) -> tuple[DeepBeliefNet, Scaling]:
        """Return a net and how it reads rows. Without `pretrain` it only sets the sizes."""
        is_net = self._has_net()
        net = clone(self.layers) if is_net else self._net_of_layers(X.shape[0])
        seed = int(rng.integers(2**31))
        net.random_state = seed if net.random_state is None else net.random_state
        net.n_jobs = self.n_jobs if net.n_jobs is None else net.n_jobs
        net.verbose = net.verbose or self.verbose * self.pretrain
        first_schema = BitSchema if not is_net or is_binary(X) or other_pair(X) else Schema
        layers = build_layers(net.layers, net.layer_params, lambda: first_schema)
        check_stackable(layers)
        self._check_widths(X, layers, n_outputs)
        if not self.pretrain:
            layers = [layer.set_params(n_iter=0, validation_fraction=0) for layer in layers]
            net.set_params(layers=layers, layer_params=None, fine_tune_iter=0)
        if is_net or not is_binary_layer(layers[0]):
            return net.fit(X, sample_weight=weight), input_scaling(net)
        for k, layer in enumerate(layers):
            pass_down(net, layer, net.n_iter, rng)
            if not isinstance(self.layers[k], BaseRBM):
                use_feature_recipe(layer, k, self.layer_params)
        scaling = unit_range(X)
        return fit_binary_layers(layers, scaling.rows(X, weight)), scaling

    def _net_of_layers(self, n_rows: int) -> DeepBeliefNet:
        usual = int(np.clip(_PRETRAINING_ROWS // n_rows, *_PRETRAINING_EPOCHS))
        n_iter = unless_auto(self.pretrain_iter, usual)
        return DeepBeliefNet(self.layers, n_iter=n_iter, layer_params=self.layer_params)

    def _fine_tune(self, hidden: Network, data: Labelled, rng: np.random.Generator) -> Tuned:
        with single_threaded_blas():
            hidden = with_idle_units_randomised(
                hidden if self.pretrain else blank(hidden),
                data.rows.sample(_ROWS_TO_FIND_IDLE_UNITS, rng),
                rng,
            )
        plan = self._plan(len(data.rows), hidden.widths)
        network = with_outputs(hidden, data.task.first_biases(data.targets))
        return tune(network, data, plan, rng, self.n_jobs, self.verbose)

    def _plan(self, n_rows: int, widths: list[int]) -> Plan:
        usual_dropout = _INPUT_DROPOUT * (widths[0] >= _MIN_FEATURES_FOR_DROPOUT)
        usual_epochs = np.clip(_TUNING_ROWS // n_rows, *_TUNING_EPOCHS)
        input_dropout = unless_auto(self.input_dropout, usual_dropout)
        return Plan(
            max_epochs=int(unless_auto(self.max_iter, usual_epochs)),
            learning_rate=float(unless_auto(self.learning_rate, np.clip(1 / max(widths), *_RATES))),
            batch_size=int(self.batch_size),
            dropout=[float(input_dropout)] + [float(self.dropout)] * (len(widths) - 1),
            weight_decay=float(self.weight_decay),
            validation_fraction=float(self.validation_fraction),
            patience=int(self.n_iter_no_change),
        )

    def _outputs(self, X: Any) -> np.ndarray:
        record = record_of(self)
        return record.outputs(record.schema.encode(self, X).values)

    def _migrate(self, old: dict[str, Any], version: int) -> None:
        migrate_predictor(old)
