"""docs/denis.md covers every numbered statement, and names only tests and files that exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "denis.md").read_text(encoding="utf-8")


def test_every_numbered_statement_is_in_the_map():
    counts = {"Definition": 7, "Example": 1, "Proposition": 3, "Corollary": 1, "Theorem": 2}
    rows = "\n".join(line.split("|")[1] for line in PAGE.splitlines() if "`test_" in line)
    for kind, count in (counts | {"Lemma": 4}).items():
        assert all(f"{kind} {i}" in rows for i in range(1, count + 1)), kind


def test_the_tests_and_files_that_it_names_exist():
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", PAGE) if f"def {name}(" not in tests] == []
    assert all((ROOT / "fmodel/pac" / name).exists() for name in re.findall(r"`(_\w+\.py)`", PAGE))
