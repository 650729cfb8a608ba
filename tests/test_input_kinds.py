"""Every estimator against the kinds of data that users have."""

import _thread
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import DataConversionWarning, NotFittedError

import skdbn
from tests.estimators import BINARY_MODELS, NUMBER_MODELS, REAL_MODELS, fresh, peak_bytes, rows_for

pytestmark = pytest.mark.filterwarnings(
    "ignore:A variance floor", "ignore::sklearn.exceptions.ConvergenceWarning"
)
# On extreme rows an estimate may be poor, and is then right to say so.
may_be_unreliable = pytest.mark.filterwarnings("ignore::skdbn.LikelihoodWarning")
EVERY = [*NUMBER_MODELS, "DBNClassifier"]


def fit(name, X):
    return fresh(name).fit(X, np.arange(np.shape(X)[0]) % 2)


def output(model, X):
    return model.score_samples(X) if hasattr(model, "score_samples") else model.predict_proba(X)


def data(name, **shape):
    return rows_for(name, np.random.default_rng(0), **shape)


@cache
def plain_score(name):
    return fit(name, data(name)).score(data(name))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CONTAINERS = {
    "list": np.ndarray.tolist,
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "object": lambda X: X.astype(object),
    "nothing masked": lambda X: np.ma.masked_array(X, np.zeros(X.shape, bool)),
    "frame": pd.DataFrame,
    "nullable frame": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float64", 2: "Int8"}),
}
BINARY_FORMS = {
    "bool": lambda X: X > 0,
    "uint8": lambda X: X.astype(np.uint8),
    "nullable bool": lambda X: pd.DataFrame(X).astype("boolean"),
    "csr": sparse.csr_matrix,
    "csc bool": lambda X: sparse.csc_array(X > 0),
}


@may_be_unreliable
@pytest.mark.parametrize("name", EVERY)
def test_the_container_does_not_change_the_result(name):
    X = data(name) if name in BINARY_MODELS else np.round(8 * data(name))
    expected = output(fit(name, X), X)
    forms = CONTAINERS | (BINARY_FORMS if name in BINARY_MODELS else {})
    for form, convert in forms.items():
        result = output(fit(name, convert(X)), convert(X))
        np.testing.assert_allclose(result, expected, rtol=1e-4, err_msg=form)


@pytest.mark.parametrize("name", sorted(set(BINARY_MODELS) - {"BinaryAutoregressiveNet"}))
def test_values_beyond_the_bits_are_clipped_with_a_warning(name):
    X = data(name)
    coded = np.where(X, 1 + np.arange(X.shape[1]), -1)
    with pytest.warns(DataConversionWarning, match=f"from -1 to {X.shape[1]}"):
        scores = fit(name, coded).score_samples(coded)
    np.testing.assert_allclose(scores, fit(name, X).score_samples(X))


AWKWARD = {
    "constant column": lambda X: np.column_stack([X, np.ones(len(X))]),
    "zero column": lambda X: np.column_stack([X, np.zeros(len(X))]),
    "duplicated column": lambda X: X[:, [0, 0, 1, 2]],
    "one-hot": lambda X: np.eye(4)[X.argmax(axis=1)],
    "two distinct rows": lambda X: X[np.arange(len(X)) % 2],
    "one distinct row": lambda X: X[np.zeros(len(X), int)],
    "more features than rows": lambda X: X[:9].T,
    "one feature": lambda X: X[:, :1],
    "short last batch": lambda X: np.vstack([X, X[:21]]),
}
AWKWARD_REAL = {
    "rank-deficient": lambda X: X - X.mean(axis=1, keepdims=True),
    "integers": np.round,
    "mixed scales": lambda X: X * [1e-9, 1, 1e4, 1e12],
    "float32 far from zero": lambda X: (X + 1e5).astype(np.float32),
    "heavy tails": lambda X: X / np.roll(X, 1, axis=0) ** 2,
    "outlier": lambda X: np.vstack([X, [1e9, 0, 0, 0]]),
}


@may_be_unreliable
@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("kind", AWKWARD | AWKWARD_REAL)
def test_awkward_data_gives_finite_results_and_a_strange_row_a_low_score(name, kind):
    X = (AWKWARD | AWKWARD_REAL)[kind](data("MoG" if kind in AWKWARD_REAL else name))
    X = (np.median(X, axis=0) < X) * 1.0 if kind in AWKWARD_REAL and name in BINARY_MODELS else X
    model = fit(name, X)
    strange = 1 - X[:1] if name in BINARY_MODELS else X[:1] + 1e6 * (1 + np.abs(X).max(axis=0))
    assert np.isfinite(output(model, np.vstack([X, strange]))).all()
    if name in REAL_MODELS:
        assert model.score(strange) < model.score_samples(X).min()
    if name in NUMBER_MODELS:
        assert np.isfinite(model.sample(3, random_state=0)).all()


@pytest.mark.filterwarnings("default:A variance floor")
@pytest.mark.parametrize(
    "name", sorted(set(REAL_MODELS) - {"MoIG", "MixedRBM", "LatentClassModel", "AutoregressiveNet"})
)
def test_a_floor_that_decides_the_score_is_reported(name):
    X = data(name)
    X[:, 0] = np.pi  # which shows no step
    with pytest.warns(UserWarning, match="variance floor"):
        fit(name, X)


@may_be_unreliable
@pytest.mark.parametrize("name", REAL_MODELS)
@settings(max_examples=5)
@given(powers=st.lists(st.floats(-12, 12), min_size=4, max_size=4), offset=st.floats(-1e4, 1e4))
def test_a_change_of_units_shifts_the_score_by_the_log_jacobian(name, powers, offset):
    X, scale = data(name), 10.0 ** np.array(powers[:1] * 4 if name == "MoIG" else powers)
    moved = (X + offset) * scale
    shift = fit(name, moved).score(moved) - plain_score(name)
    assert shift == pytest.approx(-np.log(scale).sum(), abs=5e-3)


@pytest.fixture(scope="module", params=NUMBER_MODELS)
def fitted(request):
    X = data(request.param)
    return fit(request.param, X), X


@may_be_unreliable
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@settings(max_examples=15)
@given(row=st.lists(st.floats(-1e100, 1e100), min_size=4, max_size=4))
def test_any_finite_row_has_a_finite_score(fitted, row):
    assert np.isfinite(fitted[0].score([row]))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[0, 1, np.inf, 0]] * 4, "infinity"),
        (np.empty((0, 4)), "0 sample"),
        ([0.0, 1, 1, 0], "2D"),
        ([["a", "b", "c", "d"]] * 4, "string"),
    ],
)
def test_bad_rows_are_named_and_a_failed_refit_changes_nothing(fitted, bad, message):
    model, X = fitted
    before = model.score_samples(X)
    takes_text = message == "string" and hasattr(model, "categories_")
    learns_text = takes_text or (message == "string" and hasattr(model, "categories"))
    for call in (model.score, model.fit)[: 2 - learns_text]:
        with pytest.raises(ValueError, match="no number" if takes_text else message):
            call(bad)
    with pytest.raises(ValueError, match="features"):
        model.score(X[:, :3])
    np.testing.assert_array_equal(model.score_samples(X), before)


@pytest.mark.parametrize("name", NUMBER_MODELS)
def test_unfitted_models_say_so(name):
    for call in (lambda m: m.score(data(name)), lambda m: m.sample()):
        with pytest.raises(NotFittedError):
            call(fresh(name))


@pytest.mark.parametrize("name", sorted(set(EVERY) - {"TransformedDensity"}))
@pytest.mark.parametrize("seed", [int, np.int64, np.random.RandomState, np.random.default_rng])
def test_every_kind_of_seed_repeats(name, seed):
    X, y = data(name), np.arange(80) % 2
    first, second = (fresh(name).set_params(random_state=seed(3)).fit(X, y) for _ in range(2))
    np.testing.assert_array_equal(output(first, X), output(second, X))


@pytest.mark.parametrize("name", EVERY)
def test_feature_names_are_kept_and_checked(name):
    frame = pd.DataFrame(data(name), columns=list("abcd"), index=range(5, 85))
    model = fit(name, frame)
    assert list(model.feature_names_in_) == list("abcd")
    with pytest.raises(ValueError, match="feature names"):
        output(model, frame[list("bacd")])
    if hasattr(model, "transform"):
        features = model.set_output(transform="pandas").transform(frame)
        assert list(features.columns) == list(model.get_feature_names_out())
        assert features.index.equals(frame.index)


@pytest.mark.parametrize("name", NUMBER_MODELS)
@pytest.mark.threads
def test_threads_may_score_one_model_at_once(name):
    X = data(name)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fit(name, X).score_samples, [X] * 4))
    np.testing.assert_array_equal(results, [fit(name, X).score_samples(X)] * 4)


@pytest.mark.parametrize("model", [skdbn.BernoulliRBM, skdbn.GaussianRBM, skdbn.SemiRestrictedRBM])
def test_one_hidden_unit_one_row_and_huge_weights(model):
    assert np.isfinite(model(1, random_state=0).fit([[1.0]]).score([[0.0], [1.0]]))
    huge = model.from_parameters([[1e4, -1e4]], [0, 0], [-5e3])
    assert np.isfinite(huge.score_samples([[0, 1], [1, 0]])).all()
    np.testing.assert_array_equal(huge.transform([[0, 1], [1, 0]]), [[0], [1]])


@pytest.mark.parametrize(
    "model",
    [
        skdbn.BernoulliRBM(2, n_iter=1, batch_size=20),
        skdbn.DeepBeliefNet([skdbn.BernoulliRBM(2, batch_size=20), 2], n_iter=1),
        skdbn.MoB(2, max_iter=2),
    ],
)
def test_wide_sparse_input_is_never_dense_whole(model):
    rng, shape = np.random.default_rng(0), (2500, 20_000)
    X = sparse.csr_array((np.ones(9000, bool), rng.integers(shape, size=(9000, 2)).T), shape)
    assert peak_bytes(lambda: model.fit(X).score(X)) < 0.4 * 8 * shape[0] * shape[1]


def test_memory_mapped_input_gives_the_same_model_without_a_copy(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float64, (200_000, 60))
    X[:] = np.random.default_rng(0).random(X.shape)
    model = skdbn.GaussianRBM(2, n_iter=1, batch_size=500, random_state=0)
    in_memory = model.fit(np.array(X)).components_
    assert peak_bytes(lambda: model.fit(X)) < X.nbytes / 2
    np.testing.assert_array_equal(model.components_, in_memory)


def interrupted(work):
    # A process started in the background ignores Ctrl-C, and the work would never end.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize("name", ["BernoulliRBM", "DeepBeliefNet"])
@pytest.mark.threads
def test_ctrl_c_ends_an_endless_fit_or_annealing_and_loses_nothing(name):
    X = data(name)
    model = fit(name, X)
    before = model.score_samples(X)
    interrupted(lambda: model.set_params(n_iter=10**8).fit(X[:, :3]))
    interrupted(model.set_params(partition=skdbn.AIS(2000, 10**6, check=False)).log_partition)
    np.testing.assert_array_equal(model.set_params(partition="auto").score_samples(X), before)


@pytest.mark.parametrize("name", ["AnnealedRBM", "SampledDeepBeliefNet"])
def test_verbose_shows_the_time_left_and_the_default_is_silent(name, capsys):
    X = data(name)
    fit(name, X).score(X)
    assert capsys.readouterr() == ("", "")
    fresh(name).set_params(verbose=1, partition=skdbn.AIS()).fit(X).score(X)
    shown = capsys.readouterr().err
    assert all(word in shown for word in ("Training", "Annealing", "Scoring", "left"))
