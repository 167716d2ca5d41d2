import datetime as dt
import pickle
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fmodel import rows
from fmodel._table._reader import Feature, Schema, read_like, read_stacked, read_table
from fmodel._table._warnings import warnings_about
from fmodel.core import DataError
from fmodel.core._display import html_table, text_table
from fmodel.core._errors import DataWarning
from fmodel.models import model_for

DAY = 86_400 * 10**6
PARIS = dt.timezone(dt.timedelta(hours=1))
CELLS = {
    "whole": ([2**53 + 1, None, 2**53], "number", [2**53 + 1, None, 2**53]),
    "real": ([0.5, None, np.inf], "number", [0.5, None, np.inf]),
    "text": (["b", None, ""], "category", ["b", None, ""]),
    "flag": ([True, None, False], "boolean", [True, None, False]),
    "day": ([dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)], "date", [DAY, None, -DAY]),
    "iso": (["1970-01-02", None, "1970-01-01T00:00:01"], "date", [DAY, None, 10**6]),
    "moment": ([dt.datetime(1970, 1, 2), None, None], "date", [DAY, None, None]),
    "zoned": ([dt.datetime(1970, 1, 2, 1, tzinfo=PARIS), None, None], "instant", [DAY, None, None]),
    "span": ([dt.timedelta(1), None, dt.timedelta(0)], "duration", [DAY, None, 0]),
    "clock": ([dt.time(12), None, dt.time(0)], "time", [DAY // 2, None, 0]),
    "money": ([Decimal("1.5"), None, Decimal("2.0")], "number", [1.5, None, 2]),
    "void": ([None, None, None], "empty", [None, None, None]),
}
COLUMNS = {name: cells for name, (cells, _, _) in CELLS.items()}
HOLDERS = {
    "dict": dict,
    "records": lambda c: [dict(zip(c, row, strict=True)) for row in zip(*c.values(), strict=True)],
    "pandas objects": lambda c: pd.DataFrame(c, dtype=object),
    "pandas nullable": lambda c: pd.DataFrame({k: pd.array(v) for k, v in c.items()}),
    "pandas arrow": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}


def decoded(column):
    cells = column.values.tolist()
    return [
        None if gap else x if column.ordered else column.levels[x]
        for x, gap in zip(cells, column.missing, strict=True)
    ]


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_the_same_cells(holder):
    table = read_table(HOLDERS[holder](COLUMNS))
    found = {column.name: (column.kind, decoded(column)) for column in table.columns}
    assert found == {name: (kind, cells) for name, (_, kind, cells) in CELLS.items()}
    assert pickle.loads(pickle.dumps(table.schema)) == read_table(COLUMNS).schema


def test_arrays_and_rows_are_numbered_and_named_tuples_are_not():
    for data in (np.array([[1, 2], [3, 4]]), [(1, 2), [3, 4]]):
        assert [(c.name, decoded(c)) for c in read_table(data).columns] == [
            ("x0", [1, 3]),
            ("x1", [2, 4]),
        ]
    assert read_table([namedtuple("Point", "a b")(1, 2)]).schema.names == ("a", "b")
    assert decoded(read_table(np.ma.masked_equal([[1], [2]], 2))["x0"]) == [1, None]
    assert decoded(read_table(pd.Series([1.5, None], name="v"))["v"]) == [1.5, None]


@pytest.mark.parametrize(
    "cells", [np.array([2**64 - 1, 2**64 - 2], np.uint64), [10**30 + 1, 10**30], [2**53 + 1, 0.5]]
)
def test_no_integer_is_rounded(cells):
    column = read_table({"a": cells})["a"]
    assert decoded(column) == list(cells)
    assert column.ranked()[1].tolist() == [1, 0]


def test_stacking_keeps_large_integers_and_unites_levels():
    above = {"a": [2**53 + 1], "b": ["z"], "c": [None], "d": ["2024-01-01"]}
    below = {"d": ["soon"], "c": ["k"], "b": ["y"], "a": [0.5]}
    table, size = read_stacked(above, below, ("above", "below"))
    assert size == 1
    assert list(map(decoded, table.columns)) == [
        [2**53 + 1, 0.5],
        ["z", "y"],
        [None, "k"],
        ["2024-01-01", "soon"],
    ]


def test_declared_categories_stay_categories_and_meet_plain_numbers():
    schema = read_table(pd.DataFrame({"zip": pd.Categorical([59, 13])})).schema
    assert schema.features == (Feature("zip", "category", (13, 59)),)
    assert read_like({"zip": [59.0, None, 13.0]}, schema)["zip"].values.tolist() == [1, -1, 0]


@pytest.mark.filterwarnings("error")
def test_a_schema_that_forgot_its_categories_takes_any():
    schema = Schema((Feature("id", "category"),))
    assert decoded(read_like({"id": ["b", None, "a"]}, schema)["id"]) == ["b", None, "a"]


def test_a_new_table_is_read_by_name_and_unseen_values_are_reported():
    schema = read_table({"n": [1, 2], "colour": ["red", "blue"], "unused": [0, 0]}).schema
    new = pl.DataFrame({"extra": [[1], [2]], "colour": ["Red", "red"], "n": [None, None]})
    with pytest.warns(DataWarning, match="'Red' meant to be 'red'") as caught:
        table = read_like(new, schema, ["n", "colour"])
    assert caught[0].filename == __file__
    assert table["colour"].values.tolist() == [2, 1]
    assert (table["n"].kind, decoded(table["n"])) == ("number", [None, None])
    assert len(read_like([], schema)) == 0


@pytest.mark.parametrize(
    ("learned", "new", "message"),
    [
        ({"age": [1]}, {"Age ": [1]}, "no column 'age'.*rename 'Age '"),
        ({"a": [1]}, {"a;b": ["1;2"]}, "its own separator"),
        ({"a": [1]}, {"Report": [1], "": [1], "Unnamed: 2": [1]}, "lines above the header"),
        ({"a": [1]}, {"a": ["1", "n/a"]}, "such as 'n/a'.*numbers"),
        ({"a": ["1"]}, {"a": [1]}, "holds numbers"),
        ({"a": [True]}, {"a": [2]}, "booleans"),
        ({"a": ["2024-01-01"]}, {"a": ["2024-01-01T00:00Z"]}, "with a time zone"),
        ([[1, 2]], [1, 2], r"1 column, but needs 2.*\[row\]"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(learned, new, message):
    with pytest.raises(DataError, match=message):
        read_like(new, read_table(learned).schema)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("people.csv", "expected a table"),
        (None, "expected a table"),
        (np.zeros((2, 2, 2)), "shape"),
        ([[1, 2], [3]], "index 1 has 1 cells"),
        ({"a": [1, [2]]}, "index 1, column 'a'"),
        ({"a": [1j]}, "real number"),
        ({"a": [1], "b": []}, "one length"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "must differ"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "two columns"),
        (pl.LazyFrame({"a": [1]}), "collect"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(DataError, match=message):
        read_table(data)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Feature("a", "colour"),
        lambda: Feature("a", "category", ("x", "x")),
        lambda: Feature(1, "number"),
        lambda: Schema((Feature("a", "number"),) * 2),
        lambda: Schema(("a",)),
    ],
)
def test_constructors_check_their_fields(build):
    with pytest.raises(DataError):
        build()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [f"{i},5" for i in range(20)]}, "look like numbers"),
        ({"a": [*map(str, range(20)), "n/a"]}, "though not 'n/a'"),
        ({"a": [f"{i}/02/2024" for i in range(1, 20)]}, "look like dates"),
        ({"a": [1, 2, "?"]}, "mixes numbers with text such as '?'"),
        ({"a": ["red", "red "]}, "both 'red' and 'red '"),
        ({"a": ["N\u00eemes", "Ni\u0302mes"]}, "spell them alike"),
        ({"a": ["red", "\u200bred"]}, "spell them alike"),
        ({"a;b": ["1;2"]}, "separator"),
        ({"a": [1, None], "b": [1, None], "c": [1, None]}, "wholly empty"),
    ],
)
def test_misread_files_are_noticed(data, message):
    (doubt,) = warnings_about(read_table(data).columns)
    assert message in doubt


def test_a_few_numerals_are_categories_beyond_doubt():
    assert warnings_about(read_table({"a": ["1", "2", "3"]}).columns) == ()


def test_displayed_text_stays_text():
    html = html_table(["<h>"], [["<script>"]], caption="<c>", notes=["<n>"])
    assert not any(tag in html for tag in ("<h>", "<script>", "<c>", "<n>"))
    assert "&lt;script&gt;" in html
    assert text_table(["a", "n"], [["x\ny", 10]]) == "a      n\nx\\ny  10"


@pytest.mark.parametrize("kind", [np.asarray, np.rec.array, np.ma.array])
def test_a_structured_array_is_a_table(kind):
    frame = pd.DataFrame({"a": [1.0, np.nan, 3.0], "b": ["x", "y", "x"]})
    records, model = kind(frame.to_records(index=False)), model_for(frame)
    assert model.ss(records[["b", "a"]]) == model.ss(frame)
    assert read_table(records).schema == read_table(frame).schema
    assert list(rows(records, ["b"])) == [("x",), ("y",), ("x",)]
