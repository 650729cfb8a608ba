"""The predictors take frames as read, gaps, weights and rows without a target."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdbn import DBNClassifier, DBNRegressor
from skdbn.dbn._features import InputFeatures

QUICK = {"layers": (20,), "pretrain_iter": 5, "random_state": 0}


def orders(n_rows, seed=0):
    """Return a table, and a target that needs its text, its dates and where its gaps are."""
    rng = np.random.default_rng(seed)
    shop, days = rng.integers(3, size=n_rows), rng.integers(365, size=n_rows)
    price = np.where(rng.random(n_rows) < 0.3, np.nan, rng.random(n_rows))
    frame = pd.DataFrame(
        {
            "tag": [f"T{seed}-{k}" for k in range(n_rows)],
            "shop": np.array(["north", "south", "web"])[shop],
            "day": pd.Timestamp("2024") + pd.to_timedelta(days, "D"),
            "price": price,
        }
    )
    return frame, (shop == 1) + days / 365 + np.nan_to_num(price, nan=2)


def test_a_frame_is_taken_as_read():
    (X, y), (new, truth) = orders(800), orders(300, 1)
    regressor = DBNRegressor(**QUICK).fit(X, y)
    assert regressor.score(new, truth) > 0.97
    assert DBNClassifier(**QUICK).fit(X, y > 1.7).score(new, truth > 1.7) > 0.93
    again = pickle.loads(pickle.dumps(regressor))
    assert_allclose(again.predict(pl.from_pandas(new[::-5])), regressor.predict(new)[::-5])
    assert np.isfinite(regressor.predict(new.assign(shop="east", day=None))).all()


def test_features_are_as_documented():
    values = np.column_stack([np.arange(751.0), np.arange(751) % 2])
    values[0, 1] = np.nan
    features = InputFeatures.of_table(values, np.array([0, 2]))  # knots at 0, 250, 500 and 750
    expected = [[125, 0.5, 0, 0, 0, 1, 0], [550, 0, 0.8, 0.2, 0.5, 0.5, 1], [900, 0, 0, 1, 0, 0, 0]]
    assert_allclose(features.of_block(np.array([[125, 1], [550, np.nan], [900, 2]])), expected)


def test_a_gap_in_a_column_that_had_none_takes_its_mean():
    X = np.random.default_rng(0).normal(3, 1, (100, 2))
    model = DBNRegressor(**QUICK).fit(X, X.sum(axis=1))
    assert_allclose(model.predict([[np.nan, 1]]), model.predict([[X[:, 0].mean(), 1]]))


def test_weights_shift_the_answers_as_copies_would():
    X, y = np.tile([[0.0], [0.0], [1.0]], (100, 1)), np.tile([0, 1, 1], 100)
    for unit in 1e-3, 1e6:
        weight = unit * np.tile([4, 1, 1], 100)
        chance = DBNClassifier(**QUICK).fit(X, y, weight).predict_proba([[0]])[0, 1]
        assert chance == pytest.approx(0.2, abs=0.05)
    regressor = DBNRegressor(**QUICK, validation_fraction=0)
    assert regressor.fit(X, y, weight).predict([[0]]) == pytest.approx(0.2, abs=0.05)


def test_a_row_without_weight_is_not_read():
    X, y = orders(60)
    spoiled = X.assign(price=X["price"].where(X.index > 0, np.inf))
    model = DBNRegressor(**QUICK).fit(spoiled, y, np.arange(60) > 0)
    assert_array_equal(model.predict(X), DBNRegressor(**QUICK).fit(X[1:], y[1:]).predict(X))


@pytest.mark.parametrize(
    "form", [np.asarray, np.ma.masked_invalid, lambda y: np.where(np.isnan(y), None, y)]
)
def test_each_target_is_learned_from_the_rows_that_have_it(form):
    X = np.random.default_rng(0).random((600, 2))
    truth = X @ [[1, 5], [1, -5]] + [10, 0]
    y = np.where(np.arange(600)[:, None] % 3 == [0, 1], truth, np.nan)
    assert DBNRegressor(**QUICK).fit(X, form(y)).score(X, truth) > 0.97


@pytest.mark.parametrize("form", [list, pd.Series, lambda y: pd.Series(y, dtype="category")])
@pytest.mark.parametrize("names", [("no", "yes"), (3, 7), (False, True)])
def test_rows_without_a_label_serve_pretraining_only(form, names):
    X = np.random.default_rng(0).random((200, 3))
    y = [names[int(x > 0.5)] for x in X[:, 0]]
    whole = DBNClassifier(**QUICK).fit(X, y)
    partly = DBNClassifier(**QUICK).fit(X, form(y[:100] + [None, np.nan] * 50))
    assert partly.classes_.tolist() == list(names) and partly.score(X, y) > 0.9
    assert_array_equal(partly.dbn_.layers_[0].components_, whole.dbn_.layers_[0].components_)


@pytest.mark.parametrize("kind", [DBNClassifier, DBNRegressor])
def test_targets_that_are_all_gaps_are_refused(kind):
    with pytest.raises(ValueError, match="nothing but gaps"):
        kind().fit(np.eye(4), np.full(4, np.nan))


@pytest.mark.parametrize("form", ["${:.2f}", "{:,.0f}", "{:.3f}"])
def test_numbers_saved_as_text_are_not_skipped_as_identifiers(form):
    X, y = orders(100)
    with pytest.raises(ValueError, match=r"'total' holds numbers.*read_csv"):
        DBNRegressor(**QUICK).fit(X.assign(total=[form.format(1e5 * (1 + v)) for v in y]), y)


def test_dates_saved_as_text_are_skipped_with_a_warning_and_serial_numbers_without():
    X, y = orders(100)
    with pytest.warns(UserWarning, match="'day' holds dates as text") as caught:
        DBNRegressor(**QUICK).fit(X.astype({"day": str}).assign(tag=X.index.astype(str)), y)
    assert len(caught) == 1
