"""Rows of any container reach a model as the same batch, and come back as they were."""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

from skdbn import (
    BernoulliRBM,
    DeepBeliefNet,
    DeepBoltzmannMachine,
    DensityImputer,
    LatentClassModel,
    MixedRBM,
)
from skdbn._data.schema import BitSchema, Schema
from skdbn._data.table_schema import ColumnArguments, TableSchema, schema_type
from skdbn._runtime.records import Record

pytestmark = pytest.mark.filterwarnings("error")

FRAME = pd.DataFrame(
    {
        "kind": pd.Categorical(["cat", "dog", None, "dog"] * 15),
        "mass": np.where(np.arange(60) % 7, np.linspace(1, 9, 60), np.nan),
        "name": ["a", "b", "b"] * 20,
    }
)


def learned(X, sample_weight=None):
    owner = MixedRBM()
    return owner, *TableSchema.learn(owner, X, sample_weight, ColumnArguments.of(owner))


@pytest.fixture(params=["polars", "pyarrow"])
def other_frame(request):
    pyarrow = pytest.importorskip("pyarrow")
    library = pytest.importorskip(request.param)
    return library.table(FRAME) if library is pyarrow else library.from_pandas(FRAME)


def test_a_table_becomes_codes_and_comes_back():
    owner, schema, batch = learned(FRAME)
    assert_array_equal(batch.values[:4, [0, 2]], [[0, 0], [1, 1], [np.nan, 1], [1, 0]])
    assert schema.n_values.tolist() == [2, np.inf, 3]  # undeclared labels have a rare state
    whole = FRAME.dropna().reset_index(drop=True)
    saved = Record.from_plain(schema.to_plain())
    pd.testing.assert_frame_equal(saved.decode(saved.encode(owner, whole).values), whole)


def test_training_leaves_out_rows_that_say_nothing_and_scoring_does_not():
    X = FRAME[["kind", "mass"]]
    owner, schema, batch = learned(X, np.full(60, 2))
    n_informative = len(X.dropna(how="all"))
    assert len(batch.values) == n_informative < 60
    assert batch.n_rows == 2 * n_informative
    assert len(schema.encode(owner, X).values) == 60


def test_new_labels_take_the_next_codes_and_leave_the_old_schema():
    owner, schema, _ = learned(FRAME)
    wider, batch = schema.extend(owner, FRAME[:2].assign(name="0"), None, ColumnArguments.of(owner))
    assert batch.values[:, 2].tolist() == [2, 2]
    assert wider.categories[1].tolist() == ["a", "b", "0"]
    assert schema.categories[1].tolist() == ["a", "b"]


@pytest.mark.parametrize("X", [np.eye(3, dtype=bool), sparse.csr_matrix(np.eye(3))])
def test_numbers_are_neither_copied_nor_made_dense(X):
    _, batch = BitSchema.learn(BernoulliRBM(), X, None)
    assert batch.values is X


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        ([[0, 1], [1, np.nan]], BitSchema),
        ([[True, None], [False, True]], BitSchema),
        (sparse.csr_matrix([[0, 2.0]]), BitSchema),
        (sparse.csr_matrix([[0, 2.0, 3.0]]), Schema),
        (sparse.csr_matrix([[0, -1.0, 1.0]]), Schema),
        ([[0.5, "a"]], TableSchema),
        (FRAME, TableSchema),
    ],
)
def test_the_cells_choose_the_schema(X, expected):
    assert schema_type(DeepBeliefNet(), X) is expected


def test_a_null_among_categories_is_a_gap_in_every_library(other_frame):
    assert_array_equal(learned(other_frame)[2].values, learned(FRAME)[2].values)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "model",
    [
        LatentClassModel(2, random_state=0),
        DeepBeliefNet((3, 2), n_iter=1, random_state=0),
        DeepBoltzmannMachine((3, 2), n_iter=1, random_state=0),
        DensityImputer(LatentClassModel(2), random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_frames_of_other_libraries_are_filled_as_their_cells_are(model, other_frame):
    weight = np.arange(60) % 5
    method = "impute" if hasattr(model, "impute") else "transform"
    ours, theirs = (
        getattr(clone(model).fit(X, sample_weight=weight), method)(X)
        for X in (other_frame, FRAME.to_numpy(object))
    )
    if method == "impute":
        assert type(ours) is type(other_frame)
        ours = np.array(nw.from_native(ours).rows(), object)
    assert ours.tolist() == theirs.tolist()
