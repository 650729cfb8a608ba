"""The mean product of Student-t model, or mPoT (Ranzato, Mnih and Hinton, 2010).

Gamma gates g, with shapes a, add g P to the precisions of the filter outputs. Their sum leaves

    own_term(z) = -sum_j a_j log(1 + sum_i P_ji z_i**2 / 2),

so that only the binary units are hidden. The gates are drawn afresh within each step of z.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skdbn._kernels.gated import draw_gamma, split
from skdbn._kernels.products import add_dots
from skdbn._machines.chains import Chains
from skdbn._machines.couplings import Arrays
from skdbn._machines.machine import Machine
from skdbn._machines.samples import Centres, Samples
from skdbn._runtime.products import product
from skdbn._units.binary_form import BinaryForm
from skdbn._units.gaps import Gaps
from skdbn._units.protocols import Units, draw_under

_MEAN_FIELD_UPDATES = 8
_QUICK_STEPS = 4  # of annealing, for a normaliser that is audited afterwards


@dataclass(frozen=True, eq=False)
class StudentOutputs:
    """The filter outputs given the binary units."""

    units: Units
    pooling: np.ndarray
    shapes: np.ndarray

    @property
    def n_terms(self) -> float:
        return np.inf

    def rates(self, visible: np.ndarray) -> np.ndarray:
        """Return the rate of each gate, given the states."""
        squares = np.ascontiguousarray(split(visible)[1])
        return 1 - product(squares, self.pooling.T.copy())

    def own_term(self, visible: np.ndarray) -> np.ndarray:
        return -(np.log(self.rates(visible)) * self.shapes).sum(axis=-1, dtype=np.float64)

    def gated(self, field: np.ndarray, gates: np.ndarray) -> np.ndarray:
        """Return `field` with the gates' precisions added."""
        linear, precision = split(field)
        return np.concatenate([linear, precision + product(gates, self.pooling)], axis=-1)

    def sweep(
        self, field: np.ndarray, scale: float, streams: np.ndarray, rates: np.ndarray
    ) -> np.ndarray:
        """Draw gates with these rates, and then states, under `scale` times `own_term`."""
        gates = np.empty_like(rates)
        draw_gamma(np.float32(scale) * self.shapes, rates, streams, gates)
        return draw_under(self.units, self.gated(field, gates), streams)

    def log_sum(self, field: np.ndarray) -> np.ndarray:
        raise ValueError("With gamma gates the sum over the visible units has no closed form.")

    def summed_out(self, weights: np.ndarray, bias: np.ndarray) -> BinaryForm | None:
        return None

    def mean(self, field: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """Return the mean under the gates' means at `visible`."""
        return self.units.mean(self.gated(field, self.shapes / self.rates(visible)))

    def _mean_field(self, field: np.ndarray) -> np.ndarray:
        """Return the field of about the nearest Gaussian."""
        mean = np.zeros_like(field)
        for _ in range(_MEAN_FIELD_UPDATES):
            mean = self.mean(field, mean)
        return self.gated(field, self.shapes / self.rates(mean))

    def estimate_log_sum(self, field: np.ndarray, streams: np.ndarray, n_steps: int) -> np.ndarray:
        """Anneal from that Gaussian, trading the gates' mean pull for the gates."""
        flat = field.reshape(-1, field.shape[-1])
        base = self._mean_field(flat)
        release = flat - base
        total = self.units.log_partition(base)
        visible = draw_under(self.units, base, streams)
        n_steps = n_steps or _QUICK_STEPS
        for step in range(n_steps):
            if step:
                t = step / n_steps
                visible = self.sweep(base + t * release, t, streams, self.rates(visible))
            total += self.own_term(visible) / n_steps
            add_dots(visible, release, 1 / n_steps, total)
        return total.reshape(field.shape[:-1])

    def draw(
        self, field: np.ndarray, streams: np.ndarray, n_sweeps: int, start: np.ndarray | None = None
    ) -> np.ndarray:
        visible = (
            draw_under(self.units, self._mean_field(field), streams) if start is None else start
        )
        for _ in range(n_sweeps):
            visible = self.sweep(field, 1.0, streams, self.rates(visible))
        return visible

    interaction = own_term

    def sweep_gaps(
        self, gaps: Gaps, field: np.ndarray, scale: float, visible: np.ndarray, streams: np.ndarray
    ) -> np.ndarray:
        return gaps.draw(self.local_field(field, visible, streams, scale), streams)

    def local_field(
        self, field: np.ndarray, visible: np.ndarray, streams: np.ndarray, scale: float = 1.0
    ) -> np.ndarray:
        """Add gates that are drawn given `visible`."""
        rates = self.rates(visible)
        ones, gates = np.ones((2, streams.size, len(self.shapes)), np.float32)
        draw_gamma((scale * self.shapes).astype(np.float32), ones, streams.reshape(-1), gates)
        return self.gated(field, gates.reshape(rates.shape) / rates)


@dataclass(eq=False)
class Student(Machine):
    """The binary units' weights on the squares are zero."""

    pooling: np.ndarray  # P: gates x filters
    shapes: np.ndarray  # a

    @cached_property
    def conditional(self) -> StudentOutputs:
        return StudentOutputs(self.visible, self.pooling, self.shapes)

    def chains(self, visible: np.ndarray, streams: np.ndarray) -> Chains:
        return StudentChains(self, visible, streams)

    def parameters(self) -> Arrays:
        return super().parameters() | {"pooling": self.pooling, "shapes": self.shapes}

    def gradient(self, samples: Samples, centres: Centres | None, out: Arrays) -> None:
        super().gradient(samples, centres, out)
        rates = self.conditional.rates(samples.visible)
        gates = self.shapes / rates
        np.matmul(gates.T * samples.share, split(samples.visible)[1], out=out["pooling"])
        np.matmul(-samples.share, np.log(rates), out=out["shapes"])

    def slope_field(self, visible: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        gates = self.shapes / self.conditional.rates(visible)
        return self.conditional.gated(self.visible_field(hidden), gates)


class StudentChains(Chains):
    machine: Student

    def forget(self) -> None:
        super().forget()
        self._rates = self.machine.conditional.rates(self.visible)

    def _update_visible(self, drive: np.ndarray, scale: float, bias: np.ndarray) -> None:
        outputs = self.machine.conditional
        self.visible[:] = outputs.sweep(
            np.float32(scale) * drive + bias, scale, self.streams, self._rates
        )
        self._rates = outputs.rates(self.visible)

    def add_visible_terms(self, bias: np.ndarray, weight: float, total: np.ndarray) -> None:
        super().add_visible_terms(bias, weight, total)
        add_dots(np.log(self._rates), self.machine.shapes[None], -weight, total)
