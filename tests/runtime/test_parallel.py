import os
import threading
from functools import cache

import numpy as np
import pytest
from joblib import Parallel, cpu_count, delayed, parallel_config
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from skdbn import AIS, GaussianRBM, log_likelihood
from skdbn._runtime import blas, parallel
from tests.oracles import build, random_net, wide_problem

pytestmark = pytest.mark.threads


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_tasks_get_one_blas_thread_and_the_limit_is_lifted_afterwards():
    before = blas_threads()
    assert {min(n) for n in parallel.run_tasks(blas_threads, [()] * 3, 2)} == {1}
    with pytest.raises(ZeroDivisionError):
        list(parallel.run_tasks(divmod, [(1, 0)] * 2, 2))
    assert blas_threads() == before


def test_threads_keep_within_the_limit_of_blas():
    with threadpool_limits(1):
        assert parallel.thread_count(-1) == parallel.thread_count(8) == 1


def counts_in_workers(n_jobs=2):
    return set(Parallel(n_jobs)(delayed(parallel.thread_count)(-1) for _ in range(2)))


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_workers_that_get_no_limit_from_joblib_take_one_thread(backend):
    with parallel_config(backend):
        assert counts_in_workers() == {1}
        assert counts_in_workers(1) == {min(*blas_threads(), cpu_count())}


def test_a_loky_worker_keeps_a_share_of_several_threads():
    with parallel_config("loky", inner_max_num_threads=2):
        assert counts_in_workers() == {min(2, cpu_count())}


def test_a_dask_worker_keeps_a_share_of_several_threads(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(blas, "_blas_threads", lambda: 2)
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.Client(n_workers=1, processes=False, **options),
        parallel_config(backend="dask"),
    ):
        assert counts_in_workers() == {min(2, cpu_count())}


@cache
def wide_net():
    nets = [random_net(["gaussian", "semi"], [10, 10, 10], 10 * k, 0.05) for k in range(12)]
    for first, top in nets:
        top["lateral"] *= 0.2
        top["intercept_visible"] = first["intercept_hidden"]
    return wide_problem(nets, 40)[:2]


def estimates(n_jobs):
    net, X = wide_net()
    model = build(net, X, n_importance_samples=1000, partition=AIS(128, 300), n_jobs=n_jobs)
    grid = {"n_components": [2, 3]}
    search = GridSearchCV(GaussianRBM(n_iter=2, random_state=0), grid, cv=2, n_jobs=n_jobs).fit(X)
    return np.append(log_likelihood(model, X).per_sample, search.cv_results_["mean_test_score"])


@pytest.fixture(scope="module")
def serial():
    return estimates(1)


def test_two_jobs_give_the_same_scores(serial):
    np.testing.assert_array_equal(estimates(2), serial)


def test_a_dask_cluster_does_the_work_and_gives_the_same_scores(serial):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster),
        parallel_config(backend="dask"),
    ):
        assert os.getpid() not in set(parallel.run_tasks(os.getpid, [()] * 4, None))
        np.testing.assert_array_equal(estimates(None), serial)


def test_the_multiprocessing_back_end_gives_the_same_scores(serial):
    with parallel_config(backend="multiprocessing", n_jobs=2):
        assert os.getpid() not in set(parallel.run_tasks(os.getpid, [()] * 4, None))
        np.testing.assert_array_equal(estimates(None), serial)


@pytest.mark.parametrize("options", [{"n_jobs": 1}, {"backend": "sequential"}], ids=str)
def test_a_configured_single_job_starts_no_thread(options, monkeypatch):
    monkeypatch.setattr(parallel, "thread_allowance", lambda: 4)
    with parallel_config(**options):
        assert parallel.thread_count(None) == 1
        assert set(parallel.run_tasks(threading.get_ident, [()] * 8, None)) == {
            threading.get_ident()
        }
    with parallel_config(n_jobs=3):
        assert (parallel.thread_count(None), parallel.thread_count(2)) == (3, 2)
