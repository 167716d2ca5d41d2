"""What ``auto_segment`` makes of noise: its spread, and its memory. NaN is a gap throughout."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fmodel.changepoint._auto._columns import Column, steps
from fmodel.core import Floats, Ints


def finest_variance(column: Column) -> float:
    """The variance if the noise has no memory. It comes from differences, which changes spare."""
    squares = np.sort(steps(column.values[column.times]) ** 2)
    share = 0.623  # of a normal's variance, in the mean of the smaller nine tenths of its squares
    return max(float(squares[: math.ceil(0.9 * len(squares))].mean()) / share, column.floor)


class Lines(NamedTuple):
    """For each segment, a point on its line, and its slope. A level is a line of slope 0."""

    times: Floats
    values: Floats
    slopes: Floats

    def at(self, times: Ints, segments: Ints | int) -> Floats:
        return self.values[segments] + self.slopes[segments] * (times - self.times[segments])


def _segments(column: Column, changes: Sequence[int]) -> Ints:
    """The segment of each value."""
    sizes = np.diff(np.searchsorted(column.times, [0, *changes]), append=len(column.times))
    return np.repeat(np.arange(len(sizes)), sizes)


def lines_of(column: Column, changes: Sequence[int], trend: bool) -> Lines:
    """Each segment's mean, or its least-squares line."""
    times, values, segments = column.times, column.values[column.times], _segments(column, changes)
    firsts = np.searchsorted(times, [0, *changes])
    sizes = np.diff(firsts, append=len(times))

    def means(xs: Floats) -> Floats:
        sums = np.zeros(len(sizes))
        sums[sizes > 0] = np.add.reduceat(xs, firsts[sizes > 0])
        return sums / np.maximum(sizes, 1)

    levels, centres = means(values), means(times.astype(np.float64))
    levels += means(values - levels[segments])  # what rounding left
    if not trend:
        return Lines(centres, levels, np.zeros(len(sizes)))
    clock = times - centres[segments]
    slopes = means(clock * (values - levels[segments])) / np.maximum(means(clock * clock), 0.25)
    return Lines(centres, levels, slopes)


class Noise(NamedTuple):
    """An autoregression fitted to a column's residuals."""

    n: int
    variance: float
    memory: float
    """The sum of the coefficients: 0 for white noise, and 1 for a random walk."""
    surprise: float
    """The variance of the innovations, which are what the past does not foretell."""
    cost: float
    """``-ll`` and the price of the coefficients, less a constant."""

    @property
    def long_run(self) -> float:
        """The variance that white noise would need for its long averages to be as unsteady."""
        return max(self.variance, self.surprise / max(1 - self.memory, 1 / self.n) ** 2)


def _autoregression(left: Floats, fitted: int, floor: float) -> tuple[Noise, Floats]:
    """The order, 0, 1 or 2, that BIC prefers, by Burg's method; and its innovations.

    ``fitted`` parameters were already spent on the column, and no variance falls below ``floor``.
    """
    ahead, behind, n = left, left, len(left)
    surprise = variance = max(float(left @ left) / max(n - fitted, 1), floor)
    fits, memory, start_up = [], 0.0, 0.0
    for order in range(min(3, n)):
        cost = (n * math.log(surprise) + order * math.log(n)) / 2 + start_up
        fits.append((Noise(n, variance, memory, surprise, cost), ahead))
        ahead, behind = ahead[1:], behind[:-1]
        energy = float(ahead @ ahead + behind @ behind)
        partial = 2 * float(ahead @ behind) / energy if energy > 2 * n * floor else 0.0
        ahead, behind = ahead - partial * behind, behind - partial * ahead
        memory += partial * (1 - memory)
        smaller = max(surprise * (1 - partial**2), floor)
        start_up += (order + 1) / 2 * math.log(surprise / smaller)  # the first values have no past
        surprise = smaller
    noise, innovations = min(fits, key=lambda fit: fit[0].cost)
    return noise, innovations / math.sqrt(noise.surprise)


def _unevenness(innovations: Floats) -> float:
    """The nats saved by a variance for each of a few stretches, so that a noisy stretch is not
    judged by the quiet ones."""
    squares = innovations * innovations
    if (whole := float(squares.mean())) < 0.5:  # the variance is at its floor
        return 0.0
    parts = np.array_split(squares, min(max(len(squares) // 16, 1), 8))
    ratios = np.array([0.95 * part.mean() / whole + 0.05 for part in parts])
    saved = -len(squares) / 2 * float(np.log(ratios).mean())
    return max(saved - (len(parts) - 1) / 2 * math.log(len(squares)), 0.0)


def _overlap(innovations: Floats, n: int) -> float:
    """The nats saved by stating the columns together, so that no evidence is counted twice."""
    sizes = np.linalg.norm(innovations, axis=1, keepdims=True)
    units = innovations / np.maximum(sizes, math.sqrt(n / 2))
    correlation = units @ units.T
    np.fill_diagonal(correlation, 1.0)
    return -n / 2 * float(np.log(np.maximum(np.linalg.eigvalsh(correlation), 1e-6)).sum())


def noise_about(
    columns: Sequence[Column], changes: Sequence[int], trend: bool
) -> tuple[tuple[Noise, ...], float]:
    """Each column's noise about the levels or lines between the changes, and its cost in all."""
    noises, cost = [], 0.0
    innovations = np.zeros((len(columns), len(columns[0].values)))
    for column, row in zip(columns, innovations, strict=True):
        times, lines = column.times, lines_of(column, changes, trend)
        left = column.values[times] - lines.at(times, _segments(column, changes))
        noise, own = _autoregression(left, (len(changes) + 1) * (1 + trend), column.floor)
        row[times[len(times) - len(own) :]] = own
        noises.append(noise)
        cost += noise.cost - _unevenness(own)
    return tuple(noises), cost - _overlap(innovations, min(noise.n for noise in noises))
