"""Gaps as users write them, in every model that takes them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler
from sklearn.utils import get_tags

import skdbn
from skdbn import LatentClassModel, MixedRBM, MoG, TransformedDensity
from tests.estimators import DENSITIES, fresh, rows_for
from tests.gaps.test_mixtures import holed

NAMES = [name for name in DENSITIES if "ICA" not in name]
FORMS = {
    "None": lambda X: np.where(np.isnan(X), None, X).tolist(),
    "NA": lambda X: np.where(np.isnan(X), pd.NA, X.astype(object)),
    "NA in a list": lambda X: np.where(np.isnan(X), pd.NA, X.astype(object)).tolist(),
    "nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "objects": lambda X: pd.DataFrame(X).astype("Float64").astype(object),
    "mask": lambda X: np.ma.masked_equal(np.nan_to_num(X, nan=-999), -999),
    "masked rows": lambda X: list(np.ma.masked_equal(np.nan_to_num(X, nan=-999), -999)),
    "other bits": lambda X: np.where(np.isnan(X), -np.nan, X),
}


@pytest.fixture(scope="module", params=NAMES)
def fitted(request):
    X = holed(rows_for(request.param, np.random.default_rng(0)), 0.15)
    return request.param, fresh(request.param).fit(X), X


def test_every_way_to_write_a_gap_gives_the_same_answers(fitted):
    _, model, X = fitted
    scores, imputed = model.score_samples(X[:8]), model.impute(X[:8])
    for form, write in FORMS.items():
        assert_array_equal(model.score_samples(write(X[:8])), scores, form)
        assert_array_equal(np.asarray(model.impute(write(X[:8])), float), imputed, form)


@pytest.mark.parametrize("form", ["NA", "mask"])
def test_and_the_same_fit_whatever_empty_rows_are_added(fitted, form):
    name, model, X = fitted
    padded = FORMS[form](np.vstack([X, np.full((3, 4), np.nan)]))
    assert_allclose(fresh(name).fit(padded).score_samples(X[:8]), model.score_samples(X[:8]))
    assert get_tags(model).input_tags.allow_nan


@settings(max_examples=4)
@given(gaps=st.lists(st.lists(st.booleans(), min_size=4, max_size=4), min_size=1, max_size=4))
def test_any_pattern_keeps_the_observed_cells_and_scores_as_it_does_alone(fitted, gaps):
    _, model, X = fitted
    rows = np.where(gaps, np.nan, X[: len(gaps)])
    for filled in (model.impute(rows), *model.sample_missing(rows, 2, random_state=0)):
        assert np.isfinite(filled).all()
        assert_array_equal(filled[~np.isnan(rows)], rows[~np.isnan(rows)])
    scores = model.score_samples(rows)
    assert scores[-1] == pytest.approx(model.score(rows[-1:]), rel=1e-9)
    assert not scores[np.isnan(rows).all(axis=1)].any()


def test_weights_count_rows_with_and_without_gaps_alike(fitted):
    _, model, X = fitted
    weight = np.arange(12) % 3
    weighted = skdbn.log_likelihood(model, X[:12], sample_weight=weight)
    repeated = skdbn.log_likelihood(model, X[:12].repeat(weight, axis=0))
    for name in ("mean", "lower_bound", "mc_error"):
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name))


def test_sparse_rows_may_hold_gaps(fitted):
    name, model, X = fitted
    if get_tags(model).input_tags.sparse:
        again = fresh(name).fit(sparse.csr_array(X))
        assert_allclose(again.score_samples(sparse.csr_array(X)), model.score_samples(X), rtol=1e-5)
        assert_array_equal(model.impute(sparse.csr_array(X)), model.impute(X))


@pytest.mark.filterwarnings("ignore::skdbn.LikelihoodWarning", "ignore:A binary", "ignore:X holds")
@pytest.mark.parametrize("value", [1e6, -1e100])
def test_an_outlier_beside_a_gap_gives_finite_answers(fitted, value):
    _, model, _ = fitted
    row = [[value, np.nan, 1, 0]]
    assert np.isfinite(model.score(row)) and np.isfinite(model.impute(row)).all()


def test_an_empty_column_is_named_and_infinity_is_no_gap(fitted):
    name, model, X = fitted
    with pytest.raises(ValueError, match=r"nothing but gaps .* columns \['c'\]"):
        fresh(name).fit(pd.DataFrame(X, columns=list("abcd")).assign(c=np.nan))
    for call in (model.score, model.impute, model.sample_missing):
        with pytest.raises(ValueError, match="infinity"):
            call([[np.inf, np.nan, 0, 1]])


def test_what_cannot_take_gaps_names_what_can():
    X = holed(rows_for("MoG", np.random.default_rng(0)))
    for model in (skdbn.ICA(), TransformedDensity(PCA(), MoG())):
        with pytest.raises(ValueError, match=r"gaps.*MoG"):
            model.fit(X)
        with pytest.raises(ValueError, match=r"gaps.*MoG"):
            model.fit(np.nan_to_num(X)).score(X)
    rbm = fresh("GaussianRBM").fit(X)
    for call in (rbm.gibbs, lambda X: skdbn.potential_log_likelihood(rbm, X)):
        with pytest.raises(ValueError, match="sample_missing"):
            call(X)


def pets(n_rows=120):
    rng = np.random.default_rng(0)
    is_dog = rng.random(n_rows) < 0.5
    frame = pd.DataFrame(
        {
            "kind": pd.Series(np.where(is_dog, "dog", "cat"), dtype="string"),
            "sound": pd.Series(np.where(is_dog, "bark", "purr"), dtype=object),
            "size": pd.Categorical(np.where(is_dog, "L", "S"), ["S", "M", "L"], ordered=True),
            "walks": pd.array(is_dog, "boolean"),
            "mass": (rng.normal(4 + 16 * is_dog)).astype("f4"),
            "age": pd.array(rng.integers(1, 200, n_rows), "Int64"),
        }
    ).set_axis([f"pet {k // 2}" for k in range(n_rows)])
    return frame.mask(rng.random(frame.shape) < 0.2).assign(tag=rng.integers(999, size=n_rows))


@pytest.mark.parametrize(
    "model",
    [
        LatentClassModel(2, random_state=0),
        MixedRBM(4, n_iter=150, random_state=0),
        skdbn.DeepBeliefNet([MixedRBM(4), 2], n_iter=150, random_state=0),
        TransformedDensity(PowerTransformer(), LatentClassModel(2, random_state=0)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_frame_comes_back_with_its_index_its_types_and_its_observed_cells(model):
    frame = pets()
    expected = frame.astype({"age": float, "tag": float})
    draws = model.fit(frame).sample_missing(frame, 2, random_state=0)
    for filled in (model.impute(frame), *draws):
        assert filled.notna().all(axis=None)
        assert_frame_equal(filled.mask(frame.isna()).fillna(expected), expected, check_dtype=False)
        assert_array_equal(filled.dtypes, expected.dtypes)
    assert not draws[0].equals(draws[1])
    filled = model.impute(frame)
    assert ((filled["kind"] == "dog") == (filled["sound"] == "bark")).mean() > 0.97
    assert_frame_equal(frame, pets())


def test_arrays_of_labels_come_back_as_arrays_and_never_hold_the_rare_state():
    rows = [list("GAT"), list("CTA")] * 3
    model = skdbn.CategoricalRBM(2, n_iter=2000, random_state=0).fit(rows * 5)
    masked = np.ma.masked_equal(np.array([list("G-T"), list("C--")]), "-")
    assert model.impute(masked).tolist() == rows[:2]
    young = skdbn.CategoricalRBM(2, n_iter=1, random_state=0).fit(rows)
    assert set(young.sample_missing(masked, 500, 0)[:, 1, 1]) == {"A", "T"}
    with pytest.warns(UserWarning, match="not seen"):
        assert model.impute([["G", "?", None]]).tolist() == [["G", "?", "T"]]


def test_a_binary_model_gives_probabilities_unless_the_type_cannot_hold_them():
    frame = pd.DataFrame(
        {"a": [1, 1, 0, 1, None], "b": [1, 1, 1, 0, None], "c": [0, 0, 0, 1, None]}
    )
    frame = frame.astype({"b": "boolean", "c": "Int8"})
    filled = skdbn.MoB().fit(frame).impute(frame)
    assert_array_equal(filled.dtypes, frame.dtypes)
    assert filled.iloc[-1].tolist() == [pytest.approx(0.74), True, 0]


@pytest.mark.parametrize("marker", ["?", "NA", " n/a", ""])
def test_a_marker_among_numbers_is_named(marker):
    column = [*map(str, np.linspace(0, 1, 39)), marker]
    for model in (LatentClassModel(), MoG(), skdbn.DensityImputer()):
        with pytest.raises(ValueError, match=f"{marker!r}.*gap".replace("?", r"\?")):
            model.fit(pd.DataFrame({"x": column}))
    with pytest.warns(UserWarning, match="Column 'x' holds numbers and"):
        LatentClassModel().fit(pd.DataFrame({"x": ["1", "2", marker] * 9}))


def test_a_curved_transformer_sums_gaps_out_and_imputes_in_the_original_units():
    logs = np.random.default_rng(0).normal(size=(500, 2)) @ [[0.7, 0.4], [0, 0.6]]
    model = TransformedDensity(FunctionTransformer(np.log), MoG()).fit(holed(np.exp(logs)))
    mean, covariance = model.estimator_.means_[0], model.estimator_.covariances_[0]
    first = stats.lognorm(np.sqrt(covariance[0, 0]), scale=np.exp(mean[0]))
    assert model.score([[3, np.nan]]) == pytest.approx(first.logpdf(3))
    slope = covariance[0, 1] / covariance[0, 0]
    spread = np.sqrt(covariance[1, 1] - slope * covariance[0, 1])
    second = stats.lognorm(spread, scale=np.exp(mean[1] + slope * (np.log(3) - mean[0])))
    assert abs(model.impute([[3, np.nan]])[0, 1] - second.mean()) < 3 * second.std() / 1024**0.5
    assert (
        stats.kstest(model.sample_missing([[3, np.nan]], 2000, 0)[:, 0, 1], second.cdf)[1] > 0.001
    )


def test_a_mean_that_one_draw_would_decide_gives_way_to_the_median():
    X = np.exp(np.random.default_rng(0).exponential(2, (400, 2)))
    with pytest.warns(UserWarning, match="never gives"):
        model = TransformedDensity(PowerTransformer(), MoG()).fit(X)
    rows = [[2, np.nan], [9, np.nan], [2, np.nan]]
    with pytest.warns(UserWarning, match="3 gaps are filled with their median"):
        filled = model.impute(rows)[:, 1]
    assert filled[0] == filled[2] == pytest.approx(np.median(X[:, 1]), rel=0.5)


def test_integers_too_long_for_floats_come_back_unchanged():
    frame = pets().assign(tag=lambda pets: pets["tag"] * 10**9 + 17 * 10**17 + 1)
    assert LatentClassModel().fit(frame).impute(frame)["tag"].equals(frame["tag"])


def test_draws_beyond_a_transformers_range_are_drawn_again():
    X = np.random.default_rng(0).exponential(size=(200, 2)) ** 4
    with pytest.warns(UserWarning, match="never gives"):
        model = TransformedDensity(FunctionTransformer(np.sqrt), MoG()).fit(X)
    assert (model.sample_missing([[1, np.nan]], 500, 0) >= 0).all()


@pytest.mark.parametrize(
    "transformer",
    [
        StandardScaler(),
        FunctionTransformer(lambda X: X[:, ::-1] * [1, 2, 3, 4]),
        make_column_transformer((PCA(), [2, 3]), remainder=StandardScaler()),
    ],
    ids=["scaler", "reordering", "mixing the complete columns"],
)
def test_a_change_of_units_leaves_a_gaussians_answers_as_they_are(transformer):
    X = rows_for("MoG", np.random.default_rng(0), 400)  # so many need no ridge, which mixing moves
    X[:, :2] = holed(X[:, :2])
    plain = MoG(tol=1e-12).fit(X)
    model = TransformedDensity(transformer, plain).fit(X)
    assert_allclose(model.score_samples(X), plain.score_samples(X), atol=1e-4)
    assert_allclose(model.impute(X), plain.impute(X), atol=1e-4)


def test_models_compare_on_a_table_with_gaps():
    models = {"one": LatentClassModel(), "two": LatentClassModel(2, random_state=0)}
    result = skdbn.compare_models(models, pets(), cv=2, random_state=0)
    assert result.best == "two" and not result.caveats
