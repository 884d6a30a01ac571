"""The architecture of docs/framework.md, held against the imports."""

import ast
import graphlib
from pathlib import Path

import pytest
from support import run_python

import omdkit

ROOT = Path(omdkit.__file__).parent
PARTS = "regularizers rules schedules losses penalties theorems features"
LAYERS = [
    "errors version",
    "protocols",
    "engine data",
    "plugin",
    PARTS,
    "spec storage readers",
    "models",
    "evaluation guarantees",
    "cli adapters checks",
    "__init__ __main__",
]
LEVEL = {name: k for k, names in enumerate(LAYERS) for name in names.split()}
MODULES = {
    ".".join(["omdkit", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for path in ROOT.rglob("*.py")
}


def imports(source):
    """All of them: at the top, inside functions, and for types only."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in inner)


IMPORTS = {name: set(imports(path.read_text(encoding="utf-8"))) for name, path in MODULES.items()}
OURS = {name: imported & MODULES.keys() for name, imported in IMPORTS.items()}


def package(module):
    return [*module.split("."), "__init__"][1]


def test_only_the_doors_lie_loose():
    assert {path.stem for path in ROOT.glob("*.py")} == {
        *("__init__", "__main__", "errors", "plugin", "version")
    }


def test_imports_point_one_way():
    upward = [(a, b) for a in OURS for b in OURS[a] if LEVEL[package(b)] > LEVEL[package(a)]]
    assert not upward


@pytest.mark.parametrize("unit", [str, package], ids=["modules", "packages"])
def test_imports_form_no_circle(unit):
    graph = {}
    for name, imported in OURS.items():
        graph.setdefault(unit(name), set()).update(set(map(unit, imported)) - {unit(name)})
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_parts_use_only_the_plugin_api_and_only_the_registration_and_the_kit_know_them():
    for name, imported in OURS.items():
        packages = set(map(package, imported))
        if package(name) in PARTS.split():
            assert packages <= {"plugin", *PARTS.split()}, name
        elif name != "omdkit.spec.builtin" and package(name) != "checks":
            assert not packages & set(PARTS.split()), name


def test_only_the_native_package_knows_numba():
    knowing = {
        name
        for name, imported in IMPORTS.items()
        if any(module.split(".")[0] in ("numba", "llvmlite") for module in imported)
    }
    assert knowing
    assert all(name.startswith("omdkit.engine.native.") for name in knowing)


def test_the_public_surface():
    assert omdkit.__all__ == [
        *("MirrorDescent", "Model", "OmdkitError", "Reasons", "RowError", "Ticket"),
        *("certify", "compare"),
        *("compose", "evaluate", "from_spec", "load", "loads", "merge", "mix", "preset", "read"),
        "register",
    ]
    run_python(
        "-c",
        "import omdkit; omdkit.regularizers.PNorm, omdkit.losses.Hinge, omdkit.errors.SpecError",
    )
