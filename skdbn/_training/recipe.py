"""How one layer is trained."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from skdbn._machines.layer import Layer
from skdbn._machines.machine import Chains, Machine
from skdbn._machines.samples import Arrays, Centres, Samples
from skdbn._training.damping import Damping

HIGHEST_USUAL_RATE = 0.01  # of Adam


class Coordinates(Protocol):
    """The arrays in which a float32 layer takes its steps. A `Layer` is its own."""

    @property
    def penalised(self) -> Collection[str]: ...

    def parameters(self) -> Arrays: ...

    def gradient(self, samples: Samples, centres: Centres | None, out: Arrays) -> None: ...

    def complete_update(self, steps: Arrays, centres: Centres | None) -> None: ...


def own_coordinates(layer: Layer) -> Coordinates:
    return layer


def gibbs_chains(machine: Machine, visible: np.ndarray, streams: np.ndarray) -> Chains:
    return machine.chains(visible, streams)


@dataclass(frozen=True)
class Recipe:
    """An estimator's arguments, with every "auto" resolved."""

    learning_rate: float
    batch_size: int
    n_chains: int
    algorithm: str
    n_gibbs_steps: int
    optimizer: str
    momentum: float
    weight_decay: float
    decay_scale: float | None = None
    weight_sparsity: float = 0.0
    unseen_noise: np.ndarray | None = None  # that new rows may have, for the learned scales
    own_rates: Mapping[str, float] = field(default_factory=dict)  # of some parameters, by name
    gradient_factors: Mapping[str, np.ndarray] = field(default_factory=dict)  # likewise
    most_decay: Mapping[str, float] = field(default_factory=dict)  # likewise
    make_chains: Callable[[Machine, np.ndarray, np.ndarray], Chains] = gibbs_chains
    coordinates: Callable[[Layer], Coordinates] = own_coordinates
    priced: Callable[[Layer], Arrays] = Layer.parameters  # the couplings, as decay sees them
    may_raise_decay: bool = False  # once the held-out rows show overfitting
    may_spare_large: bool = True  # weights, from a decay that is raised
    is_decay_raised: bool = False
    has_wide_start: bool = False  # whether the first weights are random and large
    may_damp: bool = False  # the steps along the rows' principal axes
    damping: Damping | None = None
    jumps: bool = False  # whether the chains also jump between modes
    tilts_biases: bool = True  # whether, with jumps, the visible biases are tilted in the end
    usual_epochs: int = 200  # of a fit whose length is automatic
    saturated_weight: float = 200  # times the spread of its visible unit, where that is above 1
    has_spare_units: bool = False  # whether sound fits switch off the units that they do not need
    usual_rate: float = np.inf  # what "auto" would be, where a far higher rate kills units
    advice: str = ""  # what else to try if training diverges

    @property
    def is_plain(self) -> bool:
        """SGD is the textbook rule: no centring, and a constant rate."""
        return self.optimizer == "sgd"

    @property
    def remedy(self) -> str:
        adam = ", or use optimizer='adam' at its own rate" if self.is_plain else ""
        lower = f"Lower learning_rate (now {self.learning_rate:g}){adam}."
        in_a_net = "A net's layers have their own, such as layer0__learning_rate."
        return f"{lower} {in_a_net} {self.advice}".strip()
