"""A block with gaps, for the mixtures whose columns are independent within a component."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._runtime.blocks import dense
from skdbn._runtime.gaps import has_gaps


@dataclass(frozen=True, eq=False)
class Holed:
    known: np.ndarray  # 0 in each gap
    gaps: np.ndarray  # 1 in each gap, of the same type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.known.shape

    def __matmul__(self, direction: np.ndarray) -> np.ndarray:
        return self.known @ direction + self.gaps @ np.square(direction)

    def filled(self) -> np.ndarray:
        """Return rough complete rows, from which a fit may start."""
        return self.known + self.gaps * self.known.sum(0) / np.maximum((1 - self.gaps).sum(0), 1)


def holed(block: Any) -> Any:
    """Return a complete block as it is, and any other as `Holed`."""
    if not has_gaps(block):
        return block
    values = dense(block, None)
    is_gap = np.isnan(values)
    return Holed(np.where(is_gap, 0, values), is_gap.astype(values.dtype))
