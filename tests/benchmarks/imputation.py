"""Hide a fifth of the known cells of four tables, and fill them in with each imputer.

Usage, from the project's root: python -m tests.benchmarks.imputation FOLDER [TABLE ...]

FOLDER holds `penguins.csv`, `crx.data`, `house-votes-84.data` and `adult-test.csv`. scikit-learn's
imputers take numbers, so they get standardised real columns and one-hot labels, and the largest
entry is their label.
The forest is missForest's method (Stekhoven and Buehlmann, 2012), with extra trees, and takes
labels as they are. Exits 1 unless `DensityImputer` is best or level on three tables.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from skdbn import DensityImputer

HIDDEN_SHARE = 0.2
FOREST_ROUNDS = 4
FILES = {
    "penguins": "penguins.csv",
    "credit": "crx.data",
    "votes": "house-votes-84.data",
    "adult": "adult-test.csv",
}
N_MASKS = {"penguins": 5, "credit": 5, "votes": 5, "adult": 1}
RIVALS = {
    "SimpleImputer": SimpleImputer(),
    "KNNImputer": KNNImputer(),
    "IterativeImputer": IterativeImputer(random_state=0),
}
LEVEL_ERRORS = 2  # standard errors of the paired difference, within which two imputers are level


def read(folder, name):
    if name == "penguins":
        return pd.read_csv(folder / FILES[name]).drop(columns="year")
    header = 0 if name == "votes" else None
    table = pd.read_csv(folder / FILES[name], header=header, na_values="?", skipinitialspace=True)
    return table.rename(columns=str)


def hidden(table, seed):
    return table.mask(np.random.default_rng(seed).random(table.shape) < HIDDEN_SHARE)


def through_one_hot(imputer, holed):
    reals = holed.select_dtypes("number")
    blocks = {
        name: ((reals[name] - reals[name].mean()) / reals[name].std()).to_frame() for name in reals
    }
    for name in holed.columns.difference(reals.columns):
        blocks[name] = pd.get_dummies(holed[name], dtype=float).mask(holed[name].isna())
    numbers = pd.concat(blocks, axis=1)
    # A full set of dummies is collinear, which ruins regressions; one follows from the rest.
    is_regression = isinstance(imputer, IterativeImputer)
    implied = [(name, block.columns[0]) for name, block in blocks.items() if name not in reals]
    given = numbers.columns.drop(implied if is_regression else [])
    numbers[given] = clone(imputer).fit_transform(numbers[given].to_numpy())
    for name, label in implied if is_regression else []:
        numbers[name, label] = 1 - numbers[name].drop(columns=label).sum(axis=1)
    filled = {name: numbers[name].idxmax(axis=1) for name in blocks}
    for name in reals:
        filled[name] = numbers[name][name] * reals[name].std() + reals[name].mean()
    return pd.DataFrame(filled)[holed.columns]


def by_forests(holed, seed):
    is_real = holed.columns.isin(holed.select_dtypes("number"))
    filled = holed.fillna(holed.mean(numeric_only=True)).fillna(holed.mode().iloc[0])
    for _ in range(FOREST_ROUNDS):
        for name, real in zip(holed, is_real, strict=True):
            gaps, X = holed[name].isna(), pd.get_dummies(filled.drop(columns=name), dtype=float)
            kind = ExtraTreesRegressor if real else ExtraTreesClassifier
            forest = kind(max_features=0.5, min_samples_leaf=3, random_state=seed)
            filled.loc[gaps, name] = forest.fit(X[~gaps], filled[name][~gaps]).predict(X[gaps])
    return filled


def losses(table, holed, filled):
    """Return the hidden real cells' squared errors in standard units, and the labels' misses."""
    is_hidden = holed.isna() & table.notna()
    reals = table.select_dtypes("number").columns
    labels = table.columns.difference(reals)
    errors = ((filled[reals].astype(float) - table[reals]) / table[reals].std()) ** 2
    misses = filled[labels].astype(object) != table[labels].astype(object)
    return [
        loss.to_numpy(float)[is_hidden[loss.columns].to_numpy(bool)] for loss in (errors, misses)
    ]


def measures(table, holed, filled):
    errors, misses = losses(table, holed, filled)
    return np.sqrt(errors.mean()) if len(errors) else np.nan, 1 - misses.mean()


def is_level(ours, theirs):
    excess = ours - theirs
    return not len(excess) or excess.mean() <= LEVEL_ERRORS * excess.std() / np.sqrt(len(excess))


def holds(folder, name):
    table = read(folder, name)
    pooled = {}
    for imputer in ["DensityImputer", "Forest", *RIVALS]:
        runs = []
        start = time.perf_counter()
        for seed in range(N_MASKS[name]):
            holed = hidden(table, seed)
            if imputer in RIVALS:
                filled = through_one_hot(RIVALS[imputer], holed)
            elif imputer == "Forest":
                filled = by_forests(holed, seed)
            else:
                filled = DensityImputer(random_state=seed).fit_transform(holed)
            runs.append(losses(table, holed, filled))
        seconds = (time.perf_counter() - start) / len(runs)
        errors, misses = pooled[imputer] = [
            np.concatenate(part) for part in zip(*runs, strict=True)
        ]
        error = f"{np.sqrt(errors.mean()):.3f}" if len(errors) else "none"
        print(
            f"{name}, {imputer}: error {error}, accuracy {1 - misses.mean():.3f}, {seconds:.2f} s"
        )
    ours = pooled.pop("DensityImputer")
    verdict = all(all(map(is_level, ours, theirs)) for theirs in pooled.values())
    print(f"{name}: best or level on both measures: {verdict}", flush=True)
    return verdict


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)  # IterativeImputer's, at its ten rounds
    verdicts = [holds(Path(sys.argv[1]), name) for name in sys.argv[2:] or FILES]
    sys.exit(verdicts.count(False) > 1)
