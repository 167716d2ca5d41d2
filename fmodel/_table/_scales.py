"""The scales on which cells are ordered: how a cell is placed on one, and how a place is shown."""

import datetime as dt
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

Scale: TypeAlias = Literal["number", "date", "instant", "duration", "time", "ordinal"]
"""An instant has a time zone and a date has none, a time is a time of day, and an ordinal is a
category whose order was declared."""

SCALES: tuple[Scale, ...] = get_args(Scale)

Unit: TypeAlias = Literal["us", "ns"]
"""What dates and times are counted in. Nanoseconds are used only for a column that needs them."""

NANOSECONDS: Mapping[Unit, int] = {"us": 1000, "ns": 1}
EXACT = 2**53
"""A double holds every whole number up to this one."""

_EPOCH = dt.datetime(1970, 1, 1)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d[.,]\d{6}(\d{1,3}))?.*)?")


def measure(x: Any) -> tuple[Scale, int | float] | None:
    """A cell's scale and its place on it, in nanoseconds for a time.

    The only text that has a scale is an ISO 8601 date.

    >>> measure("1970-01-01T01:00:00.000000007+01"), measure(2.5), measure("soon")
    (('instant', 7), ('number', 2.5), None)
    """
    match x:
        case float():
            return "number", float(x)
        case str():
            return _of_text(x)
        case np.datetime64() | np.timedelta64():
            whole = x.astype(f"{x.dtype.kind}8[us]")
            rest = int((x - whole) // np.timedelta64(1, "ns")) if is_finer(x.dtype) else 0
            scale: Scale = "date" if x.dtype.kind == "M" else "duration"
            return scale, int(whole.astype(np.int64)) * 1000 + rest
        case Integral() | np.bool_():
            return "number", int(x)
        case Real() | Decimal():
            value = float(x)
            return "number", int(x) if EXACT < abs(value) < np.inf else value  # type: ignore[arg-type]
        case dt.datetime():
            offset = x.utcoffset()
            since = dt.datetime.combine(x.date(), x.time()) - _EPOCH - (offset or dt.timedelta())
            place = _nanoseconds(since) + getattr(x, "nanosecond", 0)
            return ("date" if offset is None else "instant"), place
        case dt.date():
            return "date", _nanoseconds(x - _EPOCH.date())
        case dt.timedelta():
            return "duration", _nanoseconds(x) + getattr(x, "nanoseconds", 0)
        case dt.time():
            return "time", _nanoseconds(dt.datetime.combine(_EPOCH, x, tzinfo=None) - _EPOCH)
    return measure(x.start_time) if type(x).__name__ == "Period" else None


def is_finer(dtype: np.dtype[Any]) -> bool:
    """Whether NumPy counts these times in a unit below the microsecond."""
    return np.datetime_data(dtype)[0] in ("ns", "ps", "fs", "as")


def _nanoseconds(span: dt.timedelta) -> int:
    return ((span.days * 86_400 + span.seconds) * 10**6 + span.microseconds) * 1000


def _of_text(text: str) -> tuple[Scale, int | float] | None:
    if not (iso := _ISO_DATE.fullmatch(text)):
        return None
    try:
        found = measure(dt.datetime.fromisoformat(text))
    except ValueError:
        return None
    return found and (found[0], found[1] + int((iso[1] or "").ljust(3, "0")))


def show_time(nanoseconds: int, scale: Scale) -> str:
    """A date, a time or a duration, with no more digits than it has.

    >>> show_time(86_400 * 10**9, "date"), show_time(-1500, "duration")
    ('1970-01-02', '-0:00:00.0000015')
    """
    dated = scale in ("date", "instant")
    seconds, rest = divmod(nanoseconds if dated else abs(nanoseconds), 10**9)
    fraction = f".{rest:09d}".rstrip("0").removesuffix(".")
    if dated:
        text = (str(np.datetime64(seconds, "s")).replace("T", " ") + fraction).removesuffix(
            " 00:00:00"
        )
        return f"{text} UTC" if scale == "instant" else text
    span = str(dt.timedelta(seconds=seconds))
    if scale == "time":
        return span.zfill(8) + fraction
    return ("-" if nanoseconds < 0 else "") + (span + fraction).removesuffix(", 0:00:00")
