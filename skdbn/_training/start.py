"""The parameters from which training starts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from skdbn._machines.forms import take_form
from skdbn._machines.layer import Layer
from skdbn._runtime.rows import Rows
from skdbn._training.pairs import with_tied_pairs
from skdbn._units.binary_form import BinaryForm

_ROWS_FOR_MEANS = 5000


@dataclass(frozen=True)
class Start:
    activity: float  # each hidden unit's probability of being on
    spread: np.ndarray | float  # standard deviation of the weights, for all or each visible unit
    ties_pairs: bool = False  # whether some hidden units start on pairs of discrete states
    biases: Sequence[tuple[slice, np.ndarray]] = ()  # that are known better than the rows tell

    def set_biases(
        self, blank: Layer, rows: Rows, prior: BinaryForm | None, rng: np.random.Generator
    ) -> None:
        """Make a layer of zeros the `prior` if it can be, and otherwise independent units."""
        machine = blank.machine
        if prior and take_form(machine, prior):
            return
        states = blank.scales.encode(rows.as_copies().sample(_ROWS_FOR_MEANS, rng))
        mean = states.mean(axis=0, dtype=float)
        machine.visible_bias[:] = machine.visible.field_for_mean(mean, len(states))
        for place, values in self.biases:
            machine.visible_bias[place] = values

    def with_weights(self, blank: Layer, rows: Rows, rng: np.random.Generator) -> Layer:
        """Return the layer from which a fit starts, after `set_biases`."""
        if self.ties_pairs and blank.machine.has_hidden_bits and not blank.machine.weights.any():
            blank = with_tied_pairs(blank, rows, rng)
        return self.with_symmetry_broken(blank, rng)

    def with_symmetry_broken(self, layer: Layer, rng: np.random.Generator) -> Layer:
        """Give random weights to hidden units that have none, which would all learn the same."""
        is_blank = ~layer.machine.weights.any(axis=1)
        if not is_blank.any():
            return layer
        layer = layer.astype(np.float64)
        machine = layer.machine
        noise = self.spread * rng.standard_normal((is_blank.sum(), machine.n_visible))
        machine.weights[is_blank] = noise
        machine.hidden_bias[is_blank] = logit(self.activity) if machine.has_hidden_bits else 0
        machine.visible_bias -= machine.hidden.mean(machine.hidden_bias)[is_blank] @ noise
        return layer
