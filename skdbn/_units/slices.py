"""Rows with gaps, in coordinates that mix the columns.

Whatever its missing cells hold, a row lies on a flat slice of that space, with one dimension for
each of them. Summing the cells out is integrating over the slice.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skdbn._runtime.gaps import gap_places


@dataclass(frozen=True, eq=False)
class Slices:
    """The points `origin + basis @ u`. A row with fewer gaps than others has columns of zeros."""

    origin: np.ndarray  # (rows, coordinates): the point nearest to 0
    basis: np.ndarray  # (rows, coordinates, gaps), orthonormal
    is_free: np.ndarray  # (rows, gaps): which of those columns count
    log_volume: np.ndarray  # (rows,): of the cells' values, for each volume of u

    @classmethod
    def through(
        cls, points: np.ndarray, directions: np.ndarray, is_free: np.ndarray, log_volume: np.ndarray
    ) -> "Slices":
        """`directions` has shape (rows, gaps, coordinates), with each row's free ones first."""
        kept = slice(max(1, is_free.sum(axis=1).max()))
        is_free = is_free[:, kept]
        basis, triangle = np.linalg.qr((directions[:, kept] * is_free[..., None]).swapaxes(1, 2))
        basis *= is_free[:, None]
        stretches = np.where(is_free, np.abs(triangle.diagonal(axis1=1, axis2=2)), 1)
        origin = points - (points[:, None] @ basis @ basis.swapaxes(1, 2))[:, 0]
        return cls(origin, basis, is_free, log_volume - np.log(stretches).sum(axis=1))

    @classmethod
    def of_gaps(cls, rows: np.ndarray) -> "Slices":
        """Return rows with NaN in their gaps, where the coordinates are the columns themselves."""
        columns, is_free = gap_places(np.isnan(rows))
        basis = np.eye(rows.shape[1])[columns] * is_free[..., None]
        return cls(np.nan_to_num(rows), basis.swapaxes(1, 2), is_free, np.zeros(len(rows)))

    def __getitem__(self, rows: Any) -> "Slices":
        return Slices(
            self.origin[rows], self.basis[rows], self.is_free[rows], self.log_volume[rows]
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.origin.shape

    def __matmul__(self, direction: np.ndarray) -> np.ndarray:
        return self.origin @ direction

    def filled(self) -> np.ndarray:
        """Return rough complete rows, from which a fit may start."""
        return self.origin

    @cached_property
    def n_free(self) -> np.ndarray:
        return self.is_free.sum(axis=1)

    @cached_property
    def padding(self) -> np.ndarray:
        """What makes a precision of u invertible, and leaves its determinant as it is."""
        return ~self.is_free[:, None] * np.eye(self.is_free.shape[1])

    def along(self, vectors: np.ndarray) -> np.ndarray:
        """Return the u of vectors of shape (rows, any, coordinates), or shared by all rows."""
        return vectors @ self.basis

    def points(self, u: np.ndarray) -> np.ndarray:
        """Return the points at `u`, of shape (rows, any, gaps)."""
        return self.origin[:, None] + u @ self.basis.swapaxes(1, 2)
