"""Pipelines, searches, frozen estimators and TransformedDensity, nested in every order."""

from itertools import product

import numpy as np
import pytest
from sklearn import neural_network
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdbn import LikelihoodWarning, MoG, TransformedDensity, compare_models, log_likelihood
from tests.model_selection.fakes import Estimated

X = np.random.default_rng(0).normal(size=(60, 2))
GROUPS = np.arange(60) // 5
WRAPPERS = {
    "pipeline": lambda model: make_pipeline("passthrough", model),
    "search": lambda model: GridSearchCV(model, {}, cv=2, scoring=lambda *_: 0.0),
    "frozen": lambda model: FrozenEstimator(model.fit(X, None)),
    "density": lambda model: TransformedDensity("passthrough", model),
}
# Innermost first. scikit-learn's searches fail on an estimator that is itself frozen.
NESTS = [names for names in product(WRAPPERS, repeat=3) if "frozen-search" not in "-".join(names)]
every_nest = pytest.mark.parametrize("names", NESTS, ids="-".join)


def wrapped(model, names):
    for name in names:
        model = WRAPPERS[name](model)
    return model


@every_nest
def test_the_error_and_the_flag_come_through(names):
    model = wrapped(Estimated(mc_error=0.3, problem="A mode was missed."), names)
    with pytest.warns(LikelihoodWarning, match="mode was missed"):
        estimate = log_likelihood(model.fit(X, None), X)
        score = compare_models({"a": model}, X, cv=4)["a"]
    assert (estimate.mc_error, estimate.reliable, score.reliable) == (0.3, False, False)
    assert score.mc_error == pytest.approx(0.3 if "frozen" in names else 0.15)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@every_nest
def test_a_pseudo_likelihood_is_refused(names):
    with pytest.raises((TypeError, ValueError), match="pseudo-likelihood"):
        log_likelihood(wrapped(neural_network.BernoulliRBM(2, n_iter=1), names).fit(X, None), X)


def test_frozen_steps_fitted_elsewhere_are_another_space():
    pipeline = make_pipeline(StandardScaler(), MoG())
    models = {"here": pipeline, "elsewhere": FrozenEstimator(clone(pipeline).fit(10 * X))}
    with pytest.warns(UserWarning, match="different spaces"):
        compare_models(models, X, cv=2)


class WatchedGroupKFold(GroupKFold):
    def split(self, X, y=None, groups=None):
        np.testing.assert_array_equal(groups, X[:, 0].round())
        return super().split(X, y, groups)


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize(
    "names", [(), *product(["pipeline", "search", "density"], repeat=2)], ids=str
)
def test_each_rows_group_reaches_a_nested_search(names):
    rows = 0.1 * X + GROUPS[:, None]
    models = {
        "grouped": wrapped(GridSearchCV(MoG(), {}, cv=WatchedGroupKFold(2)), names),
        "ungrouped": GridSearchCV(MoG(), {}, cv=KFold(2)),
        "plain": MoG(),
    }
    result = compare_models(models, rows, groups=GROUPS, cv=2, random_state=0)
    assert result["grouped"].mean == pytest.approx(result["plain"].mean)


def test_no_model_is_best_if_each_gives_some_row_no_density():
    models = {k: KernelDensity(kernel=k, bandwidth=0.05) for k in ("linear", "epanechnikov")}
    result = compare_models(models, X, random_state=0)
    assert result.best is None and not any(score.within_noise for score in result.values())
    assert "no model is best" in repr(result) and "nan" not in repr(result)


def test_a_mask_becomes_nan_before_a_foreign_model_can_drop_it():
    masked = np.ma.masked_greater(X, 2)
    with pytest.raises(ValueError, match="NaN"):
        compare_models({"a": KernelDensity()}, masked)
    pipeline = make_pipeline(StandardScaler(), MoG()).fit(X)
    assert log_likelihood(pipeline, masked).mean == pipeline.score(masked.filled(np.nan))
