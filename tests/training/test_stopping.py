"""What a fit does once the held-out rows show overfitting."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from skdbn import AIS, BernoulliRBM, GaussianRBM
from skdbn._training import stopping
from skdbn._training.curve import Checkpoint
from skdbn._training.recipe import Recipe
from tests.oracles import build, random_layer

RECIPE = Recipe(0.01, 10, 10, "pcd", 1, "adam", 0.9, 0.0)


def checkpoint(given, train_score, scores=(0.0,), error=0.0):
    layer = build(given).record_.layer()
    return Checkpoint(layer, 0, np.array(scores), error, np.array([train_score]))


def test_the_holding_decay_levels_the_penalised_likelihood():
    early, late = (random_layer("bernoulli", 5, 3, strength=strength) for strength in (0.5, 1.5))
    decay = checkpoint(late, -2.0).holding_decay(checkpoint(early, -3.0), RECIPE)
    penalties = [decay / 2 * np.square(layer["components"]).sum() for layer in (early, late)]
    assert -3.0 - penalties[0] == pytest.approx(-2.0 - penalties[1])
    assert checkpoint(early, -2.0).holding_decay(checkpoint(late, -3.0), RECIPE) == 0


def test_a_loss_on_held_out_rows_alone_is_overfitting_and_on_all_rows_a_collapse():
    layer = random_layer("bernoulli", 5, 3)
    best = checkpoint(layer, -3.0, [-4.0, -4.0])
    overfitted = checkpoint(layer, -2.0, [-5.0, -5.2])
    collapsed = checkpoint(layer, -6.0, [-6.0, -6.0], error=0.25)
    assert overfitted.overfits(best, n_rows=100) and not collapsed.overfits(best, n_rows=100)
    # 23 parameters can cost 0.01 nats on these rows, far less than the noise of 0.07.
    assert not overfitted.overfits(best, n_rows=1000)
    assert overfitted.shortfall(best) < 0
    assert collapsed.shortfall(best) == pytest.approx(2 - 2 * 0.25)


def test_the_loss_on_one_outlier_is_overfitting_however_noisy_it_makes_the_mean():
    layer = random_layer("bernoulli", 20, 10)
    best = checkpoint(layer, -3.0, np.zeros(30))
    assert checkpoint(layer, -2.0, [-200.0] + [0.0] * 29).overfits(best, n_rows=100)


@pytest.mark.parametrize("is_ruined", [False, True])
def test_a_collapse_is_undone_but_an_overrated_checkpoint_is_no_collapse(monkeypatch, is_ruined):
    undo_collapse = stopping._undo_collapse

    def with_overrated_best(run, last, best):
        if is_ruined:
            run.trainer.layer.machine.visible_bias += 3
            last = run.remeasure(replace(last, layer=run.trainer.layer))
        overrated = replace(best, scores=best.scores + 5, train_scores=best.train_scores + 5)
        undo_collapse(run, last, overrated)

    X = load_digits().data[:60] > 7
    model = BernoulliRBM(20, partition=AIS(tol=0.05), random_state=0)
    undisturbed = model.fit(X).components_
    monkeypatch.setattr(stopping, "_undo_collapse", with_overrated_best)
    if is_ruined:
        with pytest.warns(ConvergenceWarning, match="collapsed"):
            assert model.fit(X).score(X) > BernoulliRBM(1, n_iter=0).fit(X).score(X)
    else:
        np.testing.assert_array_equal(model.fit(X).components_, undisturbed)


def test_only_an_automatic_decay_is_raised_and_that_beats_stopping():
    X, test = np.split(np.random.default_rng(0).permutation(load_digits().data > 7), [200])
    model = BernoulliRBM(64, partition=AIS(tol=0.03), random_state=0)
    raised = model.fit(X).score(test)
    stated = model.set_params(weight_decay=0.0015).fit(X).score(test)  # where "auto" starts
    assert raised > stated + 0.1


def test_the_decay_spares_a_wide_start_whose_tails_fit_outliers(monkeypatch):
    rng = np.random.default_rng(0)
    X, outliers = rng.normal(size=(300, 20)), 3 * rng.normal(size=(1000, 20))
    model = GaussianRBM(partition=AIS(tol=0.03), random_state=0)
    spared = model.fit(X).score(outliers)
    monkeypatch.setattr(stopping, "_OUTGROWN", 0)
    assert spared > model.fit(X).score(outliers) + 1


def test_a_fit_that_has_learned_all_there_is_stops_long_before_its_plan():
    rng = np.random.default_rng(0)
    chances = np.where(rng.random((3, 12)) < 0.5, 0.1, 0.9)
    X = rng.random((25_000, 12)) < chances[rng.integers(3, size=25_000)]
    train, test = X[:20_000], X[20_000:]
    truth = np.log(np.where(test[:, None], chances, 1 - chances).prod(axis=2).mean(axis=1)).mean()
    model = BernoulliRBM(8, random_state=0).fit(train)
    assert model.n_iter_ < 100
    assert model.score(test) > truth - 0.02
