"""Frames, strings and mixed rows, through comparisons, pipelines and TransformedDensity."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder, StandardScaler

from skdbn import TransformedDensity, compare_models, log_likelihood
from tests.model_selection.fakes import Coins, Gaussian, Independent

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "pay": np.exp(RNG.normal(size=80)),
        "job": RNG.choice(["clerk", "cook"], 80, p=[0.3, 0.7]),
        "age": np.exp(RNG.normal(size=80)),
        "owns": RNG.random(80) < 0.4,
        "zone": pd.Categorical(RNG.choice([10, 20], 80)),
    }
)
REALS = FRAME[["pay", "age"]].to_numpy()
ALL_ROWS = [(np.arange(80), np.arange(80))]
LOG = FunctionTransformer(np.log)
CONTAINERS = {
    "frame": (FRAME, ["job", "owns", "zone"]),
    "rows": (FRAME.iloc[:, :4].to_numpy().tolist(), ["job", "owns"]),
    "rows without text": (FRAME[["pay", "age", "owns"]].to_numpy().tolist(), ["owns"]),
    "objects": (FRAME.iloc[:, :4].to_numpy(), ["job", "owns"]),
}


def log_frequencies(names):
    cells = FRAME[names].astype(str)
    return sum(np.log(cells[n].map(cells[n].value_counts(normalize=True))) for n in names)


def log_normal(values):
    return stats.norm(values.mean(axis=0), values.std(axis=0)).logpdf(values).sum(axis=1)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_mixed_tables_compare_in_their_own_units(kind):
    X, labels = CONTAINERS[kind]
    models = {
        "plain": Independent(),
        "wrapped": GridSearchCV(make_pipeline("passthrough", Independent()), {}, cv=2),
        "log": TransformedDensity(LOG, Independent()),
    }
    result = compare_models(models, X, cv=ALL_ROWS)
    plain = log_frequencies(labels) + log_normal(REALS)
    logged = log_frequencies(labels) + log_normal(np.log(REALS)) - np.log(REALS).sum(axis=1)
    assert_allclose([result[name].mean for name in models], [plain.mean()] * 2 + [logged.mean()])
    assert not result.caveats
    assert_allclose(log_likelihood(models["wrapped"].fit(X), X).per_sample, plain)
    assert_allclose(models["log"].fit(X).score_samples(X), logged)


def test_an_array_of_strings_with_weights():
    X = FRAME[["job"]].to_numpy(str)
    weight = np.where(X[:, 0] == "cook", 3, 1)
    models = {"a": Independent(), "b": TransformedDensity("passthrough", Independent())}
    result = compare_models(models, X, sample_weight=weight, cv=ALL_ROWS)
    entropy = stats.entropy([weight[weight == 1].sum(), weight[weight == 3].sum()])
    assert_allclose([score.mean for score in result.values()], -entropy)
    assert not result.caveats
    assert set(models["b"].fit(X).sample(50, random_state=0)[:, 0]) == {"clerk", "cook"}


def test_models_compare_only_if_the_same_columns_are_discrete():
    bits = (REALS > 1).astype(int)
    assert not compare_models({"labels": Independent([0, 1]), "bits": Coins()}, bits).caveats
    assert not compare_models({"reals": Independent(), "gaussian": Gaussian()}, REALS).caveats
    models = {"a": Independent([0]), "b": TransformedDensity("passthrough", Independent([1]))}
    with pytest.warns(UserWarning, match=r"(?=.*a: columns \[0\]).*b: columns \[1\]"):
        compare_models(models, bits)


def test_merged_labels_are_another_space():
    merge = FunctionTransformer(lambda X: X.assign(job="any"))
    with pytest.warns(UserWarning, match="different spaces"):
        compare_models({"a": Independent(), "b": make_pipeline(merge, Independent())}, FRAME)


def test_samples_are_frames_in_the_original_units():
    transformer = make_column_transformer((LOG, ["age"]), remainder="passthrough")
    model = TransformedDensity(transformer, Independent()).fit(FRAME)
    rows = pickle.loads(pickle.dumps(model)).sample(1000, random_state=0)
    assert rows.dtypes.equals(FRAME.dtypes)
    ages = np.log(REALS[:, 1])
    assert stats.kstest(np.log(rows["age"]), stats.norm(ages.mean(), ages.std()).cdf).pvalue > 1e-3
    cooks = (FRAME["job"] == "cook").mean()
    assert stats.binomtest((rows["job"] == "cook").sum(), 1000, cooks).pvalue > 1e-3


def test_real_directions_may_be_dropped_beside_labels():
    model = TransformedDensity(PCA(1), Independent()).fit(FRAME)
    gaussian = stats.multivariate_normal(REALS.mean(axis=0), np.cov(REALS.T, bias=True))
    expected = log_frequencies(["job", "owns", "zone"]) + gaussian.logpdf(REALS)
    assert_allclose(model.score_samples(FRAME), expected)
    assert_array_equal(model.is_categorical_, [False, True, False, True, True])
    assert model.sample(3, random_state=0).dtypes.equals(FRAME.dtypes)


@pytest.mark.parametrize(
    ("transformer", "estimator", "X", "message"),
    [
        (
            StandardScaler(),
            Independent(["zone"]),
            FRAME[["pay", "zone"]].astype(int),
            "category type",
        ),
        (StandardScaler(), Independent([0, 1]), REALS > 1, "Every column of X holds labels"),
        (StandardScaler(), Independent([0, 1]), 1 * (REALS > 1), "only to densities"),
        (OrdinalEncoder(), Gaussian(), FRAME, "For labels use"),
        (make_column_transformer((LOG, ["job"])), Independent(), FRAME, "only the 2 real column"),
    ],
)
def test_a_jacobian_of_labels_is_refused(transformer, estimator, X, message):
    with pytest.raises(ValueError, match=message):
        TransformedDensity(transformer, estimator).fit(X)
