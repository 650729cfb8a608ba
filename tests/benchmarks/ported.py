"""Classify shifted digits by an RBM's features, with scikit-learn's import and with skdbn's.

Usage, from the project's root: python -m tests.benchmarks.ported
"""

import numpy as np
from scipy.ndimage import shift
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import skdbn

SHIFTS = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]


def accuracy(kind, seed):
    digits = load_digits()
    X = np.vstack([shift(digits.images / 16, (0, *by), order=0) for by in SHIFTS]).reshape(-1, 64)
    y = np.tile(digits.target, len(SHIFTS))
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
    rbm = kind(100, learning_rate=0.06, n_iter=10, random_state=seed)
    pipeline = make_pipeline(rbm, LogisticRegression(C=6000, solver="newton-cg"))
    return pipeline.fit(train, y_train).score(test, y_test)


if __name__ == "__main__":
    for name, module in {"scikit-learn": neural_network, "skdbn": skdbn}.items():
        scores = [accuracy(module.BernoulliRBM, seed) for seed in range(5)]
        print(f"{name:13} {np.mean(scores):.4f}  {np.round(scores, 3)}")
