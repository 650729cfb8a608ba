"""What the mixtures share: EM, the posterior over components, and information criteria."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from skdbn._data.weights import counted_rows, weighted_mean
from skdbn._estimator import imputing
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import model_of
from skdbn._estimator.parameters import RandomState, check_integer
from skdbn._mixtures.em import Advance, Run, run_em, to_posterior
from skdbn._mixtures.starts import start_sample
from skdbn._runtime.gaps import gap_counts, has_gaps
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._runtime.rows import Blocks, effective_count
from skdbn.baselines._base import Baseline, best_run
from skdbn.baselines._docs import with_shared_docs

# EM holds the old parameters, the new ones, the statistics and one block's share of them. The
# M step's temporaries add half as much again.
_PARAMETER_COPIES = 4
_PEAK_RATIO = 1.5


class Mixture(Baseline):
    """A baseline fitted by EM, whose components can be told apart."""

    n_components: int

    weights_ = fitted("weights")

    impute = imputing.impute
    sample_missing = imputing.sample_missing
    column_proba = imputing.column_proba

    def __init__(
        self,
        n_components: int = 1,
        *,
        max_iter: int = 500,
        tol: float = 1e-5,
        n_init: int = 1,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_parameters(self) -> None:
        check_integer("n_components", self.n_components, 1)
        super()._check_parameters()

    def _best_em(
        self, start: Callable[[Any], Any], blocks: Blocks, rng: np.random.Generator
    ) -> Run:
        """Run EM from `n_init` starts. `start` makes one from some rows of the blocks."""

        def run_once(tol: float, advance: Advance) -> Run:
            first = start(start_sample(blocks, self.n_components, rng))
            return run_em(first, blocks, self.max_iter, tol, advance)

        return best_run(self, run_once)

    def _map_joint(self, reduce: Callable[[np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        values = model_of(self).read(X).values
        log_joint = self.record_.log_joint()
        return self._map(lambda block: reduce(log_joint(block)), values, "Scoring")

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the exact log-likelihood of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to score. Gaps are summed out.

        Returns
        -------
        ndarray of shape (n_samples,)
            Nats, in the units of `X`.
        """
        batch = model_of(self).read(X, scoring=True)
        rows = batch.values
        log_joint = self.record_.log_joint()

        def scores(block: Any) -> np.ndarray:
            sums = to_posterior(log_joint(block))
            return np.where(gap_counts(block) < rows.shape[1], sums, 0) if has_gaps(block) else sums

        result = self._map(scores, rows, "Scoring")
        result += batch.log_share
        return result

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest component of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to assign.

        Returns
        -------
        ndarray of shape (n_samples,)
            Component numbers.
        """
        return self._map_joint(lambda log_joint: log_joint.argmax(axis=0), X)

    @with_shared_docs
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit the model, and return the likeliest component of each row.

        Parameters
        ----------
        {training_rows}

        Returns
        -------
        ndarray of shape (n_samples,)
            Component numbers, as from `predict`.
        """
        return self.fit(X, y, sample_weight).predict(X)

    # scikit-learn takes any estimator with predict_proba and sparse input for a classifier.
    @available_if(lambda self: not get_tags(self).input_tags.sparse)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior probability of each component.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to assign.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Each row sums to 1.
        """

        def posterior(log_joint: np.ndarray) -> np.ndarray:
            to_posterior(log_joint)
            return log_joint.T

        return self._map_joint(posterior, X)

    @with_shared_docs
    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion, -2 log L + parameters * log(rows).

        {criterion}
        """
        deviance, n_rows = self._deviance(X, sample_weight)
        return deviance + self._n_parameters() * float(np.log(n_rows))

    @with_shared_docs
    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's information criterion, -2 log L + 2 * parameters.

        {criterion}
        """
        deviance, _ = self._deviance(X, sample_weight)
        return deviance + 2 * self._n_parameters()

    def _deviance(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """Return -2 log L, and the number of rows that it sums over."""
        with counted_rows(X, sample_weight) as (rows, weight, _):
            scores = self.score_samples(rows)
        n_rows = len(scores) if weight is None else effective_count(weight)
        return -2 * n_rows * weighted_mean(scores, weight), n_rows

    def _n_parameters(self) -> float:
        return len(self.weights_) - 1 + self.record_.n_component_parameters()


def check_size(options: Any, numbers_per_component: int) -> None:
    check_fits_in_memory(
        _PARAMETER_COPIES * int(options.n_components) * numbers_per_component,
        f"Fitting {options.n_components:,} components to {options.n_features_in_:,} features",
        "Use fewer components or fewer features.",
        copies=_PEAK_RATIO,
    )
