"""A weight of k is k copies of a row, in the Boltzmann machines."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, KFold

from skdbn import BernoulliRBM, DeepBeliefNet, compare_models, log_likelihood
from tests import oracles
from tests.estimators import DENSITIES, fresh, rows_for

MACHINES = [name for name, model in DENSITIES.items() if hasattr(model, "log_partition")]
PATTERNS = oracles.all_states(2)
SHARES = np.array([0.5, 0.05, 0.15, 0.3])


@pytest.mark.filterwarnings("ignore:A variance floor")
@pytest.mark.parametrize("name", MACHINES)
def test_counts_give_the_fit_and_the_estimate_of_repeated_rows(name):
    rng = np.random.default_rng(0)
    X = rows_for(name, rng)
    counts = rng.integers(4, size=len(X))
    repeated = X.repeat(counts, axis=0)
    model = fresh(name).fit(X, sample_weight=counts)
    expected = fresh(name).fit(repeated).score(repeated)
    assert model.score(repeated) == pytest.approx(expected, abs=0.02)
    weighted = log_likelihood(model, X, sample_weight=counts)
    written_out = log_likelihood(model, repeated)
    for field in ("mean", "mc_error", "sampling_error", "lower_bound"):
        assert getattr(weighted, field) == pytest.approx(getattr(written_out, field))


@pytest.mark.parametrize("scale", [1e-6, 1, 40.5, 1e12])
def test_weights_of_any_scale_set_the_probabilities(scale):
    X = PATTERNS.repeat(250, axis=0)
    weight = scale * SHARES.repeat(250)
    model = BernoulliRBM(4, n_iter=250 if scale < 2 else 3, learning_rate=0.02, random_state=0)
    model.set_params(n_iter=25 if scale == 40.5 else model.n_iter).fit(X, sample_weight=weight)
    np.testing.assert_allclose(np.exp(model.score_samples(PATTERNS)), SHARES, atol=0.03)


def test_a_table_of_counts_loses_no_row_to_early_stopping():
    model = BernoulliRBM(4, random_state=0).fit(PATTERNS, sample_weight=1000 * SHARES)
    np.testing.assert_allclose(np.exp(model.score_samples(PATTERNS)), SHARES, atol=0.02)


@pytest.mark.parametrize("method", ["partial_fit", "fine_tune", "add_layer"])
def test_further_training_takes_weights(method):
    X = rows_for("BernoulliRBM", np.random.default_rng(0))
    counts = np.arange(len(X)) % 3
    models = [BernoulliRBM(3) if method == "partial_fit" else DeepBeliefNet((3, 2)) for _ in "ab"]
    first, second = (m.set_params(n_iter=2, random_state=0).fit(X) for m in models)
    arguments = [2] * (method == "add_layer")
    getattr(first, method)(*arguments, X, sample_weight=counts)
    getattr(second, method)(*arguments, X.repeat(counts, axis=0))
    np.testing.assert_array_equal(first.transform(X), second.transform(X))


def test_weights_reach_the_fit_and_the_score_of_searches_and_comparisons():
    X = np.tile(PATTERNS, (100, 1))
    weight = np.tile(8 * SHARES, 100)
    model = BernoulliRBM(4, n_iter=150, random_state=0)
    compared = compare_models({"rbm": model}, X, cv=KFold(2), sample_weight=weight)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(model, {"n_components": [4]}, cv=2, refit=False)
        search.fit(X, sample_weight=weight)
    assert search.best_score_ == pytest.approx(SHARES @ np.log(SHARES), abs=0.03)
    assert compared["rbm"].mean == pytest.approx(search.best_score_)
