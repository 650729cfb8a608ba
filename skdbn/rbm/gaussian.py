"""The RBM for real-valued data."""

from typing import Any

import numpy as np

from skdbn._data.schema import Schema
from skdbn._estimator.attributes import fitted
from skdbn._estimator.parameters import RandomState
from skdbn.rbm._base import BaseRBM
from skdbn.rbm._docs import fill_docstring
from skdbn.rbm._gaussian import CorrelatedParameters, GaussianParameters, correlation_root
from skdbn.rbm._real import checked_sigma, given_columns
from skdbn.rbm._whitened import WhiteSpace


@fill_docstring
class GaussianRBM(BaseRBM):
    """Restricted Boltzmann machine with Gaussian visible and binary hidden units.

    The energy is ``|(x - b)/sigma|^2 / 2 - y'W(x/sigma) - c'y``. With a learned `sigma` the
    features may be in any units. For correlated features use ``covariance_type="full"``, which
    puts a learned correlation R into the first term: ``u'R^-1 u / 2``, with ``u = (x - b)/sigma``.

    Parameters
    ----------
    n_components : int, default=100
        Hidden units.
    sigma : "learn", float or array-like of shape (n_features,), default="learn"
        Standard deviation of the features given the hidden units, in the units of `X`. "learn"
        fits one for each feature, down to 2% of that feature's standard deviation.
    covariance_type : {"diag", "full"}, default="diag"
        "full" learns the features' correlations given the hidden units too, and starts from the
        data's own Gaussian. It needs ``sigma="learn"``.
    {hidden_units}
    {training_parameters}

    Attributes
    ----------
    sigma_ : ndarray of shape (n_features,)
        The fixed or learned standard deviations.
    correlation_ : ndarray of shape (n_features, n_features)
        R, with ``covariance_type="full"`` only.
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

    _family = GaussianParameters

    covariance_type: str

    sigma_ = fitted("parameters.sigma")
    correlation_ = fitted("parameters.correlation")

    def __init__(
        self,
        n_components: int = 100,
        *,
        sigma: Any = "learn",
        covariance_type: str = "diag",
        hidden_units: str = "bernoulli",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        algorithm: str = "auto",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        optimizer: str = "auto",
        momentum: float | str = "auto",
        weight_decay: float | str = "auto",
        decay_scale: float | None = None,
        weight_sparsity: float = 0.0,
        validation_fraction: float | str = "auto",
        partition: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    @classmethod
    @fill_docstring
    def from_parameters(
        cls,
        components: Any,
        intercept_visible: Any,
        intercept_hidden: Any,
        *,
        sigma: Any = 1.0,
        correlation: Any = None,
        X: Any = None,
        **params: Any,
    ) -> "GaussianRBM":
        """Return a fitted model with weights that were trained anywhere.

        Parameters
        ----------
        {given_parameters}
        sigma : float or array-like of shape (n_features,), default=1.0
            Standard deviation of the features given the hidden units.
        correlation : array-like of shape (n_features, n_features), optional
            Their correlation R, which makes `covariance_type` "full".

        Returns
        -------
        GaussianRBM
            Ready to score, sample and `partial_fit`.
        """
        is_full = correlation is not None or params.get("covariance_type") == "full"
        if is_full and params.setdefault("covariance_type", "full") != "full":
            raise ValueError("A correlation needs covariance_type='full'.")
        params["sigma"] = "learn" if is_full else sigma
        model, arrays = cls._given(components, intercept_visible, intercept_hidden, params)
        means = arrays["visible_bias"]
        arrays["schema"] = Schema(len(means))
        if not is_full:
            columns = given_columns(sigma, means)
            return model._holding(GaussianParameters(**arrays, **columns, trains_sigma=False), X)
        sigma = checked_sigma(sigma, len(means))
        given = np.eye(len(means)) if correlation is None else correlation
        root = correlation_root(given, len(means))
        space = WhiteSpace.of_filters(np.linalg.inv(root) / sigma, means)
        parameters = CorrelatedParameters.of(space, sigma, correlation=root @ root.T, **arrays)
        return model._holding(parameters, X)
