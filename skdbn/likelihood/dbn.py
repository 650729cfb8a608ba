"""Score rows under a deep belief net, with as many samples as each row needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._kernels.random import content_seeds
from skdbn._machines.stack import Stack
from skdbn._runtime.blocks import BLOCK_ELEMENTS, row_slices
from skdbn._runtime.parallel import map_rows_in_parallel
from skdbn.likelihood import dbn_exact
from skdbn.likelihood._estimates import without_sampling
from skdbn.likelihood.dbn_chib import chain_seconds, chib_weights
from skdbn.likelihood.dbn_fused import FusedWeights
from skdbn.likelihood.dbn_importance import Rows, importance_weights, sample_seconds
from skdbn.likelihood.results import LikelihoodEstimate
from skdbn.likelihood.scoring import layer_likelihood, scored_states

METHODS = ["auto", "exact", "importance", "chib"]
MAX_SAMPLES = 10**11  # about an hour for one row of the smallest net
MAX_RELIABLE_BIAS = 0.2
_ROW_ERROR = 0.1  # nats; a row's samples double until its standard error is below this
_FIRST_SAMPLES, _MOST_SAMPLES = 128, 4096
_FIRST_CHAINS, _MOST_CHAINS = 8, 64
_SAMPLES_AT_ONCE = 512
_STATES_AT_ONCE = 2**18  # larger arrays leave the cache, and cost page faults
_TASK_SECONDS = 0.5

Weights = Callable[[Stack, Rows, np.ndarray, int], tuple[np.ndarray, Any]]


@dataclass(frozen=True)
class _Plan:
    stack: Stack
    frozen: Stack
    weights: Weights
    first: int
    most: int
    seed: int


class _Tally:
    """Running sums of each row's weights, relative to its largest so far."""

    def __init__(self, n_rows: int) -> None:
        self.peak = np.full(n_rows, -np.inf)
        self.count, self.logs, self.total, self.squares, self.doubt = np.zeros((5, n_rows))

    def add(self, rows: np.ndarray, log_weights: np.ndarray, doubt: np.ndarray) -> None:
        peak = np.maximum(self.peak[rows], log_weights.max(axis=1))
        shrink, weights = np.exp(self.peak[rows] - peak), np.exp(log_weights - peak[:, None])
        self.total[rows] = self.total[rows] * shrink + weights.sum(axis=1)
        self.squares[rows] = self.squares[rows] * shrink**2 + np.square(weights).sum(axis=1)
        self.doubt[rows] += doubt * log_weights.shape[1]
        self.logs[rows] += log_weights.sum(axis=1)
        self.count[rows] += log_weights.shape[1]
        self.peak[rows] = peak

    @property
    def log_mean(self) -> np.ndarray:
        """The log of a mean is low by half its variance, as long as that is small."""
        correction = np.where(self.count > 1, np.minimum(self.variance, 0.1) / 2, 0)
        return self.peak + np.log(self.total / self.count) + correction

    @property
    def ess(self) -> np.ndarray:
        return self.total**2 / self.squares

    @property
    def variance(self) -> np.ndarray:
        """The squared standard error of the log mean weight. One sample cannot tell: it gets 1."""
        spread = np.maximum(self.count / self.ess - 1, 0)
        return np.where(self.count > 1, spread / np.maximum(self.count - 1, 1), 1.0)


class _Block:
    """Some rows, each with its own random stream."""

    def __init__(self, block: np.ndarray, plan: _Plan) -> None:
        self.plan = plan
        self.rows = Rows.of(plan.stack, scored_states(plan.stack.directed[0], block))
        self.streams = content_seeds(self.rows.visible, plan.seed)
        self.everyone = np.arange(len(block))

    def draw(self, weights: Weights, chosen: np.ndarray, n_samples: int, tally: _Tally) -> _Tally:
        """Add samples for the chosen rows to `tally`, in pieces of bounded size."""
        width = max(max(machine.weights.shape) for machine in self.plan.stack.layers)
        if isinstance(weights, FusedWeights):
            width = 1  # it holds the states of one row at a time
        for n_drawn in range(0, n_samples, _SAMPLES_AT_ONCE):
            count = min(_SAMPLES_AT_ONCE, n_samples - n_drawn)
            log_weights, doubt = np.empty((len(chosen), count)), np.empty(len(chosen))
            rows, streams = self.rows[chosen], self.streams[chosen]
            for part in row_slices(len(chosen), count * width, _STATES_AT_ONCE):
                log_weights[part], doubt[part] = weights(
                    self.plan.frozen, rows[part], streams[part], count
                )
            tally.add(chosen, log_weights, doubt)
            self.streams[chosen] = streams
        return tally

    def estimate(self) -> _Tally:
        pending, n_drawn, tally = self.everyone, 0, _Tally(len(self.everyone))
        while len(pending) and n_drawn < self.plan.most:
            n_more = n_drawn or self.plan.first
            self.draw(self.plan.weights, pending, n_more, tally)
            pending, n_drawn = np.flatnonzero(tally.variance > _ROW_ERROR**2), n_drawn + n_more
        return tally


def _score_block(rows: np.ndarray, plan: _Plan) -> np.ndarray:
    """Return each row's score, lower bound, ESS, sample count, variance, doubt and hash."""
    block = _Block(rows, plan)
    hashes = block.streams >> np.uint64(12)  # what a float64 can hold
    bound = tally = block.estimate()
    if plan.weights is chib_weights:
        bound = block.draw(importance_weights, block.everyone, _FIRST_SAMPLES, _Tally(len(rows)))
    columns = tally.log_mean, bound.logs / bound.count, tally.ess, tally.count, tally.variance
    return np.column_stack([*columns, tally.doubt / tally.count, hashes])


def _exact_block(block: np.ndarray, mixture: dbn_exact.Mixture) -> np.ndarray:
    return mixture.log_density(scored_states(mixture.machine, block)) + mixture.machine.log_jacobian


def check_method(stack: Stack, method: str) -> None:
    """Refuse a method that cannot score this net."""
    if method == "exact" and stack.directed and not dbn_exact.is_feasible(stack):
        raise ValueError(
            "likelihood='exact' would enumerate too many states: it allows 20 hidden units in a "
            "layer below the top, and 34 in two adjacent ones. Use likelihood='auto'."
        )
    if method == "chib" and not all(machine.factorial for machine in stack.directed):
        raise ValueError(
            "likelihood='chib' needs the Gibbs sampler of the posterior, which is intractable "
            "with a semi-restricted layer below the top. Use likelihood='importance'."
        )


def unnormalised_likelihood(
    stack: Stack,
    X: Any,
    method: str,
    n_samples: int | None,
    seed: int,
    n_jobs: int | None,
    verbose: int,
) -> LikelihoodEstimate:
    """Score the rows up to the top layer's log Z. `n_samples=None` adapts row by row."""
    if not stack.directed:
        return layer_likelihood(stack.top, X, n_jobs, verbose)
    if method == "exact" or (method == "auto" and not n_samples and dbn_exact.is_cheap(stack)):
        mixture = dbn_exact.bottom_mixture(stack)
        width = len(mixture.log_weights) // 16
        scores = map_rows_in_parallel(_exact_block, X, (mixture,), width, n_jobs, verbose)
        return without_sampling(scores, X.shape[1])
    weights: Weights = FusedWeights.of(stack) or importance_weights
    first, most, seconds = _FIRST_SAMPLES, _MOST_SAMPLES, sample_seconds(stack)
    if method == "chib":
        weights, first, most, seconds = (
            chib_weights,
            _FIRST_CHAINS,
            _MOST_CHAINS,
            chain_seconds(stack),
        )
    plan = _Plan(stack, stack.frozen(), weights, n_samples or first, n_samples or most, seed)
    rows_per_task = int(np.clip(_TASK_SECONDS / (seconds * plan.most), 1, 512))
    width = BLOCK_ELEMENTS // min(rows_per_task, -(-X.shape[0] // 2))
    return _summary(map_rows_in_parallel(_score_block, X, (plan,), width, n_jobs, verbose), X)


def _summary(table: np.ndarray, X: Any) -> LikelihoodEstimate:
    scores, bounds, ess, counts, variance, doubt, hashes = (column.copy() for column in table.T)
    if np.isnan(scores).any():
        raise ValueError("The parameters are too large to score: float32 overflows.")
    # Uneven weights also hide heavier ones: on nets with exact answers, the log's bias is a few
    # times the variance that the weights show.
    log_bias, inner_bias = 2 * float(variance.mean()), float(doubt.mean())
    _, firsts, repeats = np.unique(hashes, return_index=True, return_counts=True)
    noise = variance[firsts] @ (repeats / len(scores)) ** 2  # equal rows have equal errors
    error = np.sqrt(noise + log_bias**2 + inner_bias**2)
    problems = []
    if log_bias > MAX_RELIABLE_BIAS:
        problems.append(
            f"The importance weights are uneven (median effective sample size "
            f"{np.median(ess):.1f}), so the score is likely too low, by {log_bias / 4:.2f} nats "
            "or more. "
            f"Try n_importance_samples={int(10 * counts.max())}, or likelihood='chib' if no layer "
            "below the top is semi-restricted."
        )
    # Row by row, so that a score does not depend on its batch.
    allowance = np.where(doubt > MAX_RELIABLE_BIAS, doubt, 0)
    scores, bounds = scores - allowance, bounds - allowance
    if inner_bias > MAX_RELIABLE_BIAS:
        problems.append(
            "The normaliser of a semi-restricted layer below the top is uncertain by "
            f"{inner_bias:.2f} nats, which the score allows for. Try weaker lateral weights "
            "there: more weight_decay or a lower lateral_learning_rate."
        )
    bound = float(bounds.mean())
    return LikelihoodEstimate(
        scores, X.shape[1], bound, float(error), ess, counts.astype(int), tuple(problems)
    )
