import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from skdbn import MoB
from skdbn._estimator.wrappers import is_discrete

MEANS = np.array([[0.9, 0.9, 0.8, 0.1, 0.1, 0.5], [0.1, 0.2, 0.1, 0.9, 0.8, 0.5]])
STATES = np.array(list(itertools.product([0, 1], repeat=6)))


@pytest.fixture(scope="module")
def X():
    return np.random.default_rng(0).random((4000, 6)) < np.repeat(MEANS, [3000, 1000], axis=0)


@pytest.fixture(scope="module")
def model(X):
    return MoB(2, random_state=0).fit(X)


def test_generator_is_recovered(model):
    order = np.argsort(-model.weights_)
    assert_allclose(model.weights_[order], [0.75, 0.25], atol=0.02)
    assert_allclose(model.means_[order], MEANS, atol=4 * np.sqrt(0.25 / 1000))
    assert_array_equal(model.predict(MEANS > 0.5), order)
    assert is_discrete(model)


def test_probabilities_match_the_formula_and_the_samples(model):
    each = np.where(STATES[:, None], model.means_, 1 - model.means_).prod(axis=2)
    probabilities = np.exp(model.score_samples(STATES))
    assert_allclose(probabilities, each @ model.weights_)
    assert probabilities.sum() == pytest.approx(1)
    codes = model.sample(50_000, 0).astype(int) @ 2 ** np.arange(5, -1, -1)
    expected = 50_000 * probabilities
    assert np.max(np.abs(np.bincount(codes, minlength=64) - expected) / np.sqrt(expected)) < 4.5


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_rows_give_the_same_model(X, model, kind):
    fitted = MoB(2, random_state=0).fit(kind(X))
    assert_allclose(fitted.score_samples(kind(STATES)), model.score_samples(STATES), atol=1e-3)


def test_wide_sparse_rows_stay_sparse():
    n_rows, width = 2000, 200_000
    columns = np.random.default_rng(0).integers(width, size=n_rows)
    X = sparse.csr_array((np.ones(n_rows), columns, np.arange(n_rows + 1)), (n_rows, width))
    tracemalloc.start()
    score = MoB(2, max_iter=3, tol=0, random_state=0).fit(X).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_rows * width / 4
    assert -12 < score < 0


def test_values_beyond_the_bits_are_clipped_with_a_warning(X, model):
    coded = np.where(X, 1 + np.arange(X.shape[1]), -1)
    with pytest.warns(DataConversionWarning, match="clipped"):
        fitted = MoB(2, random_state=0).fit(coded)
    with pytest.warns(DataConversionWarning, match="clipped and rounded"):
        assert fitted.score(coded) == model.score(X)


def test_probabilities_train_as_they_are_and_score_rounded():
    model = MoB().fit(np.tile([0.2, 0.7], (5000, 1)))
    assert_allclose(model.means_, [[0.2, 0.7]], atol=1e-4)
    with pytest.warns(DataConversionWarning, match="rounded"):
        assert model.score([[0.2, 0.7]]) == model.score([[0, 1]])


@pytest.mark.filterwarnings("error")
def test_unseen_rows_score_finitely_with_more_components_than_rows():
    model = MoB(5, random_state=0).fit([[1, 1, 1, 0, 0, 0]] * 3)
    scores = model.score_samples(STATES)
    assert np.exp(scores).sum() == pytest.approx(1)
    assert -30 < scores.min() < -10
