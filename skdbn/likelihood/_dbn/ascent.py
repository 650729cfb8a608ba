"""Greedy ascent on log p*(x, y), to the modes of each row's posterior."""

from dataclasses import dataclass

import numpy as np

from skdbn._runtime.blocks import CACHED_ELEMENTS, row_slices
from skdbn.likelihood._dbn.importance import Evidence, widest_layer
from skdbn.likelihood._dbn.joint import Slopes, log_joint

# A step tries the most promising units one at a time. So that a distant start needs few steps, it
# also flips together all the units that promise over each of these shares of the best gain.
_SINGLE_FLIPS = 20
_JOINT_SHARES = np.array([0, 0.25, 0.5], np.float32)
_MAX_STEPS = 12
_MIN_GAIN = 1e-3  # nats; less may be rounding

MOVES_PER_STEP = _SINGLE_FLIPS + len(_JOINT_SHARES)


@dataclass(frozen=True)
class Modes:
    states: np.ndarray  # shape (rows, modes, units)
    logits: np.ndarray  # of each unit given the others, in the same shape
    log_joint: np.ndarray  # shape (rows, modes)

    def joined(self, other: "Modes") -> "Modes":
        return Modes(
            np.concatenate([self.states, other.states], axis=1),
            np.concatenate([self.logits, other.logits], axis=1),
            np.concatenate([self.log_joint, other.log_joint], axis=1),
        )


def climb(slopes: Slopes, rows: Evidence, starts: np.ndarray) -> Modes:
    """Take the best move from each of `starts`, of shape (rows, starts, units), until none gains."""
    n_rows, n_starts, n_units = starts.shape
    owner = np.arange(n_rows).repeat(n_starts)
    states = starts.reshape(-1, n_units).copy()
    logits = np.empty_like(states)
    values = log_joint(slopes.stack, rows, starts).ravel()
    width = MOVES_PER_STEP * max(n_units, widest_layer(slopes.stack))
    climbing = np.arange(len(states))
    for steps_left in reversed(range(_MAX_STEPS)):
        has_moved = np.zeros(len(states), bool)
        for part in row_slices(len(climbing), width, CACHED_ELEMENTS):
            at = climbing[part]
            logits[at], best, value = _look_around(slopes, rows[owner[at]], states[at], values[at])
            moves = (value > values[at] + _MIN_GAIN) & (steps_left > 0)
            states[at[moves]] = best[moves]
            values[at[moves]] = value[moves]
            has_moved[at] = moves
        climbing = np.flatnonzero(has_moved)
    shape = starts.shape
    return Modes(states.reshape(shape), logits.reshape(shape), values.reshape(shape[:2]))


def _look_around(
    slopes: Slopes, rows: Evidence, states: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one state a row, return its logits, its best neighbour and that one's log p*.

    The logits are exact for the units that were tried alone.
    """
    each = np.arange(len(states))[:, None]
    change = 1 - 2 * states
    gains = change * slopes(rows, states[:, None])[:, 0]
    tried = np.argsort(-gains, axis=1)[:, :_SINGLE_FLIPS]
    alone = tried[..., None] == np.arange(states.shape[1])
    best_gain = np.maximum(gains.max(axis=1), 0)
    together = gains[:, None] > np.outer(best_gain, _JOINT_SHARES)[..., None]
    flips = np.concatenate([alone, together], axis=1)
    neighbours = (flips != (states[:, None] > 0)).astype(np.float32)
    found = log_joint(slopes.stack, rows, neighbours)
    gains[each, tried] = found[:, : tried.shape[1]] - values[:, None]
    best = neighbours[each[:, 0], found.argmax(axis=1)]
    return change * gains, best, found.max(axis=1)
