"""A density in the original units, from a model of transformed data."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from skdbn._data.checks import (
    as_table,
    check_each_column_is_observed,
    feature_names,
    unchecked_names,
)
from skdbn._data.frames import take_rows, with_names
from skdbn._data.steps import column_steps
from skdbn._data.weights import counted_rows
from skdbn._estimator import imputing
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import DensityModel, all_or_nothing, model_of
from skdbn._estimator.floors import ignoring_variance_floor
from skdbn._estimator.wrappers import is_discrete, is_passthrough, unwrap
from skdbn._inference.results import LikelihoodEstimate
from skdbn._inference.scores import shifted
from skdbn._runtime.blocks import dense
from skdbn._runtime.gaps import has_gaps
from skdbn._runtime.rows import Rows, as_counts
from skdbn._runtime.warn import warn
from skdbn.likelihood._any_model import estimate_quietly
from skdbn.likelihood._foreign import check_has_likelihood
from skdbn.likelihood.estimate import log_likelihood
from skdbn.model_selection._analyse import analyse
from skdbn.model_selection._dequantise import Recording, dequantised
from skdbn.model_selection._fitted import TransformedRecord, real_columns
from skdbn.model_selection._layout import Layout, has_cells, takes_gaps, takes_labels
from skdbn.model_selection._migrate import migrate_transformed
from skdbn.model_selection._routing import (
    check_takes_weights,
    fitted_clone,
    without_weight_requests,
)
from skdbn.model_selection._spaces import discrete_columns
from skdbn.model_selection._stages import gap_error, has_bounded_range, keeps_steps

_LEAK_SAMPLES = 1000  # about ten of them are lost at the limit below
_MAX_LEAK = 0.01  # lowers the score by 0.01 nats
_UNIT_JACOBIAN_TOLERANCE = 1e-9  # nats: the rounding of a log-determinant that is 0


class TransformedDensity(DensityModel):
    """Fit a model to transformed data, and score and sample in the original units.

    A plain pipeline scores in the transformed space, so a scaler shifts every score and a search
    over ``PCA(n_components)`` picks the fewest dimensions. This adds the log-Jacobian.

    Parameters
    ----------
    transformer : transformer or "passthrough"
        Any of the following, or a `Pipeline` or `ColumnTransformer` of them. Others are refused.

        - An affine transformer, such as a scaler, `PCA` or `FastICA`. Directions that it drops
          are modelled by an isotropic Gaussian, as in probabilistic PCA.
        - `PowerTransformer`, or a `FunctionTransformer` of NumPy's `log`, `log1p`, `log2`,
          `log10`, `exp`, `sqrt`, `cbrt` or `arcsinh`, or SciPy's `logit`.
        - `skdbn.images.PatchPreprocessor`.
        - An invertible transformer with a method ``log_jacobian(X)`` that returns
          ``log |det dz/dx|`` for each row. Sampling also needs its `inverse_transform`.
    estimator : estimator
        A model whose `score_samples` is a normalised log-density. If it takes labels, as
        `MixedRBM` does, text, boolean, categorical and date columns reach it untouched, and
        the transformer sees only the other columns.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone of `transformer`. Its Jacobian is worked out in `fit`, so a later edit
        is refused.
    estimator_ : estimator
        The clone of `estimator`, fitted to the transformed rows.
    is_categorical_ : ndarray of shape (n_features,)
        Which columns of `X` are categorical, if the estimator has this attribute.
    n_features_in_ : int
        Number of features before the transformation.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if `X` had any.

    Notes
    -----
    `sqrt`, `exp` and most power transforms do not reach every real value. Mass that the estimator
    puts beyond their range is lost, which lowers the score; `fit` warns above 1%.

    A curved function or a rotation hides the steps of counts and rounded values. The estimator is
    then fitted to rows with noise of about half a step, so that it cannot gain by them.

    Gaps are summed out in columns that are transformed one by one. Under a curved function,
    `impute` averages 1,024 draws in the original units. Where one draw would decide that mean, it
    takes their median, and warns.

    With metadata routing, `fit` and `score` request `sample_weight` by default, on behalf of all
    the parts.

    Examples
    --------
    >>> from sklearn.mixture import GaussianMixture
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skdbn import TransformedDensity
    >>> X = [[-100.0], [100.0]]
    >>> model = TransformedDensity(StandardScaler(), GaussianMixture()).fit(X)
    >>> round(model.score(X), 3), round(float(GaussianMixture().fit(X).score(X)), 3)
    (-6.024, -6.024)
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    record_: TransformedRecord

    transformer_ = fitted("transformer")
    estimator_ = fitted("estimator")

    impute = imputing.impute
    sample_missing = imputing.sample_missing
    column_proba = imputing.column_proba

    def __init__(self, transformer: Any, estimator: Any) -> None:
        self.transformer = transformer
        self.estimator = estimator

    @all_or_nothing
    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> "TransformedDensity":
        """Fit the transformer, then the estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,), default=None
            Passed to the transformer, for those that use labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies each row counts as; a row of weight 0 is left out. The estimator must
            take weights. A step of the transformer that does not, such as `PCA`, sees each row
            once, and the score is a normalised likelihood all the same.
        **params
            Passed to the estimator's `fit`, such as `groups` for a search.

        Returns
        -------
        self
        """
        if params and get_config()["enable_metadata_routing"]:
            params = dict(process_routing(self, "fit", **params).estimator.fit)
            sample_weight = params.pop("sample_weight", sample_weight)  # asked for by an alias
        with counted_rows(X, sample_weight) as (rows, weight, is_counted):
            params = {name: _counted_part(value, is_counted) for name, value in params.items()}
            self._fit(rows, _counted_part(y, is_counted), weight, params)
        return self

    def _fit(self, X: Any, y: Any, weight: np.ndarray | None, params: dict[str, Any]) -> None:
        if weight is not None:
            check_takes_weights(self.estimator)
        layout = Layout.of(self, X) if takes_labels(self.estimator) else None
        reals = dense(real_columns(self, layout, X, reset=True))
        names = feature_names(self)[slice(None) if layout is None else ~layout.is_label]
        check_each_column_is_observed(reals, names)
        transformer = self._fit_transformer(reals, names, y, weight)
        whole = _with_stand_ins(reals)
        with ignoring_variance_floor():
            stage = analyse(transformer, whole, weight)
        record = TransformedRecord(layout, transformer, stage, names=unchecked_names(X))
        record.forward(reals)  # so that an error names a value as it was given
        if has_cells(self.estimator):
            record = replace(record, recording=Recording.of(reals, weight))
        if not keeps_steps(stage):
            steps = column_steps(reals, weight)
            if weight is not None:  # each copy of a heavy row needs its own noise
                copies = Rows.of(reals, as_counts(weight)).as_copies()
                params = {k: _some_rows(v, copies.index, len(reals)) for k, v in params.items()}
                X, reals, weight = (
                    take_rows(as_table(X), copies.index),
                    reals[copies.index],
                    copies.weight,
                )
            reals = dequantised(reals, steps, stage, is_flat=bool(record.recording))
            record = replace(record, stage=analyse(transformer, _with_stand_ins(reals), weight))
        outputs, _ = record.forward(reals)
        record = record.with_probes(whole)

        estimator = fitted_clone(
            self.estimator, record.inner_rows(X, outputs), None, weight, **params
        )
        self.record_ = record = replace(record, estimator=estimator)
        _check_scores_its_input(estimator)
        if _transforms_discrete_columns(record, outputs.shape[1]):
            _check_only_relabels(whole, *record.forward(whole), is_discrete(estimator))
        if has_bounded_range(record.stage):
            _warn_of_lost_mass(record)

    @property
    def is_categorical_(self) -> np.ndarray:
        """Which columns of `X` are categorical."""
        inner = unwrap(self.estimator_).model.is_categorical_
        if len(inner) == self.n_features_in_:
            return inner
        # The transformer has dropped directions, so none of its columns is categorical.
        layout = self.record_.layout
        return np.zeros(self.n_features_in_, bool) if layout is None else layout.is_label.copy()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the original units.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies each row counts as. A row of weight 0 is not transformed.

        Returns
        -------
        float
            Nats per row, normalised, in the units of `X`. Higher is better.
        """
        return log_likelihood(self, X, sample_weight=sample_weight).mean

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the original units.

        Returns
        -------
        ndarray of shape (n_samples,)
            Nats, in the units of `X`.
        """
        return log_likelihood(self, X).per_sample

    def _estimate_likelihood(self, X: Any, weight: np.ndarray | None = None) -> LikelihoodEstimate:
        table, terms = model_of(self).transformed(X)
        estimate = estimate_quietly(self.estimator_, table, weight)
        return replace(shifted(estimate, terms), n_features=self.n_features_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = takes_gaps(self.estimator)
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what this model requests, and how other metadata reaches the estimator."""
        router = MetadataRouter(type(self).__name__).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=without_weight_requests(self.estimator), method_mapping=mapping)

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Any:
        return self.record_.sample(n_samples, rng)

    def _migrate(self, old: dict[str, Any], version: int) -> None:
        migrate_transformed(old)

    def _fit_transformer(
        self, X: np.ndarray, names: np.ndarray, y: Any, weight: np.ndarray | None
    ) -> Any:
        if is_passthrough(self.transformer):
            return self.transformer
        if not hasattr(self.transformer, "fit") or not hasattr(self.transformer, "transform"):
            raise TypeError(
                f"transformer must have fit and transform methods; got {self.transformer!r}. "
                "Wrap a function in FunctionTransformer, and several steps in make_pipeline."
            )
        if not X.shape[1]:
            raise ValueError(
                "Every column of X holds labels, and a Jacobian applies only to densities. Use the "
                "estimator alone, or in a plain Pipeline."
            )
        rows = with_names(X.copy(), names if hasattr(self, "feature_names_in_") else None)
        try:
            with np.errstate(invalid="ignore", divide="ignore"):  # the stages name such values
                return fitted_clone(self.transformer, rows, y, weight)
        except ValueError as error:
            if has_gaps(X) and "NaN" in str(error):
                raise gap_error("a step of the transformer cannot take") from error
            if str(error).startswith("Input X contains"):
                raise ValueError(
                    "X is finite, but a step of the transformer turns it into NaN or infinity, as "
                    f"the logarithm does to values <= 0. X ranges from {X.min():g} to {X.max():g}. "
                    "Use a step that takes any value, such as FunctionTransformer(np.arcsinh)."
                ) from error
            if X.shape[1] < self.n_features_in_:
                raise ValueError(
                    f"The transformer sees only the {X.shape[1]} real column(s) of X, since labels "
                    f"go straight to the estimator, and failed on them: {error}"
                ) from error
            raise


def _transforms_discrete_columns(record: TransformedRecord, n_outputs: int) -> bool:
    if record.layout is None:
        return bool(discrete_columns(record.estimator, n_outputs).any())
    is_label = record.layout.inner_is_label(n_outputs)
    return bool(discrete_columns(record.estimator, len(is_label))[~is_label].any())


def _warn_of_lost_mass(record: TransformedRecord) -> None:
    try:
        kept = len(record.propose(_LEAK_SAMPLES, np.random.default_rng(0))) / _LEAK_SAMPLES
    except (TypeError, NotImplementedError):  # the parts can score but not sample
        return
    if kept < 1 - _MAX_LEAK:
        warn(
            f"The estimator puts about {1 - kept:.0%} of its mass on values that the "
            "transformer never gives, so the density integrates to less than 1 and the score "
            "is too low. A transformer that reaches every real value, such as log or arcsinh, "
            "loses none."
        )


def _with_stand_ins(X: np.ndarray) -> np.ndarray:
    """Return complete rows, on which to measure a transformer. The model never sees them."""
    return np.where(np.isnan(X), np.nanmin(X, axis=0), X) if has_gaps(X) else X


def _check_scores_its_input(estimator: Any) -> None:
    inner = unwrap(estimator)
    check_has_likelihood(inner.model)
    if steps := inner.steps:
        raise ValueError(
            f"estimator is a pipeline, and the Jacobian of its {type(steps[0]).__name__} would be "
            "left out. Move its transformers into transformer."
        )


def _check_only_relabels(
    X: np.ndarray, Z: np.ndarray, terms: np.ndarray, all_discrete: bool
) -> None:
    keeps_integers = np.array_equal(X, np.round(X)) and np.array_equal(Z, np.round(Z))
    relabels = np.array_equal(X, Z) or (all_discrete and keeps_integers)
    if relabels and np.abs(terms).max() <= _UNIT_JACOBIAN_TOLERANCE:
        return
    if all_discrete:
        raise ValueError(
            "The estimator gives probabilities of discrete rows, and a Jacobian applies only to "
            "densities. Use a plain Pipeline to turn the data into bits or labels, or a model of "
            "real values such as GaussianRBM or MoG."
        )
    raise ValueError(
        "The estimator takes some of the transformer's outputs for categories, and a Jacobian "
        "applies only to densities. Give those columns of X the category type, or make them text: "
        "they then reach the estimator untouched."
    )


def _counted_part(value: Any, is_counted: np.ndarray | None) -> Any:
    """Return `y` or other metadata for the rows that have weight, if it has an entry for each."""
    if is_counted is None:
        return value
    return _some_rows(value, np.flatnonzero(is_counted), len(is_counted))


def _some_rows(value: Any, index: np.ndarray, n_rows: int) -> Any:
    return take_rows(value, index) if np.shape(value)[:1] == (n_rows,) else value
