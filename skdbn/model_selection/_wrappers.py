"""Call a transformer on rows in the form that it was fitted on."""

from typing import Any

import numpy as np

from skdbn._runtime.blocks import dense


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
