"""The RBM with lateral connections."""

from typing import Any

import numpy as np

from skdbn._estimator.attributes import fitted
from skdbn._estimator.parameters import RandomState
from skdbn.rbm._base import BaseRBM
from skdbn.rbm._binary import SemiRestrictedParameters, checked_lateral
from skdbn.rbm._docs import fill_docstring


@fill_docstring
class SemiRestrictedRBM(BaseRBM):
    """Boltzmann machine whose binary visible units are also coupled to each other.

    The energy is ``-y'Wx - b'x - c'y - x'Lx/2``. Values in [0, 1] train and transform as
    probabilities. Only rows of 0 and 1 have a likelihood.

    Parameters
    ----------
    n_components : int, default=100
        Hidden units. 0 gives the fully visible Boltzmann machine, or Ising model.
    lateral_learning_rate : float or "auto", default="auto"
        Step size of L. "auto" is `learning_rate` without hidden units, and under the default
        optimizer and algorithm on data. Otherwise, as above another layer, it is a tenth of that.
        With Adam it is lower beyond 100 features.
    lateral_sampler : {"gibbs", "mean_field"}, default="gibbs"
        How training draws the visible units: a Gibbs sweep, or the damped parallel mean field of
        Theis et al., which ignores correlations and can lower the likelihood by much. Scoring and
        sampling always use Gibbs sweeps.
    n_mean_field_steps : int, default=20
        Mean-field updates for one draw.
    damping : float, default=0.2
        Share of the old mean that a mean-field update keeps.
    {hidden_units}
    {training_parameters}

    Attributes
    ----------
    lateral_ : ndarray of shape (n_features, n_features)
        Lateral weights L: symmetric, with a zero diagonal.
    {weight_attributes}
    {fitted_attributes}

    Examples
    --------
    >>> from skdbn import SemiRestrictedRBM
    >>> X = [[0, 0], [1, 1]] * 400 + [[0, 1], [1, 0]] * 100
    >>> ising = SemiRestrictedRBM(0, random_state=0).fit(X)
    >>> round(float(ising.lateral_[0, 1]))  # the log odds ratio is 2.77
    3
    """

    _family = SemiRestrictedParameters

    lateral_ = fitted("parameters.lateral")

    def __init__(
        self,
        n_components: int = 100,
        *,
        lateral_learning_rate: float | str = "auto",
        lateral_sampler: str = "gibbs",
        n_mean_field_steps: int = 20,
        damping: float = 0.2,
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
        lateral: Any = None,
        X: Any = None,
        **params: Any,
    ) -> "SemiRestrictedRBM":
        """Return a fitted model with weights that were trained anywhere.

        Parameters
        ----------
        {given_parameters}
        lateral : array-like of shape (n_features, n_features), optional
            Lateral weights L: symmetric, with a zero diagonal. Zero if not given.

        Returns
        -------
        SemiRestrictedRBM
            Ready to score, sample and `partial_fit`.
        """
        model, arrays = cls._given(components, intercept_visible, intercept_hidden, params)
        n_visible = len(arrays["visible_bias"])
        given = np.zeros((n_visible, n_visible)) if lateral is None else lateral
        checked = checked_lateral("lateral", given, n_visible)
        arrays["lateral"] = (checked + checked.T) / 2
        return model._holding(model._given_parameters(arrays), X)
