"""A second look at the outliers, now that the segments are known.

The first values after a jump can look like a spike to a running median. So a change may move past
values that were set aside, and a value that lies on its segment's level or line is let back in.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fmodel.changepoint._auto._columns import OUTLIER, Column
from fmodel.changepoint._auto._noise import Lines, Noise, lines_of
from fmodel.core import Bools, Floats, Ints


class _Fit(NamedTuple):
    column: Column
    lines: Lines
    sd: float

    def misfits(self, times: Ints, segments: Ints | int) -> Floats:
        """The distances from those segments' lines, in sds, up to an outlier's; 0 for a gap."""
        away = np.abs(self.column.everything[times] - self.lines.at(times, segments))
        return np.nan_to_num(np.minimum(away, OUTLIER * self.sd) / self.sd)

    def readmitted(self, changes: Sequence[int]) -> Column:
        column, times = self.column, np.flatnonzero(self.column.outliers)
        fine = times[self.misfits(times, np.searchsorted(changes, times, "right")) < OUTLIER - 1e-9]
        outliers = column.outliers.copy()
        outliers[fine] = False
        return replace(column, outliers=outliers)


def _moved(fits: Sequence[_Fit], doubtful: Bools, i: int, change: int, room: range) -> int:
    """The best place for change ``i`` within the run of doubtful positions that it touches."""
    low = high = change
    while low - 1 in room and doubtful[low - 1]:
        low -= 1
    while high + 1 in room and doubtful[high]:
        high += 1
    if low == high:
        return change
    times = np.arange(low, high)
    losses = np.sum([f.misfits(times, i) ** 2 - f.misfits(times, i + 1) ** 2 for f in fits], axis=0)
    return high - int(np.argmin(np.append(0.0, losses.cumsum())[::-1]))


def reviewed(
    columns: Sequence[Column], noises: Sequence[Noise], changes: Sequence[int], trend: bool
) -> tuple[list[Column], list[int]]:
    """The columns with fewer outliers, and the changes. None moves half way to its neighbour."""
    fits = [
        _Fit(column, lines_of(column, changes, trend), math.sqrt(noise.variance))
        for column, noise in zip(columns, noises, strict=True)
    ]
    doubtful = np.any([column.outliers for column in columns], axis=0)
    ends = [0, *changes, len(doubtful)]
    rooms = (
        range((a + b) // 2 + 1, (b + c + 1) // 2)
        for a, b, c in zip(ends, ends[1:], ends[2:], strict=False)
    )
    moved = [_moved(fits, doubtful, i, changes[i], room) for i, room in enumerate(rooms)]
    return [fit.readmitted(moved) for fit in fits], moved
