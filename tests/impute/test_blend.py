"""The default imputer, against fills that are known in closed form or by construction."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute.tests import test_common

from skdbn import DensityImputer, MoG
from skdbn._data.strays import stray_fences
from skdbn.impute._gaussians import Relations


def with_gaps(X, share=0.2, seed=1):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def filled(X, **options):
    return DensityImputer(random_state=0, **options).fit_transform(X)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def gaussian(n_rows):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 1)) + 0.5 * rng.normal(size=(n_rows, 4))


def test_gaussian_columns_get_about_their_exact_conditional_means():
    X = with_gaps(gaussian(800))
    n_seen = np.isfinite(X).sum(axis=1, keepdims=True)
    exact = np.broadcast_to(np.nansum(X, axis=1, keepdims=True) / (n_seen + 0.25), X.shape)
    assert rms((filled(X) - exact)[np.isnan(X)]) < 0.15  # the gaps' own deviation is over 0.57


def test_a_curve_and_a_label_that_no_line_follows_are_filled():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 600)
    truth = pd.DataFrame({"x": x, "y": x**2, "zone": np.where(abs(x) > 1, "outer", "inner")})
    is_gap = (rng.random(truth.shape) < 0.2) & [False, True, True]
    result = filled(truth.mask(is_gap))
    assert rms((result["y"] - truth["y"])[is_gap[:, 1]]) < 0.2 * truth["y"].std()
    assert (result["zone"] == truth["zone"])[is_gap[:, 2]].mean() > 0.95


def test_independent_columns_of_few_rows_get_about_their_means():
    X = np.random.default_rng(0).normal(size=(40, 12))
    holed = with_gaps(X, 0.3)
    means = np.where(np.isnan(holed), np.nanmean(holed, axis=0), X)
    assert rms(filled(holed) - X) < 1.1 * rms(means - X)


@pytest.mark.parametrize("draws", [False, True])
def test_skewed_parts_add_up_to_their_total_in_every_row(draws):
    parts = np.random.default_rng(0).gamma(4, 10, (300, 3)).round(2)
    result = filled(
        with_gaps(np.column_stack([parts, parts.sum(axis=1)]), 0.1), sample_posterior=draws
    )
    assert np.mean(abs(result[:, :3].sum(axis=1) - result[:, 3]) < 0.2) > 0.99
    assert result.min() >= 0


def test_a_relation_moves_gaps_as_conditioning_a_gaussian_would():
    relations = Relations(np.array([[0.6, 0.0, 0.8]]), np.array([1.0]), np.array([0.25]))
    moved = relations.obeyed(np.zeros((2, 3)), np.array([[1, 1, 0], [1, 0, 1]], bool))
    assert_allclose(moved, [[0.6 / 0.61, 0, 0], [0.6 / 1.25, 0, 0.8 / 1.25]])


@pytest.mark.parametrize("slip", [50, -999, 1e12])
def test_a_slip_of_the_pen_stays_and_spoils_no_fill(slip):
    X = gaussian(200)
    holed = with_gaps(X, 0.1)
    holed[0] = slip, np.nan, *X[0, 2:]
    result = filled(holed)
    assert result[0, 0] == slip
    assert abs(result - X)[np.isnan(holed)].max() < 2.5


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=60), st.floats(0.01, 100))
def test_fences_follow_the_units_and_shut_out_few(values, unit):
    column = np.array(values, float)[:, None]
    low, high = stray_fences(column)
    assert np.sum((column < low) | (column > high)) <= 1
    assert_allclose(
        stray_fences(column * 2 ** round(np.log2(unit))),
        np.array([low, high]) * 2 ** round(np.log2(unit)),
    )


def test_draws_cover_the_hidden_values_and_could_have_been_recorded():
    X = np.exp(gaussian(400) / 2).round(1)
    holed = with_gaps(X)
    imputer = DensityImputer(sample_posterior=True, random_state=0).fit(holed)
    rows, is_gap = holed[:100], np.isnan(holed[:100])
    draws = imputer.transform(np.tile(rows, (20, 1))).reshape(20, *rows.shape)
    assert_allclose(draws, draws.round(1))
    assert np.nanmin(holed) <= draws.min()
    # A true value is as far from a draw as two draws are from each other.
    to_truth, between = (
        abs(draws - other)[:, is_gap].mean(axis=0) for other in (X[:100], draws[::-1])
    )
    difference = to_truth - between
    assert abs(difference.mean()) < 3 * difference.std() / np.sqrt(len(difference))


@pytest.fixture(scope="module")
def shop():
    X = gaussian(120)
    frame = pd.DataFrame(with_gaps(X[:, :2]), columns=["a", "b"])
    frame = frame.assign(
        size=pd.Series(np.where(X[:, 2] > 0, "large", "small")).mask(frame.index % 7 == 0),
        tag=[f"T{k}" for k in frame.index],
        written=[f"2020-01-{k % 28 + 1:02}" for k in frame.index],
        day=pd.Series(pd.date_range("2020", periods=120)).mask(frame.index % 9 == 0),
    )
    return frame, DensityImputer(random_state=0).fit(frame)


def test_what_cannot_be_modelled_passes_through_and_dates_are_filled(shop):
    frame, imputer = shop
    result = imputer.transform(frame)
    assert result.notna().all(axis=None) and result.dtypes.equals(frame.dtypes)
    pd.testing.assert_frame_equal(result.mask(frame.isna()), frame)
    with pytest.warns(UserWarning, match=r"Gaps are left in columns \['tag'\]"):
        assert imputer.transform(frame.assign(tag=None))["tag"].isna().all()


def test_a_fill_depends_on_its_row_alone_and_survives_saving(shop):
    frame, imputer = shop
    again = pickle.loads(pickle.dumps(imputer)).transform(frame[::-3])
    pd.testing.assert_frame_equal(again, imputer.transform(frame)[::-3], atol=1e-5)


def test_a_polars_frame_gets_the_same_fills(shop):
    frame = shop[0][["a", "b", "size"]]
    assert_allclose(filled(pl.from_pandas(frame))[:, :2].astype(float), filled(frame)[["a", "b"]])


def test_a_marker_among_distinct_numbers_is_no_identifier():
    frame = pd.DataFrame(gaussian(100)).astype({0: str})
    frame.iloc[::10, 0] = "?"
    with pytest.raises(ValueError, match="na_values"):
        filled(frame)


def test_weights_decide_what_is_learned():
    X = np.tile([[0.0, 0.0], [0.0, 1.0], [1.0, 1.0]], (50, 1))
    imputer = DensityImputer(random_state=0).fit(X, sample_weight=np.tile([9, 1, 1], 50))
    assert imputer.transform([[0, np.nan]])[0, 1] == pytest.approx(0.1, abs=0.06)


@pytest.mark.parametrize("form", [np.asarray, np.float32, pd.DataFrame])
@pytest.mark.parametrize("estimator", ["auto", MoG()])
def test_limits_clip_the_fills_alone(form, estimator):
    holed = form(with_gaps(gaussian(60)))
    lows = [-0.5, None, 0, -np.inf]
    free, held = (
        filled(holed, estimator=estimator),
        filled(holed, estimator=estimator, min_value=lows, max_value=0.5),
    )
    assert held.dtype == free.dtype
    clipped = np.clip(free, [-0.5, -np.inf, 0, -np.inf], 0.5)
    assert_array_equal(held, np.where(np.isnan(holed), clipped, free))


@pytest.mark.parametrize(
    "limits", [{"min_value": [0, 1]}, {"max_value": "high"}, {"min_value": 1, "max_value": 1}]
)
def test_bad_limits_are_named(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        filled(gaussian(20), **limits)


def common_cases():
    """scikit-learn's tests of all its imputers, with their other parameters."""
    for name, test in vars(test_common).items():
        if name.startswith("test_") and "sparse" not in name:
            cases = [{}]
            for mark in getattr(test, "pytestmark", []):
                if mark.name == "parametrize" and mark.args[0] != "imputer":
                    cases = [case | {mark.args[0]: v} for case in cases for v in mark.args[1]]
            if "imputer" in inspect.signature(test).parameters:
                yield from (pytest.param(test, case, id=f"{name}{case}") for case in cases)


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize(("test", "case"), list(common_cases()))
def test_scikit_learns_common_tests_of_imputers(test, case):
    test(imputer=DensityImputer(random_state=0), **case)
