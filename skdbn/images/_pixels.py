"""What a stored pixel says about the scene: its range of intensities, or nothing if clipped."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

_LUMINANCE_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in JPEG

# A gap this many times the usual one nearby is made of levels that the image happens not to use.
_UNUSED_LEVELS_RATIO = 2.5
_NEARBY_GAPS = 15  # few enough to follow a gamma curve, enough for a steady median

# Pixels pile up at the top level if its count is this many Poisson deviations above the mean count
# of the levels just below.
_PILE_UP_DEVIATIONS = 4
_LEVELS_BELOW_TOP = 7


class Levels(NamedTuple):
    """The distinct values of one channel, ascending, and how many pixels have each."""

    values: np.ndarray
    counts: np.ndarray


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the one or three colour channels, and alpha if there is any."""
    if pixels.shape[2] in (2, 4):
        return pixels[:, :, :-1], pixels[:, :, -1]
    return pixels, None


def luminance(colour: np.ndarray) -> np.ndarray:
    """Reduce the last axis, of one or three channels, to a float64 intensity."""
    if colour.shape[-1] == 1:
        return colour[..., 0].astype(float)
    return np.einsum("...c,c->...", colour, np.array(_LUMINANCE_WEIGHTS))


def without_padding(pixels: np.ndarray) -> np.ndarray:
    """Cut off the outer columns and rows that repeat one value. A blank image leaves nothing."""
    for _side in range(4):
        if pixels.size:
            start = 0
            while start < len(pixels) and (pixels[start] == pixels[0, 0]).all():
                start += 1
            # A single line is trivially flat at one pixel wide, and is not padding.
            pixels = pixels[start:] if pixels.shape[1] > 1 else pixels
        pixels = np.rot90(pixels)
    return pixels


def count_levels(channel: np.ndarray) -> Levels:
    """Return the values that a channel uses."""
    if channel.dtype in (np.uint8, np.uint16):  # many times faster than sorting
        counts = np.bincount(channel.ravel())
        return Levels(np.flatnonzero(counts), counts[counts > 0])
    return Levels(*np.unique(channel, return_counts=True))


def clipped(colour: np.ndarray, levels: list[Levels]) -> np.ndarray:
    """Mark the pixels that are black in every channel or saturated in any."""
    is_intensity = all(level.values[0] >= 0 for level in levels)
    mask = (colour == 0).all(axis=2) & is_intensity
    for index, level in enumerate(levels):
        if _top_is_saturated(level, colour.dtype):
            mask |= colour[:, :, index] == level.values[-1]
    return mask


def _top_is_saturated(levels: Levels, dtype: np.dtype) -> bool:
    """A sensor may clip below the type's maximum; then pixels pile up at the highest level."""
    if dtype.kind in "iu" and levels.values[-1] == np.iinfo(dtype).max:
        return True
    if len(levels.values) <= _LEVELS_BELOW_TOP:
        return False
    usual = levels.counts[-1 - _LEVELS_BELOW_TOP : -1].mean()
    return bool(levels.counts[-1] > usual + _PILE_UP_DEVIATIONS * np.sqrt(usual))


def spread_over_levels(values: np.ndarray, levels: Levels, position: np.ndarray) -> np.ndarray:
    """Move each value to a `position` in (0, 1] of the interval that was rounded to it."""
    low, high = _intervals(levels.values.astype(float))
    index = np.searchsorted(levels.values, values)
    return low[index] + position * (high - low)[index]


def _intervals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each level reaches halfway to its neighbours, however unevenly they are spaced."""
    if len(values) == 1:  # a flat channel shows no step, and the others supply the noise
        return values, values
    gaps = np.diff(values)
    usual = median_filter(gaps, size=min(_NEARBY_GAPS, len(gaps)), mode="mirror")
    half = np.pad(np.where(gaps > _UNUSED_LEVELS_RATIO * usual, usual, gaps), 1, "edge") / 2
    low = values - half[:-1]
    high = values + half[1:]
    return (np.maximum(low, 0) if values[0] >= 0 else low), high
