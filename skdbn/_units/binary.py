"""Bernoulli units, with the states 0 and 1."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skdbn._kernels.logistic import (
    activate,
    draw_binary,
    reweigh_and_draw,
    softplus_sums,
)
from skdbn._kernels.random import as_rows, draw_bits
from skdbn._units.base import Units
from skdbn._units.binary_form import BinaryForm


@dataclass(frozen=True)
class Binary(Units):
    width: int

    draw = staticmethod(draw_binary)
    reweigh_and_draw = staticmethod(reweigh_and_draw)
    write_mean = staticmethod(activate)

    def write_mean_and_draw(
        self,
        drive: np.ndarray,
        bias: np.ndarray,
        streams: np.ndarray,
        mean: np.ndarray,
        out: np.ndarray,
    ) -> None:
        activate(drive, bias, mean)
        draw_bits(mean, streams, out)

    @property
    def choices(self) -> np.ndarray:
        return np.full(self.width, 2.0)

    def log_partition(self, field: np.ndarray) -> np.ndarray:
        return softplus_sums(field, np.zeros(self.width, field.dtype))

    def log_measures(self, states: np.ndarray) -> np.ndarray:
        return np.zeros_like(states)

    def log_partitions(self, field: np.ndarray) -> np.ndarray:
        return np.maximum(field, 0) + np.log1p(np.exp(-np.abs(field)))

    def mean(self, field: np.ndarray) -> np.ndarray:
        if field.dtype != np.float32 or not field.size:
            return expit(field)
        rows, means = as_rows(np.ascontiguousarray(field)), np.empty(field.shape, np.float32)
        activate(rows, np.zeros_like(rows[:1]), as_rows(means))
        return means

    def field_for_mean(self, mean: np.ndarray, n_rows: float) -> np.ndarray:
        """Add half a row of each value, as Jeffreys' prior does. Rounding may overshoot 0 or 1."""
        n_on = np.clip(np.asarray(mean, np.float64), 0, 1) * n_rows + 0.5
        return np.log(n_on / (n_rows + 1 - n_on))

    def n_states(self) -> int:
        return 2**self.width

    def states(self, numbers: np.ndarray) -> np.ndarray:
        return ((numbers[:, None] >> np.arange(self.width)) & 1).astype(np.float64)

    def summed_out(self, weights: np.ndarray, bias: np.ndarray) -> BinaryForm:
        return BinaryForm(0.0, np.zeros(len(weights)), None, weights.T, bias)
