"""The RBM for tables of numbers, labels and dates."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from skdbn._estimator.attributes import fitted
from skdbn._estimator.parameters import RandomState
from skdbn.rbm._base import BaseRBM
from skdbn.rbm._docs import fill_docstring
from skdbn.rbm._tabular import MixedParameters, given_mixed, stated_schema


@fill_docstring
class MixedRBM(BaseRBM):
    """Restricted Boltzmann machine for tables of numbers, labels and dates.

    Each column is a Potts unit, as in a `CategoricalRBM`: over its labels, or over cells of its
    numbers, along which the weights vary smoothly. The score is a probability in the labels times
    a density in the numbers, which on integers is a probability too. Samples keep each column's
    type, step and bounds.

    Parameters
    ----------
    n_components : int, default=100
        Hidden units.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        The categorical columns, as a boolean mask, numbers or names. "from_dtype" takes those of
        text, booleans and pandas categoricals; None takes none. The others are numeric.
    {categories}
    {numeric}
    {hidden_units}
    {training_parameters}

    Attributes
    ----------
    {columns_}
    sigma_ : ndarray of shape (n_gaussian_features,)
        Standard deviation of each Gaussian column given the hidden units, in its own units.
    {table_attributes}
    {fitted_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from skdbn import MixedRBM
    >>> rng = np.random.default_rng(0)
    >>> X = [[kind, rng.normal(mass)] for kind, mass in [("cat", 4), ("dog", 9)] * 300]
    >>> rbm = MixedRBM(4, random_state=0).fit(X)
    >>> usual, odd = rbm.score_samples([["cat", 4.0], ["cat", 9.0]])
    >>> bool(usual > odd + 3)
    True
    """

    _family = MixedParameters

    categories: Any
    categorical_features: Any
    numeric: Any

    sigma_ = fitted("parameters.sigma")
    columns_ = fitted("schema.description", editable=False)
    categories_ = fitted("schema.categories", editable=False)
    is_categorical_ = fitted("schema.is_categorical", editable=False)

    def __init__(
        self,
        n_components: int = 100,
        *,
        categorical_features: Any = "from_dtype",
        categories: Any = "auto",
        numeric: Any = "auto",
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
        sigma: Any = 1.0,
        X: Any = None,
        **params: Any,
    ) -> "MixedRBM":
        """Return a fitted model with weights that were trained anywhere, in any gauge.

        The columns are read from `X` as `fit` would, which sorts labels that are not stated.
        Without `X`, pass `categories` with an entry for each column: its labels, or None if it is
        real. Real columns are Gaussian, as with ``numeric="gaussian"``.

        Parameters
        ----------
        {given_parameters}
        sigma : float or array-like of shape (n_real_features,), default=1.0
            Standard deviation of the real columns given the hidden units.

        Returns
        -------
        MixedRBM
            Ready to score, sample and `partial_fit`.
        """
        if params.setdefault("numeric", "gaussian") != "gaussian":
            raise ValueError("from_parameters needs numeric='gaussian': cells come only from fit.")
        model, arrays = cls._given(components, intercept_visible, intercept_hidden, params)
        if X is None:
            n_entries = len(arrays["visible_bias"])
            is_categorical = stated_schema(model.categories, n_entries).is_categorical
            chosen = params.get("categorical_features", is_categorical)
            chosen = is_categorical if isinstance(chosen, str) else chosen
            places = np.flatnonzero(chosen) if np.asarray(chosen).dtype == bool else chosen
            if set(places if np.ndim(places) else ()) != set(np.flatnonzero(is_categorical)):
                raise ValueError(
                    "categorical_features disagrees with categories. Without X, categories needs "
                    "an entry for every column: its labels, or None if it is real."
                )
            model.categorical_features = is_categorical.tolist()  # so that a clone reads X alike
        return model._holding(given_mixed(model, arrays, X, sigma), X)
