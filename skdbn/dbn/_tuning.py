"""How long to backpropagate: at the full rate while held-out rows gain, then at a falling one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skdbn._runtime.blocks import BLOCK_ELEMENTS, row_slices
from skdbn._runtime.rows import Rows
from skdbn._runtime.warn import warn
from skdbn._training.loop import Tick, take_steps, training
from skdbn.dbn._backprop import Backprop, Network, remedy
from skdbn.dbn._tasks import Task

_MIN_UPDATES_PER_ROUND = 20
_ENOUGH_HELD_OUT = 100  # rows, over all folds
_MOST_FOLDS = 10
_SATURATED_STEP = 200
_REVIEWED_ROWS = 500
_LARGE_RISE = 0.5  # of a squared error that starts at 1 or less

Batches = Iterator[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Plan:
    """How a network is fine-tuned, with every "auto" resolved."""

    max_epochs: int
    learning_rate: float
    batch_size: int
    dropout: list[float]
    weight_decay: float
    validation_fraction: float
    patience: int


class Fold(NamedTuple):
    held_out: "Labelled"
    rest: "Labelled"


@dataclass(frozen=True)
class Labelled:
    """Weighted rows with their targets, which cover all of `rows.data`."""

    rows: Rows
    targets: np.ndarray
    task: Task

    def folds(self, fraction: float, rng: np.random.Generator) -> list[Fold]:
        """Hold out `fraction` of each stratum, from a rest that lacks none.

        A few rows would judge by luck, so other rows take their turn until enough have.
        """
        labels = self.task.strata(self.targets[self.rows.index])
        order = rng.permutation(len(labels))
        order = order[np.argsort(labels[order], kind="stable")]
        is_free = np.ones(len(order), bool)
        is_free[np.unique(labels[order], return_index=True)[1]] = False
        is_held = np.diff(np.floor(fraction * np.arange(len(order) + 1))) > 0
        if not is_held.any():
            return []
        n_folds = min(-(-_ENOUGH_HELD_OUT // is_held.sum()), int(1 / fraction), _MOST_FOLDS)
        turns = (np.roll(is_held, -k) & is_free for k in range(n_folds))
        return [Fold(self._only(order[own]), self._only(order[~own])) for own in turns if own.any()]

    def thinned(self, most: int) -> "Labelled":
        n_rows = len(self.rows.index)
        return self._only(np.arange(0, n_rows, -(-n_rows // most)))

    def _only(self, entries: np.ndarray) -> "Labelled":
        return replace(self, rows=self.rows.only(entries))

    def read(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.rows.read(index), self.targets[index]

    def batches(self, batch_size: int, rng: np.random.Generator) -> Batches:
        """Yield epoch after epoch, in batches of nearly equal size."""
        while True:
            order = self.rows.pick(len(self.rows), rng)
            yield from map(self.read, np.array_split(order, self.rows.n_batches(batch_size)))


@dataclass(frozen=True)
class Tuned:
    network: Network
    n_epochs: int
    curve: dict[str, np.ndarray]


def tune(
    network: Network,
    data: Labelled,
    plan: Plan,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> Tuned:
    """Search on part of the rows for up to half the epochs, and finish on all of them.

    The finish starts from the best network found, and is as long as the way to it.
    """
    folds = data.folds(plan.validation_fraction, rng)
    with training("Fine-tuning", plan.max_epochs, n_jobs, verbose) as tick:
        run = _Run(network, data.task, plan, rng, tick)
        n_left = plan.max_epochs
        if folds and plan.max_epochs > 1:
            n_left = run.search(folds)
        run.finish(data, n_left)
    _warn_if_astray(network, run.trainer.network, data, plan)
    curve = {name: np.array(values) for name, values in run.curve.items()}
    return Tuned(run.trainer.network.astype(np.float64), run.epoch, curve)


class _Run:
    def __init__(
        self,
        network: Network,
        task: Task,
        plan: Plan,
        rng: np.random.Generator,
        tick: Tick,
    ) -> None:
        self.task = task
        self.plan = plan
        self.rng = rng
        self.tick = tick
        self.epoch = 0
        self.curve: dict[str, list[float]] = {}
        self._restart(network)

    def _restart(self, network: Network) -> None:
        plan = self.plan
        self.trainer = Backprop(
            network, self.task, plan.learning_rate, plan.dropout, plan.weight_decay, self.rng
        )

    def _record(self, **point: float) -> None:
        for name, value in point.items():
            self.curve.setdefault(name, []).append(value)

    def rounds(self, data: Labelled, n_epochs: int, falling: bool) -> Iterator[None]:
        """Train for `n_epochs`, and pause after each round: an epoch, or several short ones."""
        per_epoch = data.rows.n_batches(self.plan.batch_size)
        batches = data.batches(self.plan.batch_size, self.rng)
        total = n_epochs * per_epoch
        per_round = per_epoch * -(-_MIN_UPDATES_PER_ROUND // per_epoch)
        for start in range(0, total, per_round):
            updates = range(start, min(start + per_round, total))
            self.trainer.total_loss = 0.0
            factors = [1 - falling * k / total for k in updates]
            take_steps(self.trainer, batches, factors, lambda n: self.tick(n / per_epoch))
            self.epoch += len(updates) // per_epoch
            self._record(epoch=self.epoch, loss=self.trainer.total_loss / len(updates))
            yield

    def search(self, folds: list[Fold]) -> int:
        """Train until the held-out rows stop gaining, go back to the best, and return its epoch.

        Each fold has a network of its own. They are judged together, and the first is kept.
        """
        best = start = self.trainer.network
        runs = [self] + [
            _Run(start, self.task, self.plan, self.rng, lambda n: None) for _ in folds[1:]
        ]
        n_epochs = self.plan.max_epochs // 2
        rounds = [
            run.rounds(fold.rest, n_epochs, falling=False)
            for run, fold in zip(runs, folds, strict=True)
        ]
        best_epoch = 0
        best_score = np.inf
        strikes = 0
        for _ in zip(*rounds, strict=False):
            measures = _assess([run.trainer.network for run in runs], [f.held_out for f in folds])
            self._record(validation_epoch=self.epoch, **measures)
            score = next(iter(measures.values()))
            strikes += 1
            if self.task.is_better(score, best_score):
                best = self.trainer.network.astype(np.float32)
                best_epoch = self.epoch
                best_score = score
                strikes = 0
            if strikes >= self.plan.patience:
                break
        self._restart(best)
        return best_epoch

    def finish(self, data: Labelled, n_epochs: int) -> None:
        for _ in self.rounds(data, n_epochs, falling=True):
            pass


def _assess(networks: list[Network], parts: list[Labelled]) -> dict[str, float]:
    """Return the means of the task's measures over all parts, each under its own network."""
    total_weight = sum(data.rows.total_weight for data in parts)
    means: dict[str, float] = {}
    for network, data in zip(networks, parts, strict=True):
        rows = data.rows
        shares = (np.ones(len(rows.index)) if rows.weight is None else rows.weight) / total_weight
        for block in row_slices(len(shares), max(network.widths), BLOCK_ELEMENTS):
            states, targets = data.read(rows.index[block])
            for name, values in data.task.measures(network.outputs(states), targets).items():
                means[name] = means.get(name, 0.0) + float(shares[block] @ values)
    return means


def _warn_if_astray(start: Network, end: Network, data: Labelled, plan: Plan) -> None:
    """Bounded units rarely overflow, so a rate far too high shows as huge weights or errors."""
    pairs = zip(start.weights, end.weights, strict=True)
    advice = remedy(plan.learning_rate)
    some = data.thinned(_REVIEWED_ROWS)
    first, last = (next(iter(_assess([network], [some]).values())) for network in (start, end))
    if max(np.abs(after - before).max() for before, after in pairs) > _SATURATED_STEP:
        warn(f"Fine-tuning diverged: the units are saturated. {advice}", ConvergenceWarning)
    elif last > first + _LARGE_RISE:
        symptom = "the predictions are worse than a constant"
        warn(f"Fine-tuning diverged: {symptom}. {advice}", ConvergenceWarning)
