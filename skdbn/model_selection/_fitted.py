"""A fitted `TransformedDensity`: its record, its samples, and its gaps in the original units."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from skdbn._data.checks import as_table, check_names, check_rows, columns_of
from skdbn._data.column_types import Numbers
from skdbn._data.schema import Batch, BitSchema
from skdbn._data.table_schema import TableSchema
from skdbn._estimator.base import DensityModel, Model, model_of
from skdbn._estimator.draw import draw
from skdbn._estimator.imputing import with_draws, with_means
from skdbn._estimator.wrappers import call, is_passthrough, is_transformed_density, unwrap
from skdbn._inference.results import LikelihoodEstimate
from skdbn._runtime.blocks import dense, map_rows, row_slices
from skdbn._runtime.gaps import Answers, gap_counts
from skdbn._runtime.records import Record
from skdbn._runtime.warn import warn
from skdbn.model_selection._dequantise import Recording
from skdbn.model_selection._layout import Layout
from skdbn.model_selection._stages import Stage, backward, forward, has_bounded_range, is_affine

_MAX_REDRAWS = 50  # enough unless nearly all the mass is lost
_MIN_REDRAW = 100  # so that the last few rows do not use up the redraws
_N_PROBES = 3  # an edit moves nearly every point, so a few will show it
_PROBE_SPAN = (0.1, 0.9)  # of each column's range: clear of the ends of a function's domain
_PROBE_TOLERANCE = 1e-5  # of the outputs' size: room for another processor's float32 rounding

_DRAWS_FOR_A_MEAN = 1024  # under a curved transformer
_LARGEST_SHARE = 0.2  # that one of them may have in all their distances from the median
_DRAWN_NUMBERS = 2**22


def real_columns(estimator: Any, layout: Layout | None, X: Any, *, reset: bool) -> Any:
    """Check the rows, and return the columns that the transformer sees."""
    if layout is None:
        return check_rows(estimator, X, reset=reset)
    return layout.reals(columns_of(estimator, X, reset=reset))


@dataclass(frozen=True, eq=False)
class TransformedRecord(Record):
    layout: Layout | None  # None unless the estimator takes labels
    transformer: Any
    stage: Stage  # the transformer as it was analysed
    estimator: Any = None
    probes: tuple[np.ndarray, np.ndarray] | None = None  # see `with_probes`
    recording: Recording | None = None  # if draws are to be rows that could have been recorded
    names: list[Any] | None = None  # as from `unchecked_names`

    def forward(self, reals: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the transformer's outputs, and each row's log-Jacobian."""
        both = map_rows(lambda block: np.column_stack(forward(self.stage, block)), reals)
        return both[:, :-1], both[:, -1]

    def inner_rows(self, X: Any, outputs: np.ndarray) -> Any:
        """Return what the estimator sees: the transformer's outputs, beside any labels of `X`."""
        return outputs if self.layout is None else self.layout.with_reals(as_table(X), outputs)

    def with_probes(self, reals: np.ndarray) -> "TransformedRecord":
        """Add a few points among the data, by which to notice an edit of the transformer."""
        shares = np.random.default_rng(0).uniform(*_PROBE_SPAN, (_N_PROBES, reals.shape[1]))
        rows = reals.min(axis=0) + shares * np.ptp(reals, axis=0)
        return replace(self, probes=(rows, self._departure(rows)))

    def _departure(self, rows: np.ndarray) -> np.ndarray:
        """Return the transformer's output less that of its analysis: rounding, unless edited."""
        own = (
            rows if is_passthrough(self.transformer) else call(self.transformer, "transform", rows)
        )
        return own - forward(self.stage, rows)[0]

    def check_transformer_is_unchanged(self) -> None:
        if self.probes is None:  # saved in format 1
            return
        rows, departure = self.probes
        tolerance = _PROBE_TOLERANCE * np.abs(forward(self.stage, rows)[0]).max(axis=0)
        change = np.abs(self._departure(rows) - departure)
        if not np.all(change <= tolerance + np.abs(departure).max(initial=0)):
            raise ValueError(
                "transformer_ was edited after fit, so its Jacobian is out of date. Wrap the "
                "edited transformer in FrozenEstimator, and fit a TransformedDensity with that."
            )

    def sample(self, n_samples: int, rng: np.random.Generator) -> Any:
        self.check_transformer_is_unchanged()
        X = self.propose(n_samples, rng)
        layout = self.layout
        for _ in range(_MAX_REDRAWS):
            n_missing = n_samples - len(X)
            if n_missing <= 0:
                return X[:n_samples] if layout is None else layout.as_given(X[:n_samples])
            X = np.vstack([X, self.propose(max(2 * n_missing, _MIN_REDRAW), rng)])
        raise ValueError(
            "Almost none of the estimator's samples lie in the transformer's range. Check its "
            "inverse_transform, or use a transformer that reaches every real value."
        )

    def propose(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Draw rows, and return those that have an original."""
        drawn = draw(unwrap(self.estimator).model, n_samples, rng)
        layout = self.layout
        if layout is None:
            X = backward(self.stage, np.asarray(drawn, float), rng)
            return self._rounded(X[np.isfinite(X).all(axis=1)])
        labels, Z = layout.split_inner(drawn)
        reals = backward(self.stage, Z, rng)
        is_kept = np.isfinite(reals).all(axis=1)
        return layout.join(labels[is_kept], self._rounded(reals[is_kept]))

    def _rounded(self, reals: np.ndarray) -> np.ndarray:
        return self.recording.rounded(reals) if self.recording else reals

    def model(self, options: Any) -> "FittedTransformed":
        return FittedTransformed(self, options)


class FittedTransformed(Model):
    """Its values are those that the inner model reads."""

    record: TransformedRecord

    def transformed(self, X: Any) -> tuple[Any, np.ndarray]:
        """Return what the estimator sees, and the log-Jacobians."""
        record = self.record
        outputs, terms = record.forward(real_columns(self.options, record.layout, X, reset=False))
        check_names(record.names, X)
        record.check_transformer_is_unchanged()
        return record.inner_rows(X, outputs), terms

    @cached_property
    def _inner(self) -> Model:
        inner = unwrap(self.record.estimator).model
        can_fill = isinstance(inner, DensityModel) and hasattr(inner, "impute")
        if not can_fill or is_transformed_density(inner):
            raise TypeError(
                f"TransformedDensity cannot fill gaps with a {type(inner).__name__}. Use a model "
                "such as MoG, MeanCovarianceRBM or MixedRBM, with all steps in transformer."
            )
        return model_of(inner)

    def read(self, X: Any, *, scoring: bool = False) -> Batch:
        table, _ = self.transformed(X)
        return Batch(dense(self._inner.read(table).values))

    @cached_property
    def _is_output(self) -> np.ndarray:
        """Which of the inner model's columns come from the transformer."""
        width = self._inner.record.schema.n_features
        layout = self.record.layout
        if layout is None:
            return np.ones(width, bool)
        return ~layout.inner_is_label(width - layout.is_label.sum())

    def reader_of(self, column: int) -> tuple[Model, int]:
        """Only labels pass the transformer as they are."""
        layout = self.record.layout
        if layout is None or not layout.is_label[column]:
            raise ValueError(
                "That column passes through the transformer, so it is not discrete. Use "
                "sample_missing for its distribution."
            )
        return self._inner, int(np.flatnonzero(~self._is_output)[layout.is_label[:column].sum()])

    def relative_likelihood(self, values: np.ndarray) -> LikelihoodEstimate:
        return self._inner.relative_likelihood(values)

    def _originals(self, rows: np.ndarray) -> np.ndarray:
        """Return the real columns that inner rows, of any leading shape, stand for; or NaN."""
        flat = rows.reshape(-1, rows.shape[-1])
        schema = self._inner.record.schema
        flat = BitSchema.decode(schema, flat)  # which changes only bits that stand for other values
        alphabets = [own.alphabet for own in schema.column_types]
        outputs = [
            flat[:, k]
            if alphabets[k] is None
            else np.take(alphabets[k], flat[:, k].astype(int), mode="clip")
            for k in np.flatnonzero(self._is_output)
        ]
        rng = np.random.default_rng(0)  # for dropped directions, whose columns have no gaps
        reals = backward(self.record.stage, np.column_stack(outputs).astype(float), rng)
        return reals.reshape(*rows.shape[:-1], -1)

    def conditional_draws(self, rows: Any, n_draws: int, rng: np.random.Generator) -> Answers:
        """Draw again where a draw lies beyond the transformer's range."""
        index = np.flatnonzero(gap_counts(rows))
        for part in row_slices(len(index), n_draws * rows.shape[1], _DRAWN_NUMBERS):
            given = rows[index[part]]
            draws = np.empty((len(given), n_draws, rows.shape[1]))
            is_lost = np.ones(draws.shape[:2], bool)
            for _ in range(_MAX_REDRAWS):
                left = np.flatnonzero(is_lost.any(axis=1))
                new = with_draws(self._inner, given[left], n_draws, rng).swapaxes(0, 1)
                draws[left] = np.where(is_lost[left, :, None], new, draws[left])
                is_lost = ~np.isfinite(self._originals(draws)).all(axis=-1)
                if not is_lost.any():
                    break
            else:
                raise ValueError(
                    "Given some row, almost none of the estimator's draws lie in the transformer's "
                    "range. Use a transformer that reaches every real value."
                )
            yield index[part], draws

    def conditional_means(self, rows: Any) -> Answers:
        """A curved map does not keep means, so those are taken in the original units."""
        means = with_means(self._inner, rows)[0]
        n_medians = 0
        for k in [] if is_affine(self.record.stage) else np.flatnonzero(gap_counts(rows)):
            centre, is_median = self._original_mean(rows[k], means[k])
            means[k, self._is_output] = forward(self.record.stage, centre[None])[0]
            n_medians += is_median.sum()
        if n_medians:
            warn(
                f"{n_medians:,} gaps are filled with their median. Their tails are too heavy for a "
                "mean in the original units, as under a power transform with a negative exponent."
            )
        yield np.arange(len(rows)), means

    def _original_mean(self, row: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a row's real columns, and in which of them the median stands in for the mean.

        All rows get the same random numbers, so that none depends on the others.
        """
        ((_, (draws,)),) = self.conditional_draws(
            row[None], _DRAWS_FOR_A_MEAN, np.random.default_rng(0)
        )
        if not has_bounded_range(
            self.record.stage
        ):  # which would cut off the known inner mean's mass
            draws += (mean - draws.mean(axis=0)) * (self._is_output & np.isnan(row))
        values = self._originals(draws)
        median = np.median(values, axis=0)
        distances = np.abs(values - median)
        is_median = distances.max(axis=0) > _LARGEST_SHARE * distances.sum(axis=0)
        return np.where(is_median, median, values.mean(axis=0)), is_median

    def recorded(
        self, values: np.ndarray, rng: np.random.Generator | None, is_filled: Any
    ) -> np.ndarray:
        """The inner model has finished its draws."""
        return values

    def fill(self, X: Any, values: Any, completed: np.ndarray, *, are_draws: bool) -> Any:
        layout = self.record.layout
        n_features = self.options.n_features_in_
        is_label = np.zeros(n_features, bool) if layout is None else layout.is_label
        given = np.empty((len(values), n_features))
        given[:, ~is_label] = dense(real_columns(self.options, layout, X, reset=False))
        given[:, is_label] = values[:, ~self._is_output]
        originals = np.empty((len(completed), *given.shape))
        reals = self._originals(completed)
        if recording := self.record.recording:
            reals = recording.rounded(reals) if are_draws else recording.bounded(reals)
        originals[..., ~is_label] = reals
        originals[..., is_label] = completed[..., ~self._is_output]

        inner = self._inner.record.schema
        labels = compress(inner.column_types, ~self._is_output)
        types = [next(labels) if holds_labels else Numbers() for holds_labels in is_label]
        schema = BitSchema(n_features) if inner.is_binary else TableSchema(n_features, types)
        return schema.fill(X, given, np.where(np.isnan(given), originals, given))
