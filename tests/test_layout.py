"""Each package imports only what the architecture allows, and only through an ``__init__``."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOR_LEARNERS = {"core", "_table", "_engine", "models", "stream"}
MAY_IMPORT = {
    "functional": set(),
    "core": set(),
    "_table": {"core"},
    "_engine": {"core"},
    "models": {"core", "_engine", "_table"},
    "stream": {"core"},
    "changepoint": FOR_LEARNERS,
    "tree": FOR_LEARNERS,
    "mixture": FOR_LEARNERS,
    "hmm": FOR_LEARNERS | {"mixture"},
    "pac": {"core", "_table", "_engine"},
    "pu": {"core", "_table", "_engine", "pac"},
}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "fmodel").rglob("*.py"))
}


def imports_of(path):
    """Each module of ours that the file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            names = [member if member in FILES else node.module for member in members]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name for name in names if name in FILES)


IMPORTS = {module: set(imports_of(path)) for module, path in FILES.items()}


def package_of(module):
    return [*module.split("."), "fmodel"][1]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(package):
    for module, imported in IMPORTS.items():
        if package_of(module) == package:
            assert set(map(package_of, imported)) <= {
                package,
                "functional",
                *MAY_IMPORT[package],
            }, module


def test_a_package_reaches_another_only_through_an_init():
    private = [
        (module, other)
        for module, imported in IMPORTS.items()
        for other in imported
        if package_of(other) != package_of(module) and FILES[other].name != "__init__.py"
    ]
    assert private == []


def test_there_is_no_import_cycle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(FILES)


@pytest.mark.parametrize("package", ["changepoint", "tree", "mixture", "hmm"])
def test_only_auto_segment_names_a_family(package):
    for module, imported in IMPORTS.items():
        if package_of(module) == package and not module.startswith("fmodel.changepoint._auto"):
            assert not imported & {"fmodel.models", "fmodel.models.families"}, module


def test_importing_loads_nothing_heavy():
    packages = ", ".join(f"fmodel.{name}" for name in MAY_IMPORT if f"fmodel.{name}" in FILES)
    code = f"import sys, {packages}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert not {"numba", "scipy", "narwhals", "pandas", "matplotlib"} & set(loaded.split())


def test_no_module_looks_for_a_private_name_of_a_model_or_asks_whose_class_it_is():
    """Storage and the adaptors read our own records. Named tuples have public ``_`` names."""
    back_door = re.compile(
        r"""(get|has)attr\([^"]*"_(?!_|fields|make|asdict)|is_built_in|__module__"""
    )
    found = [
        f"{module}: {line.strip()}"
        for module, path in FILES.items()
        if package_of(module) not in ("storage", "sklearn") and ".kernels" not in module
        for line in path.read_text(encoding="utf-8").splitlines()
        if back_door.search(line) and "error" not in line
    ]
    assert found == []
