"""Tell which far modes can matter, and give the heaviest a region of its own."""

from dataclasses import dataclass

import numpy as np

from skdbn._machines.path import Path
from skdbn.likelihood.annealing import Annealer, linear_schedule
from skdbn.likelihood.probes import dispersed_states
from skdbn.likelihood.regions import Region, claims, owners

_N_REFERENCES = 24
_N_PROBES_KEPT = 40
_AVERAGING_STEPS = 40
_SCREENING_STEPS = 100
_NEGLIGIBLE = 5.0  # nats below the modes that the forward chains reach


@dataclass(frozen=True)
class LocalModes:
    """The modes that some states lie in: their means and rough log masses."""

    visible_mean: np.ndarray
    hidden_mean: np.ndarray
    log_mass: np.ndarray
    reference: float  # the same measure of the modes that the forward chains reach


def local_modes(annealer: Annealer, states: np.ndarray, home: Region, n_steps: int) -> LocalModes:
    """Anneal each state in reverse to a base of its own, which errs towards too much mass.

    Where chains mix slowly this measures only a state's neighbourhood. So it is compared with
    the same measure of the forward chains of `home`, and not with Z.
    """
    n_states = len(states)
    states = np.concatenate([states, home.run.states[:_N_REFERENCES]])
    run = annealer.relax(home.path, states, _AVERAGING_STEPS)
    path = Path.from_means(home.path.machine, run.visible_mean, run.hidden_mean, _AVERAGING_STEPS)
    log_mass = annealer.reverse(path, run.states, linear_schedule(n_steps))
    reference = float(np.quantile(log_mass[n_states:], 0.25))
    own = (values[:n_states] for values in (run.visible_mean, run.hidden_mean, log_mass))
    return LocalModes(*own, reference)


def promising_probes(annealer: Annealer, typical: np.ndarray, home: Region) -> np.ndarray:
    """Search widely, and return the states that are hardest to anneal to and may be heavy."""
    states = dispersed_states(home.path.machine, typical, annealer.rng)
    states = annealer.relax(home.path, states, _AVERAGING_STEPS).states
    hardness = annealer.reverse(home.path, states, linear_schedule(_SCREENING_STEPS))
    modes = local_modes(annealer, states, home, _SCREENING_STEPS)
    is_light = modes.log_mass < modes.reference - 2 * _NEGLIGIBLE  # the short run is noisy
    hardest = np.lexsort([-hardness, is_light])[: _N_PROBES_KEPT * 3 // 4]
    heaviest = np.argsort(-modes.log_mass)[: _N_PROBES_KEPT // 4]
    return states[np.union1d(hardest, heaviest)]


def is_negligible(modes: LocalModes, log_z: float) -> np.ndarray:
    return modes.log_mass < min(modes.reference, log_z) - _NEGLIGIBLE


def path_to_heaviest(modes: LocalModes, home: Region) -> Path:
    """Return a path whose base pools the heaviest mode's states with those that resemble them."""
    machine, usual = home.path.machine, home.run.states
    usual = np.hstack([usual, machine.hidden_mean(usual)])
    offsets = np.hstack([modes.visible_mean, modes.hidden_mean]) - usual.mean(axis=0)
    offsets /= usual.std(axis=0) + 0.1
    offsets /= np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-12
    heaviest = np.argmax(modes.log_mass)
    alike = offsets @ offsets[heaviest] > 0.6
    alike[heaviest] = True
    means = modes.visible_mean[alike].mean(axis=0), modes.hidden_mean[alike].mean(axis=0)
    return Path.from_means(machine, *means, _AVERAGING_STEPS * np.sqrt(alike.sum()))


def split_off(regions: list[Region], new: Region, suspects: np.ndarray) -> bool:
    """Add `new`, with the witnesses that it comes to own, unless no suspect would be among them.

    Its handicap keeps it off the ground that forward chains already cover: a border through a
    mode would make both sides' counts noisy.
    """
    extended = [*regions, new]
    ends = [r.run.states[owners(regions, r.run.states) == k] for k, r in enumerate(regions)]
    bids = claims(extended, np.concatenate(ends))
    new.handicap = max(0.0, float(np.quantile(bids[-1] - bids[:-1].max(axis=0), 0.995)))
    if not (owners(extended, suspects) == len(regions)).any():
        return False
    witnesses = []
    for region, own in zip(regions, ends, strict=True):
        moves = owners(extended, region.witnesses) == len(regions)
        # Its path must also reach the few forward chains that it takes over.
        witnesses += [region.witnesses[moves], own[owners(extended, own) == len(regions)][:8]]
        region.keep_witnesses(~moves)
    new.witnesses = np.concatenate(witnesses)
    new.in_equilibrium = np.ones(len(new.witnesses), bool)
    regions.append(new)
    return True
