"""A density in the original units, from a model of transformed data."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from skdbn._estimator.base import DensityModel, all_or_nothing
from skdbn._estimator.data import check_rows
from skdbn._estimator.wrappers import is_discrete, is_passthrough, unwrap
from skdbn._runtime.blocks import dense, map_rows
from skdbn._runtime.warn import warn
from skdbn.likelihood._any_model import estimate_quietly
from skdbn.likelihood._estimates import shifted
from skdbn.likelihood._foreign import check_has_likelihood
from skdbn.likelihood.estimate import log_likelihood
from skdbn.likelihood.results import LikelihoodEstimate
from skdbn.model_selection._analyse import analyse
from skdbn.model_selection._stages import backward, forward, has_bounded_range
from skdbn.model_selection._wrappers import call, draw, with_names

_LEAK_SAMPLES = 1000
_MAX_LEAK = 0.01
_MAX_REDRAWS = 50
_N_PROBES = 3
_PROBE_TOLERANCE = 1e-5  # of the outputs' size: room for another processor's float32 rounding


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
        A model whose `score_samples` is a normalised log-density.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone of `transformer`. Its Jacobian is worked out in `fit`, so a later edit
        is refused.
    estimator_ : estimator
        The clone of `estimator`, fitted to the transformed rows.
    n_features_in_ : int
        Number of features before the transformation.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if `X` had any.

    Notes
    -----
    `sqrt`, `exp` and most power transforms do not reach every real value. Mass that the estimator
    puts beyond their range is lost, which lowers the score; `fit` warns above 1%.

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

    def __init__(self, transformer: Any, estimator: Any) -> None:
        self.transformer = transformer
        self.estimator = estimator

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, **params: Any) -> "TransformedDensity":
        """Fit the transformer, then the estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,), default=None
            Passed to the transformer, for those that use labels.
        **params
            Passed to the estimator's `fit`, such as `groups` for a search.

        Returns
        -------
        self
        """
        X = dense(check_rows(self, X, reset=True))
        self.transformer_ = self._fit_transformer(X, y)
        self._stage = analyse(self.transformer_, X)
        Z, terms = self._forward(X)
        shares = np.random.default_rng(0).uniform(0.1, 0.9, (_N_PROBES, X.shape[1]))
        probes = X.min(axis=0) + shares * np.ptp(X, axis=0)
        self._probes: Any = probes, self._departure(probes)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).estimator.fit
        self.estimator_ = clone(self.estimator).fit(Z, None, **params)
        _check_scores_its_input(self.estimator_)
        if self._is_discrete():
            _check_only_relabels(X, Z, terms)
        if has_bounded_range(self._stage):
            self._warn_of_lost_mass()
        return self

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

    def _estimate_likelihood(self, X: Any, sample_weight: Any = None) -> LikelihoodEstimate:
        Z, terms = self._forward(check_rows(self, X, reset=False))
        self._check_transformer_is_unchanged()
        estimate = shifted(estimate_quietly(self.estimator_, Z, sample_weight), terms)
        return replace(estimate, n_features=self.n_features_in_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how metadata reaches the estimator, for scikit-learn's routing."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return MetadataRouter(type(self).__name__).add(
            estimator=self.estimator, method_mapping=mapping
        )

    def _fitted_parts(self) -> tuple[Any, Any]:
        check_is_fitted(self)
        return self.transformer_, self.estimator_

    def _departure(self, rows: np.ndarray) -> np.ndarray:
        """Return the transformer's output less that of its analysis: rounding, unless edited."""
        own = (
            rows
            if is_passthrough(self.transformer_)
            else call(self.transformer_, "transform", rows)
        )
        return own - forward(self._stage, rows)[0]

    def _check_transformer_is_unchanged(self) -> None:
        if self._probes is None:  # saved in format 1
            return
        rows, departure = self._probes
        tolerance = _PROBE_TOLERANCE * np.abs(forward(self._stage, rows)[0]).max(axis=0)
        change = np.abs(self._departure(rows) - departure)
        if not np.all(change <= tolerance + np.abs(departure).max()):
            raise ValueError(
                "transformer_ was edited after fit, so its Jacobian is out of date. Wrap the "
                "edited transformer in FrozenEstimator, and fit a TransformedDensity with that."
            )

    def _migrate(self, version: int) -> None:
        if version < 2:
            self._probes = None

    def _is_discrete(self) -> bool:
        return is_discrete(self.estimator_)

    def _fit_transformer(self, X: np.ndarray, y: Any) -> Any:
        if is_passthrough(self.transformer):
            return self.transformer
        if not hasattr(self.transformer, "fit") or not hasattr(self.transformer, "transform"):
            raise TypeError(
                f"transformer must have fit and transform methods; got {self.transformer!r}. "
                "Wrap a function in FunctionTransformer, and several steps in make_pipeline."
            )
        rows = with_names(X.copy(), getattr(self, "feature_names_in_", None))
        try:
            with np.errstate(invalid="ignore", divide="ignore"):  # the stages name such values
                return clone(self.transformer).fit(rows, y)
        except ValueError as error:
            if not str(error).startswith("Input X contains"):
                raise
            raise ValueError(
                "X is finite, but a step of the transformer turns it into NaN or infinity, as the "
                f"logarithm does to values <= 0. X ranges from {X.min():g} to {X.max():g}. Use a "
                "step that takes any value, such as FunctionTransformer(np.arcsinh)."
            ) from error

    def _forward(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        both = map_rows(lambda block: np.column_stack(forward(self._stage, block)), X)
        return both[:, :-1], both[:, -1]

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        self._check_transformer_is_unchanged()
        X = self._propose(n_samples, rng)
        for _ in range(_MAX_REDRAWS):
            if len(X) >= n_samples:
                return X[:n_samples]
            X = np.vstack([X, self._propose(max(2 * (n_samples - len(X)), 100), rng)])
        raise ValueError(
            "Almost none of the estimator's samples lie in the transformer's range. Check its "
            "inverse_transform, or use a transformer that reaches every real value."
        )

    def _propose(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Draw rows, and return those that have an original."""
        X = backward(self._stage, draw(unwrap(self.estimator_).model, n_samples, rng), rng)
        return X[np.isfinite(X).all(axis=1)]

    def _warn_of_lost_mass(self) -> None:
        try:
            kept = len(self._propose(_LEAK_SAMPLES, np.random.default_rng(0))) / _LEAK_SAMPLES
        except (TypeError, NotImplementedError):  # the parts can score but not sample
            return
        if kept < 1 - _MAX_LEAK:
            warn(
                f"The estimator puts about {1 - kept:.0%} of its mass on values that the "
                "transformer never gives, so the density integrates to less than 1 and the score "
                "is too low. A transformer that reaches every real value, such as log or arcsinh, "
                "loses none."
            )


def _check_scores_its_input(estimator: Any) -> None:
    inner = unwrap(estimator)
    check_has_likelihood(inner.model)
    if steps := inner.steps:
        raise ValueError(
            f"estimator is a pipeline, and the Jacobian of its {type(steps[0]).__name__} would be "
            "left out. Move its transformers into transformer."
        )


def _check_only_relabels(X: np.ndarray, Z: np.ndarray, terms: np.ndarray) -> None:
    keeps_integers = np.array_equal(X, np.round(X)) and np.array_equal(Z, np.round(Z))
    if not (np.array_equal(X, Z) or keeps_integers) or np.abs(terms).max() > 1e-9:
        raise ValueError(
            "The estimator gives probabilities of 0/1 rows, and a Jacobian applies only to "
            "densities. Use a plain Pipeline to turn the data into bits, or a model of real values "
            "such as GaussianRBM or MoG."
        )
