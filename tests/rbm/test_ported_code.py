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


def test_so_are_those_of_a_stack():
    def stacked_accuracy(kind):
        layers = [kind(n, learning_rate=0.1, n_iter=40, random_state=0) for n in (80, 50)]
        return accuracy(make_pipeline(*layers))

    assert stacked_accuracy(BernoulliRBM) > stacked_accuracy(neural_network.BernoulliRBM) - 0.02


def test_the_plain_rule_gives_them_too():
    theirs = accuracy(neural_network.BernoulliRBM(64, n_iter=20, random_state=0))
    ours = accuracy(BernoulliRBM(64, learning_rate=0.1, n_iter=20, random_state=0, **RULE))
    assert ours > theirs - 0.015


@pytest.mark.parametrize(
    ("name", "value", "others"),
    [
        ("learning_rate", 0.01, {}),
        ("learning_rate", 0.02, {}),
        ("learning_rate", 0.02, {"n_iter": "auto"}),
        ("momentum", 0, {"optimizer": "sgd", "learning_rate": 0.1}),
    ],
)
def test_a_small_change_of_an_argument_changes_the_fit_little(name, value, others):
    bits = X[:200, 16:32] > 0.4
    model = BernoulliRBM(6, n_iter=10, random_state=0).set_params(**others)
    at, above = (
        model.set_params(**{name: value + step}).fit(bits).score(bits) for step in (0, 1e-6)
    )
    assert above == pytest.approx(at, abs=0.3)


def test_spelling_out_a_default_changes_nothing():
    plain, spelled_out = (
        BernoulliRBM(4, learning_rate=0.1, n_iter=2, random_state=0, **params).fit(X[:100])
        for params in ({}, {"momentum": 0.3, "n_gibbs_steps": 3, "batch_size": 100})
    )
    np.testing.assert_array_equal(plain.components_, spelled_out.components_)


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
