"""Draw visible states from a machine."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from skdbn._inference import enumeration
from skdbn._inference.annealing import Annealer, threads_pay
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
from skdbn._mixtures.of_units import UnitMixture
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import row_slices
from skdbn._runtime.parallel import run_tasks
from skdbn._runtime.progress import progress
from skdbn._runtime.rows import resample
from skdbn._runtime.thread_pool import no_product_threads
from skdbn._runtime.warn import warn

_EVEN_VARIANCE = 0.1  # of the log-weights, under which resampling makes few copies
_STEPS_FOR_EVENNESS = 700  # the most, in steps of the plain path
_CHAINS = 32, 1024, 4096  # the fewest that are resampled together, the first ones, and the most

# A round is a jump and some Gibbs steps.
_STEPS_PER_ROUND = 3
_ROUND_COST = 6  # in Gibbs steps
_PARTING_ROUNDS = 36  # after resampling, to part the copies of a chain
_ROUNDS_PER_LOOK = 6
_CHAINS_PER_TASK = 512

# Between a chain's samples, in the slowest direction. Means there vary up to twice as much as
# those of independent samples.
_MOST_CORRELATION = 1 / 3
_N_AXES = 12
_POWER_STEPS = 6


@dataclass
class Sampler:
    """Draws exactly if enumeration is cheap, and otherwise from chains.

    Chains started at the data would stay near it. These are annealed along the path that the search
    for log Z finds, resampled by their weights so that each mode gets its share, and run on.
    If they soon forget their states, each gives many samples, and otherwise one. `budget` is
    that of `AIS`.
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
        fewest, first, most = _CHAINS
        path, schedule = self._route = self._route or self._search(max(n_samples, fewest))
        with single_threaded_blas(), progress("Sampling", n_samples, self.verbose) as tick:
            mixture = self._mixture(path)
            states = self._annealed(mixture, min(n_samples, first))
            n_left = n_samples - len(states)
            yield states
            most_rounds = len(schedule) // _ROUND_COST + _PARTING_ROUNDS
            n_rounds = self._spacing(path, mixture, states, most_rounds) if n_left else None
            while n_left:
                tick(len(states))
                if n_rounds:
                    states = self._moved(path, mixture, states[:n_left], n_rounds)
                else:
                    states = self._annealed(mixture, min(n_left, most))
                n_left -= len(states)
                yield states
            tick(len(states))

    def _mixture(self, path: Path) -> UnitMixture:
        """Return the mixture whose offers let chains jump between clusters."""
        if not isinstance(path, MixturePath):
            _, clusters = self.references.both(path.machine, self.rng)
            path = MixturePath.of(path.machine, UnitMixture.of(path.machine.visible, clusters))
        return path.mixture

    def _annealed(self, mixture: UnitMixture, count: int) -> np.ndarray:
        assert self._route
        path, schedule = self._route
        annealer = Annealer(self.rng, self.n_jobs)
        run, log_weights = annealer.forward(path, max(count, _CHAINS[0]), schedule)
        states = run.states[resample(softmax(log_weights), count, self.rng)]
        return self._moved(path, mixture, states, _PARTING_ROUNDS)

    def _moved(
        self, path: Path, mixture: UnitMixture, states: np.ndarray, n_rounds: int
    ) -> np.ndarray:
        streams = new_streams(self.rng, len(states))
        blocks = row_slices(len(states), 1, _CHAINS_PER_TASK)
        tasks = [(path, mixture, states[rows], streams[rows], n_rounds) for rows in blocks]
        pays = threads_pay(path, _CHAINS_PER_TASK, len(states) * n_rounds * _ROUND_COST)
        return np.vstack(list(run_tasks(_take_rounds, tasks, self.n_jobs, threads_pay=pays)))

    def _spacing(
        self, path: Path, mixture: UnitMixture, states: np.ndarray, most_rounds: int
    ) -> int | None:
        """Return the rounds in which the chains forget these states, unless they are too many."""
        axes = _wide_axes(states, self.rng)
        later, n_rounds = states, 0
        while n_rounds < most_rounds:
            n_more = max(_ROUNDS_PER_LOOK, n_rounds // 3)
            later, n_rounds = self._moved(path, mixture, later, n_more), n_rounds + n_more
            features = (np.hstack([own, own @ axes]) for own in (states, later))
            if _sure_correlations(*features).max() < _MOST_CORRELATION:
                return n_rounds
        return None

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


@no_product_threads()
def _take_rounds(
    path: Path, mixture: UnitMixture, states: np.ndarray, streams: np.ndarray, n_rounds: int
) -> np.ndarray:
    chains = path.machine.chains(states, streams.copy())
    for _ in range(n_rounds):
        independence_step(chains, mixture)
        for _ in range(_STEPS_PER_ROUND):
            chains.draw_hidden()
            path.move_visible(chains, 1.0, chains.visible_bias, chains.hidden_bias)
    return chains.visible


def _wide_axes(states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return about the first principal axes, as columns. Slow modes lie along them."""
    centred = states - states.mean(axis=0, dtype=float)
    axes = rng.standard_normal((states.shape[1], _N_AXES))
    for _ in range(_POWER_STEPS):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def _sure_correlations(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return each column's correlation, less the standard error that its rare values give it."""
    a, b = (own - own.mean(axis=0, dtype=float) for own in (before, after))
    scale = np.sqrt(np.square(a).sum(axis=0) * np.square(b).sum(axis=0)) + np.finfo(float).tiny
    return ((a * b).sum(axis=0) - np.linalg.norm(a * b, axis=0)) / scale
