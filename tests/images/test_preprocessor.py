import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdbn.images import PatchPreprocessor


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return np.exp(5 + 0.3 * rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4)))


@parametrize_with_checks([PatchPreprocessor(), PatchPreprocessor(log=False, remove_dc=False)])
@pytest.mark.filterwarnings("ignore:A variance floor")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("remove_dc", [True, False])
def test_output_is_white(X, remove_dc):
    Z = PatchPreprocessor(remove_dc=remove_dc).fit_transform(X)
    assert_allclose(Z.mean(axis=0), 0, atol=1e-10)
    assert_allclose(Z.T @ Z / len(Z), np.eye(4 - remove_dc), atol=1e-10)


def test_removing_dc_removes_the_exposure_and_nothing_else(X):
    model = PatchPreprocessor().fit(X)
    assert_allclose(model.transform(7 * X), model.transform(X), atol=1e-10)
    ratio = model.inverse_transform(model.transform(X)) / X
    assert_allclose(ratio, np.broadcast_to(ratio[:, :1], X.shape))


@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("log", [True, False])
@pytest.mark.parametrize("zeros_in_training", [True, False])
def test_inverse_is_exact_even_at_zero(X, log, whiten, zeros_in_training):
    dark = X * (np.arange(X.size).reshape(X.shape) % 50 > 0)
    model = PatchPreprocessor(log=log, remove_dc=False, whiten=whiten)
    model.fit(dark if zeros_in_training else X)
    assert_allclose(model.inverse_transform(model.transform(dark)), dark, atol=1e-8)


def test_flat_directions_are_reported(X):
    with pytest.warns(UserWarning, match="do not vary in 1 of"):
        Z = PatchPreprocessor().fit_transform(np.c_[X, X[:, 0]])
    assert np.abs(Z).max() < 10


def test_bad_input_is_explained(X):
    with pytest.raises(ValueError, match="log=False"):
        PatchPreprocessor().fit(-X)
    with pytest.raises(ValueError, match="transform gives 3"):
        PatchPreprocessor().fit(X).inverse_transform(X)


def test_pickle_names_no_private_module(X):
    assert b"_preprocessor" not in pickle.dumps(PatchPreprocessor().fit(X))


def test_weights_are_copies(X):
    counts = np.arange(len(X)) % 4
    X[0] = -1  # has no weight, so neither the check nor the knee sees it
    model = PatchPreprocessor().fit(X, sample_weight=counts)
    copies = X.repeat(counts, axis=0)
    assert model.log_knee_ == copies.min() / 2
    assert_allclose(model.mean_, np.log(copies).mean(axis=0))
    assert_allclose(np.cov(model.transform(copies).T, bias=True), np.eye(3), atol=1e-10)
