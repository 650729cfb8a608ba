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
_DISTINCT = 8.0  # nats by which a new base must favour its seeds, if it also favours covered ground
_SCREENING_MARGIN = 10.0  # nats; the short run is noisy

NEGLIGIBLE_SHARE = 0.02
FAR = 20.0  # nats by which a witness behind a wall outweighs Z


@dataclass(frozen=True)
class LocalModes:
    """The modes that some states lie in: their means and rough log masses."""

    visible_mean: np.ndarray
    hidden_mean: np.ndarray
    log_mass: np.ndarray
    reference: float  # the same measure of the modes that the forward chains reach


def local_modes(annealer: Annealer, states: np.ndarray, home: Region, n_steps: int) -> LocalModes:
    """Anneal each state in reverse to a base of its own, which errs towards too much mass.

    A few states are annealed several times each, for a steadier median.
    """
    n_repeats = int(np.clip(48 // len(states), 1, 5))
    n_chains = n_repeats * len(states)
    starts = np.concatenate([np.tile(states, (n_repeats, 1)), home.run.states[:_N_REFERENCES]])
    run = annealer.relax(home.path, starts, _AVERAGING_STEPS)
    path = Path.from_means(home.path.machine, run.visible_mean, run.hidden_mean, _AVERAGING_STEPS)
    log_mass = annealer.reverse(path, run.states, linear_schedule(n_steps))
    visible, hidden, mass = (
        np.median(values[:n_chains].reshape(n_repeats, len(states), *values.shape[1:]), axis=0)
        for values in (run.visible_mean, run.hidden_mean, log_mass)
    )
    return LocalModes(visible, hidden, mass, float(np.quantile(log_mass[n_chains:], 0.25)))


def promising_probes(annealer: Annealer, typical: np.ndarray, home: Region) -> np.ndarray:
    """Search widely, and return the states that are hardest to anneal to and may be heavy."""
    states = dispersed_states(home.path.machine, typical, annealer.rng)
    states = annealer.relax(home.path, states, _AVERAGING_STEPS).states
    hardness = annealer.reverse(home.path, states, linear_schedule(_SCREENING_STEPS))
    modes = local_modes(annealer, states, home, _SCREENING_STEPS)
    is_light = modes.log_mass < modes.reference - _SCREENING_MARGIN
    hardest = np.lexsort([-hardness, is_light])[: _N_PROBES_KEPT * 3 // 4]
    heaviest = np.argsort(-modes.log_mass)[: _N_PROBES_KEPT // 4]
    return states[np.union1d(hardest, heaviest)]


def missing_log_shares(
    modes: LocalModes, excess: np.ndarray, log_z: float, n_chains: int
) -> np.ndarray:
    """Return roughly the most that each suspect's mode can add to Z, as a log share of Z.

    `excess` is the log of a suspect's weight over Z. No forward chain in `n_chains` has reached
    the mode, which bounds its mass. So does its local mass; but where chains mix slowly that
    covers only a neighbourhood, so a far mode is set against the forward chains' neighbourhoods.
    """
    scale = np.where(excess > FAR, min(modes.reference - 1, log_z), log_z)
    return np.minimum(excess - np.log(n_chains), modes.log_mass - scale)


def path_to_heaviest(modes: LocalModes, eligible: np.ndarray, home: Region) -> Path:
    """Return a path whose base pools the heaviest mode's states with those that resemble them."""
    machine, usual = home.path.machine, home.run.states
    usual = np.hstack([usual, machine.hidden_mean(usual)])
    offsets = np.hstack([modes.visible_mean, modes.hidden_mean]) - usual.mean(axis=0)
    offsets /= usual.std(axis=0) + 0.1
    offsets /= np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-12
    heaviest = np.argmax(np.where(eligible, modes.log_mass, -np.inf))
    alike = offsets @ offsets[heaviest] > 0.6
    alike[heaviest] = True
    means = modes.visible_mean[alike].mean(axis=0), modes.hidden_mean[alike].mean(axis=0)
    return Path.from_means(machine, *means, _AVERAGING_STEPS * np.sqrt(alike.sum()))


def _margins(regions: list[Region], states: np.ndarray) -> np.ndarray:
    """Return by how many nats the last region's claims beat the others'."""
    bids = claims(regions, states)
    return bids[-1] - bids[:-1].max(axis=0)


def split_off(regions: list[Region], new: Region, seeds: np.ndarray) -> bool:
    """Add `new`, with the witnesses that it comes to own, unless `seeds` are not distinct.

    Its handicap keeps it off the ground that forward chains already cover: a border through a
    mode would make both sides' counts noisy. But the border stays well short of the seeds.
    """
    extended = [*regions, new]
    ends = [r.run.states[owners(regions, r.run.states) == k] for k, r in enumerate(regions)]
    covered = [
        r.run.states[(owners(regions, r.run.states) == k) & ~r.heavy] for k, r in enumerate(regions)
    ]
    margins = _margins(extended, seeds)
    margin = np.median(margins[margins > 0]) if (margins > 0).any() else 0.0
    reach = np.quantile(_margins(extended, np.concatenate(covered)), 0.995)
    if margin <= np.clip(reach, 0, _DISTINCT):
        return False
    new.handicap = float(np.clip(reach, 0, margin / 2))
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
