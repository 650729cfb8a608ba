"""The RBM for real-valued data."""

from dataclasses import replace
from typing import Any

import numpy as np

from skdbn._codecs.diagonal import Diagonal
from skdbn._estimator.parameters import RandomState
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.layer import Layer
from skdbn._training.recipe import Recipe
from skdbn._units.gaussian import Gaussian
from skdbn.rbm._docs import fill_docstring
from skdbn.rbm._real import RealValuedRBM, checked_sigma


@fill_docstring
class GaussianRBM(RealValuedRBM):
    """Restricted Boltzmann machine with Gaussian visible and binary hidden units.

    The energy is ``|(x - b)/sigma|^2 / 2 - y'W(x/sigma) - c'y``. With a learned `sigma` the
    features may be in any units. Whitening them first usually gives a better fit.

    Parameters
    ----------
    n_components : int, default=100
        Hidden units.
    sigma : "learn", float or array-like of shape (n_features,), default="learn"
        Standard deviation of the features given the hidden units, in the units of `X`. "learn"
        fits one for each feature, down to 2% of that feature's standard deviation.
    {training_parameters}

    Attributes
    ----------
    sigma_ : ndarray of shape (n_features,)
        The fixed or learned standard deviations.
    {weight_attributes}
    {fitted_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from skdbn import GaussianRBM
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> rbm = GaussianRBM(4, random_state=0).fit(X)
    >>> round(rbm.score(X), 1)  # the entropy is 2.84 nats
    -2.8
    """

    _prior_precision = 0.5

    sigma: Any

    def __init__(
        self,
        n_components: int = 100,
        *,
        sigma: Any = "learn",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        algorithm: str = "auto",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        optimizer: str = "auto",
        momentum: float | str = "auto",
        weight_decay: float | str = "auto",
        validation_fraction: float | str = "auto",
        partition: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def _learns_sigma(self) -> bool:
        return isinstance(self.sigma, str) and self.sigma == "learn"

    def _check_parameters(self, n_visible: int) -> None:
        super()._check_parameters(n_visible)
        if not self._learns_sigma:
            checked_sigma(self.sigma, n_visible, "'learn', ")

    def _prepare_to_resume(self, X: Any, weight: np.ndarray | None) -> None:
        super()._prepare_to_resume(X, weight)
        if not self._learns_sigma and np.any(self.sigma_ != self.sigma):
            raise ValueError("sigma differs from the fitted sigma_. Use 'learn', or call fit.")

    def _recipe(self, layer: Layer, n_rows: int) -> Recipe:
        recipe = super()._recipe(layer, n_rows)
        if self._learns_sigma:
            return recipe
        recipe = replace(recipe, advice="A fixed sigma must also be near the scale of the data.")
        if not recipe.is_plain:
            return recipe
        # The paper's rates and decay are for the product of y with whitened x, not with x / sigma.
        # On the larger gradient, its recipe ends in a spurious mode more often than not.
        factors = np.minimum(1, np.asarray(self.sigma) / self._unit).astype(np.float32)
        tiled = np.tile(factors, (layer.machine.n_hidden, 1))  # quicker than broadcasting
        return replace(recipe, gradient_factors={"weights": tiled})

    def _blank_layer(self, n_features: int, X: Any, weight: Any) -> Layer:
        machine = Bipartite.blank(Gaussian(n_features), self.n_components)
        standardiser, scales = self._measure_real_columns(X, weight)
        if self._learns_sigma:
            return Layer(machine, standardiser, scales)
        return Layer(machine, Diagonal(self._centre, checked_sigma(self.sigma, n_features)))

    def _layer(self) -> Layer:
        n_visible = self.n_features_in_
        standardiser, scales = self._real_codecs()
        arrays = self._standardised(*self._checked_arrays(n_visible))
        machine = Bipartite.of(Gaussian(n_visible), *arrays)
        if self._learns_sigma:
            return Layer(machine, standardiser, scales)
        return Layer(machine, Diagonal(self._centre, np.asarray(self.sigma_, float)))

    def _adopt(self, layer: Layer) -> None:
        assert isinstance(layer.standardiser, Diagonal)
        self.sigma_ = layer.scales.decode(layer.standardiser.unit)
        arrays = self._unstandardised(layer.machine)
        self.components_, self.intercept_visible_, self.intercept_hidden_ = arrays

    @classmethod
    @fill_docstring
    def from_parameters(
        cls,
        components: Any,
        intercept_visible: Any,
        intercept_hidden: Any,
        *,
        sigma: Any = 1.0,
        X: Any = None,
        **params: Any,
    ) -> "GaussianRBM":
        """Return a fitted model with weights that were trained anywhere.

        Parameters
        ----------
        {given_parameters}
        sigma : float or array-like of shape (n_features,), default=1.0
            Standard deviation of the features given the hidden units.

        Returns
        -------
        GaussianRBM
            Ready to score, sample and `partial_fit`.
        """
        params["sigma"] = sigma
        model = cls._with_arrays(components, intercept_visible, intercept_hidden, params)
        model._take_sigma(sigma, model.intercept_visible_)
        return model._completed(X)
