"""Draw visible states from a machine."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from skdbn._inference import enumeration
from skdbn._inference.annealing import Annealer
from skdbn._inference.cost import path_seconds, step_seconds
from skdbn._inference.mixture_path import MixturePath
from skdbn._inference.modes.references import References
from skdbn._inference.partition.budget import Budget, time_limits
from skdbn._inference.partition.search import Search
from skdbn._inference.path import Path
from skdbn._inference.proposal import independence_step
from skdbn._inference.results import LikelihoodWarning
from skdbn._inference.schedules import rebalanced
from skdbn._kernels.random import new_streams
from skdbn._machines.machine import Machine
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import row_slices
from skdbn._runtime.progress import progress
from skdbn._runtime.rows import resample
from skdbn._runtime.warn import warn

_EVEN_VARIANCE = 0.1  # of the log-weights, under which resampling makes few copies
_STEPS_FOR_EVENNESS = 700  # the most, in steps of the plain path
_GIBBS_STEPS = 100  # after resampling, to part the copies of a chain
_N_JUMPS = 40
_CHAINS = 32, 4096  # the fewest and the most that are resampled together


@dataclass
class Sampler:
    """Draws exactly if enumeration is cheap, and otherwise one state from each chain.

    Chains started at the data would stay near it. These are annealed along the path that the search
    for log Z finds, resampled by their weights so that each mode gets its share, and run on.
    `budget` is that of `AIS`.
    """

    machine: Machine
    references: References
    budget: float | str
    rng: np.random.Generator
    n_jobs: int | None
    verbose: int
    _route: tuple[Path, np.ndarray] | None = None  # a path and its schedule

    def blocks(self, n_samples: int) -> Iterator[np.ndarray]:
        """Yield the samples, in blocks of shape (any, visible units)."""
        if enumeration.enumeration_work(self.machine) <= enumeration.CHEAP_WORK:
            yield from enumeration.sample_exactly(self.machine, n_samples, self.rng)
            return
        fewest, most = _CHAINS
        path, schedule = self._route = self._route or self._search(max(n_samples, fewest))
        work = max(n_samples, fewest) * (len(schedule) + _GIBBS_STEPS) * path_seconds(path)
        with single_threaded_blas(), progress("Sampling", work, self.verbose) as tick:
            annealer = Annealer(self.rng, self.n_jobs, tick)
            for rows in row_slices(n_samples, 1, most):
                count = rows.stop - rows.start
                run, log_weights = annealer.forward(path, max(count, fewest), schedule)
                states = run.states[resample(softmax(log_weights), count, self.rng)]
                yield annealer.relax(path, self._jumped(path, states), _GIBBS_STEPS).states

    def _jumped(self, path: Path, states: np.ndarray) -> np.ndarray:
        """Part the copies of a chain that Gibbs steps would keep in one cluster."""
        if not isinstance(path, MixturePath):
            return states
        chains = path.machine.chains(states, new_streams(self.rng, len(states)))
        for _ in range(_N_JUMPS):
            independence_step(chains, path.mixture)
            chains.run(1)
        return chains.visible

    def _search(self, n_chains: int) -> tuple[Path, np.ndarray]:
        machine = self.machine.working_copy()
        effort = Budget.for_shares(*time_limits(machine, self.budget))
        with (
            single_threaded_blas(),
            progress("Annealing (at most)", effort.limit, self.verbose) as tick,
        ):
            search = Search(machine, self.references, effort, Annealer(self.rng, self.n_jobs, tick))
            problems = search.run().problems
        if problems:
            opening = "These samples may not give the model's modes their shares."
            warn(" ".join([opening, *problems]), LikelihoodWarning)
        runs = search.runs
        seconds = path_seconds(runs.path)
        usual = _STEPS_FOR_EVENNESS * step_seconds(machine) / seconds
        for_evenness = min(usual, runs.n_steps * runs.forward.var() / _EVEN_VARIANCE)
        # A search that was hard earns the samples as much time.
        affordable = max(usual, max(effort.budget, search.annealer.spent) / (n_chains * seconds))
        n_steps = int(min(max(runs.n_steps, for_evenness), affordable))
        return runs.path, rebalanced(runs.schedule, runs.run.increments, n_steps)
