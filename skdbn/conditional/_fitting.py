"""From a conditional RBM's arguments and rows to its record."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_consistent_length

from skdbn._data.schema import Batch, BitSchema
from skdbn._data.summaries import column_moments
from skdbn._data.table_schema import schema_type
from skdbn._estimator.parameters import check_integer, make_rng, unless_auto
from skdbn._inference.conditional import ROUGH, RowSums
from skdbn._inference.modes.references import large_clusters
from skdbn._kernels.random import new_streams
from skdbn._machines.covariates import ConditionalLayer
from skdbn._machines.layer import Layer
from skdbn._mixtures.of_units import MAX_CLUSTERED_ROWS, find_clusters
from skdbn._runtime.blocks import dense, map_rows
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._runtime.rows import Rows, as_counts
from skdbn._training.conditional import ConditionalTrainer, best_point, follow_schedule
from skdbn._training.length import FULL_RATE_SHARE, auto_updates, held_out_count
from skdbn._training.loop import training
from skdbn._units.base import draw_under
from skdbn.conditional._fitted import ConditionalRecord, Covariates, conditional_likelihood
from skdbn.dbn._features import read_features
from skdbn.rbm._base import BaseRBM, family_of
from skdbn.rbm.bernoulli import BernoulliRBM
from skdbn.rbm.mixed import MixedRBM

_SHARED_ARGUMENTS = (
    *("hidden_units", "n_iter", "learning_rate", "batch_size", "n_gibbs_steps", "weight_decay"),
    *("n_jobs", "verbose"),
)
_GIBBS_STEPS = 10  # since a row's chain waits for a whole epoch
_PRIOR_PRECISION = 5.0
_FIRST_SPREAD = 0.1  # of the weights
_JUDGED_ROWS = 300
_FINAL_SHARE = 2  # of the updates that led to the best point


def fit_conditional(
    options: Any, X: Any, table: Any, weight: np.ndarray | None
) -> ConditionalRecord:
    check_integer("n_components", options.n_components, 1)
    rng = make_rng(options.random_state)
    covariates, z = _read_covariates(options, X, weight)
    reader = _reader(options, table, int(options.n_components) + z.shape[1])
    family = family_of(reader)
    schema, batch = family.read(reader, reader, table, weight)
    values = dense(schema.encode(reader, table).values)  # with any rows that say nothing
    check_consistent_length(z, values)
    family.check_job(reader, schema, batch.n_rows)
    parameters, blank = family.blank(reader, schema, batch)

    rows = Rows.of(values, as_counts(weight)).only(np.flatnonzero(~np.isnan(values).all(axis=1)))
    filled = _roughly_filled(blank, values, rows, rng)
    states = replace(rows, data=filled).then(blank.codec.encode, blank.machine.n_visible)
    start = parameters.start(reader, blank)
    start.set_biases(blank, states, None, rng)
    wide = replace(start, spread=_FIRST_SPREAD).with_symmetry_broken(blank, rng)
    n_hidden = int(options.n_components)
    wide.machine.weights[n_hidden:] = 0
    # Near zero, a covariate that changes only how columns go together would stay at a saddle.
    shifts = rng.standard_normal((z.shape[1], n_hidden)) / max(
        float(np.linalg.norm(z.std(axis=0))), 1 / 2
    )
    layer = ConditionalLayer(wide, shifts, options.hidden_units)
    recipe = replace(
        parameters.recipe(reader, wide, len(rows)),
        n_gibbs_steps=unless_auto(options.n_gibbs_steps, _GIBBS_STEPS),
        weight_decay=unless_auto(options.weight_decay, _PRIOR_PRECISION / len(rows)),
    )

    sample = states.sample(MAX_CLUSTERED_ROWS, rng).astype(np.float32)
    centre = sample.mean(axis=0, dtype=float)
    clusters = large_clusters(find_clusters(wide.machine.visible, sample, rng))
    means = centre[None] if clusters is None else clusters[0]
    seed = int(rng.integers(2**62))

    n_epochs = unless_auto(options.n_iter, None)
    per_epoch = rows.n_batches(recipe.batch_size)
    n_updates = (
        auto_updates(wide.machine, recipe, rows) if n_epochs is None else n_epochs * per_epoch
    )
    held_out, rest = rows.split(held_out_count(len(rows), "auto", n_epochs is None), rng)
    n_before, begun = 0, 0.0
    with training("Training", n_updates, options.n_jobs, options.verbose) as tick:
        if len(held_out.index):
            judged = held_out.sample_index(_JUDGED_ROWS, rng)

            def judge(own: ConditionalLayer) -> float:
                sums = RowSums(own, means, centre, seed, 1, ROUGH)
                batch = Batch(values[judged])
                return conditional_likelihood(sums, z[judged], batch, checks=False).mean

            trainer = ConditionalTrainer(layer, recipe, z, values, filled, rng)
            layer, n_before = best_point(trainer, rest, n_updates, judge, tick)
            n_updates = min(_FINAL_SHARE * n_before, n_updates - n_before)
            begun = FULL_RATE_SHARE
        trainer = ConditionalTrainer(layer, recipe, z, values, filled, rng)
        layer = follow_schedule(trainer, rows, n_updates, begun, tick)
    return ConditionalRecord(
        covariates=covariates,
        reader=reader,
        parameters=parameters.trained(layer.wide, sample),
        hidden_shifts=layer.hidden_shifts,
        cluster_means=means,
        centre=centre,
        seed=seed,
        n_iter=-(-(n_before + n_updates) // per_epoch),
    )


def _read_covariates(
    options: Any, X: Any, weight: np.ndarray | None
) -> tuple[Covariates, np.ndarray]:
    """A flag keeps its size, or the weights on a rare one would have next to no prior."""
    schema, features, inputs = read_features(options, X)
    check_fits_in_memory(inputs.shape[0] * inputs.shape[1], "X", "Use fewer rows or features.")
    inputs = dense(inputs)
    centre, scale, _ = column_moments(inputs, weight)
    is_share = (inputs.min(axis=0) >= 0) & (inputs.max(axis=0) == 1)
    covariates = Covariates(schema, features, centre, np.where(is_share, 1, scale))
    return covariates, covariates.of(schema.encode(options, X).values)


def _reader(options: Any, table: Any, n_components: int) -> BaseRBM:
    """Return the unfitted RBM of the wide layer."""
    shared = {name: getattr(options, name) for name in _SHARED_ARGUMENTS}
    bits, chosen = BernoulliRBM(n_components, **shared), options.categorical_targets
    if isinstance(chosen, str) and chosen == "from_dtype" and schema_type(bits, table) is BitSchema:
        return bits
    return MixedRBM(n_components, categorical_features=chosen, **shared)


def _roughly_filled(
    blank: Layer, values: np.ndarray, rows: Rows, rng: np.random.Generator
) -> np.ndarray:
    """Draw each gap from its column's own distribution."""
    if not np.isnan(values).any():
        return values
    states = blank.codec.encode(rows.sample(MAX_CLUSTERED_ROWS, rng))
    mean = np.nansum(states, axis=0) / np.maximum(np.isfinite(states).sum(axis=0), 1)
    field = blank.machine.visible.field_for_mean(mean, len(states))[None]

    def filled(block: np.ndarray) -> np.ndarray:
        drawn = draw_under(blank.machine.visible, field, new_streams(rng, len(block)))
        return np.where(np.isnan(block), blank.codec.decode(drawn), block)

    return map_rows(filled, values, blank.machine.n_visible)
