"""The RBM for binary data."""

from typing import Any

from sklearn import neural_network
from sklearn.utils.validation import check_is_fitted

from skdbn._codecs.discrete import Bits
from skdbn._estimator.parameters import unless_auto
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.layer import Layer
from skdbn._training.start import Start
from skdbn._units.binary import Binary
from skdbn.rbm._arguments import SMALL_SPREAD
from skdbn.rbm._binary import BinaryRBM
from skdbn.rbm._docs import fill_docstring

# scikit-learn's users pass rates such as 0.06 and 0.1. Above this one Adam learns worse features
# than plain SGD does, and switches many hidden units off.
_HIGHEST_ADAM_RATE = 0.02
_SKLEARN_BATCH_SIZE = 10
_SKLEARN_EPOCHS = 10
_OWN_TRAINING_ARGUMENTS = (
    "optimizer",
    "algorithm",
    "n_gibbs_steps",
    "n_chains",
    "momentum",
    "weight_decay",
    "decay_scale",
    "validation_fraction",
)


@fill_docstring
class BernoulliRBM(BinaryRBM):
    """Restricted Boltzmann machine with binary visible and hidden units.

    The energy is ``-y'Wx - b'x - c'y``. Values in [0, 1] train and transform as probabilities.
    Only rows of 0 and 1 have a likelihood.

    Code written for scikit-learn's class trains as it does there, if `learning_rate` is above 0.02
    and no training argument is set that scikit-learn lacks: by SGD without momentum, from zero
    biases, and by default for 10 epochs in batches of 10.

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

    def _with_defaults(self) -> "BernoulliRBM":
        settings = super()._with_defaults()
        is_ported = all(getattr(self, name) in ("auto", None) for name in _OWN_TRAINING_ARGUMENTS)
        if is_ported and unless_auto(self.learning_rate, 0) > _HIGHEST_ADAM_RATE:
            settings.optimizer = "sgd"
            settings.momentum = 0
            settings.batch_size = unless_auto(self.batch_size, _SKLEARN_BATCH_SIZE)
            settings.n_iter = unless_auto(self.n_iter, _SKLEARN_EPOCHS)
        return settings

    def _start(self, layer: Layer) -> Start:
        settings = self._with_defaults()
        if settings.optimizer == "sgd" and settings.momentum == 0:
            # That rule is too slow to wake hidden units that start mostly off.
            return Start(activity=1 / 2, spread=SMALL_SPREAD, matches_means=False)
        return super()._start(layer)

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
