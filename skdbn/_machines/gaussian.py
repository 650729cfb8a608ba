"""The restricted Boltzmann machine with Gaussian visible units."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skdbn._kernels.products import row_dots
from skdbn._kernels.random import draw_normal
from skdbn._machines.base import Arrays, Machine

SIGMA_FLOOR = 0.02  # of `unit`, for a learned sigma


@dataclass(eq=False)
class GaussianMachine(Machine):
    """-E = y'Wx + b'x + c'y - |x|^2 / 2, on states x = (row - centre) / sigma.

    Centring and `unit` are applied in float64, so the states keep their digits in float32
    whatever the data's units. sigma is `unit * exp(log_sigma)`.
    """

    centre: np.ndarray
    unit: np.ndarray
    log_sigma: np.ndarray | None = None  # None holds sigma at `unit`
    step_scale: np.ndarray | None = None  # of the weights' gradient

    binary: ClassVar[bool] = False
    # Heavy tails are states with many rare units on. A flatter base lets the chains reach them.
    base_sharpness: ClassVar[float] = 0.5

    @property
    def sigma(self) -> np.ndarray:
        return self.unit if self.log_sigma is None else self.unit * np.exp(self.log_sigma)

    def parameters(self) -> Arrays:
        learned = {} if self.log_sigma is None else {"log_sigma": self.log_sigma}
        return super().parameters() | learned

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.centre) / self.unit

    def rescale(self, standardised: np.ndarray) -> np.ndarray:
        return standardised if self.log_sigma is None else standardised * np.exp(-self.log_sigma)

    def decode(self, visible: np.ndarray) -> np.ndarray:
        return self.centre + visible * self.sigma

    @property
    def log_jacobian(self) -> float:
        return -float(np.log(self.sigma).sum())

    def visible_mean(self, field: np.ndarray) -> np.ndarray:
        return field

    def field_for_mean(self, mean: np.ndarray, n_rows: float) -> np.ndarray:
        return mean

    def self_term(self, visible: np.ndarray) -> np.ndarray:
        return -0.5 * row_dots(visible, visible)

    def independent_log_sum(self, field: np.ndarray) -> np.ndarray:
        return 0.5 * (row_dots(field, field) + self.n_visible * np.log(2 * np.pi))

    def hidden_prior(self) -> Arrays:
        gram = self.weights @ self.weights.T
        bias = self.hidden_bias + self.weights @ self.visible_bias + gram.diagonal() / 2
        np.fill_diagonal(gram, 0)
        return {
            "weights": np.empty((0, self.n_hidden)),
            "visible_bias": bias,
            "hidden_bias": np.empty(0),
            "lateral": gram,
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
        draw_normal(field, scale, bias, streams, visible)

    def path_bend(self, visible_base: np.ndarray, hidden_base: np.ndarray) -> np.ndarray:
        # Summing over x couples the hidden units by t**2. A bias that grew as t would outrun the
        # coupling that balances it, and hold strong units off until the last steps.
        return self.hidden_field(visible_base) - hidden_base

    def gradient(
        self,
        visible: np.ndarray,
        centred: np.ndarray,
        hidden: np.ndarray,
        share: np.ndarray,
        out: Arrays,
    ) -> None:
        if self.step_scale is not None:
            out["weights"] *= self.step_scale
        if self.log_sigma is not None:
            residual = visible - self.visible_field(hidden)
            np.matmul(share, residual * visible, out=out["log_sigma"])

    def settle(self, steps: Arrays, visible_centre: np.ndarray | None) -> None:
        if self.log_sigma is not None:
            np.maximum(self.log_sigma, np.log(SIGMA_FLOOR), out=self.log_sigma)
