"""
Classify MNIST with a deep belief net
=====================================

Pretrain one net on the training images without their labels. Then fine-tune it on 1,000 labels,
beside the same network from random weights, and on all labels::

    python examples/mnist_classification.py FOLDER

``FOLDER/mnist.npz`` holds ``X_train``, ``y_train``, ``X_test`` and ``y_test``, with one row of 784
grey values from 0 to 255 for each image.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from skdbn import BernoulliRBM, DBNClassifier, DeepBeliefNet

N_FEW_LABELS = 1000
N_VALIDATION = 10_000


def parse_arguments():
    parser = argparse.ArgumentParser(description="Classify MNIST with a deep belief net.")
    parser.add_argument("folder", type=Path, help="the folder that holds mnist.npz")
    parser.add_argument("--draws", type=int, default=3, help="random draws of the 1,000 labels")
    parser.add_argument(
        "--validation",
        action="store_true",
        help="score the last 10,000 training images instead of the test set, to choose settings",
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress bars")
    arguments = parser.parse_args()
    if not (arguments.folder / "mnist.npz").is_file():
        parser.error(f"{arguments.folder} holds no mnist.npz")
    return arguments


def load(folder, validation):
    """Return the images and labels to train on, and those to score."""
    with np.load(folder / "mnist.npz") as data:
        X, y = data["X_train"] / np.float32(255), data["y_train"]
        if validation:
            return X[:-N_VALIDATION], y[:-N_VALIDATION], X[-N_VALIDATION:], y[-N_VALIDATION:]
        return X, y, data["X_test"] / np.float32(255), data["y_test"]


def report(name, model, X, y, X_scored, y_scored):
    start = time.perf_counter()
    error = 1 - model.fit(X, y).score(X_scored, y_scored)
    seconds = time.perf_counter() - start
    print(f"{name:<40}{error:7.2%} error{model.n_iter_:5} epochs{seconds:6.0f} s", flush=True)


def main():
    arguments = parse_arguments()
    X, y, *scored = load(arguments.folder, arguments.validation)
    options = {"random_state": 0, "verbose": not arguments.quiet}

    # CD(1) with plain SGD gives sparse features, which classify better than the default ones.
    rbm = BernoulliRBM(500, algorithm="cd", optimizer="sgd", learning_rate=0.05, weight_decay=2e-4)
    start = time.perf_counter()
    net = DeepBeliefNet([rbm, rbm], n_iter=10, **options).fit(X)
    print(f"Pretrained on {len(X):,} images in {time.perf_counter() - start:.0f} s", flush=True)

    for draw in range(arguments.draws):
        X_few, _, y_few, _ = train_test_split(
            X, y, train_size=N_FEW_LABELS, stratify=y, random_state=draw
        )
        for name, pretrain in [("pretrained", True), ("random weights", False)]:
            model = DBNClassifier(net, pretrain=pretrain, **options)
            report(f"{N_FEW_LABELS:,} labels, draw {draw}, {name}", model, X_few, y_few, *scored)
    report(f"{len(X):,} labels, pretrained", DBNClassifier(net, **options), X, y, *scored)


if __name__ == "__main__":
    main()
