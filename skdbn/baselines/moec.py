"""The mixture of elliptically contoured distributions."""

from typing import Any

import numpy as np

from skdbn._estimator.data import finite_array, probabilities, read_only
from skdbn._estimator.parameters import RandomState, check_integer
from skdbn._training.em import Rows
from skdbn._training.em_elliptical import ScaleMixtures, start
from skdbn._training.em_start import start_size
from skdbn.baselines._base import CentredBaseline, WhitenedMixture, saved_fields


class MoEC(CentredBaseline, WhitenedMixture):
    """Mixture of elliptically contoured distributions, all centred on the data mean.

    Each component is a Gaussian scale mixture: one shape matrix, multiplied by one of `n_scales`
    learned factors. That gives heavy tails at the price of a few numbers.

    Parameters
    ----------
    n_components : int, default=1
        Number of components.
    n_scales : int, default=8
        Number of scales in each component.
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
    mean_ : ndarray of shape (n_features,)
        The centre of every component.
    shapes_ : ndarray of shape (n_components, n_features, n_features)
        Component covariances at scale 1, in the units of `X`, computed on access. Read-only.
    scales_ : ndarray of shape (n_components, n_scales)
        The factors that multiply each shape.
    scale_weights_ : ndarray of shape (n_components, n_scales)
        Their probabilities within each component.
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
    >>> from skdbn import MoEC, MoG
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 3)) * rng.lognormal(size=(1000, 1))
    >>> MoEC(random_state=0).fit(X).score(X) > MoG().fit(X).score(X) + 1
    True
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        n_scales: int = 8,
        max_iter: int = 500,
        tol: float = 1e-5,
        n_init: int = 1,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            n_components,
            max_iter=max_iter,
            tol=tol,
            n_init=n_init,
            verbose=verbose,
            random_state=random_state,
        )
        self.n_scales = n_scales

    @property
    def shapes_(self) -> np.ndarray:
        return read_only(self._whitening().color_covariances(self._gaussians().covariances()))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_scales", self.n_scales, 1)

    def _width(self) -> int:
        return max(super()._width(), int(self.n_components) * int(self.n_scales))

    def _prepare(self, X: Any) -> Rows:
        self._check_size(int(self.n_scales))
        return super()._prepare(X)

    def _start(self, rows: Rows, rng: np.random.Generator) -> ScaleMixtures:
        sample = rows.some(start_size(self.n_components), rng)
        return start(sample, self.n_components, self.n_scales, rng)

    def _store(self, model: ScaleMixtures) -> None:
        self._gaussian_fields = saved_fields(model.shapes)
        self.weights_ = model.weights
        self.scales_, self.scale_weights_ = model.scales, model.scale_weights

    def _mixture(self) -> ScaleMixtures:
        shapes = self._gaussians()
        scales = finite_array("scales_", self.scales_, (len(shapes.means), len(self.scales_[0])))
        if scales.min() <= 0:
            raise ValueError("scales_ must be positive.")
        weights = probabilities("scale_weights_", self.scale_weights_, scales.shape)
        return ScaleMixtures(shapes, scales, weights)
