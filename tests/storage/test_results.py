"""What was learned comes back equal and able to predict, from today's text and from version 2's."""

import json
import random
import re
import warnings
from functools import cache

import pytest

from fmodel import FmodelError, run
from fmodel.storage import StorageError, dumps, loads
from fmodel.storage._records import NAMES, RECORDS
from tests.storage.results import HERE, STORED, TYPES, answers, format_lines
from tests.storage.test_storage import places


@cache
def text_of(name):
    (path,) = HERE.glob(f"v[23]/{name}.json")
    return path.read_text()


def load(text, name):
    return loads(text, object, model=STORED[name].model, types=TYPES)


@pytest.mark.parametrize("name", STORED)
def test_a_result_comes_back_equal_and_gives_the_same_answers(name):
    value = STORED[name].make()
    loaded = run(loads(dumps(value), type(value), model=STORED[name].model, types=TYPES))
    assert loaded == value
    assert answers(STORED[name], loaded) == answers(STORED[name], value)


@pytest.mark.parametrize("name", STORED)
def test_stored_files_load_whole_and_keep_their_answers(name):
    loaded = run(load(text_of(name), name))
    pinned = json.loads((HERE / "v2_answers.json").read_text()).get(name)
    pinned = pinned or json.loads((HERE / "v3" / f"{name}.answers").read_text())
    expected = [x if isinstance(x, str) else pytest.approx(x, rel=1e-9) for x in pinned]
    assert answers(STORED[name], loaded) == expected
    assert json.loads(dumps(loaded)) == json.loads(text_of(name))


def test_the_stored_names_and_fields_are_pinned():
    assert format_lines() == (HERE / "format.txt").read_text().splitlines()


def test_every_stored_type_has_a_file_and_a_name_of_its_own():
    texts = "".join(path.read_text() for path in HERE.glob("v?/*.json"))
    names = [line.partition(":")[0] for line in format_lines()]
    assert len(NAMES) == len(RECORDS)
    assert set(names) - set(re.findall(r'"type": "(\w+)"', texts)) == set()


RESULTS = [
    name
    for name, own in STORED.items()
    if own.model is None and name not in ("plain_values", "alarm", "prior")
]
DAMAGE = [None, True, -1, 0, 7, 10**9, 10**400, 0.5, "x", [], [[1]], {}]


def damaged(text, tries):
    """The text with one place changed or removed, in so many ways."""
    document = json.loads(text)
    ways = [(*place, new) for place in places(document["value"]) for new in [*DAMAGE, ...]]
    for holder, key, new in random.Random(0).sample(ways, tries):
        before = holder.copy()
        if new is ...:
            del holder[key]
        else:
            holder[key] = new
        yield json.dumps(document)
        holder.clear()
        holder.update(before) if isinstance(holder, dict) else holder.extend(before)


@pytest.mark.parametrize("name", RESULTS)
def test_a_damaged_result_is_refused_or_else_can_be_used(name):
    refused = 0
    for text in damaged(text_of(name), 100):
        try:
            with warnings.catch_warnings(action="ignore"):
                answers(STORED[name], run(load(text, name)))
        except FmodelError as error:
            refused += isinstance(error, StorageError)
    assert refused > 50
