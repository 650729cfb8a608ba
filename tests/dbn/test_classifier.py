import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine, make_circles
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdbn import BernoulliRBM, DBNClassifier, DeepBeliefNet, GaussianRBM, SemiRestrictedRBM
from skdbn.dbn._backprop import Backprop
from skdbn.dbn._pretraining import input_scaling, unrolled
from tests.test_sklearn_compatibility import expected_failures

DIGITS, LABELS = load_digits(return_X_y=True)
X, Y = DIGITS[:300], LABELS[:300]

strict = pytest.mark.filterwarnings("error")


def quick(layers=(24,), **params):
    return DBNClassifier(layers, **{"pretrain_iter": 5, "max_iter": 60, "random_state": 0} | params)


@pytest.fixture(scope="module")
def net():
    layers = [BernoulliRBM(32), BernoulliRBM(32)]
    return DeepBeliefNet(layers, n_iter=30, random_state=0).fit(DIGITS / 16)


@parametrize_with_checks(
    [DBNClassifier((30,), pretrain_iter=5, max_iter=100)], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@strict
def test_digits_at_default_settings():
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    assert cross_val_score(DBNClassifier(random_state=0), DIGITS, LABELS, cv=folds).mean() >= 0.97


def test_learns_where_pretraining_finds_no_correlations():
    rows, y = make_circles(600, noise=0.1, factor=0.5, random_state=0)
    assert DBNClassifier(random_state=0).fit(rows[:400], y[:400]).score(rows[400:], y[400:]) > 0.95


def test_predictions_follow_the_documented_attributes():
    model = quick((12, 8)).fit(X, Y)
    states = np.clip((DIGITS - model.input_offset_) * model.input_gain_, 0, 1)
    for weights, bias in zip(model.coefs_, model.intercepts_, strict=True):
        logits = states @ weights + bias
        states = expit(logits)
    assert_allclose(model.predict_proba(DIGITS), softmax(logits, axis=1))
    assert model.score(DIGITS, LABELS) == np.mean(logits.argmax(axis=1) == LABELS)


@pytest.mark.parametrize("fine_tune_iter", [0, 3])
@pytest.mark.parametrize("first", [BernoulliRBM(5), GaussianRBM(5), GaussianRBM(5, sigma=30.0)])
def test_unrolled_network_computes_the_nets_transform(first, fine_tune_iter):
    rows = np.random.default_rng(0).random((200, 4)) ** 3
    rows = 1e6 + 100 * rows if isinstance(first, GaussianRBM) else rows
    net = DeepBeliefNet([first, 4, 3], n_iter=20, fine_tune_iter=fine_tune_iter, random_state=0)
    hidden, states = unrolled(net.fit(rows)), input_scaling(net)(rows)
    for weights, bias in zip(hidden.weights, hidden.biases, strict=True):
        states = expit(states @ weights.T + bias)
    assert_allclose(states, net.transform(rows), rtol=1e-7)


@pytest.mark.parametrize("pretrain", [True, False])
def test_pretrain_decides_where_fine_tuning_starts(net, pretrain):
    model = quick(net, pretrain=pretrain, max_iter=1, learning_rate=1e-9).fit(X / 16, Y)
    assert [weights.shape for weights in model.coefs_] == [(64, 32), (32, 32), (32, 10)]
    kept = np.isclose(model.coefs_[0].T, net.layers_[0].components_, atol=1e-5).all(axis=1)
    assert kept.mean() > 0.9 if pretrain else not kept.any()
    assert (model.dbn_ is not None) == pretrain


@pytest.mark.parametrize("wrap", [lambda net: net, FrozenEstimator])
def test_fitted_net_is_neither_retrained_nor_changed(net, wrap, monkeypatch):
    before = joblib.hash(net)
    monkeypatch.delattr("skdbn.dbn._layers.fit_layer")
    pipeline = make_pipeline(quick(wrap(net)))
    assert cross_val_score(pipeline, X / 16, Y, cv=2, error_score="raise").mean() > 0.7
    search = GridSearchCV(quick(wrap(net)), {"dropout": [0, 0.1]}, cv=2, error_score="raise")
    found = search.fit(X / 16, Y).best_estimator_.dbn_
    assert found is not net
    assert_array_equal(found.transform(X / 16), net.transform(X / 16))
    assert joblib.hash(net) == before


def test_frozen_net_survives_as_a_grid_value_in_worker_processes(net):
    search = GridSearchCV(quick(), {"layers": [FrozenEstimator(net)]}, cv=2, n_jobs=2)
    scores = cross_val_score(quick(net), X / 16, Y, cv=2)
    assert search.fit(X / 16, Y).best_score_ == pytest.approx(scores.mean())


def test_fitted_net_refuses_what_does_not_suit_it(net):
    with pytest.raises(ValueError, match="not retrained"):
        quick(net).set_params(layers__n_iter=1)
    with pytest.raises(ValueError, match="DeepBeliefNet is expecting 64 features"):
        quick(net).fit(X[:, :9] / 16, Y)
    with pytest.raises(NotFittedError):
        quick(FrozenEstimator(DeepBeliefNet())).fit(X, Y)
    with pytest.warns(DataConversionWarning, match="ranges from 0 to 16"):
        model = quick(net, max_iter=1).fit(X, Y)
    with pytest.warns(DataConversionWarning, match="ranges from 0 to 16"):
        model.predict(X)


@strict
@pytest.mark.parametrize("pretrain", [True, False])
@pytest.mark.parametrize(
    "layers",
    [DeepBeliefNet((24, 24), n_iter=5), [GaussianRBM(24), 24], [SemiRestrictedRBM(24)]],
)
def test_unfitted_layers_are_trained_as_copies_without_warnings(layers, pretrain):
    before = joblib.hash(layers)
    model = quick(layers, pretrain=pretrain).fit(X, Y)
    assert model.score(X, Y) > 0.9
    assert_array_equal(clone(model).fit(X, Y).coefs_[0], model.coefs_[0])
    assert joblib.hash(layers) == before


def test_layers_are_searchable():
    grid = {"layer0__n_iter": [2], "layer1": [7], "max_iter": [2]}
    best = GridSearchCV(quick((5, 5)), grid, cv=2).fit(X, Y).best_estimator_
    assert [(rbm.n_components, rbm.n_iter_) for rbm in best.dbn_.layers_] == [(5, 2), (7, 5)]


def test_sizes_use_the_feature_recipe_unless_told_otherwise():
    model = quick([4, 4, BernoulliRBM(4)], max_iter=1).set_params(layer1__optimizer="adam")
    found = [(r.algorithm, r.optimizer, r.learning_rate) for r in model.fit(X, Y).dbn_.layers_]
    assert found[:2] == [("cd", "sgd", 0.05), ("cd", "adam", "auto")]
    assert model.dbn_.layers_[2].optimizer == BernoulliRBM().optimizer


@strict
@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: rows / 16,
        lambda rows: (15 * rows).astype(np.uint8),
        lambda rows: (rows - 8).astype(np.int8),
        lambda rows: (rows + 1e6).astype(np.float32),
        lambda rows: rows * np.logspace(-100, 100, 64),
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.csc_array,
    ],
)
def test_units_and_types_change_nothing(convert):
    found = quick(max_iter=10).fit(convert(X), Y).predict_proba(convert(X))
    assert_allclose(found, quick(max_iter=10).fit(X, Y).predict_proba(X), atol=1e-4)


def test_bits_spins_and_nullable_frames_agree():
    pandas = pytest.importorskip("pandas")
    bits = X > 7
    frame = pandas.DataFrame(bits).astype("Int64").add_prefix("pixel")
    expected = quick(max_iter=4).fit(bits, Y).predict_proba(bits)
    for rows in (2 * bits - 1, 255 * bits, frame):
        model = quick(max_iter=4).fit(rows, pandas.Series(Y, dtype="category"))
        assert_allclose(model.predict_proba(rows), expected)
    assert model.feature_names_in_[1] == model.dbn_.feature_names_in_[1] == "pixel1"


@strict
def test_outliers_and_degenerate_columns_do_no_harm():
    rows, y = load_wine(return_X_y=True)
    rows = np.column_stack([rows, rows[:, 0], np.ones(len(rows))])
    rows[0] = 1e12
    assert DBNClassifier(random_state=0).fit(rows[::2], y[::2]).score(rows[1::2], y[1::2]) > 0.92


@strict
@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    n_rows=st.integers(2, 12),
    n_features=st.integers(1, 15),
    first=st.sampled_from([1, 3, GaussianRBM(2)]),
    scale=st.sampled_from([0.0, 1e-100, 1.0, 1e100]),
)
def test_any_row_gets_finite_probabilities_of_its_own(n_rows, n_features, first, scale):
    rows = scale * np.random.default_rng(0).standard_cauchy((n_rows, n_features))
    model = quick([first], max_iter=3, batch_size=5).fit(rows, np.arange(n_rows) % 2)
    rows = np.vstack([rows, np.full(n_features, -1e149)])
    log_proba = model.predict_log_proba(rows)
    assert np.isfinite(log_proba).all()
    assert_allclose(np.exp(log_proba).sum(axis=1), 1)
    assert_allclose(model.predict_log_proba(rows[1:2]), log_proba[1:2])


@pytest.mark.filterwarnings("ignore:Training diverged")
def test_wide_sparse_rows_are_never_dense_at_once():
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(4000), 3), rng.integers(20_000, size=12_000, dtype=np.int32)
    rows = sparse.csr_array((rng.normal(size=12_000), places), shape=(4000, 20_000))
    tracemalloc.start()
    quick([2], pretrain_iter=1, max_iter=1).fit(rows, np.arange(4000) % 2).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 4000 * 20_000


@pytest.mark.threads
def test_threads_and_pickling_change_no_bit():
    one, two = (
        quick((512, 512), pretrain_iter=1, max_iter=1, random_state=np.random.default_rng(0))
        .set_params(n_jobs=n_jobs)
        .fit(X, Y)
        for n_jobs in (1, 2)
    )
    saved = pickle.dumps(two)
    assert b"skdbn." not in saved
    assert_array_equal(pickle.loads(saved).predict_proba(X), one.predict_proba(X))


def test_weight_decay_shrinks_the_weights():
    plain, decayed = (quick(weight_decay=decay).fit(X, Y).coefs_[0] for decay in (0, 0.01))
    assert np.linalg.norm(decayed) < np.linalg.norm(plain) / 2


def test_a_rate_far_too_high_is_named():
    with pytest.warns(ConvergenceWarning, match="Lower learning_rate"):
        quick(learning_rate=1e3).fit(X, Y)
    with pytest.raises(ValueError, match="Lower learning_rate"):
        quick(learning_rate=1e39).fit(X, Y)


def test_an_interrupted_refit_leaves_the_model_whole(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    model = quick().fit(X, Y)
    before = model.predict(X)
    monkeypatch.setattr(Backprop, "step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :5], Y % 2)
    assert_array_equal(model.predict(X), before)


def test_verbose_shows_both_stages(capsys):
    quick().fit(X, Y)
    assert not capsys.readouterr().err
    quick(verbose=1).fit(X, Y)
    shown = capsys.readouterr().err
    assert "Training 64 x 24" in shown
    assert "Fine-tuning: 100%" in shown


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"layers": ()}, "layers must be"),
        ({"layers": [5, GaussianRBM(3)]}, "only be the first"),
        ({"layers": [SemiRestrictedRBM(0)]}, "nothing to predict by"),
        ({"layers": [10**9]}, "GiB"),
        ({"layers": DeepBeliefNet(), "layer_params": {"layer0__n_iter": 1}}, "layer_params"),
        ({"pretrain": "no"}, "pretrain must be"),
        ({"pretrain_iter": 0}, "pretrain_iter"),
        ({"max_iter": 0}, "max_iter"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"batch_size": 0}, "batch_size"),
        ({"dropout": 1}, "dropout"),
        ({"input_dropout": -1}, "input_dropout"),
        ({"validation_fraction": 1}, "validation_fraction"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        quick(**params).fit(X, Y)
