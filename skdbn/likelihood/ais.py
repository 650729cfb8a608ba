"""Annealed importance sampling that adapts its effort and checks itself."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from skdbn._machines.path import Path
from skdbn.likelihood.ais_report import MAX_RELIABLE_ERROR, error_shares, report
from skdbn.likelihood.annealing import (
    MIN_CHARGED_CHAINS,
    Annealer,
    linear_schedule,
    rebalanced,
    step_seconds,
)
from skdbn.likelihood.modes import (
    FAR,
    NEGLIGIBLE_SHARE,
    local_modes,
    missing_log_shares,
    path_to_heaviest,
    promising_probes,
    split_off,
)
from skdbn.likelihood.regions import Mass, Region, owners, weigh
from skdbn.likelihood.results import PartitionEstimate

_FIRST_CHAINS = 256
_SATELLITE_CHAINS = 64
_FIRST_STEPS = 200
_N_DATA_WITNESSES = 56
_MAX_REGIONS = 16
_MAX_GROWTH = 10


@dataclass(frozen=True)
class Effort:
    """`n_chains` and `n_steps` are None where they may adapt.

    `budget` is for reaching `tol`; `limit`, which is no smaller, is for becoming reliable.
    """

    n_chains: int | None
    n_steps: int | None
    tol: float
    budget: float
    limit: float
    check: bool

    @property
    def scouting(self) -> float:
        """What first runs take a share of. They decide reliability, so may draw on `limit`."""
        return min(self.limit, 1.6 * self.budget)


def annealed_log_partition(
    path: Path, typical: np.ndarray, effort: Effort, annealer: Annealer
) -> PartitionEstimate:
    """Estimate log Z of the path's machine. `typical` are visible states like the data."""
    return _Search(path, typical, effort, annealer).run()


class _Search:
    """Refines the region that needs it most, until the error is met or the budget is spent."""

    def __init__(self, path: Path, typical: np.ndarray, effort: Effort, annealer: Annealer) -> None:
        self.effort, self.annealer, self.typical = effort, annealer, typical
        self.seconds = step_seconds(path.machine)
        self.regions = [self._new_region(path, _FIRST_CHAINS, _FIRST_STEPS)]
        self.missing = np.empty(0)  # log shares of Z that the suspects' modes may hold
        self.heavy_splits_left = 4

    def run(self) -> PartitionEstimate:
        home = self.regions[0]
        self._first_run(home, self.effort.scouting / 12)
        if self.effort.check:
            self._call_witnesses(home)
        while self._follow_suspects() or self._follow_heavy_chains() or self._refine():
            pass
        return report(self.regions, self.missing, self.effort.tol)

    def _new_region(self, path: Path, n_chains: int, n_steps: int) -> Region:
        schedule = linear_schedule(self.effort.n_steps or n_steps)
        n_chains = self.effort.n_chains or n_chains
        return Region(path, schedule, n_chains, self.typical[:0], np.empty(0, bool))

    def _cost(self, region: Region) -> float:
        n_chains = max(region.n_chains, MIN_CHARGED_CHAINS) + 1.2 * len(region.witnesses)
        return n_chains * region.n_steps * self.seconds

    def _left(self, troubled: bool = True) -> float:
        return (self.effort.limit if troubled else self.effort.budget) - self.annealer.spent

    def _first_run(self, region: Region, allowance: float) -> None:
        """Run forward until the weights are even enough to judge witnesses by."""
        if self.effort.check and region.n_steps > 2 * _FIRST_STEPS:
            pilot = linear_schedule(_FIRST_STEPS)
            run, _ = self.annealer.forward(region.path, 64, pilot)
            region.schedule = rebalanced(pilot, run, region.n_steps)
        region.anneal_forward(self.annealer)
        while not self.effort.n_steps and region.forward.var() > 1.5 and region.steps_help:
            wanted = region.n_steps * min(region.forward.var() * 1.5, _MAX_GROWTH)
            n_steps = min(wanted, region.n_steps * allowance / self._cost(region))
            if n_steps < 2 * region.n_steps:
                break
            region.schedule = rebalanced(region.schedule, region.run, int(n_steps))
            region.anneal_forward(self.annealer)

    def _call_witnesses(self, home: Region) -> None:
        data = self.typical[np.arange(_N_DATA_WITNESSES) % len(self.typical)]
        data = self.annealer.relax(home.path, data, _FIRST_STEPS).states
        home.witnesses = np.concatenate([data, promising_probes(self.annealer, self.typical, home)])
        home.in_equilibrium = np.arange(len(home.witnesses)) < len(data)
        home.anneal_reverse(self.annealer)

    def _follow_suspects(self) -> bool:
        """Dismiss the suspects whose modes are light. Tell whether the rest led to a new run."""
        masses, self.missing = weigh(self.regions), np.empty(0)
        states, excess = self._suspects(masses)
        if not len(states):
            return False
        main = self.regions[np.argmax([mass.forward for mass in masses])]
        n_steps = min(main.n_steps, 5 * _FIRST_STEPS)
        modes = local_modes(self.annealer, states, main, n_steps)
        missing = missing_log_shares(modes, excess, _log_z(masses), main.n_chains)
        matters = missing > np.log(NEGLIGIBLE_SHARE)
        self._dismiss(masses, ~matters)
        self.missing = missing[matters]
        if not matters.any():
            return False
        if self._lengthen_for_suspects():
            return True
        return self._add_region(path_to_heaviest(modes, matters, main), states[matters], n_steps)

    def _follow_heavy_chains(self) -> bool:
        """Give a region to a mode that a few lucky chains reach, where more steps do not help."""
        masses = weigh(self.regions)
        errors = error_shares(masses)
        region, mass = self.regions[np.argmax(errors)], masses[np.argmax(errors)]
        is_stuck = mass.ess < region.n_chains / 5 and not region.steps_help
        if not (self.effort.check and is_stuck and self.heavy_splits_left):
            return False
        seeds = region.heavy & (owners(self.regions, region.run.states) == np.argmax(errors))
        if not seeds.any() or np.linalg.norm(errors) <= self.effort.tol:
            return False
        self.heavy_splits_left -= 1
        states, n_steps = region.run.states[seeds][:24], min(region.n_steps, 5 * _FIRST_STEPS)
        modes = local_modes(self.annealer, states, region, n_steps)
        path = path_to_heaviest(modes, np.ones(len(states), bool), region)
        return self._add_region(path, states, n_steps)

    def _add_region(self, path: Path, seeds: np.ndarray, n_steps: int) -> bool:
        region = self._new_region(path, _SATELLITE_CHAINS, n_steps)
        has_room = len(self.regions) < _MAX_REGIONS and 3 * self._cost(region) < self._left()
        if not (has_room and split_off(self.regions, region, seeds)):
            return False
        self._first_run(region, self.effort.scouting / 40)
        region.anneal_reverse(self.annealer)
        return True

    def _suspects(self, masses: list[Mass]) -> tuple[np.ndarray, np.ndarray]:
        """Return the suspects, and by how many nats their weights exceed Z."""
        pairs = [pair for pair in zip(self.regions, masses, strict=True) if len(pair[1].suspects)]
        states = [region.witnesses[mass.suspects] for region, mass in pairs]
        weights = [region.reverse[mass.suspects] for region, mass in pairs]
        excess = np.concatenate([np.empty(0), *weights]) - _log_z(masses)
        return np.concatenate([self.typical[:0], *states]), excess

    def _dismiss(self, masses: list[Mass], light: np.ndarray) -> None:
        verdicts = np.split(light, np.cumsum([mass.suspects.sum() for mass in masses])[:-1])
        for region, mass, verdict in zip(self.regions, masses, verdicts, strict=True):
            if verdict.any():
                dismissed = mass.suspects.copy()
                dismissed[mass.suspects] = verdict
                region.keep_witnesses(~dismissed)

    def _lengthen_for_suspects(self) -> bool:
        """Try more steps first: a slow tail yields to them, unlike a mode behind a wall."""
        masses = weigh(self.regions)
        for region, mass in zip(self.regions, masses, strict=True):
            if self.effort.n_steps or not mass.suspects.any():
                continue
            is_far = region.reverse[mass.suspects].max() > _log_z(masses) + FAR
            share = 0.5 if region is self.regions[0] else 0.1
            most = 100 * _FIRST_STEPS if region.steps_help else 10 * _FIRST_STEPS
            affordable = min(most / region.n_steps, share * self._left() / self._cost(region))
            factor = affordable if affordable < 2.5 * _MAX_GROWTH else _MAX_GROWTH
            if factor >= 2 and not is_far:
                self._rerun(region, int(factor * region.n_steps))
                return True
        return False

    def _refine(self) -> bool:
        """Run the region with the largest error again with more effort, if that is called for."""
        errors, tol = error_shares(weigh(self.regions)), self.effort.tol
        error, worst = np.linalg.norm(errors), int(np.argmax(errors))
        if error <= tol or (self.effort.n_chains and self.effort.n_steps):
            return False
        region, others = self.regions[worst], error**2 - errors[worst] ** 2
        affordable = 0.95 * self._left(troubled=False) / self._cost(region)
        if affordable < 0.3 and error > 2 / 3 * MAX_RELIABLE_ERROR:
            tol = max(tol, MAX_RELIABLE_ERROR / 2)
            affordable = 0.95 * self._left() / self._cost(region)
        affordable *= np.clip(1.5 * errors[worst] / errors.sum(), 0.3, 1)  # the others need some
        needed = 1.3 * errors[worst] ** 2 / max(tol**2 - others, tol**2 / len(errors))
        if affordable > 4 * _MAX_GROWTH:  # a forecast that far is poor, and a step between is cheap
            needed = min(needed, _MAX_GROWTH)
        return self._grow(region, needed, affordable)

    def _grow(self, region: Region, needed: float, affordable: float) -> bool:
        """Raise a region's work by up to `needed` times, at up to `affordable` times its cost."""
        effort, n_chains, factor = self.effort, region.n_chains, min(needed, affordable)
        # More steps mix better, but discard the run so far; more chains are added to it.
        most_chains = 2**23 // sum(region.path.machine.weights.shape)
        n_more = (
            0
            if effort.n_chains
            else min(min(needed - 1, affordable) * n_chains, most_chains - n_chains)
        )
        steps_pay = factor > 3 and region.steps_help and region.n_steps < 100 * n_chains
        if n_more > n_chains / 4 and (effort.n_steps or not steps_pay):
            region.add_chains(self.annealer, int(n_more))
        elif not effort.n_steps and factor > 1.25:
            self._rerun(region, int(region.n_steps * factor))
        else:
            return False
        return True

    def _rerun(self, region: Region, n_steps: int) -> None:
        region.schedule = rebalanced(region.schedule, region.run, n_steps)
        region.anneal_forward(self.annealer)
        region.anneal_reverse(self.annealer)


def _log_z(masses: list[Mass]) -> float:
    return float(logsumexp([mass.forward for mass in masses]))
