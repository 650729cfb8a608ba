"""The mixture of isotropic Gaussians."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skdbn._estimator.data import column_moments, read_only
from skdbn._training.em import Rows
from skdbn._training.em_isotropic import IsotropicGaussians, start
from skdbn._training.em_start import cluster, start_size
from skdbn.baselines._base import Mixture, block_rows, saved_fields
from skdbn.baselines._whitening import standardize


class MoIG(Mixture):
    """Mixture of Gaussians with free means and one shared, isotropic variance.

    A Gaussian RBM is such a mixture too, with its means tied together. One variance serves all
    features, so give them comparable units.

    Parameters
    ----------
    n_components : int, default=1
        Number of components.
    max_iter : int, default=500
        Most EM steps from each start.
    tol : float, default=1e-5
        Stop when a step changes the log-likelihood by less than this, in nats per row and
        feature. With 0, exactly `max_iter` steps are taken.
    n_init : int, default=1
        Number of starts. The likeliest result is kept.
    verbose : int, default=0
        Show progress bars if positive.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Mixing proportions.
    means_ : ndarray of shape (n_components, n_features)
        Component means, in the units of `X`. Read-only.
    variance_ : float
        The variance of every feature in every component, in the units of `X` squared. Read-only.
    n_iter_ : int
        EM steps of the kept run.
    converged_ : bool
        Whether that run met `tol`.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skdbn import MoIG
    >>> X = np.random.default_rng(0).normal([[0.0, 0.0], [20.0, 20.0]] * 500, 2.0)
    >>> round(MoIG(2, random_state=0).fit(X).variance_)
    4
    """

    @property
    def means_(self) -> np.ndarray:
        return read_only(self._mixture().means * self._scale + self._mean)

    @property
    def variance_(self) -> float:
        return self._mixture().variance * self._scale**2

    def _migrate(self, version: int) -> None:
        if version < 2:
            del vars(self)["means_"], vars(self)["variance_"]

    def _mixture(self) -> IsotropicGaussians:
        check_is_fitted(self)
        weights = self._checked_weights(len(self._gaussian_fields["means"]))
        return replace(IsotropicGaussians(**self._gaussian_fields), weights=weights)

    def _width(self) -> int:
        return int(self.n_components) + self.n_features_in_

    def _prepare(self, X: Any) -> Rows:
        self._check_size(X.shape[1] + 1)
        self._mean, scales, constant = column_moments(X)
        varying = scales if constant.all() else scales[~constant]
        self._scale = float(np.sqrt(np.mean(np.square(varying))))
        return Rows(X, self._standardize, block_rows(self._width()))

    def _standardize(self, block: Any) -> np.ndarray:
        return np.asfortranarray(standardize(block, self._mean, self._scale))

    def _start(self, rows: Rows, rng: np.random.Generator) -> IsotropicGaussians:
        sample = rows.some(start_size(self.n_components), rng)
        return start(sample, cluster(sample, self.n_components, rng), self.n_components)

    def _store(self, model: IsotropicGaussians) -> None:
        self._gaussian_fields = saved_fields(model)
        self.weights_ = model.weights

    def _log_joint(self) -> Callable[[Any], np.ndarray]:
        mixture = self._mixture()
        log_jacobian = -self.n_features_in_ * np.log(self._scale)
        return lambda block: mixture.log_joint(self._standardize(block)) + log_jacobian

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        mixture = self._mixture()
        return mixture.draw(self._draw_labels(n_samples, rng), rng) * self._scale + self._mean
