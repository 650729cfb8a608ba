"""The clusters' shares are measured, and put right, where no chain crosses between them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from skdbn import BernoulliRBM
from skdbn._inference.annealing import Annealer
from skdbn._inference.mixture_path import MixturePath
from skdbn._mixtures.of_units import Clusters, UnitMixture, find_clusters
from skdbn._training import mcml, run
from skdbn._training.curve import Curve, KnownModes
from skdbn._training.mcml import (
    _MOST_CHAINS,
    BiasTilter,
    _best_tilt,
)
from tests import oracles
from tests.oracles import build, random_layer


def walled(kind, shares):
    """Return a layer whose one hidden unit parts two far clusters, which have these shares."""
    layer = random_layer(kind, 100, 1, strength=1.5)
    if kind == "bernoulli":
        layer["components"] *= 2
        layer["intercept_visible"] -= layer["components"][0] / 2
    layer["intercept_hidden"] += np.diff(np.log(shares) - oracles.log_hidden_marginal(layer))
    return layer


def balanced(given, X, finishes=False):
    """Return whether the tilts saw a sure gain, and the layer after them."""
    rng = np.random.default_rng(0)
    model = build(given)
    layer = model.record_.layer().astype(np.float32)
    states = layer.codec.encode(X).astype(np.float32)
    clusters = find_clusters(layer.machine.visible, states, rng)
    tilter = BiasTilter(Annealer(rng, 1))
    if finishes:
        tilter.finish(layer.machine, states, clusters, 128, 1.0)
    else:
        tilter.tilt(layer.machine, states, clusters, _MOST_CHAINS)
    parameters = model.record_.parameters.with_layer(layer.astype(np.float64))
    model.record_ = replace(model.record_, parameters=parameters)
    return tilter.was_needed, given | oracles.parameters_of(model)


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian", "categorical"])
@pytest.mark.parametrize("share", [0.9, 0.05])
def test_a_cluster_gets_the_share_that_it_has_in_the_data(kind, share):
    truth = walled(kind, [0.3, 0.7])
    X = oracles.draw(truth, 3000)
    has_risen, layer = balanced(walled(kind, [share, 1 - share]), X)
    assert has_risen
    assert softmax(oracles.log_hidden_marginal(layer))[0] == pytest.approx(0.3, abs=0.04)
    assert oracles.log_p(layer, X).mean() > oracles.log_p(truth, X).mean() - 0.1


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian", "categorical"])
def test_a_lost_cluster_comes_back(kind):
    """Not to its full share: so large a change of the biases also moves the clusters' means."""
    X = oracles.draw(walled(kind, [0.3, 0.7]), 3000)
    lost = walled(kind, [1e-4, 1 - 1e-4])
    _, layer = balanced(lost, X)
    assert 0.15 < softmax(oracles.log_hidden_marginal(layer))[0] < 0.35
    assert oracles.log_p(layer, X).mean() > oracles.log_p(lost, X).mean() + 1.5


def test_a_heavy_mode_far_from_the_data_is_lowered_though_the_clusters_have_their_shares():
    sound = walled("bernoulli", [0.3, 0.7])
    X = oracles.draw(sound, 2000)
    given = oracles.with_far_mode(sound, 1, 4.0)
    assert oracles.log_p(given, X).mean() < oracles.log_p(sound, X).mean() - 3.5
    _, layer = balanced(given, X, finishes=True)
    assert oracles.log_p(layer, X).mean() > oracles.log_p(sound, X).mean() - 0.5


def test_a_fit_warns_if_its_search_found_the_shares_far_off(monkeypatch):
    X = oracles.draw(walled("bernoulli", [0.3, 0.7]), 500)
    model = BernoulliRBM(4, n_iter=60, random_state=0)
    model.fit(X)  # any warning is an error here
    tilt_biases = run.Run._tilt_biases

    def upset(self, layer, *arguments, **options):
        layer.machine.visible_bias += 0.15 * layer.machine.weights.sum(axis=0)
        tilt_biases(self, layer, *arguments, **options)

    monkeypatch.setattr(run.Run, "_tilt_biases", upset)
    monkeypatch.setattr(mcml, "_MOST_OVERREACH", 0.001)  # so that no tilt mends it
    with pytest.warns(ConvergenceWarning, match="out of equilibrium"):
        model.fit(X)


def test_a_layer_whose_chains_mix_is_left_alone():
    given = random_layer("bernoulli", 40, 3, strength=0.2)
    has_risen, layer = balanced(given, oracles.draw(random_layer("bernoulli", 40, 3, 1), 1000))
    assert not has_risen
    np.testing.assert_allclose(layer["intercept_visible"], given["intercept_visible"], atol=1e-6)


def test_the_learning_curve_counts_a_heavy_cluster_that_no_chain_is_in():
    """Or that point would pass for the best of the fit, which would then go back to it."""
    rng = np.random.default_rng(0)
    X = oracles.draw(walled("bernoulli", [0.8, 0.2]), 400).astype(np.float32)
    given = walled("bernoulli", [np.exp(-40), 1])
    idle = {"components": np.zeros((30, 100)), "intercept_hidden": np.zeros(30)}  # too many to sum
    layer = build(
        given | {name: np.concatenate([given[name], idle[name]]) for name in idle}
    ).record_.layer()
    units = layer.machine.visible
    stuck = oracles.draw(walled("bernoulli", [1, 1e-9]), 64).astype(np.float32)
    known_modes = KnownModes(stuck, UnitMixture.of(units, find_clusters(units, X, rng)))
    point = Curve(X, X, Annealer(rng, 1), prefers_mixture=True).record(
        layer.working_copy(), 0, 0, 0, known_modes
    )
    assert point.train_score == pytest.approx(oracles.log_p(given, X).mean(), abs=4)


@pytest.mark.parametrize("kind", ["bernoulli", "gaussian", "categorical"])
def test_the_annealing_base_moves_halfway_to_the_shares_that_the_machine_has(kind):
    rng = np.random.default_rng(0)
    layer = build(walled(kind, [0.9, 0.1])).record_.layer().working_copy()
    means = layer.machine.visible.mean(layer.machine.visible_field(np.float32([[0], [1]])))
    mixture = UnitMixture.of(layer.machine.visible, Clusters(means, np.array([1.0, 99.0])))
    path = MixturePath.of(layer.machine, mixture).reweighted(Annealer(rng, 1), 100)
    np.testing.assert_allclose(np.exp(path.mixture.log_weights), [0.455, 0.545], atol=0.03)


def test_the_tilt_of_a_gaussian_is_its_offset_over_its_variance():
    offsets = np.linspace(-30, 30, 2001)[:, None]
    log_weights = np.log(softmax(-((offsets[:, 0] - 2) ** 2) / (2 * 9)))
    tilt, gain, _ = _best_tilt(offsets.astype(np.float32), log_weights)
    assert tilt == pytest.approx([-2 / 9], rel=0.05)
    assert gain == pytest.approx(2**2 / (2 * 9), rel=0.05)


def test_rows_that_no_sample_is_near_do_not_lift_a_mode_that_lies_beyond_them():
    """A light mode has the last 20 units on. A few rows have six of them on, and no sample any."""
    given = walled("bernoulli", [0.5, 0.5])
    given["components"] = np.pad(given["components"], [(0, 1), (0, 20)])
    given["components"][1, 100:] = 16
    given["intercept_visible"] = np.append(given["intercept_visible"], np.full(20, -9.0))
    given["intercept_hidden"] = np.append(given["intercept_hidden"], -20 * 7 - 6)
    X = oracles.draw(given, 3000)
    X[:, 100:] = 0
    X[:200, 100:106] = 1
    _, layer = balanced(given, X)
    assert oracles.log_p(layer, X).mean() > oracles.log_p(given, X).mean() - 0.05
