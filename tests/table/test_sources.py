"""One table, in every container and column type, gives one statistic, tree and rule set."""

import datetime as dt
import io
from collections import Counter
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from fmodel import DataError, LimitError, models as m, rows, run, stack
from fmodel._table import read_table
from fmodel.core import DataWarning
from fmodel.mixture import fit_mixture
from fmodel.pu import learn_rules
from fmodel.tree import OneOf, Threshold, grow_tree

PARIS = ZoneInfo("Europe/Paris")
CLOCKS_GO_BACK = dt.datetime(2023, 10, 29, 1, tzinfo=dt.UTC)
SIZES = ["S", "M", "L", "XL"]


def generated(seed, n=240):
    """Plain columns with a tenth of their cells missing, and classes that depend on several."""
    rng = np.random.default_rng(seed)
    k = rng.integers(4, size=(9, n)).tolist()
    columns = {
        "real": rng.normal(size=n).round(2).tolist(),
        "whole": k[0],
        "big": [2**53 + i for i in k[1]],
        "text": ["abcd"[i] for i in k[2]],
        "flag": [i > 1 for i in k[3]],
        "day": [dt.date(2024, 2, 27) + dt.timedelta(i) for i in k[4]],
        "zoned": [(CLOCKS_GO_BACK + dt.timedelta(hours=i / 2 - 1)).astimezone(PARIS) for i in k[5]],
        "wait": [dt.timedelta(minutes=i) for i in k[6]],
        "code": [10 * i for i in k[7]],
        "size": [SIZES[i] for i in k[8]],
    }
    deciding = [[1, 5], [7, 8], [2, 4]][seed]
    classes = np.all([np.isin(k[j], (0, 2) if j in (2, 7) else (2, 3)) for j in deciding], axis=0)
    holes = {name: rng.random(n) < 0.1 for name in columns}
    cells = {
        name: [None if hole else x for x, hole in zip(column, holes[name], strict=True)]
        for name, column in columns.items()
    }
    return cells, classes


def as_pandas(columns, **options):
    declared = {
        "code": pd.Categorical(columns["code"], [30, 0, 10, 20, 99]),
        "size": pd.Categorical(columns["size"], SIZES, ordered=True),
    }
    make = (lambda x: pd.Series(x, **options)) if options else pd.array
    return pd.DataFrame({name: make(cells) for name, cells in columns.items()} | declared)


def as_arrow(columns):
    declared = as_pandas(columns, dtype=object)[["code", "size"]]
    return pa.table(columns | {name: pa.array(cells) for name, cells in declared.items()})


def in_chunks(columns):
    """Each chunk of a dictionary has its own order."""
    table = as_arrow(columns)
    parts = [table.slice(0, 7), table.slice(7, 0), table.slice(7)]
    coded = (part.set_column(3, "text", part["text"].dictionary_encode()) for part in parts)
    return pa.concat_tables(coded)


def as_polars(columns):
    """Polars has no categorical of numbers, so that column stays an Arrow one."""
    kinds = {"text": pl.Categorical, "size": pl.Enum(SIZES), "big": pl.Int128, "whole": pl.UInt8}
    zoned = pl.from_arrow(pa.array(columns["zoned"]))
    series = {name: pl.Series(cells, dtype=kinds.get(name)) for name, cells in columns.items()}
    return series | {"zoned": zoned, "code": as_arrow(columns)["code"]}


def as_masked(columns):
    def masked(name, dtype):
        filler = next(x for x in columns[name] if x is not None)
        filled = np.array([filler if x is None else x for x in columns[name]], dtype)
        return np.ma.array(filled, mask=[x is None for x in columns[name]])

    kinds = {"real": "f8", "whole": "i1", "big": "u8", "text": "U1", "flag": "?", "wait": "m8[ns]"}
    return as_lists(columns) | {name: masked(name, kind) for name, kind in kinds.items()}


def as_lists(columns):
    return columns | {name: as_pandas(columns)[name].array for name in ("code", "size")}


def as_scalars(columns):
    return as_lists(columns) | {name: list(pa.array(columns[name])) for name in ("text", "big")}


CONTAINERS = {
    "pandas nullable": as_pandas,
    "pandas objects": lambda c: as_pandas(c, dtype=object),
    "pandas on Arrow": lambda c: as_arrow(c).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow": as_arrow,
    "Arrow in chunks": in_chunks,
    "polars": as_polars,
    "masked": as_masked,
    "Arrow scalars": as_scalars,
    "rows of pandas": lambda c: rows(as_pandas(c)),
    "rows of Arrow, sliced and chosen": lambda c: rows(rows(in_chunks(c))[:], list(c)),
}


@pytest.fixture(scope="module", params=range(3))
def case(request):
    columns, classes = generated(request.param)
    return columns, classes, run(grow_tree(as_lists(columns), classes, m.Bernoulli()))


def described(table):
    return [
        (c.name, c.kind, c.unit, c.levels, c.values.tolist(), c.missing.tolist())
        for c in read_table(table).columns
    ]


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_columns_and_tree(container, case):
    columns, classes, tree = case
    table = CONTAINERS[container](columns)
    assert described(table) == described(as_lists(columns))
    assert run(grow_tree(table, classes, m.Bernoulli())) == tree
    assert len(tree.leaves) > 2
    assert (tree.leaf_of(table) == tree.leaf_of(columns)).all()


def test_every_container_gives_the_same_rules():
    columns, classes = generated(1)
    marked = {name: [c[i] for i in np.flatnonzero(classes)] for name, c in columns.items()}
    first, *others = (
        run(learn_rules(container(marked), container(columns), prior=classes.mean()))
        for container in (as_lists, as_polars, CONTAINERS["rows of Arrow, sliced and chosen"])
    )
    assert first.rules
    assert all(other == first for other in others)


@pytest.mark.parametrize("container", [name for name in CONTAINERS if name != "Arrow scalars"])
def test_every_container_gives_the_same_statistics(container):
    columns, _ = generated(0)
    table = CONTAINERS[container](columns)
    for name in ("whole", "big", "text", "flag", "code", "size"):
        counts = Counter(x for x in columns[name] if x is not None)
        model = m.missing(m.Categorical(counts))
        assert model.mle(model.ss(table[name])) == {
            x: n / counts.total() for x, n in counts.items()
        }
    model = m.missing(m.Gaussian())
    assert model.ss(table["real"]) == model.ss(columns["real"])


def test_the_nulls_of_a_dictionary_read_from_parquet_stay_missing():
    saved = io.BytesIO()
    pd.DataFrame({"sex": pd.Categorical(["f", "f", "m", *[None] * 7])}).to_parquet(saved)
    table, model = pq.read_table(saved), m.missing(m.Categorical(["f", "m"]))
    assert model.ss(table["sex"]).counts == model.ss(rows(table)["sex"]).counts == {"f": 2, "m": 1}


@pytest.mark.parametrize("container", ["pandas nullable", "pandas on Arrow", "Arrow in chunks"])
def test_rows_hold_none_for_missing_text_and_keep_zones(container):
    columns, _ = generated(0)
    table = rows(CONTAINERS[container](columns))
    assert table["text"].tolist() == columns["text"]
    assert [x and x.isoformat() for x in table["zoned"]] == [
        x and x.isoformat() for x in columns["zoned"]
    ]


def test_chunks_with_their_own_dictionaries_keep_their_nulls_and_the_longest_order():
    parts = ([0, 1, 2], ["S", "L", None]), ([0, 1, 2, None], ["S", "M", "L", "XL"])
    chunks = [pa.DictionaryArray.from_arrays(*part, ordered=True) for part in parts]
    column = read_table({"x": pa.chunked_array(chunks)})["x"]
    assert (column.levels, column.values.tolist()) == (tuple(SIZES), [0, 2, -1, 0, 1, 2, -1])


def root_of(cells, classes):
    tree = run(grow_tree({"x": cells}, classes, m.Bernoulli()))
    assert [round(theta) for theta in tree.predict({"x": cells})] == list(classes)
    assert len(tree.leaves) == 2
    return tree.nodes[0].condition


def test_integer_codes_of_a_categorical_are_split_as_sets():
    frame = pd.DataFrame({"x": pd.Categorical([0, 1, 2, 3] * 10)})
    tree = run(grow_tree(rows(frame), [0, 1] * 20, m.Bernoulli()))
    assert isinstance(tree.nodes[0].condition, OneOf)
    assert len(tree.leaves) == 2


def test_an_ordered_categorical_is_split_in_its_order():
    cells = pd.Categorical(SIZES * 10, SIZES, ordered=True)
    condition = root_of(cells, [0, 0, 1, 1] * 10)
    assert isinstance(condition, Threshold)
    assert str(condition).startswith(("x < L", "x >= L"))


def test_an_unseen_category_of_an_ordinal_goes_as_a_missing_value_does():
    cells = pd.Categorical(SIZES * 10, SIZES, ordered=True)
    tree = run(grow_tree({"x": cells}, [0, 0, 1, 1] * 10, m.Bernoulli()))
    with pytest.warns(DataWarning, match="unseen"):
        unseen, missing = tree.leaf_of({"x": ["XXS", None]})
    assert unseen == missing


TICKS = 1_700_000_000 * 10**9 + np.arange(40)
CLOSE_TIMES = {
    "the repeated hour": [
        (CLOCKS_GO_BACK + dt.timedelta(minutes=3 * i - 60)).astimezone(PARIS) for i in range(40)
    ],
    "NumPy nanoseconds": TICKS.astype("M8[ns]"),
    "a list of NumPy nanoseconds": list(TICKS.astype("M8[ns]")),
    "a list of Timestamps": list(pd.to_datetime(TICKS, utc=True)),
    "polars nanoseconds": pl.Series(TICKS).cast(pl.Datetime("ns", "Asia/Tokyo")),
    "ISO nanoseconds": TICKS.astype("M8[ns]").astype(str),
    "durations": list(pd.to_timedelta(np.arange(40))),
    "periods": pd.period_range("2020-01", periods=40, freq="M"),
    "a list of periods": list(pd.period_range("2020-01", periods=40, freq="W")),
    "Arrow periods": pa.array(pd.Series(pd.period_range("2020-01", periods=40, freq="Q"))),
}


@pytest.mark.parametrize("name", CLOSE_TIMES)
def test_times_keep_their_order_however_close(name):
    assert isinstance(root_of(CLOSE_TIMES[name], [0] * 20 + [1] * 20), Threshold)


def test_a_threshold_in_one_unit_holds_for_cells_in_the_other():
    fine = read_table({"t": np.array([999, 1000, 1001], "M8[ns]")})["t"]
    coarse = read_table({"t": np.array([0, 1, 2], "M8[us]")})["t"]
    assert Threshold("t", 1, scale="date").holds(fine).tolist() == [False, True, True]
    assert Threshold("t", 1001, scale="date", unit="ns").holds(coarse).tolist() == [0, 0, 1]


@pytest.mark.parametrize("dtype", [float, int])
def test_rows_taken_from_a_masked_array_keep_their_masks(dtype):
    masked = np.ma.masked_equal(np.array([[1, 2], [3, 99], [4, 7]], dtype), 99)
    model = m.MultivariateGaussian(2)
    with pytest.raises(DataError, match="index 1"):
        model.ss(list(masked))
    assert m.missing(model).ss(list(masked)) == model.ss([[1, 2], [4, 7]])
    assert described(list(masked)) == described(masked) == described([[1, 2], [3, None], [4, 7]])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.dok_array])
def test_a_sparse_matrix_is_read_as_its_dense_form(kind):
    xs = np.random.default_rng(0).integers(2, size=(200, 3))
    marked, family = xs[xs[:, 0] > 0][::2], m.product(*[m.Bernoulli()] * 3)
    for learn in (
        lambda read: grow_tree(read(xs), xs[:, 1], m.Bernoulli()),
        lambda read: fit_mixture(read(xs), family, n_components=2),
        lambda read: learn_rules(read(marked), read(xs)),
    ):
        assert run(learn(kind)) == run(learn(np.asarray))


def test_a_sparse_matrix_past_the_limit_is_a_failure():
    huge = sparse.csr_array((10**5, 10**5))
    for outcome in (
        grow_tree(huge, np.zeros(10**5), m.Bernoulli()),
        fit_mixture(huge, m.MultivariateGaussian(2)),
        learn_rules(huge, huge),
    ):
        assert isinstance(outcome.failure(), LimitError)


def test_integers_of_128_bits_are_read_whole():
    frame = pl.DataFrame({"id": pl.Series([2**100, 2**100 + 1], dtype=pl.Int128), "x": [1, 3]})
    assert list(rows(frame)) == [(2**100, 1), (2**100 + 1, 3)]
    assert m.Gaussian().ss(frame["id"]).n == 2


def test_a_category_in_the_dictionaries_of_two_chunks_is_one_category():
    parts = ([0, 1], ["L", "S"]), ([0, 1, 2], ["S", "M", "L"])
    sizes = pa.chunked_array([pa.DictionaryArray.from_arrays(*x, ordered=True) for x in parts])
    sums = stack([1, 2, 4, 8, 16], m.Poisson()).grouped(sizes)
    assert list(sums.thetas()) == [3, 8, 8.5]
    model = m.model_for(table := pa.table({"size": sizes}))
    assert model.mle(model.ss(table)) == {"size": {"S": 0.4, "M": 0.2, "L": 0.4}}
