"""Dated series as businesses have them: seasons of the local calendar, over 20 seeds."""

import datetime as dt
from contextlib import nullcontext
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fmodel import DataError, DataWarning, ParameterError, run
from fmodel.changepoint import auto_segment, segment
from fmodel.models import GaussianMean

pytestmark = pytest.mark.filterwarnings("error")
SEEDS = pytest.mark.parametrize("seed", range(20))

HOURS = pd.date_range("2024-01-01", periods=8 * 168, freq="h")
DAYS = pd.date_range("2023-01-01", "2024-12-31")
OPEN = HOURS[(HOURS.hour >= 7) & (HOURS.hour <= 16)][:420]
LUNCH = 100 + 25 * np.isin(OPEN.hour, [12, 13]) + 8 * (np.arange(420) >= 250)


def noise(seed, n):
    return np.random.default_rng(seed).normal(size=n)


def searched(truth, sd, seed, index, **options):
    """The result, and the error of its fit in units of the noise."""
    found = run(auto_segment(truth + sd * noise(seed, len(truth)), index=index, **options))
    return found, np.sqrt(np.mean((found.fitted - truth) ** 2)) / sd


@SEEDS
def test_opening_hours_have_a_daily_season(seed):
    found, error = searched(LUNCH, 2, seed, OPEN)
    assert (found.tested, found.periods) == (pytest.approx((250,), abs=1), (24,))
    assert error < 0.5
    assert "a day (24 hours)" in str(found)


@SEEDS
def test_summer_time_is_no_change(seed):
    hours = pd.date_range("2024-02-15", "2024-05-01", freq="h", tz="Europe/London")
    found, error = searched(100 + 30 * ((hours.hour >= 9) & (hours.hour < 17)), 2, seed, hours)
    assert (found.changes, found.periods) == ((), (24,))
    assert error < 0.3


@SEEDS
def test_weekdays_and_weekends_have_their_own_days(seed):
    hour, weekend = HOURS.hour.to_numpy(), HOURS.day_of_week >= 5
    week = np.where(weekend, 25 * np.exp(-((hour - 20) ** 2) / 4), 40 * ((hour >= 8) & (hour < 18)))
    found, error = searched(50 + week + 6 * (np.arange(len(HOURS)) >= 700), 1.5, seed, HOURS)
    assert (found.tested, found.periods) == (pytest.approx((700,), abs=1), (24, 168))
    assert error < 0.5
    assert len(found.outliers) <= 1


@SEEDS
@pytest.mark.parametrize(
    "month",
    [60 * (DAYS.days_in_month - DAYS.day < 3), 60 * np.exp(-((DAYS.day - 15) % 31) / 3)],
    ids=["last three days", "payday"],
)
def test_days_of_the_month_count_from_either_end(seed, month):
    found, error = searched(100 + np.asarray(month), 2, seed, DAYS)
    assert (found.changes, found.periods) == ((), (365.25 / 12,))
    assert error < 0.5
    assert len(found.outliers) <= 1


@SEEDS
def test_iso_text_is_read_as_dates(seed):
    days = DAYS[:300][np.random.default_rng(seed).random(300) > 0.1]
    text = days.strftime("%Y-%m-%d").tolist()
    found, error = searched(100 - 20 * (days.day_of_week >= 5), 2, seed, text)
    assert (found.changes, found.periods) == ((), (7,))
    assert error < 0.3


@SEEDS
def test_a_stray_date_moves_nothing(seed):
    days = DAYS[365:565].to_numpy().copy()
    days[0] = np.datetime64("1970-01-01")
    found, _ = searched(100 + 10 * (np.arange(200) % 7 == 3), 2, seed, days)
    assert (found.changes, found.periods) == ((), (7,))
    assert found.to_table()[0]["level"] == pytest.approx(100 + 10 / 7, abs=0.6)


@SEEDS
def test_a_drop_in_a_series_that_wanders_is_tested(seed):
    months = pd.date_range("2005", periods=192, freq="MS")
    logs = 0.015 * noise(seed, 192).cumsum() + 0.01 * noise(seed + 100, 192)
    found = run(auto_segment(100 * np.exp(logs) * np.repeat([1, 0.8], [130, 62]), index=months))
    assert found.tested == (130,)
    assert 130 in found.changes


@pytest.mark.parametrize("place", [0, 90, 199])
@pytest.mark.parametrize("stray", ["1970-01-01", "2099-12-31"])
def test_a_stray_date_may_be_anywhere(place, stray):
    kept = np.r_[:60, 63:203]
    days = DAYS[kept].to_numpy().copy()
    days[place] = np.datetime64(stray)
    with (
        pytest.warns(DataWarning, match="backwards")
        if (np.diff(days) < np.timedelta64(0, "s")).any()
        else nullcontext()
    ):
        found, error = searched(kept / 2 + 10 * (kept % 7 == 3), 1, 0, days)
    assert (found.changes, found.periods) == ((), (7,))
    assert error < 0.3


def test_other_text_stays_a_label():
    found, _ = searched(10.0 * (np.arange(99) % 7 == 3), 1, 0, DAYS[:99].strftime("%d/%m/%Y"))
    assert "a season of 7;" in str(found)


@pytest.mark.parametrize("period", ["day", 24, 10, dt.timedelta(days=1), np.timedelta64(24, "h")])
def test_a_day_may_be_given_in_any_terms(period):
    found, error = searched(LUNCH, 2, 0, OPEN, period=period)
    assert found.changes == (250,)
    assert error < 0.5


def test_several_periods_may_be_given_in_different_terms():
    t = np.arange(len(DAYS))
    truth = 9 * (t % 7 == 0) + 9 * (t % 10 == 0) + 9 * (DAYS.day == 1)
    found, error = searched(truth, 1, 0, DAYS, period=["month", 7, pd.Timedelta("10D")])
    assert (found.changes, found.periods) == ((), (7, 10, 365.25 / 12))
    assert error < 0.4


def test_a_given_season_is_never_all_zeros():
    assert searched(np.zeros(200), 1, 0, DAYS[:200], period="week")[0].season.any()


@pytest.mark.parametrize(
    ("period", "index", "words"),
    [
        ("day", DAYS[:99], "two steps"),
        ("year", DAYS[:99], "length of the series"),
        ("week", None, "rising dates"),
        (dt.timedelta(days=-7), DAYS[:99], "two steps"),
        (np.timedelta64(1, "M"), DAYS[:99], "fixed duration"),
        ("fortnight", DAYS[:99], "one of .day"),
    ],
)
def test_a_period_that_the_data_cannot_hold_is_refused(period, index, words):
    with pytest.raises(ParameterError, match=words):
        run(auto_segment(noise(0, 99), index=index, period=period))


def test_the_last_working_day_of_a_month():
    days = pd.bdate_range("2022", "2024-12-31")
    found, error = searched(30.0 * ((days + pd.offsets.BDay()).month != days.month), 1, 0, days)
    assert (found.changes, found.outliers) == ((), ())
    assert error < 0.3


def test_the_ends_of_months_in_hours():
    hours = pd.date_range("2024", "2024-07", freq="2h")
    truth = 9 * np.sin(hours.hour.to_numpy() / 4) + 20 * (hours.days_in_month - hours.day < 2)
    found, error = searched(np.asarray(truth), 1, 0, hours)
    assert (found.changes, found.periods) == ((), (12, 365.25))
    assert error < 0.3


@pytest.mark.parametrize(("period", "index"), [(29.53, DAYS), (14, DAYS), (12.42, HOURS)])
def test_dates_hide_no_period_that_the_calendar_lacks(period, index):
    found, error = searched(5 * np.sin(2 * np.pi * np.arange(len(index)) / period), 1, 0, index)
    assert (found.changes, found.periods) == ((), pytest.approx((period,), rel=1e-3))
    assert error < 0.3


def test_the_sun_keeps_no_summer_time():
    hours = pd.date_range("2024-03-01", periods=1500, freq="h", tz="Europe/London")
    found, error = searched(20 * np.sin(2 * np.pi * np.arange(1500) / 24), 1, 0, hours)
    assert (found.changes, found.periods) == ((), (24,))
    assert error < 0.3


@pytest.mark.parametrize("frequency", ["h", "D", "MS"])
def test_dated_noise_seldom_has_a_season(frequency):
    index, series = pd.date_range("2000", periods=120, freq=frequency), noise(0, (5, 120))
    kinds = [*series, *series.cumsum(axis=1), *series.cumsum(axis=1).cumsum(axis=1)]
    assert sum(bool(run(auto_segment(xs, index=index)).periods) for xs in kinds) <= 1


def test_many_series_in_one_are_refused():
    index = pd.MultiIndex.from_product([["north", "south"], DAYS[:50]])
    sales = pd.Series(noise(0, 100) + 9 * (np.arange(100) >= 75), index)
    for many in (sales, sales.swaplevel().sort_index()):
        with pytest.raises(DataError, match="many series"):
            run(auto_segment(many))
    assert run(auto_segment(sales.loc[["south"]])).changes == (25,)
    months = pd.MultiIndex.from_product([range(2000, 2010), range(1, 11)])
    assert run(auto_segment(sales.set_axis(months))).changes == (75,)


@pytest.mark.parametrize("xs", [[1, 1, 1, 100, 100], [1, 1.2, 0.9, 100, 101], [7, 7, 50, 50]])
def test_a_plain_change_in_a_few_values(xs):
    assert run(auto_segment(xs)).changes == (len(xs) - 2,)


@pytest.mark.parametrize("kind", [list, pl.Series])
def test_an_hour_that_repeats_does_not_go_backwards(kind):
    start = dt.datetime(2023, 10, 28, tzinfo=dt.UTC)
    instants = [start + i * dt.timedelta(minutes=30) for i in range(120)]
    index = kind([instant.astimezone(ZoneInfo("Europe/Paris")) for instant in instants])
    xs = noise(0, 120) + 9 * (np.arange(120) >= 70)
    assert run(segment(xs, GaussianMean(1), index=index)).changes == (70,)
    assert run(auto_segment(xs, index=index)).changes == (70,)


def test_any_sparse_dated_series_gets_an_answer():
    rng = np.random.default_rng(0)
    for i, period in enumerate([None, "day", "week", "month"] * 5):
        index = np.sort(rng.choice(HOURS[:: 1 + i % 5], rng.integers(30, 90), replace=False))
        xs = np.where(np.arange(len(index)) < 4 + i**2, rng.poisson(2, len(index)), np.nan)
        found = auto_segment(xs, index=index, period=period)
        if "a period must be" not in str(found):
            assert np.isfinite(run(found).fitted).all()
            assert np.isfinite(run(found).forecast(3).sd).all()


def test_a_month_is_asked_of_a_column_that_has_one_day():
    xs = np.where(np.arange(len(HOURS)) < 20, noise(0, len(HOURS)), np.nan)
    with pytest.raises(ParameterError, match="length of the series"):
        run(auto_segment(xs, index=HOURS, period="month"))


def test_forecast_dates_are_read_on_the_clock_of_the_index():
    hours = HOURS.tz_localize("Asia/Tokyo")
    noise = np.random.default_rng(0).normal(size=len(hours))
    found = run(auto_segment(pd.Series(30 * (hours.hour >= 12) + noise, hours)))
    later = pd.date_range(hours[-1], periods=25, freq="h")[1:]
    for dates in later, later.tz_convert("UTC"), later.tz_localize(None):
        assert found.forecast(dates).mean == pytest.approx(30 * (later.hour >= 12), abs=1)
