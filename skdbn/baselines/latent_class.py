"""The latent class model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skdbn._data.coding import Coding
from skdbn._data.revision import descents
from skdbn._data.schema import Batch
from skdbn._data.shapes import N_SMOOTH_FEATURES
from skdbn._data.table_schema import ColumnArguments, TableSchema
from skdbn._data.weights import drops_weightless_rows
from skdbn._estimator.attributes import fitted
from skdbn._estimator.base import all_or_nothing, record_of
from skdbn._estimator.parameters import RandomState, make_rng
from skdbn._mixtures.em import PSEUDOCOUNT, VARIANCE_FLOOR, Run, block_rows, run_em, sum_over_blocks
from skdbn._mixtures.independent import IndependentColumns, SplitRows, start
from skdbn._mixtures.ordered import OrderedColumns
from skdbn._mixtures.starts import start_sample
from skdbn._runtime.rows import Blocks, Rows, as_counts
from skdbn.baselines._docs import with_shared_docs
from skdbn.baselines._latent_class_record import (
    LatentClassRecord,
    RowsSeen,
    gaussian_columns,
    least_variances,
)
from skdbn.baselines._mixture import Mixture, check_size

# Stepwise EM moves by the batch's share of all rows so far, to this power. It converges for any
# power in (0.5, 1]. At 1 it would be a plain average, which never forgets its poor first E steps.
_STEP_POWER = 0.7


@with_shared_docs
class LatentClassModel(Mixture):
    """Mixture of independent columns, for tables of numbers, labels and dates.

    Within each class a categorical column has a probability for each label, and a numeric one a
    smooth distribution over its cells. `X` may be a frame as read, text included; `sample` then
    gives one back, with each column's type, step and bounds.

    Parameters
    ----------
    n_components : int, default=1
        Number of classes.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        Which columns are categorical: a boolean mask, column numbers or names, or None for none.
        "from_dtype" takes those that hold text, booleans or pandas categories.
    categories : "auto", "shared", list or dict, default="auto"
        The labels of the categorical columns. "auto" takes those that a column's type declares,
        and otherwise those seen in it. "shared" pools the labels of all columns. Or state them:
        one list for all columns, a list for each, or a dict of lists by column. A label outside
        stated or declared ones is an error. An alphabet of the labels seen has one more, rare
        state, whose probability all other labels share. They warn when they are scored.
    {numeric}
    {em_parameters}
    {start_parameters}

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Class proportions.
    means_ : ndarray of shape (n_components, n_numeric_features)
        Class means of the numeric columns, in the units of `X`, or in days for dates (since 1970)
        and durations. It can be edited only if all are Gaussian.
    variances_ : ndarray of shape (n_components, n_numeric_features)
        Their variances, in those units squared.
    probabilities_ : list of ndarray of shape (n_components, n_labels)
        For each categorical column, the probability of each of its `categories_`, given that the
        cell is not in the rare state. Each row sums to 1.
    rare_probability_ : float
        The probability of the rare state, in each class and each column that has one. Read-only.
    categories_ : list of ndarray of shape (n_labels,)
        The labels of each categorical column. Read-only.
    is_categorical_ : ndarray of shape (n_features,)
        Which columns are categorical. Read-only.
    {columns_}
    {em_attributes}
    {input_attributes}

    Examples
    --------
    >>> from skdbn import LatentClassModel
    >>> X = [["cat", 3.5], ["cat", 4.5], ["dog", 18.0], ["dog", 22.0]] * 100
    >>> model = LatentClassModel(2, random_state=0).fit(X)
    >>> model.categories_[0].tolist()
    ['cat', 'dog']
    >>> dogs = model.predict([["dog", 20.0]])[0]
    >>> model.means_[dogs].round().tolist(), model.probabilities_[0][dogs].round(2).tolist()
    ([20.0], [0.0, 1.0])
    """

    categorical_features: Any
    categories: Any
    numeric: Any

    columns_ = fitted("schema.description", editable=False)
    rare_probability_ = fitted("rare_probability", editable=False)
    categories_ = fitted("schema.categories", editable=False)
    is_categorical_ = fitted("schema.is_categorical", editable=False)

    def __init__(
        self,
        n_components: int = 1,
        *,
        categorical_features: Any = "from_dtype",
        categories: Any = "auto",
        numeric: Any = "auto",
        max_iter: int = 500,
        tol: float = 1e-5,
        n_init: int = 1,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def means_(self) -> np.ndarray:
        """Each class's mean of each numeric column."""
        return record_of(self).moments()[0]

    @means_.setter
    def means_(self, value: Any) -> None:
        self.record_ = record_of(self).edited("means", value)

    @property
    def variances_(self) -> np.ndarray:
        """Each class's variance of each numeric column."""
        return record_of(self).moments()[1]

    @variances_.setter
    def variances_(self, value: Any) -> None:
        self.record_ = record_of(self).edited("variances", value)

    @property
    def probabilities_(self) -> Sequence[np.ndarray]:
        """Each class's probabilities of each categorical column's labels."""
        return record_of(self).label_tables()

    @probabilities_.setter
    def probabilities_(self, value: Any) -> None:
        self.record_ = record_of(self).edited("probabilities", value)

    def _read_training(self, X: Any, sample_weight: Any) -> tuple[TableSchema, Batch]:
        return TableSchema.learn(self, X, sample_weight, ColumnArguments.of(self))

    def _fit(
        self, schema: TableSchema, batch: Batch, rng: np.random.Generator
    ) -> tuple[LatentClassRecord, Run]:
        seen = RowsSeen.of(schema, batch)
        blocks = self._blocks(schema, seen, batch.values, as_counts(batch.weight))
        best = self._best_em(lambda sample: self._start(sample, schema, seen, rng), blocks, rng)
        return LatentClassRecord.of(schema, seen, best.model), best

    def _start(
        self, sample: SplitRows, schema: TableSchema, seen: RowsSeen, rng: np.random.Generator
    ) -> IndependentColumns:
        ordered = OrderedColumns.of(schema.coding, self.n_components)
        floors = least_variances(schema, seen)
        return start(sample, schema.coding.n_labels, self.n_components, rng, floors, ordered)

    def _blocks(self, schema: TableSchema, seen: RowsSeen, values: Any, weight: Any) -> Blocks:
        """Refuse what is too large, and return the rows in working coordinates."""
        coding = schema.coding
        n_labels = coding.n_labels
        n_curvatures = N_SMOOTH_FEATURES * int(n_labels[list(coding.ordered)].sum())
        check_size(self, int(n_labels.sum()) + n_curvatures + 2 * len(seen.mean) + 1)

        def split(block: np.ndarray) -> SplitRows:
            codes = seen.standardised(coding.codes(block), n_labels == 0)
            return SplitRows.of(codes, n_labels, coding.evidence(block))

        rows = Rows.of(values, weight).then(split)
        # Each block adds up all the tables, which should not cost more than its rows do.
        least = int(n_labels.sum()) // len(n_labels)
        return rows.in_blocks(max(block_rows(int(self.n_components) + len(n_labels)), least))

    @all_or_nothing
    @drops_weightless_rows
    @with_shared_docs
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "LatentClassModel":
        """Take one step of stepwise EM on a batch of rows.

        The first batch places the classes, so it should hold several rows of each. Later ones
        should come in random order. Their new labels join the alphabets that were not stated.

        Parameters
        ----------
        {training_rows}

        Returns
        -------
        self
            The updated model. `n_iter_` has grown by 1, and `converged_` is False.
        """
        self._check_parameters()
        is_first = not hasattr(self, "record_")
        schema, seen, mixture = (self._first_step if is_first else self._step)(X, sample_weight)
        n_iter = 1 if is_first else self.n_iter_ + 1
        self.record_ = replace(LatentClassRecord.of(schema, seen, mixture), n_iter=n_iter)
        self._warn_if_floored(mixture)
        return self

    def _first_step(self, X: Any, weight: Any) -> tuple[TableSchema, RowsSeen, IndependentColumns]:
        rng = make_rng(self.random_state)
        schema, batch = self._read_training(X, weight)
        seen = RowsSeen.of(schema, batch)
        with self._blas_limit():
            blocks = self._blocks(schema, seen, batch.values, as_counts(batch.weight))
            sample = start_sample(blocks, self.n_components, rng)
            first = self._start(sample, schema, seen, rng)
            return schema, seen, run_em(first, blocks, max_iter=1, tol=0).model

    def _step(self, X: Any, weight: Any) -> tuple[TableSchema, RowsSeen, IndependentColumns]:
        old = self.record_
        if self.n_components != len(old.weights):
            raise ValueError(
                f"n_components is {self.n_components}, but the model has {len(old.weights)} "
                "classes. Call fit to start anew."
            )
        before = old.mixture()
        schema, batch = old.schema.extend(self, X, weight, ColumnArguments.of(self))
        tables = _inherited(
            before, old.schema.coding, schema.coding, PSEUDOCOUNT / old.seen.effective_count
        )
        seen = RowsSeen.of(schema, batch, old.seen)
        # A constant column's floor came from its magnitude, which may dwarf the spread it now has.
        has_woken = old.seen.is_constant & ~seen.is_constant
        variances = np.where(has_woken, VARIANCE_FLOOR * np.square(seen.scale), old.variances)
        widened = replace(old, schema=schema, seen=seen, variances=variances, probabilities=tables)
        mixture = replace(
            widened.mixture(), ordered=OrderedColumns.of(schema.coding, len(old.weights))
        )

        with self._blas_limit():
            blocks = self._blocks(schema, seen, batch.values, batch.weight)
            _, statistics = sum_over_blocks(mixture.expect, blocks)
        # The batch speaks for all rows so far, so that the priors fade as they do in `fit`.
        total = blocks.rows.total_weight
        target = mixture.maximize(tuple(part / total * seen.effective_count for part in statistics))
        return schema, seen, mixture.towards(target, (total / seen.weight) ** _STEP_POWER)

    def _floor_complaint(self, model: IndependentColumns) -> str | None:
        complaint = super()._floor_complaint(model)
        if complaint is None:
            return None
        column = gaussian_columns(self.record_.schema)[model.floored_by_column.argmax()]
        name = self.feature_names_in_[column] if hasattr(self, "feature_names_in_") else int(column)
        return f"{complaint} in column {name!r}, which numeric='auto' would cut into cells"


def _inherited(
    mixture: IndependentColumns, old: Coding, new: Coding, share: float
) -> list[np.ndarray]:
    """Return the tables of the new units. A new label starts at about `share`."""
    tables = []
    for size, (unit, states, log_factors) in zip(new.n_labels, descents(old, new), strict=True):
        if size:
            own = np.empty((len(mixture.weights), 0))
            if unit is not None:
                own = mixture.probabilities[:, mixture.place(unit)]
            table = np.pad(own, [(0, 0), (0, 1)], constant_values=share)[:, states] * np.exp(
                log_factors
            )
            tables.append(table / table.sum(axis=1, keepdims=True))
    return tables
