"""The seasons of a column: how one is fitted, and how the calendar and a periodogram propose them.

A season is a few sine waves, and a mean for each place in its cycle if those gain more. All
segments share it, and it is fitted along with their lines.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from fmodel.changepoint._auto._constants import (
    ALIKE,
    BLOCK,
    FAR,
    FEW,
    HARMONICS,
    LEAST_CYCLES,
    LONG,
    MARGIN,
    NEARLY_ALL,
    NEGLIGIBLE,
    ROUNDS,
    VISIBLE,
)
from fmodel.changepoint._auto._criterion import Partition
from fmodel.changepoint._auto._lines import TINY, Signal, residuals
from fmodel.changepoint._auto._noise import Column, Noise, autoregression, signal_of
from fmodel.changepoint._auto._time import YEAR, Axis, Cycle
from fmodel.core import Bools, Floats, Ints


class Season(NamedTuple):
    values: Floats
    """What it adds at each position."""
    price: float
    """The nats that it takes to state."""
    gain: float = 0.0
    """The nats that it saves beyond those."""


class Sample(NamedTuple):
    """The values that a season is fitted to, less their lines, at their positions."""

    at: Ints
    times: Floats
    """They stand still if the lines are levels."""
    values: Floats
    sds: Floats
    cuts: Ints
    floor: float

    @classmethod
    def of(cls, axis: Axis, column: Column, partition: Partition, days: Ints | None) -> Self:
        signal = signal_of(axis.times, [column]).with_trend(partition.trend)
        at, values = _by_day(partition.residuals(signal)[0], column.used, days)
        cuts = np.setdiff1d(at.searchsorted(partition.cuts), [0, len(at)])
        return cls(at, signal.times[at], values, column.sds[at], cuts, column.floor)

    def thinned(self) -> Self:
        some = _some(len(self.at), LONG)
        cuts = np.setdiff1d(some.searchsorted(self.cuts), [0, len(some)])
        parts = self.at[some], self.times[some], self.values[some], self.sds[some]
        return type(self)(*parts, cuts, self.floor)

    def left(self, *rows: Floats) -> Floats:
        """What the best lines leave of each row."""
        weights = np.broadcast_to(self.sds**-2, (len(rows), len(self.at)))
        return residuals(Signal(self.times, np.array(rows), weights), self.cuts)

    def noise(self, season: Floats | float, terms: int = 0) -> Noise:
        """Its order is 1 at most, since a higher one can take a sine wave for noise."""
        left = self.left(self.values - season)[0] / self.sds
        fitted = terms + 2 * (len(self.cuts) + 1)
        return autoregression(left, fitted, self.floor / self.sds.min() ** 2, most=1)

    def regression(self, rows: Floats) -> tuple[Floats, Floats]:
        """The coefficients of these rows, and the nats that each saves beyond those before it."""
        table = self.left(*rows, self.values) / self.sds
        ridge = 1e-11 * float((self.sds**-2).sum()) * np.eye(len(rows))  # for a row of no use

        def solved(table: Floats) -> tuple[Floats, Floats]:
            root = np.linalg.cholesky(table[:-1] @ table[:-1].T + ridge)
            scores = np.linalg.solve(root, table[:-1] @ table[-1])
            return np.linalg.solve(root.T, scores), scores

        noise = self.noise(solved(table)[0] @ rows, len(rows))
        coefficients, scores = solved(table[:, 1:] - noise.autocorrelation * table[:, :-1])
        spare = max(len(self.at) - len(rows) - 2, 1)  # the noise is estimated too
        return coefficients, spare / 2 * np.log1p(scores**2 / noise.innovation_variance / spare)

    def harmonics(self, cycle: Cycle) -> list[int]:
        """The multiples of the cycle's frequency that repay BIC's price."""
        multiples = range(1, min(HARMONICS, len(self.at) // FEW, cycle.harmonics) + 1)
        gains = self.regression(waves(cycle.phases[self.at], multiples))[1]
        return [k for k in multiples if gains[2 * k - 2 : 2 * k].sum() > math.log(len(self.at))]


def waves(phases: Floats, multiples: Sequence[int]) -> Floats:
    """A row for the cosine and a row for the sine of each harmonic."""
    powers = np.vander(np.exp(2j * np.pi * (phases % 1)), max(multiples, default=0) + 1, True)
    chosen = powers.T[list(multiples)]
    return np.stack([chosen.real, chosen.imag], axis=1).reshape(-1, len(phases))


def _means(values: Floats, keys: Ints, size: int = 0) -> Floats:
    """The mean of each key's values, at that key's place in a table. A key with none gets 0."""
    means: Floats = np.bincount(keys, values, size) / np.bincount(keys, minlength=size).clip(1)
    return means


def _medians(values: Floats, keys: Ints) -> Floats:
    """As ``_means``. Medians need a sort, so those of a long series come from a sample."""
    from scipy.ndimage import median

    size = keys.max(initial=0) + 1
    some = _some(len(keys), LONG + BLOCK * size)
    return np.asarray(median(values[some], keys[some], np.arange(size)))


def _some(n: int, most: int) -> Ints:
    """Positions below ``n``, in order: all of them, or a fixed random choice that has no period."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, most), replace=False))


def _by_day(values: Floats, used: Bools, days: Ints | None) -> tuple[Ints, Floats]:
    """The used positions and their values; or each day's first position, and its mean."""
    values = values[at := np.flatnonzero(used)]
    if days is None:
        return at, values
    _, firsts, keys = np.unique(days[at], return_index=True, return_inverse=True)
    return at[firsts], _means(values, keys)


def large(steps: Floats, floor: float) -> float:
    """The size beyond which a step dwarfs nearly all the others."""
    return FAR * max(
        float(np.quantile(np.abs(steps), NEARLY_ALL, method="lower")), math.sqrt(floor)
    )


def rough_partition(column: Column, cycle: Cycle) -> Partition:
    """Lines that part at each large step that is unusual for its place in the cycle.

    So neither a jump nor a spike hides a season, and the season's own edges are kept.
    """
    at, values = _by_day(column.values, column.used, cycle.days)
    steps, ways = np.diff(values), [slots[at[1:]] for slots in cycle.slots]
    sizes = np.abs(steps - [_medians(steps, keys)[keys] for keys in ways]).min(axis=0)
    return Partition(True, at[1:][sizes > large(sizes, column.floor)])


def trial_season(axis: Axis, column: Column, partition: Partition, cycle: Cycle) -> Season:
    """Enough of a fit to tell whether the cycle gains. A long series is thinned for it."""
    return _season(Sample.of(axis, column, partition, cycle.days).thinned(), cycle, False)


def _season(sample: Sample, cycle: Cycle, given: bool) -> Season:
    """One cycle's season, about 0. If it was ``given`` and nothing gains, it is one sine wave."""
    few, at, keys = sample.thinned(), sample.at, cycle.slots[0][sample.at]

    def smooth(multiples: list[int]) -> Floats:
        amplitudes = few.regression(waves(cycle.phases[few.at], multiples))[0]
        terms = np.zeros(max(multiples, default=0) + 1, dtype=np.complex128)
        terms[multiples] = amplitudes[::2] - 1j * amplitudes[1::2]
        return np.asarray(np.polyval(terms[::-1], np.exp(2j * np.pi * (cycle.phases % 1))).real)

    values = smooth(multiples := few.harmonics(cycle))
    rest = sample._replace(values=sample.left(sample.values - values[at])[0])
    means, price = _slot_means(rest, cycle, 2 * len(multiples))
    price += len(multiples) * math.log(len(at))
    values = smooth([1]) if given and not price else values + means
    saved = sample.noise(0).cost - sample.noise(values[at], 2 * len(multiples)).cost
    return Season(values - _means(values[at], keys)[np.unique(keys)].mean(), price, saved - price)


def _slot_means(sample: Sample, cycle: Cycle, spent: int) -> tuple[Floats, float]:
    """The mean at each place in the cycle, and their price. ``spent`` terms were fitted before."""
    at, left, kept, price = sample.at, sample.values, list[tuple[Ints, float]](), 0.0
    for slots in sorted(cycle.slots, key=lambda way: -_means(left, way[at])[way[at]].var()):
        rest = left - _means(left, slots[at])[slots[at]]
        whitened = left[1:] - left[:-1] * (rest[1:] @ rest[:-1]) / (rest @ rest + TINY)
        share, own = _shrinkage(whitened, slots[at[1:]], spent, sample.floor)
        if share:
            left, kept, price = rest, [*kept, (slots, share)], price + own
    parts = np.zeros((len(kept), len(cycle.phases)))
    for _ in range(ROUNDS * len(kept)):
        for part, (slots, share) in zip(parts, kept, strict=True):
            left = sample.left(sample.values - parts[:, at].sum(axis=0))[0] + part[at]
            part[:] = share * _means(left, slots[at], slots.max() + 1)[slots]
    return parts.sum(axis=0), price


def _shrinkage(values: Floats, keys: Ints, spent: int, floor: float) -> tuple[float, float]:
    """The share of the keys' means to keep, by an analysis of variance, and their price.

    They are random effects, and none is kept unless the marginal likelihood gains.
    """
    means, count = _means(values, keys)[keys], len(np.unique(keys))
    free, spare = max(count - 1 - spent, 1), max(len(keys) - count, 0)
    within = max(float(np.sum((values - means) ** 2)), len(keys) * floor)
    ratio = max(float(means @ means) / free * spare / within, 1)
    gain = (spare + free) * math.log1p(free * (ratio - 1) / (spare + free)) - free * math.log(ratio)
    share = (1 - 1 / ratio) * (gain / 2 > MARGIN)
    return share, free * (math.log(ratio) + share) / 2


def seasons_of(
    axis: Axis, column: Column, partition: Partition | None, cycles: Sequence[Cycle], given: bool
) -> Season:
    """The sum of the cycles' seasons, each fitted in turn to what the others leave."""
    parts, prices = np.zeros((len(cycles), len(axis.times))), np.zeros(len(cycles))
    for i, cycle in [*enumerate(cycles)] * min(len(cycles), 2):
        rest = column.less(parts.sum(axis=0) - parts[i])
        lines = partition or rough_partition(rest, cycle)
        parts[i], prices[i], _ = _season(Sample.of(axis, rest, lines, cycle.days), cycle, given)
    rest = column.less(parts.sum(axis=0))
    lines = partition or rough_partition(rest, cycles[0])
    return Season(_scaled_by_level(axis, rest, lines, cycles[-1].period), float(prices.sum()))


def _scaled_by_level(axis: Axis, column: Column, partition: Partition, period: float) -> Floats:
    """The column's season, with a size that follows the level if that gains, as that of sales does.

    The level is the lines, and what they leave on average over one period.
    """
    from scipy.ndimage import uniform_filter1d

    sample, signal = Sample.of(axis, column, partition, None), signal_of(axis.times, [column])
    at, season = sample.at, column.season
    size = min(round(period / axis.step), len(at))
    whole = np.arange(len(at)).clip(size // 2, len(at) - (size + 1) // 2)  # the nearest full period
    drift = uniform_filter1d(sample.values, size)[whole]
    lines = (signal.values - partition.residuals(signal))[0]
    level = lines + np.interp(axis.times, axis.times[at], drift)
    rows = np.array([season, season * (level - level[at].mean()) / (np.ptp(level[at]) + TINY)])
    rows /= np.abs(season[at]).max() + TINY
    factors, gains = sample._replace(values=sample.values - drift).regression(rows[:, at])
    return season + factors @ rows if gains[1] > math.log(len(at)) / 2 + MARGIN else season


_USUAL = (7, 12, YEAR / 7, 168, YEAR)  # the calendar's periods, for a series that has no dates


def cycles_of(axis: Axis, column: Column) -> list[Cycle]:
    """The cycles that a column seems to have, each the best in what the others leave.

    A further season must matter, since real ones interact and leave faint ones behind. A day is
    found before its week. Any other harmonic gives way to its cycle.
    """
    found, calendar, n = list[Cycle](), axis.calendar(), int(column.used.sum())
    usual = [c.period for c in calendar] or [p * axis.step for p in _USUAL]
    span = np.ptp(axis.times[column.used])

    def gaining(cycles: Iterable[Cycle]) -> Iterator[tuple[Cycle, Season]]:
        for cycle in cycles:
            if cycle.period * LEAST_CYCLES < span and not any(cycle.is_(c) for c in found):
                season = trial_season(axis, column, rough_partition(column, cycle), cycle)
                size = min(n, LONG) if cycle.days is None else len(np.unique(cycle.days))
                if season.gain > max(math.log(n) / 2 + MARGIN, bool(found) * VISIBLE * size):
                    yield cycle, season

    while len(found) < FEW:
        # The calendar stands for its own periods, but for the sun's day, which has no summer time.
        own = {c.period for c in calendar if c.name != "day"}
        proposed = [axis.cycle(p) for p in _periods(axis, column, found, usual) if p not in own]
        unseen = map(axis.cycle, [] if calendar or n > LONG else usual)  # few cycles make no peak
        if not (pairs := [*gaining([*calendar, *proposed])] or [*gaining(unseen)]):
            break
        best = max(
            pairs, key=lambda p: p[1].gain - math.log(p[0].period) + MARGIN * bool(p[0].name)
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
    sample = Sample.of(axis, column, rough_partition(column, cycle), cycle.days).thinned()
    multiples, n = sample.harmonics(cycle), len(sample.at)

    def cost(drift: float) -> float:
        rows = waves(sample.times * (1 / peak + drift / axis.span), multiples)
        return sample.noise(sample.regression(rows)[0] @ rows).cost

    if not multiples:
        return peak
    best = minimize_scalar(cost, bounds=(-1 / 4, 1 / 4), options={"xatol": 1e-6})
    period = max(1 / (1 / peak + float(best.x) / axis.span), 2 * axis.step)
    slack = max(math.log(n) / 2 + MARGIN, VISIBLE * n)
    for plain in (*usual, round(period / axis.step) * axis.step):
        drift = (1 / plain - 1 / peak) * axis.span
        close = plain in usual and abs(plain - period) < ALIKE * axis.step
        if abs(drift - best.x) < 1 / 4 and (close or cost(drift) < best.fun + slack):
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
    clear = ratios >= min(top, max(2 * math.log(n), top / NEGLIGIBLE))
    sizes = clear * power / np.sin(np.pi * cycles / n) ** 2  # of the values, and not their steps
    return float(n * step / cycles[np.argmax(sizes >= sizes.max() / 2)])
