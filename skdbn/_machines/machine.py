"""What every machine offers, and its block Gibbs sampler.

The hidden units y are independent given the visible ones x:

    -E(x, y) = y'Wx + b'x + c'y + log_measure(x) + log_measure(y) + lateral_term(x).

Machines differ in `lateral_term`, and so in how x is drawn and summed given y. In float64 a machine
gives exact scores. Its float32 working copy samples and trains.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from skdbn._kernels.products import add_dots, row_dots
from skdbn._kernels.random import as_rows, spread
from skdbn._machines.conditional import Conditional
from skdbn._machines.coupling import Coupling
from skdbn._machines.given import Given
from skdbn._machines.samples import Arrays, Centres, Samples
from skdbn._units.base import Units, draw_under

IMPOSSIBLE = -1e6  # the bias of a state that is ruled out: no hidden state can make up for it

Self = TypeVar("Self", bound="Machine")


class Side(NamedTuple):
    """A group of units whose marginal has a closed form, so that log Z is a sum over its states."""

    units: Units
    log_marginal: Callable[[np.ndarray], np.ndarray]
    draw_visible: Callable[[np.ndarray, np.ndarray], np.ndarray]  # given its states, and streams


@dataclass(eq=False)
class Machine(ABC):
    """A kind of machine adds `conditional`, `chains`, and the gradient of any more parameters."""

    visible: Units
    hidden: Units
    weights: np.ndarray  # W, of shape (hidden, visible)
    visible_bias: np.ndarray  # b
    hidden_bias: np.ndarray  # c

    @cached_property
    def coupling(self) -> Coupling:
        return Coupling(self.weights, self.visible)

    @cached_property
    @abstractmethod
    def conditional(self) -> Conditional:
        """The visible units given the hidden ones."""

    @abstractmethod
    def chains(self, visible: np.ndarray, streams: np.ndarray) -> "Chains":
        """Return Gibbs chains that start at these states."""

    @property
    def n_hidden(self) -> int:
        return self.weights.shape[0]

    @property
    def n_visible(self) -> int:
        return self.weights.shape[1]

    @property
    def has_hidden_bits(self) -> bool:
        return bool(np.all(self.hidden.choices == 2))

    def parameters(self) -> Arrays:
        """Return the arrays that training changes, by field name."""
        return {name: getattr(self, name) for name in ("weights", "visible_bias", "hidden_bias")}

    def with_parameters(self: Self, parameters: dict[str, Any]) -> Self:
        return replace(self, **parameters)

    def working_copy(self: Self) -> Self:
        """Return a float32 copy, for sampling and for training to change in place."""
        arrays = self.parameters().items()
        return self.with_parameters({name: a.astype(np.float32, order="C") for name, a in arrays})

    def condition(self: Self, given: Given) -> Self:
        """Return the machine of the units that some rows leave free, under each row's biases.

        It shares these weights. Its states have the shape (rows, any, units).
        """
        machine = copy(self)
        machine.coupling = self.coupling
        machine.visible = given.free
        machine.visible_bias = given.visible_bias.astype(self.weights.dtype, order="C")
        machine.hidden_bias = given.hidden_bias.astype(self.weights.dtype, order="C")
        vars(machine).pop("conditional", None)  # which holds the visible units
        return machine

    def without_impossible(self, fields: np.ndarray) -> np.ndarray:
        """Return visible fields from which no chain starts in a state that is ruled out."""
        return np.where(self.visible_bias == IMPOSSIBLE, IMPOSSIBLE, fields).astype(np.float32)

    def hidden_field(self, visible: np.ndarray) -> np.ndarray:
        return self.coupling.up(visible) + self.hidden_bias

    def visible_field(self, hidden: np.ndarray) -> np.ndarray:
        field = self.coupling.down(hidden)
        field += self.visible_bias
        return field

    def hidden_mean(self, visible: np.ndarray) -> np.ndarray:
        return self.hidden.mean(self.hidden_field(visible))

    def draw_hidden(self, visible: np.ndarray, streams: np.ndarray) -> np.ndarray:
        return draw_under(self.hidden, self.hidden_field(visible), streams)

    def log_marginal(self, visible: np.ndarray) -> np.ndarray:
        """Return log sum_y exp(-E(x, y)): minus the free energy."""
        return self.log_coupled(visible) + self.visible.log_measure(visible)

    def log_coupled(self, visible: np.ndarray) -> np.ndarray:
        """Return `log_marginal`, less the visible units' `log_measure`."""
        own = self.conditional.lateral_term(visible) + row_dots(visible, self.visible_bias)
        return own + self.hidden.log_partition(self.hidden_field(visible))

    def sides(self) -> list[Side]:
        return [Side(self.visible, self.log_marginal, lambda states, streams: states)]

    def slope_field(self, visible: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """Return the derivative of -E in the visible states, less that of `log_measure`."""
        return self.conditional.local_field(self.visible_field(hidden), visible)

    def gradient(self, samples: Samples, centres: Centres | None, out: Arrays) -> None:
        """Write the gradient of the samples' difference in mean -E, by parameter."""
        samples.write_statistics(centres, out)

    def complete_update(self, steps: Arrays, centres: Centres | None) -> None:
        """Follow these steps in place, and carry any that were about the centres to the origin."""
        self.coupling.follow_weights()
        if centres:
            self.visible_bias -= centres.hidden.dot(steps["weights"])
            self.hidden_bias -= steps["weights"].dot(centres.visible)


@runtime_checkable
class Divisible(Protocol):
    """A machine whose energy is a sum over groups of hidden units, and the visible biases."""

    def part(self, units: slice) -> Machine:
        """Return the machine of these hidden units, with visible biases of zero."""


class Chains:
    """Visible states with their drive `up`, so that one product serves a weight and the next step.

    The states are given in the shape (chains, units), or (rows, chains, units) under a conditioned
    machine, with a C-ordered stream for each. They are held as matrices, in the machine's type.
    A step under a `scale` multiplies all couplings by it, and is reversible.
    """

    def __init__(self, machine: Machine, visible: np.ndarray, streams: np.ndarray) -> None:
        self.machine = machine
        self.shape = visible.shape[:-1]
        self.streams = streams.reshape(-1)
        self.visible = np.array(as_rows(visible), machine.weights.dtype, order="C")
        self.hidden = np.zeros((len(self.visible), machine.n_hidden), self.visible.dtype)
        self.visible_bias = as_rows(machine.visible_bias)
        self.hidden_bias = as_rows(machine.hidden_bias)
        self._up = machine.coupling.up_drive(self.shape)
        self._down = machine.coupling.down_drive(self.shape)
        self.up = self._up.values
        self.refresh()

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """Return a view of one entry for each chain, in the shape that the states were given in."""
        return values.reshape(self.shape + values.shape[1:])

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
        bias = self.hidden_bias if bias is None else bias
        self.machine.hidden.draw(self.up, scale, bias, self.streams, self.hidden)

    def draw_visible(self, scale: float = 1.0, bias: np.ndarray | None = None) -> None:
        bias = self.visible_bias if bias is None else bias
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
        total = self.machine.hidden.log_partition(self.up + spread(self.hidden_bias, len(self.up)))
        self.add_visible_terms(self.visible_bias, 1.0, total)
        return total

    def add_visible_terms(self, bias: np.ndarray, weight: float, total: np.ndarray) -> None:
        """Add `weight` times `bias . x` and the visible units' interaction to `total`."""
        add_dots(self.visible, bias, weight, total)
