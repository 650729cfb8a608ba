from itertools import pairwise, repeat

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp

from skdbn._runtime.rows import Rows
from skdbn._training.loop import take_steps
from skdbn.dbn._backprop import Backprop, Network, Pass
from skdbn.dbn._inputs import unit_range
from skdbn.dbn._tasks import Classes
from skdbn.dbn._tuning import Labelled, Plan, tune


def problem(widths, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    weights = [rng.normal(size=(above, below)) for below, above in pairwise(widths)]
    network = Network(weights, [rng.normal(size=width) for width in widths[1:]])
    states = rng.normal(size=(n_rows, widths[0])).astype(np.float32)
    return network.astype(np.float32), states, rng.integers(widths[-1], size=n_rows), rng


def naive_loss(network, states, labels, masks):
    for weights, bias, mask in zip(network.weights, network.biases, masks, strict=True):
        logits = (states * mask) @ weights.T + bias
        states = expit(logits)
    return np.mean(logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    widths=st.lists(st.integers(1, 5), min_size=2, max_size=4),
    n_classes=st.integers(2, 4),
    n_rows=st.integers(1, 9),
    dropout=st.sampled_from([0.0, 0.3]),
    centre=st.sampled_from([0.0, 0.4]),
)
def test_gradient_agrees_with_finite_differences(widths, n_classes, n_rows, dropout, centre):
    network, states, labels, rng = problem([*widths, n_classes], n_rows)
    batch, gradient = Pass(network, n_rows, [dropout] * len(widths), rng), network.astype("f4")
    loss = batch.forward(states, labels, Classes())
    masks = [(inputs != 0) / (1 - dropout) for inputs in batch.inputs]
    batch.backward([np.full(width, centre, np.float32) for width in widths], gradient)
    exact = network.astype(np.float64)
    assert loss == pytest.approx(naive_loss(exact, states, labels, masks), abs=1e-5)

    def moved(which, index, step):
        other = exact.astype(np.float64)
        other.arrays()[which][index] += step
        if which < len(widths):  # a weight about a centre moves its unit's bias too
            other.biases[which][index[0]] -= step * centre
        return naive_loss(other, states, labels, masks)

    for which, slopes in enumerate(gradient.arrays()):
        for index in np.ndindex(slopes.shape):
            rise = (moved(which, index, 1e-5) - moved(which, index, -1e-5)) / 2e-5
            assert -slopes[index] == pytest.approx(rise, rel=1e-4, abs=1e-5)


def test_dropout_keeps_the_mean_input():
    network, _, labels, rng = problem([50, 3, 2], 400)
    batch = Pass(network, 400, [0.2, 0.0], rng)
    batch.forward(np.ones((400, 50), np.float32), labels, Classes())
    assert_allclose(np.unique(batch.inputs[0]), [0, 1.25])
    assert abs(batch.inputs[0].mean() - 1) < 4 * 0.5 / np.sqrt(400 * 50)


def test_steps_do_not_depend_on_the_origin_of_the_inputs():
    network, states, labels, rng = problem([4, 5, 3], 30)
    shifted = network.astype(np.float32)
    shifted.biases[0] -= 3 * shifted.weights[0].sum(axis=1)
    results = []
    for start, rows in ((network, states), (shifted, states + 3)):
        trainer = Backprop(start, Classes(), 0.01, [0.0, 0.0], 0.0, rng)
        trainer.step((rows, labels), 1.0)
        first_loss = trainer.total_loss
        take_steps(trainer, repeat((rows, labels)), [1.0] * 29, lambda n: None)
        assert trainer.total_loss / 30 < first_loss
        results.append(trainer.network.outputs(rows))
    assert_allclose(*results, atol=1e-3)


def test_huge_logits_give_the_exact_loss():
    network, states, labels, rng = problem([3, 4, 3], 10)
    network.weights[-1] *= 1e4
    loss = Pass(network, 10, [0.0, 0.0], rng).forward(states, labels, Classes())
    assert loss == pytest.approx(naive_loss(network.astype(float), states, labels, [1, 1]), 1e-4)


def labelled(states, labels):
    return Labelled(Rows.of(states.astype(np.float32)), labels, Classes())


def test_folds_are_stratified_and_disjoint_and_leave_every_class_to_train_on():
    labels = np.repeat([0, 1, 2, 3], [100, 49, 1, 50])
    folds = labelled(np.arange(200.0)[:, None], labels).folds(0.1, np.random.default_rng(0))
    assert np.bincount(labels[folds[0].held_out.rows.index]).tolist() == [10, 4, 0, 5]
    for held_out, rest in folds:
        assert sorted([*held_out.rows.index, *rest.rows.index]) == list(range(200))
        counts = np.bincount(labels[held_out.rows.index])
        assert np.abs(counts - [10, 4.5, 0, 5]).max() <= 1
        assert not counts[2]
    judges = np.concatenate([fold.held_out.rows.index for fold in folds])
    assert len(set(judges)) == len(judges) > 90


def test_batches_keep_rows_with_their_labels_and_cover_an_epoch():
    data = labelled(np.arange(23.0)[:, None], np.arange(23))
    batches = data.batches(10, np.random.default_rng(0))
    states, labels = map(np.concatenate, zip(*(next(batches) for _ in range(3)), strict=True))
    assert_array_equal(states[:, 0], labels)
    assert sorted(labels) == list(range(23))


@pytest.mark.parametrize("fraction", [0.0, 0.3])
def test_noise_is_stopped_early_only_with_held_out_rows(fraction):
    network, states, labels, rng = problem([10, 30, 2], 200)
    plan = Plan(300, 0.01, 50, [0.0, 0.0], 0.0, fraction, patience=3)
    tuned = tune(network, labelled(states, labels), plan, rng, 1, 0)
    accuracy = np.mean(tuned.network.outputs(states).argmax(axis=1) == labels)
    if fraction:
        best = tuned.curve["validation_brier"].argmin()
        epochs = tuned.curve["validation_epoch"]
        assert len(epochs) == best + 4
        assert tuned.n_epochs == epochs[-1] + epochs[best]
        assert accuracy < 0.9
    else:
        assert tuned.n_epochs == 300
        assert accuracy > 0.95


def test_unit_range_keeps_rare_ink_and_ignores_outliers_and_constants():
    ramp = np.linspace(0, 1, 1001)
    ink, wild = np.r_[np.zeros(991), np.linspace(25.5, 255, 10)], np.r_[ramp[:-1], 1e9]
    X = np.column_stack([1e6 + 4 * ramp, ink, wild, np.full(1001, 7.0)])
    inputs = unit_range(X)(X)
    assert_allclose(inputs[:, :2], np.column_stack([ramp, ink / 255]), atol=1e-9)
    assert_allclose(inputs[:-1, 2], ramp[:-1] / 2.25)  # the upper quartile and 3 times 0.5
    assert inputs[-1, 2] == 1
    assert not unit_range(X)(X + 5)[:, 3].any()
