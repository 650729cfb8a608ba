"""A mixture for numbers and labels, fitted by EM to all but its least likely rows.

In each component the numbers are jointly Gaussian, and each label is independent of the rest. The
trimming is that of Neykov et al. (2007). Rows hold standardised numbers and labels' codes, with NaN
in each gap. A code past the last stands for any unseen label.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from skdbn._mixtures.em import EMPTY_COUNT, PSEUDOCOUNT, are_crowded, with_ones
from skdbn._mixtures.gaussian import Gaussians, centred, weighted_moments
from skdbn._mixtures.sliced import SlicedGaussians
from skdbn._runtime.records import Record
from skdbn._units.slices import Slices

_EM_STEPS = 10
_PRIOR_ROWS_PER_COLUMN = 0.1  # with the pooled covariance, in each component
_LABEL_PRIOR_ROWS = 0.2  # with the overall frequencies


@dataclass(frozen=True, eq=False)
class TrimmedMixture(Record):
    is_label: np.ndarray  # (columns,)
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, numeric columns)
    axes: np.ndarray  # of the covariances, as in `Gaussians`
    variances: np.ndarray
    log_tables: list[np.ndarray]  # (components, labels + 1) for each other column

    @cached_property
    def _gaussians(self) -> Gaussians:
        return Gaussians(self.weights, self.means, self.axes, self.variances, True, 0.0)

    def log_joint(self, rows: np.ndarray) -> np.ndarray:
        """Return log p(component, observed cells), of shape (components, rows)."""
        log_joint = self._log_labels(rows).sum(axis=2)
        if self.is_label.all():
            return log_joint + np.log(self.weights)[:, None]
        numbers = rows[:, ~self.is_label]
        is_holed = np.isnan(numbers).any(axis=1)
        if not is_holed.all():
            log_joint[:, ~is_holed] += self._gaussians.log_joint(numbers[~is_holed])
        if is_holed.any():
            log_joint[:, is_holed] += self._gaussians.log_joint(Slices.of_gaps(numbers[is_holed]))
        return log_joint

    def _log_labels(self, rows: np.ndarray) -> np.ndarray:
        terms = np.zeros((len(self.weights), len(rows), len(self.log_tables)))
        for k, (table, codes) in enumerate(
            zip(self.log_tables, rows.T[self.is_label], strict=True)
        ):
            is_seen = ~np.isnan(codes)
            terms[:, is_seen, k] = table[:, codes[is_seen].astype(np.intp)]
        return terms

    def log_conditionals(self, rows: np.ndarray) -> np.ndarray:
        """Return each cell's log density given the row's other observed cells; NaN in a gap."""
        terms = np.zeros((len(self.weights), *rows.shape))  # the same, given each component too
        terms[..., self.is_label] = self._log_labels(rows)
        if not self.is_label.all():
            terms[..., ~self.is_label] = self._log_numbers(rows[:, ~self.is_label])
        log_joint = self.log_joint(rows)[..., None]
        result = logsumexp(log_joint, axis=0) - logsumexp(log_joint - terms, axis=0)
        return np.where(np.isnan(rows), np.nan, result)

    def _log_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """Summing the gaps out leaves the Schur complement as the precision of the other cells."""
        slices = Slices.of_gaps(numbers)
        sliced = self._gaussians.on(slices)
        precisions = self.axes / self.variances[:, None] @ self.axes.swapaxes(1, 2)
        pulls = (sliced.means - self.means[:, None]) @ precisions
        to_gaps = precisions[:, None] @ slices.basis  # (components, rows, columns, gaps)
        own = precisions.diagonal(axis1=1, axis2=2)[:, None]
        own = own - np.sum(to_gaps @ sliced.covariances * to_gaps, axis=3)
        own = np.where(np.isnan(numbers), 1, own)
        return (np.log(own / (2 * np.pi)) - np.square(pulls) / own) / 2


def fit_trimmed(
    rows: np.ndarray,
    n_labels: np.ndarray,
    floors: np.ndarray,
    n_components: int,
    trimmed_share: float,
    rng: np.random.Generator,
) -> TrimmedMixture:
    """Fit from random centres. `floors` are added to the numeric columns' variances."""
    is_label = n_labels > 0
    numbers, codes = rows[:, ~is_label], rows[:, is_label]
    points = np.nan_to_num(numbers)
    centres = rng.choice(len(rows), n_components, replace=False)
    distances = np.square(points[centres, None] - points).sum(axis=2)
    distances += 2 * (codes[centres, None] != codes).sum(axis=2)
    posterior = 1.0 * (distances.argmin(axis=0) == np.arange(n_components)[:, None])
    scores = -np.square(points).sum(axis=1)
    is_holed = np.isnan(numbers).any(axis=1)
    slices = Slices.of_gaps(numbers[is_holed]) if is_holed.any() else None
    is_plain = np.ones(len(rows), bool)  # at first a gap is 0; then it has its expected moments
    n_seen = np.maximum(np.isfinite(rows).sum(axis=1), 1)
    sliced: SlicedGaussians | None = None

    for _ in range(_EM_STEPS):
        posterior *= scores >= np.quantile(scores, trimmed_share)
        moments = weighted_moments(with_ones(points, np.float64), posterior * is_plain)
        if sliced:
            moments += sliced.moments(posterior[:, is_holed], posterior[:, is_holed])
        sizes = moments[:, -1, -1]  # one below the trimmed share might be all outliers
        is_kept = are_crowded(sizes) & (sizes >= min(trimmed_share * len(rows), sizes.max()))
        posterior = posterior[is_kept]
        counts, means, scatter = centred(moments[is_kept], True)
        variances, axes = np.linalg.eigh(_covariances(counts, scatter) + np.diag(floors))
        pairs = zip(codes.T, n_labels[is_label], strict=True)
        tables = [_log_table(column, size, posterior) for column, size in pairs]
        mixture = TrimmedMixture(is_label, counts / counts.sum(), means, axes, variances, tables)

        log_joint = mixture.log_joint(rows)
        scores = logsumexp(log_joint, axis=0)
        posterior = np.exp(log_joint - scores)
        if slices:
            sliced = SlicedGaussians(means, axes / np.sqrt(variances)[:, None], slices)
            is_plain = ~is_holed
        # Each cell costs about the same, so a row would gain by every gap.
        scores -= np.median(scores / n_seen) * n_seen
    return mixture


def _covariances(counts: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """Draw each towards the pooled one, and that towards its diagonal if the rows are few."""
    width = scatter.shape[1]
    pooled = np.tensordot(counts / counts.sum(), scatter, 1)
    pooled += min(1, width / counts.sum()) ** 2 * (np.diag(pooled.diagonal()) - pooled)
    n_prior = _PRIOR_ROWS_PER_COLUMN * width + EMPTY_COUNT
    return scatter + (n_prior / (n_prior + counts))[:, None, None] * (pooled - scatter)


def _log_table(codes: np.ndarray, n_labels: int, posterior: np.ndarray) -> np.ndarray:
    is_seen = ~np.isnan(codes)
    known = codes[is_seen].astype(np.intp)
    counts = np.array([np.bincount(known, own, n_labels + 1) for own in posterior[:, is_seen]])
    overall = counts.sum(axis=0) + PSEUDOCOUNT
    counts = counts + _LABEL_PRIOR_ROWS * overall / overall.sum()
    return np.log(counts / counts.sum(axis=1, keepdims=True))
