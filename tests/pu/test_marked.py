import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fmodel import run
from fmodel._table._reader import read_table
from fmodel.pu import split_marked


def columns(table):
    return [column.values.tolist() for column in read_table(table).columns]


@pytest.mark.parametrize("holder", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "marks", [[False, True, None], [0, 1, -1], [np.nan, 1.0, 0.0], ["no", " Yes", ""]]
)
def test_marked_rows_stay_among_the_unlabeled(holder, marks):
    table = holder({"asked": marks, "age": [5, 6, 7]})
    positives, unlabeled = run(split_marked(table, "asked"))
    assert type(positives) is type(unlabeled) is type(table)
    assert (columns(positives), columns(unlabeled)) == ([[6]], [[5, 6, 7]])


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (np.array([[5, 0], [6, 1]]), -1),
        ([(5, 0), (6, 1)], 1),
        (pd.DataFrame([[5, 0], [6, 1]]), 1),
        ([{"age": 5}, {"age": 6, "asked": True}], "asked"),
        (np.array([(5, 0), (6, 1)], dtype=[("age", int), ("asked", int)]), "asked"),
    ],
)
def test_other_containers(table, column):
    assert list(map(columns, run(split_marked(table, column)))) == [[[6]], [[5, 6]]]


def test_any_value_can_be_the_mark():
    table = {"state": ["lead", "won", None], "age": [5, 6, 7]}
    assert run(split_marked(table, "state", mark="won"))[0] == {"age": [6]}


@pytest.mark.parametrize(
    ("marks", "column", "message"),
    [
        ([0, 0], "asked", "no row is marked"),
        ([1, 1], "asked", "every row is marked"),
        ([1, 2], "asked", "holds 2 at index 1"),
        ([0, 1], "Asked", "did you mean 'asked'"),
    ],
)
def test_bad_marks_are_a_failure(marks, column, message):
    assert message in str(split_marked({"asked": marks, "age": [5, 6]}, column).failure())


def test_a_named_mark_ignores_case_and_spaces_as_the_default_ones_do():
    table = {"deal": ["won", "Won", "lost", " WON ", None], "n": [1, 2, 3, 4, 5]}
    assert run(split_marked(table, "deal", mark="Won"))[0] == {"n": [1, 2, 4]}


def test_a_mistyped_column_gets_a_suggestion():
    failure = split_marked({"bought": [0, 1], "n": [1, 2]}, "Bought").failure()
    assert "did you mean 'bought'?" in str(failure)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.dok_array])
def test_a_sparse_table_is_split_into_sparse_tables(kind):
    table = np.array([[5, 1, 0], [0, 0, 7], [2, 1, 3]])
    positives, everyone = run(split_marked(kind(table), "x1"))
    assert type(positives) is type(everyone) is kind
    assert positives.toarray().tolist() == [[5, 0], [2, 3]]
    assert everyone.toarray().tolist() == [[5, 0], [0, 7], [2, 3]]
