"""The density of one source, and the map that makes the source Gaussian."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from skdbn._mixtures.em import to_posterior

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)

# Bisection on every second step narrows any bracket by 14 digits within this many.
_MAX_ROOT_STEPS = 100
# Newton's method has usually converged by now. After that it may be cycling inside the bracket.
_FREE_NEWTON_STEPS = 8
_ROOT_TOLERANCE = 1e-11  # a little above the rounding of `gaussianize`
_MAX_LOG_STEP = 100  # keeps a step on a flat stretch finite; the bracket then rejects it

# Below this z-score log pdf and log cdf cancel, and the asymptotic series is the more exact.
_FAR_TAIL = -100


class Marginal(NamedTuple):
    """A mixture of one-dimensional Gaussians with mean near 0. Each field is (terms, 1)."""

    weights: np.ndarray
    means: np.ndarray
    widths: np.ndarray

    def log_density(self, values: np.ndarray) -> np.ndarray:
        log_peaks = np.log(self.weights / self.widths) - LOG_ROOT_TWO_PI
        return to_posterior(log_peaks - np.square((values - self.means) / self.widths) / 2)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        terms = rng.choice(len(self.weights), count, p=self.weights[:, 0])
        return rng.normal(self.means[terms, 0], self.widths[terms, 0])

    def gaussianize(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the normal quantiles of the values, and the log of that map's slope.

        It works with the log mass of the nearer tail. The slope is taken as a ratio of hazards:
        the ratio of densities would cancel to noise far out.
        """
        side = np.where(values > 0, -1.0, 1.0)
        scores = side * (values - self.means) / self.widths
        log_tails = log_ndtr(scores)
        log_masses = np.log(self.weights) + log_tails
        peak = log_masses.max(axis=0)
        log_masses -= peak
        log_hazards = log_masses + _log_hazard(scores, log_tails) - np.log(self.widths)
        log_total = to_posterior(log_masses)
        log_tail = peak + log_total
        quantiles = ndtri_exp(log_tail)
        log_slopes = to_posterior(log_hazards) - log_total - _log_hazard(quantiles, log_tail)
        return side * quantiles, log_slopes

    def degaussianize(self, quantiles: np.ndarray) -> np.ndarray:
        """Invert `gaussianize` by Newton's method, bisecting where that leaves the bracket."""
        candidates = self.means + self.widths * quantiles  # each term's own answer
        low = candidates.min(axis=0)
        high = candidates.max(axis=0)
        values = np.sum(self.weights * candidates, axis=0)
        todo = np.arange(len(values))
        for step in range(_MAX_ROOT_STEPS):
            now = values[todo]
            reached, log_slopes = self.gaussianize(now)
            residual = reached - quantiles[todo]
            low[todo] = np.where(residual < 0, now, low[todo])
            high[todo] = np.where(residual > 0, now, high[todo])
            newton = now - residual * np.exp(np.minimum(-log_slopes, _MAX_LOG_STEP))
            done = np.abs(newton - now) <= _ROOT_TOLERANCE * (1 + np.abs(now))
            must_bisect = step >= _FREE_NEWTON_STEPS and step % 2 == 0
            trusted = (low[todo] < newton) & (newton < high[todo]) & (not must_bisect)
            values[todo] = np.where(done | trusted, newton, (low[todo] + high[todo]) / 2)
            todo = todo[~done]
            if not len(todo):
                break
        return values


def _log_hazard(scores: np.ndarray, log_tails: np.ndarray) -> np.ndarray:
    """Return log(pdf / cdf) of the standard normal, given log cdf."""
    result = -np.square(scores) / 2 - LOG_ROOT_TWO_PI - log_tails
    far = scores < _FAR_TAIL
    inverse = 1 / scores[far]
    result[far] = np.log(-scores[far] - inverse + 2 * inverse**3)
    return result
