"""The semi-restricted Boltzmann machine (Osindero and Hinton, 2008)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skdbn._kernels.moments import add_drive_moments
from skdbn._kernels.products import add_dots
from skdbn._machines.chains import Chains
from skdbn._machines.couplings import Arrays
from skdbn._machines.ising import Ising
from skdbn._machines.machine import Machine
from skdbn._machines.samples import Centres, Samples
from skdbn._runtime.products import product
from skdbn._units.binary_form import BinaryForm


@dataclass(eq=False)
class Lateral(Machine):
    """Binary visible units with own_term(x) = x'Lx / 2."""

    lateral: np.ndarray  # L: symmetric, and zero on the diagonal

    @cached_property
    def conditional(self) -> Ising:
        return Ising(self.lateral)

    def chains(self, visible: np.ndarray, streams: np.ndarray) -> Chains:
        return LateralChains(self, visible, streams)

    def parameters(self) -> Arrays:
        return super().parameters() | {"lateral": self.lateral}

    def gradient(self, samples: Samples, centres: Centres | None, out: Arrays) -> None:
        super().gradient(samples, centres, out)
        samples.write_pairs(centres, out["lateral"])
        np.fill_diagonal(out["lateral"], 0)

    def slope_field(self, visible: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        return self.visible_field(hidden) + product(visible, self.lateral)

    def field_moments(self, gradient: Arrays, centres: Centres | None) -> np.ndarray:
        moments = super().field_moments(gradient, centres)
        mean = gradient["visible_bias"]
        centre = centres.visible if centres else np.zeros_like(mean)
        add_drive_moments(self.lateral, gradient["lateral"], mean, mean, centre, centre, moments)
        return moments

    def finish_step(self, steps: Arrays, centres: Centres | None) -> None:
        super().finish_step(steps, centres)
        np.fill_diagonal(self.lateral, 0)  # the optimiser's guard against denormals moves it
        if centres:
            self.visible_bias -= centres.visible @ steps["lateral"]

    def visible_form(self) -> BinaryForm:
        return replace(super().visible_form(), pairs=self.lateral)

    def take_form(self, form: BinaryForm) -> bool:
        fits = super().take_form(replace(form, pairs=None))
        if fits and form.pairs is not None:
            self.lateral[:] = form.pairs
        return fits


class LateralChains(Chains):
    """The visible units are swept one at a time."""

    machine: Lateral

    def __init__(self, machine: Lateral, visible: np.ndarray, streams: np.ndarray) -> None:
        self._across = machine.products.drive(len(visible), machine.lateral)  # sweeps update it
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

    machine: Lateral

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
        assert scale == 1
        machine = self.machine
        field = drive + bias
        mean = machine.conditional.mean_field(field, self.visible, self.n_updates - 1, self.damping)
        machine.visible.draw(mean @ machine.lateral, 1.0, field, self.streams, self.visible)
