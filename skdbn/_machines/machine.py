"""What every machine offers.

The hidden units y are independent given the visible ones x:

    -E(x, y) = y'Wx + b'x + c'y + own_term(x).

Machines differ in `own_term`, and so in how x is drawn and summed given y.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from skdbn._kernels.moments import add_drive_moments
from skdbn._kernels.products import row_dots
from skdbn._machines.chains import Chains
from skdbn._machines.conditional import Conditional
from skdbn._machines.couplings import Arrays, Couplings
from skdbn._machines.samples import Centres, Samples
from skdbn._units.binary_form import BinaryForm
from skdbn._units.protocols import Units


class Side(NamedTuple):
    """A group of units whose marginal has a closed form, so that log Z is a sum over its states."""

    units: Units
    log_marginal: Callable[[np.ndarray], np.ndarray]
    draw_visible: Callable[[np.ndarray, np.ndarray], np.ndarray]  # given its states, and streams


@dataclass(eq=False)
class Machine(Couplings, ABC):
    @property
    @abstractmethod
    def conditional(self) -> Conditional:
        """The visible units given the hidden ones."""

    @abstractmethod
    def chains(self, visible: np.ndarray, streams: np.ndarray) -> Chains:
        """Return Gibbs chains that start at these states."""

    def log_marginal(self, visible: np.ndarray) -> np.ndarray:
        """Return log sum_y exp(-E(x, y)): minus the free energy."""
        own = self.conditional.own_term(visible) + row_dots(visible, self.visible_bias)
        return own + self.hidden.log_partition_of_sum(self.hidden_drive(visible), self.hidden_bias)

    def log_coupled(self, visible: np.ndarray) -> np.ndarray:
        """Return `log_marginal`, less the visible units' `log_measure`."""
        own = self.conditional.interaction(visible) + row_dots(visible, self.visible_bias)
        return own + self.hidden.log_partition_of_sum(self.hidden_drive(visible), self.hidden_bias)

    def sides(self) -> list[Side]:
        return [Side(self.visible, self.log_marginal, lambda states, streams: states)]

    @property
    def is_textbook(self) -> bool:
        """Whether it is an RBM of binary units, or of Gaussian ones under binary ones."""
        return False

    def gradient(self, samples: Samples, centres: Centres | None, out: Arrays) -> None:
        """Write the gradient of the samples' difference in mean -E, by parameter."""
        samples.write_statistics(centres, out)

    def slope_field(self, visible: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """Return the derivative of -E in the visible states, less that of `log_measure`."""
        return self.visible_field(hidden)

    def field_moments(self, gradient: Arrays, centres: Centres | None) -> np.ndarray:
        """Return the samples' difference in the mean of x * `slope_field`, from their gradient."""
        visible = gradient["visible_bias"]
        hidden = gradient["hidden_bias"]
        origin = centres or (np.zeros_like(visible), np.zeros_like(hidden))
        moments = self.visible_bias * visible
        add_drive_moments(self.weights, gradient["weights"], visible, hidden, *origin, moments)
        return moments

    def finish_step(self, steps: Arrays, centres: Centres | None) -> None:
        """Carry steps that were taken about the centres back to the origin."""
        if centres:
            self.visible_bias -= centres.hidden @ steps["weights"]
            self.hidden_bias -= steps["weights"] @ centres.visible

    # In a deep belief net, where one layer's hidden units are the next one's binary visible units

    def hidden_form(self) -> BinaryForm | None:
        """Return the log marginal of y, if it has a form that a layer above can take."""
        form = self.conditional.summed_out(self.weights, self.visible_bias)
        return form and replace(form, slope=form.slope + self.hidden_bias)

    def visible_form(self) -> BinaryForm:
        """Return `log_marginal`, for binary visible units."""
        form = self.hidden.summed_out(self.upward, self.hidden_bias)
        return replace(form, slope=form.slope + self.visible_bias)

    def take_form(self, form: BinaryForm) -> bool:
        """Make `form` the log marginal of this machine of zeros, or tell that it cannot be."""
        n_used = len(form.weights)
        if form.pairs is not None or n_used > self.n_hidden:
            return False
        self.weights[:n_used] = form.weights
        self.hidden_bias[:n_used] = form.bias
        self.visible_bias[:] = form.slope
        return True


@runtime_checkable
class Divisible(Protocol):
    """A machine whose energy is a sum over groups of hidden units, and the visible biases."""

    def part(self, units: slice) -> Machine:
        """Return the machine of these hidden units, with visible biases of zero."""
