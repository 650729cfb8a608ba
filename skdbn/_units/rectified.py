"""Rectified units: Gaussians of variance 1, cut off below zero (Tubiana and Monasson, 2017).

The field sets a unit's threshold. Its scale lies in its weights, with which y can trade any factor.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri_exp

from skdbn._kernels.random import draw_uniforms, spread
from skdbn._units.base import Units

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
_NEWTON_STEPS = 6


@dataclass(frozen=True)
class Rectified(Units):
    width: int

    def log_measure(self, states: np.ndarray) -> np.ndarray:
        return -np.square(states, dtype=np.float64).sum(axis=-1) / 2

    def log_partition(self, field: np.ndarray) -> np.ndarray:
        field = field.astype(np.float64)
        return np.sum(np.square(field) / 2 + log_ndtr(field) + _LOG_ROOT_TWO_PI, axis=-1)

    def mean(self, field: np.ndarray) -> np.ndarray:
        wide = field.astype(np.float64)  # far below 0 the two terms nearly cancel
        return (wide + np.sqrt(2 / np.pi) / erfcx(-wide / np.sqrt(2))).astype(field.dtype)

    def field_for_mean(self, mean: np.ndarray, n_rows: float) -> np.ndarray:
        """Add one row at the mean under no field. Newton's steps start from both asymptotes."""
        target = (np.maximum(mean, 0, dtype=np.float64) * n_rows + np.sqrt(2 / np.pi)) / (
            n_rows + 1
        )
        field = target - 1 / target
        for _ in range(_NEWTON_STEPS):
            now = self.mean(field)
            field += (target - now) / np.maximum(
                1 - now * (now - field), np.square(now) / (1 + now) ** 2 / 2
            )
        return field

    def draw(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        out: np.ndarray,
    ) -> None:
        field = scale * drive.astype(np.float64) + spread(bias, len(drive))
        levels = np.log(draw_uniforms(streams, self.width), dtype=np.float64)
        out[:] = np.maximum(field - ndtri_exp(levels + log_ndtr(field)), 0)
