"""Draw visible states from a machine."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from skdbn._machines.machine import Machine
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import row_slices
from skdbn._runtime.progress import progress
from skdbn._runtime.rows import resample
from skdbn._sampling import enumeration
from skdbn._sampling.annealing import Annealer
from skdbn._sampling.choice import choose_path
from skdbn._sampling.cost import step_seconds
from skdbn._sampling.landmarks import Landmarks
from skdbn._sampling.probes import typical_without_data
from skdbn._sampling.schedules import linear_schedule

_ANNEALING_STEPS = 700
_GIBBS_STEPS = 300  # after resampling, to part the copies of a chain
_MIN_CHAINS = 32
_MAX_CHAINS = 4096


def sample_visible(
    machine: Machine,
    landmarks: Landmarks,
    n_samples: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> Iterator[np.ndarray]:
    """Yield blocks of samples: exact if enumeration is cheap, and otherwise one from each chain.

    Chains started at the data would stay near it. These are annealed from independent units and
    resampled by their weights, so that each mode gets its share, and then run on.
    """
    if enumeration.enumeration_work(machine) <= enumeration.CHEAP_WORK:
        yield from enumeration.sample_exactly(machine, n_samples, rng)
        return
    machine = machine.frozen()
    work = max(n_samples, _MIN_CHAINS) * (_ANNEALING_STEPS + _GIBBS_STEPS) * step_seconds(machine)
    with single_threaded_blas(), progress("Sampling", work, verbose) as tick:
        typical, clusters = landmarks
        typical = typical_without_data(machine, rng) if typical is None else typical
        annealer = Annealer(rng, n_jobs, tick)
        path = choose_path(machine, typical, clusters, annealer)
        for rows in row_slices(n_samples, 1, _MAX_CHAINS):
            count = rows.stop - rows.start
            schedule = linear_schedule(_ANNEALING_STEPS)
            run, log_weights = annealer.forward(path, max(count, _MIN_CHAINS), schedule)
            states = run.states[resample(softmax(log_weights), count, rng)]
            yield annealer.relax(path, states, _GIBBS_STEPS).states
