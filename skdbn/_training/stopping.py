"""Early stopping: a fit whose length, and weight decay, are chosen on held-out rows."""

from dataclasses import replace

import numpy as np
from scipy.stats import linregress
from sklearn.exceptions import ConvergenceWarning

from skdbn._inference.scores import POOR_MIXING_ADVICE
from skdbn._runtime.rows import Rows
from skdbn._runtime.warn import warn
from skdbn._training.curve import Checkpoint
from skdbn._training.length import FULL_RATE_SHARE
from skdbn._training.loop import epochs
from skdbn._training.penalty import next_decay, optimism
from skdbn._training.run import Run

_FIRST_LOOK = 24  # updates; each later look comes after half as many again
_PATIENCE = 2  # looks that overfit
_PAST_A_SADDLE = 0.5  # nats that the training rows have gained since the best checkpoint
_LEVEL_LOOKS = 4
# A curve is level if a look gains less than this share of the gain so far, and than these nats.
_LEVEL_SHARE, _LEVEL_NATS = 0.015, 0.06
_SADDLE_UPDATES = 800  # for which it may still be at a saddle
_LEAST_SHARE = 1 / 8  # of the updates planned: many rows repay a long, slow end
# The updates that follow the best checkpoint, as a multiple of those before it.
_SHARE_AFTER_BEST = 0.5
_SHARE_UNDER_DECAY = 2
_MIN_FINAL_UPDATES = 12
_OUTGROWN = 1.2  # times the first weights' sum of squares

# Nats by which the end is surely worse than the best checkpoint.
_COLLAPSE = 0.5
_SETBACK = 0.05


def stop_early(run: Run, rest: Rows, all_rows: Rows, total: int) -> None:
    """Train on `rest` until the held-out rows stop gaining, then let the rate fall on all rows."""
    end = int(FULL_RATE_SHARE * total)
    best, last, is_overfitted = _search(run, rest, end)
    if is_overfitted:
        n_updates = _go_back(run, best, last)
    else:
        n_updates = (total - end) * min(last.n_updates, end) // max(end, 1)
    run.curve.is_leaked = True
    last = run.follow_schedule(all_rows, n_updates, FULL_RATE_SHARE)
    _undo_collapse(run, last, max(best, run.start, key=lambda point: point.train_score))


def _search(run: Run, rows: Rows, end: int) -> tuple[Checkpoint, Checkpoint, bool]:
    """Return the best checkpoint and the last, and whether more rows are needed to gain more.

    A doubt about overfitting outlasts `end`.
    """
    batches = epochs(rows, run.recipe.batch_size, run.rng)
    best = last = early = run.start
    first = run.recipe
    strikes = 0
    looks = [run.start]
    while (last.n_updates < end and not _is_level(looks, end)) or 0 < strikes < _PATIENCE:
        n_more = max(_FIRST_LOOK, last.n_updates // 2)
        n_left = end - last.n_updates
        last = run.look(rows, batches, min(n_more, n_left) if n_left > 0 else n_more)
        looks.append(last)
        best = max(best, last, key=lambda point: point.scores.mean())
        # A decay that follows the overfitting needs time to act, and leaves no cause to stop.
        is_unanswered = not run.recipe.is_decay_raised and last.overfits(best, len(rows))
        strikes = strikes + 1 if is_unanswered else 0
        # At a saddle the weights fit a little noise before they find what matters.
        if strikes >= _PATIENCE and last.train_score > best.train_score + _PAST_A_SADDLE:
            break
        if early is run.start or run.epoch <= 1:
            early = last
        # Under real units a few outliers would decide the optimism.
        if run.recipe.may_raise_decay and not run.recipe.has_wide_start:
            run.trainer.set_decay(next_decay(first, run.recipe, last.layer, optimism(last, early)))
    return best, last, strikes > 0


def _is_level(looks: list[Checkpoint], end: int) -> bool:
    """Tell whether the held-out score has surely stopped moving.

    One that swings or falls has not: its chains lag behind, and need a long, slow end.
    """
    if looks[-1].n_updates < max(_SADDLE_UPDATES, _LEAST_SHARE * end):
        return False
    gains = [own.scores.mean() - looks[0].scores.mean() for own in looks[-_LEVEL_LOOKS:]]
    line = linregress(np.arange(len(gains)), gains)
    return abs(line.slope) + line.stderr < min(_LEVEL_SHARE * np.mean(gains), _LEVEL_NATS)


def _go_back(run: Run, best: Checkpoint, overfitted: Checkpoint) -> int:
    """Restart at the best checkpoint, and return the updates still to take.

    Stopping there would also stop the weights that have more to learn. The decay that holds the
    weights at their overall size lets those grow while the others shrink. It would also shrink a
    wide random start, whose heavy tails guard against outliers, so it waits until that is outgrown.
    """
    recipe = run.recipe
    share = _SHARE_AFTER_BEST
    decay = overfitted.holding_decay(best, recipe)
    is_outgrown = best.squared_weights(recipe) > _OUTGROWN * run.start.squared_weights(recipe)
    may_raise = recipe.may_raise_decay and (is_outgrown or not recipe.has_wide_start)
    if may_raise and decay > recipe.weight_decay:
        recipe = replace(recipe, weight_decay=decay)
        share = _SHARE_UNDER_DECAY
    run.restart(best.layer, recipe)
    run.n_guided = 0
    return max(int(share * best.n_updates), _MIN_FINAL_UPDATES)


def _undo_collapse(run: Run, last: Checkpoint, best: Checkpoint) -> None:
    """Chains that cannot jump, as those of CD or the mean field, may lead the weights astray."""
    tolerated = _COLLAPSE if run.jumping else _SETBACK
    lost = last.shortfall(best)
    if lost > tolerated:  # scores err upward, so the best of many may be just the one most in error
        lost = min(lost, last.shortfall(run.remeasure(best)))
    if lost > tolerated:
        run.restart(best.layer, run.recipe)
    if lost > _COLLAPSE:
        warn(
            "The likelihood collapsed late in training, so the best earlier weights are kept. "
            f"{POOR_MIXING_ADVICE}",
            ConvergenceWarning,
        )
