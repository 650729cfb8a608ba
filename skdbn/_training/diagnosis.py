"""Warn of a fit that went wrong without overflowing, as bounded units do at a rate far too high."""

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from skdbn._runtime.warn import warn
from skdbn._training.contrastive import Trainer, divergence_remedy
from skdbn._training.curve import Curve

_SATURATED_WEIGHT = 200
_PINNED_LOGIT = 15

# A unit is dead if it is this close to always off or always on, and idle if its probability of
# being on varies this little. Sound fits leave units idle too, so only a high rate is blamed.
_DEAD_PROBABILITY = 0.01
_IDLE_RANGE = 0.1
_HIGH_RATE = 2  # times the usual one
_NOTABLE_SHARE = 1 / 3
_MIN_ROWS = 50  # fewer may just lack the rows that a unit responds to
_MIN_UPDATES = 50  # before these, units are idle because they have not learned yet


def warn_if_astray(trainer: Trainer, curve: Curve) -> None:
    """Warn if a whole fit diverged, or killed many hidden units."""
    machine, rows, points = trainer.machine, curve.train[:256], curve.points
    errors = [point["reconstruction_error"] for point in points]
    scores = [point.get("train_log_likelihood", 0.0) for point in points]
    logits = machine.hidden_field(machine.rescale(rows))
    always = (logits.min(axis=0) > _PINNED_LOGIT) | (logits.max(axis=0) < -_PINNED_LOGIT)
    is_pinned = logits.size and always.all()
    is_huge = machine.binary and np.abs(machine.weights).max(initial=0) > _SATURATED_WEIGHT
    reconstructs_badly = errors[-1] > 1.5 * max(rows.var(axis=0).mean(), errors[0]) + 0.01
    has_only_lost = len(scores) > 1 and max(scores[1:]) < scores[0] - 1
    if is_pinned or is_huge or reconstructs_badly or has_only_lost:
        warn(
            "Training diverged: the units are saturated, or the fit got worse than it began. "
            f"{divergence_remedy(machine, trainer.recipe)}",
            ConvergenceWarning,
        )
    else:
        warn_if_units_died(trainer, curve.train)


def warn_if_units_died(trainer: Trainer, rows: np.ndarray) -> None:
    """Warn if many hidden units respond to none of the standardised rows."""
    machine, recipe = trainer.machine, trainer.recipe
    if len(rows) < _MIN_ROWS or trainer.learner.n_updates < _MIN_UPDATES:
        return
    logits = machine.hidden_field(machine.rescale(rows))
    least, most = expit(logits.min(axis=0)), expit(logits.max(axis=0))
    is_dead = (most < _DEAD_PROBABILITY) | (least > 1 - _DEAD_PROBABILITY)
    if recipe.learning_rate > _HIGH_RATE * recipe.usual_rate:
        is_dead |= most - least < _IDLE_RANGE
    if is_dead.sum() > _NOTABLE_SHARE * machine.n_hidden:
        warn(
            f"{is_dead.sum()} of the {machine.n_hidden} hidden units are dead: they respond to no "
            f"training row. {divergence_remedy(machine, recipe)}",
            ConvergenceWarning,
        )
