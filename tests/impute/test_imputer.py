import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdbn import DensityImputer, LatentClassModel, MoG
from tests.estimators import rows_for
from tests.gaps.test_input import pets
from tests.gaps.test_mixtures import holed

X = rows_for("MoG", np.random.default_rng(0))
X[:, :3] = holed(X[:, :3])
FRAME = pd.DataFrame(X, columns=list("abcd"), index=range(5, 85))


@parametrize_with_checks(
    [DensityImputer(), DensityImputer(MoG()), DensityImputer(MoG(), add_indicator=True)],
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("flags", [False, True])
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_its_output_is_laid_out_as_scikit_learns(keep, flags, output):
    """One class of independent columns imputes the columns' means."""
    options = {"keep_empty_features": keep, "add_indicator": flags}
    train = FRAME.assign(b=np.nan)
    test = FRAME.assign(d=FRAME["d"].where(FRAME["d"] > 0))
    means = LatentClassModel(numeric="gaussian", tol=1e-14)
    imputers = DensityImputer(means, **options), SimpleImputer(**options)
    ours, theirs = (i.set_output(transform=output).fit(train).transform(test) for i in imputers)
    assert type(ours) is type(theirs)
    assert_allclose(ours, theirs, atol=1e-5)
    assert_array_equal(*(imputer.get_feature_names_out() for imputer in imputers))
    if output == "pandas":
        assert ours.index.equals(theirs.index) and ours.columns.equals(theirs.columns)


def test_a_dropped_feature_is_named():
    with pytest.warns(UserWarning, match=r"without any observed values .*\['b'\]"):
        DensityImputer(MoG()).fit_transform(FRAME.assign(b=None))


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_frame_of_labels_keeps_its_types(output):
    imputer = DensityImputer(LatentClassModel(2), add_indicator=True, random_state=0)
    filled = imputer.set_output(transform=output).fit_transform(pets())
    pd.testing.assert_frame_equal(filled.iloc[:, :7], imputer.estimator_.impute(pets()))
    assert_array_equal(filled["missingindicator_kind"], pets()["kind"].isna())


def test_posterior_draws_differ_between_calls_and_repeat_with_the_seed():
    imputers = [DensityImputer(MoG(), sample_posterior=True, random_state=0).fit(X) for _ in "ab"]
    first, second = (imputers[0].transform(X) for _ in range(2))
    assert_array_equal(first != second, np.isnan(X))
    assert_array_equal(pickle.loads(pickle.dumps(imputers[1])).transform(X), first)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_another_value_may_mark_the_gaps(form):
    marked = DensityImputer(MoG(), missing_values=-999, random_state=0).fit_transform(
        form(np.nan_to_num(X, nan=-999))
    )
    assert_array_equal(marked, DensityImputer(MoG(), random_state=0).fit_transform(X))


def test_text_may_mark_the_gaps_of_labels():
    rows = [["a", "x"], ["b", "y"]] * 20 + [["?", "y"]]
    imputer = DensityImputer(LatentClassModel(2), missing_values="?", random_state=0)
    assert imputer.fit_transform(np.array(rows))[-1].tolist() == ["b", "y"]


def test_a_search_or_a_frozen_model_can_fill():
    search = GridSearchCV(MoG(tol=1e-12), {"n_components": [1]}, cv=2)
    for estimator in (search, FrozenEstimator(MoG(tol=1e-12).fit(X))):
        filled = DensityImputer(estimator).fit_transform(X)
        assert_allclose(filled, MoG(tol=1e-12).fit(X).impute(X), atol=1e-3)


@pytest.mark.parametrize("estimator", ["best", MoG, SimpleImputer()])
def test_what_cannot_fill_is_refused_and_leaves_the_imputer_as_it_was(estimator):
    imputer = DensityImputer(MoG()).fit(X)
    before = imputer.transform(X)
    with pytest.raises(TypeError, match="estimator"):
        imputer.set_params(estimator=estimator).fit(X[:, :2])
    assert_array_equal(imputer.transform(X), before)


def test_a_frozen_model_needs_no_column_to_be_observed():
    imputer = DensityImputer(FrozenEstimator(MoG().fit(X)))
    assert_array_equal(imputer.fit_transform(X[:1]), imputer.estimator_.impute(X[:1]))
    assert np.isnan(X[0]).any()


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("width", [1, 2, 4])
def test_by_default_a_constant_column_keeps_its_constant(form, width):
    rows = np.column_stack([[2007, np.nan, 2007, 2007, 2007], X[:5, [3, 3, 3]] ** [1, 2, 3]])
    filled = DensityImputer(random_state=0).fit_transform(form(rows[:, :width]))
    assert_allclose(filled, np.nan_to_num(rows[:, :width], nan=2007), rtol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_numbers_that_a_marker_turned_into_text_are_numbers_again(form):
    text = np.where(np.isnan(X), "?", X.astype(str))
    marked = DensityImputer(MoG(), missing_values="?", random_state=0).fit_transform(form(text))
    assert_array_equal(marked, DensityImputer(MoG(), random_state=0).fit_transform(X))


def test_the_kind_of_output_does_not_depend_on_the_batch():
    assert DensityImputer(MoG()).fit(FRAME).transform(FRAME.assign(a=None)).dtype == float
    imputer = DensityImputer(LatentClassModel()).fit(pets()[["kind", "mass"]])
    assert imputer.transform(pd.DataFrame({"kind": [np.nan], "mass": [4]})).shape == (1, 2)


@pytest.mark.parametrize("marker", [-99.99, np.float64(-99.99), np.float32(-99.99)], ids=repr)
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.float32,
        np.float16,
        lambda X: np.float32(X).tolist(),
        lambda X: [list(row) for row in np.float32(X)],
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: "float32"}),
        lambda X: pd.DataFrame(X).astype("float16"),
        lambda X: pd.DataFrame(X).astype("Float32"),
    ],
)
def test_a_marker_is_found_in_any_precision(convert, marker):
    rows = convert(np.array([[1], [2], [6], [-99.99]]))
    filled = DensityImputer(MoG(), missing_values=marker).fit_transform(rows)
    assert_allclose(filled[:, 0], [1, 2, 6, 3], rtol=1e-3)


@pytest.mark.parametrize(("marker", "value"), [(np.float32(-9), -9.0000001), (99999999.0, 1e8)])
def test_a_value_beside_the_marker_is_kept(marker, value):
    rows = np.array([[1], [2], [value]])
    assert_array_equal(DensityImputer(MoG(), missing_values=marker).fit_transform(rows), rows)
