"""How noisy a column is at each place, and which values lie too far out, before any reading."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fmodel.changepoint._auto._constants import (
    BLOCK,
    CANDIDATES,
    CAUTION,
    FAR,
    FEWEST_BLOCKS,
    FLICKERING,
    MOST,
    OUTLIER_ODDS,
    QUIETEST,
    SPIKE,
)
from fmodel.changepoint._auto._lines import Signal, lines_of
from fmodel.changepoint._auto._search import optima
from fmodel.core import Bools, Floats, Ints

_ROUNDING = 8e-15  # what arithmetic may add to a double, as a share of it
_SEASON_ERROR = 1e-8  # what fitting an exact season may leave, as a share of its variance
_LOG_SIZE = 1.6  # the variance of the log of a Gaussian size, raised since neighbours share noise
_LOG_MEDIAN = 2.5  # the same for the log of a median of such sizes, times their number
_WITHIN_ONE_SD = 0.68


class Column(NamedTuple):
    """A column less its season, with NaN for a missing value."""

    values: Floats
    season: Floats
    sds: Floats
    """At each place, the sd of the noise, as neighbours show it."""
    outliers: Bools
    floor: float
    """The variance that rounding alone explains."""
    still: Bools
    """Where a stretch has no noise at all, though other stretches have."""

    @property
    def used(self) -> Bools:
        used: Bools = ~(np.isnan(self.values) | self.outliers)
        return used

    def less(self, season: Floats) -> Self:
        """With this season taken out, in place of its own."""
        floor = max(self.floor, _SEASON_ERROR * float(season.var()))
        return self._replace(values=self.values + self.season - season, season=season, floor=floor)


def bare(values: Floats) -> Column:
    """A column about its median, with no season, no outliers and even noise."""
    zeros, centred = np.zeros(len(values)), values - np.nanmedian(values)
    return Column(centred, zeros, zeros + 1, zeros > 0, _floor(values), zeros > 0)


def signal_of(times: Floats, columns: Sequence[Column]) -> Signal:
    used = np.array([column.used for column in columns])
    values = np.where(used, [column.values for column in columns], 0.0)
    return Signal(times, values, used / np.array([column.sds for column in columns]) ** 2)


def outlier_limit(n: int) -> float:
    """In standard deviations."""
    return math.sqrt(2 * math.log(OUTLIER_ODDS * n))


def measured(times: Floats, column: Column, jumps: Ints | None = None) -> Column:
    """With its sds, and the outliers of Hampel's filter, whose running median follows steps.

    Once the ``jumps`` are known, less evidence will do to show that the sd changes at them.
    """
    seen = ~np.isnan(column.values)
    t, y = times[seen], column.values[seen]
    share = (t[1:-1] - t[:-2]) / (t[2:] - t[:-2])
    kinks = y[1:-1] - y[:-2] - share * (y[2:] - y[:-2])  # from the line between the neighbours
    sizes = np.pad(np.abs(kinks) / np.sqrt(1 + share**2 + (1 - share) ** 2), 1, mode="edge")
    still = seen.copy()
    local, still[seen] = _local_sds(sizes, column.floor)
    if jumps is not None:
        local = _by_segment(sizes, local, np.searchsorted(t, times[jumps]))
    sds, outliers = np.full(len(seen), local.max()), seen.copy()
    sds[seen], outliers[seen] = local, np.abs(departures(t, y)) > outlier_limit(len(y)) * local
    return column._replace(sds=sds, outliers=outliers, still=still)


def departures(times: Floats, values: Floats) -> Floats:
    """Each value less the running median, once the usual slope is taken out."""
    from scipy.ndimage import median_filter

    level = values - np.median(np.diff(values) / np.diff(times)) * (times - times[0])
    away: Floats = level - median_filter(level, 2 * SPIKE + 1, mode="mirror")
    return away


def _floor(values: Floats) -> float:
    """The variance of rounding: to doubles, or to a step by which the values often flicker."""
    seen = values[~np.isnan(values)]
    rounding = _ROUNDING * (float(np.quantile(np.abs(seen), MOST, method="lower")) or 1.0)
    sizes = np.abs(steps := np.diff(seen))
    step = sizes.min(where=sizes > rounding, initial=np.inf)
    flickers = (steps[1:] * steps[:-1] < 0) & (np.abs(sizes[1:] - step) <= rounding)
    rounded = sizes.min() <= rounding and flickers.sum() > np.clip(len(seen) * FLICKERING, 1, BLOCK)
    return float(step**2 / 12 if rounded else rounding**2)


def robust_sd(sizes: Floats, floor: float) -> float:
    """The root mean square, without the sizes that a jump or a spike made."""
    sd = float(np.quantile(sizes, _WITHIN_ONE_SD))
    for _ in range(2):
        sd = math.sqrt(max(float(np.mean(sizes[sizes <= FAR * sd] ** 2)), floor))
    return sd


def _local_sds(sizes: Floats, floor: float) -> tuple[Floats, Bools]:
    """One sd for each stretch, where an exact search finds that the logs of the sizes change; and
    the ``still`` places.

    Next to a noisier stretch, a block takes that one's sd, since the border is not sharp.
    """
    n = len(sizes)
    if (count := min(n // BLOCK, CANDIDATES // 2)) < FEWEST_BLOCKS:
        return np.full(n, robust_sd(sizes, floor)), np.zeros(n, dtype=np.bool_)
    block = n // count
    medians = np.median(sizes[: count * block].reshape(count, block), axis=1)
    blocks = np.minimum(np.arange(n) // block, count - 1)
    noisy = sizes[(medians**2 > floor)[blocks]]
    least = max(floor, (robust_sd(noisy if len(noisy) else sizes, floor) / QUIETEST) ** 2)
    logs = np.log(np.maximum(medians, math.sqrt(least)))
    variance = max(float(np.mean(np.diff(logs) ** 2)) / 2, _LOG_MEDIAN / block)
    signal = Signal(np.zeros(count), logs[None], np.full((1, count), 1 / variance))
    (cuts,) = optima(lines_of(signal, np.arange(1, count)), np.array([2 * math.log(count)]))
    parts = np.split(sizes, block * np.array(cuts, dtype=np.intp))
    each = [robust_sd(part, least) for part in parts]
    sds = np.pad(np.repeat(each, np.diff([0, *cuts, count])), 1, mode="edge")
    widened = np.max([sds[:-2], sds[1:-1], sds[2:]], axis=0)
    silent = [np.mean(part**2 <= floor) > MOST for part in parts]
    still = np.repeat(silent, list(map(len, parts))) & (not all(silent))
    return widened[blocks], still


def _by_segment(sizes: Floats, sds: Floats, jumps: Ints) -> Floats:
    """The sds, raised to those of a second search, which may also cut at the jumps."""
    places = np.arange(len(sds))
    borders = np.setdiff1d([*jumps, *places[1:][np.diff(sds) != 0]], [0, len(sds)])
    apart = ~np.isin(places, [jumps - 1, jumps])  # a jump is no noise
    logs = np.log(np.maximum(sizes, sds / QUIETEST))
    signal = Signal(np.zeros(len(sds)), logs[None], apart[None] / _LOG_SIZE)
    (chosen,) = optima(lines_of(signal, borders), np.array([CAUTION]))
    raised = sds.copy()
    for run in np.split(places, borders[np.array(chosen, dtype=np.intp) - 1]):
        if chosen and np.count_nonzero(apart[run]) >= BLOCK:
            raised[run] = np.maximum(sds[run], robust_sd(sizes[run[apart[run]]], 0.0))
    return raised
