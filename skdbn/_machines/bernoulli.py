"""The restricted Boltzmann machine with binary visible units."""

from dataclasses import dataclass

import numpy as np

from skdbn._kernels.logistic import draw_binary
from skdbn._machines.base import Arrays, Machine


@dataclass(eq=False)
class BernoulliMachine(Machine):
    """-E = y'Wx + b'x + c'y."""

    def hidden_prior(self) -> Arrays:
        return {
            "weights": self.weights.T,
            "visible_bias": self.hidden_bias,
            "hidden_bias": self.visible_bias,
        }

    def draw_visible(
        self,
        field: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        visible: np.ndarray,
        self_field: np.ndarray | None,
    ) -> None:
        draw_binary(field, scale, bias, streams, visible)
