import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdbn import ConditionalRBM, LikelihoodWarning, MoB, compare_models, log_likelihood
from skdbn._inference import conditional
from skdbn._inference.estimate import Effort, Size
from tests.conditional_oracles import conditional_log_p
from tests.oracles import all_states, assert_frequencies
from tests.test_sklearn_compatibility import expected_failures


class PredictionsOnly(ConditionalRBM):
    """Two checks would call `score_samples` without y. Its rows' independence is tested below."""

    score_samples = property()


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([PredictionsOnly(3, n_iter=2)], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def spikes(n_rows, width=5, seed=0):
    """Return stimuli, cells that follow them and a hidden state, and those rows' true log p."""
    rng = np.random.default_rng(seed)
    X, tuning = rng.normal(size=(n_rows, 2)), np.random.default_rng(9).normal(size=(2, width))
    chances = expit(X @ tuning + np.array([-2, 2])[:, None, None])
    Y = rng.random((n_rows, width)) < chances[rng.integers(2, size=n_rows), np.arange(n_rows)]
    return X, 1.0 * Y, np.log(np.where(Y, chances, 1 - chances).prod(axis=2).mean(axis=0))


@pytest.fixture(scope="module", params=["bernoulli", "relu"])
def model(request):
    return ConditionalRBM(4, hidden_units=request.param, n_iter=40, random_state=0).fit(
        *spikes(2000)[:2]
    )


@pytest.fixture(params=["listed", "annealed"])
def tolerance(request, monkeypatch):
    if request.param == "listed":
        return 1e-9
    monkeypatch.setattr(conditional, "_MOST_LISTED", 0)
    return 0.15


def test_it_learns_the_law_of_its_rows(model):
    X, Y, truth = spikes(2000, seed=1)
    assert model.score(X, Y) > truth.mean() - 0.1  # a rectified unit is not quite a switch


def test_scores_follow_the_energy_with_and_without_gaps(model, tolerance):
    X, Y, _ = spikes(40, seed=1)
    Y[::2, 1:3] = Y[0] = np.nan
    estimate, truth = log_likelihood(model, X, y=Y), conditional_log_p(model, X, Y)
    assert_allclose(estimate.per_sample, truth, atol=tolerance)
    assert estimate.reliable and abs(estimate.mean - truth.mean()) <= 4 * estimate.mc_error + 1e-9


def test_chances_and_draws_are_those_of_the_scores(model, tolerance):
    x, states = np.array([[0.5, -1.0]]), all_states(5)
    chances = np.exp(conditional_log_p(model, x.repeat(32, axis=0), states))
    assert_allclose(model.predict_proba(x)[0], chances @ states, atol=tolerance)
    assert np.array_equal(model.predict(x), model.predict_proba(x) > 0.5)
    assert_frequencies(model.sample(x.repeat(400, axis=0), 0), states, chances)


def test_a_score_depends_on_its_row_alone_and_survives_saving(model, tolerance):
    X, Y, _ = spikes(20, seed=1)
    again = pickle.loads(pickle.dumps(model)).set_params(n_jobs=1)
    assert_allclose(
        again.score_samples(X[::-3], Y[::-3]), model.score_samples(X, Y)[::-3], atol=1e-6
    )


def test_runs_that_are_too_short_are_flagged(monkeypatch):
    X, Y, _ = spikes(300, 40)
    model = ConditionalRBM(30, n_iter=1, random_state=0).fit(X, Y)
    model.record_.parameters.weights[:30] = 1.5 * np.random.default_rng(0).normal(size=(30, 40))
    short = Effort(Size(8, 2), Size(8, 2), np.inf)
    monkeypatch.setattr(conditional.RowSums.__init__, "__defaults__", (short,))
    with pytest.warns(LikelihoodWarning, match="sums may be off"):
        model.score(X[:30], Y[:30])


def test_an_automatic_fit_learns_from_gaps_and_weights():
    X, Y, _ = spikes(1200)
    holed = np.where(np.random.default_rng(3).random(Y.shape) < 0.3, np.nan, Y)
    weight = np.arange(1200) < 1000
    holed[1000:] = 1
    new, rows, truth = spikes(2000, seed=1)
    assert (
        ConditionalRBM(4, random_state=0).fit(X, holed, weight).score(new, rows)
        > truth.mean() - 0.1
    )


def test_frames_of_labels_and_numbers_on_both_sides():
    rng = np.random.default_rng(0)
    shop = rng.integers(2, size=1500)
    X = pd.DataFrame(
        {"shop": np.array(["web", "town"])[shop], "age": rng.normal(size=1500)}, range(5, 1505)
    )
    chances = softmax(np.array([[2, 0, -2], [-1, 0, 1]]), axis=1)
    size = (rng.random((1500, 1)) > chances[shop].cumsum(axis=1)).sum(axis=1)
    Y = pd.DataFrame(
        {"size": np.array(["l", "m", "s"])[size], "items": rng.poisson(1 + 2 * size)}, X.index
    )

    labels = ConditionalRBM(4, n_iter=40, random_state=0).fit(X, Y["size"])
    assert abs(labels.predict_proba(X) - chances[shop]).mean() < 0.03
    assert labels.predict(X[:20]).tolist() == np.array(["l", "s"])[shop[:20]].tolist()

    table = ConditionalRBM(4, n_iter=60, random_state=0).fit(X, Y)
    drawn = table.sample(X, 0)
    assert drawn.index.equals(X.index) and drawn.dtypes.equals(Y.dtypes)
    assert_allclose(*(own.groupby("size")["items"].mean() for own in (drawn, Y)), atol=0.6)
    assert_allclose(table.predict(X)["items"].groupby(shop).mean(), chances @ [1, 3, 5], atol=0.25)
    assert not hasattr(table, "predict_proba")


def test_searches_and_comparisons_take_y_and_never_mix_the_two_kinds():
    X, Y, _ = spikes(600)
    frame, blank = pd.DataFrame(Y).rename(columns=str), ConditionalRBM(3, random_state=0)
    search = GridSearchCV(blank, {"n_iter": [1, 40]}, cv=TimeSeriesSplit(2)).fit(X, frame)
    assert search.best_params_ == {"n_iter": 40}
    models = {n: ConditionalRBM(3, n_iter=n, random_state=0) for n in (1, 40)}
    assert compare_models(models, X, y=frame, cv=2, sample_weight=np.arange(600) % 3).best == 40
    with pytest.raises(ValueError, match="never ranked together"):
        compare_models(models | {"joint": MoB()}, 1.0 * (X > 0), y=Y, cv=2)
    with pytest.raises(ValueError, match="needs y"):
        log_likelihood(search, X)
    with pytest.raises(ValueError, match="takes no y"):
        log_likelihood(MoB().fit(Y), Y, y=Y)
    with pytest.raises(ValueError, match="inconsistent"):
        search.score(X[1:], frame)
