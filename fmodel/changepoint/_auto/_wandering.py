"""Series in which no change can be told from chance, and how to describe them all the same."""

import math
from dataclasses import dataclass

import numpy as np

from fmodel.changepoint._auto._choice import contenders
from fmodel.changepoint._auto._constants import (
    CAUTION,
    GLANCE,
    GLANCE_GROWTH,
    RETURNS,
    SPIKE,
    STRONG,
    VISIBLE,
)
from fmodel.changepoint._auto._criterion import Judge, Judged, Reading, price_of_changes
from fmodel.changepoint._auto._lines import TINY, Signal
from fmodel.changepoint._auto._noise import autoregression
from fmodel.changepoint._auto._spread import outlier_limit, robust_sd


def walk_length(judge: Judge) -> float:
    """The length of the series as a walk, which may drift and jump, but need never return."""
    noises, price, signal = [], judge.jump_price, judge.dithered
    for values, weights, floor in zip(signal.values, signal.weights, judge.floors, strict=True):
        used = weights > 0
        moves, waits = np.diff(values[used]), np.diff(signal.times[used])
        steps = (moves - np.median(moves / waits) * waits) * np.sqrt(weights[used][1:])
        sd = robust_sd(np.abs(steps), floor)
        jumps = (steps / sd) ** 2 / 2 > price_of_changes(1, judge.n, 1)
        steps = np.where(jumps, 0, steps - steps[~jumps].mean())
        noises.append(autoregression(np.append(0, steps), 2, floor))
        price += price_of_changes(int(jumps.sum()), judge.n, 1) + CAUTION * bool(jumps.any())
    return judge.cost(noises) + price


def hidden_walk_length(judge: Judge) -> float:
    """The length of the series as a walk under independent noise, which looks like small steps.

    The differences then have a tridiagonal covariance, which the sine transform makes diagonal.
    """
    from scipy.fft import dst

    length = judge.jump_price
    for values, weights in zip(judge.dithered.values, judge.signal.weights, strict=True):
        steps = np.diff(values[weights > 0]) * np.sqrt(weights[weights > 0][1:])
        n, power = len(steps) + 1, dst(steps, type=1, norm="ortho") ** 2 + TINY
        of_noise = 2 - 2 * np.cos(np.pi * np.arange(1, n) / n)
        spectra = (of_noise + of_walk for of_walk in np.geomspace(1e-5, 1, 11))
        costs = (n * math.log(np.mean(power / s)) + float(np.log(s).sum()) for s in spectra)
        length += min(costs) / 2
    return length


def wanders(judge: Judge, best: Judged) -> bool:
    """Whether a walk is shorter, or the segments are too short to show that the noise returns.

    Short lines can follow any curve, so they are in doubt even if they leave no autocorrelation.
    Two bends close together are a rounded corner, so the shortest such segments count most.
    A crash ends a segment, since the recovery from it does not show that the noise returns.
    """
    trend, cuts, bends = best.reading
    _, breaks, meets = _with_crashes(judge, best.reading)
    sizes = np.diff(breaks, prepend=0, append=len(judge.times)) * judge.n / len(judge.times)
    bent = np.pad(meets[:-1] | meets[1:], 1)[: len(sizes)]
    size = 1 / np.mean(1 / np.where(bent, sizes, sizes.mean()))
    pairs = zip(judge.noises(best.reading), judge.floors, strict=True)
    inexact = [max(noise.autocorrelation, 0) for noise, floor in pairs if noise.variance > floor]
    doubtful = (r for r in inexact if r > STRONG or bends.any() or (trend and len(cuts) > 1))
    if any(size * (1 - r) < RETURNS[trend] for r in doubtful):
        return True
    # A faint but real step is about as long as a hidden walk. Broken lines must be shorter.
    doubt = 0 if trend and len(cuts) else 2 * CAUTION + len(cuts)
    walk = min(walk_length(judge), hidden_walk_length(judge) + doubt)
    return bool(inexact) and walk < best.length


def _seen(n: int) -> int:
    return min(n, round(GLANCE * math.pow(n / GLANCE, GLANCE_GROWTH)))


@dataclass(frozen=True, eq=False)
class Glance:
    """BIC as the eye applies it to a plot: there are few points, and no fine detail.

    The signal is weighted so that what is too small to see has a sum of squares of ``seen``.
    """

    signal: Signal
    n: int

    @property
    def seen(self) -> int:
        return _seen(self.n)

    @property
    def jump_price(self) -> float:
        """A jump costs two bends, so that none stands in the middle of a steep slope."""
        return price_of_changes(1, self.seen, len(self.signal.values))

    @property
    def least_gain(self) -> float:
        return self.jump_price / 2

    def __call__(self, reading: Reading) -> Judged:
        squares = (self.signal.weights * reading.residuals(self.signal) ** 2).sum(axis=1)
        variances = 1 + squares / self.seen
        changes = len(reading.cuts) + reading.trend * reading.jumps
        price = changes * self.jump_price + reading.trend * math.log(self.seen) / 2
        return Judged(reading, self.seen / 2 * float(np.log(variances).sum()) + price, variances)


def turns(judge: Judge) -> Reading:
    """The turns that save most at a glance: those of all the columns, or of one that stands out."""
    used, wholes = judge.signal.weights > 0, [c.values + c.season for c in judge.columns]
    totals = np.array([u.sum() * np.var(whole[u]) for u, whole in zip(used, wholes, strict=True)])
    unseen = VISIBLE * totals + [column.floor * judge.n for column in judge.columns]
    weights = used * _seen(judge.n) / unseen[:, None]

    def saving(rows: slice) -> tuple[float, Reading]:
        signal = Signal(judge.times, judge.signal.values[rows], weights[rows])
        found = contenders(Glance(signal, judge.n))
        uncut = next(one for one in found if not len(one.reading.cuts))
        return uncut.length - found[0].length, found[0].reading

    alone = [slice(i, i + 1) for i in range(len(used))] if len(used) > 1 else []
    savings = list(map(saving, [slice(None), *alone]))
    _, best = max(savings, key=lambda pair: pair[0])
    best = best._replace(trend=any(reading.trend for _, reading in savings))
    return _with_crashes(judge, best)


def _with_crashes(judge: Judge, reading: Reading) -> Reading:
    """With a cut in each crash, which is plain to see even if it is too brief to save much.

    A crash or a leap is a move within one point of the glance. It exceeds the moves before and
    after it by more than chance allows, and by more than the sd of the whole column.
    """
    cuts = dict(zip(reading.cuts.tolist(), reading.bends.tolist(), strict=True))
    for column in judge.columns:
        y = column.values[at := np.flatnonzero(column.used)]
        width = len(y) // _seen(len(y))
        moves = y[width:] - y[:-width]
        around = np.pad(moves, width, mode="edge")
        excess = moves - np.median([around[: len(moves)], moves, around[2 * width :]], axis=0)
        chance = outlier_limit(len(y)) * robust_sd(np.abs(moves - np.median(moves)), column.floor)
        while abs(excess[i := int(np.abs(excess).argmax())]) > max(chance, y.std()):
            steps = np.diff(y[i : i + width + 1]) * np.sign(excess[i])
            steep = at[i + 1 + np.flatnonzero(steps.max() - steps <= abs(steps.max()) / 2)]
            if not any(steep[0] - SPIKE <= cut <= steep[-1] + SPIKE for cut in cuts):
                cuts[int(steep[0])] = False
            excess[max(i - width, 0) : i + width + 1] = 0
    places = sorted(cuts)
    bends = np.array([cuts[cut] for cut in places], dtype=np.bool_)
    return Reading(reading.trend, np.array(places, dtype=np.intp), bends)
