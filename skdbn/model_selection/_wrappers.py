"""One way to call foreign estimators."""

import copy
import inspect
from typing import Any

import numpy as np

from skdbn._runtime.blocks import dense


def draw(model: Any, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Sample from a fitted model of this package or of scikit-learn."""
    if not hasattr(model, "sample"):
        raise TypeError(f"{type(model).__name__} has no sample method.")
    seed = int(rng.integers(2**31))
    if "random_state" in inspect.signature(model.sample).parameters:
        return np.asarray(model.sample(n_samples, random_state=seed), float)
    # scikit-learn's mixtures use their own seed, and return sorted rows together with labels.
    model = copy.copy(model)
    model.random_state = seed
    rows = model.sample(n_samples)
    return rng.permutation(np.asarray(rows[0] if isinstance(rows, tuple) else rows, float))


def with_names(X: np.ndarray, names: Any) -> Any:
    """Return `X` as a data frame if there are column names, since a step may select by them."""
    if names is None:
        return X
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError("Named columns need pandas: pip install 'skdbn[pandas]'.") from error
    return pd.DataFrame(X, columns=names)


def call(step: Any, method: str, X: np.ndarray) -> np.ndarray:
    """Call a fitted step on a copy of `X`, in the form it was fitted on, and return an array."""
    result = getattr(step, method)(with_names(X.copy(), getattr(step, "feature_names_in_", None)))
    return dense(result, dtype=None)
