"""The package's levels, its docstrings, and what it needs in order to run."""

import ast
import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import skdbn
import skdbn.images
import skdbn.plotting
import skdbn.sequences

PACKAGE = Path(skdbn.__file__).parent
LEVELS = [
    {"_kernels"},
    {"_runtime"},
    {"_data"},
    {"_units", "_codecs"},
    {"_machines", "_mixtures", "_nets"},
    {"_inference"},
    {"_training"},
    {"_estimator"},
    {"likelihood"},
    {"rbm", "dbn", "dbm", "baselines", "conditional"},
    {"model_selection", "plotting", "images", "impute", "outliers", "sequences"},
]
LEVEL = {folder: k for k, folders in enumerate(LEVELS) for folder in folders}
ALGORITHMS = {"_inference", "_training"}
PARTICULAR = {
    *(f"skdbn._machines.{name}" for name in ("bipartite", "lateral", "ising")),
    *(f"skdbn._units.{name}" for name in ("binary", "gaussian", "categorical", "elementwise")),
}
PUBLIC = [
    getattr(m, name)
    for m in (skdbn, skdbn.images, skdbn.plotting, skdbn.sequences)
    for name in m.__all__
]
ESTIMATORS = [item for item in PUBLIC if inspect.isclass(item) and hasattr(item, "fit")]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.glob("*/**/*.py")), ids=lambda p: p.relative_to(PACKAGE).as_posix()
)
def test_imports_point_down(path):
    folder = path.relative_to(PACKAGE).parts[0]
    for module in imports(path):
        root, *rest = module.split(".")
        if root == "skdbn" and rest:
            assert LEVEL[rest[0]] <= LEVEL[folder], module
        assert root not in ("numba", "llvmlite") or folder == "_kernels"
        assert root != "sklearn" or folder == "_data" or LEVEL[folder] > LEVEL["_inference"]
        assert root != "sklearn" or not any(part.startswith("_") for part in rest), module
        assert module not in PARTICULAR or folder not in ALGORITHMS


def test_public_modules_define_public_names_only():
    public = {item.__name__ for item in PUBLIC}
    for path in PACKAGE.glob("[!_]*/[!_]*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            targets = [ast.unparse(target) for target in getattr(node, "targets", [])]
            for name in [getattr(node, "name", "_"), *targets]:
                assert name.startswith("_") or name in public, (path.name, name)


@pytest.mark.parametrize("item", PUBLIC, ids=lambda item: item.__name__)
def test_public_objects_have_examples_that_run(item):
    tests = doctest.DocTestFinder().find(item, item.__name__, module=False, globs={})
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in tests:
        runner.run(test)
    assert runner.tries and not runner.failures
    if hasattr(item, "get_params") or inspect.isfunction(item):
        for name in inspect.signature(item).parameters:
            assert re.search(rf"\b{name}\b[\w, ]* :", item.__doc__), name


@pytest.mark.parametrize("kind", ESTIMATORS, ids=lambda kind: kind.__name__)
def test_an_estimator_is_at_most_five_of_our_classes_deep(kind):
    assert sum(base.__module__.startswith("skdbn") for base in kind.__mro__) <= 5
    assert not any(base in ESTIMATORS for base in kind.__mro__[1:])
    assert inspect.getsource(kind)


def test_one_file_reads_frames_and_one_builds_them():
    signs = re.compile(
        r"""import (pandas|polars|narwhals)|from (pandas|polars|narwhals)|\.iloc\b"""
    )
    knowing = set()
    for path in PACKAGE.glob("**/*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        kinds = ast.Import | ast.ImportFrom | ast.Attribute
        if any(signs.search(ast.unparse(n)) for n in ast.walk(tree) if isinstance(n, kinds)):
            knowing.add(path.relative_to(PACKAGE).as_posix())
    assert knowing == {"_data/frames.py", "_data/frame_types.py"}


@pytest.mark.parametrize("folder", ["dbn", "dbm", "impute", "outliers", "plotting"])
def test_what_holds_other_estimators_uses_no_private_member_of_theirs(folder):
    for path in (PACKAGE / folder).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                assert ast.unparse(node.value) in ("self", "cls", "super()"), (path, node.lineno)


def test_it_runs_without_numba_and_the_extras():
    program = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in "numba llvmlite matplotlib PIL tifffile imagecodecs pandas dask Bio".split():
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
import numpy as np, skdbn, skdbn.images, skdbn.plotting, skdbn.sequences
X = np.random.default_rng(0).normal(size=(100, 2))
net = skdbn.DeepBeliefNet((3, 3, 2), n_iter=2, random_state=0).fit(X)
exact = net.score(X)
net.set_params(n_importance_samples=100, partition=skdbn.AIS())
assert 0 < abs(net.score(X) - exact) < 0.05
"""
    environment = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)
