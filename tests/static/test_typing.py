"""mypy and pyright, run as a user's project would run them: elsewhere, strictly, with no plugin."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("writing-*.md"), ROOT / "docs" / "extending.md"]
LESSONS = sorted((ROOT / "docs" / "course").glob("*.md"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name in ("right_use.py", "wrong_use.py"):
        shutil.copy(HERE / name, folder)
    for page in PAGES + LESSONS:
        code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
        name = f"{'lesson' if page in LESSONS else 'page'}_{page.stem.replace('-', '_')}.py"
        (folder / name).write_text(code, encoding="utf-8")
    (folder / "mypy.ini").write_text("[mypy]\n")
    (folder / "pyrightconfig.json").write_text('{"exclude": ["lesson_*"]}')
    return folder


def output(project, *command):
    done = subprocess.run([sys.executable, "-m", *command], cwd=project, capture_output=True)
    assert done.returncode == 1, done.stderr  # wrong_use.py has errors
    return done.stdout.decode()


def marked():
    lines = (HERE / "wrong_use.py").read_text().splitlines()
    return {("wrong_use.py", i) for i, line in enumerate(lines, 1) if line.endswith("# wrong")}


def test_mypy(project):
    report = output(project, "mypy", "--strict", ".")
    errors = re.findall(r"^(\S+?):(\d+): error", report, re.M)
    assert {(name, int(line)) for name, line in errors} == marked(), report


def test_pyright(project):
    report = output(project, "pyright", "--outputjson", "--pythonpath", sys.executable)
    errors = {
        (Path(found["file"]).name, found["range"]["start"]["line"] + 1): found["message"]
        for found in json.loads(report)["generalDiagnostics"]
        if found["severity"] == "error"
    }
    assert errors.keys() == marked(), errors
