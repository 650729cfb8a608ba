"""Find and read image files."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skdbn.images import _van_hateren
from skdbn.images._decode import decode
from skdbn.images._pixels import luminance, split_alpha

_SUFFIXES = (*_van_hateren.SUFFIXES, ".png", ".jpg", ".jpeg", ".tif", ".tiff")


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
        Sorted by name, capitals first, on every system. The groups from `sample_patches` index
        this list.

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
    paths = [
        path
        for path in (root.rglob("*") if recursive else root.iterdir())
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(root).parts)
        and not path.is_dir()
    ]
    if not paths:
        hint = "" if recursive else " For subfolders, use list_images(folder, recursive=True)."
        raise ValueError(f"{root} holds no images ({', '.join(_SUFFIXES)}).{hint}")
    return sorted(paths, key=lambda path: path.parts)  # Windows compares paths without case


def read_image(path: str | os.PathLike, *, as_gray: bool = True) -> np.ndarray:
    """Read one image, upright and at its full bit depth.

    Parameters
    ----------
    path : path-like
        A van Hateren .iml or .imc file, or a PNG, JPEG or TIFF of at most 89 million pixels.
        The latter three need ``pip install 'skdbn[images]'``.
    as_gray : bool, default=True
        Whether to turn colour into luminance, 0.299 R + 0.587 G + 0.114 B.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, 3)
        The stored values in their own type; luminance is float64 on the same scale. Palettes are
        looked up, CMYK becomes RGB, white-is-zero is inverted and alpha is left out. A van
        Hateren image is 1024 x 1532, without its padding.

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
