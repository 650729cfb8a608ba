"""The scores of rows under one layer."""

from typing import Any

import numpy as np

from skdbn._machines.layer import Layer
from skdbn._runtime.parallel import map_rows_in_parallel


def _block_scores(rows: np.ndarray, layer: Layer) -> np.ndarray:
    codec = layer.codec
    return layer.machine.log_marginal(codec.encode_for_scoring(rows)) + codec.log_jacobian


def unnormalised_scores(layer: Layer, X: Any, n_jobs: int | None, verbose: int) -> np.ndarray:
    """Return each row's log-likelihood, plus the machine's log Z."""
    width = max(layer.machine.weights.shape)
    return map_rows_in_parallel(_block_scores, X, (layer,), width, n_jobs, verbose)
