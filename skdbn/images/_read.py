"""Find and decode image files."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from skdbn._runtime.limits import check_fits_in_memory
from skdbn.images._pixels import luminance, split_alpha

_VAN_HATEREN_SUFFIXES = (".iml", ".imc")
_VAN_HATEREN_SHAPE = (1024, 1536)
_VAN_HATEREN_PADDING = 2
_SUFFIXES = (*_VAN_HATEREN_SUFFIXES, ".png", ".jpg", ".jpeg", ".tif", ".tiff")
_TIFF_BITS_PER_SAMPLE = 258


def list_images(folder: str | os.PathLike, *, recursive: bool = False) -> list[Path]:
    """List the images in a folder.

    Images are the files that end in .iml, .imc, .png, .jpg, .jpeg, .tif or .tiff, in either case.
    Hidden files, such as macOS's ``._photo.jpg``, are skipped with all the others.

    Parameters
    ----------
    folder : path-like
        Where to look. It must hold at least one image.
    recursive : bool, default=False
        Whether to look in subfolders too.

    Returns
    -------
    list of pathlib.Path
        Sorted by name. The groups from `sample_patches` index this list.

    Examples
    --------
    >>> from importlib.resources import files
    >>> from skdbn.images import list_images
    >>> [path.name for path in list_images(files("sklearn.datasets.images"))]
    ['china.jpg', 'flower.jpg']
    """
    root = Path(folder).expanduser()
    if not root.is_dir():
        error = NotADirectoryError if root.exists() else FileNotFoundError
        raise error(f"{root} is not a folder.")
    paths = sorted(
        path
        for path in (root.rglob("*") if recursive else root.iterdir())
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(root).parts)
        and not path.is_dir()
    )
    if not paths:
        hint = "" if recursive else " For subfolders, use list_images(folder, recursive=True)."
        raise ValueError(f"{root} holds no images ({', '.join(_SUFFIXES)}).{hint}")
    return paths


def read_image(path: str | os.PathLike, *, as_gray: bool = True) -> np.ndarray:
    """Read one image, upright and at its full bit depth.

    Parameters
    ----------
    path : path-like
        A van Hateren .iml or .imc file, or an 8- or 16-bit PNG, JPEG or TIFF of at most 89
        million pixels. The latter three need Pillow.
    as_gray : bool, default=True
        Whether to turn colour into luminance, 0.299 R + 0.587 G + 0.114 B.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, 3)
        The stored values in their own type; luminance is float64 on the same scale. Palettes are
        looked up and alpha is left out. A van Hateren image is 1024 x 1532, without its padding.

    Examples
    --------
    >>> from importlib.resources import files
    >>> from skdbn.images import read_image
    >>> read_image(files("sklearn.datasets.images") / "china.jpg").shape
    (427, 640)
    """
    colour, _ = split_alpha(decode(path))
    if colour.shape[2] == 1:
        return colour[:, :, 0].copy()
    return luminance(colour) if as_gray else colour.copy()


def read_images(
    folder: str | os.PathLike, *, as_gray: bool = True, recursive: bool = False
) -> Iterator[np.ndarray]:
    """Read the images in a folder, one at a time.

    Parameters
    ----------
    folder : path-like
        Where to look.
    as_gray : bool, default=True
        As in `read_image`.
    recursive : bool, default=False
        As in `list_images`.

    Returns
    -------
    iterator of ndarray
        The images in the order of `list_images`.

    Examples
    --------
    >>> from importlib.resources import files
    >>> from skdbn.images import read_images
    >>> [image.shape for image in read_images(files("sklearn.datasets.images"))]
    [(427, 640), (427, 640)]
    """
    return (read_image(path, as_gray=as_gray) for path in list_images(folder, recursive=recursive))


def decode(path: str | os.PathLike) -> np.ndarray:
    """Return the pixels as (height, width, channels): grey or RGB, then alpha if there is any."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; read_images reads one.")
    is_raw = path.suffix.lower() in _VAN_HATEREN_SUFFIXES
    return np.atleast_3d(_decode_van_hateren(path) if is_raw else _decode_with_pillow(path))


def check_image_size(height: int, width: int, name: str) -> None:
    """Refuse an image whose three channels would not fit in one float64 array."""
    what = f"{name}, with {height:,} x {width:,} pixels,"
    check_fits_in_memory(3 * height * width, what, "Crop it, or cut it into tiles.")


def _decode_van_hateren(path: Path) -> np.ndarray:
    size, expected = path.stat().st_size, 2 * np.prod(_VAN_HATEREN_SHAPE)
    if size != expected:
        raise ValueError(
            f"{path} has {size:,} bytes and a van Hateren image has {expected:,}, so it is "
            "truncated or of another kind. Replace or remove it."
        )
    image = np.fromfile(path, ">u2").reshape(_VAN_HATEREN_SHAPE)
    return image[:, _VAN_HATEREN_PADDING:-_VAN_HATEREN_PADDING].astype(np.uint16)


def _decode_with_pillow(path: Path) -> np.ndarray:
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError(f"Reading {path} needs Pillow: pip install 'skdbn[images]'.") from error

    with path.open("rb") as file, warnings.catch_warnings():
        # Pillow warns, from the header alone, at the size that check_image_size refuses.
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        try:
            image = Image.open(file)
            if not _is_deep_colour(image):
                return _to_array(image)
            return _deep_colour(image, lambda: Image.open(file))
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise ValueError(
                f"{path} is too large: the limit is {Image.MAX_IMAGE_PIXELS:,} pixels. Crop it, "
                "or cut it into tiles."
            ) from error
        except (OSError, SyntaxError, ValueError, EOFError) as error:
            raise ValueError(
                f"{path} is truncated, damaged or not an image ({error}). Replace or remove it."
            ) from error


def _to_array(image: Any) -> np.ndarray:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode == "1" or (image.mode == "L" and "transparency" in image.info):
        image = image.convert("LA")
    elif image.mode not in ("L", "LA", "RGBA", "F") and not image.mode.startswith("I"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(image)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _raw_mode(tile: Any) -> str:
    return tile[3] if isinstance(tile[3], str) else tile[3][0]


def _is_deep_colour(image: Any) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(_TIFF_BITS_PER_SAMPLE, ())
    return image.format == "PNG" and ";16" in _raw_mode(image.tile[0])


def _deep_colour(image: Any, reopen: Callable[[], Any]) -> np.ndarray:
    """Decode 16-bit colour. Pillow keeps the high byte only, so read it in both byte orders."""
    mode = _raw_mode(image.tile[0])
    if mode == "LA;16B":  # four bytes a pixel, which RGBA passes through
        return _read_as(image, lambda mode: "RGBA").view(">u2").astype(np.uint16)
    if ";16" in mode:
        big_endian = mode.endswith("B") or (mode.endswith("N") and sys.byteorder == "big")
    else:  # one plane a channel
        big_endian = image.tag_v2.prefix == b"MM"
    first = _read_as(image, lambda mode: mode.split(";")[0].replace("a", "A") + ";16B")
    second = _read_as(reopen(), lambda mode: mode.split(";")[0].replace("a", "A") + ";16L")
    high, low = (first, second) if big_endian else (second, first)
    return high.astype(np.uint16) << 8 | low


def _read_as(image: Any, new_mode: Callable[[str], str]) -> np.ndarray:
    def retyped(tile: Any) -> Any:
        mode = new_mode(_raw_mode(tile))
        args = mode if isinstance(tile[3], str) else (mode, *tile[3][1:])
        # Tiles are plain tuples before Pillow 11.
        return tile._replace(args=args) if hasattr(tile, "_replace") else (*tile[:3], args)

    image.tile = [retyped(tile) for tile in image.tile]
    return _to_array(image)
