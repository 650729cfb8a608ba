"""Latent class models of several sizes, for one table."""

from copy import copy
from typing import Any

import numpy as np

from skdbn._runtime.blas import single_threaded_blas
from skdbn.baselines.latent_class import LatentClassModel


def fits_of_sizes(
    blank: LatentClassModel, sizes: list[int], X: Any, weight: Any, rng: np.random.Generator
) -> list[LatentClassModel]:
    """Return a copy of `blank` for each number of classes. Their columns are read only once."""
    schema, batch = blank._read_training(X, weight)
    models = [copy(blank).set_params(n_components=size) for size in sizes]
    with single_threaded_blas():
        for model in models:
            model.record_, _ = model._fit(schema, batch, rng)
    return models
