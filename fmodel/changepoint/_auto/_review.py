"""A second look at the jumps and the outliers, now that each segment has a noise of its own."""

import numpy as np

from fmodel.changepoint._auto._constants import CANDIDATES
from fmodel.changepoint._auto._criterion import Judge, Reading
from fmodel.changepoint._auto._lines import TINY, height, lines_of
from fmodel.changepoint._auto._spread import measured, outlier_limit
from fmodel.core import Bools, Floats


def _with_outliers(judge: Judge, outliers: Bools) -> Judge:
    pairs = zip(judge.columns, outliers, strict=True)
    return Judge(judge.times, [column._replace(outliers=row) for column, row in pairs])


def with_segment_sds(judge: Judge, reading: Reading) -> Judge:
    """Measured again, since a short noisy segment is hard to see before its ends are known."""
    if not 0 < reading.jumps <= CANDIDATES:
        return judge
    columns = [measured(judge.times, c, reading.cuts[~reading.bends]) for c in judge.columns]
    same = all(np.array_equal(a.sds, b.sds) for a, b in zip(columns, judge.columns, strict=True))
    return judge if same else Judge(judge.times, columns)


def without_lone_items(judge: Judge, reading: Reading) -> Judge:
    """An item that makes a segment by itself, such as one half way up a step, is an outlier."""
    used = judge.signal.weights > 0
    places = np.flatnonzero(used.any(axis=0))
    firsts = np.searchsorted(places, np.append(0, reading.cuts))
    lone = np.zeros_like(used)
    lone[:, places[firsts[np.diff(firsts, append=len(places)) == 1]]] = True
    if not lone.any() or (used & ~lone).sum(axis=1).min() < 2:
        return judge
    return _with_outliers(judge, lone & used | [column.outliers for column in judge.columns])


def _segment_sds(judge: Judge, reading: Reading, lines: Floats) -> Floats:
    """The local sd, scaled to fit the residuals; more, if the segment's own is larger."""
    counts = np.add.reduceat(1.0 * (judge.signal.weights > 0), np.append(0, reading.cuts), axis=1)
    pooled = np.maximum(lines[5].sum(axis=1) / counts.sum(axis=1), judge.floors)[:, None]
    scales = np.maximum(pooled, lines[5] / np.maximum(counts, 1))
    sds: Floats = np.sqrt(scales * (counts + TINY) / (lines[0] + TINY))
    return sds


def placed(judge: Judge, reading: Reading) -> Reading:
    """Each jump at its likeliest place, under each side's own sd and the autocorrelation.

    The first values after a jump can look like a spike to a running median. So outliers count
    here too, but no value counts for more than an outlier does.
    """
    if not reading.jumps:
        return reading
    signal, cuts = judge.signal.with_trend(reading.trend), reading.cuts.copy()
    values, lines = np.array([column.values for column in judge.columns]), lines_of(signal, cuts)
    left = reading.residuals(signal) * np.sqrt(signal.weights)
    total = (left**2).sum(axis=1) + judge.n * np.array(judge.floors)
    carried = np.clip((left[:, 1:] * left[:, :-1]).sum(axis=1) / total, 0, 0.999)[:, None]
    sds = _segment_sds(judge, reading, lines) * np.sqrt(1 - carried**2)

    def costs(now: Floats, past: Floats, segment: int) -> Floats:
        sd = sds[:, segment, None]
        sizes = np.abs(now[:, 1:] - carried * np.nan_to_num(past[:, :-1])) / sd
        each: Floats = np.nansum(np.minimum(sizes, outlier_limit(judge.n)) ** 2 / 2 + np.log(sd), 0)
        return each

    ends = [0, *cuts.tolist(), len(signal)]
    for i in np.flatnonzero(~reading.bends).tolist():
        span = slice((ends[i] + ends[i + 1]) // 2, (ends[i + 1] + ends[i + 2]) // 2 + 1)
        t, y = signal.times[span], values[:, span]
        old, new = (y - height(lines[..., j : j + 1], t) for j in (i, i + 1))
        before, at, after = costs(old, old, i), costs(new, old, i + 1), costs(new, new, i + 1)
        cuts[i] = span.start + 1 + int(((before - after).cumsum() - before + at).argmin())
    return reading._replace(cuts=cuts)


def readmitted(judge: Judge, reading: Reading) -> Judge:
    """With the outliers let back in that lie near their segment's level or line."""
    signal = judge.signal.with_trend(reading.trend)
    lines, outliers = lines_of(signal, reading.cuts), np.array([c.outliers for c in judge.columns])
    rows, places = np.nonzero(outliers)
    segments = np.searchsorted(reading.cuts, places, "right")
    values = np.array([column.values for column in judge.columns])[rows, places]
    away = np.abs(values - height(lines[:, rows, segments], signal.times[places]))
    sds = _segment_sds(judge, reading, lines)[rows, segments]
    outliers[rows, places] = away > outlier_limit(judge.n) * sds
    return _with_outliers(judge, outliers)
