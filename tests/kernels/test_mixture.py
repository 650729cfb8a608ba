import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skdbn._kernels.mixture import source_moments


def arguments(n_rows, n_terms):
    rng = np.random.default_rng(0)
    sources = rng.standard_t(2, (3, n_rows))
    log_peaks, means = rng.normal(size=(2, 3, n_terms))
    arrays = sources, rng.uniform(0, 2, n_rows), log_peaks, means, rng.uniform(0.3, 5, (3, n_terms))
    return [array.astype(np.float32) for array in arrays] + [np.ones((3, 3, n_terms))]


@pytest.mark.parametrize(("n_rows", "n_terms"), [(1, 1), (37, 2), (1000, 6)])
def test_kernel_matches_its_twin(n_rows, n_terms):
    ours, twins = arguments(n_rows, n_terms), arguments(n_rows, n_terms)
    assert source_moments(*ours) == pytest.approx(source_moments.twin(*twins), rel=1e-5)
    assert_allclose(ours[0], twins[0], rtol=1e-4, atol=1e-4)
    assert_allclose(ours[-1], twins[-1], rtol=1e-4, atol=1e-3)


def test_kernel_gives_the_log_density_and_its_slope():
    sources, weights, log_peaks, means, inverse_widths, moments = arguments(200, 4)

    def log_density(values):
        scores = (values[:, None] - means[:, :, None]) * inverse_widths[:, :, None]
        return weights * logsumexp(log_peaks[:, :, None] - scores**2 / 2, axis=1)

    values = sources.astype(float)
    total = source_moments(sources, weights, log_peaks, means, inverse_widths, moments)
    assert total == pytest.approx(log_density(values).sum(), rel=1e-5)
    slopes = (log_density(values + 1e-6) - log_density(values - 1e-6)) / 2e-6
    assert_allclose(sources, slopes, rtol=1e-3, atol=1e-3)
    assert_allclose(moments[0].sum(axis=1), weights.sum() + 4, rtol=1e-5)
