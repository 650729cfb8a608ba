import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdbn import DensityOutlierDetector, LatentClassModel, MoG
from skdbn.outliers._trimmed import fit_trimmed


@parametrize_with_checks(
    [DensityOutlierDetector(), DensityOutlierDetector(MoG(), contamination=0.1)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def correlated(n_rows, width=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 1)) + 0.5 * rng.normal(size=(n_rows, width))


def detector(*arguments, **options):
    return DensityOutlierDetector(*arguments, random_state=0, **options)


@pytest.fixture(scope="module")
def shop():
    X = correlated(400, 3)
    frame = pd.DataFrame(
        {"length": 100 + 10 * X[:, 0], "mass": np.exp(X[:, 1] / 3), "age": X[:, 2]}
    )
    frame = frame.assign(size=np.where(X[:, 0] > 0, "large", "small"))
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.1)
    frame = frame.assign(tag=[f"T{k}" for k in frame.index], day=pd.date_range("2020", periods=400))
    return frame, detector().fit(frame)


def test_a_mixtures_densities_are_those_of_its_parameters():
    rng = np.random.default_rng(0)
    rows = np.column_stack([correlated(100, 3), rng.integers(3, size=100)])
    rows[rng.random(rows.shape) < 0.25] = np.nan
    mixture = fit_trimmed(rows, np.array([0, 0, 0, 3]), np.full(3, 0.01), 2, 0.1, rng)
    covariances = mixture.axes * mixture.variances[:, None] @ mixture.axes.swapaxes(1, 2)

    def log_p(row):
        seen = np.flatnonzero(np.isfinite(row[:3]))
        terms = np.log(mixture.weights)
        for k, (mean, covariance) in enumerate(zip(mixture.means, covariances, strict=True)):
            if len(seen):
                terms[k] += multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(
                    row[seen]
                )
        return logsumexp(terms + (0 if np.isnan(row[3]) else mixture.log_tables[0][:, int(row[3])]))

    rows = rows[:30]
    assert_allclose(logsumexp(mixture.log_tables[0], axis=1), 0, atol=1e-12)
    assert_allclose(logsumexp(mixture.log_joint(rows), axis=0), list(map(log_p, rows)), atol=1e-9)
    cells = [[log_p(row) - log_p(np.where(one, np.nan, row)) for one in np.eye(4)] for row in rows]
    assert_allclose(mixture.log_conditionals(rows), cells + 0 * rows, atol=1e-9)


@pytest.mark.parametrize("estimator", ["auto", MoG()])
def test_a_cluster_of_outliers_among_the_training_rows_is_not_learned(estimator):
    X = correlated(600)
    X[:24] = 0.3 * X[:24] + [3, -3, 0, 0, 0]
    assert roc_auc_score(np.arange(600) < 24, -detector(estimator).fit(X).score_samples(X)) > 0.97


def test_few_normal_rows_are_marked_whether_seen_or_new():
    fitted = detector().fit(correlated(1000))
    for seed in range(2):
        assert np.mean(fitted.predict(correlated(1000, seed=seed)) < 0) < 0.03


def test_far_rows_are_marked_even_if_every_row_has_a_gap():
    X = correlated(300)
    X[np.arange(300), np.arange(300) % 5] = np.nan
    X[:10] += 8 * np.random.default_rng(1).normal(size=(10, 5))
    marks = detector().fit_predict(X) < 0
    assert marks[:10].mean() > 0.7 and marks[10:].mean() < 0.03


def test_gaps_make_no_row_odd(shop):
    frame, fitted = shop
    scores, is_holed = fitted.score_samples(frame), frame.isna().any(axis=1)
    assert abs(roc_auc_score(is_holed, -scores) - 0.5) < 0.1
    assert fitted.predict(frame[:1].map(lambda _: None)) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("length", 10), ("mass", 1e30), ("size", "huge"), ("day", pd.Timestamp("1970"))],
)
def test_the_wrong_cell_is_the_oddest(shop, name, value):
    frame, fitted = shop
    rows = frame[:60].assign(**{name: value})
    cells = fitted.score_cells(rows)
    assert cells.index.equals(rows.index) and (cells["tag"] == 0).all()
    assert not cells.where(rows.isna(), 0).any(axis=None)
    assert (cells.idxmin(axis=1) == name).mean() > 0.9


@pytest.mark.parametrize("estimator", ["auto", MoG()])
def test_cells_are_on_one_scale_in_any_units(estimator):
    X = correlated(1500, 3)
    rows = np.diag([3, 3, 3]) * np.sqrt(0.25 + 1 / 9)  # three deviations, given the other cells
    cells = detector(estimator).fit(X).score_cells(rows)
    assert_allclose(cells.diagonal(), -4.5, atol=1.5)
    units = np.array([2.0**-20, 1, 2.0**30])
    assert_allclose(detector(estimator).fit(X * units).score_cells(rows * units), cells, atol=1e-3)


def test_two_wrong_cells_are_both_found_and_cast_no_blame_on_the_others():
    rows = correlated(50, seed=1) + np.array([9, 0, -20, 0, 0])
    is_odd = detector().fit(correlated(500)).score_cells(rows) < -8
    assert np.mean(is_odd == [1, 0, 1, 0, 0]) > 0.98


def test_a_wide_table_has_every_column_watched():
    X = correlated(150, 70)
    rows = correlated(70, 70, seed=1) + 8 * np.eye(70)
    assert np.array_equal(detector().fit(X).score_cells(rows).argmin(axis=1), np.arange(70))


def test_labels_alone_can_be_at_odds():
    X = [["cat", "purrs", "small"]] * 60 + [["dog", "barks", "large"]] * 60
    assert detector().fit(X).predict([X[0], ["cat", "barks", "small"]]).tolist() == [1, -1]


def test_a_score_depends_on_its_row_alone_and_survives_saving(shop):
    frame, fitted = shop
    again = pickle.loads(pickle.dumps(fitted))
    assert_allclose(again.score_samples(frame[::-7]), fitted.score_samples(frame)[::-7])
    cells = fitted.score_cells(pl.from_pandas(frame[:9]))
    assert cells.columns == list(frame)
    assert_allclose(cells.to_numpy(), fitted.score_cells(frame[:9]))


def test_a_table_model_or_a_foreign_one_can_detect(shop):
    frame = shop[0][["length", "mass", "size"]]
    cells = detector(LatentClassModel(3)).fit(frame).score_cells(frame.assign(length=10))
    assert (cells.idxmin(axis=1) == "length").all()
    X = correlated(200)
    foreign = GaussianMixture().fit(X)
    fitted = detector(FrozenEstimator(foreign), contamination=0.1).fit(X)
    assert_allclose(fitted.score_samples(X), foreign.score_samples(X))
    assert np.sum(fitted.predict(X) < 0) == 20
    with pytest.raises(TypeError, match="sums out gaps"):
        fitted.score_cells(X)


@pytest.mark.parametrize(
    "bad", [{"contamination": 0.6}, {"contamination": 0}, {"estimator": "best"}]
)
def test_a_bad_argument_is_named_and_leaves_the_detector_as_it_was(bad):
    X = correlated(30)
    fitted = detector().fit(X)
    before = fitted.decision_function(X)
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        fitted.set_params(**bad).fit(X[:, :2])
    assert_allclose(fitted.decision_function(X), before)
