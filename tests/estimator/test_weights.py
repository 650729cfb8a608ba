import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse, stats

from skdbn import ICA, LatentClassModel, MoG
from skdbn._estimator.weights import check_weights, standard_error, weighted_mean, weighted_rows

X = np.array([[0.0], [1.0], [3.0], [7.0]])


@pytest.mark.parametrize("model", [LatentClassModel(), MoG(), ICA()], ids=repr)
@pytest.mark.parametrize(
    ("weight", "cause"),
    [
        ([1, 1, -1, 1], "negative .* first in row 2"),
        ([1, np.nan, 1, 1], "NaN .* first in row 1"),
        ([1, None, 1, 1], "NaN"),
        ([1, 1, 1, np.inf], "infinite"),
        ([0, 0, 0, 0], "zero for every row"),
        ([1, 1], r"shape \(4,\)"),
        (np.ones((4, 1)), r"shape \(4,\)"),
        (list("abcd"), "real numbers"),
        (np.array([1, "a", 1, 1], object), "real numbers"),
        (np.ma.masked_equal([1, 2, 3, 4], 2), "masked"),
    ],
)
def test_bad_weights_are_named(model, weight, cause):
    with pytest.raises(ValueError, match=f"sample_weight.*{cause}"):
        model.fit(X, sample_weight=weight)


def test_weights_of_one_are_no_weights():
    assert check_weights([1, 1.0, True], 3) is None
    assert_array_equal(check_weights(2, 3), [2, 2, 2])
    rows, weight = weighted_rows(sparse.csr_array(X), [False, True, False, True])
    assert_array_equal(rows.toarray(), [[1], [7]])
    assert weight is None


@given(st.lists(st.integers(0, 5), min_size=2, max_size=20).filter(lambda counts: sum(counts) > 1))
def test_the_mean_and_its_error_are_those_of_the_repeats(counts):
    values = np.random.default_rng(0).normal(size=len(counts))
    weight = np.array(counts, float)
    values[weight == 0] = -np.inf
    repeated = values.repeat(counts)
    assert weighted_mean(values, weight) == pytest.approx(repeated.mean())
    assert standard_error(values, weight) == pytest.approx(stats.sem(repeated))


def test_scaled_down_weights_keep_their_error_and_one_row_has_none():
    assert standard_error(X[:, 0], np.full(4, 0.01)) == pytest.approx(stats.sem(X[:, 0]))
    assert standard_error(np.ones(1), None) == np.inf
