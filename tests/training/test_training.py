import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from skdbn import BernoulliRBM, DeepBoltzmannMachine, GaussianRBM, MoB, SemiRestrictedRBM
from skdbn._data.schema import Batch, Schema
from skdbn._machines.samples import Samples
from skdbn._runtime.rows import Rows
from skdbn._training.inputs import hidden_rows
from skdbn._training.length import falling_rate
from skdbn._training.loop import epoch
from skdbn._training.negative import SAMPLERS
from skdbn._training.optimiser import Optimiser
from skdbn._training.trainer import Learner
from skdbn.rbm._gaussian import GaussianParameters
from tests import oracles
from tests.oracles import KINDS, build, estimator_class, random_layer


def teacher_problem(kind):
    """Return rows, and the scores of the true model and of the best independent one."""
    layer = random_layer(kind, 6, 3, seed=2, strength=2.0)
    layer["intercept_hidden"] = -layer["components"].sum(axis=1) / 2
    layer["intercept_visible"] = -layer["components"].sum(axis=0) / 2
    if kind == "gaussian":
        layer["intercept_visible"] *= layer["sigma"]
        layer["intercept_hidden"] *= 0
    if kind == "semi":
        layer["intercept_visible"] -= layer["lateral"].sum(axis=0) / 2
    X = oracles.draw(layer, 2000)
    mean = X.mean(axis=0)
    if kind == "gaussian":
        entropy = np.log(2 * np.pi * np.e * X.var(axis=0)).sum() / 2
    else:
        entropy = -(mean * np.log(mean) + (1 - mean) * np.log1p(-mean)).sum()
    return estimator_class(layer), X, oracles.log_p(layer, X).mean(), -entropy


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"algorithm": "cd", "n_gibbs_steps": 5, "n_iter": 60},
        {"algorithm": "pt", "n_iter": 40},
        {
            "optimizer": "sgd",
            "algorithm": "cd",
            "n_gibbs_steps": 5,
            "learning_rate": 0.01,
            "n_iter": 150,
        },
        {"n_chains": 250, "batch_size": 64, "n_iter": 40},
    ],
    ids=str,
)
def test_training_closes_most_of_the_gap_to_the_true_model(kind, params):
    model, X, best, independent = teacher_problem(kind)
    score = model(6, random_state=0, **params).fit(X).score(X)
    assert score - independent > 0.7 * (best - independent)


def test_mean_field_training_learns():
    _, X, best, independent = teacher_problem("semi")
    model = SemiRestrictedRBM(
        6, lateral_sampler="mean_field", algorithm="cd", n_iter=20, random_state=0
    )
    assert model.fit(X).score(X) - independent > 0.3 * (best - independent)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("chunk", [20, 2000])
def test_partial_fit_learns_from_chunks_of_any_size(kind, chunk):
    model, X, best, independent = teacher_problem(kind)
    model = model(6, random_state=0)
    for start in list(range(0, 2000, chunk)) * (8 if chunk == 20 else 40):
        model.partial_fit(X[start : start + chunk])
    assert model.score(X) - independent > 0.6 * (best - independent)


@pytest.mark.parametrize("algorithm", SAMPLERS)
def test_partial_fit_resumes_after_pickling(algorithm):
    _, X, _, _ = teacher_problem("gaussian")
    model = GaussianRBM(3, algorithm=algorithm, random_state=0).partial_fit(X[:300])
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(model.partial_fit(X).components_, copy.partial_fit(X).components_)


@pytest.mark.parametrize("kind", ["bernoulli", "semi"])
@pytest.mark.parametrize("algorithm", ["pcd", "pt"])
def test_negative_chains_sample_the_model(kind, algorithm):
    layer, states = random_layer(kind, 3, 2, strength=1.5), oracles.all_states(3)
    model = build(layer, algorithm=algorithm, n_chains=20_000)
    start, rng = np.zeros((1, 3), np.float32), np.random.default_rng(0)
    fitted = model.record_.layer().working_copy()
    sampler = SAMPLERS[algorithm](
        fitted.machine, model.record_.parameters.recipe(model, fitted, 1), start, rng
    )
    for _ in range(30):
        chains = sampler.draw(start, np.zeros((1, 2), np.float32), 2)
        chains.draw_hidden()
    oracles.assert_frequencies(chains.visible, states, np.exp(oracles.log_p(layer, states)))


def test_sgd_is_the_rule_of_the_paper():
    model = build(random_layer("semi", 3, 2), optimizer="sgd", learning_rate=0.1, weight_decay=0.5)
    learner = Learner(
        model.record_.layer(), model.record_.parameters.recipe(model, model.record_.layer(), 1)
    )
    machine = learner.layer.machine
    samples = Samples(machine.coupling, 1, 1)
    samples.visible[:], samples.hidden[:] = [[1, 1, 0], [0, 1, 1]], [[1, 0.5], [0.25, 0]]
    gradient = np.outer([1, 0.5], [1, 1, 0]) - np.outer([0.25, 0], [0, 1, 1])
    weights, velocity = model.components_.copy(), 0
    for _ in range(3):
        learner.update(samples)
        velocity = 0.9 * velocity + gradient - 0.5 * weights
        weights += 0.1 * velocity
    np.testing.assert_allclose(machine.weights, weights, atol=1e-6)


def test_decay_with_a_scale_is_the_slope_of_a_heavy_tailed_prior():
    rule = {"optimizer": "sgd", "learning_rate": 0.1, "weight_decay": 0.5, "decay_scale": 0.3}
    model = build(random_layer("semi", 3, 2), lateral_learning_rate=0.1, **rule)
    learner = Learner(
        model.record_.layer(), model.record_.parameters.recipe(model, model.record_.layer(), 1)
    )
    machine = learner.layer.machine
    samples = Samples(machine.coupling, 1, 1)
    samples.visible[:] = samples.hidden[:] = 1  # both phases alike, so that only the prior acts
    learner.update(samples)

    def log_prior(w):
        return -0.5 * 0.3**2 / 2 * np.log1p((w / 0.3) ** 2)

    for before, after in [(model.components_, machine.weights), (model.lateral_, machine.lateral)]:
        slope = (log_prior(before + 1e-6) - log_prior(before - 1e-6)) / 2e-6
        np.testing.assert_allclose(after, before + 0.1 * slope, atol=1e-6)
    np.testing.assert_allclose(machine.hidden_bias, model.intercept_hidden_, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*hidden units are dead")  # one is enough
@pytest.mark.parametrize("model", [BernoulliRBM(4), DeepBoltzmannMachine((4, 2))], ids=repr)
def test_a_heavy_tailed_prior_spares_the_few_large_weights(model):
    """Two columns are copies of each other, and the rest are noise."""
    X = np.random.default_rng(0).integers(2, size=(2000, 12))
    X[:, 1] = X[:, 0]
    model.set_params(n_iter=60, learning_rate=0.05, weight_decay=0.05, random_state=0)
    gaussian, heavy = (model.set_params(decay_scale=s).fit(X).score(X) for s in (None, 1.0))
    assert gaussian + 0.2 < heavy < -11 * np.log(2)


def test_adam_is_the_rule_of_kingma_and_ba():
    values = {"matrix": np.ones((1, 2), np.float32), "vector": np.ones(2, np.float32)}
    optimiser = Optimiser(values, "adam", momentum=0.8)
    optimiser.decays = {"matrix": 0.5}
    expected, mean, square = np.ones((2, 2)), 0, 0
    for t, gradient in enumerate(np.random.default_rng(0).normal(size=(5, 2)), 1):
        for out in optimiser.gradient.values():
            out[:] = gradient
        optimiser.step({"matrix": 0.1, "vector": 0.3}, 0.5)
        slope = gradient - [[0.5], [0]] * expected
        mean = 0.8 * mean + 0.2 * slope
        square = 0.99 * square + 0.01 * slope**2
        expected += [[0.05], [0.15]] * mean / (1 - 0.8**t) / np.sqrt(square / (1 - 0.99**t))
    np.testing.assert_allclose([values["matrix"][0], values["vector"]], expected, atol=1e-4)


def test_the_rate_is_constant_at_first_and_then_falls_as_a_square():
    factors = [falling_rate(done) for done in (0, 0.4, 0.7, 1)]
    assert factors == pytest.approx([1, 1, 0.25, 0])


def test_an_automatic_fit_does_not_learn_noise():
    X, test = np.split((np.random.default_rng(0).random((1150, 16)) < 0.3).astype(float), [150])
    stopped = BernoulliRBM(100, random_state=0).fit(X)
    long = BernoulliRBM(100, n_iter=2000, weight_decay=0, random_state=0).fit(X)
    assert stopped.score(test) > MoB().fit(X).score(test) - 0.2
    assert stopped.score(test) > long.score(test) + 1


def test_the_learning_curve_ends_near_the_exact_score():
    model, X, _, _ = teacher_problem("gaussian")
    model = model(4, n_iter=40, validation_fraction=0.5, random_state=0).fit(X)
    curve = model.learning_curve_
    assert curve["epoch"][0] == 0 and curve["epoch"][-1] == pytest.approx(40)
    ends = [curve[f"{part}_log_likelihood"][-1] for part in ("train", "validation")]
    assert np.mean(ends) == pytest.approx(model.score(X), abs=0.15)
    assert curve["reconstruction_error"][-1] < curve["reconstruction_error"][0]


def test_an_epoch_holds_each_row_once_in_even_batches():
    batches = list(epoch(Rows.of(np.arange(1001.0)[:, None]), 100, np.random.default_rng(0)))
    assert {len(batch) for batch in batches} == {91}
    np.testing.assert_array_equal(np.sort(np.concatenate(batches)[:, 0]), np.arange(1001))


def test_hidden_states_are_drawn_afresh():
    rng = np.random.default_rng(0)
    layer = build(random_layer("bernoulli", 2, 30)).record_.layer()
    rows = hidden_rows(Rows.of(np.ones((1, 2), np.float32)), layer, rng)
    first, second = (next(epoch(rows, 1, rng)) for _ in range(2))
    assert set(first.ravel()) == {0, 1} and not np.array_equal(first, second)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_overflow_is_an_error_that_leaves_the_model_whole(method):
    _, X, _, _ = teacher_problem("gaussian")
    model = GaussianRBM(4, n_iter=2, random_state=0).fit(X)
    score = model.score(X)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        getattr(model.set_params(optimizer="sgd", learning_rate=1e3), method)(X)
    assert model.score(X) == score


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_saturation_is_reported(optimizer):
    _, X, _, _ = teacher_problem("bernoulli")
    with pytest.warns(ConvergenceWarning, match=r"diverged.*learning_rate"):
        model = BernoulliRBM(
            8, optimizer=optimizer, learning_rate=300, n_iter=5, random_state=0
        ).fit(X)
    assert np.isfinite(model.score(X))


@pytest.mark.threads
@pytest.mark.parametrize("algorithm", ["auto", "cd"])  # in shards, and whole
def test_a_large_fit_has_the_same_bits_on_any_number_of_threads(algorithm):
    X = np.random.default_rng(0).random((200, 500)) < 0.5
    model = BernoulliRBM(600, n_iter=2, algorithm=algorithm, random_state=0)
    one, two = (model.set_params(n_jobs=n).fit(X).components_ for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize(("n_rows", "rate"), [(60, 3.0), (1000, 5.0)])
def test_early_stopping_does_not_hide_a_rate_far_too_high(n_rows, rate):
    X = load_digits().data[:n_rows] > 7
    rbm = BernoulliRBM(16, learning_rate=rate, optimizer="adam", algorithm="pcd", random_state=0)
    with pytest.warns(ConvergenceWarning, match="learning_rate"):
        rbm.fit(X)


def test_sgd_with_a_fixed_sigma_steps_along_standardised_rows():
    X = np.array([[-3.0], [3.0]])
    model = GaussianRBM(1, sigma=1.5, optimizer="sgd", learning_rate=1.0)
    parameters, layer = GaussianParameters.blank(model, Schema(1), Batch(X))
    learner = Learner(layer, parameters.recipe(model, layer, 2))
    samples = Samples(layer.machine.coupling, 1, 1)
    samples.visible[:] = layer.codec.encode(X[::-1])
    samples.hidden[:] = [[1], [0]]
    learner.update(samples)
    assert learner.layer.machine.weights[0, 0] == pytest.approx(X[1, 0] / X.std())


@pytest.mark.parametrize("n_hidden", [0, 4])
def test_the_mean_field_trains_with_a_tracked_likelihood_too_wide_to_enumerate(n_hidden):
    X = load_digits().data[:300, 16:48] > 7
    model = SemiRestrictedRBM(n_hidden, lateral_sampler="mean_field", n_iter=30, random_state=0)
    curve = model.set_params(validation_fraction=0.1).fit(X).learning_curve_
    assert curve["train_log_likelihood"][-1] == pytest.approx(model.score(X), abs=0.5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_fitted", [False, True])
def test_partial_fit_learns_from_a_start_without_weights(kind, is_fitted):
    model, X, best, independent = teacher_problem(kind)
    model = model(6, n_iter=0, random_state=0)
    if is_fitted:
        assert not model.fit(X).components_.any()
    for _ in range(40):
        model.partial_fit(X)
    assert model.score(X) - independent > 0.6 * (best - independent)
    assert len(np.unique(model.components_, axis=0)) == 6


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("model", [BernoulliRBM, GaussianRBM])
def test_a_rate_that_kills_units_is_named(model, method):
    rng = np.random.default_rng(0)
    X = rng.beta(2, 2, (9000, 1)) * rng.random((9000, 12))
    killer = model(60, optimizer="adam", learning_rate=1.0, n_iter=3, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"units are dead.*learning_rate \(now 1(\.0)?\)"):
        getattr(killer, method)(X)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_units_that_lateral_weights_leave_idle_are_reported_only_at_a_high_rate():
    X = np.random.default_rng(0).integers(2, size=(9000, 3))
    idle = np.full((4, 3), 0.01), np.zeros(3), np.full(4, -20)
    SemiRestrictedRBM.from_parameters(*idle).partial_fit(X)
    hasty = SemiRestrictedRBM.from_parameters(*idle, optimizer="adam", learning_rate=0.05)
    with pytest.warns(ConvergenceWarning, match="units are dead"):
        hasty.partial_fit(X)
