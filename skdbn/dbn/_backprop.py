"""Backpropagation through sigmoid layers under a linear one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skdbn._kernels.logistic import activate
from skdbn._kernels.random import draw_bits, new_streams
from skdbn._runtime.products import matmul
from skdbn._training.optimiser import Optimiser
from skdbn.dbn._tasks import Task

_MOMENTUM = 0.9  # Kingma and Ba's


@dataclass(frozen=True, eq=False)
class Network:
    """Weights (outputs x inputs) and biases, bottom first. The last layer is linear."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]

    @property
    def widths(self) -> list[int]:
        """Units in each layer, from the inputs to the outputs."""
        return [self.weights[0].shape[1], *map(len, self.biases)]

    def arrays(self) -> list[np.ndarray]:
        return [*self.weights, *self.biases]

    def astype(self, dtype: type) -> "Network":
        """Return a copy with parameters of this type."""
        parts = self.weights, self.biases
        return Network(*([a.astype(dtype, order="C") for a in part] for part in parts))

    def outputs(self, states: np.ndarray) -> np.ndarray:
        for weights, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            states = expit(states @ weights.T + bias)
        return states @ self.weights[-1].T + self.biases[-1]


class Pass:
    """Buffers for one batch's way up and down a float32 network.

    `dropout` holds, for each layer, the share of its inputs that is left out.
    """

    def __init__(
        self, network: Network, n_rows: int, dropout: list[float], rng: np.random.Generator
    ) -> None:
        widths = network.widths
        self.network = network
        self.dropout = dropout
        self.streams = new_streams(rng, n_rows)
        self.inputs = _buffers(n_rows, widths[:-1])
        self._masks = _buffers(n_rows, widths[:-1])
        self._slopes = _buffers(n_rows, widths[1:])
        self._hidden = _buffers(n_rows, widths[1:-1])
        self._keep = [
            np.full((1, width), 1 - share, np.float32)
            for width, share in zip(widths[:-1], dropout, strict=True)
        ]

    def forward(self, states: np.ndarray, targets: np.ndarray, task: Task) -> float:
        """Return the mean loss, under a fresh draw of the dropped units."""
        for k, weights in enumerate(self.network.weights):
            self._drop(k, states)
            matmul(self.inputs[k], weights.T, self._slopes[k])
            if k < len(self._hidden):
                states = self._hidden[k]
                activate(self._slopes[k], self.network.biases[k][None], states)
        self._slopes[-1] += self.network.biases[-1]
        return task.loss(self._slopes[-1], targets)

    def _drop(self, k: int, states: np.ndarray) -> None:
        if not self.dropout[k]:
            self.inputs[k][:] = states
            return
        draw_bits(self._keep[k], self.streams, self._masks[k])
        self._masks[k] *= 1 / (1 - self.dropout[k])
        np.multiply(states, self._masks[k], out=self.inputs[k])

    def backward(self, centres: list[np.ndarray], out: Network) -> None:
        """Write the gradient of minus the last `forward`, with weights taken about `centres`."""
        for k in reversed(range(len(self.inputs))):
            slope = self._slopes[k]
            inputs = self.inputs[k]
            if k:
                below = self._slopes[k - 1]
                hidden = self._hidden[k - 1]
                matmul(slope, self.network.weights[k], below)
                below *= inputs  # the activations, times the mask
                below *= np.subtract(1, hidden, out=hidden)
            inputs -= centres[k]
            matmul(slope.T, inputs, out.weights[k])
            slope.sum(axis=0, out=out.biases[k])


def _buffers(n_rows: int, widths: list[int]) -> list[np.ndarray]:
    return [np.zeros((n_rows, width), np.float32) for width in widths]


class Backprop:
    """Trains a float32 copy of a network by Adam, a batch at a time.

    Sigmoid outputs are all positive, so plain steps would mostly shift the next layer's biases.
    Steps taken about the inputs' running means do not.
    """

    def __init__(
        self,
        network: Network,
        task: Task,
        rate: float,
        dropout: list[float],
        weight_decay: float,
        rng: np.random.Generator,
    ) -> None:
        self.task = task
        self.rate = rate
        self.total_loss = 0.0  # over the batches so far, each before its update
        self.network = network.astype(np.float32)
        parameters = {str(k): values for k, values in enumerate(self.network.arrays())}
        matrices = [name for name, values in parameters.items() if values.ndim > 1]
        decays = dict.fromkeys(matrices, weight_decay)
        self._optimiser = Optimiser(parameters, "adam", _MOMENTUM)
        self._optimiser.decays = decays
        gradients = list(self._optimiser.gradient.values())
        n_layers = len(network.weights)
        self._gradient = Network(gradients[:n_layers], gradients[n_layers:])
        self._rates = dict.fromkeys(parameters, rate)
        self._dropout = dropout
        self._rng = rng
        self._passes: dict[int, Pass] = {}

    def step(self, batch: tuple[np.ndarray, np.ndarray], rate_factor: float) -> None:
        """Update the network from some states and their targets."""
        states, targets = batch
        if len(states) not in self._passes:
            self._passes[len(states)] = Pass(self.network, len(states), self._dropout, self._rng)
        buffers = self._passes[len(states)]
        self.total_loss += buffers.forward(states, targets, self.task)
        inputs = {str(k): values for k, values in enumerate(buffers.inputs)}
        centres = list(self._optimiser.follow_centres(inputs).values())
        buffers.backward(centres, self._gradient)
        self._optimiser.step(self._rates, rate_factor)
        steps = zip(self.network.biases, self._gradient.weights, centres, strict=True)
        for bias, step, centre in steps:
            bias -= step @ centre

    def finish_steps(self) -> None:
        if not all(np.isfinite(array).all() for array in self.network.arrays()):
            raise ValueError(f"Fine-tuning diverged: the weights overflowed. {remedy(self.rate)}")


def remedy(rate: float) -> str:
    return f"Lower learning_rate (now {rate:g})."
