"""The one conversion of dates and durations to numbers, and the times of a stream's items."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Iterator, Sized
from decimal import Decimal
from itertools import chain, count, islice
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fmodel.core._batches import as_items, each, encoded, is_gap, is_series, wall_clock
from fmodel.core._binding import require_aligned
from fmodel.core._errors import DataError, ParameterError, show
from fmodel.core._types import Batch, X

Time: TypeAlias = float | np.number | dt.date | dt.timedelta | np.datetime64 | np.timedelta64
Span: TypeAlias = float | dt.timedelta | np.timedelta64
Measure: TypeAlias = Literal["number", "date", "instant", "duration", "time"]
"""An instant has a time zone and a date has none. A time is a time of day."""
Ticks = TypeVar("Ticks", float, NDArray[Any])

_EPOCH = dt.datetime(1970, 1, 1)
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d[.,]\d{6}(\d{1,3}))?.*)?")
_ISO_MONTH = re.compile(r"\d{4}-\d\d")
_END = object()


class Place(NamedTuple):
    """Where a value lies on its scale. Times are whole nanoseconds, and instants are in UTC."""

    scale: Measure
    value: int | float
    offset: int = 0
    """How far an instant's own clock is ahead of UTC."""


def measure(x: Any) -> Place | None:
    """A value's place on its scale. The only text that has one is an ISO 8601 date.

    >>> measure("1970-01-01T01:00:00.000000007+01")[:2], measure(2.5).scale, measure("soon")
    (('instant', 7), 'number', None)
    """
    match x:
        case float():
            return Place("number", float(x))
        case int() | np.bool_():
            return Place("number", int(x))
        case str():
            return _of_text(x)
        case _ if is_gap(x):
            return None
        case np.datetime64() | np.timedelta64():
            if (found := in_fixed_unit(np.asarray(x))) is None:
                return None
            return Place("date" if x.dtype.kind == "M" else "duration", int(found[0]) * found[1])
        case dt.datetime():
            clock = _nanoseconds(dt.datetime.combine(x.date(), x.time()) - _EPOCH)
            clock += getattr(x, "nanosecond", 0)
            if (offset := x.utcoffset()) is None:
                return Place("date", clock)
            return Place("instant", clock - _nanoseconds(offset), _nanoseconds(offset))
        case dt.date():
            return Place("date", _nanoseconds(x - _EPOCH.date()))
        case dt.timedelta():
            return Place("duration", _nanoseconds(x))
        case dt.time():
            return Place("time", _nanoseconds(dt.datetime.combine(_EPOCH, x, None) - _EPOCH))
        case Real() | Decimal():
            whole = isinstance(x, Integral) or 2**53 < abs(float(x)) < math.inf
            return Place("number", int(x) if whole else float(x))  # type: ignore[arg-type]
    return measure(x.start_time) if type(x).__name__ == "Period" else None


def _nanoseconds(span: dt.timedelta) -> int:
    microseconds = (span.days * 86_400 + span.seconds) * 10**6 + span.microseconds
    return microseconds * 1000 + int(getattr(span, "nanoseconds", 0))


def _of_text(text: str) -> Place | None:
    if not (iso := _ISO_DATE.fullmatch(text)):
        return None
    try:
        found = measure(dt.datetime.fromisoformat(text))
    except ValueError:
        return None
    return found and found._replace(value=found.value + int((iso[1] or "").ljust(3, "0")))


def in_fixed_unit(times: NDArray[Any]) -> tuple[NDArray[np.int64], int] | None:
    """NumPy's times as whole numbers, and the nanoseconds in one. Months have no fixed length."""
    unit, kind = np.datetime_data(times.dtype)[0], times.dtype.kind
    if kind == "m" and unit in ("Y", "M", "generic"):
        return None
    unit = unit if unit in _NANOSECONDS else "ns" if unit in ("ps", "fs", "as") else "s"
    return times.astype(f"{kind}8[{unit}]").view(np.int64), _NANOSECONDS[unit]


class Dates(NamedTuple):
    """Dates as ``datetime64[us]``, with NaT for a missing one. Durations count from 1970."""

    scale: Measure
    utc: NDArray[np.datetime64]
    """The instants, for the order of the dates and the time between them."""
    local: NDArray[np.datetime64]
    """What the local clock showed, for the calendar. Without a time zone, this equals ``utc``."""


def dates_of(labels: Any) -> Dates | None:
    """The dates in any index, Series, array or list; or None if it holds anything else.

    They may be dates, datetimes, durations, ISO 8601 text, or periods, which give their starts.

    >>> found = dates_of(["2023-10-29T02:30+02:00", "2023-10-29T02:30+01:00", None])
    >>> found.utc.astype("M8[m]").astype(str).tolist(), str(found.local[1])
    (['2023-10-29T00:30', '2023-10-29T01:30', 'NaT'], '2023-10-29T02:30:00.000000')
    """
    if str(getattr(labels, "dtype", "")).startswith("period"):
        labels = getattr(labels, "array", labels).to_timestamp()
    if is_series(labels) and (column := encoded(labels)).zoned:
        return Dates("instant", column.values.astype("M8[us]"), wall_clock(labels).astype("M8[us]"))
    items = as_items(labels)
    if not isinstance(items, np.ndarray) or items.dtype.kind in "OUT":
        return _dates_of_each(each(items))
    if items.ndim != 1 or items.dtype.kind not in "mM":
        return None
    clock = items.astype(f"{items.dtype.kind}8[us]").view("M8[us]")
    return Dates("date" if items.dtype.kind == "M" else "duration", clock, clock)


def _dates_of_each(labels: Iterable[object]) -> Dates | None:
    missing = np.iinfo(np.int64).min  # which is NaT
    scales: set[Measure] = set()
    pairs = []
    for x in labels:
        place = measure(f"{x}-01" if isinstance(x, str) and _ISO_MONTH.fullmatch(x) else x)
        if is_gap(x):
            pairs.append((missing, missing))
        elif place and place.scale in ("date", "instant", "duration"):
            scales.add(place.scale)
            pairs.append((int(place.value) // 1000, int(place.value + place.offset) // 1000))
        else:
            return None
    if len(scales) != 1:
        return None
    return Dates(scales.pop(), *np.array(pairs, np.int64).view("M8[us]").T)


def _time(x: object) -> Place | None:
    """The place of anything that can be the time of an item, or a span of time."""
    place = None if type(x) in (bool, np.bool_) else measure(x)
    return place if place and place.scale != "time" and place.value - place.value == 0 else None


def _exact(times: Any) -> Any:
    """The times with no nanosecond lost, and with narrow floats as the decimals that they show."""
    own = encoded(times).decoded() if is_series(times) else times
    narrow = isinstance(own, np.ndarray) and own.dtype in (np.float32, np.float16)
    return own.astype(str).astype(np.float64) if narrow else own


def timed(
    data: object, items: Iterator[X], times: Iterable[Time] | None, name: str, span: Span
) -> tuple[Iterator[tuple[float, X]], float]:
    """The data's items with their times, and the span in the same units. By default they count."""
    require_aligned(data=data, times=times)
    length = _time(span)
    if length is None or length.scale not in ("number", "duration") or length.value <= 0:
        raise ParameterError(
            f"{name} must be a number or a timedelta, and above 0, not {show(span)}"
        )
    if times is None and length.scale == "duration":
        raise ParameterError(f"{name} is a span of time, so the items need times=")
    if times is None:
        return zip(count(), items), length.value
    if isinstance(data, Sized) and isinstance(times, Sized) and len(data) != len(times):
        raise DataError(
            f"there are {len(times):,} times for {len(data):,} items; give one time for each item"
        )
    return _checked(items, each(_exact(times)), name, length.scale == "number"), length.value


def _checked(
    items: Iterator[X], times: Iterator[Time], name: str, numeric: bool
) -> Iterator[tuple[float, X]]:
    latest: Place | None = None
    for index, x in enumerate(items):
        if (time := next(times, _END)) is _END:
            raise DataError(f"the times end before the item at index {index}; give one for each")
        if (now := _time(time)) is None:
            raise DataError(
                f"the time at index {index} is {show(time)}; each must be a finite number or a "
                "date, so parse text first, and drop the items that have no time"
            )
        if latest is None and numeric != (now.scale == "number"):
            wanted = "a timedelta" if numeric else "a number in the same units"
            raise ParameterError(f"the times are like {show(time)}, so {name} must be {wanted}")
        if latest is not None and now.scale != latest.scale:
            raise DataError(
                f"the time at index {index} is a {_noun(now)}, but the one before it is a "
                f"{_noun(latest)}; convert them to one kind"
            )
        if latest is not None and now.value < latest.value:
            raise DataError(
                f"the times go backwards at index {index}, to {show(time)}; sort the items by time"
            )
        latest = now
        yield now.value, x


def _noun(place: Place) -> str:
    return "date with a time zone" if place.scale == "instant" else place.scale


def timeline(times: Batch[Time], size: int, name: str, span: Span) -> tuple[NDArray[Any], float]:
    """``timed`` for all the times of so many items at once."""
    items = as_items(_exact(times))
    stream, length = timed(range(size), iter(range(size)), items, name, span)
    first = list(islice(stream, 1))  # so that the kind of time is held against that of the span
    if first and isinstance(items, np.ndarray) and (ticks := _ticks(items, length)) is not None:
        return ticks, length
    listed = [now for now, _ in chain(first, stream)]
    return np.array(listed, np.float64 if float in set(map(type, listed)) else object), length


def _ticks(times: NDArray[Any], span: float) -> NDArray[Any] | None:
    """Floats as they are, and other times since the first. None if they need a closer look."""
    kind = times.dtype.kind
    if not (kind in "ifmM" and np.isfinite(times).all() and (times[1:] >= times[:-1]).all()):
        return None
    if kind == "f":
        return times
    whole, unit = (kind != "i" and in_fixed_unit(times)) or (times, 1)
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
