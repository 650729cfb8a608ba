"""Gradient ascent on named float32 arrays: Adam (Kingma and Ba, 2015), or SGD with momentum."""

from collections.abc import Mapping

import numpy as np

from skdbn._kernels.updates import SQUARES_MEMORY, adam_step, add_student_prior, momentum_step
from skdbn._runtime.products import MEMORY_COST, over_columns

# The centres only need to be near the means, so they are followed slowly and seldom.
_CENTRE_EVERY = 8
_CENTRE_MEMORY = 0.9


class Optimiser:
    """Changes `parameters` in place. Weight decay acts on those named in `decays`.

    It is that of a Gaussian prior, or with a `decay_scale` that of a Student-t one.
    """

    def __init__(self, parameters: Mapping[str, np.ndarray], rule: str, momentum: float) -> None:
        self.decays: Mapping[str, float] = {}
        self.decay_scale: float | None = None
        self.is_adam = rule == "adam"
        self.momentum = momentum
        self.n_updates = 0
        self.gradient = {name: np.zeros_like(values) for name, values in parameters.items()}
        self.moments = {name: np.zeros((2, a.size), a.dtype) for name, a in parameters.items()}
        self.centres: dict[str, np.ndarray] = {}
        step = adam_step if self.is_adam else momentum_step
        self._groups = [
            (
                name,
                over_columns(step, values.size, MEMORY_COST),
                (values.ravel(), self.gradient[name].ravel(), self.moments[name]),
            )
            for name, values in parameters.items()
        ]

    def step(self, rates: Mapping[str, float], factor: float = 1.0) -> None:
        """Step along `gradient`, at `factor` times each parameter's rate. Leave the steps there."""
        self.n_updates += 1
        if self.is_adam:
            # Both running averages start at zero.
            factor *= (1 - SQUARES_MEMORY**self.n_updates) ** 0.5
            factor /= 1 - self.momentum**self.n_updates
        for name, update, (values, gradient, moments) in self._groups:
            decay = self.decays.get(name, 0.0)
            if decay and self.decay_scale:
                add_student_prior(values, gradient, decay, float(self.decay_scale) ** -2)
                decay = 0.0
            rate = factor * rates[name]
            update(values, gradient, moments, rate, self.momentum, decay, 0, len(values))

    def follow_centres(self, states: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return running means of these batches of states, about which to take the gradient."""
        if self.n_updates % _CENTRE_EVERY == 0 or not self.centres:
            for name, batch in states.items():
                mean = batch.mean(axis=0)
                self.centres[name] = mean + _CENTRE_MEMORY * (self.centres.get(name, mean) - mean)
        return self.centres
