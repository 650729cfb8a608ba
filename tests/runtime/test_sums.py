import numpy as np
import pytest
from scipy.special import logsumexp

from skdbn._runtime.sums import log_sum


@pytest.mark.parametrize("length", [1, 3, 7, 8, 200])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_log_sum_is_scipys_and_has_the_bits_of_its_row_alone(length, dtype):
    values = np.random.default_rng(0).normal(-900, 2, (4, 5, length)).astype(dtype)
    sums = log_sum(values)
    np.testing.assert_allclose(sums, logsumexp(values, axis=-1), rtol=4 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(sums[2], [log_sum(row) for row in values[2]])
