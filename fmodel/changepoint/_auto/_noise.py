"""A column's noise: its size at each place, its outliers, and its autoregression."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fmodel.changepoint._auto._constants import (
    BLOCK,
    FAR,
    FEW,
    MARGIN,
    NEARLY_ALL,
    NEGLIGIBLE,
    OUTLIER_ODDS,
    SPIKE,
    STRETCHES,
)
from fmodel.changepoint._auto._lines import TINY, Signal
from fmodel.changepoint._segment import segment
from fmodel.core import Bools, Floats, Penalty, describe, run
from fmodel.models import Exponential, Gaussian

_ROUNDING = 8e-15  # what arithmetic may add to a double, as a share of it
_SEASON_ERROR = 1e-8  # what fitting an exact season may leave, as a share of its variance
_LAPLACE = math.log(2) + 1 - math.log(2 * math.pi * math.e) / 2  # its entropy less a Gaussian's


class Column(NamedTuple):
    """A column over its unit, less its median and its season, with NaN for a missing value."""

    values: Floats
    season: Floats
    sds: Floats
    """At each place, the sd of the noise, as neighbours show it."""
    outliers: Bools
    floor: float
    """The variance that rounding alone explains."""
    unit: float
    """A power of two near the larger values, so that dividing is exact and no square overflows."""
    median: float

    @property
    def used(self) -> Bools:
        used: Bools = ~(np.isnan(self.values) | self.outliers)
        return used

    def less(self, season: Floats) -> Self:
        """With this season taken out, in place of its own."""
        floor = max(self.floor, _SEASON_ERROR * float(season.var()))
        return self._replace(values=self.values + self.season - season, season=season, floor=floor)


def column_of(values: Floats) -> Column:
    """A column with no season, no outliers and even noise. Only the wildest values are brought in.

    Its resolution is noise only as far as the values flicker, up and straight back or down.
    """
    sizes = np.abs(values[np.abs(values) > 0])
    large = np.quantile(sizes, 0.75, method="lower") if len(sizes) else 1
    with np.errstate(over="ignore"):
        values = np.clip(values / (unit := math.ldexp(0.5, math.frexp(large)[1])), -1e40, 1e40)
    zeros, seen = np.zeros(len(values)), values[~np.isnan(values)]
    resolution = float(np.max(describe(Gaussian().calibrated(seen)).resolution or 0))
    steps, median = np.diff(seen), float(np.median(seen))
    flickers = (steps[1:] * steps[:-1] < 0) & (np.abs(steps[1:]) < 2 * resolution)
    of_doubles = _ROUNDING * (float(np.quantile(np.abs(seen), NEARLY_ALL, method="lower")) or 1.0)
    floor = max(resolution**2 * min(flickers.sum() / len(seen), 1 / 12), of_doubles**2)
    return Column(values - median, zeros, zeros + 1, zeros > 0, floor, unit, median)


def signal_of(times: Floats, columns: Sequence[Column]) -> Signal:
    used = np.array([column.used for column in columns])
    values = np.where(used, [column.values for column in columns], 0.0)
    return Signal(times, values, used / np.array([column.sds for column in columns]) ** 2)


def outlier_limit(n: int) -> float:
    """In standard deviations."""
    return math.sqrt(2 * math.log(OUTLIER_ODDS * n))


def with_local_noise(times: Floats, column: Column) -> Column:
    """With its sds, and the outliers of Hampel's filter, whose running median follows steps.

    A stretch with next to no noise is given some, if others have any. Values that fit exactly would
    lower the variance, and make chance elsewhere look real.
    """
    from scipy.ndimage import maximum_filter1d, median_filter

    seen = ~np.isnan(column.values)
    t, y = times[seen], column.values[seen]
    share = (t[1:-1] - t[:-2]) / (t[2:] - t[:-2])
    kinks = y[1:-1] - y[:-2] - share * (y[2:] - y[:-2])  # from the line between the neighbours
    sizes = np.pad(np.abs(kinks) / np.sqrt(1 + share**2 + (1 - share) ** 2), 1, mode="edge")
    own, least = _local_sds(sizes, column.floor)
    local = maximum_filter1d(np.maximum(own, least), 2 * BLOCK + 1)  # since no border is sharp
    level = y - np.median(np.diff(y) / np.diff(t)) * (t - t[0])
    away = np.abs(level - median_filter(level, 2 * SPIKE + 1, mode="mirror"))
    values, sds, outliers = column.values.copy(), np.full(len(seen), local.max()), seen.copy()
    sds[seen], outliers[seen] = local, away > outlier_limit(len(y)) * local
    if own.min() <= least < own.max():
        values[seen] += (own <= least) * least * np.random.default_rng(0).normal(size=len(y))
    return column._replace(values=values, sds=sds, outliers=outliers)


def _local_sds(sizes: Floats, floor: float) -> tuple[Floats, float]:
    """One sd for each stretch in which the exact search finds no change in the sizes; and the
    least sd to allow, so that a run of ties does not outweigh all else."""
    from scipy.ndimage import median_filter

    n, nearby = len(sizes), median_filter(sizes, 2 * BLOCK + 1, mode="mirror")
    noisy = sizes[nearby**2 > floor]
    least = max(math.sqrt(floor), robust_sd(noisy if len(noisy) else sizes, floor) / NEGLIGIBLE)
    block, cuts = math.ceil(n / STRETCHES), np.zeros(0, dtype=np.intp)
    if n >= FEW * BLOCK:
        squares = np.maximum(np.minimum(sizes, FEW * nearby), least)[: n - n % block] ** 2
        # Neighbouring kinks share noise, so four squares say as much as one exponential value.
        penalty, fewest = Penalty(4 / block * (math.log(n) + MARGIN)), math.ceil(BLOCK / block)
        means = squares.reshape(-1, block).mean(axis=1) / least**2
        found = run(segment(means, Exponential(), criterion=penalty, min_size=fewest))
        cuts = block * np.array(found.changes, dtype=np.intp)
    sds = [robust_sd(part, floor) for part in np.split(sizes, cuts)]
    return np.repeat(sds, np.diff(cuts, prepend=0, append=n)), least


def robust_sd(sizes: Floats, floor: float) -> float:
    """The root mean square, without the sizes that a jump or a spike made."""
    sd = float(np.quantile(sizes, math.erf(1 / math.sqrt(2))))
    for _ in range(2):
        sd = math.sqrt(max(float(np.mean(sizes[sizes <= FAR * sd] ** 2)), floor))
    return sd


class Noise(NamedTuple):
    """An autoregression. Its innovations are what the past does not predict."""

    variance: float
    coefficients: Floats
    innovations: Floats
    innovation_variance: float
    cost: float
    """``-ll`` and the price of the coefficients, less a constant for each item."""

    @property
    def autocorrelation(self) -> float:
        """The sum of the coefficients: 0 for independent noise, and 1 for a random walk."""
        return float(self.coefficients.sum())

    @property
    def long_run(self) -> float:
        """The variance that independent noise would need for its long averages to vary as much."""
        returning = max(1 - self.autocorrelation, 1 / len(self.innovations))
        return max(self.variance, self.innovation_variance / returning**2)


def autoregression(left: Floats, fitted: int, floor: float, most: int = BLOCK) -> Noise:
    """The order that BIC prefers, by Burg's method, with Gaussian or Laplace innovations.

    ``fitted`` parameters were already spent on the values, and no variance falls below ``floor``.
    """
    n, coefficients, start_up = len(left), np.zeros(0), 0.0
    ahead = behind = left
    variance = unexplained = max(float(left @ left) / max(n - fitted, 1), floor)
    best = Noise(variance, coefficients, left, variance, n / 2 * math.log(variance))
    for order in range(1, min(most, (n - fitted) // FEW) + 1):
        ahead, behind = ahead[1:], behind[:-1]
        energy = float(ahead @ ahead + behind @ behind)
        if energy <= 2 * n * floor or order > len(best.coefficients) + 2:
            break
        partial = 2 * float(ahead @ behind) / energy
        ahead, behind = ahead - partial * behind, behind - partial * ahead
        coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
        smaller = max(unexplained * (1 - partial**2), floor)
        start_up += order / 2 * math.log(unexplained / smaller)  # the first values have no past
        unexplained = smaller
        cost = (n * math.log(smaller) + order * math.log(n)) / 2 + start_up
        if cost < best.cost:
            best = Noise(variance, coefficients, ahead, smaller, cost)
    return best._replace(cost=best.cost - _tails(best.innovations, floor))


def _tails(innovations: Floats, floor: float) -> float:
    """The nats saved by heavy tails, so that a few large values are weak evidence."""
    n = len(innovations)
    if (square := float(innovations @ innovations) / n) <= floor:
        return 0.0
    size = max(float(np.abs(innovations).mean()), math.sqrt(floor))
    return max(n * (math.log(math.sqrt(square) / size) - _LAPLACE) - math.log(n) / 2, 0.0)


def overlap(innovations: Floats) -> float:
    """The nats saved by stating the columns together, so that no evidence is counted twice.

    The innovations have a variance of 1, unless it was at its floor, and are 0 where missing.
    """
    n = int(np.count_nonzero(innovations, axis=1).min())
    sizes = np.linalg.norm(innovations, axis=1, keepdims=True)
    units = innovations / np.maximum(sizes, math.sqrt(n / 2 + TINY))
    correlation = units @ units.T
    np.fill_diagonal(correlation, 1.0)
    return -n / 2 * float(np.log(np.maximum(np.linalg.eigvalsh(correlation), 1e-6)).sum())
