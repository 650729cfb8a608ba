"""Codecs that change no volume: of bits, of category codes, and of values that are states."""

from dataclasses import dataclass

import numpy as np

from skdbn._codecs.base import Codec
from skdbn._runtime.binary import as_bits, as_probabilities
from skdbn._runtime.gaps import has_gaps
from skdbn._units.categorical import Categorical


class Identity(Codec):
    log_jacobian = 0.0

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def decode(self, states: np.ndarray) -> np.ndarray:
        return states.astype(np.float64)


class Bits(Identity):
    """Values in [0, 1] are the means of binary units. Only 0 and 1 have a likelihood."""

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return as_probabilities(rows)

    def encode_for_scoring(self, rows: np.ndarray) -> np.ndarray:
        return as_bits(rows)


@dataclass(frozen=True, eq=False)
class OneHot(Codec):
    """A row holds the number of each unit's state."""

    units: Categorical

    log_jacobian = 0.0

    def encode(self, rows: np.ndarray) -> np.ndarray:
        if not has_gaps(rows):
            return self.units.one_hot(rows, rows.dtype.type)
        is_gap = np.repeat(np.isnan(rows), self.units.sizes, axis=1)
        return np.where(is_gap, np.nan, self.encode(np.nan_to_num(rows)))

    def decode(self, states: np.ndarray) -> np.ndarray:
        return self.units.codes(states).astype(np.float64)
