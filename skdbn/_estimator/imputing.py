"""Methods of every estimator whose `Model` sums out gaps: fill them, or give their chances."""

from typing import Any

import numpy as np
from scipy.special import softmax

from skdbn._data.column_types import place_of
from skdbn._data.discrete import discrete_values
from skdbn._data.frames import column_names, floats_like, split_rows
from skdbn._estimator.base import Model, model_of
from skdbn._estimator.parameters import RandomState, check_integer, make_rng
from skdbn._inference.results import LikelihoodEstimate
from skdbn._inference.scores import warn_if_unreliable
from skdbn._runtime.blocks import dense, map_rows
from skdbn._runtime.gaps import Answers, has_gaps
from skdbn._runtime.limits import check_fits_in_memory, check_job_fits

_BYTES_PER_CELL = 10  # a value, and whether it is a gap


def impute(self: Any, X: Any) -> Any:
    """Fill each gap with its mean, or its likeliest label, given the row's other cells.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Rows. A gap is NaN, None, `pandas.NA` or a masked cell.

    Returns
    -------
    ndarray or DataFrame of shape (n_samples, n_features)
        A copy, with the observed cells unchanged. A frame keeps its index, columns and types,
        except that integers modelled as real become float. A binary model gives the
        probability of a 1, or the likelier bit in a frame's boolean or integer column.

    Warns
    -----
    LikelihoodWarning
        If the sum over the gaps is estimated, and that estimate is not reliable.

    Examples
    --------
    >>> import numpy as np
    >>> from skdbn import MoG
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    >>> model = MoG().fit(np.column_stack([x, 2 * x + noise]))
    >>> model.impute([[2, np.nan]]).round().tolist()
    [[2.0, 4.0]]
    """
    model = model_of(self)
    values = model.read(X).values
    return model.fill(X, values, with_means(model, values), are_draws=False)


def sample_missing(self: Any, X: Any, n_samples: int = 1, random_state: RandomState = None) -> Any:
    """Draw each row's gaps together, given its other cells.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Rows. A gap is NaN, None, `pandas.NA` or a masked cell.
    n_samples : int, default=1
        Number of completions of `X`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draws. With None each call gives new ones.

    Returns
    -------
    ndarray of shape (n_samples, n_rows, n_features), or list of DataFrame
        Copies of `X`, as `impute` returns them. Frames if `X` is one.

    Warns
    -----
    LikelihoodWarning
        If the sum over the gaps is estimated, and that estimate is not reliable.
    """
    model = model_of(self)
    values = model.read(X).values
    check_integer("n_samples", n_samples, 1)
    n_samples = int(n_samples)
    if n_samples > 1:
        what = f"{n_samples:,} completions"
        size = n_samples * values.shape[0] * self.n_features_in_
        check_fits_in_memory(size, what, "Use several calls.")
    completed = with_draws(model, values, n_samples, make_rng(random_state))
    return split_rows(model.fill(X, values, completed, are_draws=True), n_samples)


def column_proba(self: Any, X: Any, column: Any) -> Any:
    """Return the chances of a discrete column's values, given each row's other observed cells.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Rows, which may have gaps. What they hold in this column makes no difference.
    column : str or int
        The column's name or number. It holds labels or bits, or a table model has found its
        numbers on at most 1,000 steps.

    Returns
    -------
    ndarray or DataFrame of shape (n_samples, n_values)
        A frame with a column for each value, if `X` is one. The values are sorted: the known
        labels, or each step from the least to the greatest number seen. Each row sums to 1.

    Warns
    -----
    LikelihoodWarning
        If the sum over other gaps is estimated, and that estimate is not reliable.

    Examples
    --------
    >>> from skdbn import LatentClassModel
    >>> X = [["cat", "purrs"]] * 90 + [["dog", "barks"]] * 60 + [["dog", "purrs"]] * 10
    >>> model = LatentClassModel(2, random_state=0).fit(X)
    >>> model.column_proba([[None, "purrs"]], 0).round(1).tolist()
    [[0.9, 0.1]]
    """
    model = model_of(self)
    names = column_names(X) or list(getattr(self, "feature_names_in_", ()))
    place = place_of(column, self.n_features_in_, names, "column")
    values = model.read(X).values
    inner, place = model.reader_of(place)
    labels, codes = discrete_values(inner.record.schema, place, column)
    check_fits_in_memory(values.shape[0] * len(codes), "The chances", "Use several calls.")
    doubted: list[LikelihoodEstimate] = []

    def chances(block: np.ndarray) -> np.ndarray:
        rows = block.repeat(len(codes), axis=0)
        rows[:, place] = np.tile(codes, len(block))
        estimate = inner.relative_likelihood(rows)
        if not (estimate.reliable or doubted):
            doubted.append(estimate)
        scores = estimate.per_sample + inner.record.schema.log_shares(rows)
        return softmax(scores.reshape(len(block), -1), axis=1)

    result = map_rows(chances, values, len(codes) * values.shape[1])
    for estimate in doubted:
        warn_if_unreliable(estimate)
    return floats_like(X, result, labels)


def with_means(model: Model, values: Any) -> np.ndarray:
    """Return the rows with means in their gaps, of shape (1, rows, features)."""
    answers = model.conditional_means(values) if has_gaps(values) else iter(())
    return _completed_copies(
        model, values, 1, ((index, means[:, None]) for index, means in answers), None
    )


def with_draws(model: Model, values: Any, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return the rows with draws in their gaps, of shape (draws, rows, features)."""
    answers = model.conditional_draws(values, n_draws, rng) if has_gaps(values) else iter(())
    return _completed_copies(model, values, n_draws, answers, rng)


def _completed_copies(
    model: Model, rows: Any, n_copies: int, answers: Answers, rng: np.random.Generator | None
) -> np.ndarray:
    """Return copies of checked rows, with the answers in their gaps."""
    n_bytes = _BYTES_PER_CELL * n_copies * rows.shape[0] * rows.shape[1]
    check_job_fits(n_bytes, f"Filling {rows.shape[0]:,} rows", "Use several calls.")
    values = np.empty((n_copies, *rows.shape), "f4" if rows.dtype == np.float32 else "f8")
    values[:] = dense(rows, None)
    is_gap = np.isnan(values).reshape(-1, rows.shape[1])
    for index, part in answers:
        given = values[:, index]
        values[:, index] = np.where(np.isnan(given), part.swapaxes(0, 1), given)
    return model.recorded(values.reshape(is_gap.shape), rng, is_gap).reshape(values.shape)
