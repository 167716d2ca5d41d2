"""The periods of a column: a periodogram proposes each, and a regression tunes and tests it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fmodel.changepoint._auto._constants import (
    ALIKE,
    BAND,
    CALENDAR,
    CAUTION,
    FAINTEST,
    FAR,
    FEW_CYCLES,
    LEAST_CYCLES,
    LONG,
    MOST_PERIODS,
    OVERTONES,
    PADDING,
    PEAK_WIDTH,
    ROUNDS,
    SWITCHING,
    VISIBLE,
    WIDENING,
    YEAR,
)
from fmodel.changepoint._auto._criterion import Judge, Reading
from fmodel.changepoint._auto._lines import TINY
from fmodel.changepoint._auto._seasons import Sample, Season, roughly, season_of, step_of, waves
from fmodel.changepoint._auto._spread import Column
from fmodel.core import Floats, ParameterError, show
from fmodel.core._support import positive


def checked_periods(period: float | Iterable[float], times: Floats) -> tuple[float, ...]:
    """A user's ``period=``."""
    plain: object = period.tolist() if isinstance(period, np.ndarray) else period
    given = plain if isinstance(plain, Iterable) and not isinstance(plain, str) else [plain]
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


def periods_of(times: Floats, column: Column) -> list[float]:
    """The periods that the column seems to have, each found in what the others leave.

    The calendar's periods are tried too, since a periodogram is poor at a few long cycles.
    A further season must matter, since real ones interact and leave faint ones behind.
    """
    periods, known = list[float](), np.zeros(0)
    while len(periods) < MOST_PERIODS:
        sample = Sample.of(times, *(rough := roughly(times, column, FEW_CYCLES)))
        least = bool(periods) * VISIBLE * len(sample.times)
        peak = _peak(times, *rough, known)
        guesses = [*([_tuned(sample, peak)] if peak else []), *(p * sample.step for p in CALENDAR)]
        tests = (
            (p, season_of(sample, [p])) for p in guesses if p * LEAST_CYCLES < times[-1] - times[0]
        )
        if not (found := next((test for test in tests if _stands(sample, test[1], least)), None)):
            break
        period, season = found
        periods += _named(season, period, sample.step)
        column = column.less(column.season + season.at(times))
        known = np.append(known, season.frequencies)
    return periods


def _stands(sample: Sample, season: Season, least: float) -> bool:
    log_n = math.log(len(sample.times))
    return bool((season.gains - log_n).sum() > max(log_n / 2 + CAUTION, least))


def is_doubtful(period: float, times: Floats) -> bool:
    """Whether it is seen only a few times, and is not a year of days."""
    return period * FEW_CYCLES > times[-1] - times[0] and period != YEAR * step_of(times)


def is_week(period: float, known: Sequence[float], times: Floats) -> bool:
    """Whether it is seven of a known day of hours or less."""
    return any(_divides(day, period, 7) for day in known if day >= SWITCHING * step_of(times))


def is_switching(period: float, judge: Judge, reading: Reading) -> bool:
    """Whether a long period is only that of the reading's own levels, which take turns."""
    if reading.trend or period <= SWITCHING * step_of(judge.times):
        return False
    seasons = (season_of(Sample.of(judge.times, c, reading), [period]) for c in judge.columns)
    return all(1 / period not in season.frequencies for season in seasons)


def _peak(times: Floats, column: Column, rough: Reading, known: Floats) -> float | None:
    """The longest period among the peaks that stand out most, in the periodogram of the steps."""
    step = max(step_of(times), (times[-1] - times[0]) / (PADDING * len(times)))
    moves = np.diff(column.values[at := np.flatnonzero(column.used)])
    moves[np.searchsorted(at, rough.cuts) - 1] = np.median(moves)
    grid = np.arange(times[at[0]], times[at[-1]] + step / 2, step)
    if min(len(grid), len(at)) < BAND:
        return None
    steps = np.diff(np.interp(grid, times[at], np.append(0, moves.cumsum())))
    n = len(steps)
    size = 1 << ((PADDING if n < LONG else 1) * n).bit_length()
    power = np.abs(np.fft.rfft(steps - steps.mean(), size))[1:] ** 2
    cycles = np.arange(1, len(power) + 1) * n / size
    ratios = np.where(cycles > LEAST_CYCLES, power / _background(cycles, power), 0)
    for seen in known * step * n:
        ratios[np.abs(cycles - seen) < 2] = 0
    if (top := ratios.max()) < math.log(n):
        return None
    first = int(np.argmax(ratios >= min(top, max(2 * math.log(n), top / FAINTEST))))
    stop = int(np.searchsorted(cycles, cycles[first] + max(1, cycles[first] * PEAK_WIDTH)))
    peak = first + int(np.argmax((power / cycles**2 * (ratios > 0))[first:stop]))
    return float(n / cycles[peak] * step)


def _background(cycles: Floats, power: Floats) -> Floats:
    """The mean power of the noise, from medians in bands that widen with the frequency."""
    edges = BAND * WIDENING ** np.arange(math.log(max(cycles[-1] / BAND, 1), WIDENING) - 1)
    bands = np.split(np.array([cycles, power + TINY]), np.searchsorted(cycles, edges), axis=1)
    middles, medians = np.log([np.median(band, axis=1) for band in bands]).T
    background: Floats = np.exp(np.interp(np.log(cycles), middles, medians)) / math.log(2)
    return background


def _tuned(sample: Sample, period: float) -> float:
    """The best period near this one, by Gauss-Newton; or a usual or whole one that is as good."""
    t = sample.times - sample.times.mean()
    multiples = np.round(season_of(sample, [period]).frequencies * period)
    reach, error = 1 / 4 / (t[-1] - t[0]), 0.0  # a quarter of a cycle over the whole series
    for _ in range(ROUNDS if len(multiples) else 0):
        cos, sin = np.split(rows := waves(t, multiples / period), 2)
        a, b = np.split(sample.regression(rows)[0], 2)
        slope = 2 * np.pi * t * ((multiples * b) @ cos - (multiples * a) @ sin)
        size = float(slope.std()) + TINY
        coefficients, variances = sample.regression(np.vstack([rows, slope / size]))
        move, error = coefficients[-1] / size, math.sqrt(variances[-1]) / size
        period = 1 / (1 / period + float(np.clip(move, -reach, reach)))
        if abs(move) < error / FAR:
            break
    count = max(period / sample.step, 2)
    for usual in (*CALENDAR, round(count)):
        off = abs(1 / usual - 1 / count) / sample.step
        if off < reach and (off < FAR * error or abs(usual - count) < ALIKE):
            return usual * sample.step
    return count * sample.step


def _named(season: Season, period: float, step: float) -> list[float]:
    """The period, and that of any high harmonic that dwarfs the lower ones, as days in a week."""
    multiples, sizes = np.round(season.frequencies * period), np.hypot(*season.amplitudes)
    lower = np.maximum.accumulate(np.append(0, sizes[:-1]))
    own = multiples[
        (multiples > OVERTONES) & (sizes > 2 * lower) & (np.round(period / multiples / step) > 2)
    ][:1]
    return [float(period / m) for m in [np.gcd.reduce(multiples.astype(np.intp)), *own]]


def _divides(part: float, whole: float, times: int) -> bool:
    return abs(whole / part / times - 1) < ALIKE


def distinct(periods: Sequence[float]) -> list[float]:
    """Without those that are about the same as an earlier one, or a low harmonic of another."""
    return [
        period
        for i, period in enumerate(periods)
        if not any(_divides(period, other, 1) for other in periods[:i])
        and not any(
            _divides(period, other, times) for other in periods for times in range(2, OVERTONES)
        )
    ]
