"""Weighted least-squares lines through stretches of a series. A level is a line with no time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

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

    def noisier(self, factors: Floats) -> Self:
        """With each column's variance times its factor."""
        return replace(self, weights=self.weights / factors[:, None])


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


def joined(lines: Floats, knots: Floats, bends: Bools) -> Floats:
    """The best lines that meet at each knot that is a bend, by Lagrange multipliers."""
    from scipy.linalg import solve_banded

    lines = lines.copy()
    for line in lines.swapaxes(0, 1):
        of_value, of_slope = 1 / (line[0] + TINY), 1 / (line[3] + TINY)  # their variances
        meet = bends & (line[3, :-1] > 0) & (line[3, 1:] > 0)
        before, after = knots - line[1, :-1], knots - line[1, 1:]
        own = of_value[:-1] + of_slope[:-1] * before**2 + of_value[1:] + of_slope[1:] * after**2
        shared = -(of_value[1:-1] + of_slope[1:-1] * after[:-1] * before[1:]) * meet[:-1] * meet[1:]
        steps = height(line[:, 1:], knots) - height(line[:, :-1], knots)
        bands = np.array([np.append(0, shared), own, np.append(shared, 0)])
        force = solve_banded((1, 1), bands, steps * meet, check_finite=False)
        line[2] += of_value * (np.append(force, 0) - np.append(0, force))
        line[4] += of_slope * (np.append(force * before, 0) - np.append(0, force * after))
    return lines


def residuals(signal: Signal, cuts: Ints, bends: Bools | None = None) -> Floats:
    """What the lines between the cuts leave of the values."""
    lines = lines_of(signal, cuts)
    if bends is not None and bends.any():
        lines = joined(lines, signal.times[cuts], bends)
    sizes = np.diff(cuts, prepend=0, append=len(signal))
    time, value, slope = lines[[1, 2, 4]].repeat(sizes, axis=2)
    left: Floats = signal.values - value - slope * (signal.times - time)
    return left
