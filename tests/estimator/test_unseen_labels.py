"""Labels that training did not see share their column's rare state."""

from datetime import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import skdbn
from skdbn import CategoricalRBM, LatentClassModel, MixedRBM

pytestmark = pytest.mark.filterwarnings("ignore:X holds labels that were not seen")

QUICK = {"n_iter": 2, "random_state": 0}
MODELS = [
    LatentClassModel(2, random_state=0),
    MixedRBM(2, **QUICK),
    skdbn.DeepBeliefNet([MixedRBM(2), 2], **QUICK),
    skdbn.DeepBoltzmannMachine([MixedRBM(2), 2], **QUICK),
    skdbn.TransformedDensity(StandardScaler(), MixedRBM(2, **QUICK)),
]
ROWS = [["ab"[k % 2], np.sin(k)] for k in range(30)]


def column(labels):
    return np.fromiter(labels, object, len(labels))[:, None]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_unseen_labels_share_what_the_seen_ones_leave(model):
    model = clone(model).fit(ROWS)
    labels = ["a", "b", "c", "été", b"c", -12, 0.5, *range(300)]
    p = np.exp(model.score_samples([[label, None] for label in labels]))
    shares = np.array([257.0**-2, 257.0**-6, 257.0**-2, 257.0**-4, 2.0**-64]) / 4
    assert_allclose(p[2:7], (1 - p[:2].sum()) * shares, rtol=1e-4)
    assert p.sum() < 1
    rows = [["a", 0.3], ["c", 0.3], ["cd", 0.3]]
    scores = model.score_samples(rows)
    assert scores[1] - scores[2] == pytest.approx(np.log(257))
    assert_allclose([model.score([row]) for row in rows], scores)
    assert skdbn.log_likelihood(model, rows).lower_bound <= scores.mean() + 1e-9
    if hasattr(model, "free_energy"):
        assert_allclose(-model.free_energy(rows) - model.log_partition().value, scores)


@pytest.mark.parametrize(
    "labels",
    [
        [1, 1.0, True, np.int8(1), Decimal("1.00"), Fraction(1), 1 + 0j],
        [10**20, 1e20],
        [0, -0.0],
        [0.5, Fraction(1, 2), Decimal("0.50")],
        [(1, "a"), (1.0, "a")],
        [datetime(2020, 1, 2), pd.Timestamp("2020-01-02"), np.datetime64("2020-01-02T00:00")],
        [pd.Timedelta(days=1), np.timedelta64(1, "D")],
    ],
)
def test_equal_labels_get_the_same_share(labels):
    model = LatentClassModel().fit(column(["a", "b"]))
    assert len({model.score(column([label])) for label in labels}) == 1


def test_the_potential_likelihood_pays_for_each_byte_in_each_column():
    rbm = CategoricalRBM(2, **QUICK).fit([list("ab"), list("ba")] * 5)
    short, long = (
        skdbn.potential_log_likelihood(rbm, [["a", "b"], row]) for row in (["x", "y"], ["xx", "yy"])
    )
    assert short.held_out - long.held_out == pytest.approx(np.log(257))
    assert short.optimistic - long.optimistic == pytest.approx(np.log(257))


def test_a_search_prefers_the_true_alphabet_to_that_of_the_labels_seen():
    chances = np.r_[0.4, 0.3, np.full(5000, 0.3 / 5000)]
    X = np.random.default_rng(0).choice(len(chances), (200, 1), p=chances)
    grid = {"categories": ["auto", range(len(chances))]}
    search = GridSearchCV(LatentClassModel(categorical_features=[0]), grid, cv=2).fit(X)
    assert search.best_index_ == 1
    assert search.cv_results_["mean_test_score"].max() < np.log(chances[X]).mean()
