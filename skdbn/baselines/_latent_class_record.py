"""What a latent class model has learned of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdbn._data.checks import read_only
from skdbn._data.column_types import Numbers
from skdbn._data.schema import Batch
from skdbn._data.summaries import column_moments
from skdbn._data.table_schema import TableSchema
from skdbn._estimator.attributes import finite_array, probabilities
from skdbn._estimator.whitening import standardize
from skdbn._mixtures.em import draw_labels
from skdbn._mixtures.independent import IndependentColumns, draw_codes
from skdbn._runtime.blocks import dense, row_slices
from skdbn._runtime.records import Record
from skdbn.baselines._independent_records import IndependentRecord
from skdbn.baselines._records import BlockMap


def gaussian_columns(schema: TableSchema) -> np.ndarray:
    return schema.coding.heads[schema.coding.n_codes == 0]


def least_variances(schema: TableSchema, seen: "RowsSeen") -> np.ndarray:
    """Return the variances, in working coordinates, of deviations of half a step."""
    steps = np.array([own.step for own in schema.types if isinstance(own, Numbers)])
    return np.square(steps / 2 / seen.scale)


@dataclass(frozen=True, eq=False)
class RowsSeen(Record):
    """A table's training rows so far. The Gaussian columns' moments set the coordinates."""

    mean: np.ndarray
    scale: np.ndarray
    is_constant: np.ndarray
    n_rows: int
    weight: float
    weight_norm: float  # the root of the sum of squares

    @classmethod
    def of(cls, schema: TableSchema, batch: Batch, earlier: "RowsSeen | None" = None) -> "RowsSeen":
        numbers = dense(batch.values[:, gaussian_columns(schema)])
        shares = weight = np.ones(len(numbers)) if batch.weight is None else batch.weight
        n_rows, total, norm = len(numbers), float(weight.sum()), 0.0
        if earlier:  # two rows with the same moments stand in for all earlier ones
            deviation = np.where(earlier.is_constant, 0, earlier.scale)
            numbers = np.vstack([numbers, earlier.mean - deviation, earlier.mean + deviation])
            shares = np.append(weight, [earlier.weight / 2] * 2)
            n_rows, total, norm = (
                n_rows + earlier.n_rows,
                total + earlier.weight,
                earlier.weight_norm,
            )
        norm = float(np.hypot.reduce(weight, initial=norm))
        return cls(*column_moments(numbers, shares), n_rows, total, norm)

    @property
    def effective_count(self) -> float:
        """As the function of that name, for all weights so far."""
        return max(self.weight, (self.weight / self.weight_norm) ** 2)

    def standardised(self, block: np.ndarray, is_real: np.ndarray) -> np.ndarray:
        values = block.astype(np.float64)
        values[:, is_real] = standardize(values[:, is_real], self.mean, self.scale)
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentClassRecord(IndependentRecord):
    schema: TableSchema
    seen: RowsSeen
    means: np.ndarray  # (classes, Gaussian columns), in their units
    variances: np.ndarray
    probabilities: list[np.ndarray]  # (classes, states) for each of the other units
    n_shape_parameters: float = 0.0  # the effective number in the ordered units' smooth tables

    @classmethod
    def of(
        cls, schema: TableSchema, seen: RowsSeen, mixture: IndependentColumns
    ) -> "LatentClassRecord":
        """Undo `mixture`."""
        return cls(
            schema=schema,
            seen=seen,
            weights=mixture.weights,
            means=mixture.means * seen.scale + seen.mean,
            variances=mixture.variances * np.square(seen.scale),
            probabilities=[table.copy() for table in mixture.tables()],
            n_shape_parameters=mixture.ordered.n_parameters if mixture.ordered else 0.0,
        )

    @property
    def rare_probability(self) -> float:
        return self.schema.coding.rare_share(max(self.seen.n_rows, self.seen.weight))

    def mixture(self) -> IndependentColumns:
        n_labels = self.schema.coding.n_labels
        sizes = n_labels[n_labels > 0].tolist()
        n_classes = len(self.means)
        shape = (n_classes, len(self.seen.mean))
        means = finite_array("means_", self.means, shape)
        variances = finite_array("variances_", self.variances, shape)
        if (variances <= 0).any():
            raise ValueError("variances_ must be positive.")
        if len(self.probabilities) != len(sizes):
            raise ValueError(
                f"probabilities_ must hold an array for each of the {len(sizes)} categorical "
                f"columns; got {len(self.probabilities)}."
            )
        tables = [
            probabilities(f"probabilities_[{k}]", table, (n_classes, sizes[k]))
            for k, table in enumerate(self.probabilities)
        ]
        return IndependentColumns(
            n_labels,
            self._checked_weights(n_classes),
            (means - self.seen.mean) / self.seen.scale,
            variances / np.square(self.seen.scale),
            np.hstack([np.empty((n_classes, 0)), *tables]),
            least_variances=least_variances(self.schema, self.seen),
        )

    # The public attributes, which go by columns

    def _column_tables(self) -> dict[int, np.ndarray]:
        coding = self.schema.coding
        units = np.flatnonzero(coding.n_codes).tolist()
        pairs = zip(units, self.probabilities, strict=True)
        return {k: own for pair in pairs for k, own in coding.column_tables(*pair).items()}

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's means and variances of all numeric columns."""
        schema = self.schema
        if not schema.coding.cut:
            return self.means, self.variances
        means, variances = np.empty((2, len(self.weights), schema.n_features))
        means[:, gaussian_columns(schema)] = self.means
        variances[:, gaussian_columns(schema)] = self.variances
        for k, table in self._column_tables().items():
            if cells := schema.coding.cut.get(k):
                mean = table @ cells.means
                squares = np.square(cells.means - mean[:, None]) + cells.variances
                means[:, k] = mean / cells.unit
                variances[:, k] = np.sum(table * squares, axis=1) / cells.unit**2
        is_numeric = ~schema.is_categorical
        return read_only(means[:, is_numeric]), read_only(variances[:, is_numeric])

    def label_tables(self) -> Sequence[np.ndarray]:
        """Return the probabilities of each categorical column's labels."""
        if self.schema.coding.is_plain:
            return self.probabilities
        tables = self._column_tables()
        tied = {k for tie in self.schema.ties for k in tie.columns}
        columns = np.flatnonzero(self.schema.is_categorical).tolist()
        return tuple(read_only(tables[k]) if k in tied else tables[k] for k in columns)

    def edited(self, name: str, value: Any) -> "LatentClassRecord":
        """Return the record with a new public attribute."""
        coding = self.schema.coding
        is_label = self.schema.is_categorical[coding.heads[coding.n_codes > 0]]
        is_derived = coding.ties if name == "probabilities" else coding.cut
        if is_derived:
            raise AttributeError(
                f"{name}_ is read-only, since it is derived from cells or ties. Fit with "
                "numeric='gaussian' to edit it."
            )
        if name == "probabilities" and len(value) == is_label.sum():
            new = iter(value)
            value = [
                next(new) if mark else old
                for old, mark in zip(self.probabilities, is_label, strict=True)
            ]
        return replace(self, **{name: value})

    # Scores, means and draws

    def log_joint(self) -> BlockMap:
        coding = self.schema.coding
        mixture = self.mixture()
        is_real = coding.n_codes == 0
        log_rare = np.log(self.rare_probability)
        log_common = np.log1p(-self.rare_probability)
        log_factors = np.where(coding.is_open, log_common, 0)  # of each observed unit
        log_factors[is_real] = -np.log(self.seen.scale)

        def log_joint(block: np.ndarray) -> np.ndarray:
            codes = coding.codes(block)
            # The rare state is as likely in every class: the mixture sums its unit out.
            n_rare = coding.is_rare(codes).sum(axis=1)
            offsets = ~np.isnan(codes) @ log_factors + n_rare * (log_rare - log_common)
            result = mixture.log_joint(self.seen.standardised(codes, is_real)) + offsets
            for evidence in coding.evidence(block):
                _, means, log_scales = mixture.weighed(evidence)
                log_sums = np.log(means) + log_scales
                if coding.is_open[evidence.unit]:
                    rare = evidence.log_likelihoods[:, -1:] + log_rare
                    log_sums = np.logaddexp(log_sums + log_common, rare)
                result[:, evidence.rows] += log_sums.T
            return result

        return log_joint

    def mean_rows(self) -> BlockMap:
        coding = self.schema.coding
        posterior_of = self._posterior()
        mixture = self.mixture()

        def means(block: np.ndarray) -> np.ndarray:
            posterior = posterior_of(block).T
            # This fills the columns that follow a leader.
            rows = coding.rows(np.nan_to_num(coding.codes(block)))
            rows[:, gaussian_columns(self.schema)] = posterior @ np.asarray(self.means)
            for unit, index, chances in self._open_units(block, posterior, mixture):
                coding.write_expected(unit, chances, rows, index)
            return rows

        return means

    def open_units(self, block: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield a discrete unit, rows whose gaps leave it open, and its states' chances there."""
        return self._open_units(block, self._posterior()(block).T, self.mixture())

    def _open_units(
        self, block: np.ndarray, posterior: np.ndarray, mixture: IndependentColumns
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        coding = self.schema.coding
        is_open = np.isnan(coding.codes(block)) & (coding.n_codes > 0)
        for evidence in coding.evidence(block):
            table = mixture.probabilities[:, mixture.place(evidence.unit)]
            likelihoods, sums, _ = mixture.weighed(evidence)
            yield (
                evidence.unit,
                evidence.rows,
                posterior[evidence.rows] / sums @ table * likelihoods,
            )
            is_open[evidence.rows, evidence.unit] = False
        for unit in np.flatnonzero(is_open.any(axis=0)).tolist():
            table = mixture.probabilities[:, mixture.place(unit)]
            index = np.flatnonzero(is_open[:, unit])
            for part in row_slices(len(index), table.shape[1]):
                yield unit, index[part], posterior[index[part]] @ table

    def drawn_rows(self, n_draws: int, rng: np.random.Generator) -> BlockMap:
        coding = self.schema.coding
        posterior = self._posterior()
        mixture = self.mixture()

        def draw(block: np.ndarray) -> np.ndarray:
            classes = draw_labels(posterior(block), n_draws, rng)
            drawn = self._unstandardised(mixture.draw(classes.ravel(), rng)).reshape(
                *classes.shape, -1
            )
            for evidence in coding.evidence(block):
                table = mixture.probabilities[:, mixture.place(evidence.unit)]
                for row, likelihoods in zip(
                    evidence.rows, mixture.weighed(evidence)[0], strict=True
                ):
                    chances = table * likelihoods
                    chances /= chances.sum(axis=1, keepdims=True)
                    drawn[row, :, evidence.unit] = draw_codes(chances, classes[row], rng)
            codes = coding.codes(block)[:, None]
            codes = np.where(np.isnan(codes), drawn, codes)
            return coding.rows(codes.reshape(-1, codes.shape[-1])).reshape(*classes.shape, -1)

        return draw

    def as_rows(self, values: np.ndarray) -> np.ndarray:
        return self.schema.coding.rows(self._unstandardised(values))

    def _unstandardised(self, values: np.ndarray) -> np.ndarray:
        is_real = self.schema.coding.n_codes == 0
        values[:, is_real] = values[:, is_real] * self.seen.scale + self.seen.mean
        return values

    def n_component_parameters(self) -> float:
        coding = self.schema.coding
        sizes = np.delete(coding.n_labels, list(coding.ordered)).tolist()
        n_free = sum(size - 1 if size else 2 for size in sizes)
        return len(self.weights) * n_free + self.n_shape_parameters
