"""Each package imports only what the architecture allows."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "fmodel"
MAY_IMPORT = {
    "core": set(),
    "models": {"core"},
    "stream": {"core"},
    "changepoint": {"core"},
    "tree": {"core"},
    "mixture": {"core"},
    "pac": {"core"},
    "pu": {"core", "pac"},
}


def packages_imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [node.module]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for top, *rest in (name.split(".") for name in names):
            if top == "fmodel":
                yield rest[0] if rest else "fmodel"


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_follow_the_layout(package):
    for path in (SOURCE / package).rglob("*.py"):
        chooses_a_model = package == "changepoint" and path.name.startswith("_auto")
        allowed = {package, *MAY_IMPORT[package], *(["models"] if chooses_a_model else [])}
        assert set(packages_imported(path)) <= allowed, path


def test_importing_loads_nothing_heavy():
    packages = ", ".join(f"fmodel.{name}" for name in MAY_IMPORT if (SOURCE / name).is_dir())
    code = f"import sys, {packages}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=SOURCE.parent, text=True)
    assert not {"numba", "scipy", "narwhals", "pandas", "matplotlib"} & set(loaded.split())
