"""A deep belief net as plain maths: directed layers under an undirected top layer."""

from dataclasses import dataclass

import numpy as np

from skdbn._machines.base import Machine
from skdbn._machines.chains import draw_given_hidden, draw_given_visible


@dataclass(frozen=True, eq=False)
class Stack:
    """p(x, y1, ...) is `top`'s marginal times each directed layer's p(visible | hidden).

    `recognition` holds, for each directed layer, a machine whose hidden conditional is the
    approximate posterior q. After greedy training that is the layer itself.
    """

    directed: tuple[Machine, ...]
    recognition: tuple[Machine, ...]
    top: Machine

    @property
    def layers(self) -> tuple[Machine, ...]:
        return (*self.directed, self.top)

    def frozen(self) -> "Stack":
        directed, recognition = (
            tuple(machine.frozen() for machine in part)
            for part in (self.directed, self.recognition)
        )
        return Stack(directed, recognition, self.top.frozen())

    def draw_up(self, visible: np.ndarray, streams: np.ndarray) -> list[np.ndarray]:
        """Return `visible` and draws from q, up to the top layer's visible units."""
        states = [visible]
        for machine in self.recognition:
            states.append(draw_given_visible(machine, states[-1], streams))
        return states

    def draw_down(
        self, top_visible: np.ndarray, streams: np.ndarray, n_sweeps: int
    ) -> list[np.ndarray]:
        """Return one pass down from the top layer's visible units, bottom first."""
        states = [top_visible]
        for machine in reversed(self.directed):
            states.insert(0, draw_given_hidden(machine, states[0], streams, None, n_sweeps))
        return states
