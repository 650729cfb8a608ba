import warnings
from itertools import pairwise

import numpy as np
import pytest

from skdbn import AIS, DeepBeliefNet, LikelihoodWarning, log_likelihood
from skdbn._inference.estimate import Tally
from skdbn._inference.nets import importance
from skdbn._inference.nets.fused import FusedSampler
from skdbn._machines.forms import hidden_form
from tests import oracles
from tests.oracles import build, random_net, wide_problem

FACTORIAL = [
    ("bernoulli", "bernoulli"),
    ("gaussian", "semi"),
    ("gaussian", "bernoulli", "semi"),
    ("bernoulli", "bernoulli", "bernoulli", "bernoulli"),
]
STACKS = [*FACTORIAL, ("gaussian", "semi", "semi"), ("semi", "bernoulli"), ("semi", "semi", "semi")]


def problem(kinds, n_rows=150):
    net = random_net(kinds, [4, 5, 4, 3, 3], strength=0.6)
    X = oracles.draw(net, n_rows)
    return net, X, oracles.log_p(net, X)


def assert_within_errors(estimate, X, log_p):
    """Equal rows share their noise, so each counts once."""
    errors = (estimate.per_sample - log_p)[np.unique(X, axis=0, return_index=True)[1]]
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(len(errors)) + 0.003
    assert abs(estimate.mean - log_p.mean()) < 4 * estimate.mc_error < 0.15


@pytest.mark.parametrize("kinds", STACKS, ids="-".join)
def test_small_nets_are_scored_exactly(kinds):
    net, X, log_p = problem(kinds)
    estimate = log_likelihood(build(net), X)
    np.testing.assert_allclose(estimate.per_sample, log_p, atol=1e-10)
    assert estimate.mc_error == 0


@pytest.mark.parametrize("kinds", STACKS, ids="-".join)
def test_importance_sampling_agrees_with_enumeration(kinds):
    net, X, log_p = problem(kinds)
    estimate = log_likelihood(build(net, n_importance_samples=2000), X)
    assert_within_errors(estimate, X, log_p)
    assert estimate.lower_bound < estimate.mean
    assert np.all((estimate.ess >= 1) & (estimate.ess <= 2000))


@pytest.mark.parametrize("kinds", FACTORIAL, ids="-".join)
def test_chib_agrees_with_enumeration(kinds):
    net, X, log_p = problem(kinds, 60)
    estimate = log_likelihood(build(net, likelihood="chib", n_importance_samples=32), X)
    assert_within_errors(estimate, X, log_p)
    assert estimate.lower_bound < estimate.mean


@pytest.mark.parametrize("top", ["bernoulli", "semi"])
@pytest.mark.parametrize("first", ["bernoulli", "gaussian"])
def test_the_fused_kernel_gives_the_general_weights(first, top, monkeypatch):
    net = random_net((first, top), [6, 53, 21], strength=0.3)
    X = (np.random.default_rng(0).random((20, 6)) < 0.5).astype(float)
    model = build(net, n_importance_samples=40, partition=AIS(4, 4, check=False))
    model.fine_tune(X, 2)  # so that the proposal is not the layer's own conditional
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LikelihoodWarning)
        fused = model.score_samples(X)
        monkeypatch.setattr(FusedSampler, "of", lambda stack: None)
        general = model.score_samples(X)
    assert not np.array_equal(fused, general)
    np.testing.assert_allclose(fused, general, atol=1e-4)


def test_lower_bound_is_the_variational_bound():
    net, X, _ = problem(("gaussian", "semi"))
    model, y = build(net, n_importance_samples=2000), oracles.all_states(5)
    on = model.layers_[0].transform(X)
    log_q = np.log(on) @ y.T + np.log1p(-on) @ (1 - y).T
    log_joint = oracles.negative_energy(net[0], X, y) - oracles.log_hidden_marginal(net[0])
    terms = log_joint + oracles.log_p(net[1], y) - log_q
    bounds, squares = ((np.exp(log_q) * terms**k).sum(axis=1) for k in (1, 2))
    error = np.sqrt((squares - bounds**2).mean() / 2000 / len(X))
    assert abs(log_likelihood(model, X).lower_bound - bounds.mean()) < 4 * error


@pytest.mark.parametrize(
    "kinds", [("gaussian", "semi"), ("gaussian", "semi", "semi")], ids="-".join
)
def test_wide_nets_adapt_their_samples_row_by_row(kinds):
    nets = [random_net(kinds, [3, 4, 4, 4], 10 * k, 0.15) for k in range(6)]
    for net in nets:  # bring q nearer to the posterior, so that rows differ in what they need
        for below, above in pairwise(net):
            below["intercept_hidden"] = above["intercept_visible"] + 0.6 * below["intercept_hidden"]
    net, X, log_p = wide_problem(nets, 100)
    estimate = log_likelihood(build(net, X), X)
    assert len(set(estimate.n_importance_samples)) > 1
    assert abs(estimate.mean - log_p.mean()) < 3 * estimate.mc_error < 0.2


def test_too_few_samples_are_reported():
    net, X, _ = problem(("gaussian", "semi"))
    with pytest.warns(LikelihoodWarning, match="n_importance_samples"):
        assert not log_likelihood(build(net, n_importance_samples=2), X).reliable


@pytest.mark.parametrize(
    ("kinds", "method"), [(STACKS[1], "importance"), (STACKS[4], "importance"), (STACKS[1], "chib")]
)
@pytest.mark.threads
def test_a_score_depends_on_its_row_alone(kinds, method):
    net, X, _ = problem(kinds, 30)
    model = build(net, likelihood=method, n_jobs=1)
    scores = model.score_samples(X)
    np.testing.assert_allclose(model.score_samples(X[::-1])[::-1], scores, rtol=1e-12)
    np.testing.assert_allclose(model.score_samples(X[7:8]), scores[7:8], rtol=1e-12)
    np.testing.assert_array_equal(model.set_params(n_jobs=2).score_samples(X), scores)


def test_noise_is_not_shared_between_rows():
    net, X, _ = problem(("gaussian", "semi"), 1)
    X = X + 1e-4 * np.arange(400)[:, None]
    estimate = log_likelihood(build(net, n_importance_samples=300), X)
    errors = estimate.per_sample - oracles.log_p(net, X)
    assert abs(errors.mean()) < 4 * errors.std() / 20


@pytest.mark.parametrize(
    ("layers", "likelihood", "message"),
    [((30, 30), "exact", "too many states"), ((3, 3, 3), "chib", "semi-restricted")],
)
def test_a_method_that_cannot_work_is_refused_before_training(layers, likelihood, message):
    with pytest.raises(ValueError, match=message):
        DeepBeliefNet(layers, n_iter=10**9, likelihood=likelihood).fit(np.diag([1, 2, 3]))


def test_the_inflation_by_a_middle_layers_estimated_normaliser_is_removed(monkeypatch):
    """The first layer's marginal gives strong couplings, and the third layer changes little."""
    nets = []
    for seed in range(12):
        net = random_net(["gaussian", "semi", "semi"], [2, 6, 2, 1], seed, strength=0.01)
        net[0] |= {"components": 0.7 * np.random.default_rng(seed).normal(size=(6, 2))}
        net[0]["intercept_hidden"] = -(net[0]["components"] ** 2).sum(axis=1)
        prior = hidden_form(build(net[0]).record_.layer().machine)
        net[1] |= {"lateral": prior.pairs, "intercept_visible": prior.slope}
        net[2]["intercept_visible"] = net[1]["intercept_hidden"]
        nets.append(net)
    net, X, log_p = wide_problem(nets, 100)
    estimate = log_likelihood(build(net, X), X)
    monkeypatch.setattr(
        importance, "_nested_bias", lambda stack, rows, *_: (0 * rows.constant,) * 2
    )
    inflated = build(net, X).score(X)
    assert abs(estimate.mean - log_p.mean()) < 2 * estimate.mc_error < inflated - log_p.mean()


def test_the_log_of_the_mean_weight_is_freed_of_its_bias():
    log_weights = np.random.default_rng(0).normal(-0.18, 0.6, (40_000, 16))  # of mean weight 1
    tally = Tally(len(log_weights))
    for half in np.hsplit(log_weights, 2):
        tally.add(np.arange(len(half)), half, np.zeros(len(half)))
    error = tally.log_mean.std() / np.sqrt(len(log_weights))
    assert abs(tally.log_mean.mean()) < 4 * error < np.expm1(0.6**2) / 16 / 2 / 2
