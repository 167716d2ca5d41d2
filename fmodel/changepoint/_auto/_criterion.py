"""The partitions of a series into levels or lines, and the criterion that chooses among them.

The criterion is BIC, in nats: a price for each change, and the cost of the residuals as
autoregressive noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from fmodel.changepoint._auto._constants import FEW, LONG, MARGIN, ROUNDS
from fmodel.changepoint._auto._lines import (
    TINY,
    Signal,
    height,
    lines_of,
    proposals,
    refined,
    residuals,
)
from fmodel.changepoint._auto._noise import (
    Column,
    Noise,
    autoregression,
    outlier_limit,
    overlap,
    signal_of,
    with_local_noise,
)
from fmodel.core import Bools, Floats, Ints


class Partition(NamedTuple):
    trend: bool
    """Whether the segments are lines, and not levels."""
    cuts: Ints
    bends: frozenset[int] = frozenset()
    """The cuts at which the lines meet. At the others they jump."""

    @property
    def parameters(self) -> int:
        """The places of the cuts, and one column's levels and slopes."""
        return len(self.cuts) + (1 + self.trend) * (len(self.cuts) + 1)

    def residuals(self, signal: Signal) -> Floats:
        return residuals(signal.with_trend(self.trend), self.cuts)


class Scored(NamedTuple):
    partition: Partition
    bic: float
    variances: Floats
    """For each column, the variance of independent noise that would hide changes as well."""


def price_of_changes(count: int, n: int, columns: int) -> float:
    """Each has a place, and a new level or slope for each column. Shorter segments need less."""
    return (1 + columns / 2) * (count * math.log(n) - math.lgamma(count + 1))


@dataclass(frozen=True, eq=False)
class Scorer:
    """The criterion, for one series."""

    times: Floats
    columns: Sequence[Column]

    @cached_property
    def signal(self) -> Signal:
        return signal_of(self.times, self.columns)

    @cached_property
    def n(self) -> int:
        """The positions at which some column has a value."""
        return int(np.count_nonzero(self.signal.weights.any(axis=0)))

    @cached_property
    def floors(self) -> list[float]:
        """The least variance of each column's noise, in units of its local variance."""
        return [column.floor * float(np.mean(column.sds**-2)) for column in self.columns]

    @property
    def least_gain(self) -> float:
        """What each change must gain by itself."""
        return price_of_changes(1, self.n, len(self.columns)) + MARGIN

    @property
    def jump_price(self) -> float:
        """What a jump between lines costs beyond a bend."""
        return len(self.columns) / 2 * math.log(self.n)

    def price(self, partition: Partition) -> float:
        """One slope costs as much as two, or else a faint step would pass for a trend.

        A bend has a new slope, but no new level.
        """
        k, d = len(partition.cuts), len(self.columns)
        free = max(1 + k - len(partition.bends), 2)
        slopes = partition.trend * free * d / 2 * math.log(self.n / (k + 1))
        crowding = partition.parameters**2 / max(self.n - partition.parameters, 1)  # as in AICc
        return (
            price_of_changes(k, self.n, d) + slopes + crowding + MARGIN * (k > 0 or partition.trend)
        )

    def noises(self, partition: Partition) -> list[Noise]:
        """Each column's noise, in units of its local sd."""
        rows = zip(partition.residuals(self.signal), self.signal.weights, self.floors, strict=True)
        return [
            autoregression((left * np.sqrt(w))[w > 0], partition.parameters, floor)
            for left, w, floor in rows
        ]

    def cost(self, noises: Sequence[Noise]) -> float:
        if len(noises) == 1:
            return noises[0].cost
        table = np.zeros(self.signal.weights.shape)
        for row, w, noise in zip(table, self.signal.weights, noises, strict=True):
            places = np.flatnonzero(w)[len(noise.coefficients) :]
            row[places] = noise.innovations / math.sqrt(noise.innovation_variance)
        return sum(noise.cost for noise in noises) - overlap(table)

    def __call__(self, partition: Partition) -> Scored:
        noises = self.noises(partition)
        long_runs = np.array([noise.long_run for noise in noises])
        return Scored(partition, self.cost(noises) + self.price(partition), long_runs)


def best_partition(times: Floats, columns: Sequence[Column]) -> tuple[Scorer, Scored]:
    """The partition of the columns that has the lowest BIC.

    An item that makes a segment by itself, such as one half way up a step, is an outlier.
    """
    scorer = Scorer(times, [with_local_noise(times, column) for column in columns])
    best, used = _lowest_bic(scorer), scorer.signal.weights > 0
    places, lone = np.flatnonzero(used.any(axis=0)), np.zeros_like(used)
    firsts = np.searchsorted(places, np.append(0, best.partition.cuts))
    lone[:, places[firsts[np.diff(firsts, append=len(places)) == 1]]] = True
    if not lone.any() or (used & ~lone).sum(axis=1).min() < 2:
        return scorer, best
    scorer = _with_outliers(scorer, lone & used | [column.outliers for column in scorer.columns])
    return scorer, _lowest_bic(scorer)


def _lowest_bic(scorer: Scorer) -> Scored:
    """Of the partitions with no change, and of the best few proposals once they are refined."""
    partitions = (
        Partition(trend, cuts)
        for trend in (False, True)
        for cuts in proposals(scorer.signal.with_trend(trend), scorer.least_gain / 2)
    )
    most = max(scorer.n / 2, min(scorer.n - 1, 3), 1)
    scored = sorted((scorer(r) for r in partitions if r.parameters <= most), key=attrgetter("bic"))
    uncut = [one for one in scored if not len(one.partition.cuts)]
    finalists = [one for one in scored if len(one.partition.cuts)][: FEW if scorer.n <= LONG else 1]
    return min([*uncut, *(_settled(scorer, one) for one in finalists)], key=attrgetter("bic"))


def _settled(scorer: Scorer, now: Scored) -> Scored:
    """Move the cuts until they stay, and drop each that does not repay its price by itself."""
    for _ in range(ROUNDS):
        trend, old, _bends = now.partition
        signal = scorer.signal.with_trend(trend)
        signal = replace(signal, weights=signal.weights / now.variances[:, None])
        cuts, bends = refined(signal, old, scorer.least_gain, trend * scorer.jump_price)
        now = scorer(Partition(trend, cuts, frozenset(cuts[bends].tolist())))
        if np.array_equal(cuts, old):
            break
    return now


def _with_outliers(scorer: Scorer, outliers: Bools) -> Scorer:
    pairs = zip(scorer.columns, outliers, strict=True)
    return Scorer(scorer.times, [column._replace(outliers=row) for column, row in pairs])


def _segment_sds(scorer: Scorer, partition: Partition, lines: Floats) -> Floats:
    """The local sd, scaled to fit the residuals; more, if the segment's own is larger."""
    starts = np.append(0, partition.cuts)
    counts = np.add.reduceat(1.0 * (scorer.signal.weights > 0), starts, axis=1)
    pooled = np.maximum(lines[5].sum(axis=1) / counts.sum(axis=1), scorer.floors)[:, None]
    scales = np.maximum(pooled, lines[5] / np.maximum(counts, 1))
    sds: Floats = np.sqrt(scales * (counts + TINY) / (lines[0] + TINY))
    return sds


def with_exact_jumps(scorer: Scorer, partition: Partition) -> Partition:
    """Each jump at its likeliest place, under each side's own sd and the autocorrelation.

    The first values after a jump can look like a spike to a running median. So outliers count
    here too, but no value counts for more than an outlier does.
    """
    signal, cuts = scorer.signal.with_trend(partition.trend), partition.cuts.copy()
    values, lines = np.array([column.values for column in scorer.columns]), lines_of(signal, cuts)
    left = partition.residuals(signal) * np.sqrt(signal.weights)
    total = (left**2).sum(axis=1) + scorer.n * np.array(scorer.floors)
    carried = np.clip((left[:, 1:] * left[:, :-1]).sum(axis=1) / total, 0, 0.999)[:, None]
    sds = _segment_sds(scorer, partition, lines) * np.sqrt(1 - carried**2)

    def costs(now: Floats, past: Floats, segment: int) -> Floats:
        sd = sds[:, segment, None]
        sizes = np.abs(now[:, 1:] - carried * np.nan_to_num(past[:, :-1])) / sd
        each: Floats = np.nansum(
            np.minimum(sizes, outlier_limit(scorer.n)) ** 2 / 2 + np.log(sd), 0
        )
        return each

    ends = [0, *cuts.tolist(), len(signal)]
    for i in (i for i, cut in enumerate(ends[1:-1]) if cut not in partition.bends):
        span = slice((ends[i] + ends[i + 1]) // 2, (ends[i + 1] + ends[i + 2]) // 2 + 1)
        t, y = signal.times[span], values[:, span]
        old, new = (y - height(lines[..., j : j + 1], t) for j in (i, i + 1))
        before, at, after = costs(old, old, i), costs(new, old, i + 1), costs(new, new, i + 1)
        cuts[i] = span.start + 1 + int(((before - after).cumsum() - before + at).argmin())
    return partition._replace(cuts=cuts)


def with_fewer_outliers(scorer: Scorer, partition: Partition) -> Scorer:
    """With the outliers let back in that lie near their segment's level or line."""
    signal = scorer.signal.with_trend(partition.trend)
    lines = lines_of(signal, partition.cuts)
    outliers = np.array([column.outliers for column in scorer.columns])
    rows, places = np.nonzero(outliers)
    segments = np.searchsorted(partition.cuts, places, "right")
    values = np.array([column.values for column in scorer.columns])[rows, places]
    away = np.abs(values - height(lines[:, rows, segments], signal.times[places]))
    sds = _segment_sds(scorer, partition, lines)[rows, segments]
    outliers[rows, places] = away > outlier_limit(scorer.n) * sds
    return _with_outliers(scorer, outliers)
