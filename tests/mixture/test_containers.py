"""A later table gives the same answer, whatever holds it and whatever types its columns have."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fmodel import DataError, models as m, rows, run
from fmodel.mixture import fit_classifier
from tests.mixture.data import PLANE, blobs, fit

TABLE = pd.DataFrame({"x": [0, 0.1, 5, 5.1] * 5, "s": list("aabb") * 5})
PANDAS = [float, object, "string", "Int64", "boolean", "category", "M8[ns]", "Sparse[float]"]
POLARS = [pl.Null, pl.Float64, pl.Int8, pl.String, pl.Boolean, pl.Categorical, pl.Enum(["z"])]
ARROW = [pa.null(), pa.float64(), pa.int8(), pa.string(), pa.dictionary(pa.int8(), pa.string())]
EMPTY = [
    *((pd.DataFrame, pd.Series([None], dtype=kind)) for kind in PANDAS),
    *((pd.DataFrame, pd.Series([None], dtype=pd.ArrowDtype(kind))) for kind in ARROW),
    *((pl.DataFrame, pl.Series([None], dtype=kind)) for kind in POLARS),
    *((pa.table, pa.array([None], kind)) for kind in ARROW),
]


@pytest.fixture(scope="module")
def mixture():
    return fit(TABLE, m.model_for(TABLE), n_components=2)


@pytest.mark.parametrize(("make", "empty"), EMPTY)
def test_a_column_with_no_values_is_filled_whatever_its_type(mixture, make, empty):
    label, number = make({"x": [5.0], "s": empty}), make({"x": empty, "s": ["a"]})
    assert type(mixture.impute(label)) is type(label)
    assert list(rows(mixture.impute(label))) == [(5, "b")]
    assert list(rows(mixture.impute(number))) == [(pytest.approx(0.05), "a")]
    assert rows(mixture.impute(number))["x"].dtype == float


def test_sparse_and_dictionary_columns_keep_their_types():
    table = TABLE.assign(s=pd.Categorical([1, 1, 2, 2] * 5))
    codes = pd.arrays.ArrowExtensionArray(pa.array([1, None]).dictionary_encode())
    new = pd.DataFrame({"x": pd.arrays.SparseArray([np.nan, 5]), "s": codes}, index=[3, 3])
    filled = fit(table, m.model_for(table), n_components=2).impute(new)
    assert list(rows(filled)) == [(pytest.approx(0.05), 1), (5, 2)]
    assert filled.dtypes.tolist() == new.dtypes.tolist()


def test_named_tuples_are_read_by_name_if_they_have_the_names():
    table, labels = pd.DataFrame(blobs(20) * [1, -1], columns=["a", "b"]), np.repeat([0, 1], 20)
    classifier = run(fit_classifier(table, labels, PLANE))
    swapped = list(table[["b", "a"]].itertuples())
    assert classifier.predict(swapped) == labels.tolist()
    assert fit(table, PLANE, n_components=2).predict(swapped).tolist() == labels.tolist()
    others = list(map(namedtuple("Other", ["b", "c"])._make, table.to_numpy()))
    with pytest.raises(DataError, match="no column 'a'"):
        classifier.predict(others)


def test_named_tuples_of_other_names_are_filled_by_position():
    table = pd.DataFrame(blobs(20), columns=["a", "b"])
    found = fit(table, m.missing(PLANE), n_components=2)
    assert found.impute([namedtuple("Other", ["u", "v"])(8, None)]) == found.impute([(8, None)])


def test_a_dict_of_columns_is_told_what_to_pass():
    columns = TABLE.to_dict("list")
    with pytest.raises(DataError, match=r"pandas.DataFrame\(columns\)"):
        fit(columns, m.model_for(columns))
