"""A machine whose biases are linear in each row's covariates z (Taylor, Hinton and Roweis, 2007).

    -E(x, y | z) = -E(x, y) + z'Bx + z'Cy.

B is held as the weights of further hidden units, which are clamped to z. So it has the same rare
states, smoothing and decay as W.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skdbn._machines.given import Given
from skdbn._machines.layer import Layer
from skdbn._machines.machine import Machine
from skdbn._units.hidden import HIDDEN_UNITS


@dataclass(frozen=True, eq=False)
class ConditionalLayer:
    wide: Layer  # whose last hidden units are the covariates
    hidden_shifts: np.ndarray  # C, of shape (covariates, hidden)
    hidden_units: str

    @cached_property
    def machine(self) -> Machine:
        """The machine at z = 0. Its parameters are views of the wide one's."""
        wide, n_hidden = self.wide.machine, self.hidden_shifts.shape[1]
        arrays = {"weights": wide.weights[:n_hidden], "hidden_bias": wide.hidden_bias[:n_hidden]}
        return wide.with_parameters({"hidden": HIDDEN_UNITS[self.hidden_units](n_hidden), **arrays})

    def unclamped(self, n_rows: int) -> Given:
        machine = self.machine
        biases = machine.visible_bias, machine.hidden_bias
        tiled = (np.broadcast_to(bias, (n_rows, 1, len(bias))) for bias in biases)
        return Given(machine.visible, *tiled, np.zeros(n_rows))  # type: ignore[call-arg]

    def shifts(self, covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what each row adds to the visible and to the hidden biases."""
        visible_shifts = self.wide.machine.weights[self.machine.n_hidden :]
        return covariates @ visible_shifts, covariates @ self.hidden_shifts

    def shifted(
        self, given: Given, covariates: np.ndarray, known: np.ndarray | None = None
    ) -> Given:
        """Add the rows' shifts to what their `known` visible states leave of the machine."""
        visible, hidden = self.shifts(covariates)
        return replace(
            given,
            visible_bias=given.visible_bias + visible[:, None],
            hidden_bias=given.hidden_bias + hidden[:, None],
            constant=given.constant + (0 if known is None else np.sum(known * visible, axis=1)),
        )
