"""Tables of every kind, awkward numbers, and bad input."""

import datetime as dt
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fmodel import (
    Bic,
    CapabilityError,
    DataError,
    DataWarning,
    Mml,
    Model,
    ParameterError,
    Penalty,
    models as m,
    with_mle,
)
from fmodel.tree import grow_tree
from tests.tree.helpers import Plain, conditions, grown

HALVES = [0] * 20 + [1] * 20
BOTH_PATHS = pytest.mark.parametrize("path", [lambda model: model, Plain], ids=["form", "plain"])


def steps(n=300):
    rng = np.random.default_rng(0)
    x = rng.random((n, 3))
    return x, 3.0 * (x[:, 0] > 0.5) + 2.0 * (x[:, 2] > 0.3) + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-9, 0), (1e150, 0), (-1e-150, 0)])
@pytest.mark.parametrize("criterion", [Bic(), Mml(), Penalty(0)], ids=repr)
def test_the_units_of_the_response_change_no_split(scale, offset, criterion):
    x, y = steps()
    options = {"criterion": criterion, "max_depth": 3}
    for model in (lambda unit: m.Gaussian(), lambda unit: m.GaussianMean(unit / 2)):
        expected = conditions(grown(x, y, model(1), **options))
        assert conditions(grown(x, y * scale + offset, model(abs(scale)), **options)) == expected
        assert len(expected) >= 3


def test_least_squares_without_a_penalty_needs_no_unit():
    x, y = steps()
    trees = [grown(x, y * k, m.GaussianMean(1), criterion=Penalty(0)) for k in (1, 1e-9)]
    assert conditions(trees[0]) == conditions(trees[1])


@pytest.mark.parametrize("change", [lambda x: x * 1e-9, lambda x: x + 1e9, np.exp])
def test_only_the_order_of_a_feature_matters(change):
    x, y = steps()
    assert grown(change(x), y, m.Gaussian()).leaves == grown(x, y, m.Gaussian()).leaves


def test_the_order_of_the_rows_does_not_matter():
    x, y = steps(2000)
    assert grown(x[::-1], y[::-1], m.Gaussian()).nodes == grown(x, y, m.Gaussian()).nodes


@BOTH_PATHS
def test_a_huge_step_hides_no_small_one(path):
    step = np.array([0.0] * 22 + [5.0] * 18) + np.resize([0.5, -0.5], 40)
    tree = grown(np.arange(80), [*step, *(step + 1e9)], path(m.GaussianMean(0.5)))
    assert [leaf.n for leaf in tree.leaves] == [22, 18, 22, 18]


@pytest.mark.parametrize(
    "times",
    [
        1_700_000_000 + np.arange(40),
        1_700_000_000.0 + np.arange(40),
        1_700_000_000 * 10**9 + np.arange(40),
        [10**30 + i for i in range(40)],
        1 + np.arange(40) * 2.0**-52,
        [-math.inf] * 20 + [math.inf] * 20,
        np.datetime64("2024-02-10") + np.arange(40),
        [dt.datetime(2024, 1, 1, second=i, tzinfo=dt.UTC) for i in range(40)],
        [dt.timedelta(hours=i) for i in range(40)],
    ],
    ids=lambda times: str(times[1]),
)
def test_close_values_get_one_perfect_split(times):
    tree = grown({"t": times}, HALVES, m.Bernoulli())
    assert len(tree.leaves) == 2
    assert tree.predict({"t": times}) == HALVES


def test_a_date_is_printed_as_one():
    days = pd.DataFrame({"day": pd.date_range("2024-02-10", periods=40)})
    assert grown(days, HALVES, m.Bernoulli()).nodes[0].labels[0] == "day < 2024-03-01"


def test_every_kind_of_table_gives_the_same_tree():
    columns = {"town": ["a", "b", None, "c"] * 20, "age": [*range(79), None]}
    y = [int(town == "b" or i >= 40) for i, town in enumerate(columns["town"])]
    expected = grown(columns, y, m.Bernoulli())
    assert expected.predict(columns) == y
    shuffled = pd.DataFrame(columns, index=range(80, 0, -1))
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for table in (shuffled, shuffled.astype({"town": "category"}), pl.DataFrame(columns), records):
        assert grown(table, pd.Series(y, shuffled.index), m.Bernoulli()).nodes == expected.nodes
        assert expected.predict(table) == y
    assert expected.predict(shuffled[["age", "town"]].assign(extra=1)) == y


@BOTH_PATHS
@pytest.mark.parametrize(
    ("cells", "label"),
    [
        ([None] * 20 + list(range(20)), "x is missing"),
        ([None] * 20 + ["a", "b"] * 10, "x is missing"),
        ([None] * 10 + list(range(30)), "x < 10 or missing"),
        (list(range(30)) + [None] * 10, "x < 20"),
        ([None, "a"] * 10 + ["b"] * 20, "x = a or missing"),
    ],
)
def test_gaps_go_to_the_better_side(cells, label, path):
    tree = grown({"x": cells}, HALVES, path(m.Bernoulli()))
    assert len(tree.leaves) == 2
    assert label in tree.nodes[0].labels
    assert tree.predict({"x": cells}) == HALVES


@pytest.mark.parametrize("ones", [10, 30])
def test_what_was_not_foreseen_goes_with_the_majority(ones):
    y = [0] * (40 - ones) + [1] * ones
    assert grown(np.arange(40), y, m.Bernoulli()).predict([math.nan]) == [ones > 20]
    tree = grown({"hue": [["red", "blue"][i] for i in y]}, y, m.Bernoulli())
    with pytest.warns(DataWarning, match="Red"):
        assert tree.predict({"hue": ["Red", None]}) == [ones > 20] * 2


@BOTH_PATHS
def test_constant_empty_and_repeated_columns_are_harmless(path):
    table = {"same": [1] * 40, "none": [None] * 40, "x": range(40), "twice": range(0, 80, 2)}
    assert set(grown(table, HALVES, path(m.Bernoulli())).gains) == {"x"}
    assert len(grown({"same": [1] * 40}, HALVES, path(m.Bernoulli())).leaves) == 1
    for model in (m.Gaussian(), m.Gamma(), m.Poisson()):
        (leaf,) = grown(table, [3] * 40, path(model), criterion=Penalty(0)).leaves
        assert leaf.n == 40
    rows = [(1.0, i, 2 * i, i % 3 + 50 * (i >= 20)) for i in range(40)]
    assert [x.n for x in grown(table, rows, path(m.LinearRegression(3))).leaves] == [20, 20]


def test_one_row_is_one_leaf():
    assert grown([[1.0]], [2.5], m.Gaussian()).predict([[7.0]])[0].mean == 2.5


def test_gaps_in_the_targets_count_for_nothing():
    y = [None if i % 4 == 0 else float(half) for i, half in enumerate(HALVES)]
    tree = grown(np.arange(40), y, m.missing(m.Bernoulli()))
    assert [leaf.n for leaf in tree.leaves] == [15, 15]
    assert tree.lprs(np.arange(40), y).tolist() == [0] * 40


@pytest.mark.filterwarnings("ignore:left out as identifiers")
def test_a_column_that_looks_misread_is_reported():
    with pytest.warns(DataWarning, match="look like numbers"):
        grown({"price": [f"${i}" for i in range(40)]}, HALVES, m.Bernoulli())


def bare(model):
    return Model(model.lpr, model.ss, model.ll, model.add_ss, model.remove_ss)


X, BERNOULLI = np.arange(40), m.Bernoulli()


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "words"),
    [
        ((X, HALVES[1:], BERNOULLI), {}, DataError, "40 rows of features but 39 targets"),
        (([], [], BERNOULLI), {}, DataError, "no rows"),
        ((np.empty((40, 0)), HALVES, BERNOULLI), {}, DataError, "no features"),
        ((X, [None] * 40, m.missing(BERNOULLI)), {}, DataError, "gaps"),
        ((X, [0] * 7 + [math.nan] * 33, m.Gaussian()), {}, DataError, "index 7.*missing"),
        ((X, [0] * 9 + [2] * 31, BERNOULLI), {}, DataError, "index 9"),
        ((X, X * 1e200, m.GaussianMean(1)), {}, DataError, "rescale"),
        (("table.csv", HALVES, BERNOULLI), {}, DataError, "expected a table"),
        ((X, HALVES, m.Bernoulli), {}, CapabilityError, "not the class"),
        ((X, HALVES, m.from_lpr(lambda t, x: 0.0)), {}, CapabilityError, "with_mle"),
        (
            (X, X + 1, with_mle(bare(m.Poisson()), m.Poisson().mle, dof=1)),
            {"criterion": Mml()},
            CapabilityError,
            "message length",
        ),
        ((X, HALVES, BERNOULLI), {"criterion": "bic"}, ParameterError, "criterion"),
        ((X, HALVES, BERNOULLI), {"max_depth": -1}, ParameterError, "max_depth"),
        ((X, HALVES, BERNOULLI), {"min_size": 0}, ParameterError, "min_size"),
        ((X, HALVES, BERNOULLI), {"min_size": 41}, ParameterError, "only 40 rows"),
        ((X, HALVES, BERNOULLI), {"lookahead": 1.5}, ParameterError, "lookahead"),
    ],
)
def test_bad_input_is_a_failure_that_says_why(arguments, options, kind, words):
    with pytest.raises(kind, match=words):
        raise grow_tree(*arguments, **options).failure()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the model's own log(0)
def test_an_unbounded_or_nan_cost_is_an_error():
    unfloored = with_mle(bare(m.Gaussian()), m.Gaussian().mle, dof=2)
    assert "min_size" in str(grow_tree(X, HALVES, unfloored).failure())
    careless = m.exponential_family(
        features=lambda x: (x,),
        ll=lambda n, t, rate: t[0] * np.log(rate) - n * rate,
        mle=lambda n, t: t[0] / n,
        dof=1,
    )
    assert "xlogy" in str(grow_tree(X, HALVES, careless, criterion=Bic()).failure())


def test_a_bug_in_a_users_function_propagates():
    broken = with_mle(replace(bare(BERNOULLI), remove_ss=lambda s, xs: 1 / 0), BERNOULLI.mle, dof=1)
    with pytest.raises(ZeroDivisionError):
        grow_tree(X, HALVES, broken)


@BOTH_PATHS
def test_bad_input_to_a_tree_is_an_error_that_says_where(path):
    tree = grown({"x": X}, HALVES, path(BERNOULLI))
    with pytest.raises(DataError, match="no column 'x'"):
        tree.predict({"y": X})
    with pytest.raises(DataError, match="index 33"):
        tree.lprs({"x": X}, [*HALVES[:33], 5, *HALVES[34:]])
    with pytest.raises(DataError, match="one target a row"):
        tree.lprs({"x": X}, [1])
    with pytest.raises(ParameterError, match="from 0 to 1"):
        tree.path(2)


def test_arguments_are_left_as_they_were():
    x, y = steps()
    x.flags.writeable = y.flags.writeable = False
    assert len(grown(x, y, m.GaussianMean(0.5)).leaves) == 4


def test_progress_rises_to_the_total_and_can_interrupt():
    x, y = steps()
    reports = []
    grown(x, y, m.Gaussian(), lookahead=12, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports)
    assert len(set(reports)) > 4
    assert reports[-1] == (300, 300)

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        grow_tree(x, y, m.Gaussian(), progress=interrupt)


def test_a_row_with_a_target_and_no_features_is_not_doubted(recwarn):
    x = np.vstack([np.tile(X[:39, None], 3), np.full(3, np.nan)])
    assert [leaf.n for leaf in grown(x, HALVES, BERNOULLI).leaves] == [20, 20]
    assert not recwarn


@pytest.mark.parametrize("gaps", [0, 30])
def test_an_identifier_is_left_out_with_a_warning(gaps):
    ids = [None] * gaps + [f"C{i}" for i in range(gaps, 500)]
    y, x = np.random.default_rng(0).lognormal(size=500), np.arange(500) % 2
    with pytest.warns(DataWarning, match="identifiers.*'id'"):
        assert len(grown({"id": ids}, y, m.Gaussian()).leaves) == 1
    with pytest.warns(DataWarning, match="identifiers.*'id'"):
        tree = grown({"id": ids, "x": x}, y + 50 * x, m.Gaussian())
    assert conditions(tree) == ["x < 1 or missing"]
    assert tree.leaf_of([("new", 0), ("C1", 1)]).tolist() == [0, 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cells", "targets"),
    [
        (range(1_700_000_000, 1_700_000_040), HALVES),
        ([str(day) for day in np.datetime64("2024-01-01") + np.arange(40)], HALVES),
        (list("abcd"), [0, 0, 1, 1]),
    ],
)
def test_numbers_dates_and_a_few_categories_are_no_identifiers(cells, targets):
    tree = grown({"x": cells}, targets, m.Bernoulli(), criterion=Penalty(0.1))
    assert tree.predict({"x": cells}) == targets


def test_the_name_of_a_column_is_not_its_targets():
    table = {"x": [1, 2], "spend": [3, 4]}
    assert "table['spend']" in str(grow_tree(table, "spend", m.Poisson()).failure())
    with pytest.raises(DataError, match="pass the column itself"):
        grown(table, [3, 4], m.Poisson()).lprs(table, "spend")


def _fussy_mle(n, t):
    if t[0] / n > 0.9:
        raise ZeroDivisionError("the user's own")
    return t[0] / n


FUSSY = m.exponential_family(
    features=lambda x: (x,),
    ll=lambda n, t, mean: mean * (t[0] - n * mean / 2),
    mle=_fussy_mle,
    dof=1,
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cells", [range(40), [*"ab" * 10, *"cd" * 10]])
def test_an_exception_in_a_compiled_mle_propagates(cells):
    with pytest.raises(ZeroDivisionError, match="the user's own"):
        grow_tree({"x": cells}, HALVES, FUSSY)
