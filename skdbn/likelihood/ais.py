"""Annealed importance sampling that adapts its effort and checks itself."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from skdbn._machines.path import Path
from skdbn.likelihood.annealing import Annealer, linear_schedule, rebalanced, step_seconds
from skdbn.likelihood.modes import (
    LocalModes,
    is_negligible,
    local_modes,
    path_to_heaviest,
    promising_probes,
    split_off,
)
from skdbn.likelihood.regions import Mass, Region, weigh
from skdbn.likelihood.results import PartitionEstimate

MAX_RELIABLE_ERROR = 0.15
MIN_EFFECTIVE_CHAINS = 10
_FIRST_CHAINS = 256
_FIRST_STEPS = 200
_N_DATA_WITNESSES = 56
_MAX_REGIONS = 8
_MAX_GROWTH = 10

_MORE_EFFORT = (
    "Try partition=AIS(budget=...) with a larger budget, or more n_steps if you set them."
)


@dataclass(frozen=True)
class Effort:
    """`n_chains` and `n_steps` are None where they may adapt."""

    n_chains: int | None
    n_steps: int | None
    tol: float
    budget: float
    check: bool


class _Search:
    """Refines the region that needs it most until the error is met or the budget is spent."""

    def __init__(self, path: Path, typical: np.ndarray, effort: Effort, annealer: Annealer) -> None:
        self.effort, self.annealer, self.typical = effort, annealer, typical
        self.seconds = step_seconds(path.machine)
        self.n_chains = effort.n_chains or _FIRST_CHAINS
        self.regions = [self._new_region(path, _FIRST_STEPS)]
        self.unexplained: LocalModes | None = None

    def run(self) -> PartitionEstimate:
        home = self.regions[0]
        self._first_run(home)
        if self.effort.check:
            self._call_witnesses(home)
        while self._follow_suspects() or self._refine():
            pass
        return _report(self.regions, self.unexplained, self.effort.tol)

    def _first_run(self, region: Region) -> None:
        """Run forward until the weights are even enough to judge witnesses by."""
        if self.effort.check and region.n_steps > 2 * _FIRST_STEPS:
            pilot = linear_schedule(_FIRST_STEPS)
            run, _ = self.annealer.forward(region.path, 64, pilot)
            region.schedule = rebalanced(pilot, run, region.n_steps)
        region.anneal_forward(self.annealer)
        while not self.effort.n_steps and region.forward.var() > 1.5 and _steps_help(region):
            most = self._left() / 12 / (region.n_chains * self.seconds)
            n_steps = min(region.n_steps * min(region.forward.var() * 1.5, _MAX_GROWTH), most)
            if n_steps < 2 * region.n_steps:
                break
            region.schedule = rebalanced(region.schedule, region.run, int(n_steps))
            region.anneal_forward(self.annealer)

    def _call_witnesses(self, home: Region) -> None:
        data = self.typical[:_N_DATA_WITNESSES]
        data = data[np.arange(_N_DATA_WITNESSES) % len(data)]
        data = self.annealer.relax(home.path, data, _FIRST_STEPS).states
        home.witnesses = np.concatenate([data, promising_probes(self.annealer, self.typical, home)])
        home.in_equilibrium = np.arange(len(home.witnesses)) < len(data)
        home.anneal_reverse(self.annealer)

    def _left(self) -> float:
        return self.effort.budget - self.annealer.spent

    def _follow_suspects(self) -> bool:
        """Dismiss the suspects whose modes are light. Tell whether the rest got a new region."""
        self.unexplained = None
        masses = weigh(self.regions)
        suspects = [
            r.witnesses[m.suspects]
            for r, m in zip(self.regions, masses, strict=True)
            if m.suspects.any()
        ]
        if not suspects:
            return False
        heaviest = self.regions[np.argmax([mass.forward for mass in masses])]
        n_steps = min(heaviest.n_steps, 5 * _FIRST_STEPS)
        modes = local_modes(self.annealer, np.concatenate(suspects), heaviest, n_steps)
        light = is_negligible(modes, logsumexp([mass.forward for mass in masses]))
        self._dismiss(masses, light)
        if light.all():
            return False
        self.unexplained = modes
        suspected = [r for r, m in zip(self.regions, masses, strict=True) if m.suspects.any()]
        if any(self._is_cheap_to_lengthen(region) for region in suspected):
            return False  # a slow tail, unlike a mode behind a barrier, yields to more steps
        cost = 1.5 * self.n_chains * n_steps * self.seconds
        if len(self.regions) == _MAX_REGIONS or cost > self._left():
            return False
        region = self._new_region(path_to_heaviest(modes, heaviest), n_steps)
        if not split_off(self.regions, region, np.concatenate(suspects)):
            return False
        self._first_run(region)
        region.anneal_reverse(self.annealer)
        return True

    def _new_region(self, path: Path, n_steps: int) -> Region:
        schedule = linear_schedule(self.effort.n_steps or n_steps)
        return Region(path, schedule, self.n_chains, self.typical[:0], np.empty(0, bool))

    def _cost(self, region: Region) -> float:
        return (region.n_chains + 1.2 * len(region.witnesses)) * region.n_steps * self.seconds

    def _is_cheap_to_lengthen(self, region: Region) -> bool:
        is_short = not self.effort.n_steps and region.n_steps < 10 * _FIRST_STEPS
        return is_short and _MAX_GROWTH * self._cost(region) < self._left() / 20

    def _dismiss(self, masses: list[Mass], light: np.ndarray) -> None:
        verdicts = np.split(light, np.cumsum([mass.suspects.sum() for mass in masses])[:-1])
        for region, mass, verdict in zip(self.regions, masses, verdicts, strict=True):
            if verdict.any():
                dismissed = mass.suspects.copy()
                dismissed[mass.suspects] = verdict
                region.keep_witnesses(~dismissed)

    def _refine(self) -> bool:
        """Run the region with the largest error again with more effort, if that is called for."""
        masses = weigh(self.regions)
        errors = _error_shares(masses)
        suspected = np.array([mass.suspects.any() for mass in masses])
        if np.linalg.norm(errors) <= self.effort.tol and not suspected.any():
            return False
        worst = int(np.argmax(errors + suspected))
        others = np.sum(errors**2) - errors[worst] ** 2
        allowed = max(self.effort.tol**2 - others, self.effort.tol**2 / len(masses))
        needed = _MAX_GROWTH if suspected[worst] else 1.5 * errors[worst] ** 2 / allowed
        region = self.regions[worst]
        if not self._grow(region, max(2.0, needed), np.sqrt(others) > self.effort.tol):
            return False
        region.anneal_forward(self.annealer)
        region.anneal_reverse(self.annealer)
        return True

    def _grow(self, region: Region, factor: float, others_wait: bool) -> bool:
        affordable = 0.95 * self._left() / self._cost(region) / (2 if others_wait else 1)
        if factor > _MAX_GROWTH and affordable > 4 * _MAX_GROWTH:
            factor = _MAX_GROWTH  # a forecast that far is poor, and a step between costs little
        elif 3 * factor > affordable:
            factor = affordable  # too little would be left for another run
        if factor < 1.5 or (self.effort.n_chains and self.effort.n_steps):
            return False
        if self.effort.n_chains or (not self.effort.n_steps and _steps_help(region)):
            region.schedule = rebalanced(region.schedule, region.run, int(region.n_steps * factor))
            return True
        most_chains = max(region.n_chains, 2**24 // sum(region.path.machine.weights.shape))
        n_chains = min(int(region.n_chains * factor), most_chains)
        n_steps = self.effort.n_steps or int(region.n_steps * factor * region.n_chains / n_chains)
        if (n_chains, n_steps) == (region.n_chains, region.n_steps):
            return False
        region.schedule = rebalanced(region.schedule, region.run, n_steps)
        region.n_chains = n_chains
        return True


def _steps_help(region: Region) -> bool:
    """Tell whether the last rise in steps evened the weights. Across a barrier it does not."""
    if len(region.history) < 2:
        return True
    (old_steps, old_variance), (steps, variance) = region.history[-2:]
    return steps == old_steps or variance < old_variance * (old_steps / steps) ** 0.25


def _error_shares(masses: list[Mass]) -> np.ndarray:
    """Return each region's contribution to the standard error of log Z."""
    return softmax([mass.value for mass in masses]) * [mass.error for mass in masses]


def _report(regions: list[Region], unexplained: LocalModes | None, tol: float) -> PartitionEstimate:
    masses = weigh(regions)
    value, forward, reverse, bennett = (
        float(logsumexp([getattr(mass, name) for mass in masses]))
        for name in ("value", "forward", "reverse", "bennett")
    )
    shares = softmax([mass.value for mass in masses])
    heaviest = int(np.argmax(shares))
    error, ess = float(np.linalg.norm(_error_shares(masses))), masses[heaviest].ess
    problems, worst = [], value
    if error > max(MAX_RELIABLE_ERROR, tol) or ess < MIN_EFFECTIVE_CHAINS:
        problems.append(
            f"The annealing weights are uneven: {ess:.0f} of {regions[heaviest].n_chains} chains "
            f"count, and log Z has a standard error of {error:.2f} nats. {_MORE_EFFORT}"
        )
        worst = max(value, forward, reverse, bennett)
    if unexplained is not None:
        worst = float(np.logaddexp(worst, unexplained.log_mass.max()))
        problems.append(
            "Gibbs chains found modes that the annealing does not reach, and that may add "
            f"{worst - value:.2f} nats to log Z; the score allows for that. Such modes come from "
            "training whose chains do not mix: try algorithm='pcd' or 'pt', more n_gibbs_steps, "
            "a lower learning_rate or more weight_decay."
        )
    is_checked = any(len(region.reverse) for region in regions)
    return PartitionEstimate(
        value=worst,
        std_error=float(np.hypot(error, worst - value)),
        method="ais",
        reliable=not problems,
        problems=tuple(problems),
        n_chains=regions[0].n_chains,
        n_steps=regions[0].n_steps,
        forward=forward,
        reverse=reverse if is_checked else None,
        bennett=bennett if is_checked else None,
        ess=ess,
        mode_masses=tuple(shares.tolist()),
        forward_log_weights=regions[heaviest].forward,
        reverse_log_weights=regions[heaviest].reverse,
    )


def annealed_log_partition(
    path: Path, typical: np.ndarray, effort: Effort, annealer: Annealer
) -> PartitionEstimate:
    """Estimate log Z of the path's machine. `typical` are visible states like the data."""
    return _Search(path, typical, effort, annealer).run()
