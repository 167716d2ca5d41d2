"""``on``, ``both``, ``given``, ``lagged``, ``model_for`` and the lifts, against hand counts."""

import datetime as dt
import math
import pickle
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fmodel as fm
from fmodel import models as m, run
from fmodel._engine import float_form
from fmodel.changepoint import segment
from fmodel.core import labels_of, means_of, prepared
from fmodel.core._batches import take
from fmodel.core._display import named_parameters
from fmodel.mixture import Quadratic
from fmodel.mixture._impute import imputed
from fmodel.stream import fading, rolling, scan_ss

G = m.Gaussian()
PLAIN = fm.with_mle(m.from_lpr(lambda theta, x: 0.0), lambda s: 0.0, dof=1)


@dataclass(frozen=True)
class Visit:
    minutes: float | None
    note: str | None = None


def minutes(visit):
    return visit.minutes


def test_only_the_value_that_the_family_reads_can_be_missing():
    visits = [Visit(2.0), Visit(None, "left"), Visit(4.0), None]
    for model in (m.on(minutes, m.missing(G)), m.missing(m.on(minutes, G))):
        assert model.ss(visits) == G.ss([2, 4])
        assert model.present(visits).tolist() == [True, False, True, False]
    assert m.missing(m.on(lambda row: row[0], G)).ss([(1, None), (None, 5)]) == G.ss([1])
    with pytest.raises(fm.ItemError, match=r"index 1 is None.*missing"):
        m.on(minutes, G).ss(visits)


def test_a_function_may_give_a_missing_value_a_meaning():
    censored = m.on(lambda x: x is None, m.Bernoulli())
    assert censored.mle(censored.ss([1.5, None, 2.5, 3.5])) == 0.25


def test_a_bug_in_a_users_function_propagates_with_its_item():
    with pytest.raises(AttributeError) as caught:
        m.on(minutes, m.missing(G)).ss([None, Visit(1.0), "text"])
    assert caught.value.__notes__ == ["raised for the item 'text'"]


def logs(row):
    return tuple(None if x is None else math.log(x) for x in row)


def log_jacobian(row):
    return -sum(math.log(x) for x in row if x is not None)


def test_forward_sees_rows_with_missing_values():
    table = [(1000, 10), (1100, 12), (900, None)]
    model = m.transformed(m.product(m.missing(G), m.missing(G)), logs, log_jacobian)
    first, second = model.mle(s := model.ss(table))
    assert first.mean == pytest.approx(np.log([1000, 1100, 900]).mean())
    assert second.mean == pytest.approx(np.log([10, 12]).mean())
    assert s[1].total() == pytest.approx(-np.log([1000, 1100, 900, 10, 12]).sum())


def test_forward_may_fail_only_on_a_row_that_the_family_skips():
    def strict(row):
        return math.log(row[0]), math.log(row[1])

    table = [(1000, 10), (1100, 12), (900, None)]
    whole = m.transformed(m.missing(m.MultivariateGaussian(2)), strict, log_jacobian)
    assert whole.ss(table) == whole.ss(table[:2])
    with pytest.raises(TypeError):
        m.transformed(m.product(m.missing(G), m.missing(G)), strict, log_jacobian).ss(table)


def test_a_markov_chain_counts_its_transitions():
    xs = np.random.default_rng(0).choice(list("abc"), 300).tolist()
    chain = m.missing(m.given("abcd", m.Categorical("abc")))
    theta, pairs = chain.mle(chain.ss(fm.lagged(xs, 1))), Counter(pairwise(xs))
    for (a, b), count in pairs.items():
        assert theta[a][b] == count / xs[:-1].count(a)
    assert theta["d"]["a"] == xs[1:].count("a") / 299
    assert chain.dof == 8


def test_a_change_in_a_chains_transitions_is_found_where_its_shares_stay():
    xs = [0, 1] * 60 + ([0] * 10 + [1] * 10) * 6
    chain = m.missing(m.given([0, 1], m.Categorical([0, 1])))
    assert run(segment(fm.lagged(xs, 1), chain)).changes == (121,)


def test_an_autoregression_is_least_squares_on_the_lags():
    xs = np.random.default_rng(1).normal(size=100).cumsum()
    model = m.missing(m.LinearRegression(2))
    theta = model.mle(model.ss(fm.lagged(pd.Series(xs, name="price"), 2)))
    expected = np.linalg.lstsq(np.column_stack([np.ones(98), xs[:-2], xs[1:-1]]), xs[2:])[0]
    assert [theta.intercept, *theta.coefficients] == pytest.approx(expected)


def test_lagged_keeps_positions_names_and_exact_values():
    assert fm.lagged(pd.Series([1.0, 2], name="p"), 1).names == ("p[t-1]", "p[t]")
    assert list(fm.lagged([2**53 + 1, 3], 1)) == [(None, 2**53 + 1), (2**53 + 1, 3)]
    assert list(fm.lagged([(1, "a"), (2, "b")], 1)) == [(None, None, 1, "a"), (1, "a", 2, "b")]
    assert list(fm.lagged([4.0, 5.0], 0)) == [(4,), (5,)]
    for order in (3, 4, -1, 1.5):
        with pytest.raises(fm.ParameterError, match="order"):
            fm.lagged([1, 2, 3], order)


def test_given_takes_flat_or_nested_rows_and_names_an_unknown_label():
    model = m.given(["a", "b"], m.Binomial())
    assert model.ss([("a", 1, 4), ("b", 0, 2)]) == model.ss([("a", (1, 4)), ("b", (0, 2))])
    with pytest.raises(fm.ItemError, match=r"index 1, column 0, is 'c'; add it to the labels"):
        model.ss([("a", 1, 4), ("c", 0, 2)])
    with pytest.raises(fm.ItemError, match="index 2, column successes"):
        model.ss([("a", 1, 4), ("a", 1, 4), ("b", 5, 2)])


TABLE = {"age": [30.0, None, 50.0], "town": ["b", "a", None], "owns": [True, None, False]}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, dict])
def test_model_for_finds_its_columns_by_name(make):
    model = m.model_for(make(TABLE))
    shuffled = pd.DataFrame(TABLE)[["owns", "town", "age"]].assign(extra=1)
    records = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
    assert model.ss(shuffled) == model.ss(records) == model.ss([tuple(r.values()) for r in records])
    theta = model.mle(model.ss(shuffled))
    assert theta == {"age": m.GaussianTheta(40, 10), "town": {"a": 0.5, "b": 0.5}, "owns": 0.5}
    assert model.sample(theta, 2, np.random.default_rng(0)).names == ("age", "town", "owns")
    with pytest.raises(fm.DataError, match="no column 'age'"):
        model.ss(shuffled.drop(columns="age"))
    with pytest.raises(fm.ItemError, match="index 0, column town, is 'z'"):
        model.ss(shuffled.assign(town="z"))


def test_model_for_knows_declared_categories():
    table = pd.DataFrame({"size": pd.Categorical([1, 1, 3], categories=[1, 2, 3], ordered=True)})
    model = m.model_for(table)
    assert list(model.mle(model.ss(table))["size"]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("cells", "held"),
    [([dt.date(2020, 1, 1)], "date"), ([dt.timedelta(1)], "duration"), ([None], "only missing")],
)
def test_model_for_names_a_column_that_it_cannot_model(cells, held):
    with pytest.raises(fm.DataError, match=f"column 'when' holds .*{held}"):
        m.model_for(pd.DataFrame({"x": [1.0], "when": cells}))


WRAPPERS = [
    m.missing,
    m.product,
    lambda part: m.product(G, part),
    lambda part: m.both(G, part),
    lambda part: m.on(abs, part),
    lambda part: m.given("ab", part),
    lambda part: m.transformed(part, abs, abs, inverse=abs),
    lambda part: m.missing(m.product(m.missing(part))),
]


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("capability", [fm.Bayesian, fm.Codable])
def test_a_combinator_has_a_capability_only_if_its_parts_do(wrap, capability):
    assert isinstance(wrap(G), capability)
    assert not isinstance(wrap(PLAIN), capability)
    assert not isinstance(wrap(PLAIN), fm.Sampleable | Quadratic)
    with pytest.raises(fm.CapabilityError, match="part Lifted has no log_evidence"):
        wrap(PLAIN).log_evidence(None)


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_combinator_has_an_evidence_once_its_parts_are_calibrated(wrap):
    part = m.from_lpr(lambda theta, x: 0.0, fit=lambda xs, weights: 0.0, dof=1)
    assert not isinstance(wrap(part), fm.Bayesian)
    with pytest.raises(fm.CapabilityError, match="no prior until it has seen data"):
        wrap(part).log_evidence(None)
    assert isinstance(wrap(part.calibrated([1.0, 2.0])), fm.Bayesian)


def test_nested_models_have_a_float_form():
    record = m.both(m.on(minutes, m.Gamma()), m.on(minutes, m.missing(m.VonMises())))
    visits = [Visit(1.0), Visit(2.0)]
    assert float_form(record.calibrated(visits), visits).width == 6


def test_a_prepared_batch_calls_a_function_once_for_each_item():
    calls = Counter()

    def counted(x):
        calls[x] += 1
        return x

    model = m.product(m.missing(m.on(counted, G)), m.given("ab", m.on(counted, m.Poisson())))
    table = [(None if i % 4 == 0 else i + 0.5, "ab"[i % 3 == 0], i) for i in range(20)]
    expected = model.ss(table[3:9]), model.ss([table[i] for i in (7, 0, 12)])
    calls.clear()
    items = prepared(model, table)
    before = calls.copy()
    fitted = model.calibrated(items)
    assert (fitted.ss(items[3:9]), fitted.ss(take(items, np.array([7, 0, 12])))) == expected
    assert len(float_form(fitted, items)) == 20
    assert calls == before


def test_lifts_stack_and_keep_what_the_model_had():
    poisson = m.Poisson()
    bare = fm.Model(poisson.lpr, poisson.ss, poisson.ll, poisson.add_ss, poisson.remove_ss)
    for model in (
        fm.with_merge(fm.with_mle(bare, poisson.mle, dof=1), poisson.merge_ss),
        fm.with_mle(fm.with_merge(bare, poisson.merge_ss), poisson.mle, dof=1),
    ):
        assert model.mle(model.merge_ss(model.ss([1]), model.ss([5]))) == 3
        assert not isinstance(model, fm.Sampleable)
    lifted = fm.with_mle(m.missing(poisson), m.estimators.poisson_mml, dof=1).calibrated([1, 2])
    assert all(isinstance(lifted, kind) for kind in (fm.Family, fm.Sampleable, fm.Bayesian))
    assert lifted.mle(lifted.ss([0, None, 0])) == 0.25
    assert pickle.loads(pickle.dumps(lifted)) == lifted


def test_parameters_take_the_names_of_their_columns():
    model = m.product(m.missing(G), m.Poisson(), m.LinearRegression(1))
    theta = m.GaussianTheta(1, 2), 3.0, m.RegressionTheta(4, [5], 6)
    named = dict(named_parameters(model, theta, ["age", "visits", "dose", "effect"]))
    assert (named["age.sd"], named["visits"]) == (2, 3)
    assert [value for name, value in named.items() if name.endswith("dose")] == [5]
    assert "0.mean" in dict(named_parameters(model, theta))


def test_probabilities_become_an_array_of_probabilities():
    model = m.Categorical(["a", "b"])
    theta = model.mle(model.ss(["a", "b", "b", "b"]))
    assert np.array([theta, theta]).tolist() == [[0.25, 0.75]] * 2
    assert pd.DataFrame([theta]).to_dict("records") == [pd.Series(theta).to_dict()] == [dict(theta)]


def test_a_model_says_what_it_expects():
    assert labels_of(m.missing(m.Bernoulli())) == (0, 1)
    assert labels_of(G) is None
    assert means_of(m.product(m.Exponential(), m.Geometric()), [(4.0, 0.2)]).tolist() == [[0.25, 4]]
    model = m.product(m.missing(m.MultivariateGaussian(2)), m.missing(m.Categorical("ab")))
    theta = m.MultivariateGaussianTheta([0, 10], [[1, 1], [1, 4]]), {"a": 0.4, "b": 0.6}
    table = fm.rows(pd.DataFrame({"x": [2, None], "y": [None, 14], "z": ["a", None]}))
    x, y, z = imputed(model, [theta], np.ones((1, 2)), table).columns
    assert [*x, *y] == pytest.approx([2, 1, 12, 14])
    assert z.tolist() == ["a", "b"]


@pytest.mark.parametrize("nats", [math.nan, -1.0, None, "3"])
def test_a_criterion_that_gives_no_penalty_is_named(nats):
    class Odd:
        def penalty(self, *, dof, n, cut):
            return nats

    with pytest.raises(fm.ParameterError, match="the criterion Odd gave the penalty"):
        run(segment([1, 2, 3], m.Poisson(), criterion=Odd()))


def test_missing_looks_through_other_combinators_to_the_value_that_is_read():
    visits = [Visit(2.0), Visit(None), Visit(4.0)]
    pairs = m.missing(m.product(m.on(minutes, G), m.Poisson()))
    rows = [*zip(visits, [1, 2, 3], strict=True), None, (Visit(9.0), None)]
    assert pairs.ss(rows) == (G.ss([2, 4]), m.Poisson().ss([1, 3]))
    with pytest.raises(fm.ItemError, match="index 5"):
        pairs.ss([*rows, (1, 2, 3)])
    same = m.missing(m.transformed(m.on(minutes, G), lambda x: x, lambda x: 0.0))
    assert same.ss([*visits, None])[0] == G.ss([2, 4])


def test_a_table_model_within_given_reads_plain_rows_by_position():
    model = m.given("uv", m.model_for({"x": [1.0], "y": [2.0]}))
    assert model.ss([("u", 1, 2), ("v", 3, 4)])["v"] == {"x": G.ss([3]), "y": G.ss([4])}


def test_a_column_with_no_values_is_named_as_the_cause():
    with pytest.raises(fm.DataError, match=r"missing\(Poisson\(\)\).*no value that is not missing"):
        run(segment([(1, None), (2, None)] * 3, m.product(G, m.missing(m.Poisson()))))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_scans_over_a_frame_find_a_table_models_columns_by_name(make):
    model = m.both(m.model_for({"x": [1.0], "y": [2.0]}))
    table = make({"y": [10.0, 20.0, 30.0], "other": ["a", "b", "c"], "x": [1.0, 2.0, 3.0]})
    windows = rolling(table, model, model.mle, window=2)
    assert [theta["x"].mean for (theta,) in windows] == [1.5, 2.5]
    faded = fading(table, fm.with_merge(model, model.merge_ss), model.mle, half_life=1)
    assert [theta["y"].mean for (theta,) in faded] == pytest.approx([10, 50 / 3, 170 / 7])


def test_what_should_be_a_function_is_checked_at_once():
    with pytest.raises(fm.ParameterError, match="log_jacobian must be a function, not 0"):
        m.transformed(G, abs, 0)
    with pytest.raises(fm.ParameterError, match="mle must be a function"):
        fm.with_mle(G, 3, dof=1)
    with pytest.raises(fm.ParameterError, match="merge_ss must be a function"):
        fm.with_merge(G, "add")


def test_pythons_dates_and_durations_are_labels_of_a_column_in_nanoseconds():
    days = [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2)]
    spans = [dt.timedelta(1), dt.timedelta(2)]
    for labels, unit in ((days, "M8[ns]"), (spans, "m8[ns]")):
        model, column = m.Categorical(labels), np.array([*labels, labels[0]], unit)
        assert model.ss(column) == model.ss([*labels, labels[0]])
        with pytest.raises(fm.ItemError, match="index 0"):
            model.ss(column + np.timedelta64(1, "ns"))


def test_one_row_at_a_time_gives_the_statistic_and_the_errors_of_a_batch():
    rows = [(30.0, "b", True), (None, "a", None), (50, None, False)]
    for model in (m.model_for(TABLE), m.product(*map(m.missing, (G, m.Categorical("ab"), G)))):
        assert list(scan_ss(([row] for row in rows), model))[-1] == model.ss(rows)
    with pytest.raises(fm.ItemError, match="index 0, column town, is 'z'"):
        m.model_for(TABLE).ss([(1.0, "z", True)])
    with pytest.raises(fm.ItemError, match="rows of 2 columns"):
        m.product(G, G).ss([(1.0, 2.0, 3.0)])


def test_model_for_gives_advice_that_its_user_can_follow():
    with pytest.raises(fm.ItemError, match="is 'z'; call model_for on the whole table"):
        m.model_for(TABLE).ss([(1.0, "z", True)])
    with pytest.raises(fm.DataError, match="to_frame"):
        m.model_for(pd.Series([1.0, 2.0]))
