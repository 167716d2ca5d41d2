"""Every holder of dates gives the same instants and the same local clock."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fmodel import rolling, stack
from fmodel.core import dates_of
from fmodel.models import Poisson

PARIS = pd.date_range("2023-10-29", periods=9, freq="30min", tz="Europe/Paris").insert(2, pd.NaT)
HOLDERS = {
    "index": lambda t: t,
    "series": pd.Series,
    "array": lambda t: t.array,
    "categorical": pd.Categorical,
    "polars": lambda t: pl.from_pandas(pd.Series(t)),
    "arrow": lambda t: pa.array(pd.Series(t)),
    "chunked": lambda t: pa.chunked_array([pa.array(pd.Series(t))]),
    "timestamps": list,
    "datetimes": lambda t: pl.from_pandas(pd.Series(t)).to_list(),
    "text": lambda t: [None if x is pd.NaT else x.isoformat() for x in t],
    "series of text": lambda t: pd.Series(t).astype("string"),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("zoned", [True, False])
def test_dates_give_their_instants_and_their_clock(holder, zoned):
    clock = PARIS.tz_localize(None)
    found = dates_of(HOLDERS[holder](PARIS if zoned else clock))
    assert found.scale == ("instant" if zoned else "date")
    np.testing.assert_array_equal(found.local, clock.to_numpy())
    np.testing.assert_array_equal(found.utc, (PARIS.tz_convert(None) if zoned else clock).values)


@pytest.mark.parametrize("holder", [lambda t: t, pd.Series, list, lambda t: list(map(str, t))])
def test_periods_give_their_starts(holder):
    found = dates_of(holder(pd.period_range("1500-11", periods=3, freq="M")))
    np.testing.assert_array_equal(found.utc, np.array(["1500-11", "1500-12", "1501-01"], "M8[us]"))


@pytest.mark.parametrize(
    "labels",
    [
        range(3),
        [],
        [None],
        ["a"],
        np.ones(2),
        ["2024-01-01", 3],
        pd.MultiIndex.from_arrays([PARIS]),
    ],
)
def test_other_labels_are_not_dates(labels):
    assert dates_of(labels) is None


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("holder", [lambda t: t, pl.Series.to_arrow, pl.Series.to_pandas])
def test_a_window_sees_nanoseconds(zone, holder):
    times = holder((pl.Series(range(0, 2000, 400)) + 17 * 10**17).cast(pl.Datetime("ns", zone)))
    window, xs = np.timedelta64(500, "ns"), [1] * 5
    assert list(rolling(xs, Poisson(), lambda s: s.n, window=window, times=times)) == [
        1,
        2,
        2,
        2,
        2,
    ]
    counts = stack(xs, Poisson()).windows(window, times=times).to_columns()["n"]
    assert counts.tolist() == [1, 2, 2, 2, 2]
