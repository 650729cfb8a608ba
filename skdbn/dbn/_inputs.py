"""How rows of data become a network's inputs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdbn._runtime.blocks import BLOCK_ELEMENTS, dense, dense_blocks
from skdbn._runtime.records import Record
from skdbn._runtime.rows import Rows

_FENCE = 3  # interquartile ranges: Tukey's "far out"
_MIN_DISTINCT = 4  # values, to have quartiles
_MIN_ROWS_FOR_FENCES = 16
_WILD = 20  # ordinary ranges, beyond which one value would swamp the steps
_SPREAD_PER_MERGED = 10  # rows that clipping strays must tell apart, for each that it merges
_ROUNDING = 4 * np.finfo(float).eps
_LARGEST_INPUT = 1e6  # saturates any unit, and keeps squared gradients within float32


@dataclass(frozen=True, eq=False)
class Scaling(Record):
    """Maps rows to `(row - offset) * gain`, clipped to `limits` if the inputs are `binary`."""

    offset: np.ndarray
    gain: np.ndarray
    binary: bool
    limits: Any = (0, 1)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        low, high = self.limits if self.binary else (-_LARGEST_INPUT, _LARGEST_INPUT)
        with np.errstate(over="ignore"):
            return np.clip((rows - self.offset) * self.gain, low, high)

    def rows(self, X: Any, weight: np.ndarray | None) -> Rows:
        """Return the scaled rows for training. Sparse ones are scaled as they are read."""
        return (
            Rows.of(X, weight).then(lambda block: self(dense(block)).astype(np.float32)).converted()
        )


def unit_range(X: Any) -> Scaling:
    """Return the map of each column's range, less its outliers, to [0, 1]. Constants become 0."""
    low, high = _extremes(X)
    n_rows = min(X.shape[0], max(_MIN_ROWS_FOR_FENCES, 2 * BLOCK_ELEMENTS // X.shape[1]))
    rows = dense(X[np.linspace(0, X.shape[0] - 1, n_rows).astype(np.int64)])
    for lower, upper in _fences(rows), _stray_fences(np.vstack([rows, low, high])):
        low = np.maximum(low, lower)
        high = np.minimum(high, upper)
    varies = high - low > np.maximum(_ROUNDING * np.abs(low), np.finfo(float).tiny)
    return Scaling(low, varies / np.where(varies, high - low, 1), True)


def training_limits(scaling: Scaling, X: Any) -> np.ndarray:
    """Return the least and the greatest inputs that these rows give, short of wild ones."""
    return replace(scaling, limits=(-_WILD, 1 + _WILD))(np.array(_extremes(X)))


def _extremes(X: Any) -> tuple[np.ndarray, np.ndarray]:
    low = np.full(X.shape[1], np.inf)
    high = np.full(X.shape[1], -np.inf)
    for block in dense_blocks(X):
        low = np.minimum(low, block.min(axis=0))
        high = np.maximum(high, block.max(axis=0))
    return low, high


def _fences(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the limits of each column's ordinary values.

    The quartiles are of the distinct values. Of all values, both would be 0 for a pixel that is
    mostly dark, and all its ink would count as outliers.
    """
    ordered = np.sort(rows, axis=0)
    ranks = (np.diff(ordered, axis=0, prepend=-np.inf) > 0).cumsum(axis=0)
    n_distinct = ranks[-1]
    columns = np.arange(rows.shape[1])
    first, third = (
        ordered[(ranks >= rank).argmax(axis=0), columns]
        for rank in (1 + n_distinct // 4, n_distinct - n_distinct // 4)
    )
    reach = np.where(n_distinct < _MIN_DISTINCT, np.inf, _FENCE * (third - first))
    return first - reach, third + reach


def _stray_fences(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return limits that cut off stray codes, such as 999 in a flag, where quartiles cannot.

    Strays lie beyond a wild jump in the distances from the median. Clipping spreads out the values
    before the jump, and merges those after it with the extremes. So the first must be the more.
    """
    centre = np.quantile(rows, 0.5, axis=0, method="lower")
    distances = np.abs(rows - centre)
    is_extreme = (rows == rows.min(axis=0)) | (rows == rows.max(axis=0))
    is_extreme = np.take_along_axis(is_extreme, distances.argsort(axis=0), axis=0)
    distances.sort(axis=0)
    near, far = distances[:-1], distances[1:]
    n_spread = (near > _ROUNDING * np.abs(centre)).cumsum(axis=0)
    n_beyond = np.arange(len(far), 0, -1)[:, None]
    n_merged = (~is_extreme[:0:-1]).cumsum(axis=0)[::-1]
    gains = (n_spread > n_beyond) & (n_spread >= _SPREAD_PER_MERGED * n_merged)
    edge = near.min(axis=0, where=gains & (far > _WILD * near), initial=np.inf)
    reach = edge + _FENCE * edge
    return centre - reach, centre + reach
