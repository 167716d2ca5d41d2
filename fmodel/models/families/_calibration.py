"""What one look at the data tells a model: its resolution, and the units in which to work."""

import math
from typing import NamedTuple

import numpy as np

from fmodel.core import Floats

ROUNDING_SD = 1 / math.sqrt(12)
"""The standard deviation of the error of rounding, in units of the resolution."""

_SMALLEST = 2.0**-1000


def resolution_of(values: Floats) -> float:
    """The least gap between two values, unless it is only the error of arithmetic (0.1 + 0.2).

    Values that are all equal have no gap, and get half the digits of a double.
    """
    ordered = np.sort(values) / 2  # halved, so that no gap overflows
    gaps = np.diff(ordered)
    real = gaps[gaps > 2.0**-51 * np.abs(ordered[1:])]
    if len(real) or len(real := gaps[gaps > 0]):
        return max(2 * min(float(real.min()), 2.0**1022), _SMALLEST)
    return max(2.0**-26 * (float(np.abs(values).max(initial=0)) or 1.0), _SMALLEST)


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
