import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import stats
from sklearn.datasets import load_sample_images

from skdbn.images import sample_patches


def noise(*shape, low=1, high=200, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(np.uint8)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 5), st.integers(1, 5), st.booleans(), st.integers(0, 99))
def test_the_patches_on_offer_are_the_unclipped_windows(height, width, overlap, seed):
    image = np.arange(1, 12 * 14 + 1, dtype=np.uint8).reshape(12, 14)
    image.flat[np.random.default_rng(seed).choice(image.size, 2, replace=False)] = [0, 255]
    windows = sliding_window_view(image, (height, width))
    windows = (windows if overlap else windows[::height, ::width]).reshape(-1, height * width)
    expected = windows[((windows > 0) & (windows < 255)).all(axis=1)]
    options = {"overlap": overlap, "dequantize": False, "random_state": seed}
    patches = sample_patches(image, (height, width), len(expected), **options)
    assert_array_equal(np.unique(patches, axis=0), expected)
    with pytest.raises(ValueError, match=f"only {len(expected)} usable"):
        sample_patches(image, (height, width), len(expected) + 1, **options)


def test_uneven_levels_are_dequantised_to_the_scene():
    levels = np.round(100 * 1.08 ** np.arange(40))
    edges = (levels[1:] + levels[:-1]) / 2
    scene = stats.uniform(edges[0], edges[-1] - edges[0])
    image = levels[np.searchsorted(edges, scene.rvs((300, 300), random_state=0))]
    X = sample_patches(image.astype(np.uint16), 1, 50_000, drop_clipped=False, random_state=0)
    assert stats.kstest(X.ravel(), scene.cdf).pvalue > 0.01


def test_a_lone_bright_level_gets_the_usual_width():
    image = noise(50, 50, high=40) * 2
    image[10:20, 10:20] = 200
    X = sample_patches(image, 1, 2500, drop_clipped=False, random_state=0)
    assert (np.abs(X - 200) <= 1).sum() == 100
    assert X[X < 199].max() <= 79


def test_grey_stored_as_colour_has_no_ripples():
    X = sample_patches(np.repeat(noise(200, 200, 1), 3, axis=2), 1, 20_000, random_state=0)
    assert stats.kstest(X.ravel() % 1, "uniform").pvalue > 0.01


def test_kept_zeros_are_positive():
    X = sample_patches(noise(30, 30, low=0, high=3), 2, 500, drop_clipped=False, random_state=0)
    assert 0 < X.min() < 0.01


@pytest.mark.parametrize("scale", [np.uint16(16), 1 / 255])
def test_saturation_below_the_maximum_of_the_type_is_found(scale):
    image = np.minimum(noise(80, 80, high=210), 200).astype(np.uint16) * scale
    assert sample_patches(image, 2, 2000, dequantize=False, random_state=0).max() < image.max()


def test_padding_and_transparent_pixels_are_avoided():
    image = np.dstack([noise(30, 30), np.full((30, 30), 255, np.uint8)])
    image[10:15, 10:15] = (230, 0)
    padded = np.pad(image, ((3, 0), (2, 2), (0, 0)), constant_values=220)
    options = {"dequantize": False, "drop_clipped": False}
    assert sample_patches(padded, 1, 875, **options).max() < 200


def test_images_share_the_patches_and_make_up_for_each_other():
    images = [noise(40, 50, high=50), noise(5, 5) // 4 + 50, noise(2, 2), np.ones((9, 9))]
    images.append(noise(60, 30, low=150))
    X, groups = sample_patches(images, 4, 204, return_groups=True, random_state=0)
    assert_array_equal(np.bincount(groups), [100, 4, 0, 0, 100])
    assert X[groups == 0].max() < 50 and X[groups == 4].min() > 149
    assert (np.diff(groups) < 0).any()


def test_folder_paths_list_and_stack_agree(tmp_path):
    stack = noise(3, 20, 30)
    paths = [tmp_path / f"{index}.png" for index in range(3)]
    for path, image in zip(paths, stack, strict=True):
        Image.fromarray(image).save(path)
    expected = sample_patches(stack, 3, 50, random_state=0)
    for images in (tmp_path, str(tmp_path), paths, list(stack), iter(stack), stack.tolist()):
        assert_array_equal(sample_patches(images, 3, 50, random_state=0), expected)
    assert not np.array_equal(sample_patches(stack, 3, 50, random_state=1), expected)


def test_photographs_give_distinct_unclipped_values():
    X = sample_patches(load_sample_images().images, 4, 3000, random_state=0)
    assert X.min() > 0 and X.max() < 255
    assert len(np.unique(X)) == X.size


def test_one_image_is_in_memory_at_a_time(tmp_path):
    Image.fromarray(noise(200, 200)).save(tmp_path / "a.tif")

    def peak(n_images):
        tracemalloc.start()
        sample_patches([tmp_path / "a.tif"] * n_images, 2, 60, random_state=0)
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    assert peak(60) < 2 * peak(2)


@pytest.mark.parametrize(
    ("images", "patch_size", "n_patches", "message"),
    [
        ([], 2, 1, "empty"),
        (np.ones(9), 2, 1, "shape"),
        (np.full((9, 9), np.nan), 2, 1, "NaN"),
        (noise(9, 9), 0, 1, "patch_size"),
        (noise(9, 9), (2, 2, 2), 1, "patch_size"),
        (noise(9, 9), 2, 0.5, "n_patches"),
        (noise(9, 9), 10, 1, "only 0 usable"),
        (noise(9, 9), 4, 10**9, "GiB"),
        (np.broadcast_to(1.0, (10**5, 10**5)), 4, 1, "100,000 x 100,000"),
        ({"images": noise(9, 9)}, 2, 1, "entry that holds"),
    ],
)
def test_bad_input_is_explained(images, patch_size, n_patches, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sample_patches(images, patch_size, n_patches)
