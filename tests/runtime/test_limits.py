import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from skdbn import (
    AIS,
    BernoulliRBM,
    DBNClassifier,
    DeepBeliefNet,
    GaussianRBM,
    SemiRestrictedRBM,
)
from skdbn._runtime import limits
from tests import oracles
from tests.estimators import peak_bytes

MIB = 2**20
BITS = np.random.default_rng(0).random((20, 1600)) < 0.5


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SemiRestrictedRBM(), "Lateral weights on 100,000 features"),
        (BernoulliRBM(100_000), "The weights of"),
        (BernoulliRBM(2, n_chains=10**6), "chains"),
    ],
)
def test_an_array_too_large_is_refused(model, message):
    with pytest.raises(ValueError, match=f"{message}.*GiB"):
        model.fit(sparse.eye(5, 100_000, format="csr"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"partition": AIS(n_chains=2**31)}, "n_chains.*to 500,000,000"),
        ({"partition": AIS(n_steps=10**30)}, "n_steps.*to 500,000,000"),
        ({"n_importance_samples": 10**12}, "n_importance_samples.*to 100,000,000,000"),
    ],
)
def test_a_count_above_its_cap_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        DeepBeliefNet((2, 2), n_iter=10**9, **params).fit(np.eye(3))


def annealing(**params):
    layer = oracles.random_layer("bernoulli", 10, 10, strength=0.01)
    return lambda: oracles.build(layer, partition=AIS(check=False, **params)).log_partition()


JOBS = {
    "lateral weights": lambda: SemiRestrictedRBM(1, n_iter=1).fit(BITS),
    "weights": lambda: GaussianRBM(1600, sigma=1, n_iter=1).fit(BITS),
    "an upper layer": lambda: DeepBeliefNet([1600, SemiRestrictedRBM(1)], n_iter=1).fit(
        BITS[:, :2]
    ),
    "a classifier": lambda: DBNClassifier((1600,), pretrain_iter=1, max_iter=1).fit(
        BITS, BITS[:, 0]
    ),
    "replicas": lambda: BernoulliRBM(2, n_iter=1, n_chains=700, algorithm="pt").fit(BITS),
    "annealing chains": annealing(n_chains=300_000, n_steps=1),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_job_is_refused_before_it_allocates_and_only_if_it_cannot_fit(job, monkeypatch):
    JOBS[job]()  # compiles
    peak = peak_bytes(JOBS[job])
    monkeypatch.setattr(limits, "memory_left", lambda: peak)
    JOBS[job]()
    monkeypatch.setattr(limits, "memory_left", lambda: 0.6 * peak)

    def refused():
        with pytest.raises(ValueError, match="GiB of memory"):
            JOBS[job]()

    assert peak_bytes(refused) < peak / 10


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_limit_on_the_address_space_counts():
    program = """
import resource, skdbn._runtime.limits as limits
resource.setrlimit(resource.RLIMIT_AS, (limits._own_memory()[0] + 2**28, -1))
assert 2**27 < limits.memory_left() <= 2**28
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="an allocation itself fails there")
@pytest.mark.parametrize("tightest", ["", "job", "job/step:0"])
@pytest.mark.parametrize(
    ("line", "root", "file", "no_limit"),
    [("0:", "", "memory.max", "max"), ("4:cpu,memory", "memory", "memory.limit_in_bytes", 2**63)],
    ids=["v2", "v1"],
)
def test_the_limit_of_any_enclosing_control_group_counts(
    line, root, file, no_limit, tightest, tmp_path, monkeypatch
):
    sizes = {"": no_limit, "job": 9 * MIB, "job/step:0": no_limit, "other": MIB}
    for group, size in (sizes | {tightest: 5 * MIB}).items():
        (tmp_path / root / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / root / group / file).write_text(f"{size}\n")
    (tmp_path / "own").write_text(f"8:pids:/other\n{line}:/job/step:0/unseen\n")
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_own_memory", lambda: (0, MIB))
    assert limits.memory_left() == 4 * MIB
    (tmp_path / "own").unlink()
    assert limits.memory_left() > 9 * MIB


@pytest.mark.parametrize("kinds", [["gaussian"], ["gaussian", "semi"]])
def test_many_samples_are_drawn_in_blocks(kinds):
    model = oracles.build(oracles.random_net(kinds, [1, 14, 2]))
    model.sample(1)
    assert peak_bytes(lambda: model.sample(2_000_000)) < 80 * MIB


def test_a_wide_net_is_enumerated_in_blocks():
    net = oracles.random_net(["bernoulli"] * 2, [1600, 14, 2], strength=0.05)
    model, scores = oracles.build(net, likelihood="exact"), []
    assert peak_bytes(lambda: scores.extend(model.score_samples(BITS[:2]))) < 80 * MIB
    np.testing.assert_allclose(scores, oracles.log_p(net, BITS[:2]))
