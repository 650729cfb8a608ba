"""The RBM for real-valued data."""

from dataclasses import replace
from typing import Any

import numpy as np

from skdbn._estimator.data import check_not_masked, column_moments, finite_array, warn_floor
from skdbn._estimator.parameters import RandomState
from skdbn._machines.base import Machine
from skdbn._machines.gaussian import SIGMA_FLOOR, GaussianMachine
from skdbn.rbm._base import BaseRBM
from skdbn.rbm._docs import fill_docstring

# Values this many sigmas apart each have a peak of their own, which further training only sharpens.
_RESOLVED_STEP = 4.0
_MIN_REPEATS = 10
_ROUNDING = 1e-4  # in sigmas


@fill_docstring
class GaussianRBM(BaseRBM):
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

    _binary = False
    _prior_precision = 0.5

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
        self.sigma = sigma

    def _check_parameters(self, n_visible: int) -> None:
        super()._check_parameters(n_visible)
        self._fixed_sigma(n_visible)

    def _fixed_sigma(self, n_visible: int) -> np.ndarray | None:
        if isinstance(self.sigma, str) and self.sigma == "learn":
            return None
        check_not_masked(self.sigma, "sigma")
        sigma = np.asarray(self.sigma)
        is_numeric = sigma.dtype.kind in "iuf" and sigma.shape in ((), (n_visible,))
        if not (is_numeric and np.all(np.isfinite(sigma) & (sigma > 0))):
            raise ValueError(
                f"sigma must be 'learn', a positive number, or {n_visible} positive numbers, one "
                f"for each feature; got {self.sigma!r}."
            )
        return np.full(n_visible, sigma, np.float64)

    def _blank_machine(self, n_visible: int, X: Any) -> GaussianMachine:
        mean, scale, constant = column_moments(X)
        weights, visible, hidden = self._blank_parameters(n_visible)
        self._unit = scale
        sigma = self._fixed_sigma(n_visible)
        if sigma is not None:
            return GaussianMachine(weights, visible, hidden, mean, sigma)
        log_sigma = np.where(constant & (X.shape[0] > 1), np.log(SIGMA_FLOOR), 0.0)
        return GaussianMachine(weights, visible, hidden, mean, scale, log_sigma)

    def _adam_rate(self, n_visible: int) -> float:
        # At a higher rate, most units of a wide layer switch off for good.
        return min(super()._adam_rate(n_visible), 0.06 / self.n_components**0.5)

    def _initial_activity(self, machine: Machine) -> float:
        # Units that are on half the time can only lighten the tails.
        return min(super()._initial_activity(machine), 0.15)

    def _initial_spread(self, machine: Machine, activity: float) -> float:
        if self.optimizer == "sgd":
            return super()._initial_spread(machine, activity)
        # Whitened data gives tiny weights no gradient. These add up to a third to the variance.
        return 0.6 / np.sqrt(activity * (1 - activity)) / np.sqrt(machine.weights.shape).sum()

    def _for_training(self, machine: Machine) -> Machine:
        assert isinstance(machine, GaussianMachine)
        if self.optimizer != "sgd" or machine.log_sigma is not None:
            return machine
        # The paper's rates and decay are for the product of y with whitened x, not with x / sigma.
        # On the larger gradient, its recipe ends in a spurious mode more often than not.
        scale = np.minimum(1, machine.unit / self._unit).astype(np.float32)
        return replace(machine, step_scale=np.tile(scale, (machine.n_hidden, 1)))

    def _machine(self) -> GaussianMachine:
        weights, visible, hidden = self._checked_arrays()
        sigma, centre = finite_array("sigma_", self.sigma_, visible.shape), self._centre
        if sigma.min() <= 0:
            raise ValueError("sigma_ must be positive.")
        visible, hidden = (visible - centre) / sigma, hidden + weights @ (centre / sigma)
        return GaussianMachine(weights, visible, hidden, centre, sigma)

    def _resumed_machine(self) -> Machine:
        fixed = self._fixed_sigma(len(self.sigma_))
        if fixed is not None and not np.array_equal(fixed, self.sigma_):
            raise ValueError("sigma differs from the fitted sigma_. Use 'learn', or call fit.")
        return super()._resumed_machine()

    def _trainable_machine(self) -> Machine:
        if self._fixed_sigma(len(self.sigma_)) is not None:
            return self._machine()
        return replace(self._machine(), unit=self._unit, log_sigma=np.log(self.sigma_ / self._unit))

    def _adopt(self, machine: Machine) -> None:
        assert isinstance(machine, GaussianMachine)
        self._centre, self.sigma_ = machine.centre, machine.sigma
        self.components_ = machine.weights
        self.intercept_visible_ = machine.decode(machine.visible_bias)
        self.intercept_hidden_ = machine.hidden_bias - machine.weights @ (
            self._centre / self.sigma_
        )

    def _store(self, machine: Machine, typical: np.ndarray, rng: np.random.Generator) -> None:
        super()._store(machine, typical, rng)
        if self._fixed_sigma(machine.n_visible) is None:
            self._warn_if_floor_decides(typical)

    def _warn_if_floor_decides(self, typical: np.ndarray) -> None:
        """A sigma on its way to the floor counts too: the score then measures the training time."""
        steps = np.diff(np.sort(typical, axis=0), axis=0)
        smallest_step = steps.min(axis=0, where=steps > _ROUNDING, initial=np.inf)
        repeats = (steps <= _ROUNDING).sum(axis=0) >= max(_MIN_REPEATS, len(typical) / 2)
        is_resolved = repeats & (smallest_step > _RESOLVED_STEP) & (smallest_step < np.inf)
        floored = np.flatnonzero(is_resolved | (self.sigma_ < 1.1 * SIGMA_FLOOR * self._unit))
        if len(floored):
            more = " and others" * (len(floored) > 10)
            warn_floor(
                f"in columns {floored[:10].tolist()}{more}, sigma is at its lower limit or is "
                "shrinking onto a few repeated values"
            )

    def _parameter_arrays(self) -> list[np.ndarray]:
        return [*super()._parameter_arrays(), self.sigma_]

    def _energy_offset(self) -> float:
        machine = self._machine()
        return -machine.log_jacobian - float(machine.visible_bias @ machine.visible_bias) / 2

    def _take_extra(self, **extra: Any) -> None:
        sigma = self._fixed_sigma(self.n_features_in_)
        if sigma is None:
            raise ValueError("from_parameters needs the model's sigma as numbers.")
        self.sigma_, self._unit, self._centre = sigma, sigma, self.intercept_visible_

    def _typical_states(self, rows: np.ndarray) -> np.ndarray:
        self._centre = np.median(rows, axis=0)
        return np.clip(self._machine().encode(rows), -1e15, 1e15)  # squares stay within float32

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
        return cls._given(
            components, intercept_visible, intercept_hidden, X, {**params, "sigma": sigma}
        )
