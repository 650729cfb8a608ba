"""Start Gibbs chains far from the data, to fall into modes that annealing may miss."""

import numpy as np

from skdbn._kernels.random import new_streams
from skdbn._machines.base import Machine
from skdbn._machines.chains import Chains, draw_given_visible

_N_EACH = 64
_N_PATTERNS = 16
_MAX_SINGLE_UNITS = 2048
_HELD_STEPS = 3


def dispersed_states(machine: Machine, typical: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return visible states of several kinds, since each kind finds other modes.

    They come from random hidden states of every density, from `typical` states with a few or
    many units flipped, from the weights' strongest patterns, and from each unit flipped alone.
    """
    n_single = min(machine.n_hidden, _MAX_SINGLE_UNITS)
    visible = typical[rng.integers(len(typical), size=2 * _N_EACH + 2 * _N_PATTERNS + n_single)]
    hidden = draw_given_visible(machine, visible, new_streams(rng, len(visible)))
    held = np.ones(hidden.shape, bool)
    random, nearby, patterns, single = np.split(
        np.arange(len(hidden)), [_N_EACH, 2 * _N_EACH, 2 * _N_EACH + 2 * _N_PATTERNS]
    )
    rarer = hidden.mean(axis=0) < 0.5
    hidden[random] = _random_bits(np.linspace(0, 1, _N_EACH), machine.n_hidden, rng)
    held[nearby] = _random_bits(np.geomspace(0.01, 0.5, _N_EACH), machine.n_hidden, rng)
    held[single] = False
    held[single, rng.permutation(machine.n_hidden)[:n_single]] = True
    for rows in (nearby, single):
        hidden[rows] = np.where(held[rows], rarer, hidden[rows])
    hidden[patterns] = _strong_patterns(machine.weights, rng)
    if machine.binary:
        visible[random] = _random_bits(np.linspace(0, 1, _N_EACH), machine.n_visible, rng)
    states = _hold(Chains(machine, visible, new_streams(rng, len(visible))), hidden, held)
    return np.concatenate([states, _scrambled(machine, typical, rng)])


def _random_bits(density: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((len(density), width)) < density[:, None]


def _strong_patterns(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return both signs of the leading left singular vectors, as 0/1 rows."""
    basis = rng.standard_normal((len(weights), _N_PATTERNS)).astype(weights.dtype)
    if weights.any():
        unit = weights / np.abs(weights).max()
        for _ in range(6):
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


def _scrambled(machine: Machine, typical: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return typical states with visible noise, from slight to overwhelming."""
    visible = typical[rng.integers(len(typical), size=_N_EACH)]
    if machine.binary:
        flips = _random_bits(np.geomspace(0.02, 1, _N_EACH), machine.n_visible, rng)
        return np.where(flips, 1 - visible, visible)
    noise = np.geomspace(1, 100, _N_EACH)[:, None] * rng.standard_normal(visible.shape)
    return (visible + noise).astype(np.float32)


def typical_without_data(machine: Machine, rng: np.random.Generator) -> np.ndarray:
    """Return states to stand in for data: short Gibbs runs from the hidden units' own biases."""
    zeros = np.zeros((4 * _N_EACH, machine.n_visible))
    chains = Chains(machine, zeros, new_streams(rng, len(zeros)))
    chains.draw_hidden(0.0)
    chains.draw_visible()
    chains.run(100)
    return chains.visible
