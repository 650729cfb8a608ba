"""The semi-restricted Boltzmann machine: binary visible units, coupled to each other."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from skdbn._kernels.lateral import lateral_sweep, sequential_weights
from skdbn._kernels.logistic import activate, draw_binary
from skdbn._kernels.products import add_dots, row_dots
from skdbn._machines.base import Arrays, Machine
from skdbn._runtime.products import matmul, pair_sums, product

_PROPOSAL_DRAWS = 8
_PROPOSAL_UPDATES = 3
_PROPOSAL_DAMPING = 0.4


@dataclass(eq=False)
class SemiRestrictedMachine(Machine):
    """-E = y'Wx + b'x + c'y + x'Lx / 2, with L symmetric and zero on the diagonal."""

    lateral: np.ndarray

    factorial: ClassVar[bool] = False

    @property
    def n_couplings(self) -> int:
        return self.weights.size + self.lateral.size

    def parameters(self) -> Arrays:
        return super().parameters() | {"lateral": self.lateral}

    def self_field(self, visible: np.ndarray) -> np.ndarray:
        return product(visible, self.lateral)

    def self_term(self, visible: np.ndarray) -> np.ndarray:
        return pair_sums(visible, self.lateral)

    def own_slope(self, visible: np.ndarray, site: int) -> np.ndarray:
        return self.visible_bias[site] + visible @ self.lateral[site]

    def mean_field(
        self, field: np.ndarray, start: np.ndarray, n_updates: int, damping: float
    ) -> np.ndarray:
        """Approximate the mean of x under `field` by damped parallel updates from `start`."""
        mean, target = start.copy(), np.empty_like(field)
        for _ in range(n_updates):
            activate(
                *(a.reshape(-1, self.n_visible) for a in (self.self_field(mean), field, target))
            )
            mean -= target
            mean *= damping
            mean += target
        return mean

    def log_conditional_sum(
        self, field: np.ndarray, streams: np.ndarray, n_steps: int = 0
    ) -> np.ndarray:
        mean = self.mean_field(field, expit(field), _PROPOSAL_UPDATES, _PROPOSAL_DAMPING)
        guess, mean, pull = (
            a.reshape(-1, self.n_visible) for a in (field, mean, self.self_field(mean))
        )
        guess = guess + pull
        if n_steps:
            return self._annealed_sum(guess, pull, streams, n_steps).reshape(field.shape[:-1])
        log_weights = np.empty((len(guess), _PROPOSAL_DRAWS))
        sequential_weights(guess, mean, self.lateral, streams, log_weights)
        peak = log_weights.max(axis=1)
        log_mean = peak + np.log(np.exp(log_weights - peak[:, None]).mean(axis=1))
        return (log_mean - 0.5 * row_dots(mean, pull)).reshape(field.shape[:-1])

    def _annealed_sum(
        self, guess: np.ndarray, pull: np.ndarray, streams: np.ndarray, n_steps: int
    ) -> np.ndarray:
        """Anneal from the logits `guess`, trading their mean-field `pull` for the couplings."""
        total, release = self.independent_log_sum(guess), -pull
        visible, self_field = np.zeros((2, *guess.shape), np.float32)
        for step in range(n_steps):
            self.draw_visible(release, step / n_steps, guess, streams, visible, self_field)
            add_dots(visible, self_field, 0.5 / n_steps, total)
            add_dots(visible, release, 1 / n_steps, total)
        return total

    def draw_visible(
        self,
        field: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        visible: np.ndarray,
        self_field: np.ndarray | None,
    ) -> None:
        lateral_sweep(field, scale, bias, self.lateral, streams, visible, self_field)

    def gradient(
        self,
        visible: np.ndarray,
        centred: np.ndarray,
        hidden: np.ndarray,
        share: np.ndarray,
        out: Arrays,
    ) -> None:
        matmul(centred.T * share, centred, out["lateral"])
        np.fill_diagonal(out["lateral"], 0)

    def settle(self, steps: Arrays, visible_centre: np.ndarray | None) -> None:
        np.fill_diagonal(self.lateral, 0)  # the optimiser's guard against denormals moves it
        if visible_centre is not None:
            self.visible_bias -= visible_centre @ steps["lateral"]


@dataclass(eq=False)
class MeanFieldMachine(SemiRestrictedMachine):
    """Draws x from its mean field, as the paper trains. That is not exact, so it never anneals."""

    n_updates: int = 20
    damping: float = 0.2

    def exact(self) -> Machine:
        return SemiRestrictedMachine(**self.parameters())

    def draw_visible(
        self,
        field: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        visible: np.ndarray,
        self_field: np.ndarray | None,
    ) -> None:
        assert scale == 1
        field = field + bias
        mean = self.mean_field(field, visible, self.n_updates - 1, self.damping)
        draw_binary(mean @ self.lateral, 1.0, field, streams, visible)
