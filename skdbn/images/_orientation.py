"""Turn pixels upright by the orientation tag that TIFF and EXIF share."""

import numpy as np

ORIENTATION_TAG = 274
_TRANSPOSED = (5, 6, 7, 8)
_BOTTOM_TO_TOP = (3, 4, 7, 8)
_RIGHT_TO_LEFT = (2, 3, 6, 7)


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Return a view with the top row first. A missing or undefined orientation changes nothing."""
    if orientation in _TRANSPOSED:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _BOTTOM_TO_TOP:
        pixels = pixels[::-1]
    if orientation in _RIGHT_TO_LEFT:
        pixels = pixels[:, ::-1]
    return pixels
