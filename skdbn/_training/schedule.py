"""How long to train and at what pace: a number of epochs, or a length chosen on held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skdbn._machines.base import Machine
from skdbn._runtime.products import product_threads
from skdbn._runtime.progress import progress
from skdbn._runtime.warn import warn
from skdbn._training.contrastive import Trainer, check_not_diverged
from skdbn._training.curve import Checkpoint, Curve
from skdbn._training.diagnosis import warn_if_astray
from skdbn._training.learner import Recipe
from skdbn._training.negative import N_REPLICAS
from skdbn._training.source import Source
from skdbn.likelihood._estimates import POOR_MIXING_ADVICE
from skdbn.likelihood.annealing import Annealer, step_seconds

_SEARCH_SHARE = 0.4  # of the updates, taken at the full rate before it decays
_COLLAPSE, _SETBACK = 0.5, 0.05  # nats per training row
_MIN_FINAL_UPDATES = 12
_SETTLING_UPDATES = 200
_MAX_HELD_OUT = 2000
_MIN_ROWS_TO_HOLD_OUT = 10
_NOMINAL_SECONDS = 240


@dataclass(frozen=True)
class Fit:
    trainer: Trainer
    n_epochs: int
    curve: dict[str, np.ndarray]


def pace_at(recipe: Recipe, done: float) -> float:
    """Return the share of the learning rate to use when `done` of the updates are taken.

    It falls as a square. The long, slow end lets chains that change mode rarely catch up.
    """
    return 1.0 if recipe.is_plain else min(1.0, (1 - done) / (1 - _SEARCH_SHARE)) ** 2


def auto_updates(machine: Machine, recipe: Recipe, source: Source) -> int:
    """Return the updates to take if nothing overfits: 200 epochs, within limits on work."""
    n_batches = source.n_batches(recipe.batch_size)
    if len(source) < _MIN_ROWS_TO_HOLD_OUT:
        return 200
    rows = 2 * recipe.batch_size + recipe.n_chains * recipe.n_gibbs_steps
    affordable = _NOMINAL_SECONDS / (rows * step_seconds(machine))
    wanted = np.clip(200 * n_batches, min(4000, 20 * len(source)), 42_000)
    return int(max(min(wanted, affordable), n_batches, 20))


def train(
    machine: Machine,
    source: Source,
    recipe: Recipe,
    n_epochs: int | None,
    n_held_out: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> Fit:
    """Train for `n_epochs`, or for as long as the held-out likelihood gains if that is None."""
    held_out, rest = source.split(n_held_out, rng)
    per_epoch = rest.n_batches(recipe.batch_size)
    total = auto_updates(machine, recipe, source) if n_epochs is None else n_epochs * per_epoch
    label = f"Training {machine.n_visible} x {machine.n_hidden}"
    with (
        product_threads(n_jobs),
        np.errstate(all="ignore"),
        progress(label, total, verbose) as tick,
    ):
        held_out_rows = held_out.sample(n_held_out, rng) if n_held_out else None
        curve = Curve(rest.sample(1000, rng), held_out_rows, Annealer(rng, n_jobs))
        session = _Session(machine, recipe, curve, rng, tick)
        if n_epochs is None and n_held_out:
            session.finish(source, session.search(rest, total))
        else:
            session.run(rest, total)
    warn_if_astray(session.trainer, curve)
    return Fit(session.trainer, int(np.ceil(session.epoch - 1e-6)), curve.as_arrays())


def held_out_count(n_rows: int, fraction: float | str, stops_early: bool) -> int:
    """Return how many rows `validation_fraction` sets aside."""
    if not isinstance(fraction, str):
        return min(int(np.ceil(fraction * n_rows)), n_rows - 1)
    if not stops_early or n_rows < _MIN_ROWS_TO_HOLD_OUT:
        return 0
    return int(np.clip(n_rows // 10, min(30, n_rows // 5), _MAX_HELD_OUT))


class _Session:
    def __init__(
        self,
        machine: Machine,
        recipe: Recipe,
        curve: Curve,
        rng: np.random.Generator,
        tick: Callable[[float], object],
    ) -> None:
        self.recipe, self.curve, self.rng, self.tick = recipe, curve, rng, tick
        self.epoch = 0.0
        self._restart(machine)
        check_not_diverged(self.trainer.machine, recipe)
        if not np.isfinite(np.square(curve.train).sum()):
            raise ValueError("X / sigma overflows float32: sigma must be near the scale of X.")
        self.start = self.best = curve.record(machine.astype(np.float32), 0, 0, 0)

    def _restart(self, machine: Machine) -> None:
        states = machine.rescale(self.curve.train)
        self.trainer = Trainer(machine, self.recipe, states, self.rng)

    def _updates(
        self,
        source: Source,
        batches: Iterator[np.ndarray],
        n_updates: int,
        span: tuple[float, float] = (0, 0),
    ) -> None:
        """Take updates that cover `span` of the rate's schedule."""
        first, stride = span[0], (span[1] - span[0]) / max(1, n_updates)
        for k in range(n_updates):
            self.trainer.step(next(batches), pace_at(self.recipe, first + k * stride))
            self.tick(1)
        self.epoch += n_updates / source.n_batches(self.recipe.batch_size)
        check_not_diverged(self.trainer.machine, self.recipe)

    def run(self, source: Source, n_updates: int, begun: float = 0.0) -> Checkpoint:
        """Take `n_updates`, from the point `begun` of the rate's schedule to its end."""
        batches = source.batches(self.recipe.batch_size, self.rng)
        n_points = n_updates // source.n_batches(self.recipe.batch_size)
        if self.curve.held_out is not None:
            n_points = min(n_points, n_updates // 300, 10)
        edges = np.linspace(0, n_updates, int(np.clip(n_points, 1, 20)) + 1).astype(int)
        last = self.best
        for start, stop in pairwise(np.unique(edges).tolist()):
            first, end = (begun + (1 - begun) * k / n_updates for k in (start, stop))
            self._updates(source, batches, stop - start, (first, end))
            last = self.curve.record(self.trainer.machine, self.epoch, stop, (stop - start) // 4)
        return last

    def search(self, source: Source, total: int) -> int:
        """Train at the full rate until the held-out rows suffer. Return the updates to finish on.

        On overfitting, training goes back to the best checkpoint.
        """
        batches = source.batches(self.recipe.batch_size, self.rng)
        n_done, strikes, end = 0, 0, int(_SEARCH_SHARE * total)
        while n_done < end and strikes < 2:
            n_more = min(max(24, n_done // 2), end - n_done)
            average, n_done = self._average_over(source, batches, n_more), n_done + n_more
            last = self.curve.record(average, self.epoch, n_done, n_more)
            if last.scores.mean() > self.best.scores.mean():
                self.best = last
            strikes = strikes + 1 if last.overfits(self.best) else 0
            if n_done > _SETTLING_UPDATES and last.shortfall(self.best) > _COLLAPSE:
                self._switch_to_tempering(total)
        if not strikes:
            return total - end
        self._restart(self.best.machine)
        return max(self.best.n_updates // 2, _MIN_FINAL_UPDATES)

    def finish(self, source: Source, n_updates: int) -> None:
        """Let the rate fall to zero on all rows. Keep the best checkpoint if that goes wrong."""
        self.curve.is_leaked = True
        self.best = max(self.best, self.start, key=lambda point: point.train_score)
        lost = self.run(source, n_updates, _SEARCH_SHARE).shortfall(self.best)
        if lost > _SETBACK and self._switch_to_tempering(n_updates):
            lost = self.run(source, n_updates, _SEARCH_SHARE).shortfall(self.best)
        if lost > _SETBACK:
            self._restart(self.best.machine)
        if lost > _COLLAPSE:
            warn(
                "The likelihood collapsed late in training, so the best earlier weights are kept. "
                f"{POOR_MIXING_ADVICE}",
                ConvergenceWarning,
            )

    def _switch_to_tempering(self, n_updates: int) -> bool:
        """Go on from the best checkpoint with tempering, if that is allowed and affordable."""
        rows = 2 * self.recipe.batch_size + N_REPLICAS * self.recipe.n_chains
        seconds = n_updates * rows * step_seconds(self.best.machine)
        if not self.recipe.may_temper or seconds > _NOMINAL_SECONDS:
            return False
        self.recipe = replace(self.recipe, algorithm="pt", n_gibbs_steps=1, may_temper=False)
        self._restart(self.best.machine)
        return True

    def _average_over(
        self, source: Source, batches: Iterator[np.ndarray], n_updates: int
    ) -> Machine:
        """Train on, and return the mean of the later machines, which is free of the step noise."""
        machine = self.trainer.machine
        parts = np.diff(np.arange(17) * n_updates // 16).tolist()
        sums = {name: np.zeros_like(value) for name, value in machine.parameters().items()}
        for k, count in enumerate(parts):
            self._updates(source, batches, count)
            for name, value in machine.parameters().items() if k >= 8 else ():
                sums[name] += value / 8
        return machine.with_parameters(sums)
