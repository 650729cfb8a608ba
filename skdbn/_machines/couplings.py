"""Two groups of units, the weights between them and their biases: what every machine holds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from skdbn._kernels.transpose import transpose
from skdbn._machines.products import Dense, Gathered, products_with
from skdbn._runtime.products import MEMORY_COST, over_columns, product
from skdbn._units.protocols import HiddenUnits, Units

Arrays = dict[str, np.ndarray]
Self = TypeVar("Self", bound="Couplings")


@dataclass(eq=False)
class Couplings:
    """In float64 they give exact scores. In float32 they sample and train."""

    visible: Units
    hidden: HiddenUnits
    weights: np.ndarray  # hidden x visible
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    upward: np.ndarray = field(init=False, repr=False)  # the weights as visible x hidden

    def __post_init__(self) -> None:
        self.upward = self.weights.T

    @property
    def n_hidden(self) -> int:
        return self.weights.shape[0]

    @property
    def n_visible(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def products(self) -> Dense | Gathered:
        """How to multiply by visible states."""
        return products_with(self.visible)

    def parameters(self) -> Arrays:
        """Return the arrays that training changes, by field name."""
        return {name: getattr(self, name) for name in ("weights", "visible_bias", "hidden_bias")}

    def with_parameters(self: Self, parameters: dict[str, Any]) -> Self:
        return replace(self, **parameters)

    def frozen(self: Self) -> Self:
        """Return a float32 copy that samples faster, since `upward` is an array of its own."""
        arrays = self.parameters().items()
        copy = self.with_parameters({name: a.astype(np.float32, order="C") for name, a in arrays})
        copy.upward = copy.weights.T.copy()
        return copy

    def update_upward(self) -> None:
        """Bring a frozen copy up to date after its weights were changed in place."""
        self._transpose(self.weights, self.upward, 0, len(self.weights))

    @cached_property
    def _transpose(self) -> Callable[..., None]:
        return over_columns(transpose, self.n_hidden, MEMORY_COST * self.n_visible)

    def hidden_drive(self, visible: np.ndarray) -> np.ndarray:
        """Return Wx."""
        return self.products.product(visible, self.upward)

    def hidden_field(self, visible: np.ndarray) -> np.ndarray:
        return self.hidden_drive(visible) + self.hidden_bias

    def hidden_mean(self, visible: np.ndarray) -> np.ndarray:
        return self.hidden.mean(self.hidden_field(visible))

    def visible_field(self, hidden: np.ndarray) -> np.ndarray:
        field = product(hidden, self.weights)
        field += self.visible_bias
        return field

    def draw_hidden(self, visible: np.ndarray, streams: np.ndarray) -> np.ndarray:
        """Draw y given float32 x."""
        drive = self.hidden_drive(visible)
        hidden = np.empty_like(drive)
        self.hidden.draw(drive, 1.0, self.hidden_bias[None], streams, hidden)
        return hidden
