"""Turn samples from the data and from the model into a step of a layer's parameters."""

import numpy as np

from skdbn._machines.layer import Layer
from skdbn._machines.samples import Centres, Samples
from skdbn._training.optimiser import Optimiser
from skdbn._training.recipe import Recipe

_LARGEST_SANE_PARAMETER = 1e6


class Learner:
    """Owns a frozen copy of a layer, and the optimiser that changes it."""

    def __init__(self, layer: Layer, recipe: Recipe) -> None:
        self.layer = layer.frozen()
        self.recipe = recipe
        self._coordinates = recipe.coordinates(self.layer)
        parameters = self._coordinates.parameters()
        decays = {
            name: min(recipe.weight_decay, recipe.most_decay.get(name, np.inf))
            for name in self._coordinates.penalised
        }
        self.optimiser = Optimiser(
            parameters, recipe.optimizer, recipe.momentum, decays, recipe.decay_scale
        )
        self._rates = dict.fromkeys(parameters, recipe.learning_rate) | dict(recipe.own_rates)

    def update(self, samples: Samples, rate_factor: float = 1.0) -> None:
        """Raise the probability of the positive samples against the negative ones."""
        gradient = self.optimiser.gradient
        centres = None if self.recipe.is_plain else self._centres(samples)
        self._coordinates.gradient(samples, centres, gradient)
        if self.recipe.unseen_noise is not None:
            self.layer.scales.add_noise_gradient(self.recipe.unseen_noise, gradient)
        for name, factor in self.recipe.gradient_factors.items():
            gradient[name] *= factor
        self.optimiser.step(self._rates, rate_factor)
        self._coordinates.finish_step(gradient, centres)

    def _centres(self, samples: Samples) -> Centres:
        rows = samples.positive
        states = {"visible": samples.visible[rows], "hidden": samples.hidden[rows]}
        return Centres(**self.optimiser.follow_centres(states))

    def check_not_diverged(self) -> None:
        """Raise ValueError if a parameter or a scale is NaN or absurdly large."""
        with np.errstate(all="ignore"):
            arrays = self._coordinates.parameters()
            sizes = [np.abs(values).max(initial=0) for values in arrays.values()]
            if np.max(sizes) < _LARGEST_SANE_PARAMETER and self.layer.scales.is_sane:
                return
        raise ValueError(f"Training diverged: the parameters overflowed. {self.recipe.remedy}")
