"""What one look at the data tells a model: its resolution, and the units in which to work."""

import math
from typing import NamedTuple

import numpy as np

from fmodel.core import Floats

ROUNDING_SD = 1 / math.sqrt(12)
"""The standard deviation of the error of rounding, in units of the resolution."""

_SMALLEST = 2.0**-1000

_WINDOW = 16
"""Spacings in the narrowest stretch that sets the floor for tied, continuous values. Among n
Gaussian draws it is about 16 sd / n wide, so a tie gains about ``ln n - 1`` nats, and four ties in
a row gain less than BIC's ``4 ln n`` for their two cuts."""
_FINE_GRID = 32
"""A grid whose step is this many times finer than that stretch is too fine to explain ties."""
_SAME_STEP = 1.25
"""Spacings within this factor are one step, which may have been converted and rounded again."""
_LEVELS = 4
"""Exact levels have a resolution this many times finer than their spacing: 14 sd's apart."""
_RUNS, _RUN = 64, 512
"""Long data is judged by so many runs of so many items. Runs keep neighbours together."""
_MOST_REPEATS = 2**22


def resolution_of(values: Floats) -> float:
    """The finest difference that the values can be trusted to show, which sets a spread's floor.

    It is the least spacing between two values, unless there are ties that no rounding explains.
    Among continuous values it is then the width of the most crowded stretch, so that a few ties
    look no more remarkable than close neighbours do. That width shrinks with the share of the
    values that are distinct, so many ties still make a spike, and a few exact levels stay apart.

    Values that are all equal have no spacing, and get half the digits of a double.
    """
    n, spacings = len(values), _spacings(some_runs(values))
    if len(spacings) < 3 and n > _RUNS * _RUN:
        spacings = _spacings(values)
    if not len(spacings):
        return max(2.0**-26 * (float(np.abs(values).max(initial=0)) or 1.0), _SMALLEST)
    distinct, half = len(spacings) + 1, float(spacings.min())
    if 2 < distinct < n:
        crowded = _narrowest(spacings) * distinct / n
        recurs = np.count_nonzero(spacings / _SAME_STEP <= half) > 1
        if not (recurs and crowded / _FINE_GRID <= half):
            half = max(crowded, half / _LEVELS if n >= 2 * distinct else half)
    return max(2 * min(half, 2.0**1022), _SMALLEST)


def resolution_given(values: Floats, noise: float) -> float:
    """The resolution of a column that other columns predict to within this noise.

    Its own spacings may be the steps of a trend, so they count only if they show it to be rounded.
    """
    resolution = resolution_of(values)
    return resolution if resolution <= noise or _is_rounded(values) else max(noise, _SMALLEST)


def some_runs(values: Floats, run: int = _RUN) -> Floats:
    """All the items, or evenly spaced runs of them if they are many."""
    if len(values) <= _RUNS * _RUN:
        return values
    starts = np.linspace(0, len(values) - run, _RUNS).astype(np.intp)
    some: Floats = values[(starts[:, None] + np.arange(run)).ravel()]
    return some


def repeated(values: Floats, weights: Floats | None) -> Floats:
    """Each item as often as its weight says, and at least once, so that weights count as ties."""
    if weights is None:
        return values
    times = weights * min(1.0, _MOST_REPEATS / len(weights) / float(weights.mean()))
    return np.repeat(values, np.maximum(np.rint(times), 1).astype(np.intp), axis=0)


def _spacings(values: Floats) -> Floats:
    """Half the distance from each distinct value to the next; the whole might overflow.

    The error of arithmetic (0.1 + 0.2 against 0.3) makes no spacing, unless there is no other.
    """
    ordered = np.sort(values) / 2
    spacings = np.diff(ordered)
    real = spacings[spacings > 2.0**-51 * np.abs(ordered[1:])]
    return real if len(real) else spacings[spacings > 0]


def _narrowest(spacings: Floats) -> float:
    """The least sum of ``_WINDOW`` spacings in a row. Few values give a shorter stretch."""
    count = min(_WINDOW, math.isqrt(len(spacings)))
    sums = sum(spacings[i : len(spacings) + 1 - count + i] for i in range(count))
    return float(np.min(sums)) * min(1.0, len(spacings) / (2 * _WINDOW))


def _is_rounded(values: Floats) -> bool:
    """Whether some values are tied, and the short spacings are multiples of the least."""
    some = some_runs(values)
    spacings = _spacings(some)
    if not 0 < len(spacings) < len(some) - 1:
        return False
    least = float(spacings.min())
    steps = spacings[spacings / _WINDOW <= least] / least
    error = 2.0**-46 * float(np.abs(some).max()) / least
    return bool(np.abs(steps - np.rint(steps)).max() <= error)


def log_range(values: Floats, at_least: float) -> float:
    """The logarithm of the distance from the least value to the greatest."""
    half = float(values.max()) / 2 - float(values.min()) / 2
    return math.log(half) + math.log(2) if half > at_least / 2 else math.log(at_least)


def log_scales(log_extent: float, resolution: float) -> float:
    """The log of the width of a prior on ``ln sd`` from the rounding error up to the extent."""
    return math.log(log_extent - math.log(resolution * ROUNDING_SD))


class Units(NamedTuple):
    """A column's float form is ``(x - origin) / scale``."""

    origin: float
    scale: float

    def of(self, values: Floats) -> Floats:
        return (values - self.origin) / self.scale


def units_of(
    values: Floats, resolution: float, prior: tuple[float, ...] = (), *, centred: bool = True
) -> Units:
    """Units in which neither the largest nor the finest difference overflows when squared.

    They also suit a prior's mean and sd, if those are given. The origin is the point of the range
    that is nearest 0, so that subtracting it enlarges no value.
    """
    ends = [*((float(values.min()), float(values.max())) if len(values) else ()), *prior[:1]]
    low, high = min(ends, default=0.0), max(ends, default=0.0)
    origin = min(max(0.0, low), high) if centred else 0.0
    largest = max(abs(high - origin), abs(low - origin), resolution, *prior[1:])
    top, bottom = math.frexp(largest)[1], math.frexp(resolution)[1]
    return Units(origin, math.ldexp(1, min(max((top + bottom) // 2, top - 480), 1023)))
