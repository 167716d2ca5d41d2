"""A condition's SQL selects the rows that it holds for, in SQLite and in DuckDB."""

import datetime as dt
import math
import sqlite3
from contextlib import closing
from itertools import pairwise

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from fmodel import DataError, ParameterError
from fmodel._table import (
    IsMissing,
    OneOf,
    Threshold,
    check_dialect,
    read_table,
    sql_all,
    sql_of,
    threshold_between,
)

NAME = 'it\'s `a` "b"; --'
TEXTS = ["", " ", "O'Neil", '"', "NULL", "a\0b", "x'); DROP TABLE t; --", "é\n", "1"]
SIZES = pa.DictionaryArray.from_arrays([2, 0, None, 1, 3], ["S", "M", "L", "XL"], ordered=True)
NOON = dt.datetime(2024, 3, 4, 12)
ZONED = [
    "2024-03-04T12:00+02",
    "2024-03-04 12:01+0200",
    "2024-03-04T12:02:00+02:00",
    "2024-03-04T10:02:30Z",
    "2024-03-04T15:32:30.000001+0530",
    "2024-03-04T09:32:30.000002-00:30",
    "2024-03-04T06:32:59.9999-0330",
    "2024-03-03T23:03-11",
    "2024-03-05T00:00:00Z",
]
NAIVE = ["2024-03-04", "2024-03-04T09:00", "2024-03-04 09:00:00.5", "2024-03-04T09:00:01"]
FINE = [f"2024-03-04T09:00:00.99999999{i}" for i in range(3)] + ["2024-03-04 09:00:01"]
IN_BOTH = {
    "text": pa.array([*TEXTS, None]),
    "real": pa.array([-math.inf, -1.5, 0.1, 0.1 + 2**-56, 1e300, math.inf, None]),
    "large real": pa.array([2.0**53 - 1, 2.0**53, 2.0**53 + 2, 1e17, 1e17 + 16, 1e22]),
    "whole": pa.array([-3, 2**53, 2**53 + 1, 2**63 - 1, None]),
    "flag": pa.array([True, False, None]),
    "ordinal": SIZES,
    "ISO dates": pa.array([*NAIVE, None]),
    "ISO instants": pa.array([*ZONED, None]),
    "ISO nanoseconds": pa.array([*FINE, None]),
}
IN_SQLITE = {
    "commas": pa.array([f"2024-03-04T09:00:00,{i}" for i in (1, 2, 25)]),
    "zoned commas": pa.array([f"2024-03-04T09:00:00,{i} +01" for i in (1, 2, 25)]),
    "zoned nanoseconds": pa.array([f"{text}-0100" for text in FINE]),
    "times": pa.array([dt.time(0), dt.time(9), dt.time(9, 0, 1, 5), dt.time(9, 0, 1, 6), None]),
}
IN_DUCKDB = {
    "narrow": pa.array(np.float32([0.1, np.nextafter(np.float32(0.1), 1), 0.35, 7])),
    "large and narrow": pa.array(np.float32([-(2**24) - 2, -(2**24), 2**24, 2**24 + 2])),
    "days": pa.array([NOON.date(), dt.date(1969, 12, 31), dt.date(2024, 3, 5), None]),
    "moments": pa.array([NOON + dt.timedelta(microseconds=i) for i in (0, 1, 10**9)]),
    "instants": pa.array([NOON, NOON.replace(hour=13), None], pa.timestamp("us", "Asia/Kolkata")),
    "nanoseconds": pa.array([10**18 - 1, 10**18, 10**18 + 1, None], pa.timestamp("ns")),
    "durations": pa.array([dt.timedelta(seconds=s) for s in (-90, 1.5, 1.500001, 1e6)]),
    "times": IN_SQLITE["times"],
}


def conditions_on(column):
    """Every split of the column, with its missing cells on either side, and the opposites."""
    found = [IsMissing(NAME)]
    for flag in (False, True):
        if column.ordered:
            values = column.ranked()[0]
            pairs = pairwise(values)
            found += [threshold_between(column, *pair, or_missing=flag) for pair in pairs]
        else:
            found += [OneOf(NAME, (x,), or_missing=flag) for x in column.levels]
            found.append(OneOf(NAME, column.levels[:2], or_missing=flag))
    return [*found, *(~condition for condition in found)]


def assert_same_rows(database, dialect, cells, more=()):
    column = read_table({NAME: cells})[NAME]
    for condition in (*conditions_on(column), *more):
        query = f"SELECT i FROM t WHERE {sql_of(condition, dialect)} ORDER BY i"
        selected = [i for (i,) in database.execute(query).fetchall()]
        assert selected == np.flatnonzero(condition.holds(column)).tolist(), query


@pytest.mark.parametrize("name", IN_BOTH | IN_SQLITE)
def test_sqlite_selects_the_same_rows(name):
    cells = (IN_BOTH | IN_SQLITE)[name]
    stored = [x.isoformat() if isinstance(x, dt.time) else x for x in cells.to_pylist()]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("""CREATE TABLE t (i, "it's `a` ""b""; --")""")
        database.executemany("INSERT INTO t VALUES (?, ?)", enumerate(stored))
        assert_same_rows(database, "sqlite", cells)


@pytest.mark.parametrize("name", IN_BOTH | IN_DUCKDB)
def test_duckdb_selects_the_same_rows(name):
    cells = (IN_BOTH | IN_DUCKDB)[name]
    with closing(duckdb.connect(config={"threads": 1})) as database:
        database.register("source", pa.table({"i": range(len(cells)), NAME: cells}))
        database.execute("CREATE TABLE t AS SELECT * FROM source")
        more = [Threshold(NAME, 0.35)] if name == "narrow" else []
        assert_same_rows(database, "standard", cells, more)


@pytest.mark.parametrize("name", ["age", "true"])
def test_sqlite_refuses_a_table_that_lacks_the_column(name):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (other)")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            database.execute(f"SELECT * FROM t WHERE {sql_of(Threshold(name, 50), 'sqlite')}")


def test_no_conditions_hold_for_every_row():
    assert sql_all([], "sqlite") == "1 = 1"


def test_what_a_dialect_cannot_say_is_refused():
    with pytest.raises(DataError, match="no type for the durations"):
        sql_of(Threshold("wait", 1, scale="duration"), "sqlite")
    with pytest.raises(DataError, match="no type for the nanoseconds"):
        sql_of(Threshold("at", 1, scale="instant", unit="ns"), "standard")
    with pytest.raises(DataError, match="NUL"):
        sql_of(IsMissing("a\0"), "sqlite")
    with pytest.raises(ParameterError, match="dialect"):
        check_dialect("oracle")
