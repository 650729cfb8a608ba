"""Decode van Hateren's raw .iml and .imc files."""

from pathlib import Path

import numpy as np

SUFFIXES = (".iml", ".imc")
_SHAPE = (1024, 1536)
_PADDING = 2

# The wrong byte order makes a photograph over 60 times rougher, and leaves white noise as it is.
_SWAPPED_ROUGHNESS_RATIO = 2


def decode_van_hateren(path: Path) -> np.ndarray:
    """Return the 16-bit values without the padding columns."""
    size = path.stat().st_size
    expected = 2 * np.prod(_SHAPE)
    if size != expected:
        raise ValueError(
            f"{path} has {size:,} bytes and a van Hateren image has {expected:,}, so it is "
            "truncated or of another kind. Replace or remove it."
        )
    image = np.fromfile(path, ">u2").reshape(_SHAPE)[:, _PADDING:-_PADDING].astype(np.uint16)
    # The file has no header, so only its content can show the byte order.
    if _roughness(image) > _SWAPPED_ROUGHNESS_RATIO * _roughness(image.byteswap()):
        raise ValueError(
            f"{path} has the wrong byte order: a van Hateren image is big-endian, and this one "
            "looks byte-swapped. Replace it, or read it with "
            f"numpy.fromfile(path, '<u2').reshape{_SHAPE}."
        )
    return image


def _roughness(image: np.ndarray) -> float:
    return float(np.abs(np.diff(image.astype(np.int32))).mean())
