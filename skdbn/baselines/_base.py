"""What the baselines share: validation, restarts, convergence and scoring in blocks."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skdbn._estimator.base import DensityModel, all_or_nothing
from skdbn._estimator.data import (
    NOTABLE_FLOOR_SHARE,
    check_rows,
    finite_array,
    probabilities,
    warn_floor,
)
from skdbn._estimator.parameters import (
    RandomState,
    check_integer,
    check_number,
    check_run_options,
    make_rng,
)
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import map_rows, row_slices
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._runtime.progress import progress
from skdbn._runtime.warn import warn
from skdbn._training.em import Rows, Run, run_em, to_posterior
from skdbn._training.em_gaussian import Gaussians
from skdbn.baselines._whitening import Whitening, fit_whitening

Self = TypeVar("Self", bound="Baseline")
Advance = Callable[[float], object]

# Below this many features the products are so small that BLAS threads only get in the way.
_THREADED_WIDTH = 100


def saved_fields(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields, which are safe to pickle while its class is private."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def block_rows(width: int) -> int:
    """Return the rows of a training block: few enough to stay in cache, unless that is too few."""
    return max(2**17 // width, min(1024, 2**23 // width), 1)


class Baseline(DensityModel):
    """A density with a closed form, fitted by iteration from random starts."""

    max_iter: int
    tol: float
    n_init: int
    verbose: int
    random_state: RandomState

    @abstractmethod
    def _prepare(self, X: Any) -> Rows:
        """Refuse what is too large, fix the working coordinates, and return the rows in them."""

    @abstractmethod
    def _run(self, rows: Rows, tol: float, rng: np.random.Generator, advance: Advance) -> Run:
        """Fit from one start."""

    @abstractmethod
    def _store(self, model: Any) -> None:
        """Keep the best run's model as attributes."""

    @abstractmethod
    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Draw a block of rows."""

    def _check_parameters(self) -> None:
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol)
        check_integer("n_init", self.n_init, 1)
        check_run_options(None, self.verbose)

    def _steps_per_run(self) -> int:
        return self.max_iter

    def _width(self) -> int:
        """Return how many numbers the work on one row holds at once."""
        return self.n_features_in_

    def _warn_if_unsuited(self, rows: Rows, rng: np.random.Generator) -> None:
        """Say so if another setting would plainly fit these rows better."""

    def _floor_complaint(self, share: float) -> str | None:
        if share < NOTABLE_FLOOR_SHARE:
            return None
        return f"{share:.0%} of the rows lie where {type(self).__name__} has next to no spread"

    @all_or_nothing
    def fit(self: Self, X: Any, y: Any = None) -> Self:
        """Fit the model from `n_init` starts, and keep the likeliest.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted model.

        Warns
        -----
        ConvergenceWarning
            If `tol` is positive and the kept run did not meet it within `max_iter` steps.
        UserWarning
            If a variance floor decides the score.
        """
        self._check_parameters()
        rng = make_rng(self.random_state)
        X = check_rows(self, X, reset=True)
        with single_threaded_blas() if X.shape[1] < _THREADED_WIDTH else nullcontext():
            rows = self._prepare(X)
            best = self._best_run(rows, rng)
            self._warn_if_unsuited(rows, rng)
        self._store(best.model)
        self.n_iter_, self.converged_ = best.n_iter, best.converged
        if complaint := self._floor_complaint(best.model.floored):
            warn_floor(complaint)
        if self.tol and not best.converged:
            warn(
                f"{type(self).__name__} was still improving after max_iter={self.max_iter} steps. "
                "Its score is exact, but more steps may raise it. Raise max_iter or tol.",
                ConvergenceWarning,
            )
        return self

    def _best_run(self, rows: Rows, rng: np.random.Generator) -> Run:
        best, tol = None, self.tol * self.n_features_in_
        steps = self.n_init * self._steps_per_run()
        with progress(f"Fitting {type(self).__name__}", steps, self.verbose) as advance:
            for _ in range(self.n_init):
                run = self._run(rows, tol, rng, advance)
                advance(self.max_iter - run.n_iter)
                if best is None or run.log_likelihood > best.log_likelihood:
                    best = run
        assert best is not None
        return best

    def _map(self, function: Callable[[Any], np.ndarray], X: Any, label: str) -> np.ndarray:
        """Apply `function` to blocks of checked rows, showing progress."""
        with progress(label, X.shape[0], self.verbose) as advance:

            def tracked(block: Any) -> np.ndarray:
                result = function(block)
                advance(len(result))
                return result

            return self._gather(tracked, X)

    def _gather(self, function: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
        return map_rows(function, X, self._width())

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        samples = np.empty((n_samples, self.n_features_in_))
        for rows in row_slices(n_samples, max(self.n_features_in_, 32)):
            samples[rows] = self._draw(rows.stop - rows.start, rng)
        return samples


class WhitenedBaseline(Baseline):
    """A baseline that describes white coordinates, and so follows any change of units."""

    def _fit_whitening(self, X: Any) -> Whitening:
        whitening = fit_whitening(X)
        self._whitening_fields = whitening._asdict()
        return whitening

    def _whitening(self) -> Whitening:
        check_is_fitted(self)
        return Whitening(**self._whitening_fields)

    def _floor_complaint(self, share: float) -> str | None:
        if n_floored := self._whitening().n_floored:
            return f"X does not vary in {n_floored} of its {self.n_features_in_} directions"
        return super()._floor_complaint(share)


class CentredBaseline(WhitenedBaseline):
    """One whose `mean_` is the centre of the whitening, so that an edit moves the whole model."""

    def _fit_whitening(self, X: Any) -> Whitening:
        whitening = super()._fit_whitening(X)
        self.mean_ = whitening.mean
        return whitening

    def _whitening(self) -> Whitening:
        whitening = super()._whitening()
        return whitening._replace(mean=finite_array("mean_", self.mean_, whitening.mean.shape))


class Mixture(Baseline):
    """A baseline fitted by EM, whose components can be told apart."""

    n_components: int
    weights_: np.ndarray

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

    @abstractmethod
    def _start(self, rows: Rows, rng: np.random.Generator) -> Any:
        """Return the parameters that EM starts from."""

    @abstractmethod
    def _log_joint(self) -> Callable[[Any], np.ndarray]:
        """Return the map from a block to log p(component, row), of shape (components, rows)."""

    def _check_parameters(self) -> None:
        check_integer("n_components", self.n_components, 1)
        super()._check_parameters()

    def _check_size(self, numbers_per_component: int) -> None:
        check_fits_in_memory(
            4 * int(self.n_components) * numbers_per_component,  # EM holds several copies
            f"Fitting {self.n_components:,} components to {self.n_features_in_:,} features",
            "Use fewer components or fewer features.",
            copies=1.5,
        )

    def _run(self, rows: Rows, tol: float, rng: np.random.Generator, advance: Advance) -> Run:
        return run_em(self._start(rows, rng), rows, self.max_iter, tol, advance)

    def _draw_labels(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.weights_), n_samples, p=self.weights_)

    def _checked_weights(self, n_components: int) -> np.ndarray:
        return probabilities("weights_", self.weights_, (n_components,))

    def _map_joint(self, reduce: Callable[[np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        X = check_rows(self, X, reset=False)
        log_joint = self._log_joint()
        return self._map(lambda block: reduce(log_joint(block)), X, "Scoring")

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the exact log-likelihood of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        ndarray of shape (n_samples,)
            Nats, in the units of `X`.
        """
        return self._map_joint(to_posterior, X)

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


class WhitenedMixture(WhitenedBaseline, Mixture):
    """A mixture with a full covariance for each component."""

    _gaussian_fields: dict[str, Any]

    @abstractmethod
    def _mixture(self) -> Any:
        """Return the fitted parameters, in white coordinates."""

    def _gaussians(self) -> Gaussians:
        weights = self._checked_weights(len(self._gaussian_fields["means"]))
        return replace(Gaussians(**self._gaussian_fields), weights=weights)

    def _width(self) -> int:
        return int(self.n_components) * self._whitening().rank

    def _prepare(self, X: Any) -> Rows:
        self._check_size((min(X.shape) + 1) ** 2)
        whitening = self._fit_whitening(X)
        size = block_rows(max(self._width(), X.shape[1]))
        return Rows(X, lambda block: np.asfortranarray(whitening.whiten(block)), size)

    def _log_joint(self) -> Callable[[Any], np.ndarray]:
        white, mixture = self._whitening(), self._mixture()
        return lambda block: mixture.log_joint(white.whiten(block)) + white.log_remainder(block)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        white = self._mixture().draw(self._draw_labels(n_samples, rng), rng)
        return self._whitening().complete(white, rng)
