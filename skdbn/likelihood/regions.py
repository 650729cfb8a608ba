"""Split the state space into regions, each annealed to from its own base.

A state belongs to the region whose base gives it the highest density, less a handicap. Counting a
forward chain only if it ends in its own region estimates that region's mass without bias, so the
masses add up to Z and no mode is counted twice.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logsumexp

from skdbn._machines.path import Path
from skdbn.likelihood.annealing import Annealer, Run
from skdbn.likelihood.weights import bennett, effective_size, log_mean


@dataclass
class Region:
    """A path and its latest runs. `witnesses` are states to anneal in reverse."""

    path: Path
    schedule: np.ndarray
    n_chains: int
    witnesses: np.ndarray
    in_equilibrium: np.ndarray  # which witnesses can be taken for samples of the region
    handicap: float = 0.0
    run: Run = field(init=False)
    forward: np.ndarray = field(init=False)
    reverse: np.ndarray = field(default_factory=lambda: np.empty(0))
    history: list[tuple[int, float]] = field(default_factory=list)  # steps and weight variance

    @property
    def n_steps(self) -> int:
        return len(self.schedule) - 1

    @property
    def steps_help(self) -> bool:
        """Whether the last rise in steps evened the weights. Across a wall it does not."""
        steps, variance = self.history[-1]
        shorter = [entry for entry in self.history if entry[0] < steps]
        return not shorter or variance < shorter[-1][1] * (shorter[-1][0] / steps) ** 0.15

    @property
    def heavy(self) -> np.ndarray:
        """Which forward chains stand for far more than their share of the mass."""
        return self.forward > log_mean(self.forward) + np.log(4)

    def anneal_forward(self, annealer: Annealer) -> None:
        self.run, self.forward = annealer.forward(self.path, self.n_chains, self.schedule)
        self.history.append((self.n_steps, float(self.forward.var())))

    def add_chains(self, annealer: Annealer, n_chains: int) -> None:
        run, forward = annealer.forward(self.path, n_chains, self.schedule)
        self.run = replace(
            self.run,
            states=np.concatenate([self.run.states, run.states]),
            increments=np.hstack([self.run.increments, run.increments]),
        )
        self.forward, self.n_chains = np.append(self.forward, forward), self.n_chains + n_chains

    def anneal_reverse(self, annealer: Annealer) -> None:
        if len(self.witnesses):
            self.witnesses = annealer.relax(self.path, self.witnesses, self.n_steps // 8 + 1).states
            self.reverse = annealer.reverse(self.path, self.witnesses, self.schedule)

    def keep_witnesses(self, kept: np.ndarray) -> None:
        self.witnesses, self.in_equilibrium = self.witnesses[kept], self.in_equilibrium[kept]
        self.reverse = self.reverse[kept]


def claims(regions: list[Region], states: np.ndarray) -> np.ndarray:
    """Return each region's claim on each state. The highest claim owns it."""
    hidden = regions[0].path.machine.hidden_mean(states)
    return np.array([r.path.log_base_density(states, hidden) - r.handicap for r in regions])


def owners(regions: list[Region], states: np.ndarray) -> np.ndarray:
    return claims(regions, states).argmax(axis=0)


@dataclass(frozen=True)
class Mass:
    """One region's log mass by each estimator, and what its witnesses show."""

    forward: float
    reverse: float
    bennett: float
    forward_error: float
    ess: float
    suspects: np.ndarray  # which witnesses lie where the forward chains do not go

    @property
    def value(self) -> float:
        """Bennett's estimate, held within one standard error of the forward one.

        It assumes that the witnesses are exact samples, which chains that mix slowly are not.
        """
        error = self.forward_error
        return float(np.clip(self.bennett, self.forward - error, self.forward + error))

    @property
    def error(self) -> float:
        shift = self.value - self.forward if np.isfinite(self.forward) else 0.0
        return float(np.hypot(self.forward_error, shift))


def weigh(regions: list[Region]) -> list[Mass]:
    """Estimate each region's mass from its latest runs."""
    own = [r.forward[owners(regions, r.run.states) == k] for k, r in enumerate(regions)]
    log_z = logsumexp(
        np.concatenate([w - np.log(r.n_chains) for w, r in zip(own, regions, strict=True)])
    )
    return [_mass(region, weights, log_z) for region, weights in zip(regions, own, strict=True)]


def _mass(region: Region, own: np.ndarray, log_z: float) -> Mass:
    # A witness's weight is about its mode's mass over the chance that a forward chain ends there.
    # If that is not far above Z, the mode is either reached or too light to matter.
    variance = np.log(len(own) / effective_size(own)) if len(own) else 0.0
    suspects = region.reverse > log_z + 1.5 + variance / 2 + 3 * np.sqrt(max(variance, 0))
    if not len(own):
        return Mass(-np.inf, -np.inf, -np.inf, 0.0, 0.0, suspects)
    n_chains, ess = region.n_chains, float(effective_size(own))
    arrival = np.log(len(own) / n_chains)
    forward = float(log_mean(own) + arrival)
    # The heaviest witness shows how heavy a weight the next forward chain could have had.
    heaviest = region.reverse[~suspects].max(initial=own.max())
    unseen = (
        np.diff(np.exp(np.minimum([own.max() - forward, heaviest - forward], 20)))[0] / n_chains
    )
    error = float(np.sqrt(max(0, n_chains / ess - 1) / (n_chains - 1) + unseen**2))
    samples = region.reverse[region.in_equilibrium & ~suspects] if len(suspects) else own[:0]
    if not len(samples):
        return Mass(forward, forward, forward, error, ess, suspects)
    reverse = float(arrival - log_mean(-samples))
    return Mass(forward, reverse, arrival + bennett(own, samples), error, ess, suspects)
