"""Series as people have them: dated, in a zone, out of order, with rows absent, with names."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fmodel import DataError, DataWarning, ParameterError, run
from fmodel.changepoint import auto_segment, change_intervals, segment
from fmodel.models import GaussianMean, LinearRegression

T = np.arange(400)
NOISE = np.random.default_rng(0).normal(size=400)
DAYS = pd.date_range("2023-01-01", periods=400, tz="Europe/Berlin")
STEP = 8 * (T >= 200) + NOISE


def test_a_polars_index_keeps_its_time_zone():
    (label,) = run(segment(STEP, GaussianMean(1), index=pl.Series(DAYS))).labels
    assert (label.date(), label.hour) == (dt.date(2023, 7, 20), 0)


@pytest.mark.parametrize(
    "kind", [pd.Index, pd.Series, pl.Series, list, lambda days: days.tz_localize(None).to_numpy()]
)
def test_dates_that_go_backwards_are_reported(kind):
    with pytest.warns(DataWarning, match="backwards.*sort"):
        segment(STEP, GaussianMean(1), index=kind(DAYS[::-1]))


@pytest.mark.parametrize("slope", [0, 0.2])
def test_intervals_after_auto_segment_take_the_users_own_data(slope):
    series = np.where(T == 230, -500, STEP + slope * T)
    found = run(auto_segment(series))
    assert run(change_intervals(series, found.model, found)) == ((200, 200),)


def test_the_table_names_its_columns():
    last = run(auto_segment(pd.DataFrame({"a": STEP + 0.2 * T, "b": NOISE[::-1]}))).to_table()[-1]
    assert last["a.level"] == pytest.approx(48, abs=0.5)
    assert (last["a.slope"], last["b.slope"]) == pytest.approx((0.2, 0), abs=0.005)


def test_dates_among_the_columns_are_sent_to_the_index():
    frame = pl.DataFrame({"day": DAYS, "sales": STEP})
    with pytest.raises(DataError, match="index="):
        run(auto_segment(frame))
    with pytest.raises(ParameterError, match=r"frame\['day'\]"):
        run(auto_segment(frame["sales"], index="day"))


def test_the_default_size_keeps_short_noise_whole():
    noises = np.random.default_rng(1).normal(size=(100, 100))
    found = [segment(np.column_stack([T[:100], y]), LinearRegression(1)) for y in noises]
    assert sum(bool(run(one).changes) for one in found) <= 3
