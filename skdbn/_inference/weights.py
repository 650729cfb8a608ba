"""Estimates from log importance weights."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from skdbn._kernels.random import draw_uniforms

_BRACKET_MARGIN = 50  # nats, beyond which every term of Bennett's equation is 0 or 1
_MAX_ROOT_STEPS = 1000


def effective_size(log_weights: np.ndarray) -> np.ndarray:
    """Return Kong, Liu and Wong's effective sample size along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights.sum(axis=-1) ** 2 / np.square(weights).sum(axis=-1)


def bennett(forward: np.ndarray, reverse: np.ndarray) -> float:
    """Return log Z by Bennett's acceptance ratio, from log-weights of both directions."""
    shift = np.log(len(reverse) / len(forward))

    def imbalance(log_z: float) -> float:
        return expit(forward - log_z + shift).sum() - expit(log_z - reverse - shift).sum()

    both = np.concatenate([forward, reverse])
    bracket = both.min() - _BRACKET_MARGIN, both.max() + _BRACKET_MARGIN
    return float(brentq(imbalance, *bracket, maxiter=_MAX_ROOT_STEPS))


def even_points(streams: np.ndarray) -> np.ndarray:
    """Return a point for each stream, evenly spaced within each row, for systematic sampling."""
    offsets = draw_uniforms(streams.reshape(-1), 1).reshape(streams.shape)[:, :1]
    return (np.arange(streams.shape[1]) + offsets) / streams.shape[1]


def picks(shares: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the entry of each row's `shares` that each of its `points` in (0, 1) falls on."""
    edges = np.cumsum(shares[:, :-1], axis=1)
    return np.array(list(map(np.searchsorted, edges, points)))


def take(values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return the entries with these numbers from each row."""
    return values[np.arange(len(numbers))[:, None], numbers]


def dissipation(forward: np.ndarray, reverse: np.ndarray) -> float:
    """Return how far the log-weights of reverse chains from samples lie above the forward ones."""
    return float(reverse.mean() - np.median(forward))
