"""Measure `MeanCovarianceRBM` on image patches and on raw tables.

Usage, from the project's root: python -m tests.benchmarks.gated FOLDER [patches|bsds|wine ...]

FOLDER holds `vanhateren_4x4.npz`, `bsds300_grey.npz` and `wine_quality.npz`.
"""

import sys
import time
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

from skdbn import BernoulliRBM, DeepBeliefNet, MeanCovarianceRBM, MoEC, MoG
from tests.benchmarks.fit import report, timed_fit

# Both were chosen on the last fifth of the training patches.
FIRST_LAYER = MeanCovarianceRBM(200, n_filters=60, n_iter=200, weight_decay=5e-4)
SECOND_LAYER = BernoulliRBM(30, random_state=0)
# Each with the number of patches that it fits. The last follows trials on the training images.
BSDS_MODELS = [
    (MoG(1), 200_000),
    (MeanCovarianceRBM(), 300_000),
    (MeanCovarianceRBM(400, n_filters=160, n_iter=5), 2_000_000),
]


def fit_and_report(model, train, test):
    model = clone(model)
    report(" ".join(repr(model).split()), model, test, timed_fit(model, train))
    return model


def patches(folder):
    data = np.load(folder / "vanhateren_4x4.npz")
    train, test = data["train"], data["test"]
    MeanCovarianceRBM(n_iter=1).fit(train[:1000])  # loads the compiled kernels
    for model in (MoEC(20, means="shared"), MeanCovarianceRBM(), MeanCovarianceRBM(gates="gamma")):
        fit_and_report(model, train, test)
    net = DeepBeliefNet.from_layers([fit_and_report(FIRST_LAYER, train, test)], random_state=0)
    start = time.perf_counter()
    net.add_layer(SECOND_LAYER, train)
    report("The same under a second layer", net, test, time.perf_counter() - start)


def eight_by_eight(data, part, n_patches, rng):
    """Follow Uria et al. (2014): dequantise, remove each patch's mean, and drop its last pixel."""
    pieces = []
    for image, is_turned in zip(data[part], data[f"{part}_transposed"], strict=True):
        windows = sliding_window_view(image.T if is_turned else image, (8, 8))
        corners = rng.integers(windows.shape[:2], size=(n_patches // len(data[part]), 2))
        levels = windows[tuple(corners.T)].reshape(-1, 64)
        piece = rng.uniform(levels, levels + 1.0) / 256
        pieces.append(piece[:, :-1] - piece.mean(axis=1)[:, None])
    return np.concatenate(pieces, dtype=np.float32)


def bsds(folder):
    data, rng = dict(np.load(folder / "bsds300_grey.npz")), np.random.default_rng(0)
    test = eight_by_eight(data, "test", 1_000_000, rng)
    for model, n_patches in BSDS_MODELS:
        fit_and_report(model, eight_by_eight(data, "train", n_patches, rng), test)


def wine(folder):
    folds = KFold(5, shuffle=True, random_state=0)
    for colour, X in np.load(folder / "wine_quality.npz").items():
        X = X / X.std(axis=0)
        for rows, name in [(X, "all rows"), (np.unique(X, axis=0), "distinct rows")]:
            for model in (MoG(8, means="free"), MeanCovarianceRBM()):
                scores = cross_val_score(model.set_params(random_state=0), rows, cv=folds)
                print(f"{colour}, {name}, {type(model).__name__}: {scores.mean():.2f} nats")


if __name__ == "__main__":
    for part in (patches, bsds, wine):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]))
