"""Where EM starts: a sample of the rows, and k-means++ (Arthur and Vassilvitskii, 2007) on it."""

from typing import Any

import numpy as np
from scipy import sparse

from skdbn._mixtures.holed import Holed
from skdbn._runtime.blocks import dense, row_slices
from skdbn._runtime.rows import Blocks
from skdbn._units.slices import Slices

# Enough rows to place every component, and few enough that the start costs a few EM steps.
_START_ROWS = 4000
_START_ROWS_EACH = 10

# EM goes on from the clusters, so k-means need not converge.
_LLOYD_STEPS = 10

# Noise that breaks ties among points of scale 1. Rounding would break them otherwise, and
# differently after a change of units.
_JITTER = 1e-6
# Potentials that agree to this share are tied.
_TIE = 1e-9

# Probabilities start between these shares of the way from the overall frequencies to their own
# rows'. Nearer to 0 and 1, EM could hardly move them. The share is random so that equal rows part.
_LEAN_RANGE = (0.25, 0.75)


def start_sample(blocks: Blocks, n_components: int, rng: np.random.Generator) -> Any:
    """Return the rows that a start looks at. They carry no weights."""
    return roughly_filled(
        blocks.sample(max(_START_ROWS, _START_ROWS_EACH * int(n_components)), rng)
    )


def roughly_filled(block: Any) -> Any:
    return block.filled() if isinstance(block, Holed | Slices) else block


def draw_leans(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(*_LEAN_RANGE, shape)


def kmeans_plusplus(points: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `count` of the dense or sparse points, far apart, as a dense array."""
    n_points = points.shape[0]
    squares = points.multiply(points) if sparse.issparse(points) else np.square(points)
    norms = np.asarray(squares.sum(axis=1, dtype=np.float64)).ravel()

    def squared_distances(index: np.ndarray) -> np.ndarray:
        products = dense(points[index], points.dtype) @ points.T
        return np.maximum(norms[index, None] + norms - 2 * products, 0)

    n_candidates = 2 + int(np.log(count))  # the greedy variant: the best of a few draws
    chosen = [rng.integers(n_points)]
    nearest = squared_distances(np.array(chosen))[0]
    for _ in range(1, min(count, n_points)):
        edges = np.cumsum(nearest)
        candidates = np.searchsorted(edges[:-1], edges[-1] * rng.random(n_candidates))
        outcomes = np.minimum(nearest, squared_distances(candidates))
        potentials = outcomes.sum(axis=1)
        best = np.argmax(potentials <= potentials.min() * (1 + _TIE))
        chosen.append(candidates[best])
        nearest = outcomes[best]
    return dense(points[np.array(chosen)])


def kmeans(points: Any, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return a label for each dense or CSR point, of scale about 1. Some may go unused."""
    points = points.copy()
    values = points.data if sparse.issparse(points) else points
    values += _JITTER * rng.standard_normal(values.shape)
    centres = kmeans_plusplus(points, n_clusters, rng)
    for _ in range(_LLOYD_STEPS):
        labels = _nearest(points, centres)
        counts = np.bincount(labels, minlength=len(centres))[:, None]
        sums = dense(memberships(labels, len(centres)) @ points)
        centres = np.where(counts, sums / np.maximum(counts, 1), centres)
    return labels


def memberships(labels: np.ndarray, n_labels: int) -> sparse.csc_array:
    """Return the responsibilities of a hard clustering, of shape (labels, points)."""
    n_points = len(labels)
    entries = np.ones(n_points), labels, np.arange(n_points + 1)
    return sparse.csc_array(entries, shape=(n_labels, n_points))


def _nearest(points: Any, centres: np.ndarray) -> np.ndarray:
    offsets = np.square(centres).sum(axis=1) / 2
    blocks = (points[rows] for rows in row_slices(points.shape[0], len(centres)))
    return np.concatenate([(block @ centres.T - offsets).argmax(axis=1) for block in blocks])
