"""The Gaussian mixtures against closed forms and known generators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from skdbn import MoEC, MoG, MoIG
from skdbn._mixtures import gaussian

normal = stats.multivariate_normal


def clusters(n_rows=3000):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    noise = np.einsum(
        "nij,nj->ni", rng.normal(size=(3, 3, 3))[labels], rng.normal(size=(n_rows, 3))
    )
    return noise + 15 * np.eye(3)[labels] + 100, labels


@pytest.mark.parametrize("model", [MoG(), MoG(means="shared"), MoEC(n_scales=1)], ids=repr)
def test_one_component_is_the_maximum_likelihood_gaussian(model):
    X, _ = clusters()
    expected = normal(X.mean(axis=0), np.cov(X.T, bias=True)).logpdf(X)
    assert_allclose(model.fit(X).score_samples(X), expected, rtol=1e-9)


def joint_from_attributes(model, X):
    if isinstance(model, MoEC):
        parts = zip(model.means_, model.shapes_, model.scales_, model.scale_weights_, strict=True)
        densities = [
            weights @ [normal(mean, scale * shape).pdf(X) for scale in scales]
            for mean, shape, scales, weights in parts
        ]
    else:
        spreads = model.covariances_ if isinstance(model, MoG) else [model.variance_] * 3
        densities = [normal(*pair).pdf(X) for pair in zip(model.means_, spreads, strict=True)]
    return np.transpose(densities) * model.weights_


@pytest.mark.parametrize(
    "model",
    [MoIG(3), *(kind(3, means=m) for kind in (MoG, MoEC) for m in ("free", "shared"))],
    ids=repr,
)
def test_attributes_describe_the_density(model):
    X, _ = clusters(500)
    joint = joint_from_attributes(model.set_params(random_state=0).fit(X), X)
    assert_allclose(model.score_samples(X), np.log(joint.sum(axis=1)), rtol=1e-9)
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-9)
    assert_array_equal(model.predict(X), joint.argmax(axis=1))


def test_free_means_match_scikit_learn():
    X, labels = clusters()
    model = MoG(3, means="free", random_state=0).fit(X)
    peer = GaussianMixture(3, random_state=0).fit(X)
    assert model.score(X) == pytest.approx(peer.score(X), abs=0.02)
    assert adjusted_rand_score(labels, model.predict(X)) > 0.99


def test_shared_means_find_components_that_differ_only_in_direction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2)) * np.tile([[3, 0.5], [0.5, 3]], (2000, 1))
    model = MoG(2, means="shared", random_state=0).fit(X)
    assert_allclose(model.means_, [X.mean(axis=0)] * 2)
    variances = np.sort(np.linalg.eigvalsh(model.covariances_))
    assert_allclose(variances, [[0.25, 9]] * 2, rtol=5 * np.sqrt(2 / 2000))


def test_isotropic_variance_is_recovered():
    centres = np.tile(20 * np.eye(4), (500, 1))
    model = MoIG(4, random_state=0).fit(np.random.default_rng(0).normal(centres, 2))
    assert model.variance_ == pytest.approx(4, rel=4 * np.sqrt(2 / centres.size))


def test_scales_recover_a_student_t():
    truth = stats.multivariate_t([1, 2, 3], [[2, 1, 0], [1, 2, 0], [0, 0, 9]], df=4, seed=0)
    train, test = truth.rvs(5000), truth.rvs(5000)
    loss = truth.logpdf(test) - MoEC(random_state=0).fit(train).score_samples(test)
    assert abs(loss.mean()) < 0.005 + 4 * stats.sem(loss)


@pytest.mark.parametrize("model", [MoG(3), MoG(3, means="free"), MoIG(5), MoEC(2)], ids=repr)
def test_tol_zero_takes_every_step_and_each_one_helps(model):
    X = np.random.default_rng(0).standard_t(4, (2000, 3))
    scores = []
    for max_iter in [1, 2, 3, 5, 10, 40]:
        model.set_params(max_iter=max_iter, tol=0, random_state=0).fit(X)
        assert model.n_iter_ == max_iter
        scores.append(model.score(X))
    assert (np.diff(scores) > 0).all()


@pytest.mark.parametrize("model", [MoG(4, means="free"), MoEC(4)], ids=repr)
def test_float32_steps_agree_with_float64(model, monkeypatch):
    X = np.random.default_rng(0).standard_t(4, (8000, 5))
    model.set_params(max_iter=10, tol=0, random_state=0)
    fast = model.fit(X).score_samples(X)
    monkeypatch.setattr(gaussian, "working_type", lambda *_: np.float64)
    exact = model.fit(X).score_samples(X)
    assert 0 < np.abs(fast - exact).max() < 1e-3


@pytest.mark.parametrize("model", [MoG(2, means="free"), MoIG(2)], ids=repr)
def test_tight_distant_clusters_keep_their_digits(model):
    X = np.random.default_rng(0).normal(np.tile([[0.0] * 4, [1e4] * 4], (10_000, 1)))
    expected = np.log(0.5) + 4 * stats.norm.logpdf(X - 1e4 * (X > 5e3)).mean()
    assert model.set_params(random_state=0).fit(X).score(X) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("width", [3, 60])
def test_weighted_moments(width):
    rng = np.random.default_rng(0)
    columns, weights = rng.normal(size=(width, 50)), rng.random((4, 50)) ** 20
    expected = np.einsum("kn,in,jn->kij", weights, columns, columns)
    assert_allclose(gaussian.weighted_moments(columns, weights), expected, atol=1e-7)


def test_unused_scales_stay_bounded_in_a_long_run():
    X = np.random.default_rng(0).normal(size=(20, 30))
    with pytest.warns(UserWarning, match="variance floor"):
        model = MoEC(7, max_iter=300, tol=0, random_state=0).fit(np.r_[X, -X])
    assert model.scales_.max() < 1e20


@pytest.mark.parametrize("kind", [MoG, MoEC])
def test_the_default_finds_clusters(kind):
    X, labels = clusters(600)
    assert adjusted_rand_score(labels, kind(3, random_state=0).fit_predict(X)) > 0.99


@pytest.mark.parametrize("kind", [MoG, MoEC])
@pytest.mark.parametrize("seed", range(3))
def test_free_means_are_no_worse_than_shared_ones_under_heavy_tails(kind, seed):
    rng = np.random.default_rng(seed)
    train, test = rng.normal(size=(2, 600, 8)) * rng.lognormal(0, 1, (2, 600, 1))
    free, shared = (kind(2, means=m, random_state=0).fit(train) for m in ("free", "shared"))
    assert free.score(test) > shared.score(test) - 0.3
    assert min(free.weights_) > 0.01  # no component is spent on an outlier
