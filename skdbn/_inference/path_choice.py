"""Choose the annealing path along which a machine's chains stay nearest to equilibrium.

A chain that starts at the data and anneals in reverse outweighs a forward one by the work that both
dissipate. A barrier between modes shows in that work, although each side's weights may be even.
Forward chains that start in an empty mode do no harm, so the median stands for the forward side.
"""

from dataclasses import replace

import numpy as np

from skdbn._inference.annealing import Annealer
from skdbn._inference.cost import path_seconds
from skdbn._inference.flips import can_flip
from skdbn._inference.mixture_path import MixturePath
from skdbn._inference.modes.references import References
from skdbn._inference.partition.runs import Runs
from skdbn._inference.path import Path
from skdbn._inference.weights import dissipation
from skdbn._mixtures.of_units import UnitMixture

_N_CHAINS = 48  # each way
_RELAXING_STEPS = 20
_PLAIN_STEPS = 300  # a costlier path is tried with fewer, but no fewer than the least
_LEAST_STEPS = 100
_SMALL_DISSIPATION = 0.5  # nats, below which no other path is tried
# Another path's dissipation, as a multiple of the plain one's, under which it is taken. What slow
# mixing causes shrinks in a longer run, and fastest on the plain path.
_CLEAR_WIN = 0.7
_MUCH_LONGER = 3  # times the trial's steps
_N_FLIPS = 2  # in each step


def choose_path(
    plain: Path, starts: np.ndarray, references: References, annealer: Annealer
) -> Path:
    """Return the plain path, or that with flips of hidden units, or one from the data's clusters.

    The reverse chains begin at the visible states `starts`.
    """
    machine = plain.machine
    data = starts[np.arange(_N_CHAINS) % len(starts)]
    data = annealer.relax(plain, data, _RELAXING_STEPS).states

    def trial(path: Path) -> float:
        n_steps = int(_PLAIN_STEPS * path_seconds(plain) / path_seconds(path))
        return _dissipation(path, path.schedule(max(_LEAST_STEPS, n_steps)), data, annealer)

    dissipations: dict[Path, float] = {plain: trial(plain)}
    if dissipations[plain] < _SMALL_DISSIPATION:
        return plain
    _, clusters = references.both(machine, annealer.rng)
    mixed = MixturePath.of(machine, UnitMixture.of(machine.visible, clusters))
    mixed = mixed.levelled(annealer, _LEAST_STEPS)
    dissipations[mixed] = trial(mixed) / _CLEAR_WIN
    if can_flip(machine):
        flipping = replace(plain, n_flips=_N_FLIPS)
        dissipations[flipping] = trial(flipping) / _CLEAR_WIN
    best = min(dissipations, key=dissipations.__getitem__)
    # Behind such barriers the machine's modes need not have the data's shares.
    return mixed.reweighted(annealer, _LEAST_STEPS) if best is mixed else best


def steps_that_favour_plain(plain: Path, runs: Runs, annealer: Annealer) -> int | None:
    """Return the steps of a plain run that beats these `runs` at their cost, if one does.

    A mixture that wins the short trial may lose a long one, since its own dissipation has a floor.
    """
    n_steps = int(runs.n_steps * path_seconds(runs.path) / path_seconds(plain))
    if not isinstance(runs.path, MixturePath) or n_steps < _MUCH_LONGER * _PLAIN_STEPS:
        return None
    data = runs.reverse_starts[runs.in_equilibrium]
    schedule = annealer.shaped_schedule(plain, _N_CHAINS, _PLAIN_STEPS, n_steps)
    is_beaten = runs.dissipation > _CLEAR_WIN * _dissipation(plain, schedule, data, annealer)
    return n_steps if is_beaten else None


def _dissipation(path: Path, schedule: np.ndarray, data: np.ndarray, annealer: Annealer) -> float:
    _, forward = annealer.forward(path, _N_CHAINS, schedule)
    return dissipation(forward, annealer.reverse(path, data, schedule))
