"""A weight of k is k copies of the row, in comparisons and behind transformers."""

import pickle
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import config_context, get_config
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, PredefinedSplit
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skdbn import TransformedDensity, compare_models
from skdbn.images import PatchPreprocessor
from tests.model_selection.fakes import Gaussian

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = np.random.default_rng(0).normal(size=(60, 2)) @ [[1, 0.5], [0, 1]]
COUNTS = np.random.default_rng(1).integers(0, 5, 60)
COPIES = X.repeat(COUNTS, axis=0)
HOLDOUT = [(np.arange(30), np.arange(30, 60))]
TRAIN, TEST = np.split(COPIES, [COUNTS[:30].sum()])

WRAPPERS = {
    "pipeline": lambda model: make_pipeline("passthrough", model),
    "search": lambda model: GridSearchCV(model, {}, cv=2, error_score="raise"),
    "density": lambda model: TransformedDensity("passthrough", model),
}
NESTS = [(), *product(WRAPPERS), *product(WRAPPERS, repeat=2)]


@pytest.fixture(params=[False, True], ids=["unrouted", "routed"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


def wrapped(model, names):
    for name in names:
        model = WRAPPERS[name](model)
    return model


def normal(rows, ridge=0.0):
    covariance = np.cov(rows.T, bias=True) + ridge * np.eye(rows.shape[1])
    return stats.multivariate_normal(rows.mean(axis=0), covariance)


def compared(model, cv=HOLDOUT, sample_weight=COUNTS, **options):
    return compare_models({"a": model}, X, sample_weight=sample_weight, cv=cv, **options)["a"]


def test_means_and_errors_are_those_of_the_copies():
    models = {"a": Gaussian(), "b": Gaussian(3.0)}
    score = compare_models(models, X, sample_weight=COUNTS, cv=HOLDOUT)["b"]
    scores = normal(TRAIN, 3).logpdf(TEST)
    gaps = scores - normal(TRAIN).logpdf(TEST)
    assert_allclose([score.mean, score.std_error], [scores.mean(), stats.sem(scores)])
    assert_allclose([score.difference, score.difference_error], [gaps.mean(), stats.sem(gaps)])


@pytest.mark.parametrize("groups", [None, np.arange(60) // 4])
def test_folds_and_groups_agree_with_repeated_rows(groups):
    models = {"a": Gaussian(), "b": make_pipeline("passthrough", KernelDensity())}
    folds = np.arange(60) // 24
    weighted = compare_models(
        models, X, groups=groups, sample_weight=COUNTS, cv=list(PredefinedSplit(folds).split())
    )
    repeated = compare_models(
        models,
        COPIES,
        groups=None if groups is None else groups.repeat(COUNTS),
        cv=list(PredefinedSplit(folds.repeat(COUNTS)).split()),
    )
    columns = ["mean", "std_error", "difference", "difference_error", "bits_per_component"]
    assert_allclose(weighted.to_frame()[columns], repeated.to_frame()[columns])


def test_weights_that_sum_to_one_count_as_kishs_effective_size():
    shares = COUNTS[30:] / COUNTS[30:].sum()
    variance = normal(TRAIN).logpdf(TEST).var()
    score = compared(Gaussian(), sample_weight=COUNTS / COUNTS.sum())
    assert score.std_error == pytest.approx(np.sqrt(variance / (1 / (shares @ shares) - 1)))


def test_rows_without_weight_are_as_good_as_absent():
    spoilt = np.where(COUNTS[:, None] > 0, X, [np.nan, 1e9])
    models = {"a": KernelDensity(kernel="tophat", bandwidth=4)}
    kept = COUNTS > 0
    score = compare_models(models, spoilt, sample_weight=COUNTS, random_state=0)["a"]
    absent = compare_models(models, X[kept], sample_weight=COUNTS[kept], random_state=0)["a"]
    assert np.isfinite(score.mean)
    assert (score.mean, score.std_error) == (absent.mean, absent.std_error)


def test_a_fold_without_weight_is_reported():
    weight = np.repeat([0, 1, 2], 20)
    with pytest.warns(UserWarning, match="every test row of 1 of the 3 folds"):
        score = compared(Gaussian(), KFold(3), weight)
    means = [normal(X[40:]).logpdf(X[20:40]).mean(), normal(X[20:40]).logpdf(X[40:]).mean()]
    assert score.mean == pytest.approx(np.average(means, weights=[1, 2]))


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (-COUNTS, "negative"),
        (COUNTS[1:], "shape"),
        (0 * COUNTS, "zero for every row"),
        (np.repeat([0, 1], 30), "training row of fold 0"),
        (np.repeat([1, 0], 30), "test row of every fold"),
    ],
)
def test_bad_weights_are_refused(weight, message):
    with pytest.raises(ValueError, match=f"^sample_weight.*{message}"):
        compared(Gaussian(), sample_weight=weight)


@pytest.mark.parametrize("names", NESTS, ids=str)
def test_weights_reach_the_fit_and_change_no_model(names, routing):
    model = wrapped(Gaussian(), names)
    before = pickle.dumps(model)
    assert compared(model).mean == pytest.approx(normal(TRAIN).logpdf(TEST).mean())
    assert pickle.dumps(model) == before
    assert get_config()["enable_metadata_routing"] == routing


@pytest.mark.parametrize("names", NESTS, ids=str)
def test_a_model_that_takes_no_weights_fails_unless_it_is_frozen(names):
    models = {
        "refitted": wrapped(GaussianMixture(), names),
        "frozen": wrapped(make_pipeline(FrozenEstimator(GaussianMixture().fit(X))), names),
    }
    with pytest.warns(FitFailedWarning, match="GaussianMixture.fit takes no sample_weight"):
        result = compare_models(models, X, sample_weight=COUNTS, cv=HOLDOUT)
    assert result["refitted"].error
    assert result["frozen"].mean == pytest.approx(normal(X, 1e-6).logpdf(TEST).mean())


def own_scorer(model, X, y=None, sample_weight=None):
    return np.average(model.score_samples(X), weights=sample_weight)


@pytest.mark.parametrize("names", [(), *product(WRAPPERS)], ids=str)
@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(KernelDensity(), {"bandwidth": [0.5, 9.0]}, cv=2),
        GridSearchCV(Gaussian(), {"ridge": [0.5, 81.0]}, cv=2),
        GridSearchCV(
            Gaussian(), {"ridge": [0.5, 81.0]}, cv=2, scoring={"a": own_scorer}, refit="a"
        ),
        GridSearchCV(Pipeline([("m", Gaussian())]), {"m": [Gaussian(0.5), Gaussian(81.0)]}, cv=2),
    ],
)
def test_a_search_chooses_by_the_weighted_score(search, names, routing):
    # Counted once, the two outliers would call for the wide model, which scores below -6.
    rows = X.copy()
    rows[[0, 29]] = [[50, 0], [0, 50]]
    weight = np.where(np.abs(rows).max(axis=1) == 50, 1e-9, 1)
    result = compare_models({"a": wrapped(search, names)}, rows, sample_weight=weight, cv=HOLDOUT)
    assert result["a"].mean > -4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"m": [Gaussian(), GaussianMixture()]}}, "GaussianMixture.fit takes no"),
        ({"param_grid": {"m": [FrozenEstimator(Gaussian().fit(X))]}}, "frozen and unfrozen"),
        ({"param_grid": {}, "scoring": lambda model, X: 0.0}, "scoring .* takes no sample_weight"),
    ],
)
def test_a_search_that_would_drop_the_weights_fails(options, message):
    with pytest.raises(ValueError, match=message):
        compared(GridSearchCV(Pipeline([("m", Gaussian())]), **options))


@pytest.mark.parametrize("names", [(), *product(WRAPPERS)], ids=str)
def test_groups_and_weights_travel_together(names):
    model = wrapped(GridSearchCV(Gaussian(), {}, cv=GroupKFold(2)), names)
    score = compared(model, groups=np.arange(60) // 5)
    assert score.mean == pytest.approx(normal(TRAIN).logpdf(TEST).mean())


def test_a_pipelines_scaler_is_weighted():
    score = compared(make_pipeline(StandardScaler(), Gaussian()))
    shift = np.log(TRAIN.std(axis=0)).sum()
    assert score.mean == pytest.approx(normal(TRAIN).logpdf(TEST).mean() + shift)


@pytest.mark.parametrize(
    "transformer",
    [
        StandardScaler(),
        make_pipeline(FunctionTransformer(np.log), StandardScaler()),
        make_column_transformer((StandardScaler(), [1])),
        PatchPreprocessor(),
    ],
)
def test_a_transformed_density_fits_and_scores_copies(transformer, routing):
    rows = np.where(COUNTS[:, None] > 0, np.exp(X), -1)
    weighted = TransformedDensity(transformer, Gaussian(0.5)).fit(rows, sample_weight=COUNTS)
    repeated = TransformedDensity(transformer, Gaussian(0.5)).fit(np.exp(COPIES))
    expected = repeated.score_samples(np.exp(COPIES))
    assert_allclose(weighted.score_samples(np.exp(COPIES)), expected)
    assert weighted.score(rows, sample_weight=COUNTS) == pytest.approx(expected.mean())


def test_behind_an_unweighted_pca_both_directions_are_weighted():
    model = TransformedDensity(PCA(1), Gaussian()).fit(X, sample_weight=COUNTS)
    rotated = COPIES @ np.linalg.eigh(np.cov(X[COUNTS > 0].T))[1]
    expected = stats.norm(rotated.mean(axis=0), rotated.std(axis=0)).logpdf(rotated).sum(axis=1)
    assert_allclose(model.score_samples(COPIES), expected)


@pytest.mark.parametrize("is_requested", [None, False])
def test_a_users_search_routes_weights_to_a_transformed_density(is_requested):
    with config_context(enable_metadata_routing=True):
        model = TransformedDensity(StandardScaler(), Gaussian())
        if is_requested is False:
            model.set_fit_request(sample_weight=False)
        search = GridSearchCV(model, {}, cv=HOLDOUT).fit(X, sample_weight=COUNTS)
    train = X[:30] if is_requested is False else TRAIN
    assert search.best_score_ == pytest.approx(normal(train).logpdf(TEST).mean())


def test_the_estimators_alias_for_the_weights_is_honoured():
    with config_context(enable_metadata_routing=True):
        inner = Gaussian().set_fit_request(sample_weight="counts")
        model = TransformedDensity(StandardScaler(), inner).fit(X, counts=COUNTS)
    assert_allclose(model.score_samples(X), normal(COPIES).logpdf(X))


def test_a_weighted_search_inside_a_density_saves_no_private_class(routing):
    search = GridSearchCV(KernelDensity(), {}, cv=GroupKFold(2))
    model = TransformedDensity(StandardScaler(), search)
    model.fit(X, sample_weight=COUNTS, groups=np.arange(60) // 5)
    assert b"skdbn.model_selection" not in pickle.dumps(model)
    assert model.estimator_.score(X) == model.estimator_.best_estimator_.score(X)
