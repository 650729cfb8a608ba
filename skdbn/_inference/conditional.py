"""Sum over the visible units of a machine with covariates: each row has a log Z of its own.

A row's normaliser is the sum over its gaps, where every cell is one. Sums are listed if the
visible states are few, and otherwise annealed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from skdbn._inference.estimate import Effort, Size
from skdbn._inference.posterior import AnnealedPosterior
from skdbn._inference.row_estimates import RowEstimates, content_hashes
from skdbn._inference.weights import picks
from skdbn._kernels.random import content_seeds, draw_uniforms
from skdbn._machines.clamping import given_gaps
from skdbn._machines.covariates import ConditionalLayer
from skdbn._machines.given import Given
from skdbn._machines.machine import Machine
from skdbn._runtime.blocks import CACHED_ELEMENTS, row_slices, stacked
from skdbn._runtime.parallel import LazyTasks, run_tasks
from skdbn._units.base import count_states, list_states
from skdbn._units.gaps import Gaps

FOR_SCORES = Effort(first=Size(64, 64), most=Size(256, 256), tol=0.1)
ROUGH = Effort(first=Size(32, 32), most=Size(32, 32), tol=np.inf)

_MOST_LISTED = 2**20  # states times units, which take about as long as an estimate
_LEAST_POOLED = 3 / 4  # as for gaps
_N_NEAREST = 4  # clusters, from which a row's modes are sought


class Listed:
    """Offers what an `AnnealedPosterior` does, exactly."""

    def __init__(self, machine: Machine, given: Given, gaps: Gaps, streams: np.ndarray) -> None:
        states = list_states(machine.visible)
        is_free = gaps.free.is_free[:, None]
        self._free = states * is_free  # (rows, states, units)
        conditioned = machine.condition(given)
        log_p = conditioned.log_marginal(self._free)
        log_p[np.any((states != gaps.known) & ~is_free, axis=2)] = -np.inf
        self.estimates = RowEstimates.exact(logsumexp(log_p, axis=1) + given.constant)
        self._chances = softmax(log_p, axis=1)
        self._streams = streams

    def visible_mean(self) -> np.ndarray:
        return (self._chances[:, None] @ self._free)[:, 0]

    def draws(self, n_draws: int) -> np.ndarray:
        numbers = picks(self._chances, draw_uniforms(self._streams, n_draws))
        return np.take_along_axis(self._free, numbers[..., None], axis=1)


@dataclass(frozen=True, eq=False)
class RowSums:
    """`layer` is in float64. `starts` are mean visible states of the data's clusters."""

    layer: ConditionalLayer
    starts: np.ndarray
    centre: np.ndarray  # the data's mean state
    seed: int
    n_jobs: int | None
    effort: Effort = FOR_SCORES

    @property
    def is_exact(self) -> bool:
        machine = self.layer.machine
        return count_states(machine.visible) * sum(machine.weights.shape) <= _MOST_LISTED

    @cached_property
    def _working(self) -> Machine:
        return self.layer.machine.working_copy()

    def log_sums(self, covariates: np.ndarray, rows: np.ndarray) -> RowEstimates:
        """Return the log of p*(row | covariates), with its gaps summed out."""
        columns = np.empty((len(rows), len(RowEstimates._fields)))
        is_whole = ~np.isnan(rows).any(axis=1)
        whole = np.flatnonzero(is_whole)
        for part in row_slices(len(whole), sum(self.layer.wide.machine.weights.shape)):
            index = whole[part]
            states = self.layer.wide.codec.encode_for_scoring(rows[index])
            given = self.layer.shifted(self.layer.unclamped(len(index)), covariates[index])
            log_p = self.layer.machine.condition(given).log_marginal(states[:, None])[:, 0]
            columns[index] = np.column_stack(RowEstimates.exact(log_p))
        if not is_whole.all():
            columns[~is_whole] = self._distinct(covariates[~is_whole], rows[~is_whole], _estimates)
        return RowEstimates(*columns.T)

    def visible_means(self, covariates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._distinct(covariates, rows, lambda sums, _: sums.visible_mean())

    def draws(self, covariates: np.ndarray, rows: np.ndarray, streams: np.ndarray) -> np.ndarray:
        return self._map(covariates, rows, streams, lambda sums, _: sums.draws(1)[:, 0])

    def _distinct(self, covariates: np.ndarray, rows: np.ndarray, ask: Callable[..., Any]) -> Any:
        """Answer equal rows once. The draws follow from a row's contents alone."""
        marked = np.hstack([covariates, np.where(np.isnan(rows), np.inf, rows)])
        _, first, which = np.unique(marked, axis=0, return_index=True, return_inverse=True)
        streams = content_seeds(marked[first], self.seed)
        return self._map(covariates[first], rows[first], streams, ask)[which.ravel()]

    def _map(
        self, covariates: np.ndarray, rows: np.ndarray, streams: np.ndarray, ask: Callable[..., Any]
    ) -> np.ndarray:
        machine = self.layer.machine
        n_states = count_states(machine.visible) if self.is_exact else self.effort.first.n_chains
        parts = row_slices(len(rows), int(n_states) * sum(machine.weights.shape), CACHED_ELEMENTS)
        tasks = LazyTasks(
            lambda k: (*(a[parts[k]] for a in (covariates, rows, streams)), ask), len(parts)
        )
        return stacked(run_tasks(self._solve, tasks, self.n_jobs), len(rows))

    def _solve(
        self, covariates: np.ndarray, rows: np.ndarray, streams: np.ndarray, ask: Callable[..., Any]
    ) -> np.ndarray:
        layer, hashes = self.layer, content_hashes(streams)
        gaps = layer.wide.gaps(rows, layer.wide.codec.encode_for_scoring)
        given = layer.shifted(given_gaps(layer.machine, gaps), covariates, gaps.known[:, 0])
        if self.is_exact:
            return ask(Listed(layer.machine, given, gaps, streams), hashes)
        starts = self.starts * gaps.free.is_free[:, None]
        fits = layer.machine.condition(given).log_coupled(starts)
        nearest = np.argsort(-fits, axis=1, kind="stable")[:, :_N_NEAREST, None]
        starts = np.take_along_axis(starts, nearest, axis=1)
        with np.errstate(over="ignore"):
            sums = AnnealedPosterior(
                self._working, given, starts, self.centre, self.effort, streams, None, _LEAST_POOLED
            )
        return ask(sums, hashes)

    def longer(self, factor: int) -> "RowSums":
        """Return the sums with other draws, and this many times the steps."""
        first, most = (size._replace(n_steps=factor * size.n_steps) for size in self.effort[:2])
        return replace(
            self, effort=self.effort._replace(first=first, most=most), seed=self.seed + 1
        )


def _estimates(sums: Any, hashes: np.ndarray) -> np.ndarray:
    is_exact = isinstance(sums, Listed)
    found = sums.estimates if is_exact else RowEstimates.of(sums.tally, sums.given.constant)
    return np.column_stack(found._replace(content_hash=hashes))
