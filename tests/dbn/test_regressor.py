import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdbn import DBNRegressor, DeepBeliefNet, MixedRBM
from skdbn.dbn._tasks import Values
from tests.test_sklearn_compatibility import expected_failures

X, Y = make_friedman1(1500, 6, noise=0.5, random_state=0)
QUICK = DBNRegressor((12,), pretrain_iter=2, max_iter=20, random_state=0)


@parametrize_with_checks(
    [DBNRegressor((30,), pretrain_iter=5, max_iter=100)], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_slopes_agree_with_finite_differences():
    outputs, targets, direction = np.random.default_rng(0).normal(size=(3, 5, 2))
    below, above = (Values().loss(outputs + step * direction, targets) for step in (-1e-6, 1e-6))
    assert Values().loss(outputs, targets) == pytest.approx((below + above) / 2)
    assert np.sum(outputs * direction) == pytest.approx((below - above) / 2e-6)


@pytest.mark.filterwarnings("error")
def test_the_default_comes_near_the_noise():
    model = DBNRegressor(random_state=0).fit(X[:1000], Y[:1000])
    assert np.std(model.predict(X[1000:]) - Y[1000:]) < 1.5 * 0.5
    assert model.learning_curve_["validation_squared_error"].min() < 0.05


@pytest.mark.parametrize("scale", [1e-200, 3.0, 1e200])
def test_the_units_of_each_target_do_not_matter(scale):
    targets = np.column_stack([Y, X[:, 0]])
    plain = clone(QUICK).fit(X, targets).predict(X)
    scaled = clone(QUICK).fit(X, (targets + 7) * [scale, 1]).predict(X)
    assert_allclose(scaled / [scale, 1] - 7, plain, atol=1e-3)


@pytest.mark.parametrize("written", [list, pd.Series, lambda y: y.astype(object), pd.DataFrame])
def test_predictions_have_the_shape_of_the_targets(written):
    predictions = clone(QUICK).fit(X, written(Y)).predict(X)
    assert predictions.shape == np.shape(written(Y))
    assert_array_equal(predictions.ravel(), clone(QUICK).fit(X, Y).predict(X))


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_a_constant_target_is_predicted_exactly(value):
    model = clone(QUICK).fit(X, np.column_stack([Y, np.full(len(Y), value)]))
    assert_array_equal(model.predict(X)[:, 1], value)


def test_the_attributes_are_the_network():
    model = clone(QUICK).fit(X, Y)
    inputs = np.clip((X - model.input_offset_) * model.input_gain_, 0, 1)
    outputs = expit(inputs @ model.coefs_[0] + model.intercepts_[0]) @ model.coefs_[1]
    expected = model.target_offset_ + model.target_scale_ * (outputs + model.intercepts_[1])
    assert_allclose(model.predict(X), expected[:, 0])


def test_a_fitted_net_survives_cloning_and_is_not_changed():
    net = DeepBeliefNet((8,), n_iter=3, random_state=0).fit(X)
    before = net.transform(X)
    assert clone(DBNRegressor(net, max_iter=40, random_state=0)).fit(X, Y).score(X, Y) > 0.6
    assert_array_equal(net.transform(X), before)


@pytest.mark.parametrize(
    ("params", "targets", "message"),
    [
        ({}, np.where(Y > 20, np.inf, Y), "infinity"),
        ({}, np.where(Y > 20, "high", "low"), "DBNClassifier"),
        ({}, Y.astype(int).astype("timedelta64[D]"), "such as days"),
        ({}, Y[1:], "inconsistent"),
        ({"layers": [MixedRBM(3)]}, Y, "first layer of a DBNRegressor"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(params, targets, message):
    model = clone(QUICK).fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, targets)
    assert_array_equal(model.predict(X), before)


def test_a_target_follows_a_skewed_feature_into_its_tail_but_not_a_wild_value():
    x = np.exp(1.5 * np.random.default_rng(0).normal(size=(1000, 1)))
    model = DBNRegressor((20,), pretrain_iter=5, validation_fraction=0, random_state=0)
    assert model.fit(np.r_[x, [[-1e12]]], np.append(x, 0)).score(x, x[:, 0]) > 0.95
    assert model.predict([[2 * x.max()]]) == model.predict([[3 * x.max()]])


def test_a_rate_far_too_high_warns_before_the_units_saturate():
    with pytest.warns(ConvergenceWarning, match="worse than a constant. Lower learning_rate"):
        clone(QUICK).set_params(learning_rate=30, max_iter=2).fit(X[:200], Y[:200])


@pytest.mark.parametrize("seed", range(3))
def test_a_few_noisy_rows_are_not_learned_by_heart(seed):
    """The true line has an R^2 of 0.5."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(2040, 4))
    targets = rows[:, 0] + rng.normal(size=len(rows))
    model = DBNRegressor(random_state=0).fit(rows[:40], targets[:40])
    assert model.score(rows[40:], targets[40:]) > 0.25
