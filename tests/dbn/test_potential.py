import numpy as np
import pytest
from scipy.special import logsumexp

from skdbn import MoG, potential_log_likelihood
from skdbn.dbn import potential
from tests import oracles
from tests.oracles import KINDS, build, random_layer


@pytest.mark.parametrize("kind", KINDS)
def test_both_estimates_equal_the_sums_written_out(kind, monkeypatch):
    """Huge weights make the hidden states certain. Tiny blocks exercise every border."""
    monkeypatch.setattr(potential, "_TILE", 7)
    monkeypatch.setattr(potential, "_REFERENCE_ELEMENTS", 44)
    layer = random_layer(kind, 4, 3)
    layer["intercept_hidden"] = np.array([50.0, -50.0, 50.0])
    if kind == "gaussian":
        layer = random_layer(kind, 4, 3, strength=3000)
    X = oracles.draw(random_layer(kind, 4, 3, seed=1), 23)
    model, y = build(layer), oracles.all_states(3)
    on = model.transform(X)
    assert np.abs(on - on.round()).max() < 1e-3
    conditional = oracles.negative_energy(layer, X, y) - oracles.log_hidden_marginal(layer)
    terms = conditional[:, (on.round() @ [4, 2, 1]).astype(int)]
    result = potential_log_likelihood(model, X)
    assert result.optimistic == pytest.approx(logsumexp(terms, 1).mean() - np.log(23), abs=0.02)
    np.fill_diagonal(terms, -np.inf)
    assert result.held_out == pytest.approx(logsumexp(terms, 1).mean() - np.log(22), abs=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_a_layer_has_no_potential_on_its_own_samples(kind):
    layer = random_layer(kind, 4, 3)
    X = oracles.draw(layer, 3000)
    result, score = potential_log_likelihood(build(layer), X), oracles.log_p(layer, X).mean()
    assert result.held_out < result.optimistic
    assert abs(result.held_out - score) < result.sampling_error


def test_bad_input():
    with pytest.raises(ValueError, match="two rows"):
        potential_log_likelihood(build(random_layer("gaussian", 2, 2)), [[0.0, 1.0]])
    with pytest.raises(TypeError, match="layer"):
        potential_log_likelihood(MoG(), [[0.0, 1.0]])
