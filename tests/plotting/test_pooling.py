import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdbn import MeanCovarianceRBM, MoG
from skdbn.plotting import FilterDisplay, PoolingDisplay

X = np.random.default_rng(0).normal(size=(500, 4))


def three_gates(**more):
    """Gate 0 pools nothing, gate 1 the last two pixels, and gate 2 the first one, faintly."""
    pooling = [[0, 0, 0, 0], [0, 0, 0.5, 2], [0.1, 0, 0, 0]]
    zeros = np.zeros((3, 4)), np.zeros(4), np.ones(3)
    return MeanCovarianceRBM.from_parameters(*zeros, filters=np.eye(4), pooling=pooling, **more)


@pytest.mark.parametrize("more", [{}, {"gate_shapes": np.ones(3)}])
def test_each_row_shows_a_gate_with_the_filters_that_it_pools(more):
    display = PoolingDisplay.from_estimator(three_gates(**more), X, n_gates=2, n_pooled=2)
    assert display.gates_.tolist() == [1, 2]
    assert display.pooled_.tolist() == [[3, 2], [0, 1]]
    expected = [[0, 0, 0, 1], [0, 0, 0.5, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    np.testing.assert_allclose(display.tiles, expected, atol=0.05)
    assert display.im_.get_array().shape == (7, 7)


def test_filters_are_drawn_as_the_patterns_that_they_respond_to():
    scaler = StandardScaler().fit(X * [1, 2, 3, 4])
    model = MeanCovarianceRBM(2, n_iter=1, random_state=0).fit(X)
    tiles = FilterDisplay.from_estimator(make_pipeline(scaler, model)).tiles
    np.testing.assert_allclose(tiles / scaler.scale_ @ model.filters_.T, np.eye(4), atol=1e-6)


def test_a_model_without_gates_is_refused():
    with pytest.raises(TypeError, match="no gates"):
        PoolingDisplay.from_estimator(MoG(1).fit(X), X)
