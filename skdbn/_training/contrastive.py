"""Stochastic gradient ascent on one layer's likelihood, with samples for the negative phase."""

from typing import Any

import numpy as np

from skdbn._machines.chains import Chains
from skdbn._machines.layer import Layer
from skdbn._machines.products import Drive
from skdbn._machines.samples import Samples
from skdbn._mixtures.of_units import Clusters, UnitMixture
from skdbn._sampling.jumps import jump
from skdbn._sampling.scouts import Scouts
from skdbn._training.learner import Learner
from skdbn._training.negative import SAMPLERS
from skdbn._training.recipe import Recipe

# A jump costs about two Gibbs steps, and a survey about twenty.
_UPDATES_PER_JUMP = 3
_UPDATES_PER_VAIN_JUMP = 12
_UPDATES_PER_SURVEY = 192
_USEFUL_ACCEPTANCE = 0.002
_ACCEPTANCE_MEMORY = 0.9


class Trainer(Learner):
    """Trains a batch at a time. The chains start at the visible states `start`.

    They jump between the `clusters` of the standardised rows, if any are given.
    """

    def __init__(
        self,
        layer: Layer,
        recipe: Recipe,
        start: np.ndarray,
        rng: np.random.Generator,
        clusters: Clusters | None = None,
    ) -> None:
        super().__init__(layer, recipe)
        self.clusters = clusters
        self.mixture: UnitMixture | None = None
        self.acceptance = 1.0  # a running mean over the jumps
        self._scouts = Scouts(self.layer.machine, rng)
        self._n_steps = 0
        self.sampler = SAMPLERS[recipe.algorithm](self.layer.machine, recipe, start, rng)
        self._hidden_bias = self.layer.machine.hidden_bias[None]
        self._buffers: dict[int, tuple[Samples, Drive]] = {}

    def step(self, batch: np.ndarray, rate_factor: float = 1.0) -> None:
        """Update the layer from standardised rows."""
        hidden_units = self.layer.machine.hidden
        samples, up = self._buffers.get(len(batch)) or self._allocate(len(batch))

        data = samples.visible[samples.positive]
        data[...] = self.layer.scales.encode(batch)
        up.forget()
        up.update(data)
        hidden_units.write_mean(up.values, self._hidden_bias, samples.hidden[samples.positive])

        chains = self.sampler.draw(data, up.values)
        if self.clusters:
            self._jump(chains, data)
        samples.visible[samples.negative] = chains.visible
        hidden_mean = samples.hidden[samples.negative]
        hidden_units.write_mean(chains.up, self._hidden_bias, hidden_mean)
        hidden_units.draw_given_mean(hidden_mean, chains.streams, chains.hidden)

        self.update(samples, rate_factor)

    def visible_clusters(self) -> Clusters | None:
        """Return the clusters as visible states."""
        clusters = self.clusters
        return clusters and clusters._replace(means=self.layer.scales.encode(clusters.means))

    def _jump(self, chains: Chains, data: np.ndarray) -> None:
        if self._n_steps % _UPDATES_PER_SURVEY == 0 and (clusters := self.visible_clusters()):
            self.mixture = self._scouts.survey(clusters, data)
        is_in_vain = self.acceptance < _USEFUL_ACCEPTANCE
        period = _UPDATES_PER_VAIN_JUMP if is_in_vain else _UPDATES_PER_JUMP
        if self.mixture and self._n_steps % period == 0:
            accepted = jump(chains, self.mixture)
            self.acceptance = accepted + _ACCEPTANCE_MEMORY * (self.acceptance - accepted)
        self._n_steps += 1

    def _allocate(self, n_rows: int) -> tuple[Samples, Drive]:
        machine = self.layer.machine
        samples = Samples(machine, n_rows, self.sampler.n_samples(n_rows))
        up = machine.products.drive(n_rows, machine.upward)
        return self._buffers.setdefault(n_rows, (samples, up))

    def state(self) -> dict[str, Any]:
        """Return what a later `resume` needs, as plain arrays."""
        return {
            "optimizer": self.recipe.optimizer,
            "n_updates": self.optimiser.n_updates,
            "moments": self.optimiser.moments,
            "centres": self.optimiser.centres,
            "chains": self.sampler.states,
        }

    def resume(self, state: dict[str, Any]) -> None:
        """Take over an earlier optimiser's averages, if it was of the same kind."""
        optimiser = self.optimiser
        has_same_parameters = state["moments"].keys() == optimiser.moments.keys()
        if state["optimizer"] == self.recipe.optimizer and has_same_parameters:
            optimiser.n_updates = state["n_updates"]
            optimiser.centres = dict(state["centres"])
            for name, moments in state["moments"].items():
                optimiser.moments[name][:] = moments
