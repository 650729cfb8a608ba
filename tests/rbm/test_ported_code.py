"""Code written for scikit-learn's BernoulliRBM, with only the import changed."""

import numpy as np
import pytest
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skdbn import BernoulliRBM

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

X, Y = load_digits(return_X_y=True)
X = X / 16
RULE = {"optimizer": "sgd", "momentum": 0, "batch_size": 10}


def accuracy(rbm):
    pipeline = make_pipeline(rbm, LogisticRegression(C=100, solver="newton-cg"))
    return pipeline.fit(X[::2], Y[::2]).score(X[1::2], Y[1::2])


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.1])
def test_features_are_as_good_as_scikit_learns(rate):
    theirs, ours = (
        np.mean([accuracy(kind(64, learning_rate=rate, n_iter=40, random_state=s)) for s in (0, 1)])
        for kind in (neural_network.BernoulliRBM, BernoulliRBM)
    )
    assert ours > theirs - 0.015


def test_a_ported_call_is_the_documented_rule_for_ten_epochs():
    ported = BernoulliRBM(8, learning_rate=0.1, random_state=0).fit(X[:100])
    spelled_out = BernoulliRBM(8, learning_rate=0.1, n_iter=10, random_state=0, **RULE).fit(X[:100])
    np.testing.assert_array_equal(ported.components_, spelled_out.components_)


@pytest.mark.parametrize(
    "params", [{"learning_rate": 0.02}, {"learning_rate": 0.03, "momentum": 0}]
)
def test_a_low_rate_or_an_argument_of_our_own_means_adam(params):
    auto, adam = (
        BernoulliRBM(4, n_iter=2, optimizer=name, random_state=0, **params).fit(X[:100])
        for name in ("auto", "adam")
    )
    np.testing.assert_array_equal(auto.components_, adam.components_)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_h_samples_are_the_chains_hidden_states(method):
    params = {"learning_rate": 0.1, "batch_size": 500, "random_state": 0}
    theirs = neural_network.BernoulliRBM(6, **params).fit(X[:1500])
    ours = BernoulliRBM.from_parameters(
        np.ones((6, 64)) / 100, -np.ones(64), np.arange(6) - 3, **params
    )
    states = getattr(ours, method)(X[:1500]).h_samples_
    assert states.shape == theirs.h_samples_.shape and set(states.ravel()) == {0, 1}
    expected = ours.transform(ours.sample(5000, random_state=0)).mean(axis=0)
    assert np.abs(states.mean(axis=0) - expected).max() < 4.5 * np.sqrt(0.25 / 500)
    np.testing.assert_array_equal(BernoulliRBM.from_sklearn(theirs).h_samples_, theirs.h_samples_)


def test_gibbs_takes_one_row():
    rbm = BernoulliRBM(4, n_iter=1, random_state=0).fit(X)
    np.testing.assert_array_equal(rbm.gibbs(X[0], 1, 0), rbm.gibbs(X[:1], 1, 0)[0], strict=True)
