"""The time axis that an index stands for."""

from contextlib import suppress
from datetime import UTC, date, timedelta
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from fmodel.changepoint._auto._constants import MOST
from fmodel.changepoint._index import Index
from fmodel.core import Floats

_DAY = 86_400.0
_SLACK = 0.15  # of a step: months differ by less, and so do days when the clocks change
_LONG_WEEKEND = 6  # days from one trading day to the next, at most


class Axis(NamedTuple):
    times: Floats
    week: int = 7
    """The days of the week that the index has."""


def axis_of(index: Index, *, holidays: bool = False) -> Axis:
    """The positions, unless the labels are rising numbers or dates that are unevenly spaced.

    Such numbers are the times themselves. Such dates count their usual step, from the first.
    A few labels may be missing, or fail to rise. Their items go between their neighbours.
    Among working days, a holiday is no gap unless ``holidays`` is true.
    """
    positions = np.arange(len(index), dtype=np.float64)
    if isinstance(index, range):
        return Axis(positions)
    labels, dated = _numbers(index)
    finite = np.where(np.isfinite(labels), labels, -np.inf)
    rising = np.flatnonzero(finite > np.maximum.accumulate(np.append(-np.inf, finite[:-1])))
    if len(rising) < max(MOST * len(index), 2):
        return Axis(positions)
    times, week = _counted(labels[rising], dated, holidays)
    beyond = positions - positions.clip(rising[0], rising[-1])
    return Axis(np.interp(positions, rising, times) + beyond * np.median(np.diff(times)), week)


def _counted(times: Floats, dated: bool, holidays: bool) -> Axis:
    """The axis of labels that all rise."""
    steps = np.diff(times)
    middle = np.quantile(steps, 0.5, method="lower")
    usual = steps[np.abs(steps / middle - 1) <= _SLACK].mean()
    counts, week = steps / usual, 7
    if dated and abs(middle / _DAY - 1) <= _SLACK:
        weeks, days = np.divmod(np.round((times - times[0]) / _DAY), 7)
        if (week := len(worked := np.unique(days))) < 7:
            waits = np.maximum(np.diff(weeks * week + worked.searchsorted(days)), 1)
            counts = np.where(holidays | (counts.round() > _LONG_WEEKEND), waits, 1)
    if np.abs(counts - 1).max() <= _SLACK:
        return Axis(np.arange(len(times), dtype=np.float64), week)
    if not dated:
        return Axis(times)
    whole = np.maximum(counts.round(), 1)
    counts = whole if np.abs(counts - whole).max() <= _SLACK else counts
    return Axis(np.append(0.0, np.cumsum(counts)), week)


def _numbers(labels: Any) -> tuple[Floats, bool]:
    """The labels as numbers, and whether they are dates, in seconds. Other labels give none."""
    if str(getattr(labels, "dtype", "")).startswith("period"):  # pandas' months or quarters
        labels = labels.to_timestamp()
    with suppress(TypeError, ValueError, OverflowError):  # labels of mixed kinds
        kind = getattr(getattr(labels, "dtype", None), "kind", "O")
        if kind in "mM" or isinstance(labels[0], np.datetime64):
            stamps = np.asarray(labels, dtype="m8[us]" if kind == "m" else "M8[us]")
            return (stamps - stamps[np.isnat(stamps).argmin()]) / np.timedelta64(1, "s"), True
        if hasattr(labels[0], "to_timestamp"):  # a list of pandas' periods
            labels = [label.to_timestamp() for label in labels]
        if isinstance(labels[0], date | timedelta):
            dates = [x.astimezone(UTC) if getattr(x, "tzinfo", None) else x for x in labels]
            return np.array([(x - dates[0]).total_seconds() for x in dates]), True
        if isinstance(labels[0], Number):
            return np.asarray(labels, dtype=np.float64), False
    return np.empty(0), False
