"""One suite for every type of unit and every machine, against the oracles."""

import numpy as np
import pytest
from scipy.special import logsumexp

from skdbn import AIS, log_likelihood
from skdbn._inference import enumeration
from skdbn._inference.annealing import Annealer
from skdbn._inference.factorial_path import FactorialPath
from skdbn._inference.nets.normalisers import log_normalisers
from skdbn._kernels.random import new_streams
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.given import Given
from skdbn._machines.samples import Centres, Samples
from skdbn._units.binary import Binary
from skdbn._units.categorical import Categorical
from skdbn._units.gaussian import Gaussian
from tests import oracles
from tests.oracles import EVERY_KIND, LISTED, all_states, assert_same_moments, build, random_layer

N = 30_000


# For tests that list the hidden states, or stack layers.
binary_hidden = pytest.mark.parametrize("kind", EVERY_KIND)


@pytest.fixture(params=[*EVERY_KIND, *LISTED])
def kind(request):
    return request.param


@pytest.fixture
def layer(kind):
    return random_layer(kind, 3, 2)


def streams(n_rows, seed=0):
    return new_streams(np.random.default_rng(seed), n_rows)


def test_scores_and_features_follow_the_documented_energy(kind):
    layer = random_layer(kind, 4, 3)
    X = oracles.draw(layer, 30)
    model = build(layer, X)
    np.testing.assert_allclose(model.score_samples(X), oracles.log_p(layer, X), atol=1e-10)
    slack = 1e-8 * (kind in LISTED)  # their oracle is a finite difference
    np.testing.assert_allclose(model.transform(X), oracles.hidden_means(layer, X), atol=slack)


@pytest.mark.parametrize("shape", [(2, 9), (6, 3), (1, 1)])
def test_enumeration_of_either_side_is_exact(kind, shape):
    layer = random_layer(kind, *shape)
    estimate = build(layer).log_partition()
    assert (estimate.method, estimate.std_error, estimate.reliable) == ("exact", 0, True)
    assert estimate.value == pytest.approx(oracles.log_z(layer), abs=1e-10)


def test_a_model_sums_to_one_before_and_after_training(layer):
    rows, volume = oracles.support(layer)
    model = build(layer).set_params(learning_rate=0.01)
    assert volume * np.exp(model.score_samples(rows)).sum() == pytest.approx(1, abs=1e-5)
    model.partial_fit(oracles.draw(layer, 500))
    assert volume * np.exp(model.score_samples(rows)).sum() == pytest.approx(1, abs=1e-5)


def test_annealing_agrees_with_exact_log_z(kind):
    blocks = [random_layer(kind, 3, 6, seed) for seed in range(6)]
    net, X, log_p = oracles.wide_problem([[block] for block in blocks], 200)
    estimate = log_likelihood(build(net, X, partition=AIS(tol=0.03)), X)
    assert estimate.reliable
    assert abs(estimate.mean - log_p.mean()) < 4 * estimate.mc_error <= 0.12


def test_the_plain_annealing_run_is_unbiased_with_honest_errors(kind):
    layer = random_layer(kind, 3, 4)
    X = oracles.draw(layer, 100)
    runs = [
        build(layer, X, partition=AIS(200, 5, check=False), random_state=seed).log_partition()
        for seed in range(50)
    ]
    z = np.array([np.expm1(run.value - oracles.log_z(layer)) / run.std_error for run in runs])
    assert abs(z.mean()) < 4 / np.sqrt(50) and 0.7 < z.std() < 1.4


def test_gibbs_steps_keep_exact_samples_exact(layer):
    moved = build(layer).gibbs(oracles.draw(layer, N), n_steps=3)
    assert_same_moments(moved, oracles.draw(layer, N, seed=1))


@pytest.mark.parametrize("is_annealed", [False, True])
def test_samples_follow_the_energy(layer, is_annealed, monkeypatch):
    if is_annealed:
        monkeypatch.setattr(enumeration, "CHEAP_WORK", 0)
    samples = build(layer).sample(500 if is_annealed else N, random_state=0)
    assert_same_moments(samples, oracles.draw(layer, N, seed=1))


@pytest.mark.parametrize("kind", ["bernoulli", "semi", "categorical", "binomial", *LISTED])
@pytest.mark.parametrize("t", [0.0, 0.4, 1.0])
def test_path_steps_obey_detailed_balance(kind, t):
    given = random_layer(kind, 2, 2, strength=1.5)
    layer = build(given).record_.layer()
    machine = layer.machine.working_copy()
    states = layer.codec.encode(oracles.support(given)[0]).astype(np.float32)
    n_states = len(states)
    path = FactorialPath.matched_to(machine, states[1:])
    log_p = states @ path.visible_base[0] + machine.visible.log_measure(states.astype(float))
    log_p = log_p + path.log_density(machine.chains(states, streams(n_states)), t)
    p = np.exp(log_p - logsumexp(log_p))
    chains = machine.chains(np.repeat(states, 10_000, axis=0), streams(n_states * 10_000))
    path.step(chains, t)
    arrivals = (chains.visible[:, None] == states).all(axis=2)
    flow = p[:, None] * arrivals.reshape(n_states, -1, n_states).mean(axis=1)
    variance = (p[:, None] + p) * (flow + flow.T) / 2 / 10_000
    assert np.all(np.abs(flow - flow.T) <= 4.5 * np.sqrt(variance))


def test_the_path_ends_at_the_documented_energy(layer):
    rows = oracles.draw(layer, 20)
    model = build(layer)
    machine = model.record_.layer().machine.working_copy()
    states = model.record_.layer().codec.encode(rows).astype(np.float32)
    path = FactorialPath.matched_to(machine, states)
    log_p = states @ path.visible_base[0] + machine.visible.log_measure(states)
    log_p = log_p + path.log_density(machine.chains(states, streams(20)), 1.0)
    assert np.ptp(log_p - oracles.log_p(layer, rows)) < 1e-4


@pytest.mark.parametrize("hidden", [Gaussian(2), Categorical(np.array([2, 3]))], ids=type)
def test_any_type_of_unit_can_be_hidden(hidden):
    """The machine with its sides exchanged has the same Z, and binary hidden units."""
    rng = np.random.default_rng(0)
    weights, b, c = (rng.normal(size=shape) for shape in [(hidden.width, 4), 4, hidden.width])
    machine = Bipartite(Binary(4), hidden, weights, b, c)
    exchanged = Bipartite(hidden, Binary(4), weights.T, c, b)
    log_p = exchanged.log_hidden_marginal(all_states(4))
    np.testing.assert_allclose(machine.log_marginal(all_states(4)), log_p)

    path = FactorialPath.matched_to(machine.working_copy(), all_states(4).astype(np.float32))
    annealer = Annealer(rng, 1)
    ratios = np.exp(annealer.forward(path, 4000, path.schedule(50))[1] - logsumexp(log_p))
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(4000) < 0.1
    shares = np.exp(log_p - logsumexp(log_p))
    moved = annealer.relax(path, all_states(4)[rng.choice(16, N, p=shares)], 3).states
    oracles.assert_frequencies(moved, all_states(4), shares)


def test_the_field_for_a_mean_gives_that_mean_but_for_one_row(layer):
    fitted = build(layer).record_.layer()
    units = fitted.machine.visible
    mean = fitted.codec.encode(oracles.draw(layer, 50)).mean(axis=0)
    smoothed = (50 * mean + units.mean(np.zeros(units.width))) / 51
    expected = np.where(units.is_unit_gaussian, mean, smoothed)
    np.testing.assert_allclose(units.mean(units.field_for_mean(mean, 50)), expected, atol=1e-6)


@pytest.mark.parametrize("units", [Binary(2), Categorical(np.array([2]))], ids=type)
def test_a_mean_that_rounding_took_out_of_range_has_the_field_of_the_nearest_one(units):
    rounded = units.field_for_mean(np.array([1 + 2e-5, -2e-5]), 1e5)
    np.testing.assert_allclose(rounded, units.field_for_mean(np.array([1, 0]), 1e5), atol=1e-4)


@binary_hidden
def test_conditional_draws_give_the_marginal(layer):
    fitted = build(layer).record_.layer()
    machine = fitted.machine.working_copy()
    prior = np.exp(oracles.log_hidden_marginal(layer) - oracles.log_z(layer))
    hidden = all_states(2)[np.random.default_rng(0).choice(4, N, p=prior)].astype(np.float32)
    drawn = machine.conditional.draw(machine.visible_field(hidden), streams(N), 20)
    assert_same_moments(fitted.codec.decode(drawn), oracles.draw(layer, N, seed=1))


def test_chains_under_each_row_s_own_biases_keep_that_row_s_samples_exact(layer):
    """This is the machine of `ConditionalRBM`. Here half of the rows have other hidden biases."""
    fitted = build(layer).record_.layer()
    machine = fitted.machine.working_copy()
    shifts = np.outer([0, 1], np.linspace(1, -0.5, machine.n_hidden))
    layers = [layer | {"intercept_hidden": layer["intercept_hidden"] + own} for own in shifts]
    rows = np.vstack([oracles.draw(own, N // 2) for own in layers])
    given = Given(
        machine.visible,
        np.tile(machine.visible_bias, (N, 1, 1)),
        machine.hidden_bias + shifts.repeat(N // 2, axis=0)[:, None],
        np.zeros(N),
    )
    chains = machine.condition(given).chains(fitted.codec.encode(rows), streams(N))
    chains.run(3)
    for own, moved in zip(layers, np.split(fitted.codec.decode(chains.visible), 2), strict=True):
        assert_same_moments(moved, oracles.draw(own, N, seed=1))


def learnable(layer):
    model = build(layer)
    if "sigma" in model.get_params():
        model.set_params(sigma="learn")
    return model.record_.parameters.under(model).layer()


def samples_of(layer, rows):
    samples = Samples(layer.machine.coupling, 5, 4)
    samples.visible[:] = layer.codec.encode(rows)
    samples.hidden[:] = layer.machine.hidden_mean(samples.visible)
    return samples


def gradient_of(layer, samples, centres=None):
    gradient = {name: np.zeros(a.shape, np.float32) for name, a in layer.parameters().items()}
    layer.working_copy().gradient(samples, centres, gradient)
    return gradient


def test_the_gradient_agrees_with_finite_differences(layer):
    rows = oracles.draw(layer, 9)
    layer = learnable(layer)
    share = np.repeat([1 / 5, -1 / 4], [5, 4])
    gradient = gradient_of(layer, samples_of(layer, rows))
    if "filters" in gradient:  # which is in S, where the filters become (1 + S) A
        gradient["filters"] = gradient["filters"] @ np.linalg.inv(layer.scales.filters).T
    for name, value in layer.parameters().items():
        for index in np.ndindex(value.shape):
            step = np.zeros_like(value)
            step[index] = 1e-5
            if name == "lateral":
                step = (step + step.T) * (value != 0)
            ends = [
                layer.with_parameters(layer.parameters() | {name: value + sign * step})
                for sign in (1, -1)
            ]
            high, low = (share @ e.machine.log_marginal(e.codec.encode(rows)) for e in ends)
            assert gradient[name][index] == pytest.approx((high - low) / 2e-5, abs=1e-4)


def test_a_centred_step_changes_the_energy_by_products_of_centred_states(layer):
    rows = oracles.draw(layer, 9)
    layer = learnable(layer).working_copy()
    machine = layer.machine
    samples = samples_of(layer, rows)
    centres = Centres(samples.visible[:3].mean(axis=0), samples.hidden[:3].mean(axis=0))
    x = samples.visible - centres.visible
    y = samples.hidden - centres.hidden
    steps = gradient_of(layer, samples, centres)
    np.testing.assert_allclose(steps["weights"], y.T * samples.share @ x, atol=1e-5)
    uncentred = gradient_of(layer, samples)
    for name in layer.scales.parameters():
        np.testing.assert_allclose(steps[name], uncentred[name], atol=1e-4)

    def negative_energy():
        own = (
            machine.conditional.measure_and_lateral(samples.visible)
            + samples.visible @ machine.visible_bias
        )
        return own + (machine.hidden_field(samples.visible) * samples.hidden).sum(axis=1)

    before = negative_energy()
    expected = (y @ steps["weights"] * x).sum(axis=1)
    machine.weights += steps["weights"]
    if "lateral" in steps:
        machine.lateral += steps["lateral"]
        expected += (x @ steps["lateral"] * x).sum(axis=1) / 2
    layer.complete_update(steps, centres)
    assert np.ptp(negative_energy() - before - expected) < 1e-4


@binary_hidden
def test_training_closes_most_of_the_gap_to_the_true_model(kind):
    layer = random_layer(kind, 4, 2, seed=3, strength=2.5)
    for _ in range(30):  # until both hidden units are in use
        on = all_states(2).T @ np.exp(oracles.log_hidden_marginal(layer) - oracles.log_z(layer))
        layer["intercept_hidden"] = layer["intercept_hidden"] - 4 * (on - 0.5)
    X = oracles.draw(layer, 1500)
    model = build(layer).set_params(n_components=5, n_iter=0, n_gibbs_steps=2, learning_rate=0.02)
    if "sigma" in model.get_params():
        model.set_params(sigma="learn")
    independent = model.fit(X).score(X)
    gap = oracles.log_p(layer, X).mean() - independent
    assert model.set_params(n_iter=60).fit(X).score(X) - independent > 0.7 * gap > 0.01


@binary_hidden
@pytest.mark.parametrize("likelihood", ["exact", "importance", "chib"])
def test_any_layer_can_be_the_bottom_of_a_net(kind, likelihood):
    if (kind, likelihood) == ("semi", "chib"):
        likelihood = "auto"
    net = oracles.random_net([kind, "semi"], [3, 4, 2], strength=0.6)
    X = oracles.draw(net, 60)
    model = build(net, X, likelihood=likelihood)
    estimate = log_likelihood(model, X)
    assert abs(estimate.mean - oracles.log_p(net, X).mean()) < 4 * estimate.mc_error + 1e-9 < 0.2
    assert_same_moments(model.sample(5000, random_state=0), oracles.draw(net, N, seed=1))


@pytest.mark.parametrize("n_steps", [0, 1, 10])
def test_the_estimated_normaliser_of_coupled_units_is_unbiased(n_steps):
    layer = random_layer("semi", 5, 1, strength=1.2)
    machine = build(layer).record_.layer().machine.working_copy()
    field = np.tile(machine.visible_bias, (N, 1))
    log_sums = log_normalisers(machine, field, streams(N), n_steps)
    ratios = np.exp(log_sums - oracles.log_hidden_marginal(layer)[0])
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(N) < 0.1


def test_mean_field_reaches_its_fixed_point():
    machine = build(random_layer("semi", 6, 2, strength=0.5)).record_.layer().machine.working_copy()
    field = machine.visible_field(all_states(2).astype(np.float32))
    mean = machine.conditional.mean_field(field, np.zeros_like(field), 40, 0.2)
    np.testing.assert_allclose(mean, 1 / (1 + np.exp(-field - mean @ machine.lateral)), atol=1e-5)
