"""How the predictors scale columns that hold stray codes, and columns that only look so."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skdbn import DBNClassifier, DBNRegressor
from skdbn.dbn import _inputs
from skdbn.dbn._inputs import unit_range


def column(counts):
    return np.repeat(list(counts), list(counts.values()))[:, None].astype(float)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({0: 60, 1: 40, 999: 1}, [0, 1 / 4, 1]),
        ({-999: 1, 0: 60, 1: 40}, [0, 4 / 5, 1]),
        ({0: 60, 1: 40, 999: 30}, [0, 1 / 5, 1]),
        ({0: 200, 1: 4, 99: 1}, [0, 1 / 4, 1]),
        ({1: 30, 2: 30, 3: 30, 997: 1, 998: 1, 999: 1}, [0, 1 / 5, 2 / 5, 1, 1, 1]),
        ({-999: 1, 0: 60, 1: 40, 99: 1, 999: 1}, [0, 4 / 8, 5 / 8, 1, 1]),
    ],
)
def test_stray_codes_leave_the_other_values_apart(counts, expected):
    values = np.array(list(counts))[:, None]
    assert_allclose(unit_range(column(counts))(values)[:, 0], expected)


@pytest.mark.parametrize(
    "counts",
    [
        {0: 500, 1: 1},
        {0: 500, 2: 1, 255: 1},
        {0: 500, 1: 5, 255: 20},
        {0: 500, 1: 50, 10: 5},
        {0: 50, 1: 30, 100: 10, 200: 10},
        {0.3: 50, 0.1 + 0.2: 30, 1: 10},
    ],
)
def test_rare_flags_dark_pixels_and_skewed_columns_keep_their_range(counts):
    X = column(counts)
    assert_allclose(unit_range(X)(X), (X - X.min()) / np.ptp(X), atol=1e-12)


def test_a_stray_code_or_a_rare_flag_that_the_sampled_rows_miss(monkeypatch):
    monkeypatch.setattr(_inputs, "BLOCK_ELEMENTS", 50)
    X = np.column_stack([np.arange(1000) % 3 == 0, np.zeros(1000)])
    X[1] = 999, 1
    assert_allclose(unit_range(sparse.csr_array(X))(X[:3]), [[1 / 4, 0], [1, 1], [0, 0]])


@pytest.mark.parametrize("kind", [DBNClassifier, DBNRegressor])
def test_a_graded_column_predicts_in_spite_of_stray_codes(kind):
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[:, 0] = y = np.arange(400) % 3
    X[:3, 0] = -97, -98, -99
    model = kind((20,), pretrain_iter=2, max_iter=80, batch_size=20, random_state=0)
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95
