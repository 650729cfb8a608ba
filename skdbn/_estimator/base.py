"""Base classes of the estimators.

An estimator holds its arguments and, once fitted, one `record_`. The record and the arguments make
a `Model`, a plain object that does the work.
"""

import pkgutil
from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from functools import wraps
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from skdbn._data.schema import Batch
from skdbn._data.weights import Method, drops_weightless_rows, weighted_mean
from skdbn._estimator.parameters import RandomState, check_integer, make_rng
from skdbn._inference.results import LikelihoodEstimate
from skdbn._runtime.gaps import Answers
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._runtime.records import Record

FORMAT_VERSION = 3


def all_or_nothing(fit: Method) -> Method:
    """Restore the estimator if `fit` fails or is interrupted.

    The snapshot is shallow, so `fit` must rebind attributes and never change one in place.
    """

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


class SavedEstimator(BaseEstimator):
    """An estimator that holds its arguments and, once fitted, one `record_` of what it learned.

    Beside those, scikit-learn keeps the number and the names of the columns on it. To change a
    record's fields, raise `FORMAT_VERSION` and migrate in `_migrate`.
    """

    record_: Any

    def _keep_arguments(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments as they are, which is all that scikit-learn allows."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Name the class as users import it, which keeps the file layout out of saved models."""
        package, _, rest = type(self).__module__.partition(".")
        if package != "skdbn":
            return super().__reduce_ex__(protocol)
        module = "skdbn.images" if rest.startswith("images") else "skdbn"
        return _blank_estimator, (f"{module}:{type(self).__name__}",), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "format_version": FORMAT_VERSION}
        if "record_" in state:
            state["record_"] = self.record_.to_plain()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this skdbn reads "
                f"formats up to {FORMAT_VERSION}. Upgrade skdbn."
            )
        if version < FORMAT_VERSION:
            self._migrate(state, version)
        elif "record_" in state:
            state["record_"] = Record.from_plain(state["record_"])
        self.__dict__.update(state)

    def _migrate(self, old: dict[str, Any], version: int) -> None:
        """Turn the state of an earlier format, fitted or not, into today's attributes, in place."""


def _blank_estimator(name: str) -> Any:
    """Begin to open a saved model. Files name this function, as `skdbn._blank_estimator`."""
    return object.__new__(pkgutil.resolve_name(name))


_blank_estimator.__module__ = "skdbn"


def record_of(estimator: Any) -> Any:
    """Return what an estimator has learned, or refuse one that is not fitted."""
    check_is_fitted(estimator, "record_")
    return estimator.record_


@dataclass(frozen=True, eq=False)
class Model(metaclass=ABCMeta):
    """A fitted density that sums out gaps. It lasts for one call, so edits are never missed.

    Its methods take and give `values`: a `Batch`'s rows of numbers and codes, with NaN in each gap.
    """

    record: Any
    options: Any  # the estimator, for its public arguments

    def read(self, X: Any, *, scoring: bool = False) -> Batch:
        return self.record.schema.encode(self.options, X, scoring=scoring)

    def recorded(
        self, values: np.ndarray, rng: np.random.Generator | None, is_filled: Any
    ) -> np.ndarray:
        """As `Schema.recorded`."""
        return self.record.schema.recorded(values, rng, is_filled)

    def fill(self, X: Any, values: Any, completed: np.ndarray, *, are_draws: bool) -> Any:
        """As `Schema.fill`."""
        return self.record.schema.fill(X, values, completed)

    def reader_of(self, column: int) -> tuple["Model", int]:
        """Return the model whose schema describes this column, and its place there."""
        return self, column

    @abstractmethod
    def relative_likelihood(self, values: np.ndarray) -> LikelihoodEstimate:
        """Score rows that each have an observed cell, but for a constant and their `log_share`."""

    @abstractmethod
    def conditional_means(self, values: Any) -> Answers:
        """Yield the rows that have gaps, with their means or their likeliest codes there."""

    @abstractmethod
    def conditional_draws(self, values: Any, n_draws: int, rng: np.random.Generator) -> Answers:
        """Yield draws of those rows, of shape (rows, draws, features)."""


def model_of(estimator: Any) -> Any:
    """Return the `Model` of a fitted estimator."""
    return record_of(estimator).model(estimator)


class DensityModel(DensityMixin, SavedEstimator, metaclass=ABCMeta):
    """A model with a normalised log-likelihood, which can be sampled."""

    n_features_in_: int

    @abstractmethod
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row, in nats."""

    @abstractmethod
    def _sample(self, n_samples: int, rng: np.random.Generator) -> Any: ...

    @drops_weightless_rows
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to score.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            How many copies each row counts as. A row of weight 0 is not read.

        Returns
        -------
        float
            Nats per row, normalised, in the units of `X`. Higher is better.
        """
        return self._mean_score(X, sample_weight)

    def _mean_score(self, X: Any, weight: np.ndarray | None) -> float:
        return weighted_mean(self.score_samples(X), weight)

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> Any:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draw. With None each call gives new rows.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            Rows in the units of the training data. A table model that was fitted on a frame gives
            that kind of frame, with the same columns and types.
        """
        check_is_fitted(self)
        check_integer("n_samples", n_samples, 1)
        size = int(n_samples) * self.n_features_in_
        check_fits_in_memory(size, f"{n_samples:,} samples", "Draw them in several calls.")
        return self._sample(int(n_samples), make_rng(random_state))
