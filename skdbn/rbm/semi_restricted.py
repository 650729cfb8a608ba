"""The RBM with lateral connections."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skdbn._codecs.discrete import Bits
from skdbn._estimator.parameters import RandomState, check_integer, check_number, check_option
from skdbn._machines.lateral import Lateral, MeanFieldChains
from skdbn._machines.layer import Layer
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._training.recipe import Recipe
from skdbn._training.start import Start
from skdbn._units.binary import Binary
from skdbn.rbm._binary import BinaryRBM
from skdbn.rbm._docs import fill_docstring
from skdbn.rbm._lateral import checked_lateral

_LATERAL_RATE_SHARE = 0.1  # beside hidden units, as in Theis et al.
# Adam moves all couplings at once, which beyond this many features shifts whole modes.
_FEATURES_AT_FULL_RATE = 100


@fill_docstring
class SemiRestrictedRBM(BinaryRBM):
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

    _min_components = 0
    _parameter_names = (*BinaryRBM._parameter_names, "lateral_")

    # Above another layer, or with given weights, the lateral ones start near their best.
    _models_data = False

    lateral_learning_rate: float | str
    lateral_sampler: str
    n_mean_field_steps: int
    damping: float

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
        decay_scale: float | None = None,
        validation_fraction: float | str = "auto",
        partition: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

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

    def _n_couplings(self, n_visible: int) -> int:
        return super()._n_couplings(n_visible) + n_visible**2

    def _recipe(self, layer: Layer, n_rows: int) -> Recipe:
        # Where the lateral weights explain the rows, a rate that keeps all units alive fits worse.
        recipe = replace(super()._recipe(layer, n_rows), has_spare_units=True)
        recipe = replace(recipe, own_rates=self._own_rates(recipe, layer.machine.n_visible))
        if self.lateral_sampler == "gibbs":
            return recipe
        chains = partial(MeanFieldChains, n_updates=self.n_mean_field_steps, damping=self.damping)
        return replace(recipe, make_chains=chains, jumps=False)

    def _own_rates(self, recipe: Recipe, n_visible: int) -> dict[str, float]:
        if not isinstance(self.lateral_learning_rate, str):
            return {"lateral": float(self.lateral_learning_rate)}
        share = 1 if recipe.is_plain else min(1, _FEATURES_AT_FULL_RATE / n_visible)
        rate = share * recipe.learning_rate
        if not self.n_components or (recipe.jumps and not recipe.is_plain and self._models_data):
            # Hidden units that learned faster would take the pairs' work, and do it worse.
            return {"lateral": rate, "weights": rate}
        return {"lateral": _LATERAL_RATE_SHARE * share * rate}

    def _start(self, layer: Layer) -> Start:
        # The lateral weights leave so weak a gradient that, without Adam's scaling, weight decay
        # would switch rarely active units off for good.
        start = super()._start(layer)
        return replace(start, activity=1 / 2) if self.optimizer == "sgd" else start

    def _blank_layer(self, n_features: int, X: Any, weight: Any) -> Layer:
        self._models_data = X is not None
        n_hidden = self.n_components
        shapes = [(n_hidden, n_features), (n_features,), (n_hidden,), (n_features, n_features)]
        return _lateral_layer(*map(np.zeros, shapes))

    def _layer(self) -> Layer:
        lateral = checked_lateral("lateral_", self.lateral_, self.n_features_in_)
        return _lateral_layer(*self._checked_arrays(self.n_features_in_), lateral)

    def _adopt(self, layer: Layer) -> None:
        super()._adopt(layer)
        lateral = layer.parameters()["lateral"]
        self.lateral_ = (lateral + lateral.T) / 2  # rounding lets the two halves drift apart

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
        model = cls._with_arrays(components, intercept_visible, intercept_hidden, params)
        n_visible = model.n_features_in_
        given = np.zeros((n_visible, n_visible)) if lateral is None else lateral
        checked = checked_lateral("lateral", given, n_visible)
        model.lateral_ = (checked + checked.T) / 2
        return model._completed(X)


def _lateral_layer(weights: np.ndarray, *others: np.ndarray) -> Layer:
    n_hidden, n_visible = weights.shape
    return Layer(Lateral(Binary(n_visible), Binary(n_hidden), weights, *others), Bits())
