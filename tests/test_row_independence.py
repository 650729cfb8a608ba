"""A row's score is the same alone, in any batch and in any order, reliable or not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skdbn import AIS, DeepBoltzmannMachine, log_likelihood
from tests import oracles
from tests.estimators import DENSITIES, fresh, rows_for

pytestmark = pytest.mark.filterwarnings("ignore::skdbn.LikelihoodWarning")

N_ROWS = 24
ROUGH = AIS(10, 2, check=False)
# Each is flagged for another cause: its kinds, sizes, strength, arguments and problem.
UNRELIABLE = {
    "log Z": (["bernoulli"], [20, 20], 2.0, {}, "annealing"),
    "fused": (["gaussian", "semi"], [30, 200, 5], 1.0, {}, "importance"),
    "general": (["bernoulli"] * 3, [6, 60, 60, 5], 1.5, {}, "importance"),
    "chib": (["bernoulli"] * 2, [6, 9, 5], 3.0, {"likelihood": "chib"}, "annealing"),
    "normaliser": (["semi"] * 2, [60, 6, 5], 2.0, {"n_importance_samples": 16}, "normaliser"),
}


@pytest.fixture(scope="module", params=[*DENSITIES, *UNRELIABLE])
def scored(request):
    name, rng = request.param, np.random.default_rng(0)
    if name in DENSITIES:
        X = rows_for(name, rng)
        model = fresh(name).fit(X)
    else:
        kinds, sizes, strength, params, problem = UNRELIABLE[name]
        X = 1.0 * (rng.random((N_ROWS, sizes[0])) < 0.5)
        net = oracles.random_net(kinds, sizes, strength=strength)
        model = oracles.build(net, X, partition=ROUGH, **params)
        assert any(problem in text for text in log_likelihood(model, X).problems)
    X = X[:N_ROWS]
    return model, X, np.concatenate([model.score_samples(row[None]) for row in X])


@settings(max_examples=4)
@given(rows=st.lists(st.integers(0, N_ROWS - 1), min_size=2, max_size=30))
def test_any_batch_gives_the_scores_of_its_rows_alone(scored, rows):
    model, X, alone = scored
    np.testing.assert_allclose(model.score_samples(X[rows]), alone[rows], rtol=1e-9)


def test_all_rows_give_the_scores_of_each_alone(scored):
    model, X, alone = scored
    np.testing.assert_allclose(model.score_samples(X), alone, rtol=1e-9)


@pytest.mark.parametrize(("size", "n_samples"), [(60, 50), (60, 8), (110, 32)])
def test_a_deep_machines_short_cuts_do_not_tie_its_rows(size, n_samples):
    rng = np.random.default_rng(0)
    weights = [0.2 * rng.standard_normal((size, below)) for below in (12, size)]
    model = DeepBoltzmannMachine.from_parameters(
        weights, np.zeros(12), [np.zeros(size)] * 2, n_importance_samples=n_samples, partition=ROUGH
    )
    X = rng.random((5, 12)) < 0.5
    alone = np.concatenate([model.score_samples(row[None]) for row in X])
    np.testing.assert_allclose(model.score_samples(X), alone, rtol=1e-11)
