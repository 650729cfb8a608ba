"""Rows of two other values give the model of 0 and 1, and come back as they went in."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from skdbn import BernoulliRBM, DBNClassifier, DeepBeliefNet, TransformedDensity
from tests.estimators import BINARY_MODELS, fresh, rows_for

BITS = rows_for("MoB", np.random.default_rng(0))
HOLED = np.where(np.random.default_rng(1).random(BITS.shape) < 0.2, np.nan, BITS)


@pytest.mark.parametrize("name", BINARY_MODELS)
@pytest.mark.parametrize(("low", "high", "dtype"), [(-1, 1, np.int8), (0, 255, np.uint8)])
def test_every_answer_is_that_of_the_bits(name, low, high, dtype):
    def written(bits):
        return low + (high - low) * bits

    plain, other = fresh(name).fit(BITS), fresh(name).fit(written(BITS).astype(dtype))
    assert_allclose(other.score_samples(written(HOLED)), plain.score_samples(HOLED), atol=1e-5)
    assert_array_equal(other.sample(20, 0), written(plain.sample(20, 0)))
    assert_allclose(other.impute(written(HOLED)), written(plain.impute(HOLED)), atol=1e-3)
    assert other.column_proba(pd.DataFrame(written(HOLED)), 1).columns.tolist() == [low, high]
    if hasattr(plain, "gibbs"):
        assert_array_equal(other.gibbs(written(BITS), 2, 0), written(plain.gibbs(BITS, 2, 0)))


def test_sparse_pixels_frames_of_integers_and_nets_of_sizes():
    model = BernoulliRBM(3, n_iter=5, random_state=0)
    assert model.fit(sparse.csr_array(255 * BITS)).score(255 * BITS) == pytest.approx(
        model.fit(BITS).score(BITS)
    )
    frame = pd.DataFrame(2 * HOLED - 1).astype("Int64")
    assert set(np.unique(model.fit(frame).impute(frame))) == {-1, 1}
    nets = [DeepBeliefNet((3, 2), n_iter=3, random_state=0).fit(X) for X in (BITS, 2 * BITS - 1)]
    assert set(np.unique(nets[1].sample(20, 0))) == {-1, 1}
    chances = [
        DBNClassifier(net, max_iter=3, random_state=0).fit(X, BITS[:, 0]).predict_proba(X)
        for net, X in zip(nets, (BITS, 2 * BITS - 1), strict=True)
    ]
    assert_allclose(*chances, atol=1e-6)


def test_other_values_later_are_named_and_probabilities_stay_probabilities():
    with pytest.warns(DataConversionWarning, match="fitted to the values -1 and 1"):
        BernoulliRBM(2, n_iter=1).fit(2 * BITS - 1).score(BITS)
    assert set(np.unique(BernoulliRBM(2, n_iter=1).fit(0.2 + 0.6 * BITS).sample(20, 0))) == {0, 1}


def test_spins_pass_through_a_transformed_density():
    inner = BernoulliRBM(3, n_iter=5, random_state=0)
    wrapped = TransformedDensity("passthrough", inner).fit(2 * BITS - 1)
    assert_allclose(wrapped.impute(2 * HOLED - 1), inner.fit(2 * BITS - 1).impute(2 * HOLED - 1))
