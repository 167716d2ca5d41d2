"""Forecasts of ``auto_segment``, against the processes that made the data."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from fmodel import DataError, ParameterError, run, storage
from fmodel.changepoint import AutoSegmentation, auto_segment

pytestmark = pytest.mark.filterwarnings("error")

T = np.arange(430)
NOISE = np.random.default_rng(0).normal(size=430)
DAYS = pd.date_range("2023-01-01", periods=430)


@pytest.mark.parametrize(
    "truth",
    [
        5 + 0 * T,
        4.0 * (T >= 250),
        0.2 * T + 9 * (T >= 200),
        np.minimum(T, 500 - T) / 4,
        6 * np.sin(2 * np.pi * T / 11.3) + 5 * (T >= 300),
        (50 + T) * (1 + np.sin(2 * np.pi * T / 12) / 5),
    ],
    ids=["level", "step", "line", "bend", "season", "growing season"],
)
def test_the_last_segment_and_the_season_go_on(truth):
    ahead = run(auto_segment((truth + NOISE)[:400])).forecast(30)
    assert ahead.mean == pytest.approx(truth[400:], abs=0.7, rel=0.003)
    assert ahead.sd == pytest.approx(np.ones(30), abs=0.15)


def test_an_autoregression_returns_to_its_mean():
    xs = lfilter([1], [1, -0.7], np.random.default_rng(1).normal(size=2000))
    ahead, steps = run(auto_segment(xs)).forecast(20), np.arange(1, 21)
    assert ahead.mean == pytest.approx(xs[-1] * 0.7**steps, abs=0.3)
    assert ahead.sd == pytest.approx(np.sqrt((1 - 0.49**steps) / 0.51), rel=0.1)


@pytest.mark.parametrize(("drift", "jump"), [(0, 0), (0.5, 0), (0, 60)])
def test_a_walk_goes_on_from_its_end_and_spreads(drift, jump):
    xs, steps = (NOISE + drift).cumsum() + jump * (T >= 200), np.arange(1, 26)
    ahead = run(auto_segment(xs)).forecast(25)
    assert (np.abs(ahead.mean - xs[-1] - drift * steps) < 0.7 * np.sqrt(steps)).all()
    assert ahead.sd == pytest.approx(np.sqrt(steps), rel=0.25)


@pytest.mark.parametrize("autocorrelation", [0, 0.8, 1])
def test_intervals_cover(autocorrelation):
    covered = []
    for xs in lfilter([1], [1, -autocorrelation], np.random.default_rng(2).normal(size=(25, 130))):
        low, high = run(auto_segment(xs[:120], period=())).forecast(10).interval(0.9)
        covered.append((low <= xs[120:]) & (xs[120:] <= high))
    assert 0.8 <= np.mean(covered) <= 0.97


def test_a_season_that_drifts_is_followed():
    rng = np.random.default_rng(3)
    cycles = 9 * rng.normal(size=12) + rng.normal(size=(41, 12)).cumsum(axis=0) / 2
    xs = (cycles + rng.normal(size=cycles.shape)).ravel()[:-12]
    error = run(auto_segment(xs)).forecast(12).mean - cycles[-1]
    assert np.abs(error).mean() < np.abs(cycles.mean(axis=0) - cycles[-1]).mean() * 2 / 3


HOURS = pd.date_range("2024-03-04", periods=1000, freq="h", tz="Europe/London")
OPEN = HOURS[(HOURS.hour >= 7) & (HOURS.hour < 17) & (HOURS.day_of_week < 5)]
MONTHS = pd.date_range("2000", periods=130, freq="MS")
WORKING = pd.bdate_range("2023", periods=200)
LOCAL_DAYS = DAYS[:320].tz_localize("Europe/Paris")


@pytest.mark.parametrize(
    ("index", "pattern", "n"),
    [
        (HOURS[:700], HOURS[:700].hour == 9, 620),
        (OPEN, OPEN.hour == 12, 185),
        (WORKING, WORKING.day_of_week == 0, 183),
        (LOCAL_DAYS, LOCAL_DAYS.day_of_week == 0, 290),
        (DAYS, DAYS.is_month_end, 370),
        (MONTHS, MONTHS.month == 12, 111),
        (pd.Index(5 * T), T % 6 == 0, 400),
    ],
    ids=["summer time", "opening hours", "working days", "zoned days", "month", "year", "numbers"],
)
def test_steps_follow_the_calendar_of_the_index(index, pattern, n):
    truth = 20.0 * pattern
    found = run(auto_segment(truth[:n] + np.random.default_rng(0).normal(size=n), index=index[:n]))
    ahead = found.forecast(len(index) - n)
    assert ahead.mean == pytest.approx(truth[n:], abs=1.2)
    assert found.forecast(index[n:]).mean == pytest.approx(ahead.mean, abs=1e-6)
    assert found.forecast(index[-1:]).mean == pytest.approx(ahead.mean[-1:], abs=0.01)


def test_a_stored_result_forecasts_the_same():
    found = run(auto_segment(NOISE + 9 * DAYS.is_month_end, index=DAYS))
    back = run(storage.loads(storage.dumps(found), AutoSegmentation))
    assert (str(back), back.forecast(40).mean.tolist()) == (
        str(found),
        found.forecast(40).mean.tolist(),
    )


def test_a_table_is_forecast_by_column():
    found = run(auto_segment(pd.DataFrame({"a": NOISE + T, "b": 1e200 * NOISE[::-1], "c": 7.0})))
    means = [found.forecast(1, name).mean[0] for name in "abc"]
    assert means == [pytest.approx(430, abs=0.3), pytest.approx(0, abs=3e199), pytest.approx(7)]
    with pytest.raises(ParameterError, match="column="):
        found.forecast(1)


@pytest.mark.parametrize(
    ("index", "steps", "words"),
    [
        (DAYS[:50], DAYS[49:55], "inside the data"),
        (DAYS[:50], DAYS[[60, 55]], "out of order"),
        (DAYS[:50], [51, 52], "index's kind"),
        (None, DAYS[50:55], "index's kind"),
        (None, 0, "steps"),
        (None, 2.5, "steps"),
    ],
)
def test_bad_steps_are_named(index, steps, words):
    with pytest.raises((DataError, ParameterError), match=words):
        run(auto_segment(NOISE[:50], index=index)).forecast(steps)


def test_any_short_series_is_forecast_or_refused():
    rng = np.random.default_rng(0)
    for n in range(4, 20):
        for xs in (rng.standard_cauchy(n).cumsum(), np.append(rng.poisson(0.5, n), np.nan)):
            found = run(auto_segment(xs))
            if n - len(found.outliers) >= 4:
                assert np.isfinite(found.forecast(3).interval(0.9)).all()
    with pytest.raises(DataError, match="4 values"):
        run(auto_segment([1, 2, 3])).forecast(1)


def test_a_holiday_near_the_end_sets_no_trend():
    """It has a sharp start, and a recovery that would go on for ever as a line."""
    t, rng = np.arange(1700), np.random.default_rng(0)
    usual = np.interp(t, [1399, 1400, 1600], [100, 60, 100])
    noise = lfilter([1], [1, -0.8], rng.normal(size=1700))
    xs = usual * (1 + np.sin(2 * np.pi * t / 24) / 3) + noise
    ahead = run(auto_segment(xs[:1600])).forecast(100)
    assert np.abs(ahead.mean - xs[1600:]).mean() < 6
