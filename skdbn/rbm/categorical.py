"""The RBM for categorical data."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from skdbn._estimator.attributes import fitted
from skdbn._estimator.parameters import RandomState
from skdbn.rbm._base import BaseRBM
from skdbn.rbm._docs import fill_docstring
from skdbn.rbm._potts import CategoricalParameters
from skdbn.rbm._tabular import given_table


@fill_docstring
class CategoricalRBM(BaseRBM):
    """Restricted Boltzmann machine with a Potts unit for each column.

    The energy is ``-y'Wx - b'x - c'y``, where x is one-hot in each column. `X` holds labels:
    strings, integers or pandas categoricals, in a frame, an array or a list of rows.

    Parameters
    ----------
    n_components : int, default=100
        Hidden units.
    {categories}
    lateral : bool, default=False
        Couple the columns in pairs too, which adds ``-x'Lx/2``. With ``n_components=0`` that is
        the Potts model. Its cost grows with the square of all columns' labels.
    {hidden_units}
    {training_parameters}

    Attributes
    ----------
    {table_attributes}
    lateral_ : ndarray of shape (n_states, n_states) or None
        Couplings L, if `lateral`: symmetric, zero within a column, and in the zero-sum gauge.
        `from_parameters` leaves them at zero, to be set.
    {fitted_attributes}

    Examples
    --------
    Two equally likely sequences cost ln 2 = 0.7 nats:

    >>> from skdbn import CategoricalRBM
    >>> X = [list("ACGT"), list("CAAG")] * 3000
    >>> rbm = CategoricalRBM(8, categories=list("ACGT"), n_iter=30, random_state=0).fit(X)
    >>> round(rbm.score(X), 1)
    -0.7
    >>> rbm.components_.shape
    (8, 16)
    """

    lateral = False  # in a saved model that has no such argument

    _family = CategoricalParameters

    lateral_ = fitted("parameters.lateral")
    sigma_ = fitted("parameters.sigma", editable=False)
    categories_ = fitted("schema.categories", editable=False)
    is_categorical_ = fitted("schema.is_categorical", editable=False)

    def __init__(
        self,
        n_components: int = 100,
        *,
        categories: Any = "auto",
        lateral: bool = False,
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The tag `string` stays off, as in OneHotEncoder: it promises to take any object unread.
        tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    @classmethod
    @fill_docstring
    def from_parameters(
        cls,
        components: Any,
        intercept_visible: Any,
        intercept_hidden: Any,
        *,
        X: Any = None,
        **params: Any,
    ) -> "CategoricalRBM":
        """Return a fitted model with weights that were trained anywhere, in any gauge.

        The labels come from the argument `categories`, or else from `X`, in sorted order. To copy
        a fitted model, pass its `categories_`.

        Parameters
        ----------
        {given_parameters}

        Returns
        -------
        CategoricalRBM
            Ready to score, sample and `partial_fit`.
        """
        model, arrays = cls._given(components, intercept_visible, intercept_hidden, params)
        parameters = CategoricalParameters(**given_table(model, arrays, X))
        if not parameters.schema.is_discrete:
            raise ValueError(
                "categories must give every column labels. Use MixedRBM for real ones."
            )
        if model.lateral:
            parameters = replace(parameters, lateral=np.zeros((len(parameters.visible_bias),) * 2))
        return model._holding(parameters, X)
