"""How a binary model reads values that are not 0 or 1."""

import numpy as np


def as_probabilities(block: np.ndarray) -> np.ndarray:
    """Return what a binary model trains on and transforms."""
    return np.clip(block, 0, 1)


def as_bits(block: np.ndarray) -> np.ndarray:
    """Return what a binary model scores."""
    bits = as_probabilities(block)
    return np.rint(bits, out=bits)
