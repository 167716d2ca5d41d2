"""Weighted least-squares lines through stretches of a series, and the searches that propose cuts.

A level is a line with no time. Stacks and ``segment`` have no weights and take one penalty. Here
one pass serves a whole ladder of penalties, with weights, at any length and with nothing compiled.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fmodel.changepoint._auto._constants import BLOCK, LONG, STRETCHES
from fmodel.changepoint._partition import trace_back
from fmodel.core import Bools, Floats, Ints

TINY = 1e-100  # added to a divisor that is 0 where a stretch has no value, or only one


@dataclass(frozen=True, eq=False)
class Signal:
    """A series as the searches read it, with one row of ``values`` and ``weights`` a column.

    A weight is one over the variance of the noise. It is 0 for a missing value or an outlier.
    """

    times: Floats
    values: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.times)

    def with_trend(self, trend: bool) -> Self:
        """Without a trend time stands still, so that every line is a level."""
        return self if trend else replace(self, times=np.zeros(len(self)))


def lines_of(signal: Signal, cuts: Ints) -> Floats:
    """The line of each column between each two cuts, as an array of field, column and stretch.

    The fields are the weight, the mean time, the mean value, the sum of squares of time about its
    mean, the slope, and the sum of squared residuals.
    """
    starts, w = np.append(0, cuts), signal.weights
    sizes = np.diff(starts, append=len(signal))
    weight = np.add.reduceat(w, starts, axis=1)

    def centred(xs: Floats) -> tuple[Floats, Floats]:
        mean = np.add.reduceat(w * xs, starts, axis=1) / (weight + TINY)
        return mean, xs - mean.repeat(sizes, axis=1)

    (time, t), (value, y) = centred(signal.times), centred(signal.values)
    wt = w * t
    spread = np.add.reduceat(wt * t, starts, axis=1)
    spread[np.add.reduceat(w > 0, starts, axis=1, dtype=np.intp) < 2] = 0  # and not rounding
    slope = np.add.reduceat(wt * y, starts, axis=1) / (spread + TINY) * (spread > 0)
    y -= slope.repeat(sizes, axis=1) * t
    return np.array(
        [weight, time, value, spread, slope, np.add.reduceat(w * y * y, starts, axis=1)]
    )


def merged(a: Floats, b: Floats) -> Floats:
    """The lines of two stretches taken as one. No large squares are subtracted, so a steep trend
    does not hide small noise."""
    weight = a[0] + b[0]
    share = b[0] / (weight + TINY)
    pull, dt, dy = a[0] * share, b[1] - a[1], b[2] - a[2]
    spread = a[3] + b[3] + pull * dt * dt
    slope = (a[3] * a[4] + b[3] * b[4] + pull * dt * dy) / (spread + TINY)
    misfit = a[3] * (a[4] - slope) ** 2 + b[3] * (b[4] - slope) ** 2 + pull * (dy - slope * dt) ** 2
    return np.array(
        [weight, a[1] + share * dt, a[2] + share * dy, spread, slope, a[5] + b[5] + misfit]
    )


def height(lines: Floats, times: Floats) -> Floats:
    heights: Floats = lines[2] + lines[4] * (times - lines[1])
    return heights


def residuals(signal: Signal, cuts: Ints) -> Floats:
    """What the lines between the cuts leave of the values."""
    sizes = np.diff(cuts, prepend=0, append=len(signal))
    time, value, slope = lines_of(signal, cuts)[[1, 2, 4]].repeat(sizes, axis=2)
    left: Floats = signal.values - value - slope * (signal.times - time)
    return left


def proposals(signal: Signal, least: float) -> Iterator[Ints]:
    """The best cuts for each penalty from ``least`` nats up, each set once, down to none.

    A long series is first merged into ``STRETCHES`` stretches, the cheapest merges first. While
    more than that are worth their penalty, they are the proposal as they stand.
    """
    n = len(signal)
    size = 1 if n <= STRETCHES else 2 if n <= LONG else BLOCK
    steepest = _steepest(signal, max(n // BLOCK, STRETCHES) // 4)  # or a merge might hide a jump
    cuts = np.flatnonzero(np.bincount(np.append(np.arange(size, n, size), steepest)))
    lines, penalty, proposed = lines_of(signal, cuts), least, 0
    while len(cuts) > STRETCHES:
        pairs = merged(lines[..., :-1], lines[..., 1:])
        losses = (pairs[5] - lines[5, :, :-1] - lines[5, :, 1:]).sum(axis=0) / 2
        if losses.min() > penalty:
            if len(cuts) != proposed:
                yield cuts
            penalty, proposed = 4 * losses.min(), len(cuts)
        at = _apart(losses <= min(penalty, float(np.median(losses))))
        lines[..., at] = pairs[..., at]
        lines, cuts = np.delete(lines, at + 1, axis=2), np.delete(cuts, at)
    cuts = np.union1d(cuts, steepest[: STRETCHES // 4])
    most = lines_of(signal, cuts[:0])[5].sum() / 2
    ladder = penalty * 2 ** (np.arange(2 * math.log2(max(most / penalty, 1)) + 2) / 2)
    yield from _optima(lines_of(signal, cuts), cuts, ladder)


def _steepest(signal: Signal, count: int) -> Ints:
    """Where the steps between neighbours differ most from the usual step, the most first."""
    steps, w = np.diff(signal.values), signal.weights
    sizes = (steps - np.median(steps, axis=1)[:, None]) ** 2 * np.minimum(w[:, 1:], w[:, :-1])
    totals = -sizes.sum(axis=0)
    top = np.argpartition(totals, min(count, len(totals) - 1))[:count]
    return 1 + top[np.argsort(totals[top], kind="stable")]


def _apart(wanted: Bools) -> Ints:
    """Every other place of each run of wanted ones, so that no two are neighbours."""
    places = np.arange(len(wanted))
    return np.flatnonzero((places - np.maximum.accumulate(np.where(wanted, -1, places))) % 2)


def _optima(lines: Floats, cuts: Ints, penalties: Floats) -> list[Ints]:
    """The best of the cuts between these stretches, exactly, for each penalty; each set once."""
    count, open_ = lines.shape[2], lines.copy()
    best = np.zeros((len(penalties), count + 1))
    last = np.zeros(best.shape, dtype=np.int32)
    for stop in range(1, count + 1):
        open_[..., : stop - 1] = merged(open_[..., : stop - 1], lines[..., stop - 1 : stop])
        totals = best[:, :stop] + open_[5, :, :stop].sum(axis=0) / 2
        last[:, stop], best[:, stop] = totals.argmin(axis=1), totals.min(axis=1) + penalties
    distinct = dict.fromkeys(tuple(trace_back(last[i])) for i in range(len(last)))
    return [cuts[np.array(chosen, dtype=np.intp) - 1] for chosen in distinct]


def refined(signal: Signal, cuts: Ints, penalty: float, jump: float) -> tuple[Ints, Bools]:
    """Each cut moved to its best place between its neighbours, or dropped if it gains too little.

    The lines meet at a cut, which is then a bend, unless parting gains ``jump`` nats more. A cut
    near an end of its span must gain more than one in the middle, since chance gains gather there
    (Csörgő and Horváth, 1997).
    """
    lines, kept, bends = lines_of(signal, cuts), [0], []
    for i, stop in enumerate([*cuts[1:].tolist(), len(signal)][: len(cuts)]):
        span = slice(kept[-1], stop)
        t, y, w = signal.times[span], signal.values[:, span], signal.weights[:, span]
        heads, end, end_variance = _prefix_lines(t, y, w, lines[..., i : i + 1], t[1:])
        back = _prefix_lines(t[::-1], y[:, ::-1], w[:, ::-1], lines[..., i + 1 : i + 2], t[:0:-1])
        tails, start, start_variance = (field[..., ::-1] for field in back)
        meeting = ((start - end) ** 2 / (end_variance + start_variance)).sum(axis=0) / 2
        costs = heads[:-1] + tails[1:] + np.minimum(meeting, jump)
        at = int(costs.argmin())
        share, count = (at + 1) / len(t), int(np.count_nonzero(w))
        gain = _with_own_sd(heads[-1], count) - _with_own_sd(costs[at], count)
        if gain > penalty - math.log(4 * share * (1 - share)) / 2:
            kept.append(span.start + at + 1)
            bends.append(meeting[at] < jump)
    return np.array(kept[1:], dtype=np.intp), np.array(bends, dtype=np.bool_)


def _with_own_sd(cost: float, count: int) -> float:
    """The cost of a span of ``count`` values, which may pay for a larger sd than the weights'."""
    ratio = 2 * cost / max(count, 1)
    return min(cost, (count * (1 + math.log(ratio)) + math.log(count)) / 2) if ratio > 1 else cost


def _prefix_lines(
    times: Floats, values: Floats, w: Floats, near: Floats, knots: Floats
) -> tuple[Floats, Floats, Floats]:
    """The cost of the line through each prefix, and its height at a knot with that one's variance.

    The sums are taken about the line ``near``, which keeps them small where the fit is good.
    """
    t, y = times - times[0], values - height(near, times)
    wt, wy = w * t, w * y
    n, st, sy, stt, sty, syy = np.array([w, wt, wy, wt * t, wt * y, wy * y]).cumsum(axis=2)
    time, value = st / (n + TINY), sy / (n + TINY)
    spread, both = stt - st * time, sty - st * value
    spread[spread <= 1e-12 * stt] = 0
    slope = both / (spread + TINY) * (spread > 0)
    reach = knots - times[0] - time[:, :-1]
    return (
        (syy - sy * value - slope * both).sum(axis=0) / 2,
        height(near, knots) + value[:, :-1] + slope[:, :-1] * reach,
        1 / (n[:, :-1] + TINY) + reach**2 / (spread[:, :-1] + TINY),
    )
