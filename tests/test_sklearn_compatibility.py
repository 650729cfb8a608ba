import numpy as np
import pytest
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import skdbn
from tests.estimators import DENSITIES, REAL_MODELS, fresh, rows_for


class Normal(skdbn.UnitType):
    """A type of unit that takes the checks' real numbers."""

    is_discrete = False

    def __repr__(self):
        return "Normal()"

    def log_measure(self, x):
        return -(x**2 + np.log(2 * np.pi)) / 2

    def log_partition(self, field):
        return field**2 / 2

    def mean(self, field):
        return field

    def quantile(self, field, level):
        return field + ndtri(level)


CHECKED = [
    skdbn.BernoulliRBM(8),
    skdbn.GaussianRBM(4, n_iter=5),
    skdbn.GaussianRBM(4, covariance_type="full", n_iter=3),
    skdbn.MeanCovarianceRBM(3, n_iter=3),
    skdbn.SemiRestrictedRBM(4, n_iter=5),
    skdbn.SemiRestrictedRBM(0, n_iter=5),
    skdbn.CategoricalRBM(4, n_iter=3),
    skdbn.CategoricalRBM(0, lateral=True, n_iter=2),
    skdbn.BernoulliRBM(3, hidden_units="gaussian", n_iter=2),
    skdbn.BernoulliRBM(3, hidden_units="relu", n_iter=2),
    skdbn.MixedRBM(4, n_iter=3),
    skdbn.CustomRBM(Normal(), 3, n_iter=2),
    skdbn.DeepBeliefNet([skdbn.MixedRBM(4), 3], n_iter=2),
    skdbn.DeepBeliefNet((4, 3), n_iter=5),
    skdbn.DeepBeliefNet((20, 5, 3), n_iter=2, fine_tune_iter=1, partition=skdbn.AIS(20, 20)),
    skdbn.DeepBoltzmannMachine((4, 3), n_iter=2),
    *(model(2) for model in (skdbn.MoG, skdbn.MoIG, skdbn.MoEC, skdbn.MoB)),
    skdbn.LatentClassModel(2),
    skdbn.AutoregressiveNet((4,), n_orders=2, n_iter=2),
    skdbn.ICA(),
    skdbn.ICA(n_layers=2),
]
# These have their checks beside their own tests.
CHECKED_ELSEWHERE = {
    skdbn.ConditionalRBM,
    skdbn.DBNClassifier,
    skdbn.DBNRegressor,
    skdbn.DensityImputer,
    skdbn.DensityOutlierDetector,
    skdbn.TransformedDensity,
}


def expected_failures(estimator):
    is_stochastic = hasattr(estimator, "batch_size") or hasattr(estimator, "log_partition")
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return dict.fromkeys(names * is_stochastic, "Shuffled rows give other batches.")


@pytest.mark.filterwarnings("ignore::UserWarning")  # the checks fit on degenerate data
@parametrize_with_checks(CHECKED, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_every_estimator_is_checked_and_deterministic():
    public = [getattr(skdbn, name) for name in skdbn.__all__]
    estimators = {c for c in public if hasattr(c, "fit") and issubclass(c, BaseEstimator)}
    assert estimators == {type(estimator) for estimator in CHECKED} | CHECKED_ELSEWHERE
    assert not any(get_tags(estimator).non_deterministic for estimator in CHECKED)


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore:A variance floor")
@pytest.mark.parametrize("name", DENSITIES)
def test_searches_and_cross_validation_need_no_scoring_argument(name):
    X = rows_for("MoG", np.random.default_rng(0))
    pipeline = make_pipeline(
        Binarizer() if name not in REAL_MODELS else StandardScaler(), fresh(name)
    )
    key = next(key for key in pipeline.get_params() if key.endswith("random_state"))
    search = GridSearchCV(pipeline, {key: [0]}, cv=2, n_jobs=2, error_score="raise").fit(X)
    scores = cross_val_score(pipeline.set_params(**{key: 0}), X, cv=2)
    assert search.best_score_ == pytest.approx(scores.mean(), rel=1e-9)
    assert scores[0] == pytest.approx(pipeline.fit(X[40:]).score_samples(X[:40]).mean())
