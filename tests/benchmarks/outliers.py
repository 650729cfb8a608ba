"""Rank outliers on problems that are made here. The detector's defaults were chosen on these.

Usage, from the project's root: python -m tests.benchmarks.outliers FOLDER [--labelled]

FOLDER holds `wine_quality.npz`, `mnist.npz` and `tables/`. The outliers are a rare class, or rows
that are spoiled in one of five ways. `--labelled` takes the sets in `FOLDER/anomalies` instead.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import skdbn

MOST_ROWS = 3000


def mixed(normal, odd, share, rng):
    normal = rng.permutation(normal)[:MOST_ROWS]
    odd = rng.permutation(odd)[: max(10, int(share * len(normal)))]
    return np.vstack([normal, odd]).astype(float), np.arange(len(normal) + len(odd)) >= len(normal)


def spoiled(X, kind, rng):
    if kind == "shuffled":  # each column on its own
        return rng.permuted(X, axis=0)
    if kind == "noisy":
        return X + 0.7 * X.std(axis=0) * rng.normal(size=X.shape)
    if kind == "shifted":  # all alike, so they form a cluster
        return X + 1.2 * X.std(axis=0) * rng.normal(size=X.shape[1])
    if kind == "repeated":  # nearly copies of one row that cannot occur
        return spoiled(X, "noisy", rng)[0] + 0.1 * X.std(axis=0) * rng.normal(size=X.shape)
    is_wrong = rng.permuted(np.arange(X.shape[1]) < np.full((len(X), 1), 2), axis=1)
    return np.where(is_wrong, rng.uniform(*np.quantile(X, [0, 0.999], axis=0), X.shape), X)


def made_problems(folder):
    rng = np.random.default_rng(0)
    wines, tables = np.load(folder / "wine_quality.npz"), folder / "tables"
    magic = pd.read_csv(tables / "magic04.data", header=None).to_numpy()
    shoppers = pd.read_csv(tables / "shoppers.csv")
    taxis = pd.read_csv(tables / "taxis.csv").select_dtypes("number").to_numpy()
    mnist = np.load(folder / "mnist.npz")
    images = PCA(20, random_state=0).fit_transform(mnist["X_test"].reshape(10_000, -1) / 255)
    digits = load_digits(return_X_y=True)
    classes = {
        "cancer": (*load_breast_cancer(return_X_y=True), [0], 0.08),
        "wine": (*load_wine(return_X_y=True), [0], 0.08),
        "digits, 8": (*digits, [8], 0.02),
        "digits, 5 to 9": (*digits, [5, 6, 7, 8, 9], 0.05),
        "mnist, 0": (images, mnist["y_test"], [0], 0.03),
        "mnist, even": (images, mnist["y_test"], [2, 4, 6, 8], 0.05),
        "magic": (magic[:, :10], magic[:, 10], ["h"], 0.08),
        "shoppers": (shoppers.to_numpy()[:, :10], shoppers["Revenue"], [True], 0.04),
    }
    for name, (X, y, odd, share) in classes.items():
        yield name, *mixed(X[~np.isin(y, odd)], X[np.isin(y, odd)], share, rng)
    yield "red wines", *mixed(wines["white"], wines["red"], 0.08, rng)
    yield "white wines", *mixed(wines["red"], wines["white"], 0.03, rng)
    sources = {"wines": wines["white"], "magic": magic[:, :10].astype(float), "taxis": taxis}
    for name, X in sources.items():
        for kind in "shuffled", "noisy", "shifted", "repeated", "mistyped":
            yield f"{name}, {kind}", *mixed(X[::2], spoiled(X[1::2], kind, rng), 0.05, rng)


def labelled_problems(folder):
    for path in sorted((folder / "anomalies").iterdir()):
        data = np.load(path)
        order = np.random.default_rng(0).permutation(len(data["y"]))[:4000]
        yield path.stem, data["X"][order].astype(float), data["y"][order] == 1


def rivals(train, test):
    Z, T = ((X - train.mean(axis=0)) / (train.std(axis=0) + 1e-9) for X in (train, test))
    distances = NearestNeighbors(n_neighbors=5 + (test is train)).fit(Z).kneighbors(T)[0]
    return [IsolationForest(random_state=0).fit(Z).score_samples(T), -distances[:, -1]]


def ours(train, test):
    return [skdbn.DensityOutlierDetector(random_state=0).fit(train).score_samples(test)]


def aucs(X, is_odd, scorer):
    """Return the AUCs after training on half the normal rows, and on all rows."""
    is_clean = ~is_odd & (np.arange(len(X)) % 2 == 0)
    jobs = (X[is_clean], X[~is_clean], is_odd[~is_clean]), (X, X, is_odd)
    return np.array([[roc_auc_score(y, -s) for s in scorer(a, b)] for a, b, y in jobs])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labelled", action="store_true")
    args = parser.parse_args()
    print("AUC of skdbn, isolation forest, neighbours: after clean training, then on all rows")
    results = []
    for name, X, is_odd in (labelled_problems if args.labelled else made_problems)(args.folder):
        results.append(aucs(X, is_odd, lambda *rows: ours(*rows) + rivals(*rows)))
        print(f"{name:16}", *results[-1].round(3), flush=True)
    print(f"{'mean':16}", *np.mean(results, axis=0).round(3))


if __name__ == "__main__":
    main()
