"""How a deep Boltzmann machine is trained: greedily, then jointly, and on in chunks.

`options` is the estimator, of which only public members are read. `first` is the estimator of its
first layer, whose family reads the columns.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from skdbn._data.checks import feature_names
from skdbn._data.schema import Batch, Schema
from skdbn._data.table_schema import schema_type
from skdbn._estimator.floors import ignoring_variance_floor
from skdbn._estimator.parameters import (
    check_integer,
    check_option,
    make_rng,
    unless_auto,
)
from skdbn._inference.deep import is_enumerated
from skdbn._machines.clamping import above
from skdbn._machines.deep import DeepLayer
from skdbn._mixtures.of_units import UnitMixture
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.gaps import has_gaps
from skdbn._runtime.limits import check_job_fits
from skdbn._runtime.rows import Rows
from skdbn._training.fit import train
from skdbn._training.inputs import standardised_rows
from skdbn._training.latents import CompletedWithLatents, InferredLatents, draw_latents
from skdbn._training.length import held_out_count
from skdbn._training.online import mixed_reference_states, one_pass, reference_states
from skdbn._training.recipe import Recipe
from skdbn.dbm._fitted import SETTLING_STEPS, DeepMachineRecord, check_scoring
from skdbn.dbm._parameters import DeepMachineParameters, deep_layer, machine_links, public_states
from skdbn.dbm._pretraining import assembled, restricted_layers, usual_epochs
from skdbn.dbn._layers import blank_layers, fit_greedily, pass_down
from skdbn.likelihood._method import partition_method
from skdbn.rbm._base import BaseRBM, family_of
from skdbn.rbm._fitting import input_rows, recoded
from skdbn.rbm._parameters import Parameters, adam_rate

_SHARED_ARGUMENTS = (
    "n_iter",
    "learning_rate",
    "batch_size",
    "algorithm",
    "n_gibbs_steps",
    "n_chains",
    "momentum",
    "weight_decay",
    "decay_scale",
    "validation_fraction",
)
_BYTES_PER_COUPLING = 64  # as for one layer, with the greedy layers, their copies and the mask
_UNITS_AT_FULL_RATE = 100  # among more, each lateral weight takes a smaller step


def fit_machine(options: Any, X: Any, sample_weight: Any) -> DeepMachineRecord:
    """Pretrain the layers one by one, and then train them together."""
    rng = make_rng(options.random_state)
    n_epochs = unless_auto(options.n_iter, None)
    split_seed = int(rng.integers(2**63))

    def without_held_out(rows: Rows) -> Rows:
        """Rows that pretraining had seen would tell joint training to stop at once."""
        rows = rows.as_copies()
        n_held_out = held_out_count(len(rows), options.validation_fraction, n_epochs is None)
        return rows.split(n_held_out, make_rng(split_seed))[1]

    first, record, batch = _pretrain(options, X, sample_weight, without_held_out, rng, n_epochs)
    layer = record.layer()
    given, rows = _rows(record, layer, batch, rng)
    recipe = joint_recipe(options, first, record.parameters.first, layer, len(rows))
    running = options.validation_fraction, rng, options.n_jobs, options.verbose
    fit = train(layer, rows, recipe, n_epochs, *running, make_rng(split_seed))
    with single_threaded_blas():
        states = reference_states(fit.trainer.layer, rows, rng)
        record = record.trained(fit.trainer.layer, states, rng).with_clusters(fit.trainer, rng)
    record.parameters.first.warn_if_floored(given, feature_names(options), rng)
    return replace(record, n_iter=fit.n_epochs, n_rows_seen=len(rows), curve=fit.curve)


def fit_chunk(
    options: Any, record: DeepMachineRecord | None, X: Any, sample_weight: Any
) -> DeepMachineRecord:
    """Train all layers together for one pass. Without a `record`, pretrain them first."""
    if record is None:
        rng = make_rng(options.random_state)
        first, record, batch = _pretrain(options, X, sample_weight, Rows.as_copies, rng, 1)
    else:
        rng = make_rng(record.seed)
        first, record, batch = _resume(options, record, X, sample_weight)
    layer = record.layer()
    check_scorable(options, layer)
    given, rows = _rows(record, layer, batch, rng)
    n_rows = max(len(rows), record.n_rows_seen)
    recipe = joint_recipe(options, first, record.parameters.first, layer, n_rows)
    history = record.history(layer)
    trainer = one_pass(layer, rows, recipe, history, rng, options.n_jobs)
    with single_threaded_blas():
        states = mixed_reference_states(trainer.layer, rows, history, rng)
        record = record.trained(trainer.layer, states, rng).with_clusters(trainer, rng)
    record.parameters.first.warn_if_floored(given, feature_names(options), rng)
    return record.after_pass(trainer, len(rows))


def _pretrain(
    options: Any,
    X: Any,
    sample_weight: Any,
    chosen: Callable[[Rows], Rows],
    rng: np.random.Generator,
    n_epochs: int | None,
) -> tuple[BaseRBM, DeepMachineRecord, Batch]:
    """Return the first layer, the start of joint training, and the rows.

    `chosen` picks the rows to pretrain on. `n_epochs`, if any, is what "auto" stands for.
    """
    rbms = restricted_layers(options, lambda: schema_type(options, X))
    first = rbms[0]
    schema, batch = family_of(first).read(first, options, X, sample_weight)
    blanks = blank_layers(rbms, schema, batch.n_rows, batch)
    check_job(options, first, schema, [int(rbm.n_components) for rbm in rbms], batch.n_rows)
    layers = [layer for _, layer in blanks]
    no_rows = np.zeros((1, layers[0].machine.n_visible))
    blank = assembled(layers, no_rows, options.lateral)[0]
    check_scorable(options, deep_layer(layers[0], schema.n_features, blank))

    rows = chosen(input_rows(layers[0], batch, rng))
    n_iter = unless_auto(
        options.pretrain_iter, usual_epochs(rows) if n_epochs is None else n_epochs
    )
    for rbm in rbms:
        pass_down(options, rbm, n_iter, rng)
    with ignoring_variance_floor(), single_threaded_blas():
        fit_greedily(rbms, blanks, rows)
        return first, _joined(rbms, options.lateral, rng), batch


def _joined(rbms: list[BaseRBM], is_lateral: bool, rng: np.random.Generator) -> DeepMachineRecord:
    """Return the deep machine that pretrained layers start."""
    bottom = rbms[0].record_
    states = bottom.reference_states
    assert states is not None
    layers = []
    for rbm in rbms:
        own = rbm.record_.layer()
        layers.append(rbm.record_.parameters.start(rbm, own).with_symmetry_broken(own, rng))
    terms, means = assembled(layers, states, is_lateral)
    layer = deep_layer(layers[0], bottom.schema.n_features, terms)
    latents = [mean for k, mean in enumerate(means, 1) if not layer.architecture.is_summed(k)]
    centre = np.concatenate([np.empty(0), *latents])
    record = DeepMachineRecord(parameters=DeepMachineParameters(bottom.parameters, [], [], None))
    return record.trained(layer, with_latents(layer, states, centre, rng), rng)


def _resume(
    options: Any, record: DeepMachineRecord, X: Any, sample_weight: Any
) -> tuple[BaseRBM, DeepMachineRecord, Batch]:
    """Do `_pretrain` for more rows, by taking in what is new: labels, or the spread of a column."""
    parameters = record.parameters
    old = parameters.first
    sizes = [len(weights) for weights in parameters.weights]
    rbms = restricted_layers(options, lambda: type(old.schema))
    first = rbms[0]
    is_same = [rbm.n_components for rbm in rbms] == sizes and isinstance(old, family_of(first))
    if not (is_same and options.lateral == bool(parameters.laterals)):
        raise ValueError("layers or lateral differs from the fitted model's. Call fit.")
    new, batch = old.read_more(first, options, X, sample_weight)
    check_job(options, first, new.schema, sizes, batch.n_rows)
    if not new.has_states_of(old) and record.reference_states is not None:
        width = record.reference_states.shape[1] - parameters.n_latents
        visible, latents = np.hsplit(record.reference_states, [width])
        states = np.hstack([recoded(visible, old, new), latents])
        record = replace(record, reference_states=states, clusters=None, trainer_state=None)
    links = None
    if parameters.laterals:
        links = np.pad(machine_links(old, parameters.laterals[0]), (0, 1))  # for a source of -1
        links = links[np.ix_(*[public_states(old, new)] * 2)]
    parameters = parameters.with_first(new.resumed(first, batch), links)
    return first, replace(record, parameters=parameters), batch


def _rows(
    record: DeepMachineRecord, layer: DeepLayer, batch: Batch, rng: np.random.Generator
) -> tuple[Rows, Rows]:
    """Return standardised rows: as given, and for training, with latents."""
    smoothed = record.parameters.bottom.smoothed
    width = layer.architecture.units.width
    if not has_gaps(batch.values):
        given = standardised_rows(batch.values, batch.weight, layer.bottom.standardiser, width)
        latents = InferredLatents(smoothed(given, rng), layer, record.latent_centre(layer), rng)
        return given, latents.completed_rows()
    completed = CompletedWithLatents(batch.values, layer.architecture.n_latents, rng)
    with single_threaded_blas():
        _, clusters = record.references.both(layer.machine.working_copy(), rng)
        completed.start_trained(layer, UnitMixture.of(layer.machine.visible, clusters))
    rows = standardised_rows(completed, batch.weight, layer.standardiser, layer.machine.n_visible)
    return rows.then(lambda block: block[:, :width]), smoothed(rows, rng)


def with_latents(
    layer: DeepLayer, x: np.ndarray, centre: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return states x of the data, followed by latents that are drawn given them."""
    return np.hstack([x, draw_latents(layer.working_copy(), x, centre, SETTLING_STEPS, rng)])


# The arguments


def _under(options: Any, first: BaseRBM) -> BaseRBM:
    """Return the first layer under the deep machine's arguments, to check and resolve them."""
    shared = {name: getattr(options, name) for name in _SHARED_ARGUMENTS}
    return clone(first).set_params(**shared, optimizer=unless_auto(options.optimizer, "adam"))


def check_job(options: Any, first: BaseRBM, schema: Schema, sizes: list[int], n_rows: int) -> None:
    """Refuse wrong arguments, and hidden layers of `sizes` that are too large."""
    check_option("lateral", options.lateral, [True, False])
    check_integer("pretrain_iter", options.pretrain_iter, 0, also=["auto"])
    check_scoring(options)
    family_of(first).check_job(_under(options, first), schema, n_rows)
    widths = [family_of(first).n_visible(first, schema), *sizes]
    n_couplings = sum(widths) ** 2 if options.lateral else sum(widths[::2]) * sum(widths[1::2])
    what = f"Training {n_couplings:,} weights"
    check_job_fits(_BYTES_PER_COUPLING * n_couplings, what, "Use smaller layers.")


def check_scorable(options: Any, layer: DeepLayer) -> None:
    partition_method(options.partition, layer.machine)
    is_enumerated(above(layer.machine, layer.architecture.units.width), options.likelihood, None)


def joint_recipe(
    options: Any, first: BaseRBM, bottom: Parameters, layer: DeepLayer, n_rows: int
) -> Recipe:
    """Return the recipe of the `bottom` RBM, with the steps that the whole machine can bear."""
    recipe = bottom.recipe(_under(options, first), layer.bottom, n_rows)
    recipe = replace(recipe, has_wide_start=False)  # pretrained
    recipe = replace(recipe, may_damp=False)  # which would couple units that the masks keep apart
    architecture = layer.architecture
    if options.learning_rate == "auto" and not recipe.is_plain:
        rate = min(recipe.learning_rate, adam_rate(layer.machine.visible))
        recipe = replace(recipe, learning_rate=rate)
    share = 1 if recipe.is_plain else min(1, _UNITS_AT_FULL_RATE / layer.machine.n_visible)
    rates = {"lateral": share * recipe.learning_rate} if architecture.is_lateral else {}
    masks = architecture.masks()
    return replace(recipe, own_rates={**recipe.own_rates, **rates}, gradient_factors=masks)
