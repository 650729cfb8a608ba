"""Choose the size, the penalty and the length of a mixture of masked nets, and train it.

1. Train the first order's net until held-out rows stop gaining, or its time is up.
2. If it overfitted with time left, try other penalties, and then a net without hidden layers.
3. Train nets for more orders on all rows, as the best run was trained, while the mixture gains.

Time is counted in nominal seconds of one core, so a fit is the same on any machine.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skdbn._data.coding import Coding
from skdbn._nets.made import Masked, Net
from skdbn._runtime.rows import Rows
from skdbn._runtime.sums import log_mean
from skdbn._training.loop import Tick
from skdbn._training.masked import Best, Learner, Settings, new_net, row_scores, stopped_early

_UNITS_PER_COLUMN = 8  # in each of two hidden layers
_LAYER_SIZES = 128, 512
_RATE = 0.006
_BATCH_SIZE = 128
_USUAL_PENALTY = 0.012  # over the root of the rows, as a gradient's noise is
_PENALTY_FACTOR = 3.0
_MOST_PENALTY_STEPS = 3
# Nats by which training rows outscore held-out ones. Below it, a penalty or more rows gain little.
_SMALL_OPTIMISM = 0.75

_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 3000
_JUDGED_ROWS = 1000  # of the training rows
_FEWEST_ROWS = 20  # to hold any out
_UPDATES_ON_FEWER = 32
_LONGER = 1.3
_AVERAGED_SHARE = 0.25  # of a run

_RUN_SECONDS = 6, 90  # a run may take the first, and up to the second to finish its epochs
_USUAL_EPOCHS = 40
_MIXTURE_SECONDS = 25
_N_ORDERS = 2, 6
_LEAST_GAIN = 0.02  # nats a row, for which one more net is trained


class Wishes(NamedTuple):
    """The estimator's arguments. None is automatic."""

    hidden_sizes: tuple[int, ...] | None
    n_orders: int | None
    l1: float | None
    n_epochs: int | None
    learning_rate: float | None
    batch_size: int | None


def usual_settings(wishes: Wishes, coding: Coding, n_rows: float) -> Settings:
    n_units = len(coding.heads)
    size = int(np.clip(2 ** round(np.log2(_UNITS_PER_COLUMN * n_units)), *_LAYER_SIZES))
    sizes = (size, size) if wishes.hidden_sizes is None else wishes.hidden_sizes
    l1 = _USUAL_PENALTY / n_rows**0.5 if wishes.l1 is None else wishes.l1
    return Settings(sizes, l1, wishes.learning_rate or _RATE, wishes.batch_size or _BATCH_SIZE)


def _update_seconds(net: Net, batch_size: int) -> float:
    n_weights = sum(own.size for own in net.masked.weights)
    return 3e-4 + n_weights * (3e-9 + 7e-11 * batch_size) + 2e-8 * batch_size * net.width


class Trained(NamedTuple):
    nets: list[Masked]
    settings: Settings
    n_updates: int  # of each net


@dataclass(frozen=True, eq=False)
class Search:
    coding: Coding
    rare_share: float
    wishes: Wishes
    seed: int
    tick: Tick  # takes a share of the whole fit

    def _ticks(self, share: float, n_updates: int) -> Callable[[float], object]:
        return lambda n: self.tick(n * share / n_updates)

    def learner(self, settings: Settings, rows: Rows, k: int) -> Learner:
        """Start the `k`-th net. The table's order and its reverse suit related neighbours."""
        rng = np.random.default_rng([self.seed, k])
        columns = np.arange(len(self.coding.types))
        ranks = rng.permutation(columns) if k > 1 else columns[:: 1 - 2 * k]
        net = new_net(self.coding, self.rare_share, rows, ranks, settings.hidden_sizes, rng)
        return Learner(net, settings, rows, rng)

    def trained(self, rows: Rows) -> Trained:
        wishes = self.wishes
        settings = usual_settings(wishes, self.coding, len(rows))
        if wishes.n_epochs is not None:
            trained = Trained([], settings, wishes.n_epochs * rows.n_batches(settings.batch_size))
        elif len(rows) < _FEWEST_ROWS:
            trained = Trained([], settings, _UPDATES_ON_FEWER)
        else:
            trained = self._searched(settings, rows)

        nets, settings, n_updates = trained
        n_orders = wishes.n_orders
        n_averaged = int(np.ceil(_AVERAGED_SHARE * n_updates))
        judged = rows.as_copies().split(min(_JUDGED_ROWS, len(rows)), np.random.default_rng(0))[0]
        scores: list[np.ndarray] = []
        while len(nets) != n_orders:
            learner = self.learner(settings, rows, len(nets))
            seconds = _update_seconds(learner.net, settings.batch_size) * max(n_updates, 1)
            n_orders = n_orders or int(np.clip(_MIXTURE_SECONDS / seconds, *_N_ORDERS))
            tick = self._ticks((1 - (wishes.n_epochs is None) / 2) / n_orders, n_updates)
            learner.averaged(n_updates - n_averaged, n_updates, tick)
            nets.append(learner.averaged(n_averaged, n_updates, tick))
            if wishes.n_orders is None and 1 < len(nets) < n_orders:
                new = map(learner.net.with_parameters, nets[len(scores) :])
                scores += [row_scores(net, judged) for net in new]
                if _gain_of_one_more(np.transpose(scores)) < _LEAST_GAIN:
                    break
        return trained

    def _searched(self, settings: Settings, rows: Rows) -> Trained:
        """Return the best settings and their length, and the run's net if it cannot gain much."""
        n_held = min(int(_HELD_OUT_SHARE * len(rows)), _MOST_HELD_OUT)
        held, rest = rows.as_copies().split(n_held, np.random.default_rng(self.seed))
        learner = self.learner(settings, rest, 0)
        limits = np.divide(_RUN_SECONDS, _update_seconds(learner.net, settings.batch_size))
        limit = int(np.ceil(np.clip(_USUAL_EPOCHS * rest.n_batches(settings.batch_size), *limits)))
        blank = learner.net.with_parameters(learner.net.masked.astype(np.float32))
        best = stopped_early(learner, held, limit, self._ticks(1 / 4, limit))
        if best.n_updates > limit / 2:
            return Trained([best.masked], settings, limit)
        seen = rest.split(min(_MOST_HELD_OUT, len(rest)), np.random.default_rng(0))[0]
        if best.n_updates and _most_optimism(blank, best.masked, seen, held) < _SMALL_OPTIMISM:
            return Trained([best.masked], settings, int(_LONGER * best.n_updates))

        def takes(trial: Settings) -> bool:
            nonlocal best, settings
            tick = self._ticks(1 / 16, limit)
            run: Best = stopped_early(self.learner(trial, rest, 0), held, limit, tick)
            if is_better := run.score > best.score:
                best, settings = run, trial
            return is_better

        usual = settings
        for factor in (_PENALTY_FACTOR, 1 / _PENALTY_FACTOR):
            if self.wishes.l1 is None and settings == usual:
                for _ in range(_MOST_PENALTY_STEPS):
                    if not takes(settings._replace(l1=factor * settings.l1)):
                        break
        if self.wishes.hidden_sizes is None:
            takes(settings._replace(hidden_sizes=()))
        # More rows take more updates, and so does a falling rate.
        return Trained([], settings, int(_LONGER * best.n_updates))


def _most_optimism(blank: Net, masked: Masked, seen: Rows, held: Rows) -> float:
    """Return how much more training may have gained on its own rows than on the held-out ones."""
    net = blank.with_parameters(masked)
    own, other = (row_scores(net, rows) - row_scores(blank, rows) for rows in (seen, held))
    return own.mean() - other.mean() + np.sqrt(own.var() / len(own) + other.var() / len(other))


def _gain_of_one_more(scores: np.ndarray) -> float:
    """Forecast from `scores`, of shape (rows, nets): k nets gain 1 - 1/k of what any number can."""
    return float(log_mean(scores).mean() - scores.mean()) / (scores.shape[1] ** 2 - 1)
