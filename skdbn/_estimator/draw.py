"""Sample from a fitted model of this package or of scikit-learn."""

import copy
import inspect
from typing import Any

import numpy as np
from sklearn.base import clone

_SEED_LIMIT = 2**31  # fits a signed 32-bit integer, which every library takes


def draw(model: Any, n_samples: int, rng: np.random.Generator) -> Any:
    """Return rows in random order, in the model's own kind of table."""
    if not hasattr(model, "sample"):
        raise TypeError(f"{type(model).__name__} has no sample method.")
    seed = draw_seed(rng)
    if "random_state" in inspect.signature(model.sample).parameters:
        return model.sample(n_samples, random_state=seed)
    # scikit-learn's mixtures use their own seed, and return sorted rows together with labels.
    model = copy.copy(model)
    model.random_state = seed
    rows = model.sample(n_samples)
    return rng.permutation(np.asarray(rows[0] if isinstance(rows, tuple) else rows))


def draw_seed(rng: np.random.Generator) -> int:
    """Return a `random_state` for a scikit-learn object."""
    return int(rng.integers(_SEED_LIMIT))


def seeded_clone(estimator: Any, rng: np.random.Generator) -> Any:
    """Return a clone in which each `random_state` that was None is a drawn seed."""
    model = clone(estimator)
    for name, seed in model.get_params().items():
        if name.split("__")[-1] == "random_state" and seed is None:
            model.set_params(**{name: draw_seed(rng)})
    return model
