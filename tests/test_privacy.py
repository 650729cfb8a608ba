"""No saved model holds a training row, or a near copy of one."""

import io
import pickle

import numpy as np
import pytest
from sklearn.base import clone

import skdbn
from skdbn import BernoulliRBM, DeepBeliefNet, DeepBoltzmannMachine, GaussianRBM
from tests.estimators import BINARY_MODELS, LABEL_MODELS, NUMBER_MODELS, PREDICTORS, fresh
from tests.test_saving import FIXTURES

WIDTH = 64
REALS = np.random.default_rng(0).normal(size=(400, WIDTH))
BITS = 1.0 * (REALS > 0)
# Each hidden unit copies one visible unit, so a chain never leaves the row at which it starts.
COPIER = 30 * np.eye(WIDTH), np.full(WIDTH, -15), np.full(WIDTH, -15)


def saved_arrays(model):
    arrays = []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
                arrays.append(value)

    Collector(io.BytesIO()).dump(model)
    return arrays


def likeness(model, rows):
    """Return the largest correlation of one of the rows with a saved vector of their width."""
    width = rows.shape[1]
    arrays = saved_arrays(model)
    parts = [a[:, :width] for a in arrays if a.ndim == 2 and a.shape[1] >= width]
    parts += [a.reshape(-1, width) for a in arrays if a.size % width == 0]
    saved = np.vstack(parts)
    saved = saved[np.isfinite(saved).all(axis=1)]
    saved = saved[np.ptp(saved, axis=1) > 1e-6]
    saved, rows = (a - a.mean(axis=1, keepdims=True) for a in (saved, rows))
    saved, rows = (a / np.linalg.norm(a, axis=1, keepdims=True) for a in (saved, rows))
    return np.abs(saved @ rows.T).max()


def as_states(model, rows):
    """Return the rows in the coordinates of the model's first machine."""
    if not hasattr(model, "log_partition"):
        return rows
    parameters = getattr(model.record_, "first", model.record_).parameters
    first = getattr(parameters, "first", parameters)
    return first.layer().codec.encode(first.schema.encode(model, rows).values)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*NUMBER_MODELS, *LABEL_MODELS, *PREDICTORS])
def test_no_estimator_saves_a_row(name):
    rows = BITS if name in BINARY_MODELS or name in PREDICTORS else REALS
    rows = np.digitize(REALS, [-1, 0, 1]) if name in LABEL_MODELS else rows
    model = fresh(name).set_params(**{"n_filters": WIDTH} if name == "GammaRBM" else {})
    model.set_params(**{"n_orders": 1, "n_iter": 2} if "Autoregressive" in name else {})
    model.fit(rows, np.arange(len(rows)) % 2)
    for _ in range(4 * hasattr(model, "partial_fit")):
        assert likeness(model, as_states(model, rows)) < 0.85
        model.partial_fit(rows)
    assert likeness(model, as_states(model, rows)) < 0.85


def test_the_measure_finds_a_row():
    assert likeness({"row": 3 * BITS[7] - 1}, BITS) == pytest.approx(1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: BernoulliRBM.from_parameters(*COPIER, X=BITS),
        lambda: BernoulliRBM.from_parameters(*COPIER).partial_fit(BITS),
        lambda: BernoulliRBM.from_parameters(*COPIER, algorithm="cd").partial_fit(BITS),
        lambda: DeepBeliefNet.from_layers([BernoulliRBM.from_parameters(*COPIER)] * 2, X=BITS),
        lambda: DeepBoltzmannMachine.from_parameters(
            [COPIER[0], np.zeros((2, WIDTH))], COPIER[1], [COPIER[2], np.zeros(2)], X=BITS
        ),
    ],
)
def test_nor_does_one_whose_chains_cannot_move(make):
    assert likeness(make(), BITS) < 0.85


def test_a_pair_of_twin_rows_is_no_cluster_to_save():
    rows = np.vstack([BITS, BITS[:3], BITS[:3]])
    assert likeness(BernoulliRBM(2, n_iter=5, random_state=0).fit(rows), BITS[:3]) < 0.85


@pytest.mark.parametrize("model", [BernoulliRBM(3), GaussianRBM(3, optimizer="sgd")], ids=repr)
def test_the_optimiser_does_not_show_a_chunk_of_one_row(model):
    model = clone(model).set_params(n_iter=1, random_state=0).fit(BITS[1:]).partial_fit(BITS[:1])
    assert likeness(model, as_states(model, BITS[:1])) < 0.85
    assert np.isfinite(pickle.loads(pickle.dumps(model)).partial_fit(BITS).score(BITS))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["GaussianRBM", "ResumableRBM", "DeepBeliefNet"])
def test_an_earlier_file_loses_its_rows_when_it_is_opened(version, name):
    model, rows, _ = pickle.loads((FIXTURES / f"format_{version}/{name}.pkl").read_bytes())
    saved = np.vstack([a for a in saved_arrays(model) if a.shape[1:] == rows.shape[1:]])
    assert np.abs(saved[:, None] - as_states(model, rows)).max(axis=2).min() > 0.01


def test_small_clusters_that_the_model_has_learned_keep_their_mass():
    rng = np.random.default_rng(0)
    centres = rng.random((9, 60)) < 0.5
    rows = centres[np.repeat(np.arange(9), [200, *[8] * 8])] ^ (rng.random((264, 60)) < 0.01)
    model = BernoulliRBM(12, n_iter=700, weight_decay=0, random_state=0).fit(rng.permutation(rows))
    exact = model.set_params(partition=skdbn.Exact()).log_partition().value
    annealed = pickle.loads(pickle.dumps(model)).set_params(partition=skdbn.AIS()).log_partition()
    assert abs(annealed.value - exact) < 4 * annealed.std_error < 0.2


@pytest.mark.parametrize("kind", [skdbn.DensityImputer, skdbn.DensityOutlierDetector])
def test_no_component_of_the_default_tools_is_one_odd_row(kind):
    rows = REALS[:120, :12].copy()
    rows[0] = 3 * np.sign(rows[0])
    assert likeness(kind(random_state=0).fit(rows), rows[:1]) < 0.995
