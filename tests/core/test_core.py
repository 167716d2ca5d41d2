import math
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from returns.io import IOFailure, IOSuccess

from fmodel import (
    Bic,
    CapabilityError,
    DataError,
    Estimable,
    FmodelError,
    Mergeable,
    Model,
    ParameterError,
    Penalty,
    rows,
    run,
    with_merge,
    with_mle,
)
from fmodel._engine import objective_of
from fmodel.core._errors import ItemError, fallible, reporter
from fmodel.models import Poisson

TABLE = {"a": [1, 2, 3], "b": ["x", None, "z"]}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_rows_reads_any_frame_by_position(library):
    table = rows(library(TABLE), ["b", "a"])
    assert (len(table), table[0], table[-1]) == (3, ("x", 1), ("z", 3))
    assert list(table[2:]) == [("z", 3)]
    assert table["a"].tolist() == [1, 2, 3]
    assert table == rows(pl.DataFrame(TABLE), ["b", "a"]) == pickle.loads(pickle.dumps(table))


@pytest.mark.parametrize(
    ("frame", "columns", "message"),
    [
        (pd.DataFrame(TABLE), ["c"], "no column 'c'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), None, "must differ"),
        (pl.LazyFrame(TABLE), None, "collect"),
    ],
)
def test_rows_says_what_is_wrong(frame, columns, message):
    with pytest.raises(DataError, match=message):
        rows(frame, columns)


def test_reading_leaves_the_users_data_writable():
    xs, series = np.arange(1000.0), pd.Series([1.0, 2.0])
    Poisson().ss(xs)
    Poisson().ss(series)
    xs[0] = series.iloc[0] = 5
    assert xs[0] == series[0] == 5


def test_run_opens_an_effect():
    assert run(IOSuccess(3)) == 3
    with pytest.raises(FmodelError, match="dry"):
        run(IOFailure(FmodelError("dry")))


def test_only_our_errors_become_failures():
    assert isinstance(fallible(Poisson().ss)([-1]).failure(), ValueError)
    with pytest.raises(ValueError, match="invalid literal"):
        fallible(int)("x")


def test_an_items_error_survives_the_trip_from_a_worker():
    error = pickle.loads(pickle.dumps(ItemError(3, "is odd", "age")))
    assert str(error.at(7)) == "the value at index 7, column age, is odd"


def test_a_bare_model_is_lifted_to_each_capability():
    p = Poisson()
    bare = Model(p.lpr, p.ss, p.ll, p.add_ss, p.remove_ss)
    assert not isinstance(bare, Estimable | Mergeable)
    assert isinstance(with_mle(bare, p.mle, dof=1), Estimable)
    assert isinstance(with_merge(bare, p.merge_ss), Mergeable)


def test_criteria():
    assert Bic().penalty(dof=2, n=100, cut=math.log(100)) == pytest.approx(math.log(1e4))
    for wrong in (-1, math.nan, "1"):
        with pytest.raises(ParameterError):
            Penalty(wrong)
    with pytest.raises(ParameterError, match="criterion must be"):
        objective_of(Poisson(), "bic")


def test_ordinary_slips_are_named():
    with pytest.raises(ParameterError, match="needs no run"):
        run(3)
    with pytest.raises(ParameterError, match=r"progress_bar\(tqdm\(\)\)"):
        reporter(True)
    with pytest.raises(CapabilityError, match="no ll, lpr"):
        with_mle(with_merge(SimpleNamespace(ss=len, add_ss=max, remove_ss=max), max), max, dof=1)
