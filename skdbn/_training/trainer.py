"""Stochastic gradient ascent on one layer's likelihood, with samples for the negative phase."""

from typing import Any

import numpy as np

from skdbn._machines.coupling import Drive
from skdbn._machines.layer import Layer
from skdbn._machines.samples import Centres, Samples
from skdbn._training.jumping import IndependenceSampler
from skdbn._training.negative import SAMPLERS
from skdbn._training.optimiser import Optimiser
from skdbn._training.recipe import Recipe

_LARGEST_SANE_PARAMETER = 1e6


class Learner:
    """Owns a working copy of a layer, and the optimiser that changes it."""

    def __init__(self, layer: Layer, recipe: Recipe) -> None:
        self.layer = layer.working_copy()
        self.recipe = recipe
        self._coordinates = recipe.coordinates(self.layer)
        parameters = self._coordinates.parameters()
        self.optimiser = Optimiser(parameters, recipe.optimizer, recipe.momentum)
        Learner.set_decay(self, recipe)  # a subclass has not made its parts yet
        self._rates = dict.fromkeys(parameters, recipe.learning_rate) | dict(recipe.own_rates)

    def set_decay(self, recipe: Recipe) -> None:
        """Go on under a recipe that differs in its decay alone."""
        self.recipe = recipe
        self.optimiser.decay_scale = recipe.decay_scale
        self.optimiser.decays = {
            name: min(recipe.weight_decay, recipe.most_decay.get(name, np.inf))
            for name in self._coordinates.penalised
        }

    def update(self, samples: Samples, rate_factor: float = 1.0) -> None:
        """Raise the probability of the positive samples against the negative ones."""
        gradient = self.optimiser.gradient
        centres = None if self.recipe.is_plain else self._centres(samples)
        self._coordinates.gradient(samples, centres, gradient)
        if self.recipe.unseen_noise is not None:
            self.layer.scales.add_noise_gradient(self.recipe.unseen_noise, gradient)
        if self.recipe.weight_sparsity:  # Tubiana, Cocco and Monasson (2019)
            weights = self._coordinates.parameters()["weights"]
            pulls = self.recipe.weight_sparsity * np.abs(weights).mean(axis=1, keepdims=True)
            gradient["weights"] -= pulls * np.sign(weights)
        for name, factor in self.recipe.gradient_factors.items():
            gradient[name] *= factor
        self.optimiser.step(self._rates, rate_factor)
        if self.recipe.damping:
            self.recipe.damping.shorten(self._coordinates.parameters(), gradient)
        self._coordinates.complete_update(gradient, centres)

    def _centres(self, samples: Samples) -> Centres:
        rows = samples.positive
        states = {"visible": samples.visible[rows], "hidden": samples.hidden[rows]}
        return Centres(**self.optimiser.follow_centres(states))

    def finish_steps(self) -> None:
        """Raise ValueError if a parameter or a scale is NaN or absurdly large."""
        with np.errstate(all="ignore"):
            arrays = self._coordinates.parameters()
            sizes = [np.abs(values).max(initial=0) for values in arrays.values()]
            if np.max(sizes) < _LARGEST_SANE_PARAMETER and self.layer.scales.is_sane:
                return
        raise ValueError(f"Training diverged: the parameters overflowed. {self.recipe.remedy}")


class Trainer(Learner):
    """Trains a batch at a time. The chains start at the visible states `start`."""

    def __init__(
        self,
        layer: Layer,
        recipe: Recipe,
        start: np.ndarray,
        rng: np.random.Generator,
        jumping: IndependenceSampler | None = None,
    ) -> None:
        super().__init__(layer, recipe)
        self.jumping = jumping
        self.sampler = SAMPLERS[recipe.algorithm](self.layer.machine, recipe, start, rng)
        self.smallest_batch = np.inf  # that the optimiser has seen, in a fit by chunks
        self._buffers: dict[int, tuple[Samples, Drive]] = {}

    def step(self, batch: np.ndarray, rate_factor: float = 1.0) -> None:
        """Update the layer from a batch of standardised rows."""
        machine = self.layer.machine
        samples, up = self._buffers.get(len(batch)) or self._allocate(len(batch))
        hidden_bias = machine.hidden_bias[None]

        # Positive phase: the data, and the hidden units' means given it
        data = samples.visible[samples.positive]
        data[...] = self.layer.scales.encode(batch)
        up.forget()
        up.update(data)
        machine.hidden.write_mean(up.values, hidden_bias, samples.hidden[samples.positive])

        # Negative phase: the same for states of the model
        chains = self.sampler.draw(data, up.values, self._n_gibbs_steps())
        if self.jumping:
            self.jumping.after_gibbs_steps(self.layer, chains, data)
        samples.visible[samples.negative] = chains.visible
        means = samples.hidden[samples.negative]
        machine.hidden.write_mean_and_draw(
            chains.up, hidden_bias, chains.streams, means, chains.hidden
        )

        self.update(samples, rate_factor)

    def _n_gibbs_steps(self) -> int:
        n_steps = self.recipe.n_gibbs_steps
        return max(1, n_steps - self.jumping.n_steps_replaced) if self.jumping else n_steps

    def _allocate(self, n_rows: int) -> tuple[Samples, Drive]:
        machine = self.layer.machine
        samples = Samples(machine.coupling, n_rows, self.sampler.n_samples(n_rows))
        up = machine.coupling.up_drive((n_rows,))
        return self._buffers.setdefault(n_rows, (samples, up))

    def state(self) -> dict[str, Any]:
        """Return what a later `resume` needs, as plain arrays."""
        return {
            "optimizer": self.recipe.optimizer,
            "n_updates": self.optimiser.n_updates,
            "moments": self.optimiser.moments,
            "centres": self.optimiser.centres,
            "smallest_batch": self.smallest_batch,
            "chains": self.sampler.states,
            "jumping": self.jumping.state() if self.jumping else None,
        }

    def resume(self, state: dict[str, Any]) -> None:
        """Take over an earlier optimiser's averages, if it was of the same kind."""
        optimiser = self.optimiser
        has_same_parameters = state["moments"].keys() == optimiser.moments.keys()
        if state["optimizer"] == self.recipe.optimizer and has_same_parameters:
            self.smallest_batch = state["smallest_batch"]
            optimiser.n_updates = state["n_updates"]
            optimiser.centres = dict(state["centres"])
            for name, moments in state["moments"].items():
                optimiser.moments[name][:] = moments
