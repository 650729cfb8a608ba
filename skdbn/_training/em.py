"""Expectation maximisation for any mixture, a block of rows at a time."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, NamedTuple, Protocol

import numpy as np

from skdbn._runtime.blocks import row_slices

# The smallest variance, as a fraction of the data's. It lies above the rounding noise of float32
# data and far below the variances that real correlations leave.
VARIANCE_FLOOR = 1e-10

# A component that no row chose keeps this many rows, so that nothing is divided by zero.
EMPTY_COUNT = 1e-12

_MAX_KEPT_NUMBERS = 2**26

Statistics = tuple[np.ndarray, ...]


class Rows:
    """Training rows in converted blocks: kept if they are few enough, else remade on each pass."""

    def __init__(self, X: Any, convert: Callable[[Any], Any], block_rows: int) -> None:
        self.X, self.convert, self.block_rows = X, convert, block_rows
        self._kept = list(self._blocks()) if X.size <= _MAX_KEPT_NUMBERS else None

    def __len__(self) -> int:
        return self.X.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return self._blocks() if self._kept is None else iter(self._kept)

    def _blocks(self) -> Iterator[Any]:
        return (self.convert(self.X[rows]) for rows in row_slices(len(self), 1, self.block_rows))

    def then(self, step: Callable[[Any], Any]) -> "Rows":
        """Return these rows, converted one step further."""
        rows, convert = copy(self), self.convert
        rows.convert = lambda block: step(convert(block))
        rows._kept = self._kept and [step(block) for block in self._kept]
        return rows

    def some(self, count: int, rng: np.random.Generator) -> Any:
        """Return `count` random rows, or all if there are fewer, converted."""
        return self.convert(self.X[rng.choice(len(self), min(count, len(self)), replace=False)])


class Run(NamedTuple):
    """The outcome of one start. The log-likelihood is a row's mean, in working coordinates."""

    model: Any
    log_likelihood: float
    n_iter: int
    converged: bool


class Mixture(Protocol):
    """What EM asks of a mixture's parameters. Arrays over components and rows have rows last."""

    def log_joint(self, block: Any) -> np.ndarray:
        """Return log p(component, row)."""

    def expect(self, block: Any) -> tuple[np.ndarray, Statistics]:
        """Return each row's log-likelihood, and statistics that add up over blocks."""

    def maximize(self, statistics: Statistics) -> "Mixture":
        """Return the parameters that the statistics call for."""


def run_em(
    mixture: Mixture, rows: Rows, max_iter: int, tol: float, advance: Callable[[float], object]
) -> Run:
    """Take EM steps until one changes the mean log-likelihood by less than `tol`."""
    previous = -np.inf
    for n_iter in range(1, max_iter + 1):
        log_likelihood, statistics = _expect(mixture, rows)
        mixture = mixture.maximize(statistics)
        advance(1)
        if abs(log_likelihood - previous) < tol:
            return Run(mixture, log_likelihood, n_iter, True)
        previous = log_likelihood
    return Run(mixture, previous, max_iter, False)


def _expect(mixture: Mixture, rows: Rows) -> tuple[float, Statistics]:
    total, sums = 0.0, None
    for block in rows:
        log_likelihoods, parts = mixture.expect(block)
        total += float(log_likelihoods.sum(dtype=float))
        sums = sums or tuple(np.zeros(part.shape) for part in parts)
        for running, part in zip(sums, parts, strict=True):
            running += part
    assert sums is not None
    return total / len(rows), sums


def to_posterior(log_joint: np.ndarray) -> np.ndarray:
    """Overwrite `log_joint` with probabilities along axis 0, and return the log of its sums."""
    peak = log_joint.max(axis=0)
    log_joint -= peak
    np.maximum(log_joint, -50, out=log_joint)  # denormal weights would slow every product
    np.exp(log_joint, out=log_joint)
    total = log_joint.sum(axis=0)
    log_joint *= 1 / total
    return peak + np.log(total)


def with_ones(block: np.ndarray, dtype: Any) -> np.ndarray:
    """Return the rows as columns above a row of ones, which puts offsets and counts in products."""
    columns = np.empty((block.shape[1] + 1, len(block)), dtype)
    columns[:-1], columns[-1] = block.T, 1
    return columns


def working_type(block: np.ndarray, n_components: int, spread: float) -> type:
    """Return float32 where it saves time and has digits to spare.

    `spread` is the ratio of a component's second moment to its smallest variance.
    """
    pays = n_components > 1 and n_components * block.size >= 2**16
    return np.float32 if pays and spread < 1e4 else np.float64
