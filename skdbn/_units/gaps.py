"""Visible units of which each row leaves only a part free: the part that its gaps stand for.

A row's state is `known + free`, and the free part is a state of `FreeUnits`. Those differ from row
to row, so their fields have the shape (rows, any, width), or (any, width) if all rows share them.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skdbn._kernels.gated import positive, solve_gaussians, split, unpacked, with_squares
from skdbn._kernels.random import as_rows, draw_normal, spread
from skdbn._units.base import SeparableUnits, Units
from skdbn._units.slices import Slices

_LARGEST_LINEAR_TERM = 1e10  # in float32; an outlier's are solved in larger units


class FreeUnits(Units):
    """What some rows leave free of the units `whole`."""

    whole: Units

    @cached_property
    def width(self) -> int:
        return self.whole.width

    @property
    def is_unit_gaussian(self) -> np.ndarray:
        return self.whole.is_unit_gaussian

    @property
    def is_free(self) -> np.ndarray:
        """Which numbers of a state can change, in the shape (rows or 1, width)."""
        return np.ones((1, self.width), bool)

    def with_evidence(self, bias: np.ndarray) -> np.ndarray:
        """Return a bias, as `draw` takes it, with what the rows say of the free units."""
        return bias

    @abstractmethod
    def __getitem__(self, rows: Any) -> "FreeUnits": ...

    def field_for_mean(self, mean: np.ndarray, n_rows: float) -> np.ndarray:
        return self.whole.field_for_mean(mean, n_rows)

    def average(self, field: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return each row's mean state, where its fields have these shares."""
        return (shares[:, None] @ self.mean(field))[:, 0]


class Gaps(NamedTuple):
    """Rows with gaps, as visible states."""

    known: np.ndarray  # (rows, 1, width)
    free: FreeUnits
    log_measure: np.ndarray  # (rows,): of the known part, and of the cells for each free volume

    def log_sums(self, fields: np.ndarray) -> np.ndarray:
        """Return log sum exp(field . x + log_measure(x)) over each row's gaps, but for a constant.

        `fields` has the shape (any, width), and the result (rows, any).
        """
        return self.known[:, 0] @ fields.T + self.free.log_partition(fields)


def masked_gaps(
    units: Units, states: np.ndarray, log_volume: np.ndarray, log_evidence: np.ndarray
) -> Gaps:
    """Return `states` with NaN in their gaps, for columns that each have units of their own."""
    assert isinstance(units, SeparableUnits)
    is_gap = np.isnan(states)
    known = np.where(is_gap, 0, states)
    with np.errstate(all="ignore"):  # a unit may be unable to take the 0 in a gap
        log_measure = np.where(is_gap, 0, units.log_measures(known)).sum(axis=1)
    free = Weighed(units, is_gap, log_evidence) if log_evidence.any() else Masked(units, is_gap)
    return Gaps(known[:, None], free, log_measure + log_volume)


def sliced_gaps(units: Units, slices: Slices) -> Gaps:
    """Return rows whose gaps leave a slice free, for units that each mix the columns."""
    origin = slices.origin
    if units.is_unit_gaussian.all():
        log_measure = slices.log_volume + units.log_measure(origin)
        return Gaps(origin[:, None], SlicedGaussian(units, slices), log_measure)
    # The squares of the outputs are no sum of a known and a free part.
    nothing = np.zeros((len(origin), 1, units.width))
    return Gaps(nothing, SlicedOutputs(units, slices), slices.log_volume)


@dataclass(frozen=True, eq=False)
class Masked(FreeUnits):
    """The units in the gaps. The others are 0."""

    whole: Units
    is_gap: np.ndarray  # (rows, width)

    def __getitem__(self, rows: Any) -> "Masked":
        return Masked(self.whole, self.is_gap[rows])

    @property
    def is_free(self) -> np.ndarray:
        return self.is_gap

    def log_partition(self, field: np.ndarray) -> np.ndarray:
        whole: Any = self.whole
        terms = whole.log_partitions(field)
        if field.ndim == 2:
            return self.is_gap @ terms.T
        return np.where(self.is_gap[:, None], terms, 0).sum(axis=-1, dtype=np.float64)

    def mean(self, field: np.ndarray) -> np.ndarray:
        return np.where(self.is_gap[:, None], self.whole.mean(field), 0)

    def average(self, field: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return np.where(self.is_gap, (shares[:, None] @ self.whole.mean(field))[:, 0], 0)

    def draw(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        out: np.ndarray,
    ) -> None:
        self.whole.draw(drive, scale, bias, streams, out)
        by_row = out.reshape(len(self.is_gap), -1, self.width)
        by_row *= self.is_gap[:, None].astype(out.dtype)


@dataclass(frozen=True, eq=False)
class Weighed(Masked):
    """Where a unit is several tied columns, those that a row holds weigh the unit's states.

    The weights are part of the base measure, so every proposal and every path keeps to them.
    """

    log_evidence: np.ndarray  # (rows, width)

    def __getitem__(self, rows: Any) -> "Weighed":
        return Weighed(self.whole, self.is_gap[rows], self.log_evidence[rows])

    def _shifted(self, field: np.ndarray) -> np.ndarray:
        return field + self.log_evidence[:, None].astype(field.dtype)

    def with_evidence(self, bias: np.ndarray) -> np.ndarray:
        n_groups = max(len(bias), len(self.log_evidence))
        return spread(bias, n_groups) + spread(self.log_evidence.astype(bias.dtype), n_groups)

    def log_measure(self, states: np.ndarray) -> np.ndarray:
        return (states @ self.log_evidence[..., None])[..., 0]

    def log_partition(self, field: np.ndarray) -> np.ndarray:
        if field.ndim > 2:
            return super().log_partition(self._shifted(field))
        return super().log_partition(field) + self._log_likelihoods(field)

    def _log_likelihoods(self, field: np.ndarray) -> np.ndarray:
        """Return the log of the evidence's mean likelihood under each shared field."""
        total = np.zeros((len(self.is_gap), len(field)))
        sizes = self.whole.choices
        chances = self.whole.mean(field.astype(np.float64))
        for first in np.flatnonzero(np.isfinite(sizes) & (sizes > 1)).tolist():
            place = slice(first, first + int(sizes[first]))
            if (own := self.log_evidence[:, place]).any():
                log_factors = own.max(axis=1, keepdims=True)
                likelihoods = np.exp(own - log_factors, dtype=np.float64)
                means = np.maximum(likelihoods @ chances[:, place].T, np.finfo(float).tiny)
                total += np.log(means) + log_factors
        return total

    def mean(self, field: np.ndarray) -> np.ndarray:
        return super().mean(self._shifted(field))

    def average(self, field: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if field.ndim > 2:
            return super().average(self._shifted(field), shares)
        means = super().average(field, shares)
        for row in np.flatnonzero(self.log_evidence.any(axis=1)):
            means[row] = self[[row]].average(field[None], shares[[row]])
        return means

    def draw(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        out: np.ndarray,
    ) -> None:
        super().draw(drive, scale, self.with_evidence(bias), streams, out)


@dataclass(frozen=True, eq=False)
class SlicedGaussian(FreeUnits):
    """Gaussian units of variance 1, on the slice through 0 that is parallel to the row's."""

    whole: Units
    slices: Slices

    def __getitem__(self, rows: Any) -> "SlicedGaussian":
        return type(self)(self.whole, self.slices[rows])

    @cached_property
    def _log_standard_sum(self) -> np.ndarray:
        return self.slices.n_free[:, None] * np.log(2 * np.pi) / 2

    def log_partition(self, field: np.ndarray) -> np.ndarray:
        return self._log_standard_sum + np.square(self.slices.along(field)).sum(axis=-1) / 2

    def mean(self, field: np.ndarray) -> np.ndarray:
        return self.slices.along(field) @ self.slices.basis.swapaxes(1, 2)

    def draw(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        out: np.ndarray,
    ) -> None:
        n_rows, _, n_gaps = self.slices.basis.shape
        field = (scale * drive + spread(bias, len(out))).reshape(n_rows, -1, self.width)
        zeros, noise = np.zeros((2, len(out), n_gaps), np.float32)
        draw_normal(zeros, 0.0, zeros[:1], streams, noise)
        out[:] = as_rows(self._states(field, noise.reshape(n_rows, -1, n_gaps)))

    def _states(self, field: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Turn standard normal `noise`, of shape (rows, any, gaps), into draws."""
        return (self.slices.along(field) + noise) @ self.slices.basis.swapaxes(1, 2)


class SlicedOutputs(SlicedGaussian):
    """Filter outputs on the row's slice, whose field also holds their precisions."""

    @cached_property
    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        """Each output's part in the lower triangle of the precision of u, and the padding's."""
        basis = self.slices.basis
        rows, columns = np.tril_indices(basis.shape[-1])
        return basis[..., rows] * basis[..., columns], self.slices.padding[:, None, rows, columns]

    def _gaussians(self, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the packed precisions of u, and its linear terms."""
        linear, precision = split(field)
        precision = positive(precision)
        products, padding = self._products
        slopes = linear - precision * self.slices.origin[:, None]
        return precision @ products + padding, self.slices.along(slopes)

    def _moments(self, field: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the linear terms, the means and the covariances of u."""
        packed, linear = self._gaussians(field)
        precisions = unpacked(as_rows(packed).T, linear.shape[-1])
        covariances = np.linalg.inv(precisions).reshape(*linear.shape, linear.shape[-1])
        return linear, (covariances @ linear[..., None])[..., 0], covariances

    def log_partition(self, field: np.ndarray) -> np.ndarray:
        linear, mean, covariances = self._moments(field)
        at_origin = (field @ with_squares(self.slices.origin)[..., None])[..., 0]
        spread_out = ((linear * mean).sum(axis=-1) + np.linalg.slogdet(covariances)[1]) / 2
        return self._log_standard_sum + at_origin + spread_out

    def mean(self, field: np.ndarray) -> np.ndarray:
        _, mean, covariances = self._moments(field)
        rows, columns = np.tril_indices(mean.shape[-1])
        packed = covariances[..., rows, columns] * np.where(rows == columns, 1, 2)
        states = with_squares(self.slices.points(mean))
        split(states)[1][:] -= packed @ self._products[0].swapaxes(1, 2) / 2
        return states

    def pooled_field(self, fields: np.ndarray) -> np.ndarray:
        """Average the fields, at twice the variance. An outlier's moments lose their digits."""
        return fields.mean(axis=1, keepdims=True) / 2

    def _states(self, field: np.ndarray, noise: np.ndarray) -> np.ndarray:
        packed, linear = (as_rows(terms).T for terms in self._gaussians(field))
        unit = np.maximum(1, np.abs(linear).max(axis=0) / _LARGEST_LINEAR_TERM)
        packed, linear, u = (
            np.ascontiguousarray(terms, np.float32)
            for terms in (packed, linear / unit, as_rows(noise).T / unit)
        )
        solve_gaussians(packed, linear, u, np.zeros(len(unit)))
        return with_squares(self.slices.points((u * unit).T.reshape(noise.shape)))


@dataclass(frozen=True, eq=False)
class FreeAndLatent(FreeUnits):
    """The `first` units of a state, followed by `latents` that no row holds."""

    whole: Units
    first: FreeUnits
    latents: Units

    def __getitem__(self, rows: Any) -> "FreeAndLatent":
        return FreeAndLatent(self.whole, self.first[rows], self.latents)

    def _split(self, values: np.ndarray) -> list[np.ndarray]:
        return [np.ascontiguousarray(part) for part in np.split(values, [self.first.width], -1)]

    def log_partition(self, field: np.ndarray) -> np.ndarray:
        own, other = self._split(field)
        return self.first.log_partition(own) + self.latents.log_partition(other)

    def mean(self, field: np.ndarray) -> np.ndarray:
        own, other = self._split(field)
        first = self.first.mean(own)
        latents = np.broadcast_to(self.latents.mean(other), (*first.shape[:-1], other.shape[-1]))
        return np.concatenate([first, latents], axis=-1)

    def draw(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        out: np.ndarray,
    ) -> None:
        parts = self._split(out)
        groups = zip((self.first, self.latents), self._split(drive), self._split(bias), strict=True)
        for (units, own_drive, own_bias), part in zip(groups, parts, strict=True):
            units.draw(own_drive, scale, own_bias, streams, part)
        np.concatenate(parts, axis=1, out=out)
