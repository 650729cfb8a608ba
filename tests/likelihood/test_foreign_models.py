import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gamma, logsumexp
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.neighbors import KernelDensity

from skdbn import TransformedDensity, log_likelihood

KERNELS = ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"]
METRICS = [{}, {"metric": "manhattan"}, {"metric": "chebyshev"}]
METRICS += [{"metric": "minkowski", "metric_params": {"p": 3}}]


def mass_in_the_plane(model, reach):
    axis = np.linspace(-reach, reach, 401)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    return np.exp(log_likelihood(model, grid).per_sample).sum() * (axis[1] - axis[0]) ** 2


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_a_kernel_density_integrates_to_one(kernel, metric):
    model = KernelDensity(kernel=kernel, bandwidth=0.7, **metric)
    model.fit([[0.113, 0.027], [-0.231, 0.309]], sample_weight=[1, 3])
    reach = 8 if kernel in ("gaussian", "exponential") else 1.1
    assert mass_in_the_plane(model, reach) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("d", [1, 4, 9])
def test_a_kernel_integrates_to_one_along_its_radius(kernel, d):
    model = KernelDensity(kernel=kernel).fit(np.zeros((1, d)))
    step = (40 if kernel in ("gaussian", "exponential") else 1) / 4000
    radii = step * (np.arange(4000) + 0.5)
    density = np.exp(log_likelihood(model, radii[:, None] * np.eye(d)[0]).per_sample)
    shells = 2 * np.pi ** (d / 2) / gamma(d / 2) * radii ** (d - 1) * step
    assert density @ shells == pytest.approx(1, abs=1e-4)


def test_a_kernel_density_is_exact_in_many_dimensions_also_when_wrapped():
    train, test = np.split(3 * np.random.default_rng(0).normal(size=(320, 50)), [300])
    terms = stats.norm(train, 0.8).logpdf(test[:, None]).sum(axis=2)
    kernel = KernelDensity(bandwidth=0.8)
    for model in (kernel, TransformedDensity("passthrough", kernel)):
        scores = log_likelihood(model.fit(train), test).per_sample
        assert_allclose(scores, logsumexp(terms, axis=1) - np.log(300))


def test_a_metric_without_a_normaliser_is_refused():
    X = np.random.default_rng(0).random((20, 2))
    with pytest.raises(TypeError, match=r"haversine.*does not integrate to one"):
        log_likelihood(KernelDensity(metric="haversine").fit(X), X)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_a_bayesian_mixture_integrates_to_one(kind):
    X = np.random.default_rng(0).normal(size=(12, 2))
    model = BayesianGaussianMixture(n_components=3, covariance_type=kind, random_state=0)
    assert mass_in_the_plane(model.set_params(max_iter=1000).fit(X), 8) == pytest.approx(
        1, abs=1e-4
    )


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_a_regulariser_that_decides_the_score_is_reported(kind):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(0, 0.1, 100), np.eye(2)[rng.integers(2, size=100)]])
    model = GaussianMixture(2, covariance_type=kind, random_state=0)
    with pytest.warns(UserWarning, match=r"variance floor.*reg_covar"):
        log_likelihood(model.fit(X), X)
    log_likelihood(model.fit(X := X + rng.random(X.shape)), X)
