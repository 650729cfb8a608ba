"""What is particular to real hidden units and coupled labels. `test_machines` has the rest."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import logsumexp
from scipy.stats import kstest, truncnorm
from sklearn.base import clone

import skdbn
from skdbn import AIS, BernoulliRBM, CategoricalRBM, MixedRBM, SemiRestrictedRBM
from skdbn._inference import enumeration
from skdbn._kernels.random import new_streams
from skdbn._units.base import draw_under
from skdbn._units.rectified import Rectified
from tests import oracles

LABELS = {"categories": [0, 1, 2]}
KINDS = {
    "gaussian": BernoulliRBM(3, hidden_units="gaussian"),
    "relu": BernoulliRBM(3, hidden_units="relu"),
    "semi, relu": SemiRestrictedRBM(2, hidden_units="relu"),
    "labels, gaussian": CategoricalRBM(3, hidden_units="gaussian", **LABELS),
    "labels, relu": CategoricalRBM(3, hidden_units="relu", **LABELS),
    "potts": CategoricalRBM(0, lateral=True, **LABELS),
    "potts, bits": CategoricalRBM(2, lateral=True, **LABELS),
}


def rows_for(blank, n_rows=600, width=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 1)) + 0.8 * rng.normal(size=(n_rows, width))
    return np.digitize(X, [-0.5, 0.7] if hasattr(blank, "categories") else [0.3])


def fitted(name, seed=0, **params):
    model = clone(KINDS[name]).set_params(n_iter=100, random_state=seed, **params)
    return model.fit(rows_for(model, seed=seed))


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    return fitted(request.param)


@pytest.mark.parametrize("field", [-40.0, -3.0, 0.0, 2.0, 30.0])
def test_a_rectified_unit_agrees_with_quadrature(field):
    peak, ends = max(field, 0) ** 2 / 2, (0, max(field, 0) + 10)
    total, first = (
        quad(lambda y, k=k: y**k * np.exp(field * y - y**2 / 2 - peak), *ends)[0] for k in (0, 1)
    )
    unit, fields = Rectified(1), np.array([[field]])
    assert unit.log_partition(fields) == pytest.approx(np.log(total) + peak)
    assert unit.mean(fields) == pytest.approx(first / total)
    draws = draw_under(unit, fields, new_streams(np.random.default_rng(0), 5000))[:, 0]
    assert kstest(draws, truncnorm(-field, np.inf, loc=field).cdf).pvalue > 1e-3


@given(st.floats(-200, 200))
def test_a_rectified_mean_gives_its_field_back(field):
    unit = Rectified(1)
    assert unit.field_for_mean(unit.mean(np.array([field])), 1e15) == pytest.approx(
        field, rel=1e-3, abs=1e-6
    )


def test_a_fit_follows_the_documented_energy_and_beats_independent_columns(model):
    layer, X = oracles.parameters_of(model), rows_for(model, seed=1)
    rows = oracles.support(layer)[0].astype(int)
    assert_allclose(model.score_samples(rows), oracles.log_p(layer, rows), atol=1e-9)
    assert model.score(X) > skdbn.LatentClassModel().fit(X).score(X) + 0.3


def test_gibbs_steps_and_annealed_samples_keep_the_chance_of_every_row(model, monkeypatch):
    layer = oracles.parameters_of(model)
    rows = oracles.support(layer)[0]
    chances = np.exp(oracles.log_p(layer, rows))
    drawn = oracles.draw(layer, 20_000).astype(int)
    oracles.assert_frequencies(model.gibbs(drawn, 3, random_state=0), rows, chances)
    monkeypatch.setattr(enumeration, "CHEAP_WORK", 0)
    oracles.assert_frequencies(model.sample(1000, 0), rows, chances)


@pytest.mark.parametrize("name", ["gaussian", "relu", "labels, relu", "potts"])
def test_annealing_agrees_with_exact_sums_with_and_without_gaps(name):
    block = oracles.parameters_of(fitted(name))
    parts = [rows_for(KINDS[name], 12, seed=seed) for seed in range(6)]
    X = np.hstack(parts).astype(float)
    wide = oracles.build(oracles.side_by_side([block] * 6), X, partition=AIS(tol=0.03))
    for n_kept in 6, 1:
        X[:, 4 * n_kept :] = np.nan
        estimate = skdbn.log_likelihood(wide, X)
        truth = sum(oracles.log_p(block, part).mean() for part in parts[:n_kept])
        assert estimate.reliable and abs(estimate.mean - truth) < 4 * estimate.mc_error < 0.2


def test_couplings_are_second_differences(model):
    row, values = rows_for(model)[:1], np.unique(rows_for(model))
    rows = np.array([[a, b, *row[0, 2:]] for a in values for b in values])
    table = oracles.log_marginal(oracles.parameters_of(model), rows).reshape(len(values), -1)
    centred = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    couplings = model.couplings(row)
    found = couplings[0, 1] / 4 if len(values) == 2 else couplings[:3, 3:6]
    assert_allclose(found, centred[0, 0] if len(values) == 2 else centred, atol=1e-9)


def test_features_are_hidden_means_and_go_back(model):
    X = rows_for(model)[:5]
    means = oracles.hidden_means(oracles.parameters_of(model), X)
    assert_allclose(model.transform(X), means, atol=1e-6)
    assert model.inverse_transform(model.transform(X)).shape == X.shape


def test_a_potts_model_matches_the_pair_frequencies_of_its_rows():
    layer = oracles.parameters_of(fitted("potts", weight_decay=0))
    rows = oracles.support(layer)[0]
    states, x = (oracles.states_of(layer, own) for own in (rows, rows_for(KINDS["potts"])))
    chances = np.exp(oracles.log_p(layer, rows))
    assert_allclose(states.T * chances @ states, x.T @ x / len(x), atol=0.01)


def test_a_potts_model_keeps_a_rare_state_and_takes_new_labels():
    X = rows_for(KINDS["potts"], width=3)
    model = CategoricalRBM(0, lateral=True, n_iter=50, random_state=0).fit(X)
    known = logsumexp(model.score_samples(oracles.support(oracles.parameters_of(model))[0]))
    assert -3 / len(X) < known < 0
    before = model.score(X)
    model.set_params(learning_rate=1e-9).partial_fit(np.vstack([X, [0, 7, 1]]))
    assert model.lateral_.shape == (10, 10) and model.score(X) == pytest.approx(before, abs=0.01)
    with pytest.raises(ValueError, match="cannot change lateral"):
        model.set_params(lateral=False, n_components=1).partial_fit(X)


def test_the_sparsity_penalty_gives_each_unit_few_columns():
    X = np.hstack([rows_for(KINDS["relu"], seed=seed) for seed in range(4)])

    def n_used(penalty):
        model = BernoulliRBM(
            4, hidden_units="gaussian", weight_sparsity=penalty, n_iter=200, random_state=0
        )
        squares = model.fit(X).components_ ** 2
        return np.mean(squares.sum(axis=1) ** 2 / np.square(squares).sum(axis=1))

    assert n_used(0.1) < 4.2 and n_used(0) > 5


@pytest.mark.parametrize(
    ("blank", "message"),
    [
        (
            skdbn.GaussianRBM(2, hidden_units="relu"),
            "'relu' cannot be paired with Gaussian visible",
        ),
        (MixedRBM(2, hidden_units="gaussian", numeric="gaussian"), "Z is infinite"),
        (BernoulliRBM(2, hidden_units="tanh"), "hidden_units must be"),
        (skdbn.DeepBeliefNet([KINDS["relu"], 2]), "only an RBM on its own"),
        (skdbn.DeepBoltzmannMachine([KINDS["potts, bits"], 2]), "only an RBM on its own"),
        (CategoricalRBM(0), "n_components"),
    ],
)
def test_what_cannot_be_normalised_or_stacked_is_refused_by_name(blank, message):
    with pytest.raises(ValueError, match=message):
        blank.fit(rows_for(KINDS["relu"]))


def test_a_table_of_cells_takes_real_hidden_units():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 2000)
    model = MixedRBM(2, hidden_units="gaussian", n_iter=60, random_state=0).fit(X[:1000])
    assert model.score(X[1000:]) > skdbn.MoG().fit(X[:1000]).score(X[1000:]) - 0.1
