"""When the chains of the negative phase jump between modes, and when new ones are sought."""

from bisect import bisect
from dataclasses import replace
from typing import Any

import numpy as np

from skdbn._inference.modes.references import large_clusters
from skdbn._inference.modes.search import ModeSearch
from skdbn._inference.proposal import independence_step
from skdbn._machines.layer import Layer
from skdbn._machines.machine import Chains
from skdbn._mixtures.of_units import Clusters, UnitMixture, find_clusters, refitted

_STEPS_PER_JUMP = 2  # Gibbs steps that a jump replaces, at about the same cost
_GOOD_ACCEPTANCE = 0.05  # above it, jumps renew the chains faster than one more Gibbs step would
# A jump is offered less often if it is hardly ever accepted, or so often that fewer will do.
_ACCEPTANCES = 0.002, 0.2
_UPDATES_PER_JUMP = 24, 4, 8  # below those, between them, and above
_ACCEPTANCE_MEMORY = 0.9

# A search costs about twenty Gibbs steps. They grow rarer for as long as none brings a surprise.
_UPDATES_PER_SEARCH = 32, 256
_SEARCH_GROWTH = 1.1


class IndependenceSampler:
    """`clusters` are of the standardised rows, whose means the layer's codec carries over.

    A codec that is not linear cannot. The clusters are then of the visible states, and EM on a
    `sample` of standardised rows lets them follow the codec.
    """

    def __init__(
        self, clusters: Clusters, rng: np.random.Generator, sample: np.ndarray | None = None
    ) -> None:
        self.clusters = clusters
        self.sample = sample
        self.mode_search = ModeSearch(clusters.means.shape[1], rng)
        self.restart()

    @classmethod
    def among(
        cls, sample: np.ndarray, layer: Layer, rng: np.random.Generator
    ) -> "IndependenceSampler":
        """Jump among the clusters of a sample of standardised rows."""
        units = layer.machine.visible
        if layer.scales.is_linear:
            return cls(find_clusters(units, sample, rng), rng)
        return cls(find_clusters(units, layer.scales.encode(sample), rng), rng, sample)

    def recluster(self, sample: np.ndarray, layer: Layer) -> None:
        """Find the clusters anew. The chains jump among them from the next search on."""
        new = IndependenceSampler.among(sample, layer, self.mode_search.rng)
        self.clusters = new.clusters
        self.sample = new.sample

    def restart(self) -> None:
        """Prepare for a layer that is not the last one a step on. The far modes are kept."""
        self.mixture: UnitMixture | None = None
        self.acceptance = 1.0  # a running mean
        self._n_updates = 0
        self._next_search = 0
        self._interval: float = _UPDATES_PER_SEARCH[0]

    def state(self) -> dict[str, Any] | None:
        """Return what `resumed` needs, as plain arrays and numbers that show no single row."""
        clusters = large_clusters(self.clusters)
        return clusters and {
            "clusters": clusters,
            "far_modes": self.mode_search.heavy_modes(),
            "progress": (self.acceptance, self._n_updates, self._next_search, self._interval),
        }

    @classmethod
    def resumed(
        cls,
        state: dict[str, Any],
        layer: Layer,
        rng: np.random.Generator,
        sample: np.ndarray | None = None,
    ) -> "IndependenceSampler":
        """Go on from an earlier `state`, on the layer that it left."""
        new = cls(Clusters(*state["clusters"]), rng, sample)
        new.mode_search.means, new.mode_search.log_shares = state["far_modes"]
        new.acceptance, new._n_updates, new._next_search, new._interval = state["progress"]
        new.mixture = new.mode_search.mixture(layer.machine, new.visible_clusters(layer))
        return new

    @property
    def is_due(self) -> bool:
        """Whether the chains jump in this update."""
        return self._n_updates % _UPDATES_PER_JUMP[bisect(_ACCEPTANCES, self.acceptance)] == 0

    @property
    def needs_layer(self) -> bool:
        """Whether `after_gibbs_steps` will read the layer and the chains."""
        return self.is_due or self._is_search_due

    @property
    def _is_search_due(self) -> bool:
        return self.mixture is None or self._n_updates >= self._next_search

    @property
    def n_steps_replaced(self) -> int:
        """How many Gibbs steps this update can do without."""
        return _STEPS_PER_JUMP if self.is_due else int(self.acceptance > _GOOD_ACCEPTANCE)

    def visible_clusters(self, layer: Layer) -> Clusters:
        if self.sample is None:
            return self.clusters._replace(means=layer.scales.encode(self.clusters.means))
        states = layer.scales.encode(self.sample)
        self.clusters = refitted(self.clusters, layer.machine.visible, states)
        return self.clusters

    def after_gibbs_steps(self, layer: Layer, chains: Chains, data: np.ndarray) -> None:
        """Do what is due in this update. `data` is its batch, as visible states."""
        if self._is_search_due:
            self.mixture = self.mode_search.search(
                layer.machine, self.visible_clusters(layer), data
            )
            shortest, longest = _UPDATES_PER_SEARCH
            grown = min(self._interval * _SEARCH_GROWTH, longest)
            self._interval = shortest if self.mode_search.was_surprised else grown
            self._next_search = self._n_updates + int(self._interval)
        if self.mixture and self.is_due:
            if layer.mixes_columns:
                self.mixture = replace(self.mixture)  # whose normalisers moved with the filters
            accepted = independence_step(chains, self.mixture)
            self.acceptance = accepted + _ACCEPTANCE_MEMORY * (self.acceptance - accepted)
        self._n_updates += 1
