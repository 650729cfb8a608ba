"""Choose the annealing path along which a machine's chains stay nearest to equilibrium.

A chain that starts at the data and anneals in reverse outweighs a forward one by the work that both
dissipate. A wall between modes shows in that gap, although each side's weights may be even.
Forward chains that start in an empty mode do no harm, so the median stands for the forward side.
"""

from dataclasses import replace

import numpy as np

from skdbn._machines.flips import can_flip
from skdbn._machines.machine import Machine
from skdbn._machines.path import Path
from skdbn._mixtures.of_units import Clusters, UnitMixture, find_clusters
from skdbn._sampling.annealing import Annealer
from skdbn._sampling.cost import path_seconds
from skdbn._sampling.mixture_path import MixturePath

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
    return min(gaps, key=gaps.__getitem__)
