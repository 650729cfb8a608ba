"""The RBM with lateral connections."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import issymmetric

from skdbn._estimator.data import finite_array
from skdbn._estimator.parameters import RandomState, check_integer, check_number, check_option
from skdbn._machines.base import Machine
from skdbn._machines.semi_restricted import MeanFieldMachine, SemiRestrictedMachine
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._training.learner import Recipe
from skdbn.rbm._base import BaseRBM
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
        Step size of L. "auto" is a tenth of `learning_rate`, or all of it without hidden units;
        with Adam it is lower beyond 100 features.
    lateral_sampler : {"gibbs", "mean_field"}, default="gibbs"
        How training draws the visible units: a Gibbs sweep, or the damped parallel mean field of
        Theis et al., which ignores correlations and can lower the likelihood by much. Scoring and
        sampling always use Gibbs sweeps.
    n_mean_field_steps : int, default=20
        Mean-field updates for one draw.
    damping : float, default=0.2
        Share of the old mean that a mean-field update keeps.
    {training_parameters}

    Attributes
    ----------
    lateral_ : ndarray of shape (n_features, n_features)
        Lateral weights L: symmetric, with a zero diagonal.
    {fitted_attributes}

    Examples
    --------
    >>> from skdbn import SemiRestrictedRBM
    >>> X = [[0, 0], [1, 1]] * 400 + [[0, 1], [1, 0]] * 100
    >>> ising = SemiRestrictedRBM(0, random_state=0).fit(X)
    >>> round(float(ising.lateral_[0, 1]))  # the log odds ratio is 2.77
    3
    """

    _min_components = 0

    def __init__(
        self,
        n_components: int = 100,
        *,
        lateral_learning_rate: float | str = "auto",
        lateral_sampler: str = "gibbs",
        n_mean_field_steps: int = 20,
        damping: float = 0.2,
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
        super().__init__(
            n_components,
            n_iter=n_iter,
            learning_rate=learning_rate,
            batch_size=batch_size,
            algorithm=algorithm,
            n_gibbs_steps=n_gibbs_steps,
            n_chains=n_chains,
            optimizer=optimizer,
            momentum=momentum,
            weight_decay=weight_decay,
            validation_fraction=validation_fraction,
            partition=partition,
            n_jobs=n_jobs,
            verbose=verbose,
            random_state=random_state,
        )
        self.lateral_learning_rate = lateral_learning_rate
        self.lateral_sampler = lateral_sampler
        self.n_mean_field_steps = n_mean_field_steps
        self.damping = damping

    def _check_parameters(self, n_visible: int) -> None:
        super()._check_parameters(n_visible)
        check_number("lateral_learning_rate", self.lateral_learning_rate, also=["auto"])
        check_option("lateral_sampler", self.lateral_sampler, ["gibbs", "mean_field"])
        check_integer("n_mean_field_steps", self.n_mean_field_steps, 1)
        check_number("damping", self.damping, 0, 1)
        if self.algorithm == "pt" and self.lateral_sampler == "mean_field":
            raise ValueError("algorithm='pt' needs exact transitions: use lateral_sampler='gibbs'.")
        what = f"Lateral weights on {n_visible:,} features"
        check_fits_in_memory(n_visible**2, what, "Use BernoulliRBM, or fewer features.")

    def _recipe(self, n_visible: int, n_rows: int) -> Recipe:
        recipe, rate = super()._recipe(n_visible, n_rows), self.lateral_learning_rate
        if isinstance(rate, str):
            rate = recipe.learning_rate / (10 if self.n_components else 1)
            if not recipe.is_plain:  # Adam moves all couplings at once, which shifts whole modes
                rate *= min(1, 100 / n_visible) ** (2 if self.n_components else 1)
        may_temper = recipe.may_temper and self.lateral_sampler == "gibbs"
        return replace(recipe, lateral_learning_rate=float(rate), may_temper=may_temper)

    def _blank_machine(self, n_visible: int, X: Any) -> SemiRestrictedMachine:
        weights, visible, hidden = self._blank_parameters(n_visible)
        return SemiRestrictedMachine(weights, visible, hidden, np.zeros((n_visible, n_visible)))

    def _initial_activity(self, machine: Machine) -> float:
        # The lateral weights leave so weak a gradient that, without Adam's scaling, weight decay
        # would switch rarely active units off for good.
        return 0.5 if self.optimizer == "sgd" else super()._initial_activity(machine)

    def _for_training(self, machine: Machine) -> Machine:
        if self.lateral_sampler == "gibbs":
            return machine
        arrays = machine.parameters()
        return MeanFieldMachine(**arrays, n_updates=self.n_mean_field_steps, damping=self.damping)

    def _machine(self) -> SemiRestrictedMachine:
        lateral = finite_array("lateral_", self.lateral_, (self.n_features_in_,) * 2)
        if not issymmetric(lateral, atol=1e-6) or lateral.diagonal().any():
            raise ValueError("lateral_ must stay symmetric, with a zero diagonal.")
        weights, visible, hidden = self._checked_arrays()
        return SemiRestrictedMachine(weights, visible, hidden, lateral)

    def _n_couplings(self, n_visible: int) -> int:
        return super()._n_couplings(n_visible) + n_visible**2

    def _adopt(self, machine: Machine) -> None:
        super()._adopt(machine)
        lateral = machine.parameters()["lateral"]
        self.lateral_ = (lateral + lateral.T) / 2  # rounding lets the two halves drift apart

    def _parameter_arrays(self) -> list[np.ndarray]:
        return [*super()._parameter_arrays(), self.lateral_]

    def _take_extra(self, **extra: Any) -> None:
        shape, lateral = (self.n_features_in_,) * 2, extra["lateral"]
        lateral = np.zeros(shape) if lateral is None else finite_array("lateral", lateral, shape)
        if not np.allclose(lateral, lateral.T, atol=1e-6) or lateral.diagonal().any():
            raise ValueError(
                "lateral must be symmetric with a zero diagonal; the energy holds x'Lx/2. Add "
                "half of a diagonal to intercept_visible."
            )
        self.lateral_ = (lateral + lateral.T) / 2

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
        return cls._given(
            components, intercept_visible, intercept_hidden, X, params, lateral=lateral
        )
