"""Show what pretraining on unlabelled rows gains, beside boosted trees.

Usage, from the project's root: python -m tests.benchmarks.unlabelled FOLDER

FOLDER holds `mnist.npz` and `tables/`. Each figure is the mean test accuracy, in percent, over
three draws of 10,000 rows. 8,000 are for training, and 300 of those keep their labels.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from skdbn import DBNClassifier

N_LABELLED, N_TRAINING, N_ROWS = 300, 8000, 10_000


def problems(folder):
    mnist = np.load(folder / "mnist.npz")
    yield "mnist", pd.DataFrame(mnist["X_train"].reshape(-1, 784)), mnist["y_train"]
    for file, header in ("adult-train.csv", None), ("shoppers.csv", 0), ("magic04.data", None):
        table = pd.read_csv(folder / "tables" / file, header=header).rename(columns=str)
        text = table.select_dtypes(exclude=["number", "bool"]).columns
        table = table.astype(dict.fromkeys(text, "category"))
        yield file, table.iloc[:, :-1], table.iloc[:, -1].to_numpy()


def accuracies(X, y, seed):
    order = np.random.default_rng(seed).permutation(len(y))[:N_ROWS]
    X, y = X.iloc[order], y[order]
    partly = [*y[:N_LABELLED], *[None] * (N_TRAINING - N_LABELLED)]
    few = X[:N_LABELLED], y[:N_LABELLED]
    models = [
        DBNClassifier(random_state=seed).fit(X[:N_TRAINING], partly),
        DBNClassifier(random_state=seed).fit(*few),
        DBNClassifier(pretrain=False, random_state=seed).fit(*few),
        HistGradientBoostingClassifier(random_state=seed).fit(*few),
    ]
    return [100 * model.score(X[N_TRAINING:], y[N_TRAINING:]) for model in models]


if __name__ == "__main__":
    print("Pretrained on all rows, on the labelled ones, not at all; boosted trees")
    for name, X, y in problems(Path(sys.argv[1])):
        print(name, np.mean([accuracies(X, y, seed) for seed in range(3)], axis=0).round(1))
