"""Choose the decoder for a file or an open Pillow image."""

import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from skdbn.images import _jpeg, _pillow, _tiff, _van_hateren
from skdbn.images._guards import naming_errors

_SIGNATURE_BYTES = 4


def decode(path: str | os.PathLike) -> np.ndarray:
    """Return the pixels as (height, width, channels): grey or RGB, then alpha if there is any."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; read_images reads one.")
    if path.suffix.lower() in _van_hateren.SUFFIXES:
        return np.atleast_3d(_van_hateren.decode_van_hateren(path))
    with path.open("rb") as file, naming_errors(str(path)):
        return np.atleast_3d(_decode_by_content(file))


def decode_open(image: Any, name: str) -> np.ndarray:
    """Return the current frame of a Pillow image as `decode` returns its file."""
    # Once it is loaded the image may have been edited, and its file no longer speaks for it.
    is_unloaded = bool(getattr(image, "tile", None))
    if is_unloaded and (image.fp is None or getattr(image.fp, "closed", False)):
        raise ValueError(f"{name} was closed before it was loaded. Pass its path instead.")
    with naming_errors(name):
        if is_unloaded and _needs_its_file(image):
            return np.atleast_3d(_decode_by_content(image.fp, image.tell()))
        return np.atleast_3d(_pillow.to_array(image))


def _needs_its_file(image: Any) -> bool:
    if image.format == "JPEG":
        return _jpeg.special_header(image.fp) is not None
    return image.format == "TIFF" or _pillow.is_deep_colour_png(image)


def _decode_by_content(file: BinaryIO, frame: int = 0) -> np.ndarray:
    if header := _jpeg.special_header(file):
        return _jpeg.decode_jpeg(file, header)
    file.seek(0)
    is_tiff = file.read(_SIGNATURE_BYTES) in _tiff.SIGNATURES
    file.seek(0)
    return _tiff.decode_tiff(file, frame) if is_tiff else _pillow.decode_with_pillow(file, frame)
