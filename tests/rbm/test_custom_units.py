"""A type of unit from outside the package. `tests/machines` runs the whole suite on it too."""

import numpy as np
import pytest
from scipy import stats

from skdbn import AIS, CustomRBM
from tests.binomial import Binomial


def test_binomial_counts_train_score_and_sample():
    rng = np.random.default_rng(0)
    rates = np.array([[0.2, 0.7, 0.3, 0.2], [0.7, 0.2, 0.6, 0.5]])
    X = rng.binomial(5, rates[rng.integers(2, size=2000)])
    truth = np.log(stats.binom.pmf(X[:, None], 5, rates).prod(axis=2).mean(axis=1)).mean()
    model = CustomRBM(Binomial(5), 3, n_iter=50, random_state=0).fit(X)
    assert model.score(X) == pytest.approx(truth, abs=0.05)
    assert model.score(X) == pytest.approx(model.set_params(partition=AIS()).score(X), abs=0.06)
    samples = model.sample(5000, random_state=0)
    assert set(samples.ravel()) == set(range(6))
    np.testing.assert_allclose(np.corrcoef(samples.T), np.corrcoef(X.T), atol=0.08)


@pytest.mark.parametrize("value", [6, -1, 0.5])
def test_a_value_that_the_unit_cannot_take_is_named(value):
    with pytest.raises(ValueError, match=f"Column 1 holds {value}"):
        CustomRBM(Binomial(5), 2).fit([[1, 2], [0, value]])


@pytest.mark.parametrize(
    ("method", "claim"),
    [("mean", "derivative"), ("quantile", "average"), ("log_measure", "law")],
)
def test_functions_that_disagree_are_refused(method, claim):
    def wrong(self, *arguments):
        return getattr(Binomial(5), method)(*arguments) + 1

    units = type("Wrong", (Binomial,), {method: wrong, "log_partition": Binomial.log_partition})(5)
    if method == "log_measure":
        units.quantile = Binomial(5).quantile
    with pytest.raises(ValueError, match=claim):
        CustomRBM(units, 2).fit([[1, 2]])


def test_a_change_of_units_waits_for_the_next_fit():
    X = np.arange(4)[:, None]
    model = CustomRBM(Binomial(3), 2, n_iter=2, random_state=0).fit(X)
    before = model.score(X)
    model.units.n_trials = 6
    assert model.score(X) == before != model.fit(X).score(X)
