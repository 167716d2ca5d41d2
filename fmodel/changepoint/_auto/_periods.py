"""The periods of a column: a periodogram proposes each, and a regression tunes and tests it."""

import math
from collections.abc import Iterable

import numpy as np

from fmodel.changepoint._auto._constants import CAUTION, LONG, SWITCHING, VISIBLE
from fmodel.changepoint._auto._criterion import Reading
from fmodel.changepoint._auto._lines import TINY
from fmodel.changepoint._auto._seasons import (
    Sample,
    Season,
    roughly,
    season_of,
    step_of,
    waves,
)
from fmodel.core import Floats, ParameterError, show
from fmodel.core._support import positive

_YEAR = (365.25, 365.25 / 7)  # in days, and in weeks


def checked_periods(period: float | Iterable[float], times: Floats) -> tuple[float, ...]:
    """A user's ``period=``."""
    several = isinstance(period, Iterable) and not isinstance(period, str | bytes)
    given: Iterable[object] = period if several else [period]  # type: ignore[assignment]
    periods = sorted({positive("period", one) for one in given})
    step = step_of(times)
    least, most = 2 * step, times[-1] - times[0] + step
    for one in periods:
        if not least <= one <= most:
            raise ParameterError(
                f"a period must be from two steps, {least:g}, to the length of the series, "
                f"{most:g}, but one is {show(one)}; pass period=() for no season"
            )
    return tuple(periods)


def periods_of(times: Floats, values: Floats, floor: float, plain: Reading) -> tuple[float, ...]:
    """One period at a time, each from what the others leave. ``plain`` has no season."""
    n, ones = np.count_nonzero(~np.isnan(values)), np.ones(len(times))
    periods, known = list[float](), np.zeros(0)
    while n >= 12 and len(periods) < 4:
        kept, rough = roughly(times, values)
        if not (guess := _peak(times, kept, rough, known)):
            break
        sample = Sample.of(times, kept, ones, rough, floor)
        season = season_of(sample, [period := _tuned(sample, guess)])
        gain = float((season.gains - math.log(len(sample.times))).sum())
        if gain < max(math.log(n) / 2 + CAUTION, bool(periods) * VISIBLE * len(sample.times)):
            break
        if not periods and period > SWITCHING * sample.step and not plain.trend:
            despite_levels = season_of(Sample.of(times, kept, ones, plain, floor), [period])
            if season.frequencies[0] not in despite_levels.frequencies:
                break
        periods = _distinct([*periods, *_named(season, period, sample.step)])
        values, known = values - season.at(times), np.append(known, season.frequencies)
    return tuple(sorted(periods))


def _peak(times: Floats, values: Floats, rough: Reading, known: Floats) -> float | None:
    """The longest period among the peaks that stand out most, in the periodogram of the steps."""
    step = max(step_of(times), (times[-1] - times[0]) / (8 * len(times)))
    at = np.flatnonzero(~np.isnan(values))
    moves = np.diff(values[at])
    moves[np.searchsorted(at, rough.cuts) - 1] = np.median(moves)
    grid = np.arange(times[at[0]], times[at[-1]] + step / 2, step)
    if len(grid) < 12:
        return None
    steps = np.diff(np.interp(grid, times[at], np.append(0, moves.cumsum())))
    n = len(steps)
    size = 1 << ((4 if n < LONG else 1) * n).bit_length()
    power = np.abs(np.fft.rfft(steps - steps.mean(), size))[1:] ** 2
    cycles = np.arange(1, len(power) + 1) * n / size
    ratios = np.where(cycles > 1.8, power / _background(cycles, power), 0)
    for seen in known * step * n:
        ratios[np.abs(cycles - seen) < 2 + seen / 100] = 0
    if (top := ratios.max()) < math.log(n):
        return None
    first = int(np.argmax(ratios >= min(top, max(2 * math.log(n), top / 30))))
    stop = int(np.searchsorted(cycles, cycles[first] + max(1, cycles[first] / 5)))
    peak = first + int(np.argmax((power / cycles**2 * (ratios > 0))[first:stop]))
    return float(n / cycles[peak] * step)


def _background(cycles: Floats, power: Floats) -> Floats:
    """The mean power of the noise, from medians in bands that widen with the frequency."""
    edges = 10 * 1.6 ** np.arange(math.log(max(cycles[-1] / 15, 1), 1.6))
    bands = np.split(np.array([cycles, power + TINY]), np.searchsorted(cycles, edges), axis=1)
    middles, medians = np.log([np.median(band, axis=1) for band in bands]).T
    background: Floats = np.exp(np.interp(np.log(cycles), middles, medians)) / math.log(2)
    return background


def _tuned(sample: Sample, period: float) -> float:
    """The best period near this one, by Gauss-Newton; or a year or a whole one that is as good."""
    t = sample.times - sample.times.mean()
    multiples = np.round(season_of(sample, [period]).frequencies * period)
    span, error = t[-1] - t[0], 0.0
    for _ in range(6 if len(multiples) else 0):
        cos, sin = np.split(rows := waves(t, multiples / period), 2)
        a, b = np.split(sample.regression(rows)[0], 2)
        slope = 2 * np.pi * t * ((multiples * b) @ cos - (multiples * a) @ sin)
        size = float(slope.std()) + TINY
        coefficients, variances = sample.regression(np.vstack([rows, slope / size]))
        move, error = coefficients[-1] / size, math.sqrt(variances[-1]) / size
        period = 1 / (1 / period + float(np.clip(move, -0.25 / span, 0.25 / span)))
        if abs(move) < error / 4:
            break
    count = max(period / sample.step, 2)
    for usual, errors in [*((year, 3) for year in _YEAR), (round(count), 4)]:
        near = abs(1 / usual - 1 / count) < min(errors * error, 0.25 / span) * sample.step
        if near or abs(usual - count) < 1e-3:
            return usual * sample.step
    return count * sample.step


def _named(season: Season, period: float, step: float) -> list[float]:
    """The period, and that of any high harmonic that dwarfs the lower ones, as days in a week."""
    multiples, sizes = np.round(season.frequencies * period), np.hypot(*season.amplitudes)
    lower = np.maximum.accumulate(np.append(0, np.where(multiples == 1, sizes / 8, sizes)[:-1]))
    own = multiples[(multiples > 4) & (sizes > 2 * lower) & (period / multiples > 2.5 * step)][:1]
    return [float(period / m) for m in [np.gcd.reduce(multiples.astype(np.intp)), *own]]


def _distinct(periods: list[float]) -> list[float]:
    """Without those that are about the same as an earlier one, or a half or a third of another."""

    def divides(part: float, whole: float, times: int) -> bool:
        return abs(whole / part / times - 1) < 0.02

    return [
        period
        for i, period in enumerate(periods)
        if not any(divides(period, other, 1) for other in periods[:i])
        and not any(divides(period, other, times) for other in periods for times in (2, 3))
    ]
