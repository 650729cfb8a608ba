"""What a type of unit offers.

Under a field f, a group of independent units has the exponential-family distribution

    p(x | f) = exp(f . x + log_measure(x) - log_partition(f)).

Methods that return an array take any leading shape, in float32 or float64, and sum in float64.
Methods that write take C-ordered float32 matrices, and the field as `scale * drive + bias`, so that
annealing need not form it. `bias` has one row, or one for each row of `drive`.
"""

import math
from typing import Protocol, runtime_checkable

import numpy as np

from skdbn._units.binary_form import BinaryForm


class Units(Protocol):
    """A group of units, whose state is a row of `width` numbers."""

    @property
    def width(self) -> int: ...

    @property
    def density(self) -> float:
        """The largest share of a state's numbers that can be other than zero."""

    @property
    def is_unit_gaussian(self) -> np.ndarray:
        """Which of a state's numbers are Gaussian with variance 1, whatever their field."""

    def log_measure(self, states: np.ndarray) -> np.ndarray | float: ...

    def log_partition(self, field: np.ndarray) -> np.ndarray: ...

    def mean(self, field: np.ndarray) -> np.ndarray: ...

    def field_for_mean(self, mean: np.ndarray, n_rows: float) -> np.ndarray:
        """Undo `mean` for an average of `n_rows` states, smoothed so that the field is finite."""

    def draw(
        self,
        drive: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        out: np.ndarray,
    ) -> None: ...


@runtime_checkable
class FiniteUnits(Protocol):
    """Units whose states can be listed."""

    def n_states(self) -> int: ...

    def states(self, numbers: np.ndarray) -> np.ndarray:
        """Return the states with these numbers, which lie below `n_states`, as float64 rows."""


@runtime_checkable
class SeparableUnits(Protocol):
    """Units that can be missing one by one. Both methods give a term for each number of a state."""

    def log_measures(self, states: np.ndarray) -> np.ndarray: ...

    def log_partitions(self, field: np.ndarray) -> np.ndarray: ...


@runtime_checkable
class HasBinaryForm(Protocol):
    """Units that, summed out, leave a function of binary hidden units that a layer can be."""

    def summed_out(self, weights: np.ndarray, bias: np.ndarray) -> BinaryForm:
        """Return `log_partition(y @ weights + bias)` as a function of y."""


@runtime_checkable
class TiedUnits(Protocol):
    """Units that share fewer degrees of freedom, so that a draw or a sum is a linear solve."""

    @property
    def n_products(self) -> int:
        """The multiplications in that."""


class HiddenUnits(Units, HasBinaryForm, Protocol):
    """Units that can be hidden. They are summed out at every step, so that has to be quick."""

    def log_partition_of_sum(self, drive: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """Return `log_partition(drive + bias)`."""

    def add_log_partition(
        self, drive: np.ndarray, scale: float, bias: np.ndarray, weight: float, total: np.ndarray
    ) -> None:
        """Add `weight` times each row's log partition to the float64 `total`."""

    def reweigh_and_draw(
        self,
        drive: np.ndarray,
        old: float,
        old_bias: np.ndarray,
        new: float,
        new_bias: np.ndarray,
        streams: np.ndarray,
        out: np.ndarray,
        total: np.ndarray,
    ) -> None:
        """Add the log partition's rise from the old scale and bias, and draw under the new ones."""

    def write_mean(self, drive: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None: ...

    def draw_given_mean(self, mean: np.ndarray, streams: np.ndarray, out: np.ndarray) -> None: ...


def count_states(units: Units) -> float:
    """Return the number of states, which is infinite if they cannot be listed."""
    return units.n_states() if isinstance(units, FiniteUnits) else math.inf


def list_states(units: Units, numbers: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Return some or all states of units that have finitely many."""
    assert isinstance(units, FiniteUnits)
    if isinstance(numbers, slice):
        numbers = np.arange(*numbers.indices(units.n_states()))
    return units.states(numbers)


def draw_under(units: Units, field: np.ndarray, streams: np.ndarray) -> np.ndarray:
    """Draw a state for each stream. `field` has one row, or one for each stream."""
    no_drive, states = np.zeros((2, len(streams), units.width), np.float32)
    units.draw(no_drive, 0.0, np.ascontiguousarray(field, np.float32), streams, states)
    return states


def draw_each(units: Units, field: np.ndarray, streams: np.ndarray) -> np.ndarray:
    """Draw states in the shape and the type of `field`, with a C-ordered stream for each."""
    flat = draw_under(units, field.reshape(streams.size, units.width), streams.reshape(-1))
    return flat.reshape(field.shape).astype(field.dtype, copy=False)
