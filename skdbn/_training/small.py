"""Train a small RBM by the textbook rule, with many updates in each compiled call.

Such an update takes tens of microseconds, of which Python's own work would be a third.
"""

from collections.abc import Iterable
from itertools import groupby, islice

import numpy as np

from skdbn._kernels.ascent import Parameters, Rule, States, ascend
from skdbn._kernels.tiles import PAYS
from skdbn._machines.layer import Layer
from skdbn._training.contrastive import Trainer
from skdbn._training.recipe import Recipe, gibbs_chains, own_coordinates

# Beyond any of these, `Trainer` is as quick.
_MAX_WEIGHTS = 3000
_MAX_VISIBLE = 100
_MAX_SAMPLES = 1000  # a batch and its chains
_ROWS_PER_CALL = 4096  # which stay in the cache


def is_small(layer: Layer, recipe: Recipe) -> bool:
    """Tell whether `SmallTrainer` can take the recipe's steps, and is the quicker way."""
    machine = layer.machine
    is_rbm = type(layer) is Layer and machine.is_textbook and not layer.scales.parameters()
    has_plain_chains = recipe.algorithm != "pt" and recipe.make_chains is gibbs_chains
    extras = (
        recipe.own_rates,
        recipe.most_decay,
        recipe.decay_scale,
        recipe.gradient_factors.keys() - {"weights"},
    )
    has_plain_steps = recipe.is_plain and recipe.coordinates is own_coordinates and not any(extras)
    is_textbook = is_rbm and has_plain_chains and not recipe.jumps and has_plain_steps
    is_narrow = 0 < machine.weights.size < _MAX_WEIGHTS and machine.n_visible <= _MAX_VISIBLE
    has_few_samples = recipe.batch_size + recipe.n_chains <= _MAX_SAMPLES
    return PAYS and is_textbook and is_narrow and has_few_samples


class SmallTrainer(Trainer):
    def take_steps(self, steps: Iterable[tuple[np.ndarray, float]]) -> None:
        for (n_rows, rate_factor), alike in groupby(steps, lambda step: (len(step[0]), step[1])):
            while batches := [batch for batch, _ in islice(alike, -(-_ROWS_PER_CALL // n_rows))]:
                self._ascend(np.array(batches, np.float32), rate_factor)

    def _ascend(self, batches: np.ndarray, rate_factor: float) -> None:
        machine, recipe = self.layer.machine, self.recipe
        rule = Rule(
            is_gaussian=bool(machine.visible.is_unit_gaussian.all()),
            is_persistent=recipe.algorithm == "pcd",
            n_gibbs_steps=int(recipe.n_gibbs_steps),
            rate=rate_factor * recipe.learning_rate,
            momentum=recipe.momentum,
            decay=recipe.weight_decay,
            factors=recipe.gradient_factors.get("weights", np.ones_like(machine.weights)),
        )
        biases = machine.visible_bias[None], machine.hidden_bias[None]
        model = Parameters(machine.weights, machine.upward, *biases)
        moments = self.optimiser.moments
        in_order = moments["weights"], moments["visible_bias"], moments["hidden_bias"]
        chains = self.sampler.chains_for(batches[0])
        ascend(
            batches, rule, model, in_order, States(chains.visible, chains.hidden, chains.streams)
        )
        self.optimiser.n_updates += len(batches)
