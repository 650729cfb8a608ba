import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler

from skdbn import LatentClassModel, MoB, MoG
from skdbn.plotting import (
    ContactMapDisplay,
    CouplingsDisplay,
    LabelWeightsDisplay,
    StatisticsDisplay,
)
from tests import oracles
from tests.estimators import rows_for
from tests.gaps.test_input import pets
from tests.gaps.test_mixtures import holed


def test_statistics_are_those_of_the_observed_cells():
    data, samples = np.split(rows_for("MoG", np.random.default_rng(0)), 2)
    display = StatisticsDisplay(holed(data), samples).plot()
    scaled = map(MinMaxScaler().fit(holed(data)).transform, (holed(data), samples))
    assert_allclose(display.means_, [np.nanmean(X, axis=0) for X in scaled])
    assert StatisticsDisplay(data * [1, 1, 1, np.nan], samples).plot().means_.shape == (2, 3)
    expected = [
        pd.DataFrame(X).corr().to_numpy()[np.triu_indices(4, 1)] for X in (holed(data), samples)
    ]
    assert_allclose(display.ax_[1].collections[0].get_offsets().T, expected)
    standard = [(X - data.mean(axis=0)) / data.std(axis=0) for X in (data, samples)]
    projected = StatisticsDisplay(data, samples).plot(plt.subplots(3)[1]).projections_[1]
    assert_allclose(abs(projected), abs(PCA(2).fit(standard[0]).transform(standard[1])))


def test_a_good_model_of_a_table_lies_on_the_diagonal_and_a_poor_one_does_not():
    frame = pets(1000)
    gaps = []
    for k in (1, 2):
        model = LatentClassModel(k, random_state=0).fit(frame)
        display = StatisticsDisplay.from_estimator(model, frame, random_state=0)
        gaps.append(np.abs(np.diff(display.correlations_, axis=0)).max())
    assert gaps[0] > 0.9 and gaps[1] < 0.2


def test_statistics_take_sparse_rows_and_a_single_column():
    X = rows_for("MoB", np.random.default_rng(0))
    display = StatisticsDisplay.from_estimator(MoB().fit(X), sparse.csr_array(X))
    assert_allclose(display.means_[0], X.mean(axis=0))
    assert not StatisticsDisplay.from_estimator(MoG().fit(X[:, :1]), X[:, :1]).correlations_.size


def test_couplings_are_signed_for_bits_and_norms_for_labels():
    for kind, norm in [("semi", False), ("mixed", True)]:
        layer = oracles.random_layer(kind, 6, 3)
        model, X = oracles.build(layer), oracles.draw(layer, 5)
        shown = CouplingsDisplay.from_estimator(model, X).image_.get_array()
        assert_allclose(shown, model.couplings(X, norm=norm))
    norms = np.where(np.eye(4), np.nan, shown)
    corrected = norms - np.outer(*[np.nanmean(norms, axis=0)] * 2) / np.nanmean(norms)
    display = CouplingsDisplay.from_estimator(model, X, apc=True)
    assert_allclose(display.couplings, np.nan_to_num(corrected))
    assert [tick.get_text() for tick in display.ax_.get_xticklabels()] == list("0235")
    with pytest.raises(TypeError, match="no couplings"):
        CouplingsDisplay.from_estimator(MoB(), X)


def test_each_letter_is_as_tall_as_its_weight():
    model = oracles.build(oracles.random_layer("mixed", 3, 2))
    display = LabelWeightsDisplay.from_estimator(model, 1)
    weights = dict(
        zip([(0, 0), (0, 1), (0, 2), None, (1, 0), (1, 1)], model.components_[1], strict=True)
    )
    assert len(display.letters_) >= 4
    for key, letter in display.letters_.items():
        box = letter.get_path().get_extents()
        assert box.height * np.sign(box.y0 + box.y1) == pytest.approx(weights[key])
    with pytest.raises(ValueError, match="weights on labels"):
        LabelWeightsDisplay.from_estimator(oracles.build(oracles.random_layer("bernoulli", 2, 2)))


def test_a_contact_map_marks_the_best_far_pairs_as_right_or_wrong():
    scores = np.zeros((8, 8))
    scores[[0, 0, 1], [1, 6, 7]] = 9, 2, 1
    display = ContactMapDisplay(scores + scores.T, scores == 2, n_pairs=2).plot()
    assert display.pairs_.tolist() == [[0, 6], [1, 7]] and display.precision_ == 0.5
    right, wrong = (points.get_offsets().tolist() for points in display.ax_.collections)
    assert (right, wrong) == ([[0, 6], [6, 0]], [[1, 7], [7, 1]])
