"""One suite for every layer type."""

import numpy as np
import pytest
from scipy.special import logsumexp

from skdbn._kernels.random import new_streams
from skdbn._machines.chains import Chains, draw_given_hidden
from skdbn._machines.path import Path
from skdbn._training.learner import Samples
from tests import oracles
from tests.oracles import KINDS, all_states, build, random_layer

N = 40_000


@pytest.fixture(params=KINDS)
def layer(request):
    return random_layer(request.param, 3, 2)


def streams(n_rows, seed=0):
    return new_streams(np.random.default_rng(seed), n_rows)


def assert_same_moments(first, second):
    first, second = (
        (x[:, :, None] * (1 + x[:, None])).reshape(len(x), -1) for x in (first, second)
    )
    error = np.sqrt(first.var(axis=0) / len(first) + second.var(axis=0) / len(second))
    assert np.all(np.abs(first.mean(axis=0) - second.mean(axis=0)) < 4.5 * error)


def test_gibbs_steps_keep_exact_samples_exact(layer):
    moved = build(layer).gibbs(oracles.draw(layer, N), n_steps=3)
    assert_same_moments(moved, oracles.draw(layer, N, seed=1))


@pytest.mark.parametrize("kind", ["bernoulli", "semi"])
@pytest.mark.parametrize("t", [0.0, 0.4, 1.0])
def test_path_steps_obey_detailed_balance(kind, t):
    machine, states = (
        build(random_layer(kind, 3, 2, strength=1.5))._machine().frozen(),
        all_states(3),
    )
    path = Path.from_means(machine, np.array([0.2, 0.5, 0.7]), np.array([0.3, 0.6]), 100)
    base = states @ path.visible_base[0]
    path.add_log_ratio(Chains(machine, states, streams(8)), 0.0, t, base)
    p = np.exp(base - logsumexp(base))
    chains = Chains(machine, np.repeat(states, N, axis=0), streams(8 * N))
    path.step(chains, t)
    ends = (chains.visible @ [4, 2, 1]).astype(int).reshape(8, N)
    flow = p[:, None] * np.array([np.bincount(row, minlength=8) for row in ends]) / N
    variance = p[:, None] * flow / N
    assert np.all(np.abs(flow - flow.T) <= 4.5 * np.sqrt(variance + variance.T))


def test_path_ends_at_the_machine(layer):
    machine = build(layer)._machine().frozen()
    states = machine.encode(oracles.draw(layer, 20)).astype(np.float32)
    path, ratio = Path.matched_to(machine, states), np.zeros(20)
    path.add_log_ratio(Chains(machine, states, streams(20)), 0.0, 1.0, ratio)
    start = states @ path.visible_base[0] + np.logaddexp(0, path.hidden_base).sum()
    start += 0 if machine.binary else machine.self_term(states)
    np.testing.assert_allclose(start + ratio, machine.log_visible_marginal(states), atol=1e-4)


def test_conditional_draws_give_the_marginal(layer):
    machine, y = build(layer)._machine(), all_states(2)
    prior = np.exp(oracles.log_hidden_marginal(layer) - oracles.log_z(layer))
    hidden = y[np.random.default_rng(0).choice(4, N, p=prior)].astype(np.float32)
    drawn = machine.decode(draw_given_hidden(machine.frozen(), hidden, streams(N)))
    assert_same_moments(drawn, oracles.draw(layer, N, seed=1))


def test_gradient_agrees_with_finite_differences(layer):
    model = build(layer).set_params(**{"sigma": "learn"} if "sigma" in layer else {})
    machine = model._trainable_machine()
    rows = oracles.draw(layer, 9)
    share = np.repeat([1 / 5, -1 / 4], [5, 4])
    samples = Samples(machine, 5, 4)
    samples.visible[:] = machine.encode(rows)
    samples.hidden[:] = machine.hidden_mean(samples.visible)
    gradient = {name: np.zeros(a.shape, np.float32) for name, a in machine.parameters().items()}
    samples.gradient(machine.astype(np.float32), None, gradient)
    for name, value in machine.parameters().items():
        for index in np.ndindex(value.shape):
            step = np.zeros_like(value)
            step[index] = 1e-5
            if name == "lateral":
                step = (step + step.T) * (index[0] != index[1])
            ends = [machine.with_parameters({name: value + sign * step}) for sign in (1, -1)]
            high, low = (share @ end.log_visible_marginal(end.encode(rows)) for end in ends)
            assert gradient[name][index] == pytest.approx((high - low) / 2e-5, abs=1e-4)


@pytest.mark.parametrize("n_steps", [0, 1, 10])
def test_estimated_conditional_sum_is_unbiased(n_steps):
    layer = random_layer("semi", 5, 1, strength=1.2)
    machine = build(layer)._machine().frozen()
    field = np.tile(machine.visible_bias, (N, 1))
    log_sums = machine.log_conditional_sum(field, streams(N), n_steps)
    ratios = np.exp(log_sums - oracles.log_hidden_marginal(layer)[0])
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(N) < 0.1


def test_mean_field_reaches_its_fixed_point():
    machine = build(random_layer("semi", 6, 2, strength=0.5))._machine().frozen()
    field = machine.visible_field(all_states(2).astype(np.float32))
    mean = machine.mean_field(field, np.zeros_like(field), 40, 0.2)
    np.testing.assert_allclose(mean, 1 / (1 + np.exp(-field - mean @ machine.lateral)), atol=1e-5)
