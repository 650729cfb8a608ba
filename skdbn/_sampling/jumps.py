"""Jumps between modes: Metropolis-Hastings, with proposals from a mixture of the modes."""

import numpy as np

from skdbn._kernels.random import draw_uniforms
from skdbn._machines.chains import Chains
from skdbn._mixtures.of_units import UnitMixture
from skdbn._units.protocols import draw_under


def jump(chains: Chains, mixture: UnitMixture) -> float:
    """Offer each chain a state, and return the share of the chains that moved.

    The offer is reversible under the mixture q, so it is accepted by the ratio of p / q. Discrete
    units are drawn afresh. Real ones keep their offset from their component's mean, since a
    cluster may be much wider than the units are. The hidden states are stale afterwards.
    """
    streams = chains.streams
    fits = mixture.log_likelihoods(chains.visible)
    fields = mixture.draw_fields(streams)
    offered = draw_under(mixture.units, fields, streams)
    if (is_real := mixture.units.is_unbounded).any():
        left = mixture.fields[mixture.draw_labels(fits, 1.0, streams)]
        np.copyto(offered, chains.visible - left + fields, where=is_real)
    trial = chains.moved_to(offered)
    log_ratio = trial.log_marginal() - mixture.log_density(offered)
    log_ratio -= chains.log_marginal() - mixture.log_sum(fits)
    moves = np.flatnonzero(log_ratio > np.log(draw_uniforms(streams, 1)[:, 0]))
    if len(moves):
        chains.visible[moves] = offered[moves]
        chains.up[moves] = trial.up[moves]
        chains.forget()
    return len(moves) / len(offered)
