"""Look for modes far from the data while a machine trains.

Chains can then jump to such a mode as it grows, and the gradient removes it while it is light.
"""

import numpy as np

from skdbn._kernels.random import new_streams
from skdbn._machines.machine import Machine
from skdbn._mixtures.of_units import Clusters, UnitMixture
from skdbn._sampling.probes import of_every_density
from skdbn._units.protocols import draw_under

_N_SCOUTS = 32
_N_KEPT = 14  # the others start anew at each search, a third of them in each of three ways
_SETTLING_STEPS = 10
_AVERAGING_STEPS = 6
_FAR_SHARE = 0.25  # of the proposals, if every scout is at a far mode
_FAR = 5.0  # nats by which its own component explains a far state better than the clusters do


class Scouts:
    """A few chains that look for modes which no cluster covers, and follow those they find."""

    def __init__(self, machine: Machine, rng: np.random.Generator) -> None:
        self.machine = machine
        self.rng = rng
        self.kept = np.empty((0, machine.n_visible), np.float32)

    def survey(self, clusters: Clusters, typical: np.ndarray) -> UnitMixture:
        """Return the mixture of these clusters and of the far modes."""
        units = self.machine.visible
        far = self._search(UnitMixture.of(units, clusters), typical)
        far_count = clusters.counts.sum() * _FAR_SHARE / (1 - _FAR_SHARE) / _N_SCOUTS
        counts = np.append(clusters.counts, np.full(len(far), far_count))
        return UnitMixture.of(units, Clusters(np.vstack([clusters.means, far]), counts))

    def _search(self, known: UnitMixture, typical: np.ndarray) -> np.ndarray:
        """Return the means of the far modes."""
        machine = self.machine
        chains = machine.chains(self._starts(typical), new_streams(self.rng, _N_SCOUTS))
        chains.run(_SETTLING_STEPS)
        means = np.zeros_like(chains.visible)
        for _ in range(_AVERAGING_STEPS):
            chains.run(1)
            field = machine.visible_field(chains.hidden)
            means += machine.conditional.mean(field, chains.visible)
        means /= _AVERAGING_STEPS
        own = UnitMixture.of(machine.visible, Clusters(means, np.ones(_N_SCOUTS)))
        log_own = own.log_density(chains.visible)
        is_far = log_own > known.log_density(chains.visible) + _FAR
        rough_log_mass = chains.log_marginal() - log_own
        heaviest = np.argsort(-rough_log_mass)
        self.kept = chains.visible[heaviest[is_far[heaviest]][:_N_KEPT]]
        return means[is_far]

    def _starts(self, typical: np.ndarray) -> np.ndarray:
        machine = self.machine
        count = (_N_SCOUTS - _N_KEPT) // 3
        field = machine.visible_field(of_every_density(machine.hidden, count, self.rng))
        starts = [
            self.kept,
            of_every_density(machine.visible, count, self.rng),
            draw_under(machine.visible, field, new_streams(self.rng, count)),
            typical[self.rng.integers(len(typical), size=_N_SCOUTS)],
        ]
        return np.concatenate(starts)[:_N_SCOUTS]
