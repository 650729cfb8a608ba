"""The cache of compiled kernels."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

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

    def run(value):
        helper = f"from copied.compile import helper\n@helper\ndef constant(): return {value}"
        (package / "helpers.py").write_text(helper)
        program = "from copied import answer\nprint(answer(), len(answer.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(tmp_path, "cache"))}
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


def test_the_cache_is_used_until_a_helper_in_another_file_changes(run):
    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def double(x):
    return 2 * x


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Call a kernel as a new process would. Return its result, and whether it was cached."""
    monkeypatch.setattr(compile.numba.config, "CACHE_DIR", str(tmp_path))

    def call(x):
        compiled = compile._compile(double)
        return compiled(x), bool(compiled.stats.cache_hits)

    return call


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-100], lambda data: data.replace(b"double", b"treble")],
    ids=["empty", "truncated", "altered"],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(call, tmp_path, damage):
    call(3)
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(damage(path.read_bytes()))
    assert [call(3), call(3)] == [(6, False), (6, True)]


def test_the_code_for_another_signature_is_a_miss_and_is_replaced(call, tmp_path):
    call(3)
    (for_integers,) = tmp_path.rglob("*.nbc")
    call(1.25)
    (for_floats,) = set(tmp_path.rglob("*.nbc")) - {for_integers}
    shutil.copy(for_integers, for_floats)
    assert [call(1.25), call(1.25), call(3)] == [(2.5, False), (2.5, True), (6, True)]


def test_the_code_of_another_processor_is_a_miss(call, monkeypatch):
    call(3)
    features = SimpleNamespace(flatten=lambda: "+other")
    monkeypatch.setattr(compile, "get_host_cpu_features", lambda: features)
    monkeypatch.setattr(compile, "_build", compile._build.__wrapped__)
    assert call(3) == (6, False)


def test_a_full_disk_stops_nothing_and_leaves_nothing_stale(call, monkeypatch):
    def write_half(path, data, write=Path.write_bytes):
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        assert call(3) == (6, False)
    assert [call(3), call(3)] == [(6, False), (6, True)]
