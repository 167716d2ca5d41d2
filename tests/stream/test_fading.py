"""Fading and windows in time, against pandas and against weights worked out directly."""

import datetime as dt
import itertools
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fmodel import (
    CapabilityError,
    DataError,
    ItemError,
    Model,
    ParameterError,
    fading,
    models as m,
    rolling,
)
from fmodel.core import calibrate
from tests.models.registry import CASES

G = m.Gaussian()
RNG = np.random.default_rng(0)
XS = RNG.normal(5, 2, 300)
TIMES = pd.Series(
    pd.Timestamp("2024-03-01") + pd.to_timedelta(RNG.integers(0, 90, 300).cumsum(), "s")
)


def same(s):
    return s


def test_the_mean_and_variance_are_those_of_pandas():
    xs = np.where(np.arange(300) % 7 == 3, np.nan, XS)
    thetas = list(fading(xs, m.missing(G), G.mle, half_life=12.5))
    ewm = pd.Series(xs).ewm(halflife=12.5)
    assert [t.mean for t in thetas] == pytest.approx(list(ewm.mean()), rel=1e-12)
    assert [t.sd**2 for t in thetas] == pytest.approx(list(ewm.var(bias=True)), rel=1e-11)


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        TIMES.to_numpy(),
        list(TIMES),
        pl.from_pandas(TIMES),
        TIMES.dt.tz_localize("Asia/Tokyo"),
        pd.DatetimeIndex(TIMES),
        TIMES - TIMES[0],
    ],
    ids=["pandas", "numpy", "list", "polars", "zoned", "index", "durations"],
)
@pytest.mark.parametrize(
    "span", [dt.timedelta(minutes=5), np.timedelta64(5, "m"), pd.Timedelta("5min")]
)
def test_times_agree_with_pandas(times, span):
    faded = [t.mean for t in fading(XS, G, G.mle, half_life=span, times=times)]
    assert faded == pytest.approx(list(pd.Series(XS).ewm(halflife="5min", times=TIMES).mean()))
    rolled = [t.mean for t in rolling(XS, G, G.mle, window=span, times=times)]
    assert rolled == pytest.approx(list(pd.Series(XS, TIMES).rolling("5min").mean()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_model_fades_to_its_weighted_statistic(case):
    xs, times = case.draw(np.random.default_rng(1), 40), np.arange(40) ** 1.3
    model = calibrate(case.model, xs)
    *_, s = fading(xs, model, same, half_life=30, times=times)
    expected = model.weighted_ss(xs, 0.5 ** ((times[-1] - times) / 30))
    for theta in (case.theta, model.mle(s)):
        assert model.ll(s, theta) == pytest.approx(model.ll(expected, theta), rel=1e-9)


def test_an_offset_and_a_spike_leave_no_trace():
    xs = np.tile(np.round(XS * 64) / 64, 6)
    *_, plain = fading(xs, G, G.mle, half_life=1)
    *_, spoiled = fading([1e200, *(xs + 1e12)], G, G.mle, half_life=1)
    assert spoiled.sd == pytest.approx(plain.sd, rel=1e-12)
    assert all(theta.sd < 1e-30 for theta in fading([0.1] * 200, G, G.mle, half_life=7))


def test_the_statistic_does_not_grow():
    model = m.product(G, m.Categorical("ab"))
    stream = itertools.chain([(1.0, "b")], zip(itertools.cycle(XS), itertools.repeat("a")))
    sizes = [
        sum(number.bit_length() for part in s for number in part.numerators)
        for s in itertools.islice(fading(stream, model, same, half_life=0.7), 6000)
    ]
    assert max(sizes[3000:]) <= max(sizes[:3000]) < 10_000


def test_fading_resumes_from_a_statistic():
    *_, half = fading(XS[:100], G, same, half_life=9)
    *_, resumed = fading(XS[100:], G, same, half_life=9, start=half)
    assert resumed == list(fading(XS, G, same, half_life=9))[-1]


def test_the_repeated_hour_of_autumn_is_an_hour():
    paris = ZoneInfo("Europe/Paris")
    times = [dt.datetime(2024, 10, 27, 2, 30, tzinfo=paris, fold=fold) for fold in (0, 1)]
    assert [s.n for s in fading([1, 1], G, same, half_life=dt.timedelta(hours=1), times=times)] == [
        1,
        1.5,
    ]


def test_large_whole_times_are_not_rounded():
    times = [2**60, 2**60 + 1, 2**60 + 2]
    assert [s.n for s in rolling([1, 1, 1], G, same, window=2, times=times)] == [1, 2, 2]


DAY = dt.date(2024, 1, 1)


@pytest.mark.parametrize(
    ("times", "span", "error", "message"),
    [
        ([1, 3, 2], 1, DataError, "go backwards at index 2"),
        ([1, None, 2], 1, DataError, "time at index 1 is None"),
        (["1 Jan 2024"] * 3, 1, DataError, "parse text first"),
        ([1, 2], 1, DataError, "2 times for 3 items"),
        (range(4), 1, DataError, "4 times for 3 items"),
        ([DAY] * 3, 1, ParameterError, "must be a timedelta"),
        ([1, 2, 3], dt.timedelta(1), ParameterError, "must be a number"),
        ([DAY, DAY, 3], dt.timedelta(1), DataError, "index 2 is a number"),
        (None, dt.timedelta(1), ParameterError, "need times="),
        ([1, 2, 3], "1h", ParameterError, "a number or a timedelta"),
        ([1, 2, 3], 0, ParameterError, "above 0"),
    ],
)
def test_bad_times_are_named(times, span, error, message):
    with pytest.raises(error, match=message):
        list(fading([1, 2, 3], G, same, half_life=span, times=times))
    with pytest.raises(error, match=message):
        list(rolling([1, 2, 3], G, same, window=span, times=times))


def test_a_bad_item_and_a_model_that_cannot_fade_are_named():
    with pytest.raises(ItemError, match="index 2"):
        list(fading(iter([1, 2, "x"]), G, same, half_life=1))
    with pytest.raises(DataError, match="end before the item at index 1"):
        list(fading([1, 2], G, same, half_life=1, times=iter([0])))
    with pytest.raises(CapabilityError, match="Scalable"):
        fading([1], Model(G.lpr, G.ss, G.ll, G.add_ss, G.remove_ss), same, half_life=1)
