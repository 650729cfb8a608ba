"""What a fitted layer keeps to find its way among the machine's modes.

People share fitted models of private data, so nothing here is a row. It is either a mean of at
least `MIN_POOLED_ROWS`, or a state of the machine itself.
"""

from typing import NamedTuple

import numpy as np

from skdbn._inference.modes.search import chain_means
from skdbn._inference.modes.starts import states_without_data
from skdbn._kernels.random import new_streams
from skdbn._machines.machine import Machine
from skdbn._mixtures.of_units import Clusters, UnitMixture, find_clusters
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import CACHED_ELEMENTS, row_slices, stacked
from skdbn._runtime.sums import log_mean
from skdbn._units.base import draw_under

MIN_POOLED_ROWS = 10
N_REFERENCE_STATES = 256
_N_NEIGHBOURS = 5
_GIBBS_STEPS = 10  # which sharpen the blurred means again
_CHAINS_PER_CLUSTER = 4
_AVERAGING_STEPS = 4
_MOST_SHORTFALL = 5.0  # nats, of a mode's share of the mass from its cluster's of the rows


class References(NamedTuple):
    """Both are visible states. Either may be unknown."""

    reference: np.ndarray | None  # the machine's own, in the modes that hold the data
    clusters: Clusters | None  # of the rows

    def reference_states(self, machine: Machine, rng: np.random.Generator) -> np.ndarray:
        return states_without_data(machine, rng) if self.reference is None else self.reference

    def both(self, machine: Machine, rng: np.random.Generator) -> tuple[np.ndarray, Clusters]:
        """Return the typical states and the clusters, which are sought if they are unknown."""
        reference = self.reference_states(machine, rng)
        return reference, self.clusters or find_clusters(machine.visible, reference, rng)


def states_like(machine: Machine, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `N_REFERENCE_STATES` states of the machine, each near one of the rows in turn.

    `rows` are visible states in random order. A chain that started at its row would stay there for
    as long as the machine mixes slowly. So it starts from the mean of the row's nearest neighbours,
    without that row, and the hidden units regain the means that they have over the rows.
    """
    rows = rows.astype(np.float32, copy=False)
    machine = machine.working_copy()
    chosen = np.arange(N_REFERENCE_STATES) % len(rows)
    with single_threaded_blas(), np.errstate(all="ignore"):  # annealing reports an overflow
        neighbours = _nearest_others(machine, rows, chosen)  # (chosen, neighbours)
        hidden = machine.hidden_mean(rows)
        # Neighbours seldom share a unit that is seldom on, and its mode would be lost.
        hidden = _with_means(hidden[neighbours].mean(axis=1), hidden[chosen].mean(axis=0))

        def settled(part: slice) -> np.ndarray:
            means = rows[neighbours[part]].mean(axis=1)
            streams = new_streams(rng, len(means))
            fields = machine.visible.field_for_mean(means, neighbours.shape[1])
            chains = machine.chains(draw_under(machine.visible, fields, streams), streams)
            chains.draw_hidden()  # and any gates
            if machine.has_hidden_bits:
                chains.hidden[:] = rng.random(chains.hidden.shape) < hidden[part]
            chains.draw_visible()
            chains.run(_GIBBS_STEPS)
            return chains.visible

        return stacked(
            map(settled, row_slices(N_REFERENCE_STATES, machine.n_visible)), N_REFERENCE_STATES
        )


def _nearest_others(machine: Machine, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Compare the rows' reconstructions, in which modes differ and noise does not."""

    def reconstructed(part: slice) -> np.ndarray:
        field = machine.visible_field(machine.hidden_mean(rows[part]))
        return machine.conditional.mean(field, rows[part]).astype(np.float32)

    parts = row_slices(len(rows), machine.n_visible, CACHED_ELEMENTS)
    places = stacked(map(reconstructed, parts), len(rows))
    distances = np.square(places).sum(axis=1) - 2 * places[chosen] @ places.T  # less a constant
    distances[np.arange(len(chosen)), chosen] = np.inf
    count = max(1, min(_N_NEIGHBOURS, len(rows) - 1))
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def _with_means(chances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Move each column of probabilities the same share of the way to 0, or to 1."""
    own = chances.mean(axis=0)
    ends = means > own
    return chances + np.nan_to_num((means - own) / (ends - own)) * (ends - chances)


def large_clusters(clusters: Clusters) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the means and the counts of the clusters of many rows, if there are any."""
    is_large = clusters.counts >= MIN_POOLED_ROWS
    return (clusters.means[is_large], clusters.counts[is_large]) if is_large.any() else None


def learned_clusters(
    machine: Machine, clusters: Clusters, reference: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return `large_clusters`, and the machine's own modes in place of the small ones.

    Annealing would miss those modes. A small cluster has one if the machine gives it about its
    share of the mass, so that samples show it anyway.
    """
    small = np.flatnonzero(clusters.counts < MIN_POOLED_ROWS)
    if not len(small):
        return clusters.means, clusters.counts
    machine = machine.working_copy()
    mixture = UnitMixture.of(machine.visible, clusters)
    streams = new_streams(rng, len(small) * _CHAINS_PER_CLUSTER)
    with single_threaded_blas(), np.errstate(all="ignore"):
        fields = mixture.fields[small].repeat(_CHAINS_PER_CLUSTER, axis=0)
        chains = machine.chains(draw_under(machine.visible, fields, streams), streams)
        modes = chain_means(machine, chains, _AVERAGING_STEPS)
        # Each mode's mass is roughly p*(x) / q(x), with q the independent units of its own means.
        local = UnitMixture.of(machine.visible, Clusters(modes, np.ones(len(modes))))
        log_masses = chains.log_marginal() - local.own_log_likelihoods(chains.visible)
        usual = chains.moved_to(reference).log_marginal() - mixture.log_prob(reference)
        log_z = -log_mean(-usual.astype(float))  # the harmonic mean, which errs upward
    log_shares = np.median(log_masses.reshape(len(small), -1), axis=1) - log_z
    is_learned = log_shares > mixture.log_weights[small] - _MOST_SHORTFALL
    means = clusters.means.copy()
    means[small] = modes.reshape(len(small), _CHAINS_PER_CLUSTER, -1).mean(axis=1)
    is_kept = np.ones(len(means), bool)
    is_kept[small] = is_learned
    return (means[is_kept], clusters.counts[is_kept]) if is_kept.any() else None
