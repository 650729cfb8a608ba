"""What a fitted layer remembers of its data, to find its way among the machine's modes."""

from typing import NamedTuple

import numpy as np

from skdbn._machines.machine import Machine
from skdbn._mixtures.of_units import Clusters, find_clusters
from skdbn._sampling.probes import typical_without_data


class Landmarks(NamedTuple):
    """Both are visible states. Either may be unknown."""

    typical: np.ndarray | None  # like the data
    clusters: Clusters | None  # of more rows than those

    def typical_states(self, machine: Machine, rng: np.random.Generator) -> np.ndarray:
        return typical_without_data(machine, rng) if self.typical is None else self.typical

    def both(self, machine: Machine, rng: np.random.Generator) -> tuple[np.ndarray, Clusters]:
        """Return the typical states and the clusters, which are sought if they are unknown."""
        typical = self.typical_states(machine, rng)
        return typical, self.clusters or find_clusters(machine.visible, typical, rng)
