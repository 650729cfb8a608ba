"""Run chains along an annealing path, in blocks, and keep count of the work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skdbn._inference.cost import MIN_CHARGED_CHAINS, path_seconds
from skdbn._inference.path import Path, anneal
from skdbn._inference.schedules import N_WINDOWS, rebalanced
from skdbn._kernels.random import new_streams
from skdbn._runtime.blocks import row_slices
from skdbn._runtime.parallel import run_tasks
from skdbn._runtime.thread_pool import no_product_threads

# All in nominal seconds.
_TASK_SECONDS = 0.4  # Ctrl-C is felt between tasks
_BLOCK_STEP_SECONDS = 5e-4  # spreads the calls' overhead thinly, and stays in the cache
_MIN_STEP_SECONDS_FOR_THREADS = 4e-5  # below it, threads queue for the GIL
_MIN_RUN_SECONDS_FOR_THREADS = 0.04  # below it, starting them costs too much
_BLOCK_CHAINS = 64, 512


class Run(NamedTuple):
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

    def shaped_schedule(
        self, path: Path, n_chains: int, pilot_steps: int, n_steps: int
    ) -> np.ndarray:
        """Return a schedule that spends its `n_steps` where a short pilot run had trouble."""
        pilot = path.schedule(pilot_steps)
        run, _ = self.forward(path, n_chains, pilot)
        return rebalanced(pilot, run.increments, n_steps)

    def relax(self, path: Path, states: np.ndarray, n_steps: int) -> Run:
        """Take Gibbs steps under the machine itself."""
        return self.run(path, states, np.ones(n_steps + 1))

    def run(self, path: Path, states: np.ndarray, schedule: np.ndarray) -> Run:
        """Move the chains through the values of t in `schedule`."""
        machine = path.machine
        n_chains = len(states)
        n_steps = len(schedule) - 1
        seconds = path_seconds(path)
        block = _block_size(n_chains, seconds)
        blocks = row_slices(n_chains, 1, block)
        pays = threads_pay(path, block, n_steps * n_chains)
        steps_per_task = int(_TASK_SECONDS / (max(block, MIN_CHARGED_CHAINS) * seconds))

        windows = np.arange(n_steps, dtype=np.int64) * N_WINDOWS // n_steps
        states = states.astype(np.float32)
        streams = new_streams(self.rng, n_chains)
        hidden = path.start_hidden(states, schedule[0], streams)
        is_still = schedule[0] == schedule[-1]
        widths = [N_WINDOWS, is_still * machine.n_visible, is_still * machine.n_hidden]
        sums = [np.zeros((n_chains, width)) for width in widths]
        for steps in row_slices(n_steps, 1, steps_per_task):
            stretch = schedule[steps.start : steps.stop + 1], windows[steps], is_still
            tasks = [
                (path.for_chains(b), states[b], hidden[b], streams[b], *stretch) for b in blocks
            ]
            results = run_tasks(_walk, tasks, self.n_jobs, threads_pay=pays)
            for rows, (ends, parts) in zip(blocks, results, strict=True):
                states[rows], hidden[rows], streams[rows] = ends
                for total, part in zip(sums, parts, strict=True):
                    total[rows] += part[:, : total.shape[1]]
                work = (rows.stop - rows.start) * (steps.stop - steps.start) * seconds
                self.spent += work * max(1, MIN_CHARGED_CHAINS / n_chains)
                self.tick(work)
        increments, visible_sum, hidden_sum = sums
        if not np.isfinite(increments).all():
            raise ValueError("The parameters are too large to anneal: float32 overflows.")
        return Run(states, increments.T, visible_sum / n_steps, hidden_sum / n_steps)


def threads_pay(path: Path, block: int, n_steps: int) -> bool:
    """Tell whether to share out blocks of so many chains, which take `n_steps` between them."""
    seconds = path_seconds(path)
    is_long = n_steps * seconds > _MIN_RUN_SECONDS_FOR_THREADS
    return is_long and block * seconds > _MIN_STEP_SECONDS_FOR_THREADS


def _block_size(n_chains: int, seconds: float) -> int:
    """Return a size that gives two threads equal shares."""
    if n_chains * seconds < 2 * _MIN_STEP_SECONDS_FOR_THREADS:
        return n_chains
    size = int(np.clip(_BLOCK_STEP_SECONDS / seconds, *_BLOCK_CHAINS))
    n_pairs = -(-n_chains // (2 * size))
    return -(-n_chains // (2 * n_pairs))


@no_product_threads()
def _walk(
    path: Path,
    states: np.ndarray,
    hidden: np.ndarray,
    streams: np.ndarray,
    schedule: np.ndarray,
    windows: np.ndarray,
    is_still: bool,
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    chains = path.machine.chains(states, streams.copy())
    carried = chains.hidden[:, : hidden.shape[1]]
    carried[:] = hidden
    increments = np.zeros((N_WINDOWS, len(states)))
    visible_sum = np.zeros_like(chains.visible)
    hidden_sum = np.zeros_like(chains.hidden)
    if is_still:
        for _ in schedule[1:]:
            chains.draw_hidden()
            path.move_visible(chains, 1.0, chains.visible_bias, chains.hidden_bias)
            visible_sum += chains.visible
            hidden_sum += chains.hidden
    else:
        anneal(path.walk(chains), schedule, increments, windows.tolist())
    return [chains.visible, carried, chains.streams], [increments.T, visible_sum, hidden_sum]
