"""Compare `DBNRegressor` with scikit-learn's `MLPRegressor` of the same size, by five-fold R^2.

Usage, from the project's root: python -m tests.benchmarks.regression FOLDER

FOLDER holds `wine_quality.npz` and `tables/penguins.csv`. The perceptron gets standardised features
and targets. Exits 1 if `DBNRegressor` is behind the better of its two settings by more than the
folds' standard error.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import KFold, cross_validate
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdbn import DBNRegressor

FOLDS = KFold(5, shuffle=True, random_state=0)


def perceptron(**params):
    network = MLPRegressor(hidden_layer_sizes=(100, 100), random_state=0, **params)
    pipeline = make_pipeline(StandardScaler(), network)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


def is_level(name, X, y):
    models = {
        "DBNRegressor": DBNRegressor(random_state=0),
        "MLPRegressor": perceptron(),
        "with early stopping": perceptron(early_stopping=True),
    }
    scores = []
    for label, model in models.items():
        folds = cross_validate(model, X, y, cv=FOLDS)
        scores.append(folds["test_score"])
        print(f"{name:12}{label:22}{scores[-1].mean():.3f} {folds['fit_time'].mean():5.1f} s")
    leads = scores[0] - max(scores[1:], key=np.mean)
    return leads.mean() > -leads.std(ddof=1) / np.sqrt(len(leads))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    wines = np.unique(np.load(Path(sys.argv[1]) / "wine_quality.npz")["white"], axis=0)
    penguins = pd.read_csv(Path(sys.argv[1]) / "tables" / "penguins.csv").dropna()
    mass = penguins.pop("body_mass_g")
    verdicts = [
        is_level("Diabetes", *load_diabetes(return_X_y=True)),
        is_level("Friedman 1", *make_friedman1(2000, noise=1.0, random_state=0)),
        is_level("White wine", wines[:, :-1], wines[:, -1]),  # the alcohol
        is_level("Penguins", pd.get_dummies(penguins, dtype=float), mass),
    ]
    sys.exit(not all(verdicts))
