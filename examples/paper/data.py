"""The rows of the experiments: patches of natural images, and binarized digits."""

import numpy as np
from sklearn.datasets import load_digits, load_sample_images

from skdbn.images import PatchPreprocessor, list_images, read_image, sample_patches

N_STRIPS = 4
MOST_IMAGE_FILES = 100  # they are all held in memory


def images_in(folder):
    if folder is None:
        return load_sample_images().images
    if (folder / "vanhateren_crops.npz").exists():
        return list(np.load(folder / "vanhateren_crops.npz")["images"])
    return [read_image(path) for path in list_images(folder)[:MOST_IMAGE_FILES]]


def patches(images, size, n_train, n_test, trial, remove_dc):
    """Return training and test rows, preprocessed, and the test rows' image numbers.

    Both come from all scenes, as in the paper. So that they share no pixel, one vertical strip of
    each image is kept for testing, and another one in each trial.
    """
    strips = [np.array_split(image, N_STRIPS, axis=1) for image in images]
    kept = [parts.pop((k + trial) % N_STRIPS) for k, parts in enumerate(strips)]
    others = [part for parts in strips for part in parts]
    train = sample_patches(others, size, n_train, random_state=2 * trial)
    test, groups = sample_patches(
        kept, size, n_test, return_groups=True, random_state=2 * trial + 1
    )
    preprocessor = PatchPreprocessor(remove_dc=remove_dc).fit(train)
    train, test = (preprocessor.transform(rows).astype(np.float32) for rows in (train, test))
    return train, test, groups


def binary_digits(folder):
    """Return the training, validation and test images of binarized MNIST."""
    if folder is None:
        return np.split((load_digits().data > 7).astype(np.uint8), [1400, 1600])
    file = np.load(folder / "mnist_binarized.npz")
    train, valid, test = (np.unpackbits(file[part], axis=1) for part in ("train", "valid", "test"))
    return train, valid, np.random.default_rng(0).permutation(test)  # the file sorts them by class
