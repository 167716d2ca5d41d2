"""The time axis that an index stands for, and the cycles of its calendar."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from numbers import Number
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fmodel.changepoint._auto._constants import ALIKE, FAR, FEW, NEARLY_ALL
from fmodel.core import Bools, Floats, Ints, ParameterError, dates_of, measure, show
from fmodel.core._support import positive

Period: TypeAlias = float | timedelta | np.timedelta64 | Literal["day", "week", "month", "year"]

DAY, YEAR = 86_400, 365.25
SECONDS = {"day": DAY, "week": 7 * DAY, "month": YEAR * DAY / 12, "year": YEAR * DAY}
_SLACK = 0.15  # of a step: months differ by less, and so do days when the clocks change


class Cycle(NamedTuple):
    """What a season is a function of."""

    name: str
    """Its name in the calendar, or "" if it has none."""
    period: float
    phases: Floats
    """For each position, the cycles since some start."""
    harmonics: int
    """The most sine waves that its steps can show. Months differ in length, and so have none."""
    slots: Sequence[Ints]
    """Each way of numbering the places in a cycle, such as the days from either end of a month."""
    days: Ints | None
    """The day of each position, if the cycle is so long that a whole day is one place in it."""

    def is_(self, other: "Cycle", times: int = 1) -> bool:
        """Whether it is about so many times as long as the other."""
        return abs(self.period / other.period / times - 1) < ALIKE


@dataclass(frozen=True, eq=False)
class Axis:
    times: Floats
    """What a slope or a period is counted in."""
    step: float = 1.0
    """The usual spacing of the times."""
    labels: Floats | None = None
    """The labels as numbers, if they tell the time. Dates are seconds."""
    unit: float = 1.0
    """One unit of time, in those numbers."""
    clock: Floats | None = None
    """The local time in seconds, if the labels are dates."""
    weekdays: Bools | None = None
    """Those that have rows, from Monday, if some have none."""

    @cached_property
    def span(self) -> float:
        return float(self.times[-1] - self.times[0])

    @property
    def working_days(self) -> Bools | None:
        """The weekdays that count as time, if the steps are days and some do not."""
        return self.weekdays if abs(self.unit / DAY - 1) <= _SLACK else None

    def counts(self, labels: Floats, clock: Floats | None) -> Floats:
        """The time from each label to the next. Among working days, a long weekend is one step."""
        counts = np.diff(labels) / self.unit
        if clock is not None and self.working_days is not None:
            dates = (clock // DAY).astype("M8[D]")
            worked = np.busday_count(dates[:-1], dates[1:], self.working_days).clip(min=1)
            return np.where(counts.round() < 7, 1.0, worked)
        whole = np.maximum(counts.round(), 1)
        return whole if np.abs(counts - whole).max() <= _SLACK else counts

    def length(self, seconds: float) -> float:
        """A duration in the axis's time."""
        days = 7 if self.working_days is None else int(self.working_days.sum())
        return seconds * days / 7 / self.unit

    def calendar(self) -> list[Cycle]:
        """The cycles of the local calendar that have two steps or more, the shortest first."""
        names = [name for name in SECONDS if SECONDS[name] >= 2 * self.unit]
        return [] if self.clock is None else list(map(self.cycle, names))

    def cycle(self, period: float | str) -> Cycle:
        """The cycle that has this name in the calendar, or else this length."""
        name = period if isinstance(period, str) else ""
        length = self.length(SECONDS[name]) if name else float(period)
        seconds = SECONDS.get(name, length * self.unit)
        clock = self.times * self.unit if self.clock is None else self.clock
        days = (clock // DAY).astype(np.int64)
        by_day = self.clock is not None and self.unit < DAY / 2 + 1 and seconds > 2 * 7 * DAY
        count = max(round(seconds / (DAY if by_day else self.unit * self.step)), 2)
        phases = (clock - clock[0]) / seconds if name else (self.times - self.times[0]) / length
        slots = [np.rint(phases * count).astype(np.int64) % count]
        if name in ("month", "year"):
            months = (dates := days.astype("M8[D]")).astype("M8[M]")
            day, month = (dates - months).astype(np.int64), months.astype(np.int64)
            week = "1111111" if self.weekdays is None else self.weekdays
            if name == "month":
                left = np.busday_count(dates, (months + 1).astype("M8[D]"), week)
                phases, count, slots = month + day / 31, 0, [day, left]
            elif count <= 12:
                phases, slots = month / 12, [month % 12]
            else:
                slots = [(month % 12 * 31 + day) // round(YEAR / count)]
        return Cycle(name, length, phases, count // 2, slots, days if by_day else None)

    def given(self, period: Period | Iterable[Period], columns: list[Floats]) -> list[Cycle]:
        """A user's ``period=`` for these columns, the shortest first."""
        most = min((np.ptp(self.times[~np.isnan(c)]) for c in columns), default=self.span)
        plain: Any = period[()] if isinstance(period, np.ndarray) else period
        periods = plain if isinstance(plain, Iterable) and not isinstance(plain, str) else [plain]
        cycles = {
            cycle.period: cycle for cycle in (self._given(p, most + self.step) for p in periods)
        }
        return [cycles[length] for length in sorted(cycles)]

    def _given(self, period: Any, most: float) -> Cycle:
        """A length that is the calendar's, in elapsed steps or in rows, follows the calendar."""
        if isinstance(period, str | timedelta | np.timedelta64):
            named = {name: timedelta(seconds=s) for name, s in SECONDS.items()}.get(
                str(period), period
            )
            if self.clock is None or not (span := measure(named)) or span.scale != "duration":
                raise ParameterError(
                    f"the period {show(period)} must be a number; or, if the index has rising "
                    f"dates, a fixed duration or one of {', '.join(map(repr, SECONDS))}"
                )
            length = self.length(span.value / 1e9)
        else:
            length = positive("period", period)
        if not (least := 2 * self.step) <= length <= most:
            raise ParameterError(
                f"a period must be from two steps, {least:g}, to the length of the series, "
                f"{most:g}, but {show(period)} is {length:g}; pass period=() for no season"
            )
        for cycle in self.calendar():
            rows = len(np.unique(cycle.slots[0])) if cycle.name in ("day", "week") else None
            if math.isclose(length, cycle.period, rel_tol=1 / YEAR / 2) or period == rows:
                return cycle._replace(period=length)
        return self.cycle(length)

    def describe(self, name: str, period: float) -> str:
        """A period in words, with its unit if the labels are dates."""
        units = {"second": 1, "minute": 60, "hour": 3600, **SECONDS}
        unit = next((u for u in reversed(units) if units[u] <= self.unit * (1 + ALIKE)), "second")
        size, working = self.unit / units[unit], "working " * (self.working_days is not None)
        steps = f"{working}{unit}s" if abs(size - 1) < ALIKE else f"steps of {size:.3g} {unit}s"
        length = f"{period:.5g}" if self.clock is None else f"{period:.5g} {steps}"
        return f"a {name} ({length})" if name else length


def axis_of(index: Any) -> Axis:
    """The positions, unless the labels are rising numbers or dates that are unevenly spaced.

    Such numbers are the times themselves. Such dates count their usual step, from the first. A few
    labels may be missing, fail to rise, or be dates far from all the rest. Their items go between
    their neighbours.
    """
    positions = np.arange(len(index), dtype=np.float64)
    labels, clock, _ = numbers_of(positions if (own := one_series(index)) is None else own)
    good = np.isfinite(labels)
    if clock is not None and good.sum() > FEW:
        edge = math.ceil(good.sum() * (1 - NEARLY_ALL) / 2)
        low, high = np.sort(labels[good])[[edge, -1 - edge]]
        good &= (labels >= low - FAR * (high - low)) & (labels <= high + FAR * (high - low))
    finite = np.where(good, labels, -np.inf)
    rising = np.flatnonzero(finite > np.maximum.accumulate(np.append(-np.inf, finite[:-1])))
    if len(rising) < max(int(NEARLY_ALL * len(index)), 2):
        return Axis(positions)
    unit = float(np.quantile(np.diff(labels[rising]), 0.5, method="lower"))

    def filled(known: Floats, step: float) -> Floats:
        beyond = positions - positions.clip(rising[0], rising[-1])
        return np.asarray(np.interp(positions, rising, known) + beyond * step)

    axis = Axis(positions, 1.0, numbers := filled(labels[rising], unit), unit)
    if clock is None:
        even = (axis.counts(labels[rising], None) == np.diff(rising)).all()
        return axis if even else Axis(numbers, unit, numbers)
    months = max(round(unit / SECONDS["month"]), 1) * SECONDS["month"]
    unit = months if abs(unit - months) < 2 * DAY else unit
    seen = np.bincount((np.unique(clock[rising] // DAY).astype(np.int64) + 3) % 7, minlength=7)
    usual = (seen * FEW > seen.max()) | (seen.max() < 2) | (unit > (1 + _SLACK) * DAY)
    weekdays = None if usual.all() else usual
    axis = replace(axis, unit=unit, clock=filled(clock[rising], unit), weekdays=weekdays)
    if ((counts := axis.counts(labels[rising], clock[rising])) == 1).all():
        return axis
    return replace(axis, times=filled(np.append(0, counts).cumsum(), 1))


def one_series(index: Any) -> Any:
    """The labels, or the one level of a MultiIndex that varies. None if it holds many series.

    Years with their months, or other numbers, are one series.
    """
    if getattr(index, "nlevels", 1) == 1:
        return index
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    first, *others = [level for level in levels if level.nunique() > 1] or levels[:1]
    if not others:
        return first
    numbers = all(level.dtype.kind in "iu" for level in (first, *others))
    return range(len(index)) if numbers and 1000 < first.min() <= first.max() < 3000 else None


def numbers_of(labels: Any) -> tuple[Floats, Floats | None, bool]:
    """The labels as numbers or NaN, the local clock if they are dates, and if they have a zone."""
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop, labels.step, dtype=np.float64), None, False
    if (dates := dates_of(labels)) is not None:
        utc, local = (np.array(dates[1:]) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return utc, local, dates.scale == "instant"
    with suppress(TypeError, ValueError, OverflowError):  # labels of mixed kinds
        if isinstance(next(iter(labels)), Number):
            return np.asarray(labels, dtype=np.float64), None, False
    return np.full(len(labels), np.nan), None, False
