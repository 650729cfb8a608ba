"""The RBM for binary data."""

from dataclasses import replace
from typing import Any

from sklearn import neural_network
from sklearn.utils.validation import check_is_fitted

from skdbn._codecs.discrete import Bits
from skdbn._estimator.parameters import unless_auto
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.layer import Layer
from skdbn._training.recipe import Recipe
from skdbn._training.start import Start
from skdbn._units.binary import Binary
from skdbn.rbm._arguments import MOMENTUM, SMALL_SPREAD
from skdbn.rbm._binary import BinaryRBM
from skdbn.rbm._docs import fill_docstring

# scikit-learn's users pass rates such as 0.06 and 0.1. Adam takes whole steps on the faintest
# gradient, and above this rate they switch hidden units off.
_HIGHEST_AUTO_RATE = 0.01
_WIDEST_START = 0.1


@fill_docstring
class BernoulliRBM(BinaryRBM):
    """Restricted Boltzmann machine with binary visible and hidden units.

    The energy is ``-y'Wx - b'x - c'y``. Values in [0, 1] train and transform as probabilities.
    Only rows of 0 and 1 have a likelihood.

    scikit-learn's usual rates are too high for Adam. So ``optimizer="auto"`` steps at no more than
    0.01, and answers a higher `learning_rate` with larger first weights. "adam" takes it as it is.

    Parameters
    ----------
    n_components : int, default=256
        Hidden units.
    {training_parameters}

    Attributes
    ----------
    {weight_attributes}
    {fitted_attributes}

    Examples
    --------
    Two equally likely patterns cost ln 2 = 0.69 nats:

    >>> from skdbn import BernoulliRBM
    >>> X = [[1, 1, 0, 0], [0, 0, 1, 1]] * 100
    >>> rbm = BernoulliRBM(4, random_state=0).fit(X)
    >>> round(rbm.score(X), 1)
    -0.7
    """

    def _layer(self) -> Layer:
        n_visible = self.n_features_in_
        return Layer(Bipartite.of(Binary(n_visible), *self._checked_arrays(n_visible)), Bits())

    def _blank_layer(self, n_features: int, X: Any, weight: Any) -> Layer:
        return Layer(Bipartite.blank(Binary(n_features), self.n_components), Bits())

    def _excess_rate(self) -> float:
        excess = unless_auto(self.learning_rate, 0) - _HIGHEST_AUTO_RATE
        return max(float(excess), 0.0) if self.optimizer == "auto" else 0.0

    def _recipe(self, layer: Layer, n_rows: int) -> Recipe:
        recipe = super()._recipe(layer, n_rows)
        return replace(recipe, learning_rate=_HIGHEST_AUTO_RATE) if self._excess_rate() else recipe

    def _start(self, layer: Layer) -> Start:
        start = super()._start(layer)
        if self.optimizer == "sgd":
            # The less momentum it has, the slower it is to wake hidden units that start mostly off.
            momentum = unless_auto(self.momentum, MOMENTUM["sgd"])
            return replace(start, activity=max(start.activity, (1 - momentum) / 2))
        # A high rate goes with few epochs, of which small weights would spend many growing apart.
        spread = min(SMALL_SPREAD + 2 * self._excess_rate(), _WIDEST_START)
        return replace(start, spread=spread, ties_pairs=True)

    @classmethod
    def from_sklearn(cls, rbm: Any, X: Any = None, **params: Any) -> "BernoulliRBM":
        """Return scikit-learn's fitted RBM as a model with a real likelihood.

        Parameters
        ----------
        rbm : sklearn.neural_network.BernoulliRBM
            A fitted model. Its weights are copied, and its `random_state` if that is an integer.
        X : array-like of shape (n_samples, n_features), optional
            Typical data, which places and checks the annealing as training data would.
        **params
            Constructor arguments, such as `partition`.

        Returns
        -------
        BernoulliRBM
            With the same `transform`.
        """
        if not isinstance(rbm, neural_network.BernoulliRBM):
            raise TypeError(f"rbm must be scikit-learn's BernoulliRBM; got {type(rbm).__name__}.")
        check_is_fitted(rbm)
        if isinstance(rbm.random_state, int):
            params.setdefault("random_state", rbm.random_state)
        weights = rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_
        model = cls.from_parameters(*weights, X=X, **params)
        model._hidden_samples = getattr(rbm, "h_samples_", model.h_samples_).astype(bool)
        if hasattr(rbm, "feature_names_in_"):
            model.feature_names_in_ = rbm.feature_names_in_.copy()
        return model
