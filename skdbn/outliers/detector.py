"""A scikit-learn outlier detector around density models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from skdbn._data.checks import read_table
from skdbn._data.frames import floats_like, unframed
from skdbn._data.readable import ReadableColumns
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import SavedEstimator, all_or_nothing, record_of
from skdbn._estimator.parameters import RandomState, check_number, make_rng, unless_auto
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.records import Record
from skdbn.model_selection._layout import takes_gaps
from skdbn.outliers._ensemble import Ensemble, fit_ensemble
from skdbn.outliers._single import SingleModel, fit_single

_TRIMMED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class _DetectorRecord(Record):
    schema: ReadableColumns | None  # if the model takes codes, and not the user's table
    model: Ensemble | SingleModel
    offset: float

    @property
    def estimator(self) -> Any:
        return self.model.estimator if isinstance(self.model, SingleModel) else None


class DensityOutlierDetector(OutlierMixin, SavedEstimator):
    """Find the rows that a density model finds unlikely, and the cells that make them so.

    It stands where scikit-learn's `IsolationForest` does. The training rows may hold outliers.
    Columns need no scaling, and may hold text, dates and gaps. A gap is not odd in itself.

    Parameters
    ----------
    estimator : "auto" or estimator, default="auto"
        "auto" averages 20 mixtures, from coarse to fine. Each is fitted to a sample of the rows,
        less those that it finds least likely. It skips identifiers, free text and empty columns.
        Any density model may stand in its place, also scikit-learn's. Unless frozen, that is
        fitted to each half of the rows to judge the other, and then without the least likely
        rows: the share `contamination`, or else 5%.
    contamination : "auto" or float, default="auto"
        The share of the training rows that `predict` marks, in (0, 0.5]. "auto" marks those whose
        score is far out: over six times as far below the median as the lower quartile is, where
        each training row is scored by models that did not see it.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the samples of rows, and the model if it has no seed of its own.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier.
    estimator_ : estimator or None
        The fitted model, unless `estimator` is "auto".
    n_features_in_ : int
        Number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> from skdbn import DensityOutlierDetector
    >>> X = [["cat", 3 + k / 50, 25 + k % 7] for k in range(100)]
    >>> X += [["dog", 15 + k / 10, 50 + k % 9] for k in range(100)]
    >>> detector = DensityOutlierDetector(random_state=0).fit(X)
    >>> rows = [["cat", 4.0, 27], ["cat", 20.0, 27]]
    >>> detector.predict(rows).tolist()
    [1, -1]
    >>> int(detector.score_cells(rows)[1].argmin())
    1
    """

    record_: _DetectorRecord

    offset_ = fitted("offset")
    estimator_ = fitted("estimator", editable=False)

    def __init__(
        self,
        estimator: Any = "auto",
        *,
        contamination: float | str = "auto",
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(self.estimator, str) or takes_gaps(self.estimator)
        return tags

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> "DensityOutlierDetector":
        """Learn what the rows are usually like.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, of which a few may be outliers.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        check_number("contamination", self.contamination, above=True, also=["auto"])
        share = unless_auto(self.contamination, None)
        if share and share > 0.5:
            raise ValueError(f"contamination must be 'auto' or at most 0.5; got {share!r}.")
        rng = make_rng(self.random_state)
        if isinstance(self.estimator, str) and self.estimator == "auto":
            schema, batch = ReadableColumns.learn(self, X)
            with single_threaded_blas():
                self.record_ = _DetectorRecord(
                    schema, *fit_ensemble(batch.values, schema.n_labels, rng)
                )
        elif isinstance(self.estimator, type) or not hasattr(self.estimator, "fit"):
            raise TypeError(f"estimator must be 'auto' or a density model; got {self.estimator!r}.")
        else:
            table = unframed(read_table(self, X, reset=True))
            found = fit_single(self.estimator, table, share or _TRIMMED_SHARE, rng)
            self.record_ = _DetectorRecord(None, *found)
        if share:
            self.offset_ = float(np.quantile(self.score_samples(X), share))
        return self

    def _read(self, X: Any) -> Any:
        schema = record_of(self).schema
        return (
            schema.encode(self, X).values if schema else unframed(read_table(self, X, reset=False))
        )

    def score_samples(self, X: Any) -> np.ndarray:
        """Return how usual each row is.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Lower is odder. Under "auto" it is near 0 for a usual row, and falls by about the nats
            by which a row is less likely, drawn in as by a logarithm far out. Otherwise it is the
            model's log-likelihood. A gap counts as a typical cell of its column.
        """
        rows = self._read(X)
        with single_threaded_blas():
            return self.record_.model.scores(rows)

    def score_cells(self, X: Any) -> Any:
        """Return how usual each cell is, given the rest of its row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            The nats by which the cell is likelier than a typical one of its column, so units do
            not matter. Lower is odder: -4.5 is a number three deviations from where it is
            expected. Under "auto", a row's other cells are judged without any that are below -8.
            A gap, or a cell of a skipped column, has 0. A frame if `X` is one.
        """
        rows, schema = self._read(X), self.record_.schema
        cells = np.zeros((len(rows), self.n_features_in_))
        with single_threaded_blas():
            cells[:, schema.places if schema else slice(None)] = self.record_.model.cell_scores(
                rows
            )
        return floats_like(X, np.where(np.isnan(cells), 0, cells))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less `offset_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Negative for an outlier.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Tell which rows are outliers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for any other row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)
