"""Turn signed samples into a gradient, and the gradient into a step."""

from dataclasses import dataclass

import numpy as np

from skdbn._kernels.updates import SQUARES_MEMORY, adam_step, momentum_step, weigh_rows
from skdbn._machines.base import Arrays, Machine
from skdbn._runtime.products import multiplier

_CENTRE_EVERY = 8
_CENTRE_MEMORY = 0.9


@dataclass(frozen=True)
class Recipe:
    """How one layer is trained, with every "auto" resolved."""

    learning_rate: float
    lateral_learning_rate: float
    batch_size: int
    n_chains: int
    algorithm: str
    n_gibbs_steps: int
    optimizer: str
    momentum: float
    weight_decay: float
    may_temper: bool = False  # whether to switch to tempering if the chains get stuck
    usual_rate: float = np.inf  # what "auto" would be, where a far higher rate kills units

    @property
    def is_plain(self) -> bool:
        """SGD is the textbook rule: no centring, and a constant rate."""
        return self.optimizer == "sgd"


class Learner:
    """Owns the optimiser's state, and changes the float32 machine in place."""

    def __init__(self, machine: Machine, recipe: Recipe) -> None:
        self.machine, self.recipe = machine, recipe
        self.gradient = {name: np.zeros_like(a) for name, a in machine.parameters().items()}
        self.moments = {name: np.zeros((2, a.size), a.dtype) for name, a in self.gradient.items()}
        self.centres: Arrays = {}
        self.n_updates = 0
        self._groups = [
            (
                (value.ravel(), self.gradient[name].ravel(), self.moments[name]),
                recipe.lateral_learning_rate if name == "lateral" else recipe.learning_rate,
                recipe.weight_decay if value.ndim == 2 else 0.0,
            )
            for name, value in machine.parameters().items()
        ]

    def update(self, samples: "Samples", pace: float = 1.0) -> None:
        """Raise the probability of the positive samples against the negative ones."""
        centres = None if self.recipe.is_plain else self._follow_centres(samples)
        samples.gradient(self.machine, centres, self.gradient)
        self.n_updates += 1
        step, momentum = momentum_step, self.recipe.momentum
        if self.recipe.optimizer == "adam":
            step = adam_step
            pace *= (1 - SQUARES_MEMORY**self.n_updates) ** 0.5 / (1 - momentum**self.n_updates)
        for arrays, rate, decay in self._groups:
            step(*arrays, pace * rate, momentum, decay)
        if centres:  # the steps were taken about the centres; this carries them back to the origin
            self.machine.visible_bias -= centres["hidden"] @ self.gradient["weights"]
            self.machine.hidden_bias -= self.gradient["weights"] @ centres["visible"]
        self.machine.settle(self.gradient, centres["visible"] if centres else None)

    def _follow_centres(self, samples: "Samples") -> Arrays:
        if self.n_updates % _CENTRE_EVERY == 0 or not self.centres:
            for name, states in (("visible", samples.visible), ("hidden", samples.hidden)):
                mean = states[: samples.n_positive].mean(axis=0)
                self.centres[name] = mean + _CENTRE_MEMORY * (self.centres.get(name, mean) - mean)
        return self.centres


class Samples:
    """Buffers for one update: positive rows, then negative rows."""

    def __init__(self, machine: Machine, n_positive: int, n_negative: int) -> None:
        self.n_positive, self._origin = n_positive, np.zeros(machine.n_hidden, np.float32)
        counts = [n_positive, n_negative]
        self.share = np.repeat(np.array([1 / n_positive, -1 / n_negative], np.float32), counts)
        self.visible, self._centred = np.zeros((2, sum(counts), machine.n_visible), np.float32)
        self.hidden, self._weighted = np.zeros((2, sum(counts), machine.n_hidden), np.float32)
        self.halves = [np.split(states, [n_positive]) for states in (self.visible, self.hidden)]
        self._multiply = multiplier(self.hidden.dtype, self.visible, machine.weights)

    def gradient(self, machine: Machine, centres: Arrays | None, out: Arrays) -> None:
        """Write the gradient of the difference in mean -E, with couplings about `centres`."""
        visible, centre = self.visible, centres["hidden"] if centres else self._origin
        self.share.dot(visible, out["visible_bias"])
        weigh_rows(self.hidden, centre, self.share, self._weighted, out["hidden_bias"])
        if centres:  # the shares sum to 0, so the centres do not change the biases' gradient
            visible = np.subtract(visible, centres["visible"], out=self._centred)
        self._multiply(self._weighted.T, visible, out["weights"], 0, visible.shape[1])
        machine.gradient(self.visible, visible, self.hidden, self.share, out)
