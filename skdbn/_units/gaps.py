"""Visible units of which each row leaves only a part free: the part that its gaps stand for.

Under a field f, that part has the density exp(f . x + log_measure(x) - log_sum(f) - constant) over
the missing cells. Fields have the shape (rows, any, width), or (any, width) if all rows share them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skdbn._kernels.gated import positive, solve_gaussians, split, unpacked, with_squares
from skdbn._kernels.random import draw_normal
from skdbn._units.protocols import SeparableUnits, Units, draw_each
from skdbn._units.slices import Slices

_LARGEST_LINEAR_TERM = 1e10  # in float32; an outlier's are solved in larger units


class Gaps(ABC):
    @property
    @abstractmethod
    def constant(self) -> np.ndarray:
        """What no field changes of each row's log sum. An outlier's would drown the rest."""

    @abstractmethod
    def log_sum(self, field: np.ndarray) -> np.ndarray:
        """Return the log normalisers, of shape (rows, any)."""

    @abstractmethod
    def mean(self, field: np.ndarray) -> np.ndarray:
        """Return the mean states, of shape (rows, any, width)."""

    @abstractmethod
    def draw(self, field: np.ndarray, streams: np.ndarray) -> np.ndarray:
        """Draw a state for each of the `streams`, which have the shape (rows, any)."""

    @abstractmethod
    def __getitem__(self, rows: Any) -> "Gaps": ...

    @property
    def is_free(self) -> np.ndarray:
        """Which numbers of a state the gaps may change."""
        return np.array(True)

    def average(self, field: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return each row's mean state, where its fields have these shares."""
        return (shares[:, None] @ self.mean(field))[:, 0]


@dataclass(frozen=True, eq=False)
class MaskedUnits(Gaps):
    """Each column has units of its own."""

    units: Units
    known: np.ndarray  # (rows, 1, width), with 0 in the gaps
    is_gap: np.ndarray  # likewise
    log_volume: np.ndarray  # (rows,): of the cells' values, for each volume of their states

    def __getitem__(self, rows: Any) -> "MaskedUnits":
        return MaskedUnits(self.units, self.known[rows], self.is_gap[rows], self.log_volume[rows])

    @property
    def is_free(self) -> np.ndarray:
        return self.is_gap

    @property
    def _separable(self) -> SeparableUnits:
        assert isinstance(self.units, SeparableUnits)
        return self.units

    @cached_property
    def constant(self) -> np.ndarray:
        with np.errstate(all="ignore"):  # a unit may be unable to take the 0 in a gap
            measures = self._separable.log_measures(self.known)
        return np.where(self.is_gap, 0, measures).sum(axis=(1, 2)) + self.log_volume

    def log_sum(self, field: np.ndarray) -> np.ndarray:
        partitions = self._separable.log_partitions(field)
        if field.ndim == 2:
            return self.known[:, 0] @ field.T + self.is_gap[:, 0] @ partitions.T
        return np.where(self.is_gap, partitions, self.known * field).sum(axis=-1)

    def mean(self, field: np.ndarray) -> np.ndarray:
        return np.where(self.is_gap, self.units.mean(field), self.known)

    def average(self, field: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return np.where(self.is_gap, shares[:, None] @ self.units.mean(field), self.known)[:, 0]

    def draw(self, field: np.ndarray, streams: np.ndarray) -> np.ndarray:
        return np.where(self.is_gap, draw_each(self.units, field, streams), self.known)


@dataclass(frozen=True, eq=False)
class GapsAndLatents(Gaps):
    """Gaps among the first `width` numbers of a state, followed by units that no row holds."""

    first: Gaps
    width: int
    latents: Units

    def __getitem__(self, rows: Any) -> "GapsAndLatents":
        return GapsAndLatents(self.first[rows], self.width, self.latents)

    @property
    def constant(self) -> np.ndarray:
        return self.first.constant

    def log_sum(self, field: np.ndarray) -> np.ndarray:
        own, other = np.split(field, [self.width], axis=-1)
        return self.first.log_sum(own) + self.latents.log_partition(np.ascontiguousarray(other))

    def mean(self, field: np.ndarray) -> np.ndarray:
        own, other = np.split(field, [self.width], axis=-1)
        return _joined(self.first.mean(own), self.latents.mean(other))

    def draw(self, field: np.ndarray, streams: np.ndarray) -> np.ndarray:
        own, other = np.split(field, [self.width], axis=-1)
        return _joined(self.first.draw(own, streams), draw_each(self.latents, other, streams))


def _joined(first: np.ndarray, latents: np.ndarray) -> np.ndarray:
    latents = np.broadcast_to(latents, (*first.shape[:-1], latents.shape[-1]))
    return np.concatenate([first, latents], axis=-1)


@dataclass(frozen=True, eq=False)
class SlicedUnits(Gaps):
    """Gaussian units of variance 1, each of which mixes the columns."""

    slices: Slices

    def __getitem__(self, rows: Any) -> "SlicedUnits":
        return type(self)(self.slices[rows])

    @cached_property
    def _log_standard_sum(self) -> np.ndarray:
        return self.slices.log_volume + self.slices.n_free * np.log(2 * np.pi) / 2

    @property
    def constant(self) -> np.ndarray:
        return self._log_standard_sum - np.square(self.slices.origin).sum(axis=1) / 2

    def log_sum(self, field: np.ndarray) -> np.ndarray:
        at_origin = (field @ self.slices.origin[..., None])[..., 0]
        return at_origin + np.square(self.slices.along(field)).sum(axis=-1) / 2

    def mean(self, field: np.ndarray) -> np.ndarray:
        return self.slices.points(self.slices.along(field))

    def draw(self, field: np.ndarray, streams: np.ndarray) -> np.ndarray:
        noise = self._noise(streams).reshape(*streams.shape, -1)
        return self.slices.points(self.slices.along(field) + noise)

    def _noise(self, streams: np.ndarray) -> np.ndarray:
        zeros, noise = np.zeros((2, streams.size, self.slices.basis.shape[-1]), np.float32)
        draw_normal(zeros, 0.0, zeros[:1], streams.reshape(-1), noise)
        return noise


class SlicedOutputs(SlicedUnits):
    """Filter outputs, whose field also holds their precisions."""

    @property
    def constant(self) -> np.ndarray:
        return self._log_standard_sum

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
        n_gaps = linear.shape[-1]
        precisions = unpacked(packed.reshape(-1, packed.shape[-1]).T, n_gaps)
        covariances = np.linalg.inv(precisions).reshape(*linear.shape, n_gaps)
        return linear, (covariances @ linear[..., None])[..., 0], covariances

    def log_sum(self, field: np.ndarray) -> np.ndarray:
        linear, mean, covariances = self._moments(field)
        at_origin = (field @ with_squares(self.slices.origin)[..., None])[..., 0]
        return at_origin + ((linear * mean).sum(axis=-1) + np.linalg.slogdet(covariances)[1]) / 2

    def mean(self, field: np.ndarray) -> np.ndarray:
        _, mean, covariances = self._moments(field)
        rows, columns = np.tril_indices(mean.shape[-1])
        packed = covariances[..., rows, columns] * np.where(rows == columns, 1, 2)
        states = with_squares(self.slices.points(mean))
        split(states)[1][:] -= packed @ self._products[0].swapaxes(1, 2) / 2
        return states

    def draw(self, field: np.ndarray, streams: np.ndarray) -> np.ndarray:
        packed, linear = (terms.reshape(streams.size, -1).T for terms in self._gaussians(field))
        unit = np.maximum(1, np.abs(linear).max(axis=0) / _LARGEST_LINEAR_TERM)
        packed, linear, u = (
            np.ascontiguousarray(terms, np.float32)
            for terms in (packed, linear / unit, self._noise(streams).T / unit)
        )
        solve_gaussians(packed, linear, u, np.zeros(streams.size))
        return with_squares(self.slices.points((u * unit).T.reshape(*streams.shape, -1)))
