"""The functions of binary states that are the log marginal of some Boltzmann machine."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class BinaryForm:
    """f(y) = constant + slope . y + y' pairs y / 2 + sum_k softplus(weights[k] . y + bias[k]).

    `pairs` is symmetric with a zero diagonal, or None. A layer that has such a function as its
    hidden marginal can be continued by a layer that has it as its visible marginal.
    """

    constant: float
    slope: np.ndarray
    pairs: np.ndarray | None
    weights: np.ndarray
    bias: np.ndarray
