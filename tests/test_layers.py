"""Imports point one way."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import ast2grad

PACKAGE = Path(ast2grad.__file__).parent
# A module may import from its own layer and those before it. `support` and the top's modules come first.
LAYERS = (
    "runtime rules ir analysis frontend optimize autodiff loops codegen native display compiler "
    "dynamic eager transforms solvers interop nn optim parallel exporting cli"
).split()


def rank(module):
    name = [*module.split("."), ""][1]
    return LAYERS.index(name) if name in LAYERS else -1


def imports_of(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((package, f"{module}.{alias.name}") for alias in node.names)


def test_every_package_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= {"support", *LAYERS}


def test_no_module_imports_from_a_later_layer():
    paths = [path for path in PACKAGE.rglob("*.py") if path not in (PACKAGE / "__init__.py", PACKAGE / "__main__.py")]
    assert len(paths) > 50
    upward = [(path.name, target) for path in paths for own, target in imports_of(path) if rank(target) > rank(own)]
    assert upward == []


def test_no_imports_form_a_cycle():
    """Those for types alone count, and so do those inside functions."""
    paths = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {
        name: {target if target in paths else target.rpartition(".")[0] for _, target in imports_of(path)} - {name}
        for name, path in paths.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) == paths.keys()
