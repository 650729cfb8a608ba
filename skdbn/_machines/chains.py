"""Gibbs chains on a float32 machine."""

import numpy as np

from skdbn._kernels.logistic import draw_binary
from skdbn._machines.base import Machine
from skdbn._machines.field import Field
from skdbn._runtime.products import matmul

# Sweeps that stand in for an exact draw of x given y, where the visible units are coupled.
_CONDITIONAL_SWEEPS = 50


class Chains:
    """Visible states with their fields, so that one product serves a weight and the next step."""

    def __init__(self, machine: Machine, visible: np.ndarray, streams: np.ndarray) -> None:
        self.machine, self.streams = machine, streams
        self.visible = np.array(visible, np.float32, order="C")
        self.hidden = np.zeros((len(visible), machine.n_hidden), np.float32)
        self._up, self._down = (Field(len(visible), m) for m in (machine.upward, machine.weights))
        self.up = self._up.values
        self.refresh()

    def forget(self) -> None:
        """Prepare for `draw_visible` after the parameters or the states were changed."""
        self._up.forget()
        self._down.forget()
        self.self_field = self.machine.self_field(self.visible)

    def refresh(self) -> None:
        """Prepare for anything after the parameters or the states were changed."""
        self.forget()
        self._up.update(self.visible)

    def draw_hidden(self, scale: float = 1.0, bias: np.ndarray | None = None) -> None:
        bias = self.machine.hidden_bias[None] if bias is None else bias
        draw_binary(self.up, scale, bias, self.streams, self.hidden)

    def draw_visible(self, scale: float = 1.0, bias: np.ndarray | None = None) -> None:
        machine = self.machine
        bias = machine.visible_bias[None] if bias is None else bias
        self._down.update(self.hidden)
        field = self._down.values
        machine.draw_visible(field, scale, bias, self.streams, self.visible, self.self_field)
        self._up.update(self.visible)

    def run(self, n_steps: int) -> None:
        """Take Gibbs steps under the machine itself."""
        for _ in range(n_steps):
            self.draw_hidden()
            self.draw_visible()


def draw_independent(machine: Machine, field: np.ndarray, streams: np.ndarray) -> np.ndarray:
    """Draw uncoupled visible units, a row for each stream. Rows may share a row of `field`."""
    zeros, visible = np.zeros((2, len(streams), machine.n_visible), np.float32)
    machine.draw_visible(zeros, 0.0, field, streams, visible, machine.self_field(visible))
    return visible


def draw_given_hidden(
    machine: Machine,
    hidden: np.ndarray,
    streams: np.ndarray,
    start: np.ndarray | None = None,
    n_sweeps: int = _CONDITIONAL_SWEEPS,
) -> np.ndarray:
    """Draw x given y. Coupled units are swept from `start`, or else annealed from nothing."""
    field = hidden @ machine.weights
    visible = np.zeros_like(field) if start is None else start.copy()
    self_field = machine.self_field(visible)
    scales = np.ones(1 if machine.factorial else n_sweeps)
    if start is None and not machine.factorial:
        scales = np.minimum(1, np.linspace(0, 2, n_sweeps))
    for scale in scales.tolist():
        bias = scale * machine.visible_bias[None]
        machine.draw_visible(field, scale, bias, streams, visible, self_field)
    return visible


def draw_given_visible(machine: Machine, visible: np.ndarray, streams: np.ndarray) -> np.ndarray:
    """Draw y given x."""
    field, hidden = np.empty((2, len(visible), machine.n_hidden), np.float32)
    matmul(visible, machine.upward, field)
    draw_binary(field, 1.0, machine.hidden_bias[None], streams, hidden)
    return hidden
