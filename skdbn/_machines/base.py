"""What every layer type offers.

All have binary hidden units y, and an energy of the form

    -E(x, y) = y'Wx + b'x + c'y + self_term(x)

so a layer type is its `self_term`, and what follows from that for x given y.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy.special import expit, logit

from skdbn._kernels.logistic import softplus_sums
from skdbn._kernels.products import row_dots
from skdbn._kernels.transpose import transpose
from skdbn._runtime.products import product

AnyMachine = TypeVar("AnyMachine", bound="Machine")
Arrays = dict[str, np.ndarray]


@dataclass(eq=False)
class Machine(ABC):
    """One layer. float64 machines give exact scores; float32 ones sample and train.

    Methods that return an array take states of any leading shape. Methods that write to `out`
    take C-ordered float32 matrices, and allocate nothing.
    """

    weights: np.ndarray  # hidden x visible
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    _upward: np.ndarray | None = field(default=None, init=False, repr=False)

    binary: ClassVar[bool] = True
    # Whether the visible units are independent given the hidden ones.
    factorial: ClassVar[bool] = True
    # The share of the data's hidden logits that the base of the annealing takes.
    base_sharpness: ClassVar[float] = 1.0

    @property
    def n_hidden(self) -> int:
        return self.weights.shape[0]

    @property
    def n_visible(self) -> int:
        return self.weights.shape[1]

    @property
    def n_couplings(self) -> int:
        """Multiplications in one pass through the layer."""
        return self.weights.size

    def parameters(self) -> Arrays:
        """Return the arrays that training changes, by field name."""
        return {name: getattr(self, name) for name in ("weights", "visible_bias", "hidden_bias")}

    def with_parameters(self: AnyMachine, parameters: Arrays) -> AnyMachine:
        """Return a machine that holds these arrays."""
        changes: dict[str, Any] = dict(parameters)
        return replace(self, **changes)

    def astype(self: AnyMachine, dtype: Any) -> AnyMachine:
        """Return a copy with parameters of this type."""
        arrays = self.parameters().items()
        return self.with_parameters({name: a.astype(dtype, order="C") for name, a in arrays})

    def exact(self) -> "Machine":
        """Return this machine with transitions that leave its distribution unchanged."""
        return self

    def frozen(self: AnyMachine) -> AnyMachine:
        """Return a float32 copy that samples faster, since it also keeps the weights transposed."""
        machine = self.astype(np.float32)
        machine._upward = np.ascontiguousarray(machine.weights.T)
        return machine

    def update_upward(self) -> None:
        """Bring the transposed copy that `frozen` made up to date with changed weights."""
        if self._upward is not None:
            transpose(self.weights, self._upward)

    @property
    def upward(self) -> np.ndarray:
        """The weights as visible x hidden."""
        return self.weights.T if self._upward is None else self._upward

    # Between rows of data and visible states

    def standardise(self, rows: np.ndarray) -> np.ndarray:
        """Apply the part of `encode` that training does not change."""
        return rows

    def rescale(self, standardised: np.ndarray) -> np.ndarray:
        """Apply the rest of `encode`."""
        return standardised

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Return the visible states that float64 rows of data stand for."""
        return self.rescale(self.standardise(rows))

    def decode(self, visible: np.ndarray) -> np.ndarray:
        """Undo `encode`."""
        return visible.astype(np.float64)

    @property
    def log_jacobian(self) -> float:
        """What turns a log density of states into one of rows."""
        return 0.0

    # Energy and marginals

    def hidden_field(self, visible: np.ndarray) -> np.ndarray:
        return product(visible, self.upward) + self.hidden_bias

    def visible_field(self, hidden: np.ndarray) -> np.ndarray:
        field = product(hidden, self.weights)
        field += self.visible_bias
        return field

    def hidden_mean(self, visible: np.ndarray) -> np.ndarray:
        return expit(self.hidden_field(visible))

    def visible_mean(self, field: np.ndarray) -> np.ndarray:
        """Return the mean of independent visible units under `field`."""
        return expit(field)

    def field_for_mean(self, mean: np.ndarray, n_rows: float) -> np.ndarray:
        """Undo `visible_mean` for a mean that was taken over `n_rows` rows."""
        return smoothed_logit(mean, n_rows)

    def self_field(self, visible: np.ndarray) -> np.ndarray | None:
        """Return what `self_term` and `draw_visible` need to know of these states, if anything."""
        return None

    def self_term(self, visible: np.ndarray) -> np.ndarray | float:
        """Return the part of -E that is not linear in the visible states."""
        return 0.0

    def own_slope(self, visible: np.ndarray, site: int) -> np.ndarray:
        """Return what a binary site adds to -E by being on, apart from its hidden couplings."""
        return self.visible_bias[site]

    def log_visible_marginal(self, visible: np.ndarray) -> np.ndarray:
        """Return log sum_y exp(-E(x, y)): minus the free energy."""
        own = self.self_term(visible) + row_dots(visible, self.visible_bias)
        return own + softplus_sums(product(visible, self.upward), self.hidden_bias)

    def independent_log_sum(self, field: np.ndarray) -> np.ndarray:
        """Return the log normaliser of independent visible units under `field`."""
        return softplus_sums(field, np.zeros(self.n_visible, field.dtype))

    def log_conditional_sum(
        self, field: np.ndarray, streams: np.ndarray, n_steps: int = 0
    ) -> np.ndarray:
        """Return log sum_x exp(field . x + self_term(x)).

        A layer that is not `factorial` returns the log of an unbiased estimate: a quick one, or
        one annealed over `n_steps`.
        """
        return self.independent_log_sum(field)

    def log_hidden_marginal(self, hidden: np.ndarray) -> np.ndarray:
        """Return log sum_x exp(-E(x, y)), for a `factorial` layer."""
        assert self.factorial
        return hidden @ self.hidden_bias + self.independent_log_sum(self.visible_field(hidden))

    def hidden_prior(self) -> Arrays | None:
        """Return parameters of a binary layer whose visible marginal is this hidden marginal."""
        return None

    # Sampling

    @abstractmethod
    def draw_visible(
        self,
        field: np.ndarray,
        scale: float,
        bias: np.ndarray,
        streams: np.ndarray,
        visible: np.ndarray,
        self_field: np.ndarray | None,
    ) -> None:
        """Update `visible` and its `self_field`, with all couplings multiplied by `scale`.

        The update is reversible with respect to x given y. It is an independent draw if the
        layer is `factorial` or `scale` is 0.
        """

    # Annealing

    def path_bend(self, visible_base: np.ndarray, hidden_base: np.ndarray) -> np.ndarray | None:
        """Return the part of the hidden bias that is annealed as t**2 rather than t, if any."""
        return None

    # Learning

    def gradient(
        self,
        visible: np.ndarray,
        centred: np.ndarray,
        hidden: np.ndarray,
        share: np.ndarray,
        out: Arrays,
    ) -> None:
        """Complete the gradient of sum_n share[n] * -E(x_n, y_n).

        `out` arrives with the entries of the three parameters that all layers have. Couplings
        are differentiated at `centred`, which is `visible` less a constant row.
        """
        return None

    def settle(self, steps: Arrays, visible_centre: np.ndarray | None) -> None:
        """Finish a training step. `visible_centre` is given if the gradient was centred."""
        return None


def smoothed_logit(mean: np.ndarray, n_rows: float) -> np.ndarray:
    """Return the logit of a frequency, after adding half a row of each value."""
    return logit((np.asarray(mean, np.float64) * n_rows + 0.5) / (n_rows + 1))
