"""Expectation maximisation for any mixture, a block of rows at a time.

Dempster, Laird and Rubin (1977). A row's weight multiplies its responsibilities.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from skdbn._runtime.rows import Block, Blocks

# The smallest variance, as a fraction of the data's. It lies above the rounding noise of float32
# data and far below the variances that real correlations leave.
VARIANCE_FLOOR = 1e-10

# A variance that the prior or the floor has multiplied by more than this is theirs, not the data's.
FLOORED_RATIO = 4

# Each component's prior is worth this many rows: the least that keeps a tiny component usable.
PRIOR_ROWS = 1

# Each label counts this much more in the overall frequencies (Jeffreys' prior).
PSEUDOCOUNT = 0.5

# A component that no row chose keeps this many rows, so that nothing is divided by zero.
EMPTY_COUNT = 1e-12

_FEWEST_ROWS = 3

# Smaller responsibilities would be denormal in float32, which slows every product.
_MIN_LOG_RESPONSIBILITY = -50

# Under this many multiplications, the casts to float32 cost more than they save.
_MIN_FLOAT32_WORK = 2**16
# float32 has 7 digits, and a variance should keep 3 of them.
_MAX_FLOAT32_CONDITION = 1e4

# A block of this many numbers stays in cache. Wide rows still come in enough of them to make the
# products efficient, unless that takes too much memory.
_CACHED_NUMBERS = 2**17
_EFFICIENT_ROWS = 1024
_MAX_BLOCK_NUMBERS = 2**23

Statistics = tuple[np.ndarray, ...]
Advance = Callable[[float], object]


class Run(NamedTuple):
    """The outcome of one start. The log-likelihood is a row's mean, in working coordinates."""

    model: Any
    log_likelihood: float
    n_iter: int
    converged: bool


class Mixture(Protocol):
    """What EM asks of a mixture's parameters. Arrays over components and rows have rows last."""

    def expect(self, batch: Block) -> tuple[np.ndarray, Statistics]:
        """Return each row's log-likelihood, and weighted statistics that add up over batches."""

    def maximize(self, statistics: Statistics) -> "Mixture":
        """Return the parameters that the statistics call for."""


def run_em(
    mixture: Mixture, blocks: Blocks, max_iter: int, tol: float, advance: Advance | None = None
) -> Run:
    """Take EM steps until one changes the mean log-likelihood by less than `tol`."""
    previous = -np.inf
    for n_iter in range(1, max_iter + 1):
        log_likelihood, statistics = sum_over_blocks(mixture.expect, blocks)
        mixture = mixture.maximize(statistics)
        if advance is not None:
            advance(1)
        if abs(log_likelihood - previous) < tol:
            return Run(mixture, log_likelihood, n_iter, True)
        previous = log_likelihood
    return Run(mixture, previous, max_iter, False)


def sum_over_blocks(
    expect: Callable[[Block], tuple[np.ndarray, Statistics]], blocks: Blocks
) -> tuple[float, Statistics]:
    """Take the E step: return the mean log-likelihood and the statistics of all rows."""
    total = 0.0
    sums: Statistics = ()
    for batch in blocks:
        scaled, unit = batch.at_most_one()
        log_likelihoods, parts = expect(scaled)
        total += batch.total(log_likelihoods)
        sums = sums or tuple(np.zeros(part.shape) for part in parts)
        for running, part in zip(sums, parts, strict=True):
            running += part if unit == 1 else unit * part.astype(np.float64)
    return total / blocks.rows.total_weight, sums


def to_posterior(log_joint: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Overwrite `log_joint` with probabilities along axis 0, and return the log of its sums.

    With `weight`, each row's probabilities sum to its weight.
    """
    peak = log_joint.max(axis=0)
    log_joint -= peak
    np.maximum(log_joint, _MIN_LOG_RESPONSIBILITY, out=log_joint)
    np.exp(log_joint, out=log_joint)
    total = log_joint.sum(axis=0)
    log_joint *= 1 / total if weight is None else weight.astype(total.dtype) / total
    return peak + np.log(total)


def are_crowded(counts: np.ndarray) -> np.ndarray:
    """Tell which components hold enough rows that their parameters show no single one."""
    return counts >= min(_FEWEST_ROWS, counts.max())


def with_ones(block: np.ndarray, dtype: Any) -> np.ndarray:
    """Return the rows as columns above a row of ones, which puts offsets and counts in products."""
    columns = np.empty((block.shape[1] + 1, len(block)), dtype)
    columns[:-1] = block.T
    columns[-1] = 1
    return columns


def working_type(block: np.ndarray, n_components: int, condition: float) -> type:
    """Return float32 where it saves time and has digits to spare.

    `condition` is the ratio of a component's second moment to its smallest variance.
    """
    pays = n_components > 1 and n_components * block.size >= _MIN_FLOAT32_WORK
    return np.float32 if pays and condition < _MAX_FLOAT32_CONDITION else np.float64


def block_rows(width: int) -> int:
    """Return the rows of a training block, if the work on one row holds `width` numbers."""
    return max(_CACHED_NUMBERS // width, min(_EFFICIENT_ROWS, _MAX_BLOCK_NUMBERS // width), 1)


def draw_labels(posterior: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return components of shape (rows, draws), from probabilities along axis 0."""
    points = rng.random((posterior.shape[1], n_draws))
    labels = np.zeros(points.shape, np.intp)
    for edge in np.cumsum(posterior[:-1], axis=0):
        labels += points > edge[:, None]
    return labels
