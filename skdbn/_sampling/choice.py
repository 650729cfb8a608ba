"""Choose the annealing path along which a machine's chains stay nearest to equilibrium.

A chain that starts at the data and anneals in reverse outweighs a forward one by the work that both
dissipate. A wall between modes shows in that gap, although each side's weights may be even.
Forward chains that start in an empty mode do no harm, so the median stands for the forward side.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from skdbn._kernels.random import new_streams
from skdbn._machines.flips import can_flip
from skdbn._machines.machine import Machine
from skdbn._machines.path import Path
from skdbn._mixtures.of_units import Clusters, UnitMixture, find_clusters
from skdbn._runtime.sums import log_mean
from skdbn._sampling.annealing import Annealer
from skdbn._sampling.cost import path_seconds
from skdbn._sampling.mixture_path import MixturePath
from skdbn._sampling.probes import dispersed_states
from skdbn._sampling.scouts import Scouts
from skdbn._units.protocols import draw_under

_N_CHAINS = 48  # each way
_RELAXING_STEPS = 20
_PLAIN_STEPS = 300  # a costlier path is tried with fewer, but no fewer than the least
_LEAST_STEPS = 100
_SMALL_GAP = 0.5  # nats, below which no other path is tried
# Another path's gap, as a multiple of the plain one's, under which it is taken. A gap that walls
# cause does not shrink in a longer run, so the mixture, which has none, is taken at a small loss.
_MIXTURE_BAR = 1.2
_FLIPS_BAR = 0.7
_N_FLIPS = 2  # in each step
_CHAINS_PER_COMPONENT = 4


def choose_path(
    machine: Machine, typical: np.ndarray, clusters: Clusters | None, annealer: Annealer
) -> Path:
    """Return the plain path, or that with flips of hidden units, or one from the `clusters`."""
    plain = Path.matched_to(machine, typical)
    data = typical[np.arange(_N_CHAINS) % len(typical)]
    data = annealer.relax(plain, data, _RELAXING_STEPS).states

    def gap_of(path: Path) -> float:
        n_steps = max(_LEAST_STEPS, int(_PLAIN_STEPS * path_seconds(plain) / path_seconds(path)))
        schedule = path.schedule(n_steps)
        _, forward = annealer.forward(path, _N_CHAINS, schedule)
        return float(annealer.reverse(path, data, schedule).mean() - np.median(forward))

    plain_gap = gap_of(plain)
    if plain_gap < _SMALL_GAP:
        return plain
    clusters = clusters or find_clusters(machine.visible, typical, annealer.rng)
    bars: dict[Path, float] = {
        MixturePath.of(machine, UnitMixture.of(machine.visible, clusters)): _MIXTURE_BAR
    }
    if can_flip(machine):
        bars[replace(plain, n_flips=_N_FLIPS)] = _FLIPS_BAR
    gaps = {plain: plain_gap} | {path: gap_of(path) / bar for path, bar in bars.items()}
    best = min(gaps, key=gaps.__getitem__)
    if not isinstance(best, MixturePath):
        return best
    # Behind such walls the machine's modes need not be the data's, nor have the data's shares.
    starts = dispersed_states(machine, typical, annealer.rng)
    mixture = Scouts(machine.n_visible, annealer.rng).survey(machine, clusters, typical, starts)
    return reweighted(MixturePath.of(machine, mixture), annealer)


def reweighted(path: MixturePath, annealer: Annealer) -> MixturePath:
    """Move the components' weights halfway to the masses that a few chains from each find.

    However wrong those are, no component loses more than half its chains.
    """
    mixture = path.mixture
    fields = mixture.fields.repeat(_CHAINS_PER_COMPONENT, axis=0)
    starts = draw_under(mixture.units, fields, new_streams(annealer.rng, len(fields)))
    log_ratios = annealer.run(path, starts, path.schedule(_LEAST_STEPS)).log_ratios
    log_masses = mixture.log_weights + log_mean(log_ratios.reshape(-1, _CHAINS_PER_COMPONENT))
    log_weights = np.logaddexp(log_softmax(log_masses), mixture.log_weights) - np.log(2)
    return replace(path, mixture=replace(mixture, log_weights=log_weights.astype(np.float32)))
