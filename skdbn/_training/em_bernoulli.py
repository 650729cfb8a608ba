"""Mixtures of independent Bernoulli variables, on dense or sparse rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from skdbn._training.em import EMPTY_COUNT, Statistics, to_posterior
from skdbn._training.em_start import spread_rows


@dataclass(frozen=True)
class Bernoullis:
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, features), strictly between 0 and 1

    floored = 0.0  # a probability is bounded without any floor

    @cached_property
    def _log_odds(self) -> dict[type, np.ndarray]:
        log_odds = np.ascontiguousarray(logit(self.means).T)
        return {np.float64: log_odds, np.float32: log_odds.astype(np.float32)}

    @cached_property
    def _log_all_off(self) -> np.ndarray:
        return np.log(self.weights) + np.log1p(-self.means).sum(axis=1)

    def log_joint(self, block: Any) -> np.ndarray:
        gains = (block @ self._log_odds[block.dtype.type]).T
        return np.add(gains, self._log_all_off[:, None], order="C")

    def expect(self, block: Any) -> tuple[np.ndarray, Statistics]:
        posterior = self.log_joint(block)
        log_likelihoods = to_posterior(posterior)
        return log_likelihoods, (posterior.sum(axis=1), posterior.astype(block.dtype) @ block)

    def maximize(self, statistics: Statistics) -> "Bernoullis":
        counts = statistics[0][:, None] + EMPTY_COUNT
        ones = np.minimum(statistics[1], counts)  # float32 sums can pass the count
        # The prior is one more row at the overall means, which keeps rare columns rare.
        means = (ones + _smoothed(ones.sum(axis=0), counts.sum())) / (counts + 1)
        return Bernoullis(counts[:, 0] / counts.sum(), np.minimum(means, 1 - 1e-15))

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = self.means[labels]
        return (rng.random(means.shape) < means).astype(float)


def start(sample: Any, n_components: int, rng: np.random.Generator) -> Bernoullis:
    """Start each component about halfway from the overall means to a row of its own."""
    overall = _smoothed(np.asarray(sample.sum(axis=0, dtype=float)).ravel(), sample.shape[0])
    rows = np.resize(spread_rows(sample, n_components, rng), (n_components, len(overall)))
    lean = rng.uniform(0.25, 0.75, rows.shape)  # random, so that equal rows part
    return Bernoullis(np.full(n_components, 1 / n_components), overall + lean * (rows - overall))


def _smoothed(ones: np.ndarray, count: float) -> np.ndarray:
    return (ones + 0.5) / (count + 1)
