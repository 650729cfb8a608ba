import gc
import os
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import ThreadpoolController

import skdbn  # noqa: F401  (loads every BLAS that it uses)

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

BLAS = ThreadpoolController().select(user_api="blas")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all the modules and tests


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Give a test one thread unless it is about threads, since pytest's workers fill the cores."""
    # Any open limit would make threadpoolctl ignore those that other threads set.
    with nullcontext() if item.get_closest_marker("threads") else BLAS.limit(limits=1):
        return (yield)


@pytest.fixture(autouse=True)
def _seed_unseeded_calls():
    np.random.seed(0)  # noqa: NPY002  (random_state=None draws from this generator)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
