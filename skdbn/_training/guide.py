"""A mixture that fills the gaps early in training, before the layer knows enough to.

A layer that fills its own gaps learns most from what it has made up. So if few cells are observed,
it never finds a small cluster that it lacked at first. EM sums the gaps out exactly, and does.
"""

from typing import Any, NamedTuple

import numpy as np

from skdbn._codecs.diagonal import SIGMA_FLOOR, Scales
from skdbn._kernels.components import write_posterior
from skdbn._machines.layer import Layer
from skdbn._mixtures.of_units import Clusters, UnitMixture

_MOST_COMPONENTS = 20
_ROWS_PER_COMPONENT = 20
_EM_STEPS = 40
_PRIOR_ROWS = 1  # at the overall mean, in each component


class Guide(NamedTuple):
    """A mixture of the visible states of `layer`, whose learned scales are the components'."""

    layer: Layer
    mixture: UnitMixture


def fit_guide(blank: Layer, rows: np.ndarray, rng: np.random.Generator) -> Guide:
    """Fit by EM to the observed cells of `rows`, for a layer that does not mix columns."""
    units: Any = blank.machine.visible  # which are `SeparableUnits`
    standard = blank.standardiser.encode(rows)
    is_seen = 1.0 - np.isnan(standard)
    standard = np.nan_to_num(standard)
    n_seen = np.maximum(is_seen.sum(axis=0), 1)
    overall = units.mean(units.field_for_mean(standard.sum(axis=0) / n_seen, len(rows)))
    n_components = int(np.clip(len(rows) // _ROWS_PER_COMPONENT, 1, _MOST_COMPONENTS))
    real = slice(np.size(blank.scales.parameters().get("log_sigma", ())))
    squares = np.square(standard[:, real]).sum(axis=0)

    both = np.hstack([standard, is_seen], dtype=np.float32)  # for one product in place of two
    posterior = rng.dirichlet(np.ones(n_components), len(rows)).astype(np.float32)
    for _ in range(_EM_STEPS):
        sums, counts = np.hsplit((posterior.T @ both).astype(float), 2)
        counts += _PRIOR_ROWS
        means = (sums + _PRIOR_ROWS * overall) / counts
        variances = (squares - np.sum(counts * means**2, axis=0)[real]) / n_seen[real]
        scales = Scales(np.log(np.maximum(variances, SIGMA_FLOOR**2)) / 2)
        sizes = posterior.sum(axis=0, dtype=float) + np.finfo(np.float32).tiny
        mixture = UnitMixture.of(units, Clusters(scales.encode(means), sizes))
        fields = mixture.fields.astype(np.float64)
        # The last term is what a row gains from its own part in a mean.
        costs = units.log_partitions(fields) + units.density / counts
        fits = both @ np.hstack([scales.encode(fields), -costs], dtype=np.float32).T
        write_posterior(fits, mixture.log_weights, posterior)
    return Guide(Layer(blank.machine, blank.standardiser, scales).working_copy(), mixture)
