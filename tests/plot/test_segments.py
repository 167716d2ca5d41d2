"""The picture of a segmentation: seasons, uneven times, and regressions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import dates

from fmodel import DataError, lagged, models as m, plot, run
from fmodel.changepoint import auto_segment, segment

T = np.arange(200)
NOISE = np.random.default_rng(0).normal(size=200) / 10
SEASON, STEP = 3 * np.sin(2 * np.pi * T / 12), 5.0 * (T >= 120)


def test_the_seasons_are_drawn_about_the_levels():
    xs = SEASON + STEP + NOISE
    *_, with_seasons, fit = plot.plot_segments(xs, run(auto_segment(xs))).lines
    assert with_seasons.get_ydata() == pytest.approx(SEASON + STEP, abs=0.1)
    assert fit.get_ydata() == pytest.approx([0, 0, np.nan, 5, 5, np.nan], abs=0.05, nan_ok=True)


def test_only_a_column_with_a_season_has_one_drawn():
    table = pd.DataFrame({"a": SEASON + NOISE, "b": STEP + NOISE[::-1]})
    found = run(auto_segment(table))
    assert len(plot.plot_segments(table, found).lines) == 4 + 3
    with pytest.raises(DataError, match="data that was searched"):
        plot.plot_segments(table["a"], found)


def test_a_line_is_straight_in_uneven_time():
    xs = 0.5 * T**2 + NOISE
    fit = plot.plot_segments(xs, run(auto_segment(xs, index=T**2))).lines[-1]
    assert fit.get_xydata()[:2] == pytest.approx(np.array([[0, 0], [199**2, 199**2 / 2]]), abs=0.1)


def test_a_regression_shows_its_response_and_its_fit():
    mean = np.where(T < 120, 2 * SEASON, 1 - SEASON)
    table = pd.DataFrame({"price": SEASON, "sales": mean + NOISE})
    ax = plot.plot_segments(table, run(segment(table, m.LinearRegression(1))))
    response, _, fit = (line.get_ydata() for line in ax.lines)
    assert (ax.get_ylabel(), response.tolist()) == ("sales", table["sales"].tolist())
    assert fit[~np.isnan(fit)] == pytest.approx(mean, abs=0.1)


def test_an_autoregression_is_drawn_despite_its_missing_lags():
    rows = lagged(SEASON + NOISE, 2)
    found = run(segment(rows, m.missing(m.LinearRegression(2)), changes=0))
    fit = plot.plot_segments(rows, found).lines[-1].get_ydata()
    assert np.isnan(fit[:2]).all()
    assert fit[2:200] == pytest.approx(SEASON[2:], abs=0.6)


@pytest.mark.parametrize("holder", [lambda t: t, list, lambda t: pl.from_pandas(pd.Series(t))])
@pytest.mark.parametrize("absent", [(), (0, 5)])
def test_the_ticks_of_zoned_hours_are_local(holder, absent):
    hours = pd.date_range("2024-03-04 09:00", periods=9, freq="h", tz="Asia/Tokyo")
    index, xs = holder(hours.where(~np.isin(range(9), absent))), [1] * 5 + [30] * 4
    ax = plot.plot_segments(xs, run(segment(xs, m.Poisson(), index=index)))
    ax.figure.canvas.draw()
    labels = {tick.get_text(): tick.get_position()[0] for tick in ax.get_xticklabels()}
    assert labels["14:00"] == pytest.approx(ax.lines[0].get_xydata()[5, 0], abs=1e-6)


def test_the_data_may_be_drawn_without_its_season():
    xs = SEASON + STEP + NOISE
    data, _, _ = plot.plot_segments(xs, run(auto_segment(xs)), without_season=True).lines
    assert data.get_ydata() == pytest.approx(STEP + NOISE, abs=0.1)


def test_tested_changes_are_counted_apart_from_turns():
    walk = 10 * NOISE.cumsum() + np.abs(T - 60) + 8 * STEP
    assert plot.plot_segments(walk, run(auto_segment(walk))).get_title() == "1 change and 1 turn"


def test_a_forecast_follows_the_dates_with_its_interval():
    days = pd.date_range("2024-01-01", periods=210)
    series = pd.Series(SEASON + NOISE, days[:200])
    ahead = run(auto_segment(series)).forecast(10)
    ax = plot.plot_forecast(series[-50:], ahead, level=0.8)
    assert ax.lines[1].get_xydata() == pytest.approx(np.c_[dates.date2num(days[200:]), ahead.mean])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(band) == set(np.ravel(ahead.interval(0.8)))
