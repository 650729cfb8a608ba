"""The RBM for binary data."""

from dataclasses import replace
from typing import Any

from sklearn import neural_network
from sklearn.utils.validation import check_is_fitted

from skdbn.rbm._base import BaseRBM
from skdbn.rbm._binary import BernoulliParameters
from skdbn.rbm._docs import fill_docstring


@fill_docstring
class BernoulliRBM(BaseRBM):
    """Restricted Boltzmann machine with binary visible and hidden units.

    The energy is ``-y'Wx - b'x - c'y``. Values in [0, 1] train and transform as probabilities.
    Only rows of 0 and 1 have a likelihood.

    scikit-learn's usual rates are too high for Adam. So ``optimizer="auto"`` steps at no more than
    0.01, and answers a higher `learning_rate` with larger first weights. "adam" takes it as it is.

    Parameters
    ----------
    n_components : int, default=256
        Hidden units.
    {hidden_units}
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

    _family = BernoulliParameters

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
        if hasattr(rbm, "h_samples_"):
            model.record_ = replace(model.record_, hidden_samples=rbm.h_samples_.astype(bool))
        if hasattr(rbm, "feature_names_in_"):
            model.feature_names_in_ = rbm.feature_names_in_.copy()
        return model
