"""One-dimensional Gaussian mixtures, a different one for each source."""

import numpy as np

from skdbn._kernels.compile import kernel
from skdbn._kernels.scalar import exp, f32, log

# Smaller responsibilities would be denormal in float32, which slows every product.
_MIN_LOG_RESPONSIBILITY = -60


def _source_moments(
    sources: np.ndarray,
    row_weights: np.ndarray,
    log_peaks: np.ndarray,
    means: np.ndarray,
    inverse_widths: np.ndarray,
    moments: np.ndarray,
) -> float:
    total = 0.0
    for i, source in enumerate(sources):
        scores = (source - means[i, :, None]) * inverse_widths[i, :, None]
        terms = log_peaks[i, :, None] - scores * scores / 2
        peak = terms.max(axis=0)
        terms = np.exp(np.maximum(terms - peak, _MIN_LOG_RESPONSIBILITY))
        density = terms.sum(axis=0)
        total += float(np.sum(row_weights * (peak + np.log(density)), dtype=float))
        posterior = terms * (row_weights / density)
        pulls = posterior * scores
        moments[:, i] += posterior.sum(axis=1), pulls.sum(axis=1), (pulls * scores).sum(axis=1)
        source[:] = -inverse_widths[i] @ pulls
    return total


@kernel(_source_moments)
def source_moments(
    sources: np.ndarray,
    row_weights: np.ndarray,
    log_peaks: np.ndarray,
    means: np.ndarray,
    inverse_widths: np.ndarray,
    moments: np.ndarray,
) -> float:
    """Return the summed log density of `sources`, and overwrite them with its derivative.

    `sources` is (sources, rows) and the parameters are (sources, terms), all float32. The sums of
    each term's responsibility times the powers 0, 1 and 2 of its z-score are added to `moments`,
    which is (3, sources, terms) and float64. The float32 `row_weights` multiply each row's part in
    the sums and in the derivative.
    """
    n_terms = means.shape[1]
    n_rows = sources.shape[1]
    terms = np.empty((n_terms, n_rows), np.float32)
    peak = np.empty(n_rows, np.float32)
    density = np.empty(n_rows, np.float32)
    slope = np.empty(n_rows, np.float32)
    total = 0.0
    for i in range(len(sources)):
        source = sources[i]
        for n in range(n_rows):
            peak[n] = -np.inf
            density[n] = 0
            slope[n] = 0
        for j in range(n_terms):
            term = terms[j]
            mean = means[i, j]
            inverse = inverse_widths[i, j]
            height = log_peaks[i, j]
            for n in range(n_rows):
                score = (source[n] - mean) * inverse
                value = height - f32(0.5) * score * score
                term[n] = value
                peak[n] = value if value > peak[n] else peak[n]
        for j in range(n_terms):
            term = terms[j]
            for n in range(n_rows):
                value = exp(term[n] - peak[n])
                term[n] = value
                density[n] += value
        for n in range(n_rows):
            total += row_weights[n] * (peak[n] + log(density[n]))
            density[n] = row_weights[n] / density[n]
        for j in range(n_terms):
            term = terms[j]
            mean = means[i, j]
            inverse = inverse_widths[i, j]
            zeroth = first = second = f32(0)
            for n in range(n_rows):
                score = (source[n] - mean) * inverse
                posterior = term[n] * density[n]
                zeroth += posterior
                first += posterior * score
                second += posterior * score * score
                slope[n] -= posterior * score * inverse
            moments[0, i, j] += zeroth
            moments[1, i, j] += first
            moments[2, i, j] += second
        for n in range(n_rows):
            source[n] = slope[n]
    return total
