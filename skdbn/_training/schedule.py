"""A whole fit: a number of epochs, or a length that is chosen on held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skdbn._machines.layer import Layer
from skdbn._runtime.products import product_threads
from skdbn._runtime.progress import progress
from skdbn._runtime.rows import Rows
from skdbn._runtime.warn import warn
from skdbn._sampling.annealing import Annealer
from skdbn._training.contrastive import Trainer
from skdbn._training.curve import Checkpoint, Curve
from skdbn._training.diagnosis import warn_if_astray
from skdbn._training.jumping import Jumping
from skdbn._training.length import (
    FULL_RATE_SHARE,
    auto_updates,
    held_out_count,
    rate_factor_at,
)
from skdbn._training.recipe import Recipe
from skdbn.likelihood._estimates import POOR_MIXING_ADVICE

CHAIN_START_ROWS = 1000

# Points of the learning curve. One with a likelihood costs an annealing run.
_MAX_POINTS = 20
_MAX_SCORED_POINTS = 10
_UPDATES_PER_SCORED_POINT = 300
_WATCHING_EFFORT = 1 / 8  # of the updates since the last point; for the final point, of all

# The search for the best length looks after each half as many updates again.
_FIRST_LOOK = 24
_PATIENCE = 2  # looks that overfit
_N_AVERAGED = 8  # layers, from the later half of the updates before a look
_MIN_FINAL_UPDATES = 12

# Nats that the training rows lose when the chains are stuck.
_COLLAPSE = 0.5
_SETBACK = 0.05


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
) -> Fit:
    """Train for `n_epochs`, or for as long as the held-out likelihood gains if that is None."""
    machine = layer.machine
    rows = rows.as_copies()
    n_held_out = held_out_count(len(rows), validation_fraction, n_epochs is None)
    held_out, rest = rows.split(n_held_out, rng)
    per_epoch = rest.n_batches(recipe.batch_size)
    total = auto_updates(machine, recipe, rows) if n_epochs is None else n_epochs * per_epoch
    with (
        product_threads(n_jobs),
        np.errstate(all="ignore"),
        progress(f"Training {machine.n_visible} x {machine.n_hidden}", total, verbose) as tick,
    ):
        held_out_rows = held_out.sample(len(held_out), rng) if len(held_out) else None
        curve = Curve(rest.sample(CHAIN_START_ROWS, rng), held_out_rows, Annealer(rng, n_jobs))
        jumping = Jumping.among(rows, layer, rng) if recipe.jumps and total else None
        run = _Run(layer, recipe, jumping, curve, rng, tick)
        if n_epochs is None and len(held_out):
            run.finish(rows, run.search(rest, total))
        else:
            run.follow_schedule(rest, total)
    warn_if_astray(run.trainer, curve)
    return Fit(run.trainer, int(np.ceil(round(run.epoch, 6))), curve.as_arrays())


class _Run:
    def __init__(
        self,
        layer: Layer,
        recipe: Recipe,
        jumping: Jumping | None,
        curve: Curve,
        rng: np.random.Generator,
        tick: Callable[[float], object],
    ) -> None:
        self.recipe = recipe
        self.jumping = jumping
        self.curve = curve
        self.rng = rng
        self.tick = tick
        self.epoch = 0.0
        self._restart(layer)
        self.trainer.check_not_diverged()
        if not np.isfinite(np.square(curve.train).sum()):
            raise ValueError("X / sigma overflows float32: sigma must be near the scale of X.")
        self.start = self.best = curve.record(layer.astype(np.float32), 0, 0, 0)

    def _restart(self, layer: Layer) -> None:
        start = layer.scales.encode(self.curve.train)
        self.trainer = Trainer(layer, self.recipe, start, self.rng, self.jumping)
        if self.jumping:
            self.jumping.restart()

    def _record(self, layer: Layer, n_updates: int, effort: int) -> Checkpoint:
        base = self.jumping.good_mixture if self.jumping else None
        has_samples = base is not None and layer is self.trainer.layer
        samples = self.trainer.sampler.chains.visible if has_samples else None
        return self.curve.record(layer, self.epoch, n_updates, effort, base, samples)

    def _updates(
        self,
        rows: Rows,
        batches: Iterator[np.ndarray],
        n_updates: int,
        span: tuple[float, float] = (0, 0),
    ) -> None:
        """Take updates that cover `span` of the rate's schedule."""
        for done in np.linspace(*span, n_updates, endpoint=False).tolist():
            self.trainer.step(next(batches), rate_factor_at(self.recipe, done))
            self.tick(1)
        self.epoch += n_updates / rows.n_batches(self.recipe.batch_size)
        self.trainer.check_not_diverged()

    def follow_schedule(self, rows: Rows, n_updates: int, begun: float = 0.0) -> Checkpoint:
        """Take `n_updates`, from the point `begun` of the rate's schedule to its end."""
        batches = rows.batches(self.recipe.batch_size, self.rng)
        n_points = min(n_updates // rows.n_batches(self.recipe.batch_size), _MAX_POINTS)
        if self.curve.held_out is not None:
            n_points = min(n_points, n_updates // _UPDATES_PER_SCORED_POINT, _MAX_SCORED_POINTS)
        edges = np.linspace(0, n_updates, max(n_points, 1) + 1).astype(int)
        last = self.best
        for start, stop in pairwise(np.unique(edges).tolist()):
            first, end = (begun + (1 - begun) * k / n_updates for k in (start, stop))
            self._updates(rows, batches, stop - start, (first, end))
            effort = int(_WATCHING_EFFORT * (n_updates if stop == n_updates else stop - start))
            last = self._record(self.trainer.layer, stop, effort)
        return last

    def search(self, rows: Rows, total: int) -> int:
        """Train at the full rate until the held-out rows suffer. Return the updates to finish on.

        On overfitting, training goes back to the best checkpoint.
        """
        batches = rows.batches(self.recipe.batch_size, self.rng)
        end = int(FULL_RATE_SHARE * total)
        n_done = 0
        strikes = 0
        while n_done < end and strikes < _PATIENCE:
            n_more = min(max(_FIRST_LOOK, n_done // 2), end - n_done)
            average = self._average_over(rows, batches, n_more)
            n_done += n_more
            last = self._record(average, n_done, n_more)
            if last.scores.mean() > self.best.scores.mean():
                self.best = last
            strikes = strikes + 1 if last.overfits(self.best) else 0
        if strikes < _PATIENCE:
            return total - end
        self._restart(self.best.layer)
        return max(self.best.n_updates // 2, _MIN_FINAL_UPDATES)

    def finish(self, rows: Rows, n_updates: int) -> None:
        """Let the rate fall to zero on all rows. Keep the best checkpoint if that goes wrong."""
        self.curve.is_leaked = True
        self.best = max(self.best, self.start, key=lambda point: point.train_score)
        lost = self.follow_schedule(rows, n_updates, FULL_RATE_SHARE).shortfall(self.best)
        if lost > _SETBACK:
            self._restart(self.best.layer)
        if lost > _COLLAPSE:
            warn(
                "The likelihood collapsed late in training, so the best earlier weights are kept. "
                f"{POOR_MIXING_ADVICE}",
                ConvergenceWarning,
            )

    def _average_over(self, rows: Rows, batches: Iterator[np.ndarray], n_updates: int) -> Layer:
        """Train on, and return the mean of the later layers, which is free of the step noise."""
        parameters = self.trainer.layer.parameters()
        means = {name: np.zeros_like(values) for name, values in parameters.items()}
        self._updates(rows, batches, n_updates // 2)
        for count in np.diff(np.linspace(n_updates // 2, n_updates, _N_AVERAGED + 1).astype(int)):
            self._updates(rows, batches, int(count))
            for name, values in parameters.items():
                means[name] += values / _N_AVERAGED
        return self.trainer.layer.with_parameters(means)
