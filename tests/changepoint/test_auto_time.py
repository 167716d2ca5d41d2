"""The index as the time axis of ``auto_segment``."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fmodel import run
from fmodel.changepoint import auto_segment, change_intervals

pytestmark = pytest.mark.filterwarnings("error")

T = np.arange(400)
NOISE = np.random.default_rng(0).normal(size=400)
KEPT = (T < 200) | (T >= 260)


def slope(found):
    (record,) = found.to_table()
    return record["slope"]


@pytest.mark.parametrize(
    "kind",
    [
        pd.Index,
        pd.Series,
        pl.Series,
        lambda days: list(days.to_pydatetime()),
        lambda days: list(days.date),
        lambda days: days.tz_localize(None).to_numpy(),
        lambda days: days.tz_localize(None).to_period("D"),
        lambda days: days - days[0],
    ],
)
def test_absent_rows_break_neither_a_trend_nor_a_season(kind):
    days = pd.date_range("2023-01-01", periods=400, tz="Europe/Berlin")
    xs = 0.2 * T + 5 * (T % 7 > 4) + NOISE
    found = run(auto_segment(xs[KEPT], index=kind(days[KEPT])))
    assert (found.changes, found.periods) == ((), (7,))
    assert slope(found) == pytest.approx(0.2, abs=0.002)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("1980", periods=400, freq="MS"),
        pd.date_range("1980", periods=400, freq="BME"),
        pd.period_range("1900", periods=400, freq="Q"),
        np.datetime64("1980-01") + T,
        pd.bdate_range("2020", periods=405).delete([10, 50, 51, 200, 300]),
        1900 + T / 12,
        5 * T,
        [f"row {t}" for t in T],
        T**2 // 1000,
        -(T**2),
    ],
    ids=[
        "months",
        "month ends",
        "quarters",
        "NumPy",
        "trading",
        "years",
        "fives",
        "text",
        "ties",
        "falling",
    ],
)
def test_on_an_even_index_or_none_a_slope_is_per_position(index):
    assert slope(run(auto_segment(2 * T + NOISE / 100, index=index))) == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize("frequency", ["MS", "h"])
def test_uneven_dates_count_their_usual_step(frequency):
    series = pd.Series(2 * T + NOISE / 100, pd.date_range("1980", periods=400, freq=frequency))
    assert slope(run(auto_segment(series[KEPT]))) == pytest.approx(2, abs=1e-4)


def test_uneven_numbers_are_the_times():
    times = np.sort(np.random.default_rng(1).uniform(1000, 1100, 400))
    xs = 2 * times + 3 * np.sin(times) + 9 * (T >= 250) + NOISE
    found = run(auto_segment(xs, index=times))
    assert found.periods == pytest.approx((2 * np.pi,), rel=0.005)
    assert found.segments[0].theta.predict([[1020]]) == pytest.approx([2040], abs=0.3)
    assert found.to_table()[1]["level"] == pytest.approx(2 * times[250] + 9, abs=0.5)
    assert run(change_intervals(xs, found.model, found)) == ((250, 250),)


@pytest.mark.parametrize(
    "spoiled",
    [
        lambda t: np.r_[t[:11], t[10], t[12:]],
        lambda t: np.r_[t[:-1], t[-2]],
        lambda t: np.r_[np.nan, t[1:50], np.nan, t[51:]],
        lambda t: pd.to_datetime(np.r_[np.nan, t[1:11], t[10], t[12:]], unit="D"),
        lambda t: pd.Index(t, dtype=object),
        lambda t: list(map(Decimal, t.tolist())),
        lambda t: list(pd.period_range("2020", periods=400, freq="D")[t]),
    ],
)
def test_a_few_bad_labels_or_boxed_ones_leave_the_time_axis_whole(spoiled):
    found = run(auto_segment((T + NOISE)[KEPT], index=spoiled(T[KEPT])))
    assert slope(found) == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("period", [None, 5])
def test_a_holiday_does_not_shift_the_working_week(period):
    days = pd.bdate_range("2020", periods=408).delete([30, 90, 150, 200, 201, 260, 330, 400])
    fridays = 10 * (days.day_of_week == 4)
    found = run(auto_segment(fridays + NOISE, index=days, period=period))
    assert (found.changes, found.periods) == ((), (5,))
    assert np.std(found.fitted - fridays) < 0.3
