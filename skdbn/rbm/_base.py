"""The estimator that every RBM is. Its family's `Parameters` make the difference."""

from typing import Any, ClassVar, TypeVar

import numpy as np

from skdbn._data.weights import drops_weightless_rows
from skdbn._estimator.attributes import finite_array, fitted
from skdbn._estimator.base import all_or_nothing, model_of
from skdbn._estimator.parameters import RandomState, make_rng
from skdbn.likelihood._method import partition_method
from skdbn.rbm._docs import fill_docstring
from skdbn.rbm._fitted import RBMRecord
from skdbn.rbm._fitting import (
    fit_first_chunk,
    fit_layer,
    fit_next_chunk,
    input_rows,
    placed_by,
    read_given,
)
from skdbn.rbm._migrate import migrate_rbm
from skdbn.rbm._model import BoltzmannModel, gibbs
from skdbn.rbm._parameters import Parameters

Self = TypeVar("Self", bound="BaseRBM")


class BaseRBM(BoltzmannModel):
    """Validates, calls the training algorithms and keeps their record."""

    _family: ClassVar[type[Parameters]]
    record_: RBMRecord

    n_components: int
    n_iter: int | str
    learning_rate: float | str
    optimizer: str
    partition: Any
    random_state: RandomState
    # For the families, and the saved models, that have no such argument
    hidden_units = "bernoulli"
    weight_sparsity = 0.0

    components_ = fitted("parameters.weights")
    intercept_visible_ = fitted("parameters.visible_bias")
    intercept_hidden_ = fitted("parameters.hidden_bias")
    h_samples_ = fitted("h_samples", editable=False)
    learning_curve_ = fitted("curve", optional=True)

    gibbs = gibbs

    def __init__(
        self,
        n_components: int = 256,
        *,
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

    @all_or_nothing
    @drops_weightless_rows
    @fill_docstring
    def fit(self: Self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train the layer from scratch.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, with any gaps. Sparse and memory-mapped numbers are read in chunks.
        {training_rows}

        Returns
        -------
        self
        """
        schema, batch = self._family.read(
            options=self, owner=self, X=X, sample_weight=sample_weight
        )
        self._family.check_job(self, schema, batch.n_rows)
        parameters, blank = self._family.blank(self, schema, batch)
        rows = input_rows(blank, batch, self.random_state)
        self.record_ = fit_layer(self, parameters, blank, rows)
        return self

    @all_or_nothing
    @drops_weightless_rows
    @fill_docstring
    def partial_fit(self: Self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on for one pass over `X`, in batches, at a constant learning rate.

        The chains and the optimiser go on from the last call. Real columns take the units of
        their steps from the first rows seen, so make that chunk representative. Labels that are
        new to a column join its categories, unless those were stated.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            A chunk of the training rows, of any size.
        {training_rows}

        Returns
        -------
        self
        """
        if hasattr(self, "record_"):
            self.record_ = fit_next_chunk(self, self.record_, X, sample_weight)
            return self
        schema, batch = self._family.read(
            options=self, owner=self, X=X, sample_weight=sample_weight
        )
        self._family.check_job(self, schema, batch.n_rows)
        self.record_ = fit_first_chunk(self, *self._family.blank(self, schema, batch), batch)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return each hidden unit's mean: for a bit, the probability that it is on.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows. Gaps are summed out. A binary model reads values in [0, 1] as probabilities.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            float32 for float32 input, and otherwise float64.
        """
        model = model_of(self)
        return model.features(model.read(X).values)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @classmethod
    @fill_docstring
    def from_parameters(
        cls: type[Self],
        components: Any,
        intercept_visible: Any,
        intercept_hidden: Any,
        *,
        X: Any = None,
        **params: Any,
    ) -> Self:
        """Return a fitted model with weights that were trained anywhere.

        Parameters
        ----------
        {given_parameters}

        Returns
        -------
        model
            Of this class, ready to score, sample and `partial_fit`.
        """
        model, arrays = cls._given(components, intercept_visible, intercept_hidden, params)
        return model._holding(model._given_parameters(arrays), X)

    @classmethod
    def _given(
        cls: type[Self], components: Any, visible: Any, hidden: Any, params: dict[str, Any]
    ) -> tuple[Self, dict[str, Any]]:
        """Begin `from_parameters`: return the unfitted model, and copies of the checked arrays."""
        weights = finite_array("components", components).copy()
        if weights.ndim != 2 or not weights.shape[1]:
            raise ValueError(f"components must be a matrix, hidden x visible; got {weights.shape}.")
        n_hidden, n_visible = weights.shape
        if params.setdefault("n_components", n_hidden) != n_hidden:
            raise ValueError(f"n_components must match the {n_hidden} rows of components.")
        hint = f", since components is {weights.shape}, hidden x visible"
        model = cls(**params)
        arrays: dict[str, Any] = {
            "weights": weights,
            "visible_bias": finite_array("intercept_visible", visible, (n_visible,), hint).copy(),
            "hidden_bias": finite_array("intercept_hidden", hidden, (n_hidden,), hint).copy(),
        }
        cls._family.check_arguments(model, n_visible)
        return model, arrays | {"hidden_units": model.hidden_units}

    def _given_parameters(self, arrays: dict[str, Any]) -> Parameters:
        return self._family(schema=self._family.schema_type(len(arrays["visible_bias"])), **arrays)

    def _holding(self: Self, parameters: Parameters, X: Any) -> Self:
        """End `from_parameters`."""
        self.n_features_in_ = parameters.schema.n_features
        rng = make_rng(self.random_state)
        record = RBMRecord(parameters=parameters).with_states(None, rng)
        if X is not None:
            record = placed_by(read_given(self, parameters, X, rng), record, rng)
        partition_method(self.partition, record.layer().machine)
        self.record_ = record
        return self

    def _migrate(self, old: dict[str, Any], version: int) -> None:
        migrate_rbm(old, self._family, version)


def family_of(rbm: BaseRBM) -> type[Parameters]:
    """Return the class that checks, starts and holds this estimator's parameters."""
    return rbm._family
