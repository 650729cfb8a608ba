"""Tell which far modes can matter, and make bases for them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from skdbn._inference.annealing import Annealer
from skdbn._inference.factorial_path import FactorialPath
from skdbn._inference.modes.starts import overdispersed_starts
from skdbn._inference.partition.runs import Runs
from skdbn._inference.path import Path

_N_REFERENCES = 24  # forward chains, whose modes are weighed in the same rough way
_REFERENCE_QUANTILE = 0.25  # low, since the rough masses err upward
_REFERENCE_MARGIN = 1.0  # nats
_AVERAGING_STEPS = 40
_MIN_LOCAL_CHAINS = 48  # fewer states are repeated up to this, at no cost
_MAX_REPEATS = 5

_SCREENING_STEPS = 100
_SCREENING_MARGIN = 10.0  # nats; the short run is noisy
_N_HARDEST_STARTS = 30
_N_HEAVIEST_STARTS = 10

_SAME_MODE = 0.7  # the most that a unit's mean differs between two chains in one mode
_ALIKE_COSINE = 0.6  # between two modes' offsets from the forward chains, to share a base
_LEAST_DEVIATION = 0.1  # keeps a unit that never varies from deciding that cosine
_MOST_NEW_BASES = 16

NEGLIGIBLE_SHARE = 0.02
FAR = 20.0  # nats by which a reverse chain from behind a barrier outweighs Z


@dataclass(frozen=True)
class LocalModes:
    """The modes that some states lie in: their means and rough log masses."""

    visible_mean: np.ndarray
    hidden_mean: np.ndarray
    log_mass: np.ndarray
    reference: float  # the same measure of the modes that the forward chains reach


def _gibbs_only(runs: Runs) -> Path:
    """Return a path on which a state stays in its mode."""
    return replace(runs.path, n_flips=0)


def local_modes(annealer: Annealer, states: np.ndarray, runs: Runs, n_steps: int) -> LocalModes:
    """Anneal each state in reverse to a base of its own, which errs towards too much mass.

    A few states are annealed several times each, for a steadier median.
    """
    n_repeats = int(np.clip(_MIN_LOCAL_CHAINS // len(states), 1, _MAX_REPEATS))
    n_chains = n_repeats * len(states)
    starts = np.concatenate([np.tile(states, (n_repeats, 1)), runs.run.states[:_N_REFERENCES]])
    run = annealer.relax(_gibbs_only(runs), starts, _AVERAGING_STEPS)
    path = FactorialPath.from_means(
        runs.path.machine, run.visible_mean, run.hidden_mean, _AVERAGING_STEPS
    )
    log_mass = annealer.reverse(path, run.states, path.schedule(n_steps))
    visible, hidden, mass = (
        np.median(values[:n_chains].reshape(n_repeats, len(states), *values.shape[1:]), axis=0)
        for values in (run.visible_mean, run.hidden_mean, log_mass)
    )
    reference = float(np.quantile(log_mass[n_chains:], _REFERENCE_QUANTILE))
    return LocalModes(visible, hidden, mass, reference)


def promising_starts(annealer: Annealer, reference: np.ndarray, runs: Runs) -> np.ndarray:
    """Search widely, and return the states that are hardest to anneal to and may be heavy."""
    states = overdispersed_starts(runs.path.machine, reference, annealer.rng)
    states = annealer.relax(_gibbs_only(runs), states, _AVERAGING_STEPS).states
    hardness = annealer.reverse(runs.path, states, runs.path.schedule(_SCREENING_STEPS))
    modes = local_modes(annealer, states, runs, _SCREENING_STEPS)
    is_light = modes.log_mass < modes.reference - _SCREENING_MARGIN
    hardest = np.lexsort([-hardness, is_light])[:_N_HARDEST_STARTS]
    heaviest = np.argsort(-modes.log_mass)[:_N_HEAVIEST_STARTS]
    return states[np.union1d(hardest, heaviest)]


def missing_log_shares(
    modes: LocalModes, log_weights: np.ndarray, log_z: float, n_chains: int
) -> np.ndarray:
    """Return roughly the most that each outlier's mode can add to Z, as a log share of Z.

    No forward chain in `n_chains` has reached the mode, so the reverse chain's weight bounds its
    mass. So does its local mass; but where chains mix slowly that covers only a neighbourhood, so
    a far mode is set against the forward chains' neighbourhoods.
    """
    log_ratios = log_weights - log_z
    scale = np.where(log_ratios > FAR, min(modes.reference - _REFERENCE_MARGIN, log_z), log_z)
    return np.minimum(log_ratios - np.log(n_chains), modes.log_mass - scale)


def log_share_of_all(means: np.ndarray, log_shares: np.ndarray) -> float:
    """Return the share of Z in modes like those that these samples fell in, also unseen ones.

    The modes seen hold, by Good and Turing's rule, all but the share of samples that are alone.
    """
    if not len(means):
        return -np.inf
    first_alike = (cdist(means, means, "chebyshev") < _SAME_MODE).argmax(axis=1)
    firsts, counts = np.unique(first_alike, return_counts=True)
    coverage = 1 - np.sum(counts == 1) / (len(means) + 1)
    return float(logsumexp(log_shares[firsts]) - np.log(coverage))


def bases_for(
    modes: LocalModes, log_shares: np.ndarray, runs: Runs
) -> tuple[np.ndarray, np.ndarray]:
    """Return the visible fields of bases for the modes that matter, and their log shares.

    The heaviest mode that is left pools its base with those that resemble it, and so on.
    """
    machine = runs.path.machine
    usual = np.hstack([runs.run.states, machine.hidden_mean(runs.run.states)])
    means = np.hstack([modes.visible_mean, modes.hidden_mean])
    offsets = (means - usual.mean(axis=0)) / (usual.std(axis=0) + _LEAST_DEVIATION)
    offsets /= np.linalg.norm(offsets, axis=1, keepdims=True) + np.finfo(float).tiny
    is_left = log_shares > np.log(NEGLIGIBLE_SHARE)
    fields: list[np.ndarray] = []
    heaviest = []
    while is_left.any() and len(fields) < _MOST_NEW_BASES:
        heaviest.append(np.argmax(np.where(is_left, modes.log_mass, -np.inf)))
        alike = offsets @ offsets[heaviest[-1]] > _ALIKE_COSINE
        alike[heaviest[-1]] = True
        is_left &= ~alike
        mean = modes.visible_mean[alike].mean(axis=0)
        fields.append(machine.visible.field_for_mean(mean, _AVERAGING_STEPS * np.sqrt(alike.sum())))
    return np.array(fields), log_shares[heaviest]
