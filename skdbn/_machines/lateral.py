"""The semi-restricted Boltzmann machine (Osindero and Hinton, 2008)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skdbn._kernels.products import add_dots, row_dots
from skdbn._machines.coupling import Coupling, new_drive
from skdbn._machines.ising import Ising, Pairwise, pairwise_units
from skdbn._machines.machine import Chains, Machine, Side
from skdbn._machines.samples import Arrays, Centres, Samples
from skdbn._units.base import draw_under
from skdbn._units.gaussian import Gaussian
from skdbn._units.side_by_side import groups_of, listable


@dataclass(eq=False)
class Lateral(Machine):
    """The visible units have the interaction x'Lx / 2."""

    lateral: np.ndarray  # L: symmetric, and zero on the diagonal

    @classmethod
    def added_to(cls, machine: Machine, lateral: np.ndarray) -> "Lateral":
        return cls(machine.visible, machine.hidden, lateral=lateral, **machine.parameters())

    @cached_property
    def conditional(self) -> Pairwise:
        return pairwise_units(self.visible, self.lateral)

    @cached_property
    def _lateral_coupling(self) -> Coupling:
        return Coupling(self.lateral, self.visible)

    def chains(self, visible: np.ndarray, streams: np.ndarray) -> Chains:
        return LateralChains(self, visible, streams)

    def parameters(self) -> Arrays:
        return super().parameters() | {"lateral": self.lateral}

    def gradient(self, samples: Samples, centres: Centres | None, out: Arrays) -> None:
        super().gradient(samples, centres, out)
        samples.write_pairs(self._lateral_coupling, centres, out["lateral"])
        np.fill_diagonal(out["lateral"], 0)

    def complete_update(self, steps: Arrays, centres: Centres | None) -> None:
        super().complete_update(steps, centres)
        np.fill_diagonal(self.lateral, 0)  # the optimiser's guard against denormals moves it
        if centres:
            self.visible_bias -= centres.visible @ steps["lateral"]

    def sides(self) -> list[Side]:
        """Gaussian units, which come first and only in a deep machine, are summed out."""
        real, *others = groups_of(self.visible)
        if not isinstance(real, Gaussian):
            return super().sides()
        n_real = real.width

        def real_field(states: np.ndarray) -> np.ndarray:
            return self.visible_bias[:n_real] + states @ self.lateral[n_real:, :n_real]

        def log_marginal(states: np.ndarray) -> np.ndarray:
            field = self.visible_bias[n_real:] + states @ self.lateral[n_real:, n_real:] / 2
            return row_dots(states, field) + real.log_partition(real_field(states))

        def draw_visible(states: np.ndarray, streams: np.ndarray) -> np.ndarray:
            return np.hstack([draw_under(real, real_field(states), streams), states])

        return [Side(listable(others), log_marginal, draw_visible)]


class LateralChains(Chains):
    """The visible units are swept one at a time."""

    machine: Lateral

    def __init__(self, machine: Lateral, visible: np.ndarray, streams: np.ndarray) -> None:
        self._across = new_drive(machine.lateral, visible.shape[:-1])  # sweeps update it
        super().__init__(machine, visible, streams)

    def forget(self) -> None:
        super().forget()
        self._across.forget()
        self._across.update(self.visible)

    def _update_visible(self, drive: np.ndarray, scale: float, bias: np.ndarray) -> None:
        sweep = self.machine.conditional.sweep
        sweep(drive, scale, bias, self.streams, self.visible, self._across.values)

    def add_visible_terms(self, bias: np.ndarray, weight: float, total: np.ndarray) -> None:
        super().add_visible_terms(bias, weight, total)
        add_dots(self.visible, self._across.values, weight / 2, total)


class MeanFieldChains(Chains):
    """Draws x from its mean field, as Theis et al. train. That is inexact, so it never anneals."""

    def __init__(
        self,
        machine: Machine,
        visible: np.ndarray,
        streams: np.ndarray,
        n_updates: int,
        damping: float,
    ) -> None:
        super().__init__(machine, visible, streams)
        self.n_updates = n_updates
        self.damping = damping

    def _update_visible(self, drive: np.ndarray, scale: float, bias: np.ndarray) -> None:
        ising = self.machine.conditional
        assert scale == 1 and isinstance(ising, Ising)
        field = drive + bias
        mean = ising.mean_field(field, self.visible, self.n_updates - 1, self.damping)
        ising.units.draw(mean @ ising.lateral, 1.0, field, self.streams, self.visible)
