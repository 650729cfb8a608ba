"""A whole fit: a number of epochs, or a length that is chosen on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from skdbn._inference.annealing import Annealer
from skdbn._machines.layer import Layer
from skdbn._mixtures.of_units import MAX_CLUSTERED_ROWS
from skdbn._runtime.rows import Rows
from skdbn._training.curve import Curve
from skdbn._training.damping import Damping, damping_for
from skdbn._training.diagnosis import warn_if_astray, warn_if_out_of_equilibrium
from skdbn._training.gaps import Watched
from skdbn._training.jumping import IndependenceSampler
from skdbn._training.length import (
    auto_updates,
    held_out_count,
)
from skdbn._training.loop import training
from skdbn._training.recipe import HIGHEST_USUAL_RATE, Recipe
from skdbn._training.run import Run
from skdbn._training.stopping import stop_early
from skdbn._training.trainer import Trainer

CHAIN_START_ROWS = 1000
_DECAY_SCALE = 3.0  # if half the cells are gaps
_GUIDED_SHARE = 0.3  # of the updates, times the share of the cells that are gaps


@dataclass(frozen=True)
class Fit:
    trainer: Trainer
    n_epochs: int
    curve: dict[str, np.ndarray]


def train(
    layer: Layer,
    rows: Rows,
    recipe: Recipe,
    n_epochs: int | None,
    validation_fraction: float | str,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
    splitting: np.random.Generator | None = None,
) -> Fit:
    """Train for `n_epochs`, or for as long as the held-out likelihood gains if that is None.

    `splitting` chooses the held-out rows, where an earlier stage has left out the same ones.
    """
    machine = layer.machine
    rows = rows.as_copies()
    n_held_out = held_out_count(len(rows), validation_fraction, n_epochs is None)
    held_out, rest = rows.split(n_held_out, splitting or rng)
    if rows.missing and recipe.may_raise_decay:
        recipe = _for_gaps(recipe, rows.missing.share)
    per_epoch = rest.n_batches(recipe.batch_size)
    total = auto_updates(machine, recipe, rows) if n_epochs is None else int(n_epochs) * per_epoch
    with training(
        f"Training {machine.n_visible} x {machine.n_hidden}", total, n_jobs, verbose
    ) as tick:
        n_guided = _GUIDED_SHARE * rows.missing.share * total if rows.missing else 0
        if n_guided:
            rows.missing.find_guide(rest)
        curve = _blank_curve(rest, held_out, Annealer(rng, n_jobs))
        if recipe.may_damp and total:
            recipe = _damped(recipe, damping_for(layer.scales.encode(curve.train)))
        jumping = None
        if recipe.jumps and total:
            jumping = IndependenceSampler.among(rows.sample(MAX_CLUSTERED_ROWS, rng), layer, rng)
        run = Run(layer, recipe, jumping, curve, rng, tick, n_guided)
        if n_epochs is None and len(held_out):
            stop_early(run, rest, rows, total)
        else:
            run.follow_schedule(rest, total)
    warn_if_astray(run.trainer, curve)
    warn_if_out_of_equilibrium(run.tilter.searched_gain)
    return Fit(run.trainer, int(np.ceil(round(run.epoch, 6))), curve.as_arrays())


def _damped(recipe: Recipe, damping: Damping | None) -> Recipe:
    """The usual rate aims at a size of step in the hidden fields, so it makes up for damping.

    A stated rate could not, so its steps are not damped.
    """
    if not damping:
        return recipe
    rate = min(recipe.usual_rate / damping.shrinkage, HIGHEST_USUAL_RATE)
    return replace(recipe, damping=damping, learning_rate=rate, usual_rate=rate)


def _for_gaps(recipe: Recipe, share: float) -> Recipe:
    """Spare the large weights: few observed cells cannot hold a small cluster's against decay."""
    if recipe.decay_scale or not 0 < share < 1:
        return recipe
    return replace(recipe, decay_scale=_DECAY_SCALE * np.sqrt((1 - share) / share))


def _blank_curve(rest: Rows, held_out: Rows, annealer: Annealer) -> Curve:
    tested = held_out.sample_index(len(held_out), annealer.rng) if len(held_out) else None
    tested_rows = None if tested is None else held_out.read(tested)
    trained = rest.sample_index(CHAIN_START_ROWS, annealer.rng)
    watched = Watched(rest, trained, tested) if rest.missing else None
    return Curve(rest.read(trained), tested_rows, annealer, watched)
