"""Sums over gaps that are too large to list, or that have several modes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import skdbn
from skdbn._inference.estimate import Effort, Size
from skdbn._inference.gaps import plan
from skdbn._inference.gaps.plan import Planner
from skdbn._inference.proposal import independence_step
from skdbn._kernels.random import new_streams
from skdbn._machines.clamping import given_gaps
from skdbn._mixtures.of_units import Clusters, UnitMixture
from tests import oracles
from tests.estimators import peak_bytes
from tests.gaps.test_mixtures import holed


@pytest.mark.parametrize(
    "kinds",
    [["bernoulli"], ["gaussian"], ["semi"], ["mixed"], ["gated"], ["bernoulli", "bernoulli"]],
    ids=" + ".join,
)
def test_a_wide_model_scores_the_sum_of_its_independent_parts(kinds):
    nets = [oracles.random_net(kinds, [6, 4, 3], seed=10 * k) for k in range(6)]
    joined, X, _ = oracles.wide_problem(nets, 200)
    rows = holed(X[:12], 0.7)
    parts = zip(nets, np.hsplit(rows, len(nets)), strict=True)
    exact = sum(oracles.build(net).score_samples(own) for net, own in parts)
    model = oracles.build(joined, X, partition=skdbn.AIS(tol=0.05, check=False))
    estimate = skdbn.log_likelihood(model, rows)
    assert estimate.reliable and estimate.n_importance_samples.all()
    assert abs(estimate.mean - exact.mean()) < 3 * estimate.mc_error
    assert np.abs(estimate.per_sample - exact).max() < 0.4


def separate_modes(n_modes, width=60):
    """Return an RBM with one far mode for each hidden unit, its patterns and their shares."""
    rng = np.random.default_rng(0)
    patterns = 1.0 * (rng.random((n_modes, width)) < 0.5)
    patterns[:, 0] = np.arange(n_modes) % 2
    shares = np.linspace(1, 3, n_modes)
    weights = 6 * (2 * patterns - 1)
    weights /= np.abs(weights).mean() / 4
    hidden_bias = np.log(shares) - np.logaddexp(0, weights).sum(axis=1) + width * np.log(2) + 15
    X = patterns[rng.choice(n_modes, 256, p=shares / shares.sum())]
    model = skdbn.BernoulliRBM.from_parameters(
        weights, np.zeros(width), hidden_bias, X=X, random_state=0
    )
    return model, patterns


def test_scores_and_draws_cross_between_modes(monkeypatch):
    model, patterns = separate_modes(8)
    row = np.full((1, patterns.shape[1]), np.nan)
    row[0, 0] = 1
    score, mean = model.score(row), model.impute(row)[0]
    monkeypatch.setattr(Planner, "_enumerable", lambda self, bits: (bits < 0, bits < 0))
    assert model.score(row) == pytest.approx(score, abs=0.3)
    draws = model.sample_missing(row, 1000, random_state=0)[:, 0]
    assert len(set(np.abs(draws[:, None] - patterns).sum(axis=2).argmin(axis=1))) >= 4
    assert_allclose(draws.mean(axis=0), mean, atol=4.5 * 0.5 / np.sqrt(600))
    alone = model.sample_missing(row.repeat(400, axis=0), random_state=0)[0]
    assert_allclose(alone.mean(axis=0), mean, atol=4.5 * 0.5 / np.sqrt(400))


def test_uneven_weights_are_flagged_in_scores_and_in_fills(monkeypatch):
    for name in ("FOR_GAPS", "FOR_MEANS"):
        monkeypatch.setattr(plan, name, Effort(Size(64, 1), Size(64, 1), 0.1))
    layer = oracles.random_layer("bernoulli", 150, 150, strength=0.7)
    model = oracles.build(layer)
    rows = holed(np.ones((4, 150)), 0.9)
    for call in (model.free_energy, model.impute, model.sample_missing, model.transform):
        with pytest.warns(skdbn.LikelihoodWarning, match="gaps wide open"):
            call(rows)


def test_an_exact_net_lists_however_many_states_that_takes():
    net = oracles.random_net(["bernoulli"] * 2, [4, 16, 2], strength=0.3)
    row = np.array([[1, np.nan, 0, 1]])
    estimate = skdbn.log_likelihood(oracles.build(net, likelihood="exact"), row)
    assert estimate.mc_error == 0
    assert estimate.mean == pytest.approx(
        logsumexp(oracles.log_p(net, [[1, 0, 0, 1], [1, 1, 0, 1]]))
    )


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian", "gated"])
def test_answers_depend_on_the_row_alone_and_memory_not_on_the_rows(kind, monkeypatch):
    model = oracles.build(oracles.random_layer(kind, 24, 20, strength=0.1))
    X = holed(1.0 * (np.random.default_rng(1).random((1200, 24)) < 0.5), 0.6)
    for method in (model.free_energy, model.impute):
        assert_allclose(method(X[:30])[[17, 3]], method(X[[17, 3]]), rtol=1e-9)
    model.set_params(n_jobs=1)
    monkeypatch.setattr(plan, "FOR_GAPS", Effort(Size(64, 2), Size(64, 4), 0.1))
    monkeypatch.setattr(plan, "BLOCK_ELEMENTS", 2**18)
    sizes = (60, 240) if kind == "gated" else (300, 1200)  # each more than a block
    small, large = (peak_bytes(lambda n=n: model.free_energy(X[:n])) for n in sizes)
    assert large < 1.5 * small


@pytest.mark.parametrize("gates", ["bernoulli", "gamma"])
@pytest.mark.parametrize("size", [1e6, 1e12])
def test_an_outlier_among_gaps_spoils_no_other_row(gates, size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 8)) + rng.normal(size=(200, 8))
    model = skdbn.MeanCovarianceRBM(25, gates=gates, n_iter=3, random_state=0).fit(X)
    rows = X[:20].copy()
    rows[:, [1, 2, 3, 7]] = np.nan
    usual = model.impute(rows)
    rows[0, 0] = size
    filled = model.impute(rows)
    assert np.isfinite(filled).all()
    assert_allclose(filled[1:], usual[1:], rtol=1e-9)


def test_the_jumps_of_training_take_a_rows_chain_to_the_other_modes():
    model, patterns = separate_modes(4)
    layer = model.record_.layer()
    row = np.full((1, patterns.shape[1]), np.nan)
    row[0, 0] = 1
    mixture = UnitMixture.of(layer.machine.visible, Clusters(0.02 + 0.96 * patterns, np.ones(4)))
    gaps = layer.gaps(row.repeat(2000, axis=0))
    machine = layer.machine.working_copy().condition(given_gaps(layer.machine, gaps))
    known = gaps.known[:, 0]
    chains = machine.chains(patterns[1] - known, new_streams(np.random.default_rng(0), 2000))
    for _ in range(40):
        independence_step(chains, mixture.given(gaps))
        chains.run(1)
    means = np.mean(known + chains.visible, axis=0)
    assert_allclose(means, model.impute(row)[0], atol=4.5 * 0.5 / np.sqrt(2000))


def test_many_draws_come_in_independent_parts():
    layer = oracles.random_layer("gaussian", 3, 2)
    draws = oracles.build(layer).sample_missing([[np.nan, 1, np.nan], [0, np.nan, 0]], 9001, 0)
    assert draws.shape == (9001, 2, 3) and len(np.unique(draws[:, 0], axis=0)) == 9001
