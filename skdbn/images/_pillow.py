"""Decode the files that Pillow opens, and turn its images into arrays."""

import sys
import warnings
from typing import Any, BinaryIO

import numpy as np

from skdbn.images._guards import import_extra, too_large
from skdbn.images._orientation import ORIENTATION_TAG, upright

_GREY_OR_RGBA_MODES = ("L", "LA", "RGBA", "F")


def is_pillow_image(candidate: object) -> bool:
    """Tell without importing Pillow, which whoever holds such an image has done."""
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(candidate, module.Image)


def open_within_limit(file: BinaryIO) -> Any:
    """Return a Pillow image of which only the header is read."""
    pillow = import_extra("PIL.Image")
    with warnings.catch_warnings():
        # Pillow only warns of a header that is less than twice its limit.
        warnings.simplefilter("error", pillow.DecompressionBombWarning)
        try:
            return pillow.open(file)
        except (pillow.DecompressionBombError, pillow.DecompressionBombWarning) as error:
            raise too_large(pillow.MAX_IMAGE_PIXELS) from error


def decode_with_pillow(file: BinaryIO, frame: int = 0) -> np.ndarray:
    """Return one frame of a file, upright: grey or RGB, then alpha if there is any."""
    image = open_within_limit(file)
    if frame:  # Some formats count their frames from 1.
        image.seek(frame)
    if not is_deep_colour_png(image):
        return to_array(image)
    file.seek(0)
    pixels = import_extra("imagecodecs").png_decode(file.read())
    return upright(pixels, image.getexif().get(ORIENTATION_TAG))


def is_deep_colour_png(image: Any) -> bool:
    """Tell whether Pillow, which has not loaded `image` yet, would drop the low bytes."""
    if image.format != "PNG" or image.mode not in ("RGB", "RGBA") or image.tell():
        return False
    return any(";16" in raw_mode for *_, raw_mode in image.tile)


def to_array(image: Any) -> np.ndarray:
    """Return the pixels that Pillow holds, upright: grey or RGB, then alpha if there is any."""
    image = import_extra("PIL.ImageOps").exif_transpose(image)
    if image.mode in ("1", "La") or (image.mode == "L" and "transparency" in image.info):
        image = image.convert("LA")
    elif image.mode not in _GREY_OR_RGBA_MODES and not image.mode.startswith("I"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(image)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
