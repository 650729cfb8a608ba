"""Saved models. `python -m tests.test_saving` writes the fixtures that are missing.

Run that with the oldest NumPy that the package allows, which cannot read a newer one's pickles.
"""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone

import skdbn
from skdbn._estimator.base import FORMAT_VERSION
from skdbn.images import PatchPreprocessor
from tests.estimators import DENSITIES, fresh, rows_for

FIXTURES = Path(__file__).parent / "saved_models"
TOOLS = {
    "DensityImputer": skdbn.DensityImputer(skdbn.MoG()),
    "DefaultImputer": skdbn.DensityImputer(random_state=0),
    "DensityOutlierDetector": skdbn.DensityOutlierDetector(random_state=0),
}
NAMES = [
    *DENSITIES,
    "DBNClassifier",
    "DBNRegressor",
    "ResumableRBM",
    "ConditionalRBM",
    "PatchPreprocessor",
    *TOOLS,
]


def fitted(name):
    X = rows_for(name, np.random.default_rng(0))
    if name == "ResumableRBM":
        return fresh("GaussianRBM").partial_fit(X), X[:5]
    if name == "ConditionalRBM":
        return skdbn.ConditionalRBM(3, n_iter=3, random_state=0).fit(X, X > 0), X[:5]
    if name in TOOLS:
        X[::3, 1] = np.nan
        return clone(TOOLS[name]).fit(X), X[:5]
    if name in ("PatchPreprocessor", "TransformedDensity"):  # without scikit-learn's own classes
        model = PatchPreprocessor(log=False)
        model = model if name == "PatchPreprocessor" else fresh(name).set_params(transformer=model)
        return model.fit(X), X[:5]
    return fresh(name).fit(X, np.arange(len(X)) % 2), X[:5]


def output(model, X):
    methods = "score_samples", "predict_proba", "transform", "predict"
    methods = methods[isinstance(model, skdbn.ConditionalRBM) :]  # whose scores need Y
    method = next(name for name in methods if hasattr(model, name))
    return getattr(model, method)(X)


class Recorder(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.named = set()

    def find_class(self, module, name):
        self.named.add((module, name))
        return super().find_class(module, name)


@pytest.mark.parametrize("name", NAMES)
def test_a_round_trip_keeps_the_scores_and_names_nothing_private(name, tmp_path):
    model, X = fitted(name)
    unscored = pickle.loads(pickle.dumps(model))
    expected = output(model, X)
    joblib.dump(model, tmp_path / "model.joblib")
    recorder = Recorder(pickle.dumps(model))
    for copy in (unscored, recorder.load(), joblib.load(tmp_path / "model.joblib", mmap_mode="r")):
        np.testing.assert_array_equal(output(copy, X), expected)
    ours = {(module, item) for module, item in recorder.named if not module.startswith("numpy")}
    assert ours == {("skdbn", "_blank_estimator")}


def test_every_model_has_a_fixture_of_the_current_format():
    assert {path.stem for path in (FIXTURES / f"format_{FORMAT_VERSION}").iterdir()} == set(NAMES)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.pkl")), ids=lambda p: "/".join(p.parts[-2:])
)
def test_models_of_every_format_open_whole(path):
    name = path.stem
    model, X, expected = pickle.loads(path.read_bytes())
    # Sampled scores depend on float32 rounding, which differs between processors.
    tolerance = (
        0.05
        if name in ("SampledDeepBeliefNet", "SampledDBM", "GammaRBM", "DefaultImputer")
        else 1e-5
    )
    np.testing.assert_allclose(output(model, X), expected, atol=tolerance)
    assert model.get_params().keys() == fitted(name)[0].get_params().keys()
    for method, argument in [
        ("sample", X if name == "ConditionalRBM" else 2),
        ("transform", X),
        ("partial_fit", X),
    ]:
        if hasattr(model, method):
            getattr(model, method)(argument)


def beside_the_arguments(model):
    return vars(model).keys() - model.get_params(deep=False).keys() - {"feature_names_in_"}


@pytest.mark.parametrize("name", NAMES)
def test_a_fitted_model_holds_its_arguments_and_one_record(name):
    model, X = fitted(name)
    output(model, X)
    assert beside_the_arguments(model) == {"record_", "n_features_in_"}
    for path in FIXTURES.glob(f"*/{name}.pkl"):
        opened, _, _ = pickle.loads(path.read_bytes())
        assert beside_the_arguments(opened) == {"record_", "n_features_in_"}
        assert type(opened.record_) is type(model.record_)
        again = pickle.loads(pickle.dumps(opened))
        np.testing.assert_array_equal(output(again, X), output(opened, X))


def test_models_of_frames_and_edited_ones_open_from_format_2():
    """The file holds a frame's columns, and models of it with their scores and samples' types."""
    pd = pytest.importorskip("pandas")
    columns, models = pickle.loads((FIXTURES / "format_2_of_frames.pkl").read_bytes())
    frame = pd.DataFrame(columns).astype({"kind": "category", "count": "Int64"})
    for model, names, expected in models:
        X = frame[names]
        assert beside_the_arguments(model) == {"record_", "n_features_in_"}
        np.testing.assert_allclose(model.score_samples(X), expected, atol=1e-5)
        if "kind" in names:
            assert model.sample(2, 0).dtypes.astype(str).equals(X.dtypes.astype(str))
        if hasattr(model, "partial_fit"):
            assert np.isfinite(model.partial_fit(X).score(X))


def test_a_newer_format_is_refused():
    state = fitted("MoG")[0].__getstate__() | {"format_version": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade skdbn"):
        skdbn.MoG().__setstate__(state)


if __name__ == "__main__":
    folder = FIXTURES / f"format_{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in set(NAMES) - {path.stem for path in folder.iterdir()}:  # the others never change
        model, X = fitted(name)
        (folder / f"{name}.pkl").write_bytes(pickle.dumps((model, X, output(model, X)), protocol=4))
