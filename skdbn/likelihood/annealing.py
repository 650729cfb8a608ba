"""Run chains along an annealing path, in blocks, and keep count of the work."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skdbn._kernels.random import new_streams
from skdbn._machines.base import Machine
from skdbn._machines.chains import Chains
from skdbn._machines.path import Path
from skdbn._runtime.blocks import row_slices
from skdbn._runtime.parallel import run_tasks

N_WINDOWS = 20
MIN_CHARGED_CHAINS = 48  # a step of fewer costs as much, in calls
_TASK_SECONDS = 0.4
_MIN_STEP_SECONDS_FOR_THREADS = 4e-5


def step_seconds(machine: Machine) -> float:
    """Return the nominal time of one step of one chain on one core.

    Effort is planned with this formula and not with a clock, so that results can be repeated.
    """
    return 2e-7 + 2e-9 * (machine.n_visible + machine.n_hidden) + 1.6e-11 * machine.n_couplings


@dataclass(frozen=True)
class Run:
    """Where the chains ended, and their log-weights by window of the schedule."""

    states: np.ndarray
    increments: np.ndarray  # windows x chains
    visible_mean: np.ndarray  # of each chain over a run that did not move t; otherwise empty
    hidden_mean: np.ndarray

    @property
    def log_ratios(self) -> np.ndarray:
        return self.increments.sum(axis=0)


@dataclass
class Annealer:
    """Runs chains for one estimate. Its results do not depend on `n_jobs`."""

    rng: np.random.Generator
    n_jobs: int | None = None
    tick: Callable[[float], object] = lambda seconds: None
    spent: float = 0.0

    def forward(self, path: Path, n_chains: int, schedule: np.ndarray) -> tuple[Run, np.ndarray]:
        """Anneal from the base. Return the run, and log-weights whose mean weight estimates Z."""
        run = self.run(path, path.draw_base(new_streams(self.rng, n_chains)), schedule)
        return run, path.log_base_sum + run.log_ratios

    def reverse(self, path: Path, states: np.ndarray, schedule: np.ndarray) -> np.ndarray:
        """Anneal `states` to the base. Return the log-weights that the forward run would give."""
        return path.log_base_sum - self.run(path, states, schedule[::-1]).log_ratios

    def relax(self, path: Path, states: np.ndarray, n_steps: int) -> Run:
        """Take Gibbs steps under the machine itself."""
        return self.run(path, states, np.ones(n_steps + 1))

    def run(self, path: Path, states: np.ndarray, schedule: np.ndarray) -> Run:
        """Move the chains through the values of t in `schedule`."""
        machine, n_chains, n_steps = path.machine, len(states), len(schedule) - 1
        seconds = step_seconds(machine)
        block = _block_size(n_chains, seconds)
        blocks = row_slices(n_chains, 1, block)
        schedule = schedule.astype(np.float32)  # what the kernels see, so that ratios telescope
        windows = np.arange(n_steps) * N_WINDOWS // n_steps
        states, streams = states.astype(np.float32), new_streams(self.rng, n_chains)
        n_still = np.count_nonzero(np.diff(schedule) == 0) if schedule[0] == schedule[-1] else 0
        widths = [N_WINDOWS, *[n * bool(n_still) for n in (machine.n_visible, machine.n_hidden)]]
        sums = [np.zeros((n_chains, width)) for width in widths]
        threads_pay = block * seconds > _MIN_STEP_SECONDS_FOR_THREADS
        threads_pay &= n_steps * n_chains * seconds > 0.04
        for steps in row_slices(
            n_steps, 1, int(_TASK_SECONDS / (max(block, MIN_CHARGED_CHAINS) * seconds))
        ):
            stretch = schedule[steps.start : steps.stop + 1], windows[steps]
            tasks = [(path.for_chains(b), states[b], streams[b], *stretch) for b in blocks]
            results = run_tasks(_walk, tasks, self.n_jobs, threads_pay=threads_pay)
            for rows, (states[rows], streams[rows], parts) in zip(blocks, results, strict=True):
                for total, part in zip(sums, parts, strict=True):
                    total[rows] += part[:, : total.shape[1]]
                work = (rows.stop - rows.start) * (steps.stop - steps.start) * seconds
                self.spent += work * max(1, MIN_CHARGED_CHAINS / n_chains)
                self.tick(work)
        if not np.isfinite(sums[0]).all():
            raise ValueError("The parameters are too large to anneal: float32 overflows.")
        return Run(states, sums[0].T, *(total / max(1, n_still) for total in sums[1:]))


def _block_size(n_chains: int, seconds: float) -> int:
    """Return a size that spreads call overhead thinly and gives two threads equal shares."""
    size = int(np.clip(2e-4 / seconds, 32, 256))
    if n_chains * seconds < 2 * _MIN_STEP_SECONDS_FOR_THREADS:
        return n_chains
    return -(-n_chains // (2 * -(-n_chains // (2 * size))))


def _walk(
    path: Path, states: np.ndarray, streams: np.ndarray, schedule: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    chains = Chains(path.machine, states, streams.copy())
    increments = np.zeros((N_WINDOWS, len(states)))
    visible_sum, hidden_sum = np.zeros_like(chains.visible), np.zeros_like(chains.hidden)
    times = schedule.tolist()
    for old, new, window in zip(times, times[1:], windows.tolist(), strict=False):
        if new != old:
            path.add_log_ratio(chains, old, new, increments[window])
        path.step(chains, new)
        if new == old:
            visible_sum += chains.visible
            hidden_sum += chains.hidden
    return chains.visible, chains.streams, [increments.T, visible_sum, hidden_sum]


def linear_schedule(n_steps: int) -> np.ndarray:
    return np.linspace(0, 1, n_steps + 1)


def resized(schedule: np.ndarray, n_steps: int) -> np.ndarray:
    """Return a schedule of the same shape with another number of steps."""
    return np.interp(linear_schedule(n_steps), linear_schedule(len(schedule) - 1), schedule)


def rebalanced(schedule: np.ndarray, run: Run, n_steps: int) -> np.ndarray:
    """Return a schedule that spends its steps where the weights of `run` spread most.

    A window's variance falls as one over its steps, so the sum is least with steps in proportion
    to the standard deviations. A share stays uniform, for trouble that `run` did not meet.
    """
    edges = resized(schedule, N_WINDOWS)
    spread = run.increments.std(axis=1) + 1e-12
    share = 0.85 * spread / spread.sum() + 0.15 * np.diff(edges)
    position = np.concatenate([[0], np.cumsum(share)])
    fine = np.interp(linear_schedule(n_steps), position / position[-1], linear_schedule(N_WINDOWS))
    return np.interp(fine, linear_schedule(len(schedule) - 1), schedule)
