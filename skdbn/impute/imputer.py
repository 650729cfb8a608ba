"""A scikit-learn imputer around a density model."""

from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils import Tags

from skdbn._data.checks import feature_names, named_columns, read_table
from skdbn._data.columns import Column
from skdbn._data.frames import side_by_side, split_columns, take_columns, unframed, with_constants
from skdbn._data.readable import can_model
from skdbn._data.weights import check_weights, drops_weightless_rows
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import SavedEstimator, all_or_nothing, model_of, record_of
from skdbn._estimator.draw import seeded_clone
from skdbn._estimator.floors import ignoring_variance_floor
from skdbn._estimator.parameters import RandomState, check_option, make_rng
from skdbn._estimator.wrappers import unwrap
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import dense
from skdbn._runtime.warn import warn
from skdbn.impute._columns import (
    ImputerRecord,
    checked_limits,
    constant_of,
    holds_numbers,
    parsed,
    with_marker_as_gap,
    within,
)
from skdbn.impute._migrate import migrate_imputer
from skdbn.impute._stacking import fit_blend
from skdbn.model_selection._layout import takes_gaps


class DensityImputer(OneToOneFeatureMixin, TransformerMixin, SavedEstimator):
    """Fill gaps from a density model, which is fitted to the observed cells.

    It stands where scikit-learn's `IterativeImputer` or `KNNImputer` does. Columns need no scaling,
    and may hold text. Gaps are assumed to be missing at random.

    Parameters
    ----------
    estimator : "auto" or estimator, default="auto"
        Any density model of skdbn but `ICA`, alone, frozen or inside a search. "auto" fits an RBM,
        latent class models and mixtures of Gaussians. It hides some cells from them, and averages
        their answers with the weights that restore each column best. Its fills keep to a column's
        range, unless an exact sum of other columns says otherwise, and always to its sign.
        Constant columns keep their constant. Identifiers, free text, dates written as text and
        columns of over 2,000 labels pass through as they are.
    sample_posterior : bool, default=False
        Fill with a draw given the row's other cells, and not with the mean or the likeliest label.
        Each call of `transform` draws anew, which serves multiple imputation.
    missing_values : scalar, default=np.nan
        A value that marks gaps, beside NaN, None, `pandas.NA` and masked cells. A number is
        matched as each column's type rounds it, so -999.9 is found among float32 values too.
    min_value, max_value : float or array-like of shape (n_features,), default=-inf, inf
        Limits to which filled numbers are clipped.
    add_indicator : bool, default=False
        Append a column of 0 and 1 for each feature that had gaps in `fit`.
    keep_empty_features : bool, default=False
        Keep the features of which `fit` observed nothing, and fill their gaps with 0. Otherwise
        they are dropped, with a warning.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draws, and the model if it has no seed of its own.

    Attributes
    ----------
    estimator_ : estimator
        The model, fitted to the features that are not empty. Under "auto" it is the `MixedRBM`
        among the models, and lacks the features that are constant or pass through.
    indicator_ : sklearn.impute.MissingIndicator or None
        Its `features_` are those that get an indicator. None without `add_indicator`.
    n_features_in_ : int
        Number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had any.

    Examples
    --------
    >>> from skdbn import DensityImputer
    >>> X = [["cat", 3 + k / 50] for k in range(100)] + [["dog", 15 + k / 10] for k in range(100)]
    >>> imputer = DensityImputer(random_state=0).fit(X)
    >>> (pet, _), (_, mass) = imputer.transform([[None, 19.0], ["cat", None]])
    >>> pet, round(mass)
    ('dog', 4)
    """

    record_: ImputerRecord

    estimator_ = fitted("estimator")
    indicator_ = fitted("indicator")

    def __init__(
        self,
        estimator: Any = "auto",
        *,
        sample_posterior: bool = False,
        missing_values: Any = np.nan,
        min_value: Any = -np.inf,
        max_value: Any = np.inf,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @all_or_nothing
    @drops_weightless_rows
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "DensityImputer":
        """Fit the model to the observed cells.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with gaps.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            How many copies each row counts as.

        Returns
        -------
        self
        """
        for name in ("sample_posterior", "add_indicator", "keep_empty_features"):
            check_option(name, getattr(self, name), [True, False])
        rng = make_rng(self.random_state)
        X = with_marker_as_gap(unframed(read_table(self, X, reset=True)), self.missing_values)
        reads_text = isinstance(self.missing_values, str)
        is_numeric = np.array(
            [
                holds_numbers(c, reads_text=reads_text) and not c.gaps().all()
                for c in split_columns(X)
            ]
        )
        X, is_gap = parsed(X, is_numeric)
        columns = split_columns(X)
        is_known: Any = ~is_gap.all(axis=0) | unwrap(self.estimator).is_frozen
        if not is_known.any():
            raise ValueError("X holds nothing but gaps, so there is nothing to learn.")

        limits = checked_limits(self.min_value, self.max_value, len(columns))
        blend = None
        is_modelled, constants = is_known, np.zeros(len(columns))
        if isinstance(self.estimator, str) and self.estimator == "auto":
            is_modelled, constants = _roles(columns, is_known)
            weight = check_weights(sample_weight, len(is_gap))
            blend = fit_blend(_only(X, is_modelled), weight, rng) if is_modelled.any() else None
            model = blend and blend.teams[0].of_cells[0]
        else:
            model = self._fitted_model(_only(X, is_modelled), sample_weight, rng)

        indicator = MissingIndicator(missing_values=1, error_on_new=False)
        self.record_ = ImputerRecord(
            estimator=model,
            indicator=indicator.fit(is_gap.view(np.uint8)) if self.add_indicator else None,
            is_numeric=is_numeric,
            is_modelled=is_modelled,
            is_kept=is_known | self.keep_empty_features,
            constants=constants,
            has_labels=any(column.kind not in "biuf" for column in compress(columns, is_known)),
            blend=blend,
            limits=limits,
            seed=int(rng.integers(2**62)),
        )
        return self

    def _fitted_model(self, X: Any, sample_weight: Any, rng: np.random.Generator) -> Any:
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "fit"):
            raise TypeError(f"estimator must be 'auto' or a density model; got {self.estimator!r}.")
        if not takes_gaps(self.estimator):
            raise _cannot_fill(self.estimator)
        model = seeded_clone(self.estimator, rng)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        with ignoring_variance_floor():
            model = model.fit(X, None, **weights)
        inner = unwrap(model)
        if inner.steps or not hasattr(inner.model, "sample_missing"):
            raise _cannot_fill(self.estimator)
        return model

    def transform(self, X: Any) -> Any:
        """Fill the gaps, and leave the observed cells as they are.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with gaps, in any columns.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features_out)
            An array, unless `set_output` asks for a frame. A frame also stays one if `fit` saw
            columns of text or categories.
        """
        record = record_of(self)
        X = with_marker_as_gap(unframed(read_table(self, X, reset=False)), self.missing_values)
        X, is_gap = parsed(X, record.is_numeric)
        if not record.is_kept.all():
            empty = named_columns(feature_names(self)[~record.is_kept])
            warn(f"Skipping features without any observed values in fit: {empty}.")
        is_passed = np.isnan(record.constants)
        if (is_left := is_passed & is_gap.any(axis=0)).any():
            warn(
                f"Gaps are left in {named_columns(feature_names(self)[is_left])}, whose labels are "
                "too many to model, or are dates written as text. Drop or convert such columns."
            )
        filled = _only(X, record.is_modelled)
        if record.is_modelled.any():
            filled = self._filled(filled)
        if record.limits is not None:
            own = record.is_modelled
            filled = within(filled, is_gap[:, own], record.limits[:, own])
        is_fixed = record.is_kept & ~record.is_modelled & ~is_passed
        fixed = with_constants(_only(X, is_fixed), is_gap[:, is_fixed], record.constants[is_fixed])
        parts = record.is_modelled, is_fixed, is_passed
        order = np.argsort(np.concatenate([*map(np.flatnonzero, parts)]))
        flags = is_gap[:, self.indicator_.features_ if self.indicator_ else []]
        return side_by_side(
            [filled, fixed, _only(X, is_passed)],
            order,
            flags,
            self.get_feature_names_out(),
            has_labels=record.has_labels,
        )

    def _filled(self, X: Any) -> Any:
        record = self.record_
        seed = None
        if self.sample_posterior:
            record.n_draws[0] += 1
            seed = record.seed + record.n_draws[0]
        if not record.blend:
            model = unwrap(record.estimator).model
            return model.impute(X) if seed is None else model.sample_missing(X, 1, seed)[0]
        reader = model_of(record.estimator)
        values = reader.read(X).values
        with single_threaded_blas():
            if seed is None:
                completed = record.blend.means(dense(values))
            else:
                completed = record.blend.draws(dense(values), make_rng(seed))
        filled = reader.fill(X, values, completed[None], are_draws=seed is not None)
        is_single = isinstance(X, np.ndarray) and X.dtype == np.float32
        return filled.astype(np.float32) if is_single else filled

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the kept features, and then those of any indicators.

        Parameters
        ----------
        input_features : array-like of shape (n_features,), optional
            Names of the input features, if `X` had none.

        Returns
        -------
        ndarray of shape (n_features_out,)
            Strings, as objects.
        """
        names = super().get_feature_names_out(input_features)
        flags = self.indicator_.get_feature_names_out(names) if self.indicator_ else names[:0]
        return np.concatenate([names[self.record_.is_kept], flags])

    def _migrate(self, old: dict[str, Any], version: int) -> None:
        migrate_imputer(old)


def _roles(columns: list[Column], is_known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which columns to model, and the constants of the others: NaN if they pass through."""
    constants = np.array([constant_of(column) for column in columns])
    is_passed = is_known & ~np.array([can_model(column) for column in columns])
    is_modelled = is_known & np.isnan(constants) & ~is_passed
    return is_modelled, np.where(is_passed, np.nan, np.nan_to_num(constants))


def _cannot_fill(estimator: Any) -> TypeError:
    return TypeError(
        f"estimator cannot fill gaps: got {estimator!r}. Use a density model such as MoG or "
        "MixedRBM, and put any transformer inside a TransformedDensity."
    )


def _only(X: Any, is_chosen: Any) -> Any:
    return X if is_chosen.all() else take_columns(X, is_chosen)
