"""Annealed importance sampling (Neal, 2001), checked by annealing in reverse (Burda et al., 2015).

A reverse chain whose weight is far above Z started where the forward chains do not go. Its mode is
then dismissed as light, or given more steps, or made a component of the path's base.
"""

import sys

import numpy as np
from scipy.special import logsumexp

from skdbn._inference.annealing import Annealer
from skdbn._inference.cost import MIN_CHARGED_CHAINS, path_seconds
from skdbn._inference.estimate import Size, next_size
from skdbn._inference.factorial_path import FactorialPath
from skdbn._inference.mixture_path import MixturePath
from skdbn._inference.modes.references import References
from skdbn._inference.partition.budget import TUNING, Budget
from skdbn._inference.partition.far_modes import (
    FAR,
    NEGLIGIBLE_SHARE,
    LocalModes,
    bases_for,
    local_modes,
    log_share_of_all,
    missing_log_shares,
    promising_starts,
)
from skdbn._inference.partition.rare_units import log_missed_share
from skdbn._inference.partition.report import MAX_RELIABLE_ERROR, MAX_RELIABLE_MISSING, report
from skdbn._inference.partition.runs import Runs, weigh
from skdbn._inference.path import Path
from skdbn._inference.path_choice import choose_path, steps_that_favour_plain
from skdbn._inference.results import PartitionEstimate
from skdbn._machines.machine import Machine


class Search:
    """Improves a path and its runs, until the error of log Z is met or the budget is spent."""

    def __init__(
        self, machine: Machine, references: References, effort: Budget, annealer: Annealer
    ) -> None:
        self.effort = effort
        self.annealer = annealer
        reference = references.reference_states(machine, annealer.rng)
        self.references = references._replace(reference=reference)
        self.plain = FactorialPath.matched_to(machine, reference)
        path: Path = self.plain
        if effort.check:
            path = choose_path(path, reference, self.references, annealer)
        schedule = path.schedule(effort.n_steps or TUNING.first_steps)
        n_chains = effort.n_chains or TUNING.first_chains
        self.runs = Runs(path, schedule, n_chains, reference[:0], np.empty(0, bool))
        self.missing = np.empty(0)  # log shares of Z that the outliers' modes may hold
        self.light = -np.inf  # and that of all light modes in which data lies
        self.rounds_left = TUNING.max_rounds
        self.heavy_rounds_left = TUNING.max_heavy_rounds

    def run(self) -> PartitionEstimate:
        runs = self.runs
        self._first_run()
        if self.effort.check:
            self._start_reverse_chains()
            if n_steps := steps_that_favour_plain(self.plain, runs, self.annealer):
                runs.history.clear()
                self._restart(self.plain, self.effort.n_steps or n_steps)
            else:
                self._reach_the_data()
        while self._follow_outliers() or self._follow_heavy_chains() or self._refine():
            pass
        by_unit = log_missed_share(runs, self.annealer.rng) if self.effort.check else -np.inf
        missing = np.r_[self.missing, self.light, by_unit]
        return report(runs, missing, self.effort.tol)

    @property
    def _cost(self) -> float:
        """The nominal seconds of one more run in both directions."""
        runs = self.runs
        n_chains = max(runs.n_chains, MIN_CHARGED_CHAINS)
        n_chains_worth = n_chains + TUNING.reverse_cost * len(runs.reverse_starts)
        return n_chains_worth * runs.n_steps * path_seconds(runs.path)

    def _runs_left(self, seconds: float) -> float:
        """Return how many more runs fit, until `seconds` are spent in all."""
        return (seconds - self.annealer.spent) / self._cost

    def _first_run(self) -> None:
        """Run forward until the weights are even enough to judge reverse chains by."""
        runs = self.runs
        if self.effort.check and runs.n_steps > 2 * TUNING.first_steps:
            runs.schedule = self.annealer.shaped_schedule(
                runs.path, TUNING.pilot_chains, TUNING.first_steps, runs.n_steps
            )
        runs.anneal_forward(self.annealer)
        while not self.effort.n_steps and runs.steps_help:
            variance = runs.forward.var()
            affordable = TUNING.first_share * self.effort.pilot_budget / self._cost
            factor = min(TUNING.even_variance * variance, TUNING.max_growth, affordable)
            if variance <= TUNING.even_variance or factor < TUNING.min_retry_growth:
                break
            runs.lengthen(factor)
            runs.anneal_forward(self.annealer)

    def _start_reverse_chains(self) -> None:
        runs = self.runs
        reference = self.references.reference_states(runs.path.machine, self.annealer.rng)
        data = reference[np.arange(TUNING.data_chains) % len(reference)]
        data = self.annealer.relax(runs.path, data, TUNING.first_steps).states
        far = promising_starts(self.annealer, reference, runs)
        runs.reverse_starts = np.concatenate([data, far])
        runs.in_equilibrium = np.arange(len(runs.reverse_starts)) < len(data)
        runs.anneal_reverse(self.annealer)

    def _reach_the_data(self) -> None:
        """Mend a first run that misses rows of the data, however even its forward weights.

        They may be too few to have shown in the choice of the path. And in so short a run a slow
        tail passes for modes behind barriers.
        """
        runs = self.runs
        is_missed = weigh(runs).outliers & runs.in_equilibrium
        if not is_missed.any():
            return
        if runs.path is self.plain:
            starts = runs.reverse_starts[is_missed]
            path = choose_path(self.plain, starts, self.references, self.annealer)
            if path is not self.plain:
                runs.history.clear()
                self._restart(path, runs.n_steps)
                self._reach_the_data()
                return
        affordable = TUNING.first_share * self.effort.limit / self._cost
        factor = min(TUNING.most_steps_otherwise / runs.n_steps, affordable)
        if not self.effort.n_steps and factor >= TUNING.min_retry_growth:
            runs.judge_by_dissipation()
            self._rerun(factor)

    def _follow_outliers(self) -> bool:
        """Dismiss the outliers whose modes are light. Tell whether the rest led to a new run."""
        runs = self.runs
        mass = weigh(runs)
        self.missing, self.light = np.empty(0), -np.inf
        if not mass.outliers.any():
            return False
        modes = self._modes_of(runs.reverse_starts[mass.outliers])
        log_weights = runs.reverse[mass.outliers]
        missing = missing_log_shares(modes, log_weights, mass.forward, runs.n_chains)
        matters = missing > np.log(NEGLIGIBLE_SHARE)
        # Each is light, but where the data lies in many, they add up. Their chains stay, since a
        # longer run may reach them, and then they must not count twice.
        is_light = runs.in_equilibrium[mass.outliers] & ~matters
        self.light = log_share_of_all(modes.visible_mean[is_light], missing[is_light])
        is_kept = ~mass.outliers
        is_kept[mass.outliers] = matters | is_light
        runs.keep_reverse_chains(is_kept)
        self.missing = missing[matters]
        if not matters.any():
            return False
        is_far = log_weights[matters].max() > mass.forward + FAR
        return (not is_far and self._lengthen_for_outliers()) or self._add_bases(modes, missing)

    def _follow_heavy_chains(self) -> bool:
        """Give a base to a mode that a few lucky chains reach, where more steps do not help."""
        runs = self.runs
        mass = weigh(runs)
        is_uneven = mass.ess < TUNING.stuck_ess_share * runs.n_chains
        if not (self.effort.check and is_uneven and self.heavy_rounds_left) or runs.steps_help:
            return False
        if not runs.heavy.any() or mass.error <= self.effort.dear_tol:
            return False
        self.heavy_rounds_left -= 1
        seeds = np.argsort(-runs.forward)[: min(runs.heavy.sum(), TUNING.max_heavy_seeds)]
        log_shares = np.full(len(seeds), -np.log(len(seeds)))
        return self._add_bases(self._modes_of(runs.run.states[seeds]), log_shares)

    def _modes_of(self, states: np.ndarray) -> LocalModes:
        n_steps = min(self.runs.n_steps, TUNING.local_steps)
        return local_modes(self.annealer, states, self.runs, n_steps)

    def _add_bases(self, modes: LocalModes, log_shares: np.ndarray) -> bool:
        """Start afresh from a base that holds these modes too, if that is affordable."""
        runs = self.runs
        n_steps = self.effort.n_steps or min(runs.n_steps, TUNING.local_steps)
        runs_left = self._runs_left(self.effort.limit) * runs.n_steps / n_steps
        if not self.rounds_left or runs_left < TUNING.runs_per_round:
            return False
        self.rounds_left -= 1
        bases, log_shares = bases_for(modes, log_shares, runs)
        weights = np.exp(np.minimum(log_shares, 0))
        path = MixturePath.joining(runs.path, bases, weights / max(1, weights.sum()))
        pilot_steps = min(n_steps, TUNING.first_steps)
        runs.n_added += len(bases)
        path = path.levelled(self.annealer, pilot_steps).reweighted(self.annealer, pilot_steps)
        self._restart(path, n_steps)
        return True

    def _restart(self, path: Path, n_steps: int) -> None:
        runs = self.runs
        runs.path, runs.schedule = path, path.schedule(n_steps)
        runs.n_chains = self.effort.n_chains or TUNING.first_chains
        self._first_run()
        runs.anneal_reverse(self.annealer)

    def _lengthen_for_outliers(self) -> bool:
        """Draw on the `limit` only for modes that could make the estimate unreliable."""
        runs = self.runs
        is_alarming = logsumexp([0, *self.missing]) > TUNING.alarm_share * MAX_RELIABLE_MISSING
        seconds = self.effort.limit if is_alarming else self.effort.budget
        helps = runs.steps_help and runs.n_added  # a base for them is cheaper, so it comes first
        most_steps = TUNING.most_steps_if_they_help if helps else TUNING.most_steps_otherwise
        factor = min(most_steps / runs.n_steps, TUNING.retry_share * self._runs_left(seconds))
        if self.effort.n_steps or factor < TUNING.min_retry_growth:
            return False
        self._rerun(min(factor, TUNING.max_growth))
        return True

    def _refine(self) -> bool:
        """Run again with more effort, if the error calls for that."""
        runs, effort = self.runs, self.effort
        error = weigh(runs).error
        is_cheap = (error / effort.tol) ** 2 * self._cost < TUNING.cheap_seconds
        tol = effort.tol if is_cheap else effort.dear_tol
        if error <= tol or (effort.n_chains and effort.n_steps):
            return False
        affordable = TUNING.usable_share * self._runs_left(effort.budget)
        if affordable < TUNING.exhausted_growth and error > TUNING.alarm_share * MAX_RELIABLE_ERROR:
            tol = max(tol, MAX_RELIABLE_ERROR / 2)
            affordable = TUNING.usable_share * self._runs_left(effort.limit)
        size = Size(runs.n_chains, runs.n_steps)
        most_chains = TUNING.max_chain_numbers // sum(runs.path.machine.weights.shape)
        most = Size(effort.n_chains or most_chains, effort.n_steps or sys.maxsize)
        grown = next_size(size, most, error**2, tol**2, affordable, runs.steps_help)
        if grown and grown.n_steps > size.n_steps:
            self._rerun(grown.n_steps / size.n_steps)
        elif grown:
            runs.add_chains(self.annealer, grown.n_chains - size.n_chains)
        return grown is not None

    def _rerun(self, factor: float) -> None:
        self.runs.lengthen(factor)
        self.runs.anneal_forward(self.annealer)
        self.runs.anneal_reverse(self.annealer)
