"""Stochastic gradient ascent on one layer's likelihood."""

from typing import Any

import numpy as np

from skdbn._kernels.logistic import activate
from skdbn._machines.base import Machine
from skdbn._machines.field import Field
from skdbn._training.learner import Learner, Recipe, Samples
from skdbn._training.negative import SAMPLERS

_LARGEST_SANE_PARAMETER = 1e6


class Trainer:
    """Trains a float32 copy of a machine, a batch at a time. `start` seeds the chains."""

    def __init__(
        self, machine: Machine, recipe: Recipe, start: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.machine, self.recipe = machine.frozen(), recipe
        self.learner = Learner(self.machine, recipe)
        self.sampler = SAMPLERS[recipe.algorithm](self.machine, recipe, start, rng)
        self._hidden_bias = self.machine.hidden_bias[None]
        self._buffers: dict[int, tuple[Samples, Field]] = {}

    def step(self, batch: np.ndarray, pace: float = 1.0) -> None:
        """Update the machine from standardised rows, at `pace` times the learning rate."""
        machine, n_rows = self.machine, len(batch)
        samples, up = self._buffers.get(n_rows) or self._allocate(n_rows)
        (visible, fantasy), (hidden, dreamt) = samples.halves
        visible[...] = machine.rescale(batch)
        up.forget()
        up.update(visible)
        chains = self.sampler.draw(visible, up.values)
        fantasy[...] = chains.visible
        activate(up.values, self._hidden_bias, hidden)
        activate(chains.up, self._hidden_bias, dreamt)
        self.sampler.keep(dreamt)
        self.learner.update(samples, pace)
        machine.update_upward()

    def _allocate(self, n_rows: int) -> tuple[Samples, Field]:
        n_negative = n_rows if self.recipe.algorithm == "cd" else self.recipe.n_chains
        buffers = Samples(self.machine, n_rows, n_negative), Field(n_rows, self.machine.upward)
        return self._buffers.setdefault(n_rows, buffers)

    def state(self) -> dict[str, Any]:
        """Return what a later `resume` needs, as plain arrays."""
        learner = self.learner
        return {
            "optimizer": self.recipe.optimizer,
            "n_updates": learner.n_updates,
            "moments": learner.moments,
            "centres": learner.centres,
            "chains": self.sampler.states,
        }

    def resume(self, state: dict[str, Any]) -> None:
        """Take over an earlier optimiser's averages, if it was of the same kind."""
        learner = self.learner
        if (
            state["optimizer"] == self.recipe.optimizer
            and state["moments"].keys() == learner.moments.keys()
        ):
            learner.n_updates, learner.centres = state["n_updates"], dict(state["centres"])
            for name, moments in state["moments"].items():
                learner.moments[name][:] = moments


def check_not_diverged(machine: Machine, recipe: Recipe) -> None:
    """Raise ValueError if a parameter is NaN or absurdly large."""
    with np.errstate(all="ignore"):
        sizes = [np.abs(a).max(initial=0) for a in machine.parameters().values()]
        sizes.append(np.abs(machine.rescale(np.ones(machine.n_visible))).max())
        if np.max(sizes) < _LARGEST_SANE_PARAMETER and np.isfinite(machine.log_jacobian):
            return
    raise ValueError(
        f"Training diverged: the parameters overflowed. {divergence_remedy(machine, recipe)}"
    )


def divergence_remedy(machine: Machine, recipe: Recipe) -> str:
    adam = ", or use optimizer='adam' at its own rate" if recipe.is_plain else ""
    sigma = "" if machine.binary else " A fixed sigma must also be near the scale of the data."
    return f"Lower learning_rate (now {recipe.learning_rate:g}){adam}.{sigma}"
