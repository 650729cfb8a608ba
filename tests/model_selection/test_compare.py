import pickle
import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.decomposition import PCA, FastICA
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.neighbors import KernelDensity
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skdbn import LikelihoodWarning, TransformedDensity, compare_models
from tests.model_selection.fakes import Coins, Estimated

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HOLDOUT = [(np.arange(100), np.arange(100, 300))]


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(300, 2))


def test_scores_are_means_of_score_samples_on_the_same_folds(X):
    result = compare_models({"kde": KernelDensity(), "mog": GaussianMixture()}, X, cv=KFold(3))
    assert_allclose(result["mog"].fold_means, cross_val_score(GaussianMixture(), X, cv=3))
    # KernelDensity.score is a sum.
    assert result["kde"].mean == pytest.approx(
        cross_val_score(KernelDensity(), X, cv=3).sum() / 300
    )
    assert result["kde"].bits_per_component == pytest.approx(-result["kde"].mean / np.log(4))
    assert list(result) == ["mog", "kde"] and result.best == "mog"


def test_the_difference_is_paired_and_includes_both_monte_carlo_errors(X):
    models = {"a": Estimated(mc_error=0.03), "b": Estimated(0.5, mc_error=0.04)}
    score = compare_models(models, X, cv=HOLDOUT)["b"]
    gaps = models["b"].score_samples(X[100:]) - models["a"].score_samples(X[100:])
    assert score.difference == pytest.approx(gaps.mean())
    assert score.difference_error == pytest.approx(np.hypot(stats.sem(gaps), 0.05))


@pytest.mark.parametrize(("mc_error", "within_noise"), [(0.0, False), (0.2, True)])
def test_monte_carlo_error_shrinks_with_folds_and_not_with_rows(X, mc_error, within_noise):
    models = {"a": Estimated(), "b": Estimated(bias=-0.1, mc_error=mc_error)}
    models["frozen"] = FrozenEstimator(Estimated(bias=-1, mc_error=mc_error).fit(X))
    result = compare_models(models, X, cv=4)
    assert result["b"].mc_error == pytest.approx(mc_error / 2)
    assert result["frozen"].mc_error == pytest.approx(mc_error)
    assert result["b"].within_noise == within_noise == ("within noise" in repr(result))


def test_equally_good_models_are_rarely_told_apart():
    rng, models = np.random.default_rng(0), {"a": Estimated(-0.3), "b": Estimated(0.3)}
    results = [compare_models(models, rng.normal(size=(40, 1)), cv=KFold(2)) for _ in range(150)]
    told_apart = sum(not all(score.within_noise for score in r.values()) for r in results)
    assert told_apart <= stats.binom(150, 0.05).ppf(0.99)


def test_unequal_folds_count_by_their_rows(X):
    cv = [(np.arange(100), np.arange(100, 280)), (np.arange(100), np.arange(280, 300))]
    score = compare_models({"a": Estimated(mc_error=0.1)}, X, cv=cv)["a"]
    assert score.mean == pytest.approx(stats.norm.logpdf(X[100:]).sum(axis=1).mean())
    assert score.mc_error == pytest.approx(np.hypot(0.09, 0.01))


def test_the_error_is_the_spread_over_groups_or_over_folds(X):
    groups = np.arange(300) // 20
    X = X + groups[:, None]
    scores = stats.norm.logpdf(X).sum(axis=1)
    grouped = compare_models({"a": Estimated()}, X, groups=groups, cv=HOLDOUT)["a"]
    assert grouped.std_error == pytest.approx(stats.sem(scores[100:].reshape(10, 20).mean(axis=1)))
    drifting = compare_models({"a": Estimated()}, X, cv=KFold(3))["a"]
    assert drifting.std_error == pytest.approx(stats.sem(scores.reshape(3, 100).mean(axis=1)))


@pytest.mark.parametrize(("t", "within_noise"), [(3.2, True), (3.4, False)])
def test_few_rows_are_judged_as_by_a_paired_t_test(t, within_noise):
    # Under unit Gaussians at 1/2 and -1/2 a row's scores differ by the row itself.
    gaps = np.array([-1.0, 0, 0.3, 0.7])
    gaps += t * stats.sem(gaps)
    assert (stats.ttest_1samp(gaps, 0).pvalue > 2 * stats.norm.sf(2)) == within_noise
    models = {"a": Estimated(0.5), "b": Estimated(-0.5)}
    result = compare_models(models, gaps[:, None], cv=[([0], [0, 1, 2, 3])])
    assert result["b"].within_noise == within_noise


def test_repeated_rows_are_not_counted_as_new_evidence(X):
    expected = stats.sem(Estimated().score_samples(X))
    cv = RepeatedKFold(n_splits=3, n_repeats=10, random_state=0)
    assert compare_models({"a": Estimated()}, X, cv=cv)["a"].std_error == pytest.approx(expected)
    groups = np.repeat([f"image {index}" for index in range(300)], 5)
    copies = compare_models({"a": Estimated()}, X.repeat(5, 0), groups=groups, random_state=0)
    assert copies["a"].std_error >= expected * (1 - 1e-9)


def test_groups_stay_in_one_fold(X):
    models, copies = {"narrow": KernelDensity(bandwidth=0.001)}, X.repeat(3, axis=0)
    assert compare_models(models, copies, random_state=0)["narrow"].mean > -1000
    groups = np.arange(300).repeat(3)
    assert compare_models(models, copies, groups=groups, random_state=0)["narrow"].mean < -1000


def test_integer_folds_are_shuffled_by_the_seed(X):
    X = np.sort(X, axis=0)
    first, again, other = (
        compare_models({"a": GaussianMixture()}, X, random_state=seed)["a"] for seed in (0, 0, 1)
    )
    assert first.mean == again.mean != other.mean
    assert first.mean > cross_val_score(GaussianMixture(), X).mean() + 1


@pytest.mark.parametrize("container", [np.ndarray.tolist, pd.DataFrame, sparse.coo_matrix])
@pytest.mark.parametrize("cv", [StratifiedKFold(2), LeaveOneOut()])
def test_containers_and_splitters(X, container, cv):
    bits, options = (X[:20] > 0).astype(float), {"y": [0, 1] * 10, "cv": cv}
    expected = compare_models({"a": Coins()}, bits, **options)["a"].mean
    assert compare_models({"a": Coins()}, container(bits), **options)["a"].mean == pytest.approx(
        expected
    )


def test_an_unreliable_score_is_never_best(X):
    flattered = Estimated(bias=5, problem="A mode was missed.")
    with pytest.warns(LikelihoodWarning, match="flattered.*mode was missed"):
        result = compare_models({"flattered": flattered, "honest": Estimated()}, X)
    assert result.best == "honest" and result["flattered"].difference == pytest.approx(5)
    assert "UNRELIABLE" in repr(result) and "flattered: A mode was missed." in repr(result)
    with pytest.warns(LikelihoodWarning):
        assert compare_models({"flattered": flattered}, X).best is None


def test_a_failure_keeps_the_other_results(X):
    models = {"big": GaussianMixture(1000), "pseudo": BernoulliRBM(2), "fine": GaussianMixture()}
    with pytest.warns(FitFailedWarning):
        result = compare_models(models, X)
    assert list(result) == ["fine", "big", "pseudo"]
    assert "pseudo-likelihood" in result["pseudo"].error and "FAILED" in repr(result)
    frame = pickle.loads(pickle.dumps(result)).to_frame()
    assert frame["mean"].isna().tolist() == [False, True, True]
    with pytest.raises(ValueError, match=r"Every model failed\.\nfine.*NaN"):
        compare_models({"fine": GaussianMixture()}, X * np.nan)


def test_a_model_that_gives_a_row_no_density_comes_last(X):
    box = KernelDensity(kernel="tophat", bandwidth=0.1)
    result = compare_models({"box": box, "mog": GaussianMixture()}, X, random_state=0)
    assert result["box"].difference == -np.inf and not result["box"].within_noise
    assert "nan" not in repr(result)


def test_probabilities_against_densities_draw_a_warning(X):
    with pytest.warns(UserWarning, match=r"Probabilities \(coins\).*densities \(mog\)"):
        result = compare_models({"coins": Coins(), "mog": GaussianMixture()}, 1.0 * (X > 0))
    assert "not comparable" in repr(result)


@pytest.mark.parametrize(
    "other",
    [
        GaussianMixture(),
        make_pipeline(PCA(1), GaussianMixture()),
        GridSearchCV(make_pipeline(PCA(1), GaussianMixture()), {}, cv=2),
        TransformedDensity(StandardScaler(), GaussianMixture()),
    ],
)
def test_different_spaces_draw_a_warning(X, other):
    models = {"scaled": make_pipeline(StandardScaler(), GaussianMixture()), "other": other}
    with pytest.warns(UserWarning, match="different spaces"):
        assert compare_models(models, 3 * X, cv=2).caveats


@pytest.mark.parametrize(
    "make",
    [StandardScaler, lambda: FastICA(tol=1.0), lambda: FunctionTransformer(lambda X: 2 * X)],
)
def test_the_same_preprocessing_draws_none(X, make):
    models = {
        "a": make_pipeline(make(), GaussianMixture()),
        "b": make_pipeline(make(), Estimated()),
    }
    assert compare_models(models, X, cv=2).caveats == ()


def test_original_units_draw_none(X):
    models = {
        "raw": GaussianMixture(),
        "skipped": make_pipeline("passthrough", GaussianMixture()),
        "jacobian": TransformedDensity(PCA(1), GaussianMixture()),
    }
    assert compare_models(models, X, cv=2).caveats == ()


@pytest.mark.threads
def test_overlapping_threads_keep_their_own_warnings(X):
    barrier, filters = threading.Barrier(2, timeout=30), list(warnings.filters)

    class Overlapping(Estimated):
        def fit(self, X, y=None):
            barrier.wait()
            super().fit(X)
            barrier.wait()

    with joblib.parallel_config("threading"):
        result = compare_models({n: Overlapping(warning=n) for n in "ab"}, X, cv=HOLDOUT, n_jobs=2)
    assert [result[name].warnings for name in "ab"] == [("UserWarning: a",), ("UserWarning: b",)]
    assert warnings.filters == filters


def check_workers_agree_with_one_process(X, n_jobs):
    models = {
        "stopped": GaussianMixture(3, max_iter=1, random_state=0),
        "jacobian": TransformedDensity(PCA(1), GaussianMixture(random_state=0)),
    }
    result = compare_models(models, X, cv=3, n_jobs=n_jobs, random_state=0)
    with joblib.parallel_config("sequential"):
        expected = compare_models(models, X, cv=3, random_state=0)
    for name in models:
        assert_allclose(result[name].fold_means, expected[name].fold_means, rtol=1e-12)
    assert "stopped: ConvergenceWarning" in repr(result) and not result["jacobian"].warnings


def test_loky(X):
    check_workers_agree_with_one_process(X, n_jobs=2)


@pytest.mark.filterwarnings("default::UserWarning")
def test_dask(X):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=1, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        check_workers_agree_with_one_process(X, n_jobs=None)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


def test_progress_is_shown_on_request(X, capsys):
    compare_models({"a": Estimated()}, X)
    assert capsys.readouterr().err == ""
    compare_models({"a": Estimated()}, X, verbose=1)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": [Estimated()]}, "dict"),
        ({"models": {"a": Estimated}}, "instance"),
        ({"X": [1.0, 2.0]}, "shape"),
        ({"cv": 1}, "cv must be"),
        ({"cv": []}, "at least one split"),
        ({"groups": [1, 2]}, "inconsistent"),
        ({"groups": [1, 2] * 150}, "number of groups"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_is_explained(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare_models(**{"models": {"a": Estimated()}, "X": X, **options})
