"""The time axis that an index stands for."""

from contextlib import suppress
from datetime import UTC, date, timedelta
from typing import Any

import numpy as np

from fmodel.changepoint._index import Index
from fmodel.core import Floats

_DAY = 86_400.0
_SLACK = 0.15  # of a step: months differ by less, and so do days when the clocks change
_LONG_WEEKEND = 6  # days from one trading day to the next, at most


def times_of(index: Index) -> Floats:
    """The positions, unless the labels are rising numbers or dates that are unevenly spaced.

    Such numbers are the times themselves. Such dates count their usual step, from the first.
    """
    positions = np.arange(len(index), dtype=np.float64)
    times, dated = (positions, False) if isinstance(index, range) else _numbers(index)
    steps = np.diff(times)
    if not (len(steps) and np.isfinite(times).all() and steps.min() > 0):
        return positions
    middle = np.quantile(steps, 0.5, method="lower")
    usual = steps[np.abs(steps / middle - 1) <= _SLACK].mean()
    counts = steps / usual
    if dated and abs(middle / _DAY - 1) <= _SLACK:
        weekdays = len(np.unique(np.round((times - times[0]) / _DAY) % 7))
        if weekdays < 7:
            counts = np.where(counts.round() <= _LONG_WEEKEND, 1, np.round(counts * weekdays / 7))
    if np.abs(counts - 1).max() <= _SLACK:
        return positions
    if not dated:
        return times
    whole = np.maximum(counts.round(), 1)
    return np.append(0.0, np.cumsum(whole if np.abs(counts - whole).max() <= _SLACK else counts))


def _numbers(labels: Any) -> tuple[Floats, bool]:
    """The labels as numbers, and whether they are dates, in seconds. Other labels give none."""
    if str(getattr(labels, "dtype", "")).startswith("period"):  # pandas' months or quarters
        labels = labels.to_timestamp()
    with suppress(TypeError, ValueError, OverflowError):  # labels of mixed kinds
        kind = getattr(getattr(labels, "dtype", None), "kind", "O")
        if kind in "mM" or isinstance(labels[0], np.datetime64):
            stamps = np.asarray(labels, dtype="m8[us]" if kind == "m" else "M8[us]")
            return (stamps - stamps[0]) / np.timedelta64(1, "s"), True
        if isinstance(labels[0], date | timedelta):
            dates = [x.astimezone(UTC) if getattr(x, "tzinfo", None) else x for x in labels]
            return np.array([(x - dates[0]).total_seconds() for x in dates]), True
        if (numbers := np.asarray(labels)).dtype.kind in "fiu":
            return numbers.astype(np.float64), False
    return np.empty(0), False
