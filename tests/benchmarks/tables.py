"""Measure the table models at their defaults, on tables as pandas reads them.

Usage, from the project's root: python -m tests.benchmarks.tables FOLDER [PART ...]

FOLDER holds the files of `FILES`. The defaults were chosen on training rows of the `chosen` tables
and on Gaussian columns. The `tried` ones had no part in that. The other parts are `laws`, `scale`
and `synthesis`.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdbn import AIS, AutoregressiveNet, LatentClassModel, MixedRBM, MoG
from tests.estimators import peak_bytes
from tests.tables.kinds import KINDS, rows_of

UNNAMED = {"header": None, "na_values": "?", "skipinitialspace": True}
FILES = {
    "adult": ("adult-train.csv", UNNAMED),
    "magic": ("magic04.data", UNNAMED),
    "visits": ("nmes1988.csv", {"index_col": 0}),
    "credit": ("crx.data", UNNAMED),
    "penguins": ("penguins.csv", {}),
    "shoppers": ("shoppers.csv", {}),
    "taxis": ("taxis.csv", {"usecols": [0, *range(2, 10), 12, 13], "parse_dates": ["pickup"]}),
    "survey": ("bfi.csv", {"index_col": 0}),
    "horses": ("horse-colic.csv", UNNAMED | {"usecols": [0, 1, *range(3, 28)]}),
}
N_CHOSEN = 5
CLASSES = 1, 3, 10, 30


def read(folder, name):
    return pd.read_csv(folder / FILES[name][0], **FILES[name][1])


def detection(real, drawn):
    """Return the AUC with which boosted trees tell real rows from drawn ones with the same gaps."""
    drawn = drawn.mask(real.isna().to_numpy())
    both = pd.concat([real, drawn], ignore_index=True).rank(method="dense")
    is_drawn = np.arange(len(both)) >= len(real)
    trees = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    return cross_val_score(trees, both.to_numpy(), is_drawn, cv=3, scoring="roc_auc").mean()


def best_of(models, train):
    rest, held = train_test_split(train, random_state=0)
    return max(models, key=lambda model: model.fit(rest).score(held)).fit(train)


def measure(name, table):
    train, test = train_test_split(table, test_size=1 / 3, random_state=0)
    test = test[:3000]
    start = time.perf_counter()
    rbm = MixedRBM(random_state=0).fit(train)
    seconds = time.perf_counter() - start
    mixtures = (LatentClassModel(k, tol=1e-4, random_state=0) for k in CLASSES)
    models = [rbm, best_of(mixtures, train), LatentClassModel().fit(train)]
    if len(table.select_dtypes("number").columns) == table.shape[1]:
        models.append(best_of((MoG(k, max_iter=100, random_state=0) for k in (1, 2, 4)), train))
    scores = " ".join(f"{model.score(test):8.2f}" for model in models)
    auc = detection(test, rbm.sample(len(test), 0))
    print(f"{name:14} {len(train):6} rows {seconds:4.0f} s  AUC {auc:.3f} {scores}", flush=True)


def chosen(folder):
    print("Test nats: MixedRBM, the best LatentClassModel, one class, and the best MoG")
    for name in list(FILES)[:N_CHOSEN]:
        measure(name, read(folder, name))


def tried(folder):
    for name in list(FILES)[N_CHOSEN:]:
        measure(name, read(folder, name))
    for name in ("iris", "wine", "breast_cancer", "digits"):
        measure(name, getattr(datasets, f"load_{name}")(as_frame=True).data)
    measure("diabetes", datasets.load_diabetes(as_frame=True).data)
    measure("generated", pd.DataFrame(rows_of(*KINDS, n_rows=6000)))


def laws(_):
    """Print the nats that a column loses to its true law, as the mean of five tables."""
    for n_columns, correlation in (1, 0), (5, 0.5), (3, 0.99):
        law = stats.multivariate_normal(cov=np.where(np.eye(n_columns), 1, correlation))
        test = law.rvs(20_000, random_state=99).reshape(-1, n_columns)
        for n_rows in (300, 3000):
            tables = [law.rvs(n_rows, random_state=k).reshape(-1, n_columns) for k in range(5)]
            for numeric in ("auto", "gaussian"):
                model = MixedRBM(numeric=numeric, random_state=0)
                loss = law.logpdf(test).mean() - np.mean([model.fit(X).score(test) for X in tables])
                print(
                    n_columns, correlation, n_rows, numeric, f"{loss / n_columns:.3f}", flush=True
                )


def scale(_):
    """Print how much time and memory grow, from 10,000 rows of 26 columns."""
    short = MixedRBM(n_iter=2, batch_size=128, partition=AIS(64, 200, check=False), random_state=0)
    for model in (short, LatentClassModel(5, max_iter=10, tol=0, random_state=0)):
        costs = []
        for n_rows, n_copies in (10_000, 2), (100_000, 2), (10_000, 20):
            X = rows_of(*list(KINDS) * n_copies, n_rows=n_rows)

            def work(X=X, model=model):
                start = time.perf_counter()
                model.fit(X).score(X)
                return time.perf_counter() - start

            costs.append([min(work(), work()), peak_bytes(work)])
        rows, columns = (np.array(costs[1:]) / costs[0]).round(1)
        print(f"{type(model).__name__}: ten times the rows {rows}, the columns {columns}")


def by_trees(train, n_rows):
    """Copy each cell from a row in its leaf of a tree on the earlier columns, as synthpop does."""
    rng = np.random.default_rng(0)
    ranks = train.rank(method="dense").fillna(0).to_numpy()
    drawn_ranks, drawn = np.empty((n_rows, train.shape[1])), {}
    donors = rng.integers(len(train), size=n_rows)
    for j, (name, column) in enumerate(train.items()):
        if j:
            is_number = pd.api.types.is_numeric_dtype(column)
            kind = DecisionTreeRegressor if is_number else DecisionTreeClassifier
            tree = kind(min_samples_leaf=5, random_state=0).fit(ranks[:, :j], ranks[:, j])
            members = train.groupby(tree.apply(ranks[:, :j])).indices
            leaves = pd.Series(tree.apply(drawn_ranks[:, :j]))
            for leaf, rows in leaves.groupby(leaves).indices.items():
                donors[rows] = rng.choice(members[leaf], len(rows))
        drawn_ranks[:, j] = ranks[donors, j]
        drawn[name] = column.iloc[donors].reset_index(drop=True)
    return pd.DataFrame(drawn)


def synthesis(folder):
    """Print the processor time to fit the adult table and draw 10,000 rows, for three splits."""
    ways = {
        "trees": by_trees,
        "AutoregressiveNet": lambda X, n: AutoregressiveNet(random_state=0).fit(X).sample(n, 0),
        "MixedRBM": lambda X, n: MixedRBM(random_state=0).fit(X).sample(n, 0),
    }
    table = read(folder, "adult")
    for name, draw in ways.items():
        draw(table[:300], 10)  # loads the compiled kernels
        for seed in range(3):
            train, test = train_test_split(table, test_size=10_000, random_state=seed)
            start = time.process_time()
            drawn = draw(train, len(test))
            seconds = time.process_time() - start
            print(f"{name:18}{seconds:5.1f} s  AUC {detection(test, drawn):.3f}", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "X holds labels")
    for part in (chosen, tried, laws, scale, synthesis):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]))
