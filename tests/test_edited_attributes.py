"""An edit to a fitted attribute is honoured or refused, and never ignored."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA

import skdbn
from tests.estimators import DENSITIES, fresh, rows_for

RECORDS = {"feature_names_in_", "classes_"}


def attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
    found = {name: getattr(model, name, None) for name in set(names) - RECORDS}
    return sorted(
        name
        for name, value in found.items()
        if isinstance(value, np.ndarray | float) and np.size(value)
    )


def edit_in_place(model, name):
    getattr(model, name)[...] *= 0.9


def rebind(model, name):
    setattr(model, name, 0.9 * getattr(model, name))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("edit", [edit_in_place, rebind])
@pytest.mark.parametrize("name", [*DENSITIES, "DBNClassifier"])
def test_no_edit_is_ignored(name, edit):
    X = rows_for(name, np.random.default_rng(0))
    original = fresh(name).fit(X, np.arange(len(X)) % 2)
    method = "score_samples" if name in DENSITIES else "predict_proba"
    before = getattr(original, method)(X)

    def parts(model):
        inner = [
            getattr(model, key) for key in ("transformer_", "estimator_") if hasattr(model, key)
        ]
        return [model, *inner, *getattr(model, "layers_", [])]

    targets = [(k, key) for k, part in enumerate(parts(original)) for key in attributes(part)]
    assert targets
    for k, key in targets:
        model = pickle.loads(pickle.dumps(original))
        is_below_top = 0 < k < len(getattr(model, "layers_", []))
        if key in ("var_", "n_samples_seen_") or (is_below_top and key == "intercept_hidden_"):
            continue  # scikit-learn's scaler ignores the first two; p(x | y) lacks the last
        try:
            edit(parts(model)[k], key)
            after = getattr(model, method)(X)
        except (AttributeError, TypeError, ValueError):
            continue
        assert not np.allclose(after, before, rtol=1e-12, atol=0), key


def test_new_weights_and_a_new_mean_give_the_density_that_they_describe():
    X = np.random.default_rng(0).standard_t(4, (300, 1))
    model = skdbn.MoEC(2, n_scales=1, random_state=0).fit(X)
    model.weights_, model.mean_ = [0.0, 1.0], model.mean_ + 3
    spread = np.sqrt(model.shapes_[1, 0] * model.scales_[1])
    np.testing.assert_allclose(
        model.score_samples(X), stats.norm(model.mean_, spread).logpdf(X)[:, 0]
    )
    assert abs(model.sample(1000, 0).mean() - model.mean_) < 4.5 * spread / np.sqrt(1000)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("MoB", "weights_", [0.5, 0.6]),
        ("MoB", "means_", np.zeros((2, 4))),
        ("MoEC", "scales_", np.zeros((2, 8))),
        ("BernoulliRBM", "components_", np.full((3, 4), np.nan)),
        ("BernoulliRBM", "intercept_visible_", [0.0]),
        ("GaussianRBM", "sigma_", -np.ones(4)),
        ("SemiRestrictedRBM", "lateral_", np.triu(np.ones((4, 4)), 1)),
    ],
)
def test_an_edit_that_describes_no_distribution_is_named(name, key, value):
    X = rows_for(name, np.random.default_rng(0))
    model = fresh(name).fit(X)
    setattr(model, key, value)
    for call in (lambda: model.score(X), model.sample):
        with pytest.raises(ValueError, match=key):
            call()


def test_an_edited_transformer_is_refused():
    X = rows_for("MoG", np.random.default_rng(0))
    model = skdbn.TransformedDensity(PCA(2), skdbn.MoG()).fit(X)
    model.transformer_.components_[1] *= 2
    for call in (lambda: model.score(X), model.sample):
        with pytest.raises(ValueError, match="transformer_ was edited"):
            call()
