"""Forecasts: the seasons go on, and so do a line and what it leaves, as far as that lasts.

The line is the last segment's, or one level or line for the whole series. What it leaves is
smoothed exponentially, by its place in the longest cycle and then as a level, and the rest is an
autoregression. The forecast is the average over those lines and over the level's rates of
smoothing, each weighted by how well it predicted the series itself.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any

import numpy as np

from fmodel._engine import Law, of_scipy
from fmodel.changepoint._auto._constants import FEW, LONG, MARGIN
from fmodel.changepoint._auto._criterion import Partition, Scorer
from fmodel.changepoint._auto._lines import TINY, lines_of
from fmodel.changepoint._auto._noise import Column, autoregression, column_of
from fmodel.changepoint._auto._seasons import seasons_of
from fmodel.changepoint._auto._time import DAY, SECONDS, Axis, Cycle, axis_of, numbers_of
from fmodel.changepoint._auto._wandering import tested_steps
from fmodel.core import DataError, Floats, Ints, show
from fmodel.core._support import whole_number

_AHEAD = 1 / 32  # of the series: errors one step ahead would say little of what lasts
_PLACE_RATES = np.linspace(0, 1 / 2, 6)  # one cycle never outweighs all the earlier ones


def extended(index: Any, steps: Any) -> Axis:
    """The index's axis, with so many more steps or with these labels."""
    axis = axis_of(index)
    zone = getattr(index[len(index) - 1], "tzinfo", None)
    past = axis.times if axis.labels is None else axis.labels
    if np.ndim(steps) == 0:
        labels, clock = _next(axis, past[-1], zone, whole_number("steps", steps))
    else:
        labels, clock, has_zone = numbers_of(steps)
        if axis.labels is None or (clock is None) != (axis.clock is None) or not len(labels):
            raise DataError(
                f"cannot place {show(steps)} after the index; give a number of steps, or labels of "
                "the index's kind if that has rising dates or numbers"
            )
        if axis.clock is not None and not has_zone:  # they are on the index's clock
            labels = labels - (axis.clock[-1] - past[-1])
        elif zone and np.isfinite(labels).all():
            clock = _clock(labels, zone)
        if not (later := np.diff(labels, prepend=past[-1]) > 0).all():
            raise DataError(
                f"forecast dates must rise, and be after the data's last, but the one at index "
                f"{later.argmin()} is inside the data, out of order or missing"
            )
    if axis.clock is not None and clock is not None:
        clock = np.append(axis.clock, clock)
    since = None if clock is None else clock[len(past) - 1 :]
    counts = axis.counts(np.append(past[-1], labels), since)
    return replace(axis, times=np.append(axis.times, axis.times[-1] + counts.cumsum()), clock=clock)


def _clock(instants: Floats, zone: tzinfo) -> Floats | None:
    return numbers_of([datetime.fromtimestamp(t, zone) for t in instants])[1]


def _next(axis: Axis, last: float, zone: tzinfo | None, count: int) -> tuple[Floats, Floats | None]:
    """The labels and the clock of the next steps, without the hours and days that have no rows."""
    if axis.clock is None:
        return last + axis.unit * axis.step * np.arange(1, count + 1), None
    start, size = axis.clock[-1], count
    if axis.unit >= SECONDS["month"]:  # the middle of a month stays in its month
        start = float(np.datetime64(int(start), "s").astype("M8[M]").astype("M8[s]").astype(int))
        start += 15 * DAY
    while True:
        labels = last + (waits := axis.unit * np.arange(1, (size := 2 * size) + 1))
        clock, open_ = start + waits, np.ones(size, dtype=np.bool_)
        if zone and axis.unit < DAY:
            clock = _clock(labels, zone)
        if 2 * axis.unit <= DAY < axis.span * axis.unit / 2:
            hours = replace(axis, clock=np.append(axis.clock, clock)).cycle("day").slots[0]
            open_ = np.isin(hours[-size:], hours[:-size])
        if axis.weekdays is not None:
            open_ &= np.is_busday((clock // DAY).astype("M8[D]"), axis.weekdays)
        if open_.sum() >= count:
            return labels[open_][:count], clock[open_][:count]


def forecast_of(
    axis: Axis, past: Floats, tested: Partition, wanders: bool, cycles: Sequence[Cycle]
) -> Law:
    """The law of each position of the axis that is beyond the ``past`` values."""
    from scipy.special import softmax
    from scipy.stats import t

    n, uncut = len(past), tested.cuts[:0]
    column = column_of(np.append(past, np.full(len(axis.times) - n, np.nan)))
    if column.used.sum() < FEW:
        raise DataError(f"a forecast needs {FEW} values or more, to measure their noise")

    def less_seasons(column: Column, partition: Partition) -> Scorer:
        seasons = seasons_of(axis, column, partition, cycles, False).values if cycles else None
        return Scorer(axis.times, [column if seasons is None else column.less(seasons)])

    scorer = less_seasons(column, tested)
    partitions = [Partition(False, uncut), Partition(True, uncut)]
    if wanders or scorer.noises(tested)[0].autocorrelation > 1 / 2:
        # Then no segment can be trusted to go on, and only the changes that are large steps last.
        (column,), lasting = scorer.columns, np.intersect1d(tested.cuts, tested_steps(scorer).cuts)
        at, values = np.flatnonzero(column.used), column.values.copy()
        values[at[:-1]] += (np.diff(values[at]) * np.isin(at[1:], lasting))[::-1].cumsum()[::-1]
        scorer = less_seasons(column._replace(values=values), partitions[1])
    elif len(tested.cuts):
        partitions.append(tested)
    tried = [one for partition in partitions for one in _smoothings(scorer, partition, cycles, n)]
    errors, prices, means, variances = map(np.array, zip(*tried, strict=True))
    sizes = np.abs(errors).mean(axis=1) + math.sqrt(column.floor)
    power = np.abs(np.fft.rfft(errors[sizes.argmin()])) ** 2 + TINY
    independent = errors.shape[1] * min(2 * power.mean() ** 2 / (power**2).mean(), 1)
    weights = softmax(-independent * np.log(sizes) - prices)
    sd = np.sqrt(weights @ (variances + (means - (mean := weights @ means)) ** 2))
    seen, season = np.split(scorer.columns[0].season, [n])
    season = season.clip(2 * seen.min(), 2 * seen.max())  # at an hour that never had a row
    mean, sd = (mean + season + column.median) * column.unit, sd * column.unit
    return of_scipy(t(max(column.used.sum() - tested.parameters, 3), mean, sd))


def _smoothings(
    scorer: Scorer, partition: Partition, cycles: Sequence[Cycle], n: int
) -> Iterator[tuple[Floats, float, Floats, Floats]]:
    """For each rate: its past errors, its price, and the means and variances beyond ``n``."""
    from scipy.signal import lfilter

    (column,), signal = scorer.columns, scorer.signal.with_trend(partition.trend)
    at, residuals = np.flatnonzero(column.used)[-LONG:], partition.residuals(signal)[0]
    left, mean, waits = residuals[at], -residuals[n:], scorer.times[n:] - scorer.times[at[-1]]
    horizons = np.ceil(waits * (len(at) - 1) / np.ptp(scorer.times[at]) - 1e-6).clip(1).astype(int)
    weight, time, _, spread, _, _ = lines_of(signal, partition.cuts)[:, 0, -1]
    leverage = 1 / max(weight, 1) + (signal.times[n:] - time) ** 2 / (spread or np.inf)
    near, widening = horizons.clip(max=LONG), np.ones(len(waits))
    for cycle in cycles[-1:]:
        pattern, rate = _by_place(left, at, cycle)
        left, mean = left - pattern[at], mean + pattern[n:]
        widening += rate**2 * (waits // cycle.period)
    ahead = math.ceil(_AHEAD * len(at))
    for rate in [0, *np.geomspace(1 / len(at), 1, 12)]:
        start = left[: math.ceil(1 / rate) if rate else None].mean()
        errors = lfilter([1, -1], [1, rate - 1], left - start)
        noise = autoregression(errors, partition.parameters, column.floor)
        top, bottom = [1, rate - 1], np.convolve([1, -1], np.append(1, -noise.coefficients))
        shocks = np.append(lfilter(bottom, top, left - start), np.zeros(near[-1]))
        response = lfilter(top, bottom, np.eye(1, len(shocks))[0])  # to one shock
        carried = (response**2).cumsum()[near - 1] + (horizons - near) * response[-1] ** 2
        of_line = leverage + partition.trend * (rate * horizons) ** 2 / len(at)
        sums, counts = lfilter([1], [1, rate - 1], [left, np.ones(len(at))])
        yield (
            left[ahead:] - (sums / counts)[:-ahead],
            scorer.price(partition),
            mean + start + lfilter(top, bottom, shocks)[len(at) + near - 1],
            noise.innovation_variance * carried * widening + noise.long_run * of_line,
        )


def _by_place(left: Floats, at: Ints, cycle: Cycle) -> tuple[Floats, float]:
    """What earlier cycles predict of each position beyond the fixed season, and the best rate."""
    from scipy.ndimage import uniform_filter1d

    turns = np.split(np.arange(len(at)), 1 + np.flatnonzero(np.diff(cycle.phases[at] // 1)))
    left, slots = left - uniform_filter1d(left, max(map(len, turns))), cycle.slots[0]
    states = np.zeros((len(_PLACE_RATES), slots.max() + 1))
    predicted = np.empty((len(_PLACE_RATES), len(at)))
    for seen, some in enumerate(turns, 1):  # each rate starts as a running mean, to be fair to all
        predicted[:, some] = states[:, keys := slots[at[some]]]
        rates = np.maximum(_PLACE_RATES, 1 / seen)[:, None]
        states[:, keys] += rates * (left[some] - predicted[:, some])
    costs = len(at) * np.log(np.abs(left - predicted).mean(axis=1) + TINY)
    best = np.argmin(costs + MARGIN * (_PLACE_RATES > 0))
    pattern = states[best, slots]
    pattern[at] = predicted[best]
    return pattern * (best > 0), float(_PLACE_RATES[best])
