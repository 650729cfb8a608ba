"""Input whose rows or cells are not what they seem."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.mixture import GaussianMixture

import skdbn
from skdbn import BernoulliRBM, DeepBeliefNet, GaussianRBM, MoB
from skdbn.images import PatchPreprocessor


def doubled(X, kind=sparse.csr_array):
    """Return 2 X, with each entry of X stored twice."""
    once = kind(X)
    return kind((once.data.repeat(2), once.indices.repeat(2), 2 * once.indptr), shape=X.shape)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("model", [MoB(), BernoulliRBM(2, n_iter=1, random_state=0)], ids=repr)
def test_duplicate_sparse_entries_add_up_and_stay_in_the_callers_matrix(model, kind):
    bits = np.tri(4)
    X = doubled(bits, kind)
    assert set(model.fit(X).sample(20, 0).ravel()) == {0, 2}
    assert_array_equal(X.data, np.ones(20))
    assert_allclose(model.score_samples(X), model.score_samples(2 * bits))


@pytest.mark.filterwarnings("ignore:A variance floor")
def test_duplicate_sparse_entries_choose_the_first_layer_and_can_overflow():
    net = DeepBeliefNet([2], n_iter=0)
    assert isinstance(net.fit(doubled(np.tri(4) / 2)).layers_[0], BernoulliRBM)
    assert isinstance(net.fit(doubled(np.tri(4) * [1, 1, 1, 0.5])).layers_[0], GaussianRBM)
    with pytest.raises(ValueError, match="beyond 1e"):
        net.score(doubled(9e149 * np.tri(4)))


COINS = BernoulliRBM.from_parameters(np.zeros((3, 3)), np.zeros(3), np.zeros(3))
NUMBERS = np.random.default_rng(0).random((20, 3))
READERS = {
    "numbers": skdbn.MoG().fit,
    "labels": skdbn.LatentClassModel().fit,
    "weights": lambda X: skdbn.MixedRBM().fit(X, sample_weight=np.arange(50) > 3),
    "net": DeepBeliefNet().fit,
    "deep machine": skdbn.DeepBoltzmannMachine().fit,
    "imputer": skdbn.DensityImputer().fit,
    "classifier": lambda X: skdbn.DBNClassifier().fit(X, np.arange(50) % 2),
    "comparison": lambda X: skdbn.compare_models({"a": MoB()}, X),
    "other library": lambda X: skdbn.log_likelihood(GaussianMixture().fit(NUMBERS), X),
    "score": COINS.score,
    "gibbs": COINS.gibbs,
    "hidden states": COINS.inverse_transform,
    "patches": lambda X: PatchPreprocessor().fit(NUMBERS).inverse_transform(X),
    "parameters": lambda X: BernoulliRBM.from_parameters(X, np.zeros(3), np.zeros(50)),
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("convert", [list, pd.Series, lambda X: np.array(X, object)])
def test_a_row_of_another_length_is_named(name, convert):
    for place, row, found in [(37, [1, 0], "has length 2"), (4, None, "is a single value")]:
        rows = [[0, 1, 1]] * 50
        rows[place] = row
        with pytest.raises(ValueError, match=f"row {place} {found}, .* length is 3") as caught:
            READERS[name](convert(rows))
        assert len(str(caught.value)) < 200
