"""Series that do not return to any level or line: how to know them, and what to say of them."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fmodel.changepoint._auto._constants import (
    APART,
    BLOCK,
    FAR,
    FEW,
    MARGIN,
    RETURNS,
    STRETCHES,
    TURN,
    VISIBLE,
)
from fmodel.changepoint._auto._criterion import Partition, Scored, Scorer, price_of_changes
from fmodel.changepoint._auto._lines import TINY, Signal, lines_of
from fmodel.changepoint._auto._noise import autoregression, outlier_limit, robust_sd
from fmodel.changepoint._segment import segment
from fmodel.core import Floats, Penalty, run
from fmodel.models import LinearRegression, product


def _steps(scorer: Scorer) -> Iterator[tuple[Floats, float]]:
    """Each column's steps less their drift, in units of the local sd; and their robust sd."""
    signal = scorer.signal
    for values, weights, floor in zip(signal.values, signal.weights, scorer.floors, strict=True):
        used = weights > 0
        moves, waits = np.diff(values[used]), np.diff(signal.times[used])
        uneven = waits if np.ptp(waits) else None  # weights would cost a sort
        drift = np.quantile(moves / waits, 0.5, weights=uneven, method="inverted_cdf")
        steps = (moves - drift * waits) * np.sqrt(weights[used][1:])
        yield steps, robust_sd(np.abs(steps), floor)


def walk_bic(scorer: Scorer, hidden: bool = False) -> float:
    """The BIC of the series as a walk, which may drift and jump, but need never return.

    Its steps are an autoregression. Or it is ``hidden`` under independent noise, and so looks like
    small changes of level.
    """
    walks, price = [], scorer.jump_price
    for steps, sd in _steps(scorer):
        jumps = (steps / sd) ** 2 / 2 > price_of_changes(1, scorer.n, 1)
        walks.append(np.where(jumps, 0, steps - steps[~jumps].mean()))
        price += price_of_changes(int(jumps.sum()), scorer.n, 1) + MARGIN * bool(jumps.any())
    if hidden:
        return sum(map(_under_noise, walks)) + price
    pairs = zip(walks, scorer.floors, strict=True)
    return scorer.cost([autoregression(np.append(0, w), 2, floor) for w, floor in pairs]) + price


def _under_noise(steps: Floats) -> float:
    """These steps have a tridiagonal covariance, which the sine transform makes diagonal."""
    from scipy.fft import dst

    n, power = len(steps) + 1, dst(steps, type=1, norm="ortho") ** 2 + TINY
    of_noise = 2 - 2 * np.cos(np.pi * np.arange(1, n) / n)
    spectra = (of_noise + of_walk for of_walk in np.geomspace(1e-5, 1, 11))
    return min(n * math.log(np.mean(power / s)) + float(np.log(s).sum()) for s in spectra) / 2


def is_wandering(scorer: Scorer, best: Scored) -> bool:
    """Whether a walk has a lower BIC, or the segments are too short to show that the noise returns.

    Levels whose noise has an autocorrelation below a half need not show that, since short series
    seldom can. Short lines can follow any curve, so they must.
    """
    trend, cuts, bends = best.partition
    size = scorer.n / (len(cuts) + 1)
    pairs = zip(scorer.noises(best.partition), scorer.floors, strict=True)
    inexact = [max(noise.autocorrelation, 0) for noise, floor in pairs if noise.variance > floor]
    doubtful = (r for r in inexact if r > 1 / 2 or bends or (trend and len(cuts) > 1))
    if any(size * (1 - r) < RETURNS[trend] for r in doubtful):
        return True
    walk = min(walk_bic(scorer), walk_bic(scorer, hidden=True) + _margin(scorer, best))
    return bool(inexact) and walk < best.bic


def _margin(scorer: Scorer, best: Scored) -> float:
    """The nats by which a hidden walk must win, since a faint step fits only about as well.

    Lines are steps only as far as they are parallel, so they lose what their own slopes gained.
    """
    trend, cuts, _ = best.partition
    if not (trend and len(cuts)):
        return 2 * MARGIN + len(cuts)
    spreads, slopes = lines_of(scorer.signal, cuts)[3:5]
    common = np.average(slopes, 1, spreads + TINY, keepdims=True)
    gained = float((spreads * (slopes - common) ** 2).sum(axis=1) @ (1 / best.variances)) / 2
    return max(MARGIN + len(cuts) - gained, 0)


def tested_steps(scorer: Scorer) -> Partition:
    """Lines that part at each step that is far larger than the wandering's own, and can be seen.

    The steps follow an autoregression, which gives the score test of a lasting shift at each place.
    So a spike, or noise on top of the walk, is no shift. A crash of several steps counts once.
    """
    from scipy.ndimage import maximum_filter1d

    found = list[int]()
    for (steps, sd), floor, column in zip(
        _steps(scorer), scorer.floors, scorer.columns, strict=True
    ):
        waits = np.diff(scorer.times[at := np.flatnonzero(column.used)])
        steps = steps / np.sqrt(np.maximum(waits / np.median(waits), 1))  # a walk goes on in a gap
        large = np.abs(steps) > FAR * sd
        whitening = np.append(1, -autoregression(steps * ~large, 1, floor).coefficients)
        innovations = np.convolve(steps, whitening)[: len(steps)]
        scores = np.abs(np.convolve(innovations[::-1], whitening)[: len(steps)][::-1])
        nearby = maximum_filter1d(scores, 2 * BLOCK + 1)
        peaks = np.sort(scores[scores == nearby])
        chance = outlier_limit(len(at)) * robust_sd(scores, floor)
        apart = peaks[peaks > np.maximum(APART * np.append(0, peaks[:-1]), chance)]
        tested = (nearby >= apart.min(initial=np.inf)) & (large | (scores == nearby))
        tested &= np.diff(column.values[at]) ** 2 > VISIBLE * column.values[at].var()
        for i in np.flatnonzero(tested & ~np.append(False, tested[:-1])):
            # The first values after a step can look like outliers, so they help to place it.
            span = at[i] + np.flatnonzero(~np.isnan(column.values[at[i] : at[i + 1] + 1]))
            found.append(span[1 + np.argmax(np.diff(column.values[span]) * steps[i])])
    return Partition(True, np.unique(found).astype(np.intp))


def with_turns(scorer: Scorer, tested: Partition) -> Partition:
    """The best straight lines between the tested steps, by the exact search.

    A turn must save a tenth of one line's residual sum of squares, and a hundredth of the total.
    Each column counts in units of its own sd. A long series is searched in blocks.
    """
    times, cuts = scorer.times, tested.cuts.tolist()
    values = np.array(
        [
            np.interp(times, times[c.used], c.values[c.used])
            / math.sqrt((c.values + c.season)[c.used].var() + c.floor)
            for c in scorer.columns
        ]
    )
    signal = Signal(times, values, np.ones(values.shape))
    least = max(TURN * lines_of(signal, tested.cuts[:0])[5].sum(), VISIBLE * values.size)
    block = math.ceil(len(times) / (BLOCK * STRETCHES))
    starts = np.union1d(np.arange(0, len(times), block), tested.cuts)
    means = lines_of(signal, starts[1:])[1:3]  # of the time and the value, by column and block
    rows = means.T.reshape(len(starts), -1)
    model, penalty = product(*[LinearRegression(1, sd=1)] * len(values)), Penalty(least / block / 2)
    for a, b in pairwise([0, *starts.searchsorted(tested.cuts), len(starts)]):
        if b - a >= FEW:
            found = run(segment(rows[a:b], model, criterion=penalty, min_size=2))
            cuts += starts[a:b][list(found.changes)].tolist()
    return Partition(True, np.array(sorted(cuts), dtype=np.intp))
