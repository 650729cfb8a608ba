"""Give the modes their shares, where the chains cannot cross between them in training.

Such chains learn each cluster's shape, but not how much mass it has, nor what lies elsewhere.
Annealing measures that. A change d of the visible biases multiplies each sample's weight by
exp(d . x), so the likelihood can be maximised over d without sampling again (Geyer and Thompson,
1992). A change too small to alter the modes' shapes is enough.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import svdvals
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from skdbn._inference.annealing import Annealer
from skdbn._inference.cost import path_seconds
from skdbn._inference.factorial_path import FactorialPath
from skdbn._inference.mixture_path import MixturePath
from skdbn._inference.modes.references import N_REFERENCE_STATES, References
from skdbn._inference.partition.budget import Budget
from skdbn._inference.partition.runs import Runs
from skdbn._inference.partition.search import Search
from skdbn._inference.results import PartitionEstimate
from skdbn._inference.weights import effective_size
from skdbn._kernels.random import new_streams
from skdbn._machines.machine import Machine
from skdbn._mixtures.of_units import Clusters, UnitMixture
from skdbn._runtime.rows import resample
from skdbn._units.base import draw_under

# The chains are stuck if this many, after this many steps, still show where they began.
_TRIAL_CHAINS = 64
_TRIAL_STEPS = 40
_STUCK_CORRELATION = 0.6

_N_AXES = 12
_AXIS_LENGTH = 4  # which weakens the ridge along them

_QUICK_STEPS = 150
_FEWEST_CHAINS = 128
_MOST_CHAINS = 2048  # which give the shares to about 0.02 in total variation
_QUICK_ROUNDS = 3, 5.0  # the most, and the gain in nats under which there is no other
_SEARCHED_ROUNDS = 4, 0.5

_RIDGE = 0.3  # keeps the change small in the directions in which the samples hardly vary
_MOST_OVERREACH = 1.0  # nats by which a tilt may raise a row more than it raises any sample

# From a float32 machine, visible states and log-weights whose mean weight estimates Z
Anneal = Callable[[Machine], tuple[np.ndarray, np.ndarray]]


@dataclass
class BiasTilter:
    """Tilts a machine whose chains are stuck: quickly at each look, and with care in the end."""

    annealer: Annealer
    was_needed: bool = False  # whether the clusters' shares were ever surely off
    searched_gain: float = 0.0  # nats a row, that the search found after the quick tilts

    def tilt(self, machine: Machine, data: np.ndarray, clusters: Clusters, n_chains: int) -> bool:
        """Tilt along the clusters' axes if the chains are stuck, and tell whether they are."""
        axes = principal_axes(clusters)
        is_stuck = are_stuck(machine, data, axes, self.annealer)
        if is_stuck:
            n_chains = min(max(n_chains, _FEWEST_CHAINS), _MOST_CHAINS)
            anneal = from_clusters(clusters, n_chains, self.annealer)
            self.was_needed |= monte_carlo_ml(machine, data, anneal, axes, *_QUICK_ROUNDS) > 0
        return is_stuck

    def finish(
        self, machine: Machine, data: np.ndarray, clusters: Clusters, n_chains: int, seconds: float
    ) -> None:
        """Tilt, and then lower the far modes that searches of these nominal `seconds` find.

        Right shares among the clusters tell nothing of such modes, so every stuck machine is
        searched. A search measures the shares only roughly, so many chains have the last word.
        """
        if not self.tilt(machine, data, clusters, n_chains):
            return
        anneal = by_search(data, clusters, seconds, self.annealer)
        self.searched_gain = monte_carlo_ml(machine, data, anneal, None, *_SEARCHED_ROUNDS)
        if self.was_needed:
            self.tilt(machine, data, clusters, _MOST_CHAINS)


def principal_axes(clusters: Clusters) -> np.ndarray:
    """Return the directions in which the clusters' means differ most, as rows."""
    centre = np.average(clusters.means, axis=0, weights=clusters.counts)
    spread = np.sqrt(clusters.counts)[:, None] * (clusters.means - centre)
    axes = np.linalg.svd(spread, full_matrices=False)[2][: min(_N_AXES, len(spread) - 1)]
    return (_AXIS_LENGTH * axes).astype(np.float32)


def are_stuck(machine: Machine, data: np.ndarray, axes: np.ndarray, annealer: Annealer) -> bool:
    """Tell whether Gibbs chains keep their places along any of the axes."""
    starts = data[:_TRIAL_CHAINS]
    path = FactorialPath.matched_to(machine.working_copy(), starts)
    ends = annealer.relax(path, starts, _TRIAL_STEPS).states
    before, after = ((states - states.mean(axis=0)) @ axes.T for states in (starts, ends))
    scale = before.std(axis=0) * after.std(axis=0)
    return bool(np.any((before * after).mean(axis=0) > _STUCK_CORRELATION * scale))


def from_clusters(clusters: Clusters, n_chains: int, annealer: Annealer) -> Anneal:
    """Anneal briefly. Each cluster starts its share of the chains, which spares that noise."""

    def anneal(machine: Machine) -> tuple[np.ndarray, np.ndarray]:
        mixture = UnitMixture.of(machine.visible, clusters)
        path = MixturePath.of(machine, mixture)
        labels = resample(softmax(mixture.log_weights.astype(float)), n_chains, annealer.rng)
        streams = new_streams(annealer.rng, n_chains)
        starts = draw_under(mixture.units, mixture.fields[labels], streams)
        run = annealer.run(path, starts, path.schedule(_QUICK_STEPS))
        return run.states, run.log_ratios

    return anneal


def searched(
    machine: Machine,
    data: np.ndarray,
    clusters: Clusters | None,
    seconds: float,
    annealer: Annealer,
) -> tuple[Runs, PartitionEstimate]:
    """Search for modes and log Z as `score` does, but within these nominal seconds."""
    effort = Budget.for_shares(seconds, seconds)
    references = References(data[:N_REFERENCE_STATES], clusters)
    search = Search(machine, references, effort, replace(annealer, spent=0.0))
    return search.runs, search.run()


def by_search(data: np.ndarray, clusters: Clusters, seconds: float, annealer: Annealer) -> Anneal:
    """Anneal to modes far from the data too."""

    def anneal(machine: Machine) -> tuple[np.ndarray, np.ndarray]:
        runs, _ = searched(machine, data, clusters, seconds, annealer)
        affordable = seconds / 2 / (runs.n_steps * path_seconds(runs.path))
        n_more = int(min(affordable, _MOST_CHAINS - runs.n_chains))
        if n_more > 0:
            runs.add_chains(annealer, n_more)
        return runs.run.states, runs.forward

    return anneal


def monte_carlo_ml(
    machine: Machine,
    data: np.ndarray,
    anneal: Anneal,
    axes: np.ndarray | None,
    n_rounds: int,
    enough: float,
) -> float:
    """Change the visible biases in place, to raise the likelihood of the states `data`.

    The change keeps to any `axes`, which few samples suffice for. After a gain of over `enough`
    nats the samples stand poorly for the new machine, so more join them. The old ones stay, or a
    mode that only they reached could grow back. Return what the first tilt surely gained.
    """
    centre = data.mean(axis=0, dtype=float).astype(np.float32)
    states, log_weights, first_gain = data[:0], np.empty(0), 0.0
    for k in range(n_rounds):
        more_states, more_weights = anneal(machine.working_copy())
        states, log_weights = np.vstack([states, more_states]), np.append(log_weights, more_weights)
        offsets = states - centre if axes is None else states @ axes.T - centre @ axes.T
        tilt, gain, noise = _best_tilt(offsets, log_softmax(log_weights))
        gain -= 2 * noise  # what new samples would show (Akaike, 1974)
        if k == 0 and gain > noise:
            first_gain = gain
        if gain <= 0:
            break
        change = (tilt if axes is None else tilt @ axes).astype(np.float32)
        # Where it lifts rows far from all samples, the mass is unknown.
        overreach = (data @ change).max() - (states @ change).max()
        change *= _MOST_OVERREACH / max(overreach, _MOST_OVERREACH)
        machine.visible_bias += change
        log_weights += states @ change
        if gain < enough:
            break
    return first_gain


def _best_tilt(offsets: np.ndarray, log_weights: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the tilt that moves the samples' mean offset from the data towards 0, and its gain.

    The last number is what the samples' noise alone would seem to gain.
    """

    def loss(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        tilted = log_weights + offsets @ tilt.astype(np.float32)
        slope = softmax(tilted).astype(np.float32) @ offsets
        return logsumexp(tilted) + _RIDGE / 2 * tilt @ tilt, slope + _RIDGE * tilt

    best = minimize(loss, np.zeros(offsets.shape[1]), jac=True, method="L-BFGS-B")
    tilted = log_weights + offsets @ best.x.astype(np.float32)
    shares = softmax(tilted).astype(np.float32)
    variances = np.square(svdvals(np.sqrt(shares)[:, None] * (offsets - shares @ offsets)))
    n_free = np.sum(variances / (variances + _RIDGE))
    return best.x, -best.fun, float(n_free / (2 * effective_size(tilted)))
