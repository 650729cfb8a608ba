"""What a density model that sums out gaps can say of them."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import Tags

from skdbn._estimator.base import DensityModel
from skdbn._estimator.cells import is_frame
from skdbn._estimator.filling import Filling
from skdbn._estimator.parameters import RandomState, check_integer, make_rng
from skdbn._runtime.blocks import dense
from skdbn._runtime.gaps import has_gaps
from skdbn._runtime.limits import check_fits_in_memory, check_job_fits

# The numbers of some rows that have gaps, and an answer for each
Answers: TypeAlias = Iterator[tuple[np.ndarray, np.ndarray]]

_BYTES_PER_CELL = 10  # a value, and whether it is a gap


class ImputingModel(DensityModel):
    """A density model that takes rows with gaps."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _read(self, X: Any) -> Any:
        """Return checked rows of numbers and codes, with NaN in each gap."""

    @abstractmethod
    def _conditional_means(self, rows: Any) -> Answers:
        """Yield rows whose gaps hold their means, or their likeliest codes."""

    @abstractmethod
    def _conditional_draws(self, rows: Any, n_draws: int, rng: np.random.Generator) -> Answers:
        """Yield draws of shape (rows, draws, features)."""

    def _alphabets(self) -> list[list[Any] | None]:
        """Return each column's labels; None for one of numbers."""
        return [None] * self.n_features_in_

    def _is_binary(self) -> bool:
        return False

    def impute(self, X: Any) -> Any:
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
        rows = self._read(X)
        completed = self._completed_rows(rows, 1, self._mean_answers(rows))
        return self._filling(X, rows, completed).of(X)

    def _mean_answers(self, rows: Any) -> Answers:
        for index, means in self._conditional_means(rows) if has_gaps(rows) else ():
            yield index, means[:, None]

    def sample_missing(self, X: Any, n_samples: int = 1, random_state: RandomState = None) -> Any:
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
        rows = self._read(X)
        check_integer("n_samples", n_samples, 1)
        n_samples = int(n_samples)
        n_rows = rows.shape[0]
        n_features = self.n_features_in_
        if n_samples > 1:
            what = f"{n_samples:,} completions"
            check_fits_in_memory(n_samples * n_rows * n_features, what, "Use several calls.")
        rng = make_rng(random_state)
        draws = self._conditional_draws(rows, n_samples, rng) if has_gaps(rows) else iter(())
        filled = self._filling(X, rows, self._completed_rows(rows, n_samples, draws)).of(X)
        if is_frame(filled):
            return [filled.iloc[k * n_rows : (k + 1) * n_rows].copy() for k in range(n_samples)]
        return filled.reshape(n_samples, n_rows, n_features)

    def _completed_rows(self, rows: Any, n_copies: int, answers: Answers) -> np.ndarray:
        """Return copies of checked rows, with the answers in their gaps."""
        n_bytes = _BYTES_PER_CELL * n_copies * rows.shape[0] * rows.shape[1]
        check_job_fits(n_bytes, f"Filling {rows.shape[0]:,} rows", "Use several calls.")
        values = np.empty((n_copies, *rows.shape), "f4" if rows.dtype == np.float32 else "f8")
        values[:] = dense(rows, None)
        for index, part in answers:
            given = values[:, index]
            values[:, index] = np.where(np.isnan(given), part.swapaxes(0, 1), given)
        return values

    def _filling(self, X: Any, rows: Any, completed: np.ndarray) -> Filling:
        return Filling(completed, rows, self._alphabets(), self._is_binary())
