"""The map of the model-type paper covers its sections, and names only what exists."""

import pkgutil
import re
from pathlib import Path

PAGE = (Path(__file__).parent.parent / "docs" / "model-type-paper.md").read_text(encoding="utf-8")


def test_each_section_with_a_definition_or_an_algorithm_is_mapped():
    assert re.findall(r"^## (\d)\. ", PAGE, re.M) == list("23456")


def test_every_name_exists():
    names = re.findall(r"`(fmodel\.[\w.]+)`", PAGE)
    assert len(names) > 20
    assert all(pkgutil.resolve_name(name) is not None for name in names)
