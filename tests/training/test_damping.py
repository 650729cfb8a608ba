"""Steps are whitened along the directions in which the rows vary most."""

import numpy as np
import pytest

from skdbn import BernoulliRBM, MoB
from skdbn._training.damping import damping_for


def prototypes(n_rows, width, shares, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.random((len(shares), width)) < 0.5
    return centres[rng.choice(len(shares), n_rows, p=shares)] ^ (rng.random((n_rows, width)) < 0.02)


def test_a_step_along_a_wide_axis_moves_the_fields_as_one_along_a_plain_axis():
    X = prototypes(500, 120, [0.5, 0.3, 0.2]).astype(np.float32)
    axes = np.linalg.eigh(np.cov(X.T, bias=True))[1].T[::-1].astype(np.float32)
    steps = {"weights": axes.copy(), "visible_bias": axes[0].copy()}
    parameters = {name: 1 + step for name, step in steps.items()}
    damping_for(X).shorten(parameters, steps)
    np.testing.assert_allclose((X @ steps["weights"][:2].T).var(axis=0), 0.5, rtol=1e-3)
    np.testing.assert_allclose(steps["weights"][2:], axes[2:], atol=1e-4)
    for name, step in steps.items():
        np.testing.assert_allclose(parameters[name], 1 + step, atol=1e-6)


@pytest.mark.parametrize("shape", [(1000, 50), (1, 5), (5, 1)])
def test_independent_columns_need_none(shape):
    assert damping_for(np.random.default_rng(0).integers(2, size=shape).astype("f4")) is None


def test_wide_clusters_are_fitted_about_as_well_as_by_their_own_mixture():
    X = prototypes(3000, 300, [0.6, 0.2, 0.1, 0.05, 0.05])
    models = MoB(5, n_init=3, random_state=0), BernoulliRBM(40, random_state=0)
    best, ours = (model.fit(X[:2000]).score(X[2000:]) for model in models)
    assert ours > best - 1.2
