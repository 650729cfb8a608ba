"""One ICA layer: the unmixing matrix and the sources' densities, fitted together by L-BFGS."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, ndtri

from skdbn._kernels.mixture import source_moments
from skdbn._training.em import Rows, Run
from skdbn._training.ica_marginal import LOG_ROOT_TWO_PI, Marginal

# The narrowest and the widest term, in standard deviations of their source.
MIN_WIDTH = 3e-3
MAX_WIDTH = 100.0

# Values are held within this, so that their squares stay finite through any number of layers.
MAX_VALUE = 1e100

# Progress is judged over this many steps, since one L-BFGS step may gain little by chance.
_WINDOW = 5

# L-BFGS starts afresh, in new units, after this many steps.
_ROUND = 30

_FASTICA_STEPS = 30


class Layer(NamedTuple):
    """An unmixing matrix with rows of length 1, and the terms of each source's density."""

    unmixing: np.ndarray  # (sources, sources)
    weights: np.ndarray  # (sources, terms)
    means: np.ndarray
    widths: np.ndarray

    @property
    def floored(self) -> float:
        """The largest share of rows that one source has in terms at the floor."""
        return float(np.sum(self.weights * (self.widths < 1.5 * MIN_WIDTH), axis=1).max())

    def marginals(self) -> list[Marginal]:
        fields = np.stack([self.weights, self.means, self.widths], axis=1)
        return [Marginal(*source[:, :, None]) for source in fields]

    def unmix(self, block: np.ndarray) -> np.ndarray:
        """Return the sources, of shape (sources, rows)."""
        return np.clip(self.unmixing @ block.T, -MAX_VALUE, MAX_VALUE)

    def mix(self, sources: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.unmixing, np.clip(sources, -MAX_VALUE, MAX_VALUE)).T

    def log_density(self, block: np.ndarray) -> np.ndarray:
        """Return the log density of the rows under this layer alone."""
        pairs = zip(self.marginals(), self.unmix(block), strict=True)
        terms = [marginal.log_density(source) for marginal, source in pairs]
        return np.sum(terms, axis=0) + self._log_det()

    def gaussianize(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the next layer's input, and the log-Jacobian of each row."""
        sources, log_jacobian = self.unmix(block), np.full(len(block), self._log_det())
        for marginal, source in zip(self.marginals(), sources, strict=True):
            source[:], log_slopes = marginal.gaussianize(source)
            log_jacobian += log_slopes
        return sources.T, log_jacobian

    def degaussianize(self, block: np.ndarray) -> np.ndarray:
        pairs = zip(self.marginals(), block.T, strict=True)
        return self.mix(np.array([marginal.degaussianize(column) for marginal, column in pairs]))

    def _log_det(self) -> float:
        return float(np.linalg.slogdet(self.unmixing)[1])


def snapped(block: np.ndarray) -> np.ndarray:
    """Return training rows in float32, on a grid far finer than `MIN_WIDTH`.

    L-BFGS magnifies differences in the last bit until they reach its tolerance. The grid removes
    those that a change of units leaves, so that the fit is the same in any units.
    """
    return (np.rint(block * 2**13) / 2**13).astype(np.float32)


def start(sample: np.ndarray, n_terms: int, rng: np.random.Generator) -> Layer:
    """Start from a few FastICA steps, with each source's terms spread over its quantiles."""
    unmixing = _rotation(sample, rng)
    levels = (np.arange(n_terms) + 0.5) / n_terms
    means = np.quantile(unmixing @ sample.T, levels, axis=1).T
    widths = np.clip(means.std(axis=1, keepdims=True), 10 * MIN_WIDTH, None)
    widths = 0.6 * widths * (1 + np.abs(ndtri(levels)))
    return Layer(unmixing, np.full(means.shape, 1 / n_terms), 0.6 * means, widths)


def _rotation(sample: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Take symmetric FastICA steps. Unlike scikit-learn's, they hold up on degenerate rows."""
    # Made of the rows, so that it turns with them whatever axes the whitening chose.
    rotation = _nearest_rotation(rng.standard_normal(sample.shape[::-1]) @ sample)
    for _ in range(_FASTICA_STEPS):
        responses = np.tanh(rotation.astype(sample.dtype) @ sample.T)
        slopes = 1 - np.square(responses).mean(axis=1, keepdims=True)
        rotation = _nearest_rotation(responses @ sample / len(sample) - slopes * rotation)
    return rotation


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def fit_layer(
    layer: Layer, rows: Rows, max_iter: int, tol: float, advance: Callable[[float], object]
) -> Run:
    """Improve `layer` until a step gains less than `tol`. The rows are `snapped`."""
    losses: list[float] = []

    def levelled_off() -> bool:
        return len(losses) > _WINDOW and losses[-_WINDOW - 1] - losses[-1] < _WINDOW * tol

    def after_step(intermediate_result: Any) -> None:
        advance(1)
        losses.append(intermediate_result.fun)
        if levelled_off():
            raise StopIteration

    while True:
        before = len(losses)
        layer, loss = _run_round(layer, rows, min(_ROUND, max_iter - before), after_step)
        converged = levelled_off() or len(losses) == before  # no step can be found in float32
        if converged or len(losses) == max_iter:
            return Run(layer, -loss, max(1, len(losses)), converged)


def _run_round(
    layer: Layer, rows: Rows, n_steps: int, callback: Callable[..., None]
) -> tuple[Layer, float]:
    """Run L-BFGS in units that suit the layer as it now stands."""
    n_sources, units = len(layer.unmixing), _natural_units(layer, len(rows))

    def scaled_objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(vector * units, n_sources, rows)
        return loss, gradient * units

    result = minimize(
        scaled_objective,
        pack(layer) / units,
        jac=True,
        method="L-BFGS-B",
        callback=callback,
        options={"maxiter": n_steps, "ftol": 0, "gtol": 0},
    )
    return unpack(result.x * units, n_sources), float(result.fun)


def _natural_units(layer: Layer, n_rows: int) -> np.ndarray:
    """Return the inverse root of each packed parameter's information, if terms did not overlap.

    A narrow term makes the objective many thousand times stiffer in some parameters than others.
    """
    shares = layer.weights + 5 / n_rows  # the prior's rows count too
    sharpness = shares / np.square(layer.widths)
    by_unmixing = np.repeat(sharpness.sum(axis=1), len(sharpness))
    return np.concatenate([by_unmixing, shares, sharpness, 2 * shares], axis=None) ** -0.5


def pack(layer: Layer) -> np.ndarray:
    """Return the layer as a vector of unconstrained numbers."""
    spans = np.clip(_spans(layer.widths), 1e-12, 1 - 1e-12)
    parts = layer.unmixing, np.log(layer.weights), layer.means, logit(spans)
    return np.concatenate(parts, axis=None)


def _spans(widths: np.ndarray) -> np.ndarray:
    return (widths - MIN_WIDTH) / (MAX_WIDTH - MIN_WIDTH)


def unpack(vector: np.ndarray, n_sources: int) -> Layer:
    matrix = vector[: n_sources**2].reshape(n_sources, n_sources)
    logits, means, width_logits = vector[n_sources**2 :].reshape(3, n_sources, -1)
    return Layer(
        matrix / np.linalg.norm(matrix, axis=1, keepdims=True),
        np.exp(np.maximum(log_softmax(logits, axis=1), -60)),
        means,
        MIN_WIDTH + (MAX_WIDTH - MIN_WIDTH) * expit(width_logits),
    )


def objective(vector: np.ndarray, n_sources: int, rows: Rows) -> tuple[float, np.ndarray]:
    """Return minus the log posterior per row, and its gradient."""
    unmixing, weights, _, widths = layer = unpack(vector, n_sources)
    total, slopes, (counts, first, second) = _sum_over_rows(layer, rows)
    log_prior, *prior_gradients = _log_prior(layer)

    by_unmixing = slopes + len(rows) * np.linalg.inv(unmixing).T
    by_unmixing -= unmixing * np.sum(by_unmixing * unmixing, axis=1, keepdims=True)
    lengths = np.linalg.norm(vector[: n_sources**2].reshape(unmixing.shape), axis=1, keepdims=True)
    by_logits = counts - len(rows) * weights + prior_gradients[0]
    by_means = first / widths + prior_gradients[1]
    by_log_widths = second - counts + prior_gradients[2]
    by_width_logits = by_log_widths * (1 - MIN_WIDTH / widths) * (1 - _spans(widths))
    parts = by_unmixing / lengths, by_logits, by_means, by_width_logits
    loss = -(total + log_prior) / len(rows) - np.linalg.slogdet(unmixing)[1]
    return float(loss), -np.concatenate(parts, axis=None) / len(rows)


def _sum_over_rows(layer: Layer, rows: Rows) -> tuple[float, np.ndarray, np.ndarray]:
    log_peaks = np.log(layer.weights / layer.widths) - LOG_ROOT_TWO_PI
    arrays = layer.unmixing, log_peaks, layer.means, 1 / layer.widths
    unmixing, *terms = (np.ascontiguousarray(array, np.float32) for array in arrays)
    total, slopes, moments = 0.0, np.zeros(unmixing.shape), np.zeros((3, *layer.means.shape))
    for block in rows:
        sources = unmixing @ block.T
        total += source_moments(sources, *terms, moments)
        slopes += sources @ block
    return total, slopes, moments


def _log_prior(layer: Layer) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Return the log prior and its gradients in the logits, the means and the log widths.

    It is worth a few rows. It stops a term from dying, from straying, or from closing in on a
    handful of rows that happen to lie together.
    """
    _, weights, means, widths = layer
    log_ratios = np.log(widths) - np.log(widths).mean(axis=1, keepdims=True)
    offsets = means / widths
    pulls = 4 * offsets / (1 + offsets**2)
    value = np.sum(3 * np.log(weights) - 2 * np.log1p(offsets**2) - 3 * log_ratios**2)
    by_logits = 3 * (1 - weights.shape[1] * weights)
    return value, by_logits, -pulls / widths, pulls * offsets - 6 * log_ratios
