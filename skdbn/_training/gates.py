"""The coordinates in which a gated layer takes its steps.

Precisions span many orders of magnitude and must stay positive, so the steps are taken in their
logs. A binary gate is then an expert exp(c' - |r z - u|**2 / 2), with r about the root of its
precisions: a step in u moves its mean by as many of its own deviations, however narrow it is.
"""

import os

import numpy as np

from skdbn._kernels.gated import split
from skdbn._machines.couplings import Arrays
from skdbn._machines.layer import Layer
from skdbn._machines.samples import Centres, Samples
from skdbn._machines.student import Student

KAPPA = float(os.environ.get("KAPPA", 0.3))
SHIFT = float(os.environ.get("SHIFT", 1))
_LOG_LIMITS = -18.0, 18.0


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, np.exp(np.float32(_LOG_LIMITS[0]))))


def _exp(logs: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(logs, *_LOG_LIMITS))


class GateCoordinates:
    """Stands between an optimiser and a frozen layer, which it keeps up to date."""

    penalised = "contrasts", "means"

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        machine = layer.machine
        self._natural = {name: np.zeros_like(a) for name, a in layer.parameters().items()}
        self._weights, self._pooling = split(machine.weights)
        self._bias, self._precision = split(machine.visible_bias)
        self._gate_precisions = self._pooling
        self.is_student = isinstance(machine, Student)
        if isinstance(machine, Student):
            self._pooling = machine.pooling
        logs = _log(self._pooling)
        self._roots = np.sqrt(self._gate_precisions + KAPPA)
        self._base_roots = np.sqrt(self._precision + KAPPA)
        means = self._weights / self._roots
        self._free = layer.scales.parameters() | {
            "levels": logs.mean(axis=1),
            "contrasts": logs - logs.mean(axis=1, keepdims=True),
            "means": means,
            "thresholds": machine.hidden_bias + SHIFT * np.square(means).sum(axis=1) / 2,
            "base_levels": _log(self._precision),
            "base_means": self._bias / self._base_roots,
        }
        if isinstance(machine, Student):
            self._free["log_shapes"] = _log(machine.shapes)

    def parameters(self) -> Arrays:
        return self._free

    def gradient(self, samples: Samples, centres: Centres | None, out: Arrays) -> None:
        natural, free = self._natural, self._free
        if "filters" in out:
            natural["filters"] = out["filters"]
        self.layer.gradient(samples, None, natural)
        by_weights, by_pooling = split(natural["weights"])
        by_bias, by_precision = split(natural["visible_bias"])
        means = free["means"]
        out["thresholds"][:] = natural["hidden_bias"]
        out["means"][:] = self._roots * by_weights - SHIFT * natural["hidden_bias"][:, None] * means
        if self.is_student:
            by_pooling = natural["pooling"]
            out["log_shapes"][:] = natural["shapes"] * self.layer.machine.shapes
        else:
            by_pooling = by_pooling + by_weights * means / (2 * self._roots)
        out["contrasts"][:] = by_pooling * self._pooling
        out["levels"][:] = out["contrasts"].sum(axis=1)
        out["base_means"][:] = self._base_roots * by_bias
        by_precision = by_precision + by_bias * free["base_means"] / (2 * self._base_roots)
        out["base_levels"][:] = by_precision * self._precision

    def finish_step(self, steps: Arrays, centres: Centres | None) -> None:
        free, machine = self._free, self.layer.machine
        self._pooling[:] = _exp(free["levels"][:, None] + free["contrasts"])
        self._precision[:] = _exp(free["base_levels"])
        self._roots = np.sqrt(self._gate_precisions + KAPPA)
        self._base_roots = np.sqrt(self._precision + KAPPA)
        self._weights[:] = self._roots * free["means"]
        self._bias[:] = self._base_roots * free["base_means"]
        machine.hidden_bias[:] = free["thresholds"] - SHIFT * np.square(free["means"]).sum(axis=1) / 2
        if self.is_student:
            machine.shapes[:] = _exp(free["log_shapes"])
        self.layer.finish_step(steps, None)
