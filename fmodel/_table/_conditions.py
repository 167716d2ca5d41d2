"""Conditions on one column. Each says whether a missing value meets it, so ``~`` is exact."""

import datetime as dt
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._table._columns import NANOSECONDS, SCALES, Column, Level, Scale, Unit, check_levels
from fmodel.core import Bools, DataError, show

_LISTED = 12  # the most values that a condition prints
_SECOND = 10**9
_DAY = 86_400 * _SECOND
_CLOCK = (_DAY, *(s * _SECOND for s in (3600, 900, 60, 1)), *(10**k for k in range(8, -1, -1)))


@dataclass(frozen=True)
class Threshold:
    """``column >= value``, or ``column < value`` if not ``above``.

    A date or a time is a count of ``unit``, microseconds or nanoseconds. For an ordered
    categorical, ``value`` is a position in ``levels``, and an unseen category goes as a missing
    value does.

    >>> print(Threshold("age", 50), "|", ~Threshold("age", 50))
    age >= 50 | age < 50 or missing
    """

    column: str
    value: int | float
    above: bool = True
    or_missing: bool = False
    scale: Scale = "number"
    unit: Unit = "us"
    levels: tuple[Level, ...] = ()

    def __post_init__(self) -> None:
        _check(self.column, (self.value,), self.above, self.or_missing)
        if self.scale not in SCALES:
            raise DataError(f"a threshold's scale is one of {SCALES}, not {show(self.scale)}")
        if self.unit not in tuple(NANOSECONDS):
            raise DataError(f"a threshold's unit is 'us' or 'ns', not {show(self.unit)}")
        if self.levels != ():
            check_levels(self.column, self.levels)
        if isinstance(self.value, str | bool) or not self._is_on_its_scale():
            raise DataError(f"{show(self.value)} cannot be a threshold on the scale {self.scale!r}")

    def _is_on_its_scale(self) -> bool:
        if self.scale == "number" or type(self.value) is not int:
            return self.scale == "number"
        if self.scale == "ordinal":
            return 0 < self.value < len(self.levels)
        return abs(self.value) * NANOSECONDS[self.unit] < 2**63 * 1000

    def holds(self, column: Column) -> Bools:
        if self.scale == "ordinal":
            return self._as_set().holds(column)
        bound = self.value
        if column.unit != self.unit:
            bound = -(-bound * NANOSECONDS[self.unit] // NANOSECONDS[column.unit])  # rounded up
        sides: Bools = _at_least(column.values, bound) == self.above
        return sides | column.missing if self.or_missing else sides & ~column.missing

    def _as_set(self) -> "OneOf":
        """A threshold on an ordinal, as the categories that meet it or those that do not."""
        at = int(self.value)
        named = self.levels[at:] if self.above != self.or_missing else self.levels[:at]
        return OneOf(self.column, named, negated=self.or_missing, or_missing=self.or_missing)

    def __invert__(self) -> "Threshold":
        return replace(self, above=not self.above, or_missing=not self.or_missing)

    def __str__(self) -> str:
        if self.scale == "number":
            bound = repr(self.value)
        elif self.scale == "ordinal":
            bound = show_level(self.levels[int(self.value)])
        else:
            bound = show_time(int(self.value) * NANOSECONDS[self.unit], self.scale)
        return _sentence(self.column, f"{'>=' if self.above else '<'} {bound}", self.or_missing)


@dataclass(frozen=True)
class OneOf:
    """The cell is one of these values, or if ``negated`` any other, unseen ones included.

    >>> print(OneOf("town", ("Lille", "Le Mans")), "|", ~OneOf("town", ("Lille",), or_missing=True))
    town in {Lille, 'Le Mans'} | town != Lille
    """

    column: str
    values: tuple[Level, ...]
    negated: bool = False
    or_missing: bool = False

    def __post_init__(self) -> None:
        _check(self.column, self.values, self.negated, self.or_missing)
        if not self.values:
            raise DataError(f"a condition on column {show(self.column)} needs at least one value")

    def holds(self, column: Column) -> Bools:
        wanted = set(self.values)
        by_level = [*((x in wanted) != self.negated for x in column.levels), self.or_missing]
        found: Bools = np.array(by_level)[column.values]
        return found

    def __invert__(self) -> "OneOf":
        return replace(self, negated=not self.negated, or_missing=not self.or_missing)

    def __str__(self) -> str:
        shown = self.values if len(self.values) <= _LISTED else self.values[: _LISTED // 2]
        more = len(self.values) - len(shown)
        listed = ", ".join(map(show_level, shown)) + (f", ... {more:,} more" if more else "")
        if len(self.values) > 1:
            test = f"{'not in' if self.negated else 'in'} {{{listed}}}"
        else:
            test = f"{'!=' if self.negated else '='} {listed}"
        return _sentence(self.column, test, self.or_missing)


@dataclass(frozen=True)
class IsMissing:
    """The cell is missing, or if ``negated`` it is not.

    >>> print(IsMissing("phone"), "|", ~IsMissing("phone"))
    phone is missing | phone is not missing
    """

    column: str
    negated: bool = False

    def __post_init__(self) -> None:
        _check(self.column, (), self.negated)

    def holds(self, column: Column) -> Bools:
        return ~column.missing if self.negated else column.missing

    def __invert__(self) -> "IsMissing":
        return replace(self, negated=not self.negated)

    def __str__(self) -> str:
        return _sentence(self.column, "is not missing" if self.negated else "is missing", False)


Condition: TypeAlias = Threshold | OneOf | IsMissing


def _check(column: str, values: object, *flags: object) -> None:
    check_levels(column, values)
    if odd := [flag for flag in flags if not isinstance(flag, bool)]:
        raise DataError(f"a condition on {show(column)} needs True or False, not {show(odd[0])}")


def _at_least(values: NDArray[Any], bound: int | float) -> Bools:
    """``values >= bound`` exactly, where NumPy would round an integer to a double."""
    if values.dtype.kind == "i" and isinstance(bound, float) and math.isfinite(bound):
        bound = math.ceil(bound)
    elif values.dtype.kind == "f" and isinstance(bound, int):
        nearest = float(max(-sys.float_info.max, min(bound, sys.float_info.max)))
        bound = nearest if nearest >= bound else math.nextafter(nearest, math.inf)
    return np.asarray(values >= bound, dtype=np.bool_)


def _sentence(column: str, test: str, or_missing: bool) -> str:
    name = column if column.isprintable() and column == column.strip() != "" else repr(column)
    return f"{name} {test}{' or missing' if or_missing else ''}"


def show_level(level: Level) -> str:
    """A category as it stands in the table, in quotes unless it is one plain word."""
    plain = isinstance(level, str) and re.fullmatch(r"[\w.+/-]+", level)
    return str(level) if plain and level not in ("missing", "and", "or") else repr(level)


def show_time(nanoseconds: int, scale: Scale) -> str:
    """A date, a time or a duration, with no more digits than it has.

    >>> show_time(86_400 * 10**9, "date"), show_time(-1500, "duration")
    ('1970-01-02', '-0:00:00.0000015')
    """
    dated = scale in ("date", "instant")
    seconds, rest = divmod(nanoseconds if dated else abs(nanoseconds), 10**9)
    fraction = f".{rest:09d}".rstrip("0").removesuffix(".")
    if dated:
        moment = str(np.datetime64(seconds, "s")).replace("T", " ")
        text = (moment + fraction).removesuffix(" 00:00:00")
        return f"{text} UTC" if scale == "instant" else text
    span = str(dt.timedelta(seconds=seconds))
    if scale == "time":
        return span.zfill(8) + fraction
    return ("-" if nanoseconds < 0 else "") + (span + fraction).removesuffix(", 0:00:00")


def threshold_between(
    column: Column, low: Any, high: Any, *, above: bool = True, or_missing: bool = False
) -> Threshold:
    """The threshold of fewest digits that parts two of the column's values, ``low < high``."""
    scale = SCALES[SCALES.index(column.kind)]
    low, high = (x.item() if isinstance(x, np.generic) else x for x in (low, high))
    if scale == "number":
        value = short_number(low, high)
    elif scale == "ordinal":
        value = (low + high + 1) // 2
    else:
        tick = NANOSECONDS[column.unit]
        value = _short_time(low * tick, high * tick, scale) // tick
    flags = bool(above), bool(or_missing)
    return Threshold(column.name, value, *flags, scale, column.unit, column.levels)


def short_number(low: int | float, high: int | float, *, anywhere: bool = False) -> int | float:
    """A short decimal t with ``low < t <= high``, in the middle half of that span or ``anywhere``.

    Whole numbers are parted by a whole number.

    >>> short_number(49, 50), short_number(0.31416, 0.32871), short_number(5013, 7298)
    (50, 0.32, 6000)
    """
    if high == math.inf:
        return high
    if low == -math.inf:
        return math.floor(high) if abs(high) < 10**16 else high
    (a, p), (b, q) = low.as_integer_ratio(), high.as_integer_ratio()
    unit = max(p, q)  # both are powers of two, so the ends are a / unit and b / unit
    a, b = a * (unit // p), b * (unit // q)
    if unit == 1 == b - a:
        return b
    power = math.ceil(math.log10(b - a) - math.log10(unit)) + 1  # a step wider than the span
    while True:
        up, down = 10 ** max(power, 0), 10 ** max(-power, 0)
        short = _nearest((a + b) * down, 2 * unit * up) * up  # the candidate is short / down
        if abs(2 * unit * short - (a + b) * down) * (1 if anywhere else 2) <= (b - a) * down:
            break
        power -= 1
    exact = isinstance(low, int) or isinstance(high, int) or abs(short) <= 2**53 * down
    value = short // down if short % down == 0 and exact else short / down
    return value if low < value <= high else high


def _nearest(numerator: int, denominator: int) -> int:
    return (2 * numerator + denominator) // (2 * denominator)


def _short_time(low: int, high: int, scale: Scale) -> int:
    """The roundest moment after ``low`` and not after ``high``: a new year, a month, a day..."""

    def candidates() -> Iterator[int]:
        for unit in ("Y", "M") if scale in ("date", "instant") else ():
            start = np.datetime64((low + high) // (2 * _SECOND), "s").astype(f"M8[{unit}]")
            seconds = (start + np.arange(2)).astype("M8[s]").astype(np.int64).tolist()
            ticks = (s * _SECOND for s in seconds)
            yield from sorted(ticks, key=lambda tick: abs(2 * tick - low - high))
        yield from (_nearest(low + high, 2 * step) * step for step in _CLOCK)

    return next(tick for tick in candidates() if low < tick <= high)
