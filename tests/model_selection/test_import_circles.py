"""No module or folder of the package imports itself by way of others, even inside a function."""

import ast
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import skdbn


@cache
def module_graph(package):
    """Return the modules of the package that each of its modules imports."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path
        for path in package.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in paths}
    return {
        name.removesuffix(".__init__"): set(imported(name, path, modules)) & modules
        for name, path in paths.items()
    }


def imported(name, path, modules):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = name.split(".")[: -node.level] if node.level else []
            source = ".".join(filter(None, [*parents, node.module]))
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in modules else source


def folder_graph(package):
    def folder(module):
        return ".".join(module.split(".")[:2])

    graph = {}
    for module, imports in module_graph(package).items():
        graph.setdefault(folder(module), set()).update(set(map(folder, imports)) - {folder(module)})
    return graph


def circle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return set(error.args[1])
    return None


@pytest.mark.parametrize("graph_of", [module_graph, folder_graph])
def test_the_package_has_no_circle(graph_of):
    graph = graph_of(Path(skdbn.__file__).parent)
    assert graph["skdbn"] and circle(graph) is None


@pytest.mark.parametrize(
    ("way_back", "modules"),
    [
        ("def f():\n    import p.a.x", {"p.a.x", "p.b.y"}),
        ("from ..a import x", {"p.a.x", "p.b.y"}),
        ("from p.a.z import name", None),
    ],
)
def test_a_planted_circle_is_found(tmp_path, way_back, modules):
    for name, text in {"a/x": "from p.b import y", "a/z": "", "b/y": way_back}.items():
        path = tmp_path / "p" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert circle(module_graph(tmp_path / "p")) == modules
    assert circle(folder_graph(tmp_path / "p")) == {"p.a", "p.b"}
