"""Warn of a fit that went wrong without overflowing, as at a rate far too high."""

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from skdbn._runtime.warn import warn
from skdbn._training.curve import RECONSTRUCTED_ROWS, Curve
from skdbn._training.trainer import Learner

_PINNED_LOGIT = 15
# A sound fit reconstructs no worse than the mean row or its start did, give or take this.
_ERROR_FACTOR = 1.5
_ERROR_MARGIN = 0.01
_NOTABLE_LOSS = 1.0  # nats

# A unit is dead if it is this close to always off or always on, and idle if its probability of
# being on varies this little. Sound fits leave units idle too, so only a high rate is blamed.
_DEAD_PROBABILITY = 0.01
_IDLE_RANGE = 0.1
_HIGH_RATE = 2  # times the usual one
_NOTABLE_SHARE = 1 / 3
_MIN_ROWS = 50  # fewer may just lack the rows that a unit responds to
_MIN_UPDATES = 50  # before these, units are idle because they have not learned yet


def warn_if_astray(learner: Learner, curve: Curve) -> None:
    """Warn if a whole fit diverged, or killed many hidden units."""
    machine = learner.layer.machine
    rows = curve.train[:RECONSTRUCTED_ROWS]
    states = learner.layer.scales.encode(rows)
    errors = [point["reconstruction_error"] for point in curve.points]
    scores = [point.get("train_log_likelihood", 0.0) for point in curve.points]
    logits = machine.hidden_field(states)
    always = (logits.min(axis=0) > _PINNED_LOGIT) | (logits.max(axis=0) < -_PINNED_LOGIT)
    is_pinned = logits.size and machine.has_hidden_bits and always.all()
    spreads = np.maximum(states.std(axis=0), 1)
    is_huge = np.any(abs(machine.weights) > learner.recipe.saturated_weight * spreads)
    sound_error = _ERROR_FACTOR * max(rows.var(axis=0).mean(), errors[0]) + _ERROR_MARGIN
    has_only_lost = len(scores) > 1 and max(scores[1:]) < scores[0] - _NOTABLE_LOSS
    if learner.recipe.learning_rate > _HIGH_RATE * learner.recipe.usual_rate:
        # The falling rate can lead such a fit back to about its start.
        has_only_lost |= min(scores) + _NOTABLE_LOSS < scores[0] > scores[-1] - _NOTABLE_LOSS
    if is_pinned or is_huge or errors[-1] > sound_error or has_only_lost:
        warn(
            "Training diverged: the units are saturated, or the fit got worse than it began. "
            f"{learner.recipe.remedy}",
            ConvergenceWarning,
        )
    else:
        warn_if_units_died(learner, curve.train)


def warn_if_out_of_equilibrium(searched_gain: float) -> None:
    """Warn if the final search found much mass astray. The next search then often finds more."""
    if searched_gain > _NOTABLE_LOSS:
        warn(
            "Training ended out of equilibrium: a search found the modes' shares "
            f"{searched_gain:.1f} nats a row from the data's. It corrected those that it reached, "
            "but samples may still favour the wrong ones. "
            "Try fewer hidden units, more weight_decay or more n_gibbs_steps.",
            ConvergenceWarning,
        )


def warn_if_units_died(learner: Learner, rows: np.ndarray) -> None:
    """Warn if many hidden units respond to none of the standardised rows."""
    recipe = learner.recipe
    if len(rows) < _MIN_ROWS or learner.optimiser.n_updates < _MIN_UPDATES:
        return
    if not learner.layer.machine.has_hidden_bits:
        return
    logits = learner.layer.machine.hidden_field(learner.layer.scales.encode(rows))
    least = expit(logits.min(axis=0))
    most = expit(logits.max(axis=0))
    is_dead = (most < _DEAD_PROBABILITY) | (least > 1 - _DEAD_PROBABILITY)
    if recipe.learning_rate > _HIGH_RATE * recipe.usual_rate:
        is_dead |= most - least < _IDLE_RANGE
    elif recipe.has_spare_units or recipe.is_decay_raised:
        return
    if is_dead.sum() > _NOTABLE_SHARE * len(is_dead):
        warn(
            f"{is_dead.sum()} of the {len(is_dead)} hidden units are dead: they respond to no "
            f"training row. {recipe.remedy}",
            ConvergenceWarning,
        )
