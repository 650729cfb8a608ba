"""The k-means start of mixtures with free means."""

from typing import Any

import numpy as np
from sklearn.cluster import kmeans_plusplus

from skdbn._runtime.blocks import row_slices

_LLOYD_STEPS = 10


def start_size(n_components: int) -> int:
    """Return how many rows a start looks at."""
    return max(4000, 10 * n_components)


def spread_rows(points: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `count` of the dense or sparse points, far apart, by k-means++."""
    seed = int(rng.integers(2**31))
    return kmeans_plusplus(points, min(count, points.shape[0]), random_state=seed)[0]


def cluster(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return a label for each of the points, whose scale is about 1. Some labels may go unused.

    `KMeans` is not used: it warns about repeated rows, and its sums depend on its threads.
    """
    points = points + 1e-6 * rng.standard_normal(points.shape)  # else rounding would break ties
    centres = spread_rows(points, n_clusters, rng)
    for _ in range(_LLOYD_STEPS):
        labels = _nearest(points, centres)
        counts, sums = label_sums(points, labels, len(centres))
        centres = np.where(counts[:, None], sums / np.maximum(counts, 1)[:, None], centres)
    return labels


def label_sums(
    points: np.ndarray, labels: np.ndarray, n_labels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the number and the sum of the points with each label."""
    sums = [np.bincount(labels, column, n_labels) for column in points.T]
    return np.bincount(labels, minlength=n_labels), np.transpose(sums)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    offsets = np.square(centres).sum(axis=1) / 2
    blocks = (points[rows] for rows in row_slices(len(points), len(centres)))
    return np.concatenate([(block @ centres.T - offsets).argmax(axis=1) for block in blocks])
