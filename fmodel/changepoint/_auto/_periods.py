"""The cycles that a column seems to have. The calendar and a periodogram propose them."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fmodel.changepoint._auto._constants import (
    ALIKE,
    BLOCK,
    CAUTION,
    DWARFED,
    FEW,
    HARMONICS,
    LEAST_CYCLES,
    LONG,
    VISIBLE,
)
from fmodel.changepoint._auto._lines import TINY
from fmodel.changepoint._auto._noise import Column
from fmodel.changepoint._auto._seasons import (
    Sample,
    Season,
    large,
    rough_reading,
    trial_season,
    waves,
)
from fmodel.changepoint._auto._time import YEAR, Axis, Cycle

_USUAL = (7, 12, YEAR / 7, 168, YEAR)  # the calendar's periods, for a series that has no dates


def cycles_of(axis: Axis, column: Column) -> list[Cycle]:
    """Each is the best in what the others leave; of two that fit as well, the shorter.

    A further season must matter, since real ones interact and leave faint ones behind. A day is
    found before its week. Any other harmonic gives way to its cycle.
    """
    found, calendar, n = list[Cycle](), axis.calendar(), int(column.used.sum())
    usual = [c.period for c in calendar] or [p * axis.step for p in _USUAL]
    span = np.ptp(axis.times[column.used])

    def standing(cycles: Iterable[Cycle]) -> Iterator[tuple[Cycle, Season]]:
        for cycle in cycles:
            if cycle.period * LEAST_CYCLES < span and not any(cycle.is_(c) for c in found):
                season = trial_season(axis, column, rough_reading(column, cycle), cycle)
                size = min(n, LONG) if cycle.days is None else len(np.unique(cycle.days))
                if season.gain > max(math.log(n) / 2 + CAUTION, bool(found) * VISIBLE * size):
                    yield cycle, season

    while len(found) < FEW:
        # The calendar stands for its own periods, but for the sun's day, which has no summer time.
        own = {c.period for c in calendar if c.name != "day"}
        proposed = [axis.cycle(p) for p in _periods(axis, column, found, usual) if p not in own]
        unseen = map(axis.cycle, [] if calendar or n > LONG else usual)  # few cycles make no peak
        if not (pairs := [*standing([*calendar, *proposed])] or [*standing(unseen)]):
            break
        best = max(
            pairs, key=lambda p: p[1].gain - math.log(p[0].period) + CAUTION * bool(p[0].name)
        )
        cycle, season = next((pair for pair in pairs if is_week(axis, best[0], pair[0])), best)
        column = column.less(column.season + season.values)
        found = [c for c in found if c.name or not any(cycle.is_(c, k) for k in range(2, 7))]
        found.append(cycle)
    return found


def is_week(axis: Axis, week: Cycle, day: Cycle) -> bool:
    """Whether one is seven of the other, and that is a day or has a day's hours or more."""
    return week.is_(day, 7) and (day.name == "day" or day.period >= 24 * axis.step)


def _periods(axis: Axis, column: Column, known: Sequence[Cycle], usual: list[float]) -> list[float]:
    """The periodogram's peak, the day that it would be a week of, and any multiple of a known
    period of which it is a harmonic."""
    if not (peak := _peak(axis, column, known)):
        return []
    period = _tuned(axis, column, peak, usual)
    days = [day * axis.step] if (day := round(period / axis.step / 7)) >= 24 else []

    def fits(whole: float) -> bool:
        return abs(round(whole / period) / whole - 1 / period) * axis.span < 1

    parts = (c.period for c in known if not c.name and not fits(c.period))
    return [period, *days, *filter(fits, (k * part for part in parts for k in range(2, 8)))]


def _tuned(axis: Axis, column: Column, peak: float, usual: list[float]) -> float:
    """The best period that drifts from this one by a quarter of a cycle at most; or a usual or a
    whole one that is about as good, since a real season drifts by more than its error shows."""
    from scipy.optimize import minimize_scalar

    cycle = axis.cycle(peak)
    sample = Sample.of(axis, column, rough_reading(column, cycle), cycle.days).thinned()
    multiples, n = sample.harmonics(cycle), len(sample.at)

    def cost(drift: float) -> float:
        rows = waves(sample.times * (1 / peak + drift / axis.span), multiples)
        return sample.noise(sample.regression(rows)[0] @ rows).cost

    if not multiples:
        return peak
    best = minimize_scalar(cost, bounds=(-1 / 4, 1 / 4), options={"xatol": 1e-6})
    period = max(1 / (1 / peak + float(best.x) / axis.span), 2 * axis.step)
    slack = max(math.log(n) / 2 + CAUTION, VISIBLE * n)
    for plain in (*usual, round(period / axis.step) * axis.step):
        if abs(1 / plain - 1 / period) * axis.span < 1 / 4:
            hardly = plain in usual and abs(plain - period) < ALIKE * axis.step
            if hardly or cost((1 / plain - 1 / peak) * axis.span) < best.fun + slack:
                return plain
    return period


def _peak(axis: Axis, column: Column, known: Sequence[Cycle]) -> float | None:
    """The longest period among the strongest that stand out in the periodogram of the steps."""
    from scipy.ndimage import maximum_filter1d, median_filter

    times, moves = axis.times[column.used], np.diff(column.values[column.used])
    step = max(axis.step, axis.span / (FEW * len(times)))
    limit = large(moves := moves - np.median(moves), column.floor)
    places = np.rint((times[1:] - times[1]) / step).astype(np.intp)
    n = len(steps := np.bincount(places, moves.clip(-limit, limit)))
    size = 1 << ((FEW if n < LONG else 1) * n).bit_length()
    power = np.abs(np.fft.rfft(steps - steps.mean(), size))[1:] ** 2 + TINY
    cycles = np.arange(1, len(power) + 1) * n / size
    background = median_filter(power, min(FEW * BLOCK * size // n, len(power)), mode="mirror")
    tops = (power == maximum_filter1d(power, 3)) & (cycles > LEAST_CYCLES)
    for each in (n * step / cycle.period for cycle in known):
        harmonics = np.rint(cycles / each).clip(1, HARMONICS) * each
        tops &= np.abs(cycles - harmonics) > min(2, each / FEW)
    ratios = tops * power / background * math.log(2)
    if (top := ratios.max()) <= math.log(n):
        return None
    clear = ratios >= min(top, max(2 * math.log(n), top / DWARFED))
    sizes = clear * power / np.sin(np.pi * cycles / n) ** 2  # of the values, and not their steps
    return float(n * step / cycles[np.argmax(sizes >= sizes.max() / 2)])
