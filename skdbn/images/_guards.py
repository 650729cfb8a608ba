"""The errors that all image decoders share."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from skdbn._runtime.limits import check_fits_in_memory

# Three float64 channels of this many pixels fill the largest array allowed. Pillow's limit too.
MAX_PIXELS = 89_478_485
SIZE_REMEDY = "Crop it, or cut it into tiles."


class UnsupportedImageError(ValueError):
    """An image is refused although it may be intact."""


def import_extra(module: str) -> Any:
    """Import a module of the `images` extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Reading this image needs {module}: pip install 'skdbn[images]'."
        ) from error


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Turn a decoder's failure into a ValueError that names the image."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except UnsupportedImageError as error:
        raise ValueError(f"{name} {error}") from None
    except Exception as error:  # On damaged bytes the libraries raise errors of a dozen types.
        raise ValueError(
            f"{name} is truncated, damaged or not an image ({error}). Replace or remove it."
        ) from error


def too_large(limit: int) -> UnsupportedImageError:
    """Return the error for a header that announces more than `limit` pixels."""
    return UnsupportedImageError(f"is too large: the limit is {limit:,} pixels. {SIZE_REMEDY}")


def check_image_size(height: int, width: int, name: str) -> None:
    """Refuse an image whose three channels would not fit in one float64 array."""
    what = f"{name}, with {height:,} x {width:,} pixels,"
    check_fits_in_memory(3 * height * width, what, SIZE_REMEDY)
