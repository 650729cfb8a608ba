"""Turn the samples that a TIFF page stores into the grey or RGB values that they stand for."""

from enum import IntEnum
from typing import Any

import numpy as np

from skdbn.images._guards import UnsupportedImageError, import_extra

UNCOMPRESSED = 1
_FULL_RANGE_YCBCR = (0, 255, 128, 255, 128, 255)
_BYTE_BITS = 8
_BYTE_MAX = 255
_UNSPECIFIED_EXTRA = 0
_PREMULTIPLIED_ALPHA = 1


class Photometric(IntEnum):
    """Values of the PhotometricInterpretation tag."""

    WHITE_IS_ZERO = 0
    BLACK_IS_ZERO = 1
    RGB = 2
    PALETTE = 3
    CMYK = 5
    YCBCR = 6
    CIELAB = 8


_N_COLOUR_SAMPLES = {
    Photometric.WHITE_IS_ZERO: 1,
    Photometric.BLACK_IS_ZERO: 1,
    Photometric.RGB: 3,
    Photometric.PALETTE: 1,
    Photometric.CMYK: 4,
    Photometric.YCBCR: 3,
}


def to_grey_or_rgb(samples: np.ndarray, page: Any) -> np.ndarray:
    """Return grey or RGB, then alpha if there is any, from (height, width, samples) of `page`."""
    n_colours = _count_colour_samples(page)
    # tifffile has stretched channels of unequal depth, such as RGB 565, to bytes.
    bits = _BYTE_BITS if isinstance(page.bitspersample, tuple) else page.bitspersample
    colour = _colour(samples[:, :, :n_colours], bits, page)
    for index, kind in enumerate(_extra_kinds(page, n_colours), n_colours):
        if kind != _UNSPECIFIED_EXTRA:
            alpha = _stretch_to_bytes(samples[:, :, index, None], bits)
            if kind == _PREMULTIPLIED_ALPHA and colour.dtype == alpha.dtype == np.uint8:
                colour = _divide_by_alpha(colour, alpha)
            return np.dstack([colour, alpha])
    return colour


def _count_colour_samples(page: Any) -> int:
    if page.photometric not in _N_COLOUR_SAMPLES:
        kind = getattr(page.photometric, "name", page.photometric)
        raise UnsupportedImageError(
            f"has the photometric interpretation {kind}, which cannot be read. Save it as grey "
            "or RGB."
        )
    count = _N_COLOUR_SAMPLES[page.photometric]
    if page.photometric == Photometric.YCBCR and page.samplesperpixel == 1:
        return 1
    if page.samplesperpixel < count:
        raise ValueError(f"its colours need {count} samples and it has {page.samplesperpixel}")
    return count


def _extra_kinds(page: Any, n_colours: int) -> tuple[int | None, ...]:
    """An extra sample that the file does not describe is taken for alpha."""
    return (tuple(page.extrasamples) or (None,))[: page.samplesperpixel - n_colours]


def _colour(samples: np.ndarray, bits: int, page: Any) -> np.ndarray:
    if page.photometric == Photometric.PALETTE:
        return _look_up(samples[:, :, 0], page.colormap)
    samples = _stretch_to_bytes(samples, bits)
    bits = max(bits, _BYTE_BITS)
    if page.photometric == Photometric.CMYK:
        return cmyk_to_rgb(samples, bits)
    # The JPEG decoder has made RGB of compressed YCbCr.
    if page.photometric == Photometric.YCBCR and page.compression == UNCOMPRESSED:
        return samples if samples.shape[2] == 1 else _ycbcr_to_rgb(samples, page)
    # tifffile reports a missing tag as white-is-zero, a habit of scanners but not of deep data.
    is_stated = "PhotometricInterpretation" in page.tags
    if page.photometric == Photometric.WHITE_IS_ZERO and (is_stated or bits == _BYTE_BITS):
        return _invert(samples, bits)
    return samples


def _stretch_to_bytes(samples: np.ndarray, bits: int) -> np.ndarray:
    """Put samples of fewer than 8 bits on the scale 0 to 255, as in a PNG."""
    if bits >= _BYTE_BITS:
        return samples
    return np.linspace(0, _BYTE_MAX, 2**bits).round().astype(np.uint8)[samples.astype(np.uint8)]


def _look_up(indices: np.ndarray, colormap: np.ndarray | None) -> np.ndarray:
    if colormap is None:
        raise ValueError("its palette is missing")
    # The standard asks for 16-bit entries, but some programs write 8-bit ones.
    if colormap.max() > _BYTE_MAX:
        colormap = colormap >> _BYTE_BITS
    return colormap.T.astype(np.uint8).take(indices, axis=0)


def _invert(samples: np.ndarray, bits: int) -> np.ndarray:
    """Mirror the samples within their range, which for floats is 0 to 1."""
    if samples.dtype.kind == "u":
        return samples.dtype.type(2**bits - 1) - samples
    if samples.dtype.kind == "i":
        return ~samples
    if (samples < 0).any() or (samples > 1).any():
        raise UnsupportedImageError(
            "is white-is-zero or CMYK with floats outside 0 to 1, so black is undefined. Read it "
            "with tifffile.imread and convert it."
        )
    return 1 - samples


def cmyk_to_rgb(inks: np.ndarray, bits: int) -> np.ndarray:
    """Each colour is the light that both its own ink and the black ink let through."""
    if inks.dtype.kind == "i":
        raise UnsupportedImageError("is CMYK with signed samples. Save it as RGB.")
    light = _invert(inks, bits)
    if inks.dtype.kind == "f":
        return light[:, :, :3] * light[:, :, 3:]
    rgb = light[:, :, :3] * (light[:, :, 3:] / float(2**bits - 1))
    return rgb.round(out=rgb).astype(inks.dtype)


def _ycbcr_to_rgb(samples: np.ndarray, page: Any) -> np.ndarray:
    fractions = page.tags.valueof("ReferenceBlackWhite")
    is_full_range = fractions is None or np.allclose(
        fractions[::2], np.multiply(_FULL_RANGE_YCBCR, fractions[1::2])
    )
    if samples.dtype != np.uint8 or not is_full_range:
        raise UnsupportedImageError(
            "is uncompressed YCbCr with a range other than 0 to 255. Save it as RGB."
        )
    size = (page.imagewidth, page.imagelength)
    image = import_extra("PIL.Image").frombytes("YCbCr", size, samples.tobytes())
    return np.asarray(image.convert("RGB"))


def _divide_by_alpha(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Round as Pillow does, so that an image it has loaded agrees with its file."""
    straight = colour.astype(np.uint16) * _BYTE_MAX // np.maximum(alpha, 1)
    return np.where(alpha == 0, 0, np.minimum(straight, _BYTE_MAX)).astype(np.uint8)
