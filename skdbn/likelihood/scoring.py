"""From rows of data to visible states and their unnormalised scores."""

from typing import Any

import numpy as np

from skdbn._machines.base import Machine
from skdbn._runtime.binary import as_bits, as_probabilities
from skdbn._runtime.parallel import map_rows_in_parallel
from skdbn.likelihood._estimates import without_sampling
from skdbn.likelihood.results import LikelihoodEstimate


def scored_states(machine: Machine, rows: np.ndarray) -> np.ndarray:
    """Return the visible states by which float64 rows are scored."""
    return as_bits(rows) if machine.binary else machine.encode(rows)


def input_states(machine: Machine, rows: np.ndarray) -> np.ndarray:
    """Return the visible states by which float64 rows are transformed."""
    return as_probabilities(rows) if machine.binary else machine.encode(rows)


def _unnormalised_scores(rows: np.ndarray, machine: Machine) -> np.ndarray:
    return machine.log_visible_marginal(scored_states(machine, rows)) + machine.log_jacobian


def layer_likelihood(
    machine: Machine, X: Any, n_jobs: int | None, verbose: int
) -> LikelihoodEstimate:
    """Score the rows under one layer, up to its log Z."""
    scores = map_rows_in_parallel(
        _unnormalised_scores, X, (machine,), machine.n_hidden, n_jobs, verbose
    )
    return without_sampling(scores, X.shape[1])
