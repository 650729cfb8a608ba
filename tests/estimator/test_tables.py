"""How tables are read and written back, seen through LatentClassModel."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

from skdbn import LatentClassModel

pd = pytest.importorskip("pandas")
# NumPy 1 warns of a cast that overflows, where NumPy 2 raises the error that widens the type.
pytestmark = pytest.mark.filterwarnings("error", "ignore:NumPy will stop allowing")

DAYS = pd.to_datetime(["2020-01-01", "2020-01-02"] * 20)
LENGTHS = np.linspace(0.1, 9, 40)
KINDS = {
    "object": pd.Series(["a", "b"] * 20, dtype=object),
    "inferred": pd.Series(["a", "b"] * 20),
    "string": pd.Series(["a", "b"] * 20, dtype="string"),
    "mixed": pd.Series(["a", 2] * 20),
    "category": pd.Series(["b", "a"] * 20, dtype=pd.CategoricalDtype(["b", "c", "a"], True)),
    "integer category": pd.Series([5, 3] * 20, dtype="category"),
    "bins": pd.Series(pd.cut(LENGTHS, 3)),
    "bool": pd.Series([True, False] * 20),
    "boolean": pd.Series([True, False] * 20, dtype="boolean"),
}
NUMBERS = {name: pd.Series([1, 2] * 20, dtype=name) for name in ["Int64", "uint8", "float32"]}
DATES = {
    "dates": pd.Series(DAYS),
    "zoned dates": pd.Series(DAYS.tz_localize("UTC")),
    "durations": pd.Series(DAYS - DAYS[0]),
}


def pets(**columns):
    return pd.DataFrame({"pet": ["cat", "dog"] * 20, "length": LENGTHS, **columns})


@pytest.mark.parametrize("kind", KINDS | NUMBERS | DATES)
def test_categorical_columns_round_trip(kind):
    frame = pets(x=(KINDS | NUMBERS | DATES)[kind]).set_axis(np.arange(40)[::-1] * 3)
    model = LatentClassModel(categorical_features="from_dtype" if kind in KINDS else ["pet", "x"])
    drawn = pickle.loads(pickle.dumps(model.fit(frame))).sample(40, 0)
    assert model.is_categorical_.tolist() == [True, False, True]
    pd.testing.assert_series_equal(drawn.dtypes, frame.dtypes)
    assert set(frame["x"]) <= set(drawn["x"]) <= set(model.categories_[1])
    assert np.isfinite(model.score(drawn))


@pytest.mark.parametrize("kind", [*NUMBERS, "bool", "boolean"])
def test_real_columns_come_back_as_the_nearest_values_of_their_type(kind):
    frame = pets(x=(KINDS | NUMBERS)[kind])
    drawn = LatentClassModel(categorical_features=["pet"]).fit(frame).sample(2000, 0)
    pd.testing.assert_series_equal(drawn.dtypes, frame.dtypes)
    assert drawn["x"].mean() == pytest.approx(frame["x"].mean(), abs=0.06)


def test_types_widen_where_they_cannot_hold_the_draws():
    frame = pets(x=NUMBERS["uint8"], y=KINDS["integer category"], z=KINDS["integer category"])
    categories = {"x": [1, 2, 300], "y": [3, 5, "other"]}
    model = LatentClassModel(categorical_features=["pet", "x", "y"], categories=categories)
    model.set_params(numeric="gaussian").fit(frame).probabilities_[1:] = [[[0, 0, 1]]] * 2
    drawn = model.sample(3, 0)
    assert drawn[["x", "y"]].to_numpy().tolist() == [[300, "other"]] * 3
    assert drawn["z"].dtype == float


def test_lists_and_arrays_are_read_as_frames_are():
    frame = pets()
    expected = LatentClassModel().fit(frame).score_samples(frame)
    for X in [frame.to_numpy().tolist(), frame.to_numpy(), frame.set_axis([7, 3], axis=1)]:
        assert_allclose(LatentClassModel().fit(X).score_samples(X), expected)
    text = frame.to_numpy().astype(str)
    model = LatentClassModel(categorical_features=[True, False]).fit(text)
    assert_allclose(model.score_samples(text), expected)
    assert [type(cell) for cell in model.sample(1, 0)[0]] == [str, float]


def test_odd_column_names_come_back_and_are_named():
    frame = pets().set_axis([7, 3], axis=1)
    model = LatentClassModel().fit(frame)
    assert model.sample().columns.tolist() == [7, 3]
    with pytest.warns(UserWarning, match="Column 7 holds 'eel'"):
        model.score(frame.replace("cat", "eel"))
    with pytest.raises(ValueError, match=r"'x'.*(several|times)"):
        LatentClassModel(categorical_features=["x"]).fit(pets().set_axis(["x", "x"], axis=1))


def test_an_integer_and_its_float_are_one_label_and_long_ones_keep_their_digits():
    model = LatentClassModel(categorical_features=[0]).fit([[1], [1.0], [2]])
    assert model.categories_[0].tolist() == [1, 2]
    assert model.score(np.array([[2.0]])) == model.score([[2]])
    model.fit([[2**60 + 1, 0.5], [2**60 + 2, 1.5]])
    assert set(model.sample(30, 0)[:, 0].tolist()) == {2**60 + 1, 2**60 + 2}


@given(st.lists(st.sampled_from(["a", "bb", 3, 4.5, b"z"]), min_size=1, max_size=25))
def test_each_label_scores_its_smoothed_frequency(cells):
    model = LatentClassModel(categorical_features=[0]).fit([[cell] for cell in cells])
    labels = model.categories_[0].tolist()
    counts = np.array([cells.count(label) for label in labels])
    assert counts.sum() == len(cells)
    shares = (counts + (counts + 0.5) / (counts + 0.5).sum()) / (len(cells) + 1)
    scores = model.score_samples([[label] for label in labels])
    assert_allclose(np.exp(scores), shares * (1 - 1 / (len(cells) + 2)))


@pytest.mark.parametrize(
    ("categories", "expected"),
    [
        ("auto", ["ab", "bc"]),
        ("shared", ["abc", "abc"]),
        (list("dcba"), ["dcba", "dcba"]),
        ([list("ba"), None], ["ba", "bc"]),
        ({1: np.array(list("cxb"))}, ["ab", "cxb"]),
    ],
)
def test_the_forms_of_categories(categories, expected):
    model = LatentClassModel(categories=categories).fit([list("bb"), list("ac")])
    assert ["".join(labels) for labels in model.categories_] == expected


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"categories": {"pet": ["cat"]}}, "outside the stated .*'pet' holds 'dog' in 20 of 40"),
        ({"categories": ["cat", "Dog"]}, "'pet' .*'dog' differs from 'Dog' only by case"),
        ({"categories": ["cat", "dog", "cat"]}, "'pet' twice"),
        ({"categories": {"length": [1]}}, "'length', which is real"),
        ({"categories": {"pet": "cat"}}, "'pet' a list"),
        ({"categories": [["a"]] * 3}, "3 lists, but X has 1"),
        ({"categories": "all"}, "categories must be"),
        ({"categorical_features": "pet"}, "categorical_features must be"),
        ({"categorical_features": ["age"]}, "names the column 'age'"),
        ({"categorical_features": [True]}, "mask of 1 columns"),
        ({"categorical_features": None}, "'pet' is modelled as real, but holds 'cat'"),
        ({"categorical_features": [0, 1]}, "'length' .* holds real numbers"),
    ],
)
def test_bad_arguments_name_their_column_and_cause(params, cause):
    with pytest.raises(ValueError, match=cause):
        LatentClassModel(**params).fit(pets())


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"id{k}" for k in range(40)], "identifiers"),
        (LENGTHS.astype(str), "numbers, such as .* As text"),
        ([1] * 39 + [np.inf], "infinity .* row 39"),
        (pd.Series([1] * 39 + [10**400], dtype=object), "infinity .* row 39"),
    ],
)
def test_bad_cells_name_their_column_cause_and_row(cells, cause):
    with pytest.raises(ValueError, match=f"Column 'x' .*{cause}"):
        LatentClassModel().fit(pets(x=cells), sample_weight=np.arange(40) > 0)


@pytest.mark.parametrize("kind", DATES)
def test_dates_are_never_gaussian(kind):
    with pytest.raises(ValueError, match="Column 'x' holds dates or durations"):
        LatentClassModel(numeric="gaussian").fit(pets(x=DATES[kind]))


def test_numpy_dates_can_be_labels():
    X = DAYS.to_numpy().astype("M8[ns]")[:, None]
    drawn = LatentClassModel(categorical_features=[0]).fit(X).sample(20, 0)
    assert set(drawn[:, 0]) == set(X[:, 0])


def test_whole_sequences_are_told_how_to_split():
    with pytest.raises(ValueError, match="Split aligned sequences"):
        LatentClassModel().fit(["ACD", "ACE"])


def test_identifiers_warn_if_declared_and_pass_if_stated():
    names = [f"id{k}" for k in range(40)]
    with pytest.warns(UserWarning, match="'x' looks like a column of identifiers"):
        LatentClassModel().fit(pets(x=pd.Categorical(names)))
    LatentClassModel(categories={"x": names}).fit(pets(x=names))


@pytest.mark.parametrize(
    ("known", "twin", "cause"),
    [("a", "A", "case"), ("a", " a", "spaces"), (1, "1", "type"), (True, "True", "type")],
)
def test_twins_are_named_in_training_and_in_scoring(known, twin, cause):
    for dtype in (object, "category"):
        with pytest.warns(UserWarning, match=f"'x' holds both .* only by {cause}"):
            LatentClassModel().fit(pets(x=pd.Series([known, twin] * 20, dtype=dtype)))
    model = LatentClassModel().fit(pets(x=[known, "z"] * 20))
    with pytest.warns(UserWarning, match=f"'x' holds .* only by {cause}"):
        model.score(pets(x=[twin, "z"] * 20))


def test_long_codes_are_no_twins():
    model = LatentClassModel().fit([[str(10**20)], [str(10**20 + 1)]])
    assert len(model.categories_[0]) == 2


def test_labels_that_gained_a_full_stop_draw_a_clear_warning():
    model = LatentClassModel().fit(pets(income=[" <=50K", " >50K"] * 20))
    with pytest.warns(UserWarning, match="'income' .* is close to the known .* in 40 of 40 rows"):
        model.score(pets(income=[" <=50K.", " >50K."] * 20))


@pytest.mark.parametrize("categories", ["auto", "shared"])
def test_unseen_labels_do_not_break_cross_validation(categories):
    frame = pets(x=["a"] * 39 + ["b"])
    model = LatentClassModel(categories=categories)
    with pytest.warns(UserWarning, match="'x' holds 'b'"):
        scores = cross_val_score(model, frame, cv=4, error_score="raise")
    assert np.isfinite(scores).all()


def test_rows_without_weight_leave_no_label_and_no_complaint():
    frame = pets(x=["a"] * 37 + ["A", None, "b"])
    model = LatentClassModel().fit(frame, sample_weight=np.arange(40) < 37)
    assert model.categories_[1].tolist() == ["a"]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_failed_call_leaves_the_model_as_it_was(method):
    model = LatentClassModel().fit(pets())
    before = model.score_samples(pets())
    with pytest.raises(ValueError, match="'length' holds infinity"):
        getattr(model, method)(pets().assign(pet="eel", length=np.inf))
    assert model.categories_[0].tolist() == ["cat", "dog"]
    assert_array_equal(model.score_samples(pets()), before)
