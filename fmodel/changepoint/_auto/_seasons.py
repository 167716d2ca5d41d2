"""A season is a sum of sine waves that all segments share, fitted along with their lines."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fmodel.changepoint._auto._constants import (
    ALIKE,
    CAUTION,
    EDGES,
    FAR,
    HARMONICS,
    LONG,
    MOST,
    PER_TERM,
)
from fmodel.changepoint._auto._criterion import Reading, lines_with_jumps
from fmodel.changepoint._auto._lines import Signal, residuals
from fmodel.changepoint._auto._noise import autoregression
from fmodel.changepoint._auto._spread import Column, departures, signal_of
from fmodel.core import Bools, Floats, Ints


def step_of(times: Floats) -> float:
    """The usual spacing."""
    return float(np.median(np.diff(times))) if len(times) > 1 else 1.0


def roughly(times: Floats, column: Column, cycles: int) -> tuple[Column, Reading]:
    """A first reading, since spikes and jumps that dwarf the other steps would hide a season.

    Those spikes become outliers, and lines part at those jumps, unless they recur for so many
    ``cycles`` as to be a season's own.
    """
    values, at = column.values, np.flatnonzero(~np.isnan(column.values))
    usual = np.median(steps := np.diff(values[at]))
    limit = FAR * np.quantile(np.abs(steps - usual), MOST, method="lower") or np.inf
    away, spikes = departures(times[at], values[at]), np.zeros(len(values), dtype=np.bool_)
    spikes[at] = np.abs(away) > limit
    at = at[~spikes[at]]
    moves = np.diff(values[at]) - usual * np.diff(at)
    jumps, sizes = at[1:][large := np.abs(moves) > limit], moves[large]
    seasonal = _recurring(times[jumps] / step_of(times), sizes / limit, cycles)
    return column._replace(outliers=spikes), lines_with_jumps(jumps[~seasonal])


def _recurring(times: Floats, sizes: Floats, cycles: int) -> Bools:
    """The jumps that have a twin at one same distance, if most of them have.

    A twin's time and its size are each right to within 1.
    """
    found = np.zeros(len(times), dtype=np.bool_)
    for between in range(1, min(EDGES, len(times) // 2) + 1):
        period = np.median(times[between:] - times[:-between])
        twins = np.searchsorted(times, times + period - 1).clip(max=len(times) - 1)
        paired = (np.abs(times[twins] - times - period) <= 1) & (np.abs(sizes[twins] - sizes) <= 1)
        if 1 < period <= np.ptp(times) / cycles and 2 * paired.sum() >= len(times):
            found[paired] = found[twins[paired]] = True
    return found


class Sample(NamedTuple):
    """The values that a season is fitted to, with the reading of what it leaves."""

    places: Ints
    times: Floats
    values: Floats
    sds: Floats
    cuts: Ints
    trend: bool
    step: float
    floor: float

    @classmethod
    def of(cls, times: Floats, column: Column, reading: Reading) -> Self:
        """All that are there, or of a long column a fixed random choice, which has no period."""
        at = np.flatnonzero(column.used)
        if len(at) > LONG:
            at = np.sort(np.random.default_rng(0).choice(at, LONG, replace=False))
        cuts = np.setdiff1d(np.searchsorted(at, reading.cuts), [0, len(at)])
        parts = at, times[at], column.values[at], column.sds[at], cuts
        return cls(*parts, reading.trend, step_of(times), column.floor)

    def regression(self, rows: Floats) -> tuple[Floats, Floats]:
        """The coefficients of these rows and their variances, under autoregressive noise.

        Its order is 1 at most, since a higher one can take a sine wave for noise.
        """
        table = np.vstack([rows, self.values])
        signal = Signal(self.times, table, np.broadcast_to(self.sds**-2, table.shape))
        table = residuals(signal.with_trend(self.trend), self.cuts) / self.sds
        ridge = 1e-12 * float((self.sds**-2).sum()) * np.eye(len(rows))  # for a row of no use

        def solved(table: Floats) -> tuple[Floats, Floats]:
            inverse = np.linalg.inv(table[:-1] @ table[:-1].T + ridge)
            return inverse @ (table[:-1] @ table[-1]), np.abs(np.diag(inverse))

        fitted = len(rows) + (1 + self.trend) * (len(self.cuts) + 1)
        left = table[-1] - solved(table)[0] @ table[:-1]
        noise = autoregression(left, fitted, self.floor / self.sds.min() ** 2, most=1)
        innovations = table[:, 1:] - noise.autocorrelation * table[:, :-1]
        coefficients, variances = solved(innovations)
        return coefficients, variances * noise.innovation_variance


def waves(times: Floats, frequencies: Floats) -> Floats:
    """A row for each cosine, and then one for each sine."""
    angles = 2 * np.pi * (np.outer(frequencies, times) % 1)
    return np.concatenate([np.cos(angles), np.sin(angles)])


class Season(NamedTuple):
    frequencies: Floats
    amplitudes: Floats
    """Those of the cosines in one row, and of the sines in another."""
    gains: Floats
    """The nats that each frequency saves."""

    def at(self, times: Floats) -> Floats:
        pairs = zip(self.frequencies[:, None], self.amplitudes.T, strict=True)
        return sum((pair @ waves(times, f) for f, pair in pairs), np.zeros(len(times)))


def _harmonics(sample: Sample, periods: Sequence[float]) -> Floats:
    """The multiples of each period's frequency, as far as the times can tell them apart."""
    span, found = sample.times[-1] - sample.times[0], list[float]()
    for period in periods:
        most = min(HARMONICS, len(sample.times) // PER_TERM, int(period / sample.step / 2 + ALIKE))
        multiples = np.arange(1, most + 1) / period
        found += [f for f in multiples if all(abs(f - other) * span > 1 for other in found)]
    return np.array(found[: len(sample.times) // PER_TERM])


def season_of(sample: Sample, periods: Sequence[float]) -> Season:
    """The waves of these periods that repay BIC's price."""
    frequencies, n = _harmonics(sample, periods), len(sample.times)
    rows = waves(sample.times, frequencies)
    amplitudes, variances = sample.regression(rows)
    spare = max(n - len(rows) - 2, 1)  # the noise is estimated too, which matters in a short series
    gains = spare / 2 * np.log1p((amplitudes**2 / variances).reshape(2, -1).sum(axis=0) / spare)
    kept = gains > math.log(n)
    if not kept.all():
        amplitudes, _ = sample.regression(rows[np.tile(kept, 2)])
    return Season(frequencies[kept], amplitudes.reshape(2, -1), gains[kept])


def _growing(sample: Sample, season: Floats, along: Floats, price: float) -> Floats:
    """The season, with a size that follows ``along``, if that saves ``price`` nats."""
    at = sample.places
    if not (season[at].any() and np.ptp(along[at])):
        return season
    rows = np.array([season, season * (along - along[at].mean()) / np.ptp(along[at])])
    rows /= np.abs(season[at]).max()
    factors, variances = sample.regression(rows[:, at])
    repays = factors[1] ** 2 / variances[1] / 2 > price
    return factors @ rows if repays else season


def first_season(times: Floats, column: Column, periods: Sequence[float]) -> Floats:
    """The season before any change is known. The level is then the mean of about one cycle."""
    from scipy.ndimage import uniform_filter1d

    column, reading = roughly(times, column, cycles=1)
    sample, used = Sample.of(times, column, reading), column.used
    season = season_of(sample, periods).at(times)
    left = np.interp(times, times[used], (column.values - season)[used])
    level = uniform_filter1d(left, round(max(periods) / sample.step))
    about_level = sample._replace(values=sample.values - level[sample.places])
    return _growing(about_level, season, level, CAUTION)


def refitted_season(
    times: Floats, column: Column, reading: Reading, periods: Sequence[float]
) -> tuple[Floats, int]:
    """The season that goes with this reading of the column, and the number of its waves.

    Its size may follow the level, as that of sales does.
    """
    signal = signal_of(times, [column])
    level = (signal.values - reading.residuals(signal))[0]
    sample = Sample.of(times, column.less(np.zeros(len(times))), reading)
    season = season_of(sample, periods)
    price = math.log(len(sample.times)) / 2 + CAUTION
    return _growing(sample, season.at(times), level, price), len(season.gains)
