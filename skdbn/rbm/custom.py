"""The RBM with visible units of the user's own type."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any

import numpy as np

from skdbn._codecs.discrete import Identity
from skdbn._estimator.parameters import RandomState
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.layer import Layer
from skdbn._runtime.blocks import dense_blocks
from skdbn._units.elementwise import Elementwise
from skdbn.rbm._base import BaseRBM
from skdbn.rbm._docs import fill_docstring


class UnitType(ABC):
    """A type of visible unit for `CustomRBM`: an exponential family of one number.

    Under any real field f, ``log p(x) = f * x + log_measure(x) - log_partition(f)``. Each method
    acts on a float64 array of any shape, element by element. `fit` checks that they agree.

    Attributes
    ----------
    is_discrete : bool, default=True
        Whether p(x) is a probability. Set it to False for a density.

    Examples
    --------
    Spins of -1 and +1:

    >>> import numpy as np
    >>> from skdbn import UnitType
    >>> class Spins(UnitType):
    ...     def log_measure(self, x):
    ...         return np.where(abs(x) == 1, 0.0, -np.inf)
    ...     def log_partition(self, field):
    ...         return np.logaddexp(field, -field)
    ...     def mean(self, field):
    ...         return np.tanh(field)
    ...     def quantile(self, field, level):
    ...         return np.sign(np.tanh(field) + 2 * level - 1)
    """

    is_discrete = True

    @abstractmethod
    def log_measure(self, x: np.ndarray) -> np.ndarray:
        """Return the log of each value's base measure: -inf for one that a unit cannot take."""

    @abstractmethod
    def log_partition(self, field: np.ndarray) -> np.ndarray:
        """Return the log of the sum, or integral, of ``exp(field * x + log_measure(x))``."""

    @abstractmethod
    def mean(self, field: np.ndarray) -> np.ndarray:
        """Return the mean of x, which is the derivative of `log_partition`."""

    @abstractmethod
    def quantile(self, field: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Return the x below which lies the share `level` of the mass. Draws are made with it."""


@fill_docstring
class CustomRBM(BaseRBM):
    """Restricted Boltzmann machine with visible units of your own type, and binary hidden ones.

    The energy is ``-y'Wx - b'x - c'y - sum(log_measure(x))``.

    Parameters
    ----------
    units : UnitType
        What each visible unit is.
    n_components : int, default=100
        Hidden units.
    {training_parameters}

    Attributes
    ----------
    {weight_attributes}
    {fitted_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.stats import poisson
    >>> from scipy.special import gammaln
    >>> from skdbn import CustomRBM, UnitType
    >>> class Counts(UnitType):
    ...     def log_measure(self, x):
    ...         return np.where(x == np.rint(abs(x)), -gammaln(abs(x) + 1), -np.inf)
    ...     def log_partition(self, field):
    ...         return np.exp(field)
    ...     mean = log_partition
    ...     def quantile(self, field, level):
    ...         return poisson.ppf(level, np.exp(field))
    >>> X = np.random.default_rng(0).poisson(2, (300, 1))
    >>> rbm = CustomRBM(Counts(), 2, n_iter=5, random_state=0).fit(X)
    >>> round(float(np.exp(rbm.score_samples(np.arange(30)[:, None])).sum()), 6)
    1.0
    """

    units: UnitType
    _fitted_units: UnitType  # a copy, since the kept log Z holds for it alone

    def __init__(
        self,
        units: UnitType,
        n_components: int = 100,
        *,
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
        validation_fraction: float | str = "auto",
        partition: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    def _is_discrete(self) -> bool:
        return self._fitted_units.is_discrete

    def _check_values(self, X: Any, *, scoring: bool) -> None:
        kind = self._fitted_units
        for block in dense_blocks(X):
            is_foreign = ~np.isnan(block)
            is_foreign[is_foreign] = ~np.isfinite(kind.log_measure(block[is_foreign]))
            if is_foreign.any():
                row, column = np.argwhere(is_foreign)[0]
                raise ValueError(
                    f"Column {column} holds {block[row, column]:g}, which a unit of the type "
                    f"{type(kind).__name__} cannot take."
                )

    def _take_units(self) -> None:
        if not isinstance(self.units, UnitType):
            raise TypeError(f"units must be an instance of a UnitType; got {self.units!r}.")
        Elementwise(self.units, 1).check_consistent()
        self._fitted_units = deepcopy(self.units)

    def _read_training(
        self, X: Any, sample_weight: Any, owner: Any = None, *, reset: bool = True
    ) -> tuple[Any, np.ndarray | None]:
        if reset:
            self._take_units()
        return super()._read_training(X, sample_weight, owner, reset=reset)

    def _completed(self, X: Any) -> "CustomRBM":
        self._take_units()
        return super()._completed(X)

    def _blank_layer(self, n_features: int, X: Any, weight: Any) -> Layer:
        units = Elementwise(self._fitted_units, n_features)
        return Layer(Bipartite.blank(units, self.n_components), Identity())

    def _layer(self) -> Layer:
        n_visible = self.n_features_in_
        units = Elementwise(self._fitted_units, n_visible)
        return Layer(Bipartite.of(units, *self._checked_arrays(n_visible)), Identity())
