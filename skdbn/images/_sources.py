"""Split whatever was passed as images into single images, and load them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from skdbn.images._decode import decode, decode_open
from skdbn.images._guards import check_image_size
from skdbn.images._pillow import is_pillow_image
from skdbn.images._read import list_images

_MAX_CHANNELS = 4


def list_sources(images: Any) -> list[Any]:
    """Return one path, Pillow image or array for each image, leaving files unread."""
    if isinstance(images, str | os.PathLike):
        return list(list_images(images)) if os.path.isdir(os.path.expanduser(images)) else [images]
    if is_pillow_image(images):
        # An iterator over frames yields one object again and again, so read the frame now.
        has_frames = getattr(images, "is_animated", False)
        return [decode_open(images, _name(images, "The image")) if has_frames else images]
    _check_unmasked(images)
    if hasattr(images, "__array_interface__") and np.asarray(images).dtype.kind not in "OU":
        array = np.asarray(images)
        is_stack = array.ndim == 4 or (array.ndim == 3 and array.shape[2] > _MAX_CHANNELS)
        sources = list(array) if is_stack else [array]
    elif isinstance(images, Iterable) and not isinstance(images, Mapping):
        sources = [source for item in images for source in list_sources(_join_nested(item))]
    else:
        hint = " Pass the entry that holds the images." if isinstance(images, Mapping) else ""
        raise TypeError(
            f"images must be a folder, paths or arrays; got {type(images).__name__}.{hint}"
        )
    if not sources:
        raise ValueError("images is empty.")
    return sources


def load(source: Any, index: int) -> np.ndarray:
    """Return the checked pixels of one source as (height, width, channels)."""
    if isinstance(source, str | os.PathLike):
        name = str(source)
        pixels = decode(source)
    elif is_pillow_image(source):
        name = _name(source, f"Image {index}")
        check_image_size(source.height, source.width, name)
        pixels = decode_open(source, name)
    else:
        name = f"Image {index}"
        pixels = source
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and 0 < pixels.shape[2] <= _MAX_CHANNELS)
    if not is_image or pixels.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a numeric array of shape (height, width) or (height, width, "
            f"channels) with at most 4 channels; got {pixels.dtype} of shape {pixels.shape}."
        )
    check_image_size(pixels.shape[0], pixels.shape[1], name)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError(f"{name} holds NaN or infinity. Set those pixels to 0 to avoid them.")
    return np.atleast_3d(pixels)


def _name(image: Any, default: str) -> str:
    return str(getattr(image, "filename", "") or default)


def _join_nested(item: Any) -> Any:
    """Make one array of nested lists, unless that would lose a mask or a Pillow image's mode."""
    if not _is_list(item):
        return item
    for leaf in _leaves(item):
        if is_pillow_image(leaf):
            return item
        _check_unmasked(leaf)
    return np.asarray(item)


def _is_list(item: Any) -> bool:
    return isinstance(item, Sequence) and not isinstance(item, str)


def _leaves(items: Sequence[Any]) -> Iterator[Any]:
    for item in items:
        if not isinstance(item, int | float):
            yield from _leaves(item) if _is_list(item) else [item]


def _check_unmasked(array: Any) -> None:
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        raise ValueError(
            "images holds a masked array, and the values under its mask would be read as pixels. "
            "To avoid them, pass an alpha channel that is 0 under the mask."
        )
