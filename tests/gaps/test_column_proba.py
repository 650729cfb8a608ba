"""`column_proba` is the normalised score of each value."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.preprocessing import StandardScaler

import skdbn
from tests.estimators import BINARY_MODELS, LABEL_MODELS, fresh, rows_for

rng = np.random.default_rng(0)
SIZE = rng.integers(3, size=200)
FRAME = pd.DataFrame(
    {
        "mass": SIZE + rng.normal(size=200),
        "size": pd.Categorical.from_codes(SIZE, ["small", "medium", "large"]),
        "legs": 2 * rng.binomial(3, (1 + SIZE) / 4),
        "code": np.array(["s", "m", "l"])[SIZE],
    },
    index=range(7, 207),
)
TABLE_MODELS = [
    skdbn.MixedRBM(4, n_iter=20, random_state=0),
    skdbn.LatentClassModel(3, random_state=0),
    skdbn.AutoregressiveNet((4,), n_orders=2, n_iter=20, random_state=0),
    skdbn.TransformedDensity(StandardScaler(), skdbn.LatentClassModel(3, random_state=0)),
]


@pytest.mark.parametrize("name", [*BINARY_MODELS, *LABEL_MODELS])
def test_bits_and_labels_beside_other_gaps(name):
    X = rows_for(name, np.random.default_rng(0))
    model = fresh(name).fit(X)
    rows = X[:12].copy()
    rows[::2, 0] = rows[::3, 2] = np.nan
    scores = [model.score_samples(np.where([0, 0, 1, 0], x, rows)) for x in np.unique(X[:, 2])]
    assert_allclose(model.column_proba(rows, 2), softmax(scores, axis=0).T, atol=1e-6)


@pytest.mark.parametrize("model", TABLE_MODELS, ids=lambda model: type(model).__name__)
def test_a_frame_gets_a_column_for_each_sorted_value(model):
    model.fit(FRAME)
    rows = FRAME[:10].assign(code=FRAME["code"][:5])
    asked = {"size": ["large", "medium", "small"], "legs": [0, 2, 4, 6]}
    for name, values in list(asked.items())[: 1 if hasattr(model, "transformer") else 2]:
        chances = model.column_proba(rows, name)
        assert chances.index.equals(rows.index) and chances.columns.tolist() == values
        scores = [model.score_samples(rows.assign(**{name: value})) for value in values]
        assert_allclose(chances, softmax(scores, axis=0).T, atol=1e-6)
    with pytest.raises(ValueError, match="not discrete"):
        model.column_proba(rows, "mass")
    with pytest.raises(ValueError, match="names the column 'weight'"):
        model.column_proba(rows, "weight")


def test_polars_gets_its_own_kind_of_frame():
    model = skdbn.LatentClassModel(3, random_state=0).fit(FRAME)
    chances = model.column_proba(pl.from_pandas(FRAME), "code")
    assert chances.columns == ["l", "m", "s"]
    assert_allclose(chances.to_numpy(), model.column_proba(FRAME, 3))
