"""Block Gibbs sampling, on a frozen machine."""

import numpy as np

from skdbn._kernels.products import add_dots
from skdbn._machines.couplings import Couplings
from skdbn._machines.products import products_with


class Chains:
    """Visible states with their drive `up`, so that one product serves a weight and the next step.

    A step under a `scale` multiplies all couplings by it, and is reversible.
    """

    def __init__(self, machine: Couplings, visible: np.ndarray, streams: np.ndarray) -> None:
        n_chains = len(visible)
        self.machine = machine
        self.streams = streams
        self.visible = np.array(visible, np.float32, order="C")
        self.hidden = np.zeros((n_chains, machine.n_hidden), np.float32)
        self._up = machine.products.drive(n_chains, machine.upward)
        self._down = products_with(machine.hidden).drive(n_chains, machine.weights)
        self.up = self._up.values
        self.refresh()

    def moved_to(self, visible: np.ndarray) -> "Chains":
        """Return chains of the same kind at other states."""
        return type(self)(self.machine, visible, self.streams)

    def forget(self) -> None:
        """Prepare for `draw_visible` after the parameters or the states were changed."""
        self._up.forget()
        self._down.forget()

    def refresh(self) -> None:
        """Prepare for anything after the parameters or the states were changed."""
        self.forget()
        self._up.update(self.visible)
        self._up.forget()  # or the rounding error of a huge given state would outlast it

    def draw_hidden(self, scale: float = 1.0, bias: np.ndarray | None = None) -> None:
        bias = self.machine.hidden_bias[None] if bias is None else bias
        self.machine.hidden.draw(self.up, scale, bias, self.streams, self.hidden)

    def draw_visible(self, scale: float = 1.0, bias: np.ndarray | None = None) -> None:
        bias = self.machine.visible_bias[None] if bias is None else bias
        self._update_visible(self.visible_drive(), scale, bias)
        self._up.update(self.visible)

    def visible_drive(self) -> np.ndarray:
        """Return W'y, which holds until the next call."""
        self._down.update(self.hidden)
        return self._down.values

    def _update_visible(self, drive: np.ndarray, scale: float, bias: np.ndarray) -> None:
        self.machine.visible.draw(drive, scale, bias, self.streams, self.visible)

    def run(self, n_steps: int) -> None:
        """Take Gibbs steps under the machine itself."""
        for _ in range(n_steps):
            self.draw_hidden()
            self.draw_visible()

    def log_marginal(self) -> np.ndarray:
        """Return the machine's, less the visible units' `log_measure`."""
        total = self.machine.hidden.log_partition_of_sum(self.up, self.machine.hidden_bias)
        self.add_visible_terms(self.machine.visible_bias[None], 1.0, total)
        return total

    def add_visible_terms(self, bias: np.ndarray, weight: float, total: np.ndarray) -> None:
        """Add `weight` times `bias . x` and any couplings among the visible units to `total`."""
        add_dots(self.visible, bias, weight, total)
