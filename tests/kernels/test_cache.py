"""numba's cache, on a copy of the kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skdbn._kernels import compile

pytestmark = pytest.mark.skipif(not compile.COMPILED, reason="there is no cache without numba")

KERNEL = """
from copied.compile import kernel
from copied.helpers import constant

@kernel(lambda: None)
def answer():
    return constant()
"""


@pytest.fixture
def run(tmp_path):
    package = tmp_path / "copied"
    package.mkdir()
    shutil.copy(compile.__file__, package)
    (package / "__init__.py").write_text(KERNEL)

    def run(value, setup=""):
        helper = f"from copied.compile import helper\n@helper\ndef constant(): return {value}"
        (package / "helpers.py").write_text(helper)
        program = (
            f"{setup}\nfrom copied import answer\nprint(answer(), len(answer.stats.cache_hits))"
        )
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(tmp_path, "cache"))}
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


def test_the_cache_is_used_until_a_helper_in_another_file_changes(run):
    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_a_full_disk_stops_nothing_and_leaves_nothing_stale(run):
    full = """
import errno, os
def replace(source, target, original=os.replace):
    if target.endswith(".nbc"):
        raise OSError(errno.ENOSPC, "No space left on device")
    original(source, target)
os.replace = replace
"""
    assert [run(1), run(2, full), run(2)] == [["1", "0"], ["2", "0"], ["2", "0"]]
