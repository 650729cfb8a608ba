"""How one layer gets its record: by training, alone or in a stack, or from given parameters.

`rbm` is the layer's estimator, of which only public members are read. `owner` is the estimator that
the user called: `rbm`, or a deep model above it.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import validate_data

from skdbn._data.checks import feature_names
from skdbn._data.frames import is_frame
from skdbn._data.schema import Batch
from skdbn._estimator.parameters import RandomState, make_rng, unless_auto
from skdbn._inference.modes.references import References, states_like
from skdbn._kernels.random import new_streams
from skdbn._machines.layer import Layer
from skdbn._mixtures.of_units import MAX_CLUSTERED_ROWS, UnitMixture
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import dense
from skdbn._runtime.gaps import has_gaps
from skdbn._runtime.rows import Rows
from skdbn._training.diagnosis import warn_if_units_died
from skdbn._training.fit import train
from skdbn._training.gaps import CompletedRows
from skdbn._training.inputs import standardised_rows
from skdbn._training.online import mixed_reference_states, one_pass, reference_states
from skdbn._training.trainer import Trainer
from skdbn._units.binary_form import BinaryForm
from skdbn.likelihood._method import partition_method
from skdbn.rbm._fitted import RBMRecord
from skdbn.rbm._parameters import Parameters

_LARGEST_GIVEN_STATE = 1e15  # whose square stays within float32


def input_rows(
    layer: Layer, batch: Batch, seed: RandomState, references: References | None = None
) -> Rows:
    """Return rows as the standardised input of a bottom layer, with a Markov chain in each gap.

    `references` place those chains under a trained layer; a blank one has none.
    """
    values = batch.values
    if has_gaps(values):
        values = CompletedRows(values, make_rng(seed).spawn(1)[0])
        with single_threaded_blas():
            if references is None:
                values.start_blank(layer)
            else:
                _, clusters = references.both(layer.machine.working_copy(), values.rng)
                values.start_trained(layer, UnitMixture.of(layer.machine.visible, clusters))
    return standardised_rows(values, batch.weight, layer.standardiser, layer.machine.n_visible)


def fit_layer(
    rbm: Any, parameters: Parameters, blank: Layer, given: Rows, prior: BinaryForm | None = None
) -> RBMRecord:
    """Train a layer from scratch.

    Parameters
    ----------
    parameters, blank
        As from `Parameters.blank`.
    given : Rows
        Standardised training rows, or hidden states of the layer below.
    prior : BinaryForm, optional
        The hidden marginal of the layer below. This one starts as that, if it can.
    """
    partition_method(rbm.partition, blank.machine)
    rng = make_rng(rbm.random_state)
    rows = parameters.smoothed(given, rng)
    n_epochs = unless_auto(rbm.n_iter, None)

    start = parameters.start(rbm, blank)
    start.set_biases(blank, rows, prior, rng)
    layer = blank if n_epochs == 0 else start.with_weights(blank, rows, rng)
    recipe = parameters.recipe(rbm, layer, len(rows))
    fit = train(
        layer, rows, recipe, n_epochs, rbm.validation_fraction, rng, rbm.n_jobs, rbm.verbose
    )
    trained = layer if n_epochs == 0 else fit.trainer.layer  # float32 would round the prior

    record = RBMRecord(
        parameters=parameters, n_iter=fit.n_epochs, n_rows_seen=len(rows), curve=fit.curve
    )
    record = record.trained(trained, reference_states(trained, rows, rng), rng)
    record = _with_modes(record, fit.trainer, rng)
    record.parameters.warn_if_floored(given, feature_names(rbm), rng)
    return record


def fit_first_chunk(rbm: Any, parameters: Parameters, blank: Layer, batch: Batch) -> RBMRecord:
    """Train a blank layer for one pass."""
    partition_method(rbm.partition, blank.machine)
    rng = make_rng(rbm.random_state)
    given = input_rows(blank, batch, rng)
    rows = parameters.smoothed(given, rng)
    parameters.start(rbm, blank).set_biases(blank, rows, None, rng)
    return _train_one_pass(rbm, RBMRecord(parameters=parameters), blank, given, rows, rng)


def fit_next_chunk(rbm: Any, record: RBMRecord, X: Any, sample_weight: Any) -> RBMRecord:
    """Train a fitted layer for one more pass."""
    old = record.parameters
    parameters, batch = old.read_more(rbm, rbm, X, sample_weight)
    parameters.check_job(rbm, parameters.schema, batch.n_rows)
    if not parameters.has_states_of(old) and record.reference_states is not None:
        states = recoded(record.reference_states, old, parameters)
        record = replace(record, reference_states=states, clusters=None, trainer_state=None)
    record = replace(record, parameters=parameters.resumed(rbm, batch))
    layer = record.layer()
    partition_method(rbm.partition, layer.machine)
    rng = make_rng(record.seed)
    given = input_rows(layer, batch, rng, record.references)
    return _train_one_pass(rbm, record, layer, given, record.parameters.smoothed(given, rng), rng)


def _train_one_pass(
    rbm: Any, record: RBMRecord, layer: Layer, given: Rows, rows: Rows, rng: np.random.Generator
) -> RBMRecord:
    """`rows` are the `given` ones, smoothed."""
    parameters = record.parameters
    history = record.history(layer)
    layer = parameters.start(rbm, layer).with_symmetry_broken(layer, rng)
    recipe = parameters.recipe(rbm, layer, max(len(rows), record.n_rows_seen))
    trainer = one_pass(layer, rows, recipe, history, rng, rbm.n_jobs)
    states = mixed_reference_states(trainer.layer, rows, history, rng)
    warn_if_units_died(trainer, trainer.layer.scales.decode(states))
    record = _with_modes(record.trained(trainer.layer, states, rng), trainer, rng)
    record = record.after_pass(trainer, len(rows))
    record.parameters.warn_if_floored(given, feature_names(rbm), rng)
    return record


def _with_modes(record: RBMRecord, trainer: Trainer, rng: np.random.Generator) -> RBMRecord:
    """Add the clusters, and `h_samples_`. The chains' own states may still encode their rows."""
    record = record.with_clusters(trainer, rng)
    states = record.reference_states
    assert states is not None
    states = states[np.arange(len(trainer.sampler.chains.hidden)) % len(states)]
    with single_threaded_blas():
        hidden = trainer.layer.machine.draw_hidden(states, new_streams(rng, len(states)))
    return replace(
        record,
        hidden_samples=hidden.astype(bool) if trainer.layer.machine.has_hidden_bits else hidden,
    )


def recoded(states: np.ndarray, old: Parameters, new: Parameters) -> np.ndarray:
    """Return visible states of the `old` parameters as those of ones that have read more rows."""
    return new.layer().codec.encode(old.layer().codec.decode(states)).astype(np.float32)


class GivenData(NamedTuple):
    """What the argument `X` of `from_parameters` tells."""

    parameters: Parameters  # centred on it
    states: np.ndarray  # some of its rows, in random order, as visible states
    n_rows: int


def read_given(owner: Any, parameters: Parameters, X: Any, rng: np.random.Generator) -> GivenData:
    """Read typical data for given parameters. `owner` takes its column names, if it has none."""
    brings_names = is_frame(X) and not hasattr(owner, "feature_names_in_")
    if brings_names and X.shape[1] == parameters.schema.n_features:
        validate_data(owner, X, reset=True, skip_check_array=True)
    values = parameters.schema.encode(owner, X).values
    rows = dense(Rows.of(values).sample(MAX_CLUSTERED_ROWS, rng))
    if has_gaps(rows):
        completed = input_rows(parameters.layer(), Batch(rows), rng, References(None, None)).data
        rows = completed[np.arange(len(rows))]
    parameters = parameters.centred_on(rows)
    states = parameters.layer().codec.encode(rows)
    states = np.clip(states, -_LARGEST_GIVEN_STATE, _LARGEST_GIVEN_STATE).astype(np.float32)
    return GivenData(parameters, states, values.shape[0])


def placed_by(data: GivenData, record: RBMRecord, rng: np.random.Generator) -> RBMRecord:
    """Return the record with reference states like the data."""
    record = replace(record, parameters=data.parameters, n_rows_seen=data.n_rows)
    return record.with_states(states_like(record.layer().machine, data.states, rng), rng)
