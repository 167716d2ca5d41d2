"""Each operation on a stack, against the exact statistics that it stands for."""

import datetime as dt
import math
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from fmodel import (
    CapabilityError,
    DataError,
    Evidence,
    LimitError,
    Mml,
    ParameterError,
    describe,
    fading,
    models as m,
    rolling,
    run,
    stack,
)
from fmodel.changepoint import segment
from tests.models.registry import CASES
from tests.paths import forced
from tests.wrappers import Forwarding, wrapped

N = 60
G = m.Gaussian()


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture(params=["own", "plain"])
def route(request):
    return (lambda model: model) if request.param == "own" else lambda f: wrapped(f, ("stack",))


def drawn(case, seed=0):
    return case.draw(np.random.default_rng(seed), N)


def assert_holds(entries, model, statistics):
    assert len(entries) == len(statistics)
    thetas, numbers = list(map(model.mle, statistics)), describe(model).numbers
    costs = [-model.ll(s, theta) for s, theta in zip(statistics, thetas, strict=True)]
    assert entries.costs() == pytest.approx(costs, rel=1e-8, abs=1e-8)
    for found, theta in zip(entries.thetas(), thetas, strict=True):
        assert numbers(found) == pytest.approx(numbers(theta), rel=1e-7, abs=1e-9)


def test_running(case, route):
    xs, model = drawn(case), case.model
    entries = stack(xs, route(model)).running()[9:]
    assert_holds(entries, model, [model.ss(xs[:i]) for i in range(10, N + 1)])


@pytest.mark.parametrize("window", [7, 25, N])
def test_windows(case, route, window):
    xs, model = drawn(case), case.model
    expected = list(rolling(xs, model, lambda s: s, window=window))
    assert_holds(stack(xs, route(model)).windows(window), model, expected)


def test_windows_in_time(case, route):
    xs, model = drawn(case), case.model
    times = np.random.default_rng(1).integers(0, 3, N).cumsum()
    expected = list(rolling(xs, model, lambda s: s, window=14, times=times))
    assert_holds(stack(xs, route(model)).windows(14, times=times)[9:], model, expected[9:])


@pytest.mark.parametrize("times", [None, np.sqrt(np.arange(N)) * 9])
def test_faded(case, route, times):
    xs, model = drawn(case), case.model
    expected = list(fading(xs, model, lambda s: s, half_life=8, times=times))
    assert_holds(stack(xs, route(model)).faded(8, times=times)[9:], model, expected[9:])


@pytest.mark.parametrize("keys", [np.arange(N) % 3 * 5 - 4, [*"cab"] * 20, np.arange(N) % 3 / 2])
def test_grouped(case, route, keys):
    xs, model = drawn(case), case.model
    groups = [[x for x, own in zip(xs, keys, strict=True) if own == k] for k in sorted(set(keys))]
    items = stack(xs, route(model))
    assert_holds(items.grouped(keys), model, list(map(model.ss, groups)))
    twice = (items + items).grouped(keys)
    assert_holds(twice, model, [model.ss(own + own) for own in groups])


def test_stacks_of_different_data_add(case, route):
    xs, ys, model = drawn(case), drawn(case, 1)[:20], case.model
    own = route(model)
    total = stack(xs, own).running()[-10:] + stack(ys, own).running()[10:]
    assert_holds(total, model, [model.ss(xs[: N - 9 + i] + ys[: 11 + i]) for i in range(10)])


@pytest.mark.parametrize(
    "model", [G, m.GaussianMean(2), m.MultivariateGaussian(2), m.LinearRegression(1)]
)
def test_stacks_in_other_units_add(model):
    shape = (9, 2) if model.width else 9
    xs, ys = np.random.default_rng(0).normal(size=(2, *np.atleast_1d(shape)))
    xs, ys = xs + 1e3, ys * 1e5 - 1e6
    for a, b in (xs, ys), (ys, xs):
        total = stack(a, model).running()[-1:] + stack(b, model).running()[-1:]
        assert_holds(total, model, [model.ss(np.concatenate([a, b]))])


def test_a_far_stack_takes_no_digits_from_entries_that_it_adds_nothing_to():
    far, near = stack([1e20, None], m.missing(G)), stack([None, math.pi], m.missing(G))
    for total in far + near, near + far:
        assert total.to_columns()["mean"] == pytest.approx([1e20, math.pi], rel=1e-14)


def test_an_entry_with_no_items_has_no_estimate(case):
    columns = stack(drawn(case), case.model).weighted([0] + [1] * (N - 1)).running().to_columns()
    assert columns.pop("n")[0] == 0
    assert all(np.isnan(own[0]).all() for own in columns.values())


def test_criteria_and_cuts(case, route):
    xs = drawn(case)
    model = case.model.calibrated(xs)
    items, heads = stack(xs, route(model)), [model.ss(xs[:i]) for i in range(N + 1)]
    evidence = [-model.log_evidence(s) for s in heads]
    assert items.running().costs(Evidence()) == pytest.approx(evidence[1:], rel=1e-7)
    lengths = list(map(model.message_length, heads[10:]))
    assert items.running()[9:].costs(Mml()) == pytest.approx(lengths, rel=1e-7)
    tails = [-model.log_evidence(model.ss(xs[i:])) for i in range(N + 1)]
    assert items.cuts(Evidence()) == pytest.approx(np.add(evidence, tails), rel=1e-7)


def test_columns_are_those_of_a_table_of_segments(case, route):
    xs = drawn(case)
    found = run(segment(xs, case.model, changes=0))
    columns = stack(xs, route(found.model)).running()[-1:].to_columns()
    (record,) = found.to_table()
    assert list(columns) == ["n", *list(record)[2:]]
    assert columns["n"] == sum(x is not None for x in xs)
    for name in list(record)[2:]:
        assert columns[name][0] == pytest.approx(record[name])
    assert pd.DataFrame(columns).shape == pl.DataFrame(columns).shape == (1, len(columns))


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame])
def test_columns_take_the_names_of_a_frame(wrap):
    table = wrap({"a": [1.0, 3.0, None], "b": [2, 4, 9]})
    columns = stack(table, m.product(m.missing(G), m.Poisson())).windows(1).to_columns()
    assert list(columns) == ["n", "a.mean", "a.sd", "b"]
    np.testing.assert_array_equal(columns["a.mean"], [1, 3, np.nan])


def test_windows_groups_and_fading_are_those_of_pandas():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-03-30", tz="Europe/Paris") + pd.to_timedelta(
        rng.exponential(60, 70_000).cumsum(), unit="s"
    )
    xs, keys = pd.Series(rng.normal(5, 2, len(times)), times), rng.integers(0, 300, len(times))
    items, hour = stack(xs, G), dt.timedelta(hours=1)
    for ours, theirs in [
        (items.windows(50), xs.rolling(50)),
        (items.windows(hour, times=times), xs.rolling(hour)),
        (items.grouped(keys), xs.groupby(keys)),
    ]:
        columns = ours.to_columns()
        np.testing.assert_allclose(columns["mean"], theirs.mean().dropna())
        np.testing.assert_allclose(columns["sd"], theirs.std(ddof=0).dropna(), atol=1e-7)
    faded = items.faded(hour, times=times).to_columns()["mean"]
    np.testing.assert_allclose(faded, xs.ewm(halflife=hour, times=times).mean())


@pytest.mark.parametrize("spike", [1e150, -1e150])
@pytest.mark.parametrize("times", [None, np.arange(200)])
def test_a_spike_leaves_no_trace(spike, times):
    xs = np.random.default_rng(0).normal(3, 1, 200)
    spiked = np.where(np.arange(200) == 52, spike, xs)
    a, b = (stack(own, G).windows(10, times=times)[-138:] for own in (xs, spiked))
    assert b.to_columns()["sd"] == pytest.approx(a.to_columns()["sd"], rel=1e-13)
    assert b.to_columns()["mean"] == pytest.approx(a.to_columns()["mean"], rel=1e-13)
    assert b.costs() == pytest.approx(a.costs(), rel=1e-11)
    assert stack(spiked, G).faded(0.1).thetas()[-1].mean == pytest.approx(
        stack(xs, G).faded(0.1).thetas()[-1].mean
    )


@pytest.mark.parametrize("container", [list, np.float32])
def test_a_window_of_decimal_times_holds_what_it_would_in_exact_arithmetic(container):
    times, expected = container([i / 10 for i in range(15)]), [1, 2, *[3] * 13]
    assert stack(times, G).windows(0.3, times=times).to_columns()["n"].tolist() == expected
    assert list(rolling(times, G, lambda s: s.n, window=0.3, times=times)) == expected


def test_entries_with_no_estimate():
    entries = stack([None, 2.0, 2.0, 5.0], m.missing(G)).running()
    assert entries.costs()[:3].tolist() == [0, -math.inf, -math.inf]
    np.testing.assert_array_equal(entries.to_columns()["mean"], [np.nan, 2, 2, 3])
    with pytest.raises(DataError, match="no estimate"):
        entries.thetas()[0]
    tied = stack([2.0, 2.0], m.Gamma()).running().to_columns()
    assert tied["shape"] / tied["rate"] == pytest.approx([2, 2])


def test_stacks_of_no_items(route):
    nothing = stack([], route(G))
    for entries in nothing.running(), nothing.windows(3), nothing.faded(2), nothing.grouped([]):
        assert len(entries) == len(entries.costs()) == len(entries.to_columns()["n"]) == 0
    assert len(stack([1, 2], route(G)).windows(3)) == len(nothing.windows(3, times=[])) == 0


def test_a_stack_keeps_its_own_copy_of_the_items():
    xs = np.array([1.0, 2.0])
    items = stack(xs, m.Poisson())
    xs[:] = 7
    assert list(items.thetas()) == [1, 2]


@pytest.mark.parametrize("derive", [lambda a: a, lambda a: a.windows(2)])
def test_side_by_side_mapped_and_shifted(route, derive):
    xs, ys, logs = [1, 5, 2, 8, 3], [1.0, 2.0, 4.0, 3.0, 9.0], np.arange(5.0)
    a, b = derive(stack(xs, m.Poisson())), derive(stack(ys, route(m.Exponential())))
    both = a.beside(b.map(lambda rate: 1 / rate)).shifted(logs[: len(a)]).running()
    expected = a.running().costs() + b.running().costs() - logs[: len(a)].cumsum()
    assert both.costs() == pytest.approx(expected)
    assert both.thetas()[-1] == pytest.approx(
        (a.running().thetas()[-1], 1 / b.running().thetas()[-1])
    )


@pytest.mark.parametrize("hidden", [(), ("stack",)])
def test_a_skipped_item_takes_no_shift(hidden):
    items = stack([2, None, 2], wrapped(m.missing(m.Poisson()), hidden)).shifted([1, 100, 3])
    expected = -2 * stats.poisson(2).logpmf(2) - 4
    assert items.running().costs()[-1] == pytest.approx(expected)
    assert items.cuts()[0] == pytest.approx(expected)


ITEMS = stack([1.0, 2.0, 4.0], G)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: ITEMS + ITEMS[1:], DataError, "2 entries in the other stack for the stack's 3"),
        (lambda: ITEMS + stack([1, 2, 4], m.Poisson()), DataError, "different models"),
        (lambda: ITEMS.grouped([1, 2]), DataError, "2 keys"),
        (lambda: ITEMS.grouped([1, None, 2]), DataError, "index 1 is None"),
        (lambda: ITEMS.grouped([1, "a", 2]), DataError, "sortable"),
        (lambda: ITEMS.windows(2, times=[1, 2]), DataError, "2 times for 3 items"),
        (lambda: ITEMS.faded(2, times=np.array([1, 3, 2])), DataError, "backwards at index 2"),
        (lambda: ITEMS.windows(0), ParameterError, "window"),
        (lambda: ITEMS.windows(dt.timedelta(1)), ParameterError, "times="),
        (lambda: ITEMS.faded(-1), ParameterError, "half_life"),
        (lambda: ITEMS.costs(Evidence()), CapabilityError, "calibrated"),
        (lambda: ITEMS[0], TypeError, "slice"),
        (lambda: stack([1], m.Gaussian), CapabilityError, "not the class"),
        (lambda: stack([1, -1], m.Poisson()), DataError, "index 1"),
    ],
)
def test_bad_input_is_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


@pytest.mark.parametrize(
    "changed",
    [
        lambda a: a,
        lambda a: a.running(),
        lambda a: a.map(str),
        lambda a: a.contramap(str),
        lambda a: a.shifted([0, 0, 0]),
        lambda a: stack([1, 2, 3], G).beside(a),
    ],
)
@pytest.mark.parametrize("method", ["grouped", "weighted", "shifted"])
def test_a_series_in_another_order_is_not_paired_by_position(changed, method):
    xs = pd.Series([1.0, 2.0, 4.0])
    paired = getattr(changed(stack(xs[::-1], G)), method)
    assert len(paired(xs[::-1])) == 3
    with pytest.raises(DataError, match="order"):
        paired(xs)


def test_nor_is_a_mask():
    xs = pd.Series([1.0, 2.0, 4.0])
    with pytest.raises(DataError, match="order"):
        stack(xs[::-1], G)[xs > 3]


def test_groups_no_longer_follow_the_order_of_the_rows():
    xs = pd.Series([4.0, 1.0], ["b", "a"])
    weighted = stack(xs, m.Poisson()).grouped(xs.index).weighted(pd.Series([3, 1], ["a", "b"]))
    assert weighted.running().thetas()[-1] == 7 / 4


def test_given_takes_memory_in_proportion_to_rows_plus_labels():
    rng, model = np.random.default_rng(0), m.given(range(2000), G)
    table = pd.DataFrame({"key": rng.integers(0, 2000, 40_000), "x": rng.normal(size=40_000)})
    tracemalloc.start()
    theta = model.mle(model.ss(table))
    model.lprs(theta, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    assert [own.mean for own in theta.values()] == pytest.approx(table.groupby("key").x.mean())
    with pytest.raises(LimitError, match="grouped"):
        stack(table, model)


def test_a_step_under_given_touches_only_its_own_label():
    rng, steps = np.random.default_rng(0), []

    class Counting(Forwarding):
        def add_ss(self, s, xs):
            steps.append(len(xs))
            return self.inner.add_ss(s, xs)

    model = m.given(range(50), Counting(m.Poisson()))
    xs = list(zip(rng.integers(0, 50, 200).tolist(), rng.poisson(3, 200).tolist(), strict=True))
    windows = list(rolling(xs, model, lambda s: s, window=30))
    assert sum(steps) == 200 >= len(steps)
    assert windows == [model.ss(xs[i : i + 30]) for i in range(171)]
    assert hash(windows[-1]) == hash(model.ss(xs[-30:]))


@pytest.mark.parametrize("model", [G, m.Poisson()])
def test_compiled_cuts_are_the_same(model):
    items = stack(np.random.default_rng(0).poisson(5, 300), model)
    expected = np.append(0, items.running().costs()) + np.append(
        items[::-1].running().costs()[::-1], 0
    )
    for path in "numpy", "compiled":
        with forced(path):
            assert items.cuts() == pytest.approx(expected)


def test_ordered_categories_keep_their_order():
    labels = ["hi", "lo", "hi"]
    for keys in (
        pd.Series(pd.Categorical(labels, ["lo", "hi"], True)),
        pl.Series(labels, dtype=pl.Enum(["lo", "hi"])),
    ):
        assert list(stack([9, 1, 9], m.Poisson()).grouped(keys).thetas()) == [1, 9]
