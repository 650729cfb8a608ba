"""Start Gibbs chains far from the data, to fall into modes that annealing may miss."""

import numpy as np

from skdbn._kernels.random import new_streams
from skdbn._machines.machine import Chains, Machine
from skdbn._units.base import Units, draw_under

_N_EACH = 64  # starts of each kind
_N_PATTERNS = 16
_MAX_SINGLE_UNITS = 2048
_POWER_ITERATIONS = 6
_HELD_STEPS = 3
_FLIPPED_SHARES = 0.01, 0.5  # of the hidden units, from the nearest start to the farthest
_FAR_DEVIATIONS = 5  # of a real hidden unit from its mean
_RANDOM_FIELDS = -5, 5  # from nearly all binary units off to nearly all on
_SMOOTHING_ROWS = 25  # the slightest noise changes one discrete unit in about twice this many
_NOISE_SCALES = 1, 100  # on real units, in their standard deviations
_PUSH = 60  # on one real unit, in its standard deviations
_MAX_PUSHES = 1024
_N_STAND_INS = 256
_STAND_IN_STEPS = 100


def overdispersed_starts(
    machine: Machine, reference: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return visible states of several kinds, since each kind finds other modes.

    They come from random states of every density, from `reference` states with a few or many units
    changed, from the weights' strongest patterns, from each hidden unit flipped alone, and from
    each unbounded visible unit pushed far out alone.
    """
    n_hidden = machine.n_hidden
    n_single = min(n_hidden, _MAX_SINGLE_UNITS)
    counts = [_N_EACH, _N_EACH, 2 * _N_PATTERNS, n_single]
    random, nearby, patterns, single = np.split(np.arange(sum(counts)), np.cumsum(counts[:-1]))
    visible = reference[rng.integers(len(reference), size=sum(counts))]
    hidden = machine.draw_hidden(visible, new_streams(rng, len(visible)))
    low, high, rarer_state = _far_states(machine, hidden, rng)
    held = np.ones(hidden.shape, bool)

    visible[random] = of_every_density(machine.visible, _N_EACH, rng)
    hidden[random] = of_every_density(machine.hidden, _N_EACH, rng)
    hidden[patterns] = np.where(_strong_patterns(machine.weights, rng), high, low)
    shares = np.geomspace(*_FLIPPED_SHARES, _N_EACH)[:, None]
    held[nearby] = rng.random((_N_EACH, n_hidden)) < shares
    held[single] = False
    held[single, rng.permutation(n_hidden)[:n_single]] = True
    for rows in (nearby, single):
        hidden[rows] = np.where(held[rows], rarer_state, hidden[rows])

    states = _hold(machine.chains(visible, new_streams(rng, len(visible))), hidden, held)
    others = [make(machine.visible, reference, rng) for make in (_scrambled, _pushed_alone)]
    return np.concatenate([states, *others])


def _far_states(
    machine: Machine, hidden: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray | int, np.ndarray | int, np.ndarray]:
    """Return each hidden unit's low state, its high one, and one of them that is rare."""
    mean = hidden.mean(axis=0)
    if machine.has_hidden_bits:
        return 0, 1, mean < 1 / 2
    field = machine.hidden.field_for_mean(mean, len(hidden))
    reach = _FAR_DEVIATIONS * np.maximum(hidden.std(axis=0), 1)
    low, high = machine.hidden.mean(field - reach), mean + reach
    return low, high, np.where(rng.random(len(mean)) < 1 / 2, low, high)


def of_every_density(units: Units, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return random states, from nearly all units low to nearly all high."""
    field = np.outer(np.linspace(*_RANDOM_FIELDS, count), np.ones(units.width))
    return draw_under(units, field, new_streams(rng, count))


def _strong_patterns(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return both signs of the leading left singular vectors, as 0/1 rows."""
    basis = rng.standard_normal((len(weights), _N_PATTERNS)).astype(weights.dtype)
    if weights.any():
        unit = weights / np.abs(weights).max()
        for _ in range(_POWER_ITERATIONS):
            basis = np.linalg.qr(unit @ (unit.T @ basis))[0]
    directions = basis.T[np.arange(_N_PATTERNS) % basis.shape[1]]
    return np.concatenate([directions > 0, directions < 0])


def _hold(chains: Chains, hidden: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Let the other units adjust while some are held."""
    chains.hidden[:] = hidden
    for _ in range(_HELD_STEPS):
        chains.draw_visible()
        chains.draw_hidden()
        np.copyto(chains.hidden, hidden, where=held)
    return chains.visible


def _scrambled(units: Units, reference: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return typical states with noise, from slight to so strong that they turn opposite."""
    states = reference[rng.integers(len(reference), size=_N_EACH)]
    field = np.linspace(1, -1, _N_EACH)[:, None] * units.field_for_mean(states, _SMOOTHING_ROWS)
    noise = np.geomspace(*_NOISE_SCALES, _N_EACH)[:, None] * rng.standard_normal(field.shape)
    return draw_under(units, field + units.is_unit_gaussian * noise, new_streams(rng, _N_EACH))


def _pushed_alone(units: Units, reference: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return states far out on one axis, where the gates that ignore it can pull together."""
    signs, axes = np.divmod(rng.permutation(2 * units.width)[:_MAX_PUSHES], units.width)
    field = np.tile(units.field_for_mean(reference.mean(axis=0), len(reference)), (len(axes), 1))
    field[np.arange(len(axes)), axes] += _PUSH * (-1) ** signs
    states = draw_under(units, field, new_streams(rng, len(field)))
    return states[np.abs(states).max(axis=1) > np.abs(reference).max()]


def states_without_data(machine: Machine, rng: np.random.Generator) -> np.ndarray:
    """Return states to stand in for data: short Gibbs runs from the hidden units' own biases."""
    zeros = np.zeros((_N_STAND_INS, machine.n_visible))
    chains = machine.chains(zeros, new_streams(rng, len(zeros)))
    chains.draw_hidden(0.0)
    chains.draw_visible()
    chains.run(_STAND_IN_STEPS)
    return chains.visible
