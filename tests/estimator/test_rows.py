"""Input whose rows or cells are not what they seem."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from skdbn import BernoulliRBM, DeepBeliefNet, GaussianRBM, MoB


def doubled(X, kind=sparse.csr_array):
    """Return 2 X, with each entry of X stored twice."""
    once = kind(X)
    return kind((once.data.repeat(2), once.indices.repeat(2), 2 * once.indptr), shape=X.shape)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("model", [MoB(), BernoulliRBM(2, n_iter=1, random_state=0)], ids=repr)
def test_duplicate_sparse_entries_add_up_and_stay_in_the_callers_matrix(model, kind):
    bits = np.tri(4)
    X = doubled(bits, kind)
    with pytest.warns(DataConversionWarning, match="ranges from 0 to 2"):
        model.fit(X)
    assert_array_equal(X.data, np.ones(20))
    assert_allclose(model.score_samples(doubled(bits / 2, kind)), model.score_samples(bits))


@pytest.mark.filterwarnings("ignore:A variance floor")
def test_duplicate_sparse_entries_choose_the_first_layer_and_can_overflow():
    net = DeepBeliefNet([2], n_iter=0)
    assert isinstance(net.fit(doubled(np.tri(4) / 2)).layers_[0], BernoulliRBM)
    assert isinstance(net.fit(doubled(np.tri(4))).layers_[0], GaussianRBM)
    with pytest.raises(ValueError, match="beyond 1e"):
        net.score(doubled(9e149 * np.tri(4)))
