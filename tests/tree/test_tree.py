"""What a grown tree offers."""

import copy
import pickle
import sqlite3
import sys
from contextlib import closing
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fmodel import CapabilityError, ParameterError, Penalty, models as m, storage
from fmodel._table._reader import read_table
from fmodel.core._display import brief
from fmodel.tree import Tree
from tests.tree.helpers import grown, mixed_table

SHOP = {"hour": list(range(8)) * 6, "sky": ["sun"] * 16 + ["rain"] * 32}
SALES = [
    2 if sky == "rain" else 10 if hour < 5 else 30 for hour, sky in zip(*SHOP.values(), strict=True)
]


@pytest.fixture(scope="module")
def shop():
    return grown(SHOP, SALES, m.Poisson())


def test_it_prints_as_an_outline(shop):
    assert str(shop).splitlines() == [
        "Tree of 3 leaves and depth 2, from 48 rows",
        "where         n  leaf  theta",
        "sky = sun    16",
        "| hour < 5   10     0     10",
        "| hour >= 5   6     1     30",
        "sky != sun   32     2      2",
    ]
    assert repr(shop) == "<Tree of 3 leaves and depth 2, from 48 rows>"
    assert "all rows" in str(grown(SHOP, SALES, m.Poisson(), max_depth=0))


def test_each_row_gets_its_leaf_its_theta_and_its_log_probability(shop):
    new = {"sky": ["rain", "sun", "sun"], "hour": [0, 7, 1]}
    assert shop.leaf_of(new).tolist() == [2, 1, 0]
    assert shop.predict(new) == [2, 30, 10]
    assert shop.lprs(new, [1, 25, 0]) == pytest.approx(
        stats.poisson.logpmf([1, 25, 0], [2, 30, 10])
    )
    assert shop.predict([]) == []
    assert list(shop.gains) == ["sky", "hour"]


def test_its_table_gives_the_standard_error_of_each_leaf(shop):
    for plain, record in zip(shop.to_table(), shop.to_table(level=0.9), strict=True):
        assert record.keys() - plain.keys() == {"theta.se", "theta.low", "theta.high"}
        assert record["theta.se"] == pytest.approx((plain["theta"] / plain["n"]) ** 0.5, rel=1e-4)
        assert record["theta.low"] < record["theta"] == plain["theta"] < record["theta.high"]
    with pytest.raises(ParameterError, match="level"):
        shop.to_table(level=90)


def test_standard_errors_allow_for_counts_that_vary_too_much():
    rng = np.random.default_rng(0)
    x = np.arange(600) % 2
    y = rng.negative_binomial(2, np.where(x, 0.02, 0.1))
    tree = grown({"x": x, "noise": rng.random(600)}, y, m.Poisson())
    errors = [record["theta.se"] for record in tree.to_table(level=0.9)]
    assert tree.dispersion > 5
    assert errors == pytest.approx(
        [(tree.dispersion * leaf.theta / leaf.n) ** 0.5 for leaf in tree.leaves], rel=1e-4
    )


def test_a_path_selects_just_the_rows_of_its_leaf():
    rng = np.random.default_rng(0)
    cells = {
        "x": np.where(rng.random(200) < 0.2, np.nan, rng.random(200)),
        "c": rng.choice(["a", "b", "c", "d", None], 200).tolist(),
    }
    y = rng.poisson(3, 200)
    tree, table = grown(cells, y, m.Poisson(), criterion=Penalty(0.5)), read_table(cells)
    assert len(tree.leaves) > 10
    for number, leaf in enumerate(tree.leaves):
        holds = reduce(np.logical_and, [c.holds(table[c.column]) for c in tree.path(number)])
        assert np.array_equal(holds, tree.leaf_of(cells) == number)
        assert (leaf.n, leaf.ss) == (holds.sum(), tree.model.ss(y[holds]))
        assert leaf.depth == len(tree.path(number))


def test_a_tree_is_a_value(shop):
    again = pickle.loads(pickle.dumps(shop))
    assert again == shop == grown(SHOP, SALES, m.Poisson())
    assert hash(again) == hash(shop)
    assert shop != grown(SHOP, SALES, m.Poisson(), max_depth=1)


def test_a_very_deep_tree_needs_no_stack():
    n = sys.getrecursionlimit() + 200
    x, y = np.arange(n), np.arange(n) % 2
    tree = grown(x, y, m.Bernoulli(), criterion=Penalty(0))
    assert tree.depth == n - 1
    assert tree.predict(x) == y.tolist()
    assert len(tree.path(n - 1)) == n - 1
    assert pickle.loads(pickle.dumps(tree)) == copy.deepcopy(tree) == tree
    assert max(map(len, str(tree).splitlines())) < 100
    assert "more lines" in tree._repr_html_()


def test_users_text_stays_text():
    tree = grown(
        {"<b>": ["<i>\n"] * 20 + ["y"] * 20}, ["<u>"] * 20 + ["v"] * 20, m.Categorical(["<u>", "v"])
    )
    assert not any(tag in tree._repr_html_() for tag in ("<b>", "<i>", "<u>"))
    assert len(str(tree).splitlines()) == 4


def test_any_theta_fits_on_a_line():
    theta = m.GaussianTheta(1 / 3, 2), {"a": 0.25}, m.RegressionTheta(1, [2, 3], 0.5)
    assert brief(theta) == (
        "(mean: 0.3333, sd: 2), (a: 0.25), (intercept: 1, coefficients: (2, 3), sd: 0.5)"
    )


def test_its_table_has_a_record_for_each_leaf(shop):
    assert shop.to_table() == [
        {"leaf": 0, "where": "sky = sun and hour < 5", "n": 10, "depth": 2, "theta": 10},
        {"leaf": 1, "where": "sky = sun and hour >= 5", "n": 6, "depth": 2, "theta": 30},
        {"leaf": 2, "where": "sky != sun", "n": 32, "depth": 1, "theta": 2},
    ]
    (record,) = grown([1, 2], ["n", "x"], m.Categorical("nx"), max_depth=0).to_table()
    assert record == {"leaf": 0, "where": "all rows", "n": 2, "depth": 0, "theta.n": 0.5, "x": 0.5}


def test_the_names_of_the_targets_columns_are_kept():
    targets = pd.DataFrame({"calls": SALES, "open": [1, 0] * 24})
    tree = grown(SHOP, targets, m.product(m.Poisson(), m.Bernoulli()))
    assert tree.to_table()[0].keys() >= {"calls", "open"}
    assert "calls: 10" in str(tree)


@pytest.mark.parametrize("max_depth", [0, 1, None])
@pytest.mark.parametrize("dialect", ["sqlite", "standard"])
def test_its_sql_gives_each_rows_leaf(dialect, max_depth):
    rng = np.random.default_rng(0)
    old, new = (
        pd.DataFrame(mixed_table(rng, 200)).rename(columns={"few": 'it\'s "few"'}) for _ in "ab"
    )
    tree = grown(old, rng.poisson(3, 200), m.Poisson(), criterion=Penalty(0.2), max_depth=max_depth)
    new.loc[::7, "real"] = np.nan
    query = f"SELECT {tree.to_sql(dialect=dialect)} FROM new"
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as database:
            new.to_sql("new", database)
            found = database.execute(query).fetchall()
    else:
        found = pytest.importorskip("duckdb").sql(query).fetchall()
    assert [leaf for (leaf,) in found] == tree.leaf_of(new).tolist()
    with pytest.raises(ParameterError, match="dialect"):
        tree.to_sql(dialect="mysql")


def test_a_stored_tree_predicts_the_same():
    weights = np.resize([0.5, 2], 48)
    tree = grown(SHOP, SALES, m.Gaussian(), weights=weights)
    again = storage.loads(storage.dumps(tree), Tree).unwrap()
    assert again == tree
    assert again.log_predictive(SHOP, SALES).tolist() == tree.log_predictive(SHOP, SALES).tolist()


def test_targets_are_scored_by_the_names_of_their_columns():
    x = np.arange(100)[:, None]
    noise = np.random.default_rng(0).normal(size=(100, 2))
    targets = pd.DataFrame(noise + (x >= 50) * [8, 0], columns=["a", "b"])
    tree = grown(x, targets, m.MultivariateGaussian(2))
    for score in (tree.lprs, tree.log_predictive):
        assert (score(x, targets[["b", "a"]]) == score(x, targets)).all()


def test_no_mean_is_given_on_a_transformed_scale():
    lognormal = m.transformed(m.Gaussian(), np.log, lambda y: -np.log(y))
    tree = grown({"x": range(6)}, [1, 2, 3, 100, 200, 300], lognormal)
    with pytest.raises(CapabilityError, match="transformed"):
        tree.predict_mean({"x": [0]})
