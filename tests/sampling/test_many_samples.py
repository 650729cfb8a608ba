"""More samples than there are chains."""

import numpy as np
import pandas as pd
import pytest

from skdbn import BernoulliRBM, MixedRBM
from skdbn._inference.annealing import Annealer
from skdbn._inference.draw import _CHAINS
from skdbn._inference.factorial_path import FactorialPath

N_CHAINS = _CHAINS[1]
N_BLOCKS, WIDTH = 30, 6


@pytest.mark.parametrize("strength", [1.0, 3.0, 6.0], ids=["quick", "slow", "stuck"])
def test_samples_have_the_right_shares_and_are_nearly_independent(strength):
    """Each block is mostly on or mostly off. No mixture holds all their combinations."""
    w, b = np.full((1, WIDTH), strength), np.full(WIDTH, -strength / 2)
    c = np.array([0.5 - strength * WIDTH / 2])
    one = BernoulliRBM.from_parameters(w, b, c)
    states = (np.arange(2**WIDTH)[:, None] >> np.arange(WIDTH)) & 1
    share = np.exp(one.score_samples(states)) @ (states.mean(axis=1) > 0.5)
    X = np.hstack([one.sample(500, k) for k in range(N_BLOCKS)])
    parameters = np.kron(np.eye(N_BLOCKS), w), np.tile(b, N_BLOCKS), np.tile(c, N_BLOCKS)
    wide = BernoulliRBM.from_parameters(*parameters, X=X, random_state=0)

    is_on = wide.sample(3 * N_CHAINS, 0).reshape(-1, N_BLOCKS, WIDTH).mean(axis=2) > 0.5
    error = np.sqrt(2 * share * (1 - share) / is_on.size)
    assert abs(is_on.mean() - share) < 4 * error
    earlier, later = is_on[:-N_CHAINS].ravel(), is_on[N_CHAINS:].ravel()
    assert np.corrcoef(earlier, later)[0, 1] < 0.4


def test_many_samples_do_not_depend_on_the_threads():
    X = np.random.default_rng(0).random((300, 60)) < 0.3
    model = BernoulliRBM(200, n_iter=2, random_state=0).fit(X)
    one, two = (model.set_params(n_jobs=n).sample(2 * N_CHAINS + 5, 0) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_rare_states_do_not_upset_the_annealing_of_samples():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(list("abcd"), (60, 20)))
    record = MixedRBM(30, n_iter=2, random_state=0).fit(table).record_
    machine = record.parameters.drawing_layer().machine.working_copy()
    path = FactorialPath.matched_to(machine, record.reference_states)
    assert Annealer(rng).forward(path, 1000, path.schedule(50))[1].var() < 0.1
