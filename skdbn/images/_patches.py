"""Sample patches from many images, holding one image at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter

from skdbn._estimator.parameters import (
    RandomState,
    check_integer,
    check_option,
    check_run_options,
    make_rng,
)
from skdbn._runtime.blocks import row_slices
from skdbn._runtime.limits import check_fits_in_memory
from skdbn._runtime.progress import progress
from skdbn.images import _pixels
from skdbn.images._sources import list_sources, load


def sample_patches(
    images: Any,
    patch_size: int | tuple[int, int],
    n_patches: int,
    *,
    overlap: bool = True,
    dequantize: bool = True,
    drop_clipped: bool = True,
    return_groups: bool = False,
    random_state: RandomState = None,
    verbose: int = 0,
) -> Any:
    """Draw grey patches that are fit for density estimation.

    Every image gives the same number of patches, as far as it has them, and no patch is drawn
    twice. Colour becomes luminance. Borders of one value and fully transparent pixels are avoided.

    Parameters
    ----------
    images : path-like, ndarray, PIL image, or sequence of these
        A folder, a file, an image of shape (height, width) or (height, width, channels), a stack
        of images along the first axis, or a list of any of these. A last axis of at most 4 is
        taken for channels. Files are read one at a time, and sizes may differ. A PIL image is
        read as its file is. An array with masked entries is refused.
    patch_size : int or (int, int)
        Height and width in pixels.
    n_patches : int
        Number of patches in all.
    overlap : bool, default=True
        Whether a patch may start at any pixel. If False, patches lie on a grid and share none.
    dequantize : bool, default=True
        Whether to spread each pixel uniformly over the intensities that round to it, judged from
        the grey levels of its own image. Without this a density can grow without bound.
    drop_clipped : bool, default=True
        Whether to avoid pixels that are 0 or saturated. A pixel is saturated if a channel is at
        the maximum of its type, or at the image's highest level and pixels pile up there.
    return_groups : bool, default=False
        Whether to return each patch's image too.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the positions, the noise and the order.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    patches : ndarray of shape (n_patches, height * width)
        Float64 intensities on each image's own scale, row by row, in random order. Dequantised
        values of non-negative images are positive.
    groups : ndarray of shape (n_patches,)
        Index of each patch's image, for `compare_models` or `GroupKFold`. Only if `return_groups`.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from skdbn.images import sample_patches
    >>> photographs = load_sample_images().images
    >>> X, groups = sample_patches(photographs, 4, 1000, return_groups=True, random_state=0)
    >>> X.shape, int(groups.sum())
    ((1000, 16), 500)
    """
    shape = _check_patch_size(patch_size)
    check_integer("n_patches", n_patches, 1)
    flags = {"overlap": overlap, "dequantize": dequantize, "drop_clipped": drop_clipped}
    for name, value in {**flags, "return_groups": return_groups}.items():
        check_option(name, value, (True, False))
    check_run_options(None, verbose)
    size = int(n_patches) * shape[0] * shape[1]
    check_fits_in_memory(size, f"{n_patches:,} patches", "Draw them in several calls.")
    rng = make_rng(random_state)
    sources = list_sources(images)
    drawn = _draw_evenly(_Sampler(shape, **flags), sources, int(n_patches), rng, verbose)
    order = rng.permutation(n_patches)
    patches = np.concatenate(drawn)[order]
    groups = np.repeat(np.arange(len(drawn)), [len(part) for part in drawn])[order]
    return (patches, groups) if return_groups else patches


@dataclass(frozen=True)
class _Sampler:
    shape: tuple[int, int]
    overlap: bool
    dequantize: bool
    drop_clipped: bool

    def nothing(self) -> np.ndarray:
        return np.empty((0, self.shape[0] * self.shape[1]))

    def draw(self, pixels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` patches of one image, or as many as it has."""
        colour, alpha = _pixels.split_alpha(_pixels.without_padding(pixels))
        if colour.shape[0] < self.shape[0] or colour.shape[1] < self.shape[1]:
            return self.nothing()
        levels = [_pixels.count_levels(channel) for channel in np.moveaxis(colour, 2, 0)]
        unusable = np.zeros(colour.shape[:2], bool) if alpha is None else alpha == 0
        if self.drop_clipped:
            unusable |= _pixels.clipped(colour, levels)
        top, left = self._corners(unusable, count, rng)
        windows = sliding_window_view(colour, (*self.shape, colour.shape[2]))[:, :, 0]
        patches = np.empty((len(top), *self.shape))
        for rows in row_slices(len(top), windows[0, 0].size):
            patches[rows] = self._intensities(windows[top[rows], left[rows]], levels, rng)
        return patches.reshape(len(top), self.shape[0] * self.shape[1])

    def _corners(
        self, unusable: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        height, width = self.shape
        down = 1 if self.overlap else height
        across = 1 if self.overlap else width
        spoilt = maximum_filter(unusable, self.shape, origin=(-(height // 2), -(width // 2)))
        spoilt = spoilt[: len(spoilt) - height + 1 : down, : spoilt.shape[1] - width + 1 : across]
        usable = np.flatnonzero(~spoilt)
        chosen = rng.choice(usable, min(count, len(usable)), replace=False)
        return chosen // spoilt.shape[1] * down, chosen % spoilt.shape[1] * across

    def _intensities(
        self, colour: np.ndarray, levels: list[_pixels.Levels], rng: np.random.Generator
    ) -> np.ndarray:
        if self.dequantize:
            # One draw for all channels: a sum of three would leave ripples in the luminance.
            position = 1 - rng.random(colour.shape[:-1])
            channels = zip(np.moveaxis(colour, -1, 0), levels, strict=True)
            colour = np.stack([_pixels.spread_over_levels(*c, position) for c in channels], -1)
        return _pixels.luminance(colour)


def _draw_evenly(
    sampler: _Sampler, sources: list[Any], total: int, rng: np.random.Generator, verbose: int
) -> list[np.ndarray]:
    """Return each image's patches. What one image lacks is asked of the rest in another round."""
    drawn = [sampler.nothing()] * len(sources)
    exhausted = np.zeros(len(sources), bool)
    with progress("Sampling patches", total, verbose) as advance:
        while missing := total - sum(map(len, drawn)):
            if exhausted.all():
                raise ValueError(_too_few(sampler, total, total - missing))
            candidates = sorted(
                rng.permutation(np.flatnonzero(~exhausted)), key=lambda i: len(drawn[i])
            )
            share, extra = divmod(missing, len(candidates))
            for rank, index in enumerate(candidates[:missing]):
                had = len(drawn[index])
                wanted = had + share + (rank < extra)
                drawn[index] = sampler.draw(load(sources[index], index), wanted, rng)
                exhausted[index] = len(drawn[index]) < wanted
                advance(len(drawn[index]) - had)
    return drawn


def _too_few(sampler: _Sampler, wanted: int, found: int) -> str:
    remedies = ["Ask for fewer or smaller patches", "add images"]
    if not sampler.overlap:
        remedies.append("allow overlap=True")
    if sampler.drop_clipped:
        remedies.append("keep black and saturated pixels with drop_clipped=False")
    return (
        f"The images hold only {found:,} usable patches of {sampler.shape[0]} x "
        f"{sampler.shape[1]} pixels, and n_patches={wanted:,}. {', or '.join(remedies)}."
    )


def _check_patch_size(patch_size: Any) -> tuple[int, int]:
    sides = tuple(patch_size) if isinstance(patch_size, tuple | list) else (patch_size,) * 2
    if len(sides) != 2:
        raise ValueError(f"patch_size must be an integer or (height, width); got {patch_size!r}.")
    for side in sides:
        check_integer("patch_size", side, 1)
    return int(sides[0]), int(sides[1])
