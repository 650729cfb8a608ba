"""The latest forward and reverse runs along a path, and what they say of log Z."""

from dataclasses import dataclass, field

import numpy as np

from skdbn._inference.annealing import Annealer, Run
from skdbn._inference.path import Path
from skdbn._inference.schedules import rebalanced
from skdbn._inference.weights import bennett, dissipation, effective_size
from skdbn._runtime.sums import log_mean

# The weights' variance should fall as one over the steps. Across a barrier its power is less.
_HELPFUL_POWER = 0.15
_HEAVY_WEIGHT = 4  # times the mean
_STEPS_PER_RELAXING_STEP = 8
# A reverse chain is an outlier beyond this many deviations of its log-weight, and some nats more.
_OUTLIER_DEVIATIONS = 3
_OUTLIER_MARGIN = 1.5
_MAX_LOG_WEIGHT = 20  # over the mean, to keep its exponential finite


@dataclass
class Runs:
    """A path and the chains on it. `forward` and `reverse` are their log-weights."""

    path: Path
    schedule: np.ndarray
    n_chains: int
    reverse_starts: np.ndarray  # states to anneal in reverse
    in_equilibrium: np.ndarray  # which of them can be taken for samples of the machine
    n_added: int = 0  # of the path's components, the last ones, for modes that a search found
    run: Run = field(init=False)
    forward: np.ndarray = field(init=False)
    reverse: np.ndarray = field(default_factory=lambda: np.empty(0))
    history: list[tuple[int, float]] = field(default_factory=list)  # steps and weight variance

    @property
    def n_steps(self) -> int:
        return len(self.schedule) - 1

    @property
    def steps_help(self) -> bool:
        """Whether the last rise in steps evened the weights. Across a barrier it does not."""
        steps, variance = self.history[-1]
        shorter = [entry for entry in self.history if entry[0] < steps]
        if not shorter:
            return True
        earlier_steps, earlier_variance = shorter[-1]
        return variance < earlier_variance * (earlier_steps / steps) ** _HELPFUL_POWER

    @property
    def heavy(self) -> np.ndarray:
        """Which forward chains stand for far more than their share of the mass."""
        return self.forward > log_mean(self.forward) + np.log(_HEAVY_WEIGHT)

    @property
    def dissipation(self) -> float:
        return dissipation(self.forward, self.reverse[self.in_equilibrium])

    def judge_by_dissipation(self) -> None:
        """Record the last run's variance as the reverse chains show it, if that is larger.

        Forward weights that miss a tail are too even, and would make more steps seem useless. For
        Gaussian log-weights, the variance is also the work that both directions dissipate.
        """
        self.history[-1] = (self.n_steps, float(max(self.dissipation, self.forward.var())))

    def lengthen(self, factor: float) -> None:
        self.schedule = rebalanced(self.schedule, self.run.increments, round(factor * self.n_steps))

    def anneal_forward(self, annealer: Annealer) -> None:
        self.run, self.forward = annealer.forward(self.path, self.n_chains, self.schedule)
        self.history.append((self.n_steps, float(self.forward.var())))

    def add_chains(self, annealer: Annealer, n_chains: int) -> None:
        run, forward = annealer.forward(self.path, n_chains, self.schedule)
        self.run = self.run._replace(
            states=np.concatenate([self.run.states, run.states]),
            increments=np.hstack([self.run.increments, run.increments]),
        )
        self.forward = np.append(self.forward, forward)
        self.n_chains += n_chains

    def anneal_reverse(self, annealer: Annealer) -> None:
        if len(self.reverse_starts):
            n_steps = self.n_steps // _STEPS_PER_RELAXING_STEP + 1
            self.reverse_starts = annealer.relax(self.path, self.reverse_starts, n_steps).states
            self.reverse = annealer.reverse(self.path, self.reverse_starts, self.schedule)

    def keep_reverse_chains(self, kept: np.ndarray) -> None:
        self.reverse_starts = self.reverse_starts[kept]
        self.in_equilibrium = self.in_equilibrium[kept]
        self.reverse = self.reverse[kept]


@dataclass(frozen=True)
class Mass:
    """log Z by each estimator, and what the reverse chains show."""

    forward: float
    reverse: float
    bennett: float
    value: float
    error: float
    ess: float
    outliers: np.ndarray  # which reverse chains start where the forward chains do not go


def weigh(runs: Runs) -> Mass:
    """Estimate log Z from the latest runs."""
    n_chains = runs.n_chains
    forward = float(log_mean(runs.forward))
    ess = float(effective_size(runs.forward))
    # A reverse weight is about its mode's mass over the chance that a forward chain ends there.
    # If that is not far above Z, the mode is either reached or too light to matter.
    variance = max(np.log(n_chains / ess), 0)
    usual = forward + variance / 2 + _OUTLIER_DEVIATIONS * np.sqrt(variance)
    outliers = runs.reverse > usual + _OUTLIER_MARGIN
    # The heaviest reverse chain shows how heavy a weight the next forward chain could have had.
    top = runs.forward.max()
    heaviest = np.array([top, runs.reverse[~outliers].max(initial=top)])
    seen, possible = np.exp(np.minimum(heaviest - forward, _MAX_LOG_WEIGHT))
    unseen = (possible - seen) / n_chains
    error = float(np.sqrt(max(0, n_chains / ess - 1) / (n_chains - 1) + unseen**2))
    samples = runs.reverse[runs.in_equilibrium & ~outliers]
    if not len(samples):
        return Mass(forward, forward, forward, forward, error, ess, outliers)
    reverse, both = float(-log_mean(-samples)), bennett(runs.forward, samples)
    # Bennett's ratio assumes exact samples. Slow mixing denies that, and a far mode disproves it.
    shift = 0.0 if runs.n_added else float(np.clip(both - forward, -error, error))
    return Mass(
        forward, reverse, both, forward + shift, float(np.hypot(error, shift)), ess, outliers
    )
