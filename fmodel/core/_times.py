"""The times of a stream's items, and spans of time, as numbers that subtract exactly."""

import datetime as dt
import math
from collections.abc import Iterable, Iterator, Sized
from itertools import count
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fmodel.core._batches import as_items, each, encoded, is_gap, is_series
from fmodel.core._errors import DataError, ParameterError, show
from fmodel.core._types import Batch, X

Time: TypeAlias = float | np.number | dt.date | dt.timedelta | np.datetime64 | np.timedelta64
Span: TypeAlias = float | dt.timedelta | np.timedelta64
_Kind: TypeAlias = Literal["number", "date", "date with a time zone", "duration"]

_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_END = object()
Ticks = TypeVar("Ticks", float, NDArray[Any])


def _measured(x: object) -> tuple[_Kind, float] | None:
    """What kind of time this is, and its value. Dates and durations are whole nanoseconds."""
    if isinstance(x, float | int):
        return ("number", x) if x - x == 0 and not isinstance(x, bool) else None
    if is_gap(x):
        return None
    if isinstance(x, np.datetime64 | np.timedelta64):
        unit, kind = np.datetime_data(x.dtype)[0], x.dtype.kind
        if kind == "m" and unit in ("Y", "M", "generic"):  # they have no fixed length
            return None
        unit = unit if unit in _NANOSECONDS else "s"
        ticks = int(x.astype(f"{kind}8[{unit}]").astype(np.int64))
        return "date" if kind == "M" else "duration", ticks * _NANOSECONDS[unit]
    if isinstance(x, dt.datetime):
        offset, wall = x.utcoffset(), dt.datetime.combine(x.date(), x.time()) - _EPOCH
        ticks = (wall - (offset or dt.timedelta())) // _MICROSECOND * 1000
        return "date" if offset is None else "date with a time zone", ticks + getattr(
            x, "nanosecond", 0
        )
    if isinstance(x, dt.date):
        return "date", (x - _EPOCH.date()) // _MICROSECOND * 1000
    if isinstance(x, dt.timedelta):
        return "duration", x // _MICROSECOND * 1000 + getattr(x, "nanoseconds", 0)
    if isinstance(x, Real) and math.isfinite(x):
        return "number", int(x) if isinstance(x, Integral) else float(x)
    return None


def timed(
    data: object, items: Iterator[X], times: Iterable[Time] | None, name: str, span: Span
) -> tuple[Iterator[tuple[float, X]], float]:
    """The data's items with their times, and the span in the same units. By default they count."""
    measure = _measured(span)
    if measure is None or measure[0] not in ("number", "duration") or measure[1] <= 0:
        raise ParameterError(
            f"{name} must be a number or a timedelta, and above 0, not {show(span)}"
        )
    if times is None and measure[0] == "duration":
        raise ParameterError(f"{name} is a span of time, so the items need times=")
    if times is None:
        return zip(count(), items), measure[1]
    if isinstance(data, Sized) and isinstance(times, Sized) and len(data) != len(times):
        raise DataError(
            f"there are {len(times):,} times for {len(data):,} items; give one time for each item"
        )
    return _checked(items, each(times), name, measure[0] == "number"), measure[1]


def _checked(
    items: Iterator[X], times: Iterator[Time], name: str, numeric: bool
) -> Iterator[tuple[float, X]]:
    latest: tuple[_Kind, float] | None = None
    for index, x in enumerate(items):
        if (time := next(times, _END)) is _END:
            raise DataError(f"the times end before the item at index {index}; give one for each")
        if (now := _measured(time)) is None:
            raise DataError(
                f"the time at index {index} is {show(time)}; each must be a finite number or a "
                "date, so parse text first, and drop the items that have no time"
            )
        if latest is None and numeric != (now[0] == "number"):
            wanted = "a timedelta" if numeric else "a number in the same units"
            raise ParameterError(f"the times are like {show(time)}, so {name} must be {wanted}")
        if latest is not None and now[0] != latest[0]:
            raise DataError(
                f"the time at index {index} is a {now[0]}, but the one before it is a "
                f"{latest[0]}; convert them to one kind"
            )
        if latest is not None and now[1] < latest[1]:
            raise DataError(
                f"the times go backwards at index {index}, to {show(time)}; sort the items by time"
            )
        latest = now
        yield now[1], x


def timeline(times: Batch[Time], size: int, name: str, span: Span) -> tuple[NDArray[Any], float]:
    """``timed`` for all the times of so many items at once."""
    items = as_items(encoded(times).decoded() if is_series(times) else times)
    stream, length = timed(range(size), iter(range(size)), items, name, span)
    if size and isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind in "ifmM":
        next(stream)  # so that the kind of time is held against that of the span
        if (ticks := _ticks(items, length)) is not None:
            return ticks, length
        stream, _ = timed(range(size), iter(range(size)), items, name, span)
    listed = [now for now, _ in stream]
    return np.array(listed, np.float64 if float in set(map(type, listed)) else object), length


def _ticks(times: NDArray[Any], span: float) -> NDArray[Any] | None:
    """Floats as they are, and other times since the first. None if they need a closer look."""
    if not (np.isfinite(times).all() and (times[1:] >= times[:-1]).all()):
        return None
    if times.dtype.kind == "f":
        return times
    unit = 1
    if times.dtype.kind in "mM":
        name = name if (name := np.datetime_data(times.dtype)[0]) in _NANOSECONDS else "s"
        times, unit = times.astype(f"{times.dtype.kind}8[{name}]"), _NANOSECONDS[name]
    whole = times.view(np.int64)
    fits = (int(whole[-1]) - int(whole[0])) * unit + span < 2**63
    return np.asarray((whole - whole[0]) * unit) if fits else None


def horizon(now: Ticks, window: float) -> Ticks:
    """The latest time that has left a window which ends now.

    Times in floating point may be off by their rounding, so that 0.7 - 0.4 counts as 0.3.
    """
    if isinstance(now, np.ndarray):
        exact = now.dtype.kind != "f"
    else:  # a small whole number may follow one that is not whole
        exact = isinstance(now, int) and (isinstance(window, int) or abs(now) > 2**40)
    slack = 0 if exact else np.minimum(2.0**-51 * (abs(now) + window), window / 2)
    edge: Ticks = now - (math.ceil(window) if exact else window) + slack
    return edge
