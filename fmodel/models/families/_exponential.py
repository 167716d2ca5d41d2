"""The exponential: ``lpr = ln(rate) - rate * x``, for x >= 0."""

import math
import sys
from dataclasses import dataclass, replace
from typing import Self, final

import numpy as np

from fmodel._engine import (
    BuiltinFormulas,
    State,
    larger,
    log,
    wallace_freeman,
)
from fmodel.core import Batch, Floats, Real
from fmodel.core._batches import reals, require_each
from fmodel.core._support import positive
from fmodel.models.families._calibration import ROUNDING_SD, log_scales, resolution_of
from fmodel.models.families._sums_family import SumsFamily
from fmodel.models.statistics import Sums, ratio


class ExponentialSums(Sums):
    """The statistic of ``Exponential``: the total time."""

    _size = 2

    def _possible(self) -> bool:
        return super()._possible() and self.numerators[1] >= 0


_EMPTY = ExponentialSums((0, 0))


@final
@dataclass(frozen=True)
class Exponential(SumsFamily[Real, float, ExponentialSums]):
    """Waiting times. Theta is the rate, and an infinite rate puts all the mass at 0.

    With a ``resolution``, ``mle`` keeps the variance at or above ``resolution**2 / 12``.

    >>> model = Exponential()
    >>> model.mle(model.ss([1, 2, 9]))
    0.25
    """

    resolution: float | None = None

    def __post_init__(self) -> None:
        self._positive_if_given("resolution")

    @property
    def dof(self) -> int:
        return 1

    @property
    def _empty(self) -> ExponentialSums:
        return _EMPTY

    def _read(self, xs: Batch[Real]) -> Floats:
        values = reals(xs)
        wanted = "a waiting time cannot be negative, so mend it or use a model such as Gaussian"
        return require_each(values, values >= 0, wanted)

    def _lprs(self, theta: float, values: Floats) -> Floats:
        if theta == math.inf:
            return np.where(values == 0, math.inf, -math.inf)
        return math.log(positive("the rate", theta)) - theta * values

    def ll(self, s: ExponentialSums, theta: float, /) -> float:
        n, total = self._own(s).numerators
        if theta == math.inf:
            return -math.inf if total else math.inf if n else 0.0
        top, bottom = positive("the rate", theta).as_integer_ratio()
        return s.n * math.log(theta) - ratio(top * total, bottom << s.scale)

    def mle(self, s: ExponentialSums, /) -> float:
        n, total = self._some(s).numerators
        rate = min(ratio(n, total), sys.float_info.max) if total else math.inf
        return rate if self.resolution is None else min(rate, 1 / (self.resolution * ROUNDING_SD))

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Floats:
        return rng.exponential(0 if theta == math.inf else 1 / positive("the rate", theta), size)

    def _calibrated(self, values: Floats) -> Self:
        """The prior is Jeffreys', for means from the rounding error to the longest time."""
        resolution = self.resolution or _resolution(values)
        volume = log_scales(math.log(max(values.max(), resolution)), resolution)
        return replace(self, resolution=resolution, _code=wallace_freeman(1, volume))

    @property
    def _formulas(self) -> BuiltinFormulas:
        return BuiltinFormulas(_cost)

    @property
    def _constants(self) -> list[float]:
        return [(self.resolution or 1e-300) * ROUNDING_SD]


def _resolution(values: Floats) -> float:
    """0 is on the grid too, so that no observed time is below the resolution."""
    return resolution_of(np.append(values, 0.0))


def _cost(s: State, constants: Floats) -> Floats:
    mean = larger(s[1] / s[0], constants[0])
    return s[0] * log(mean) + s[1] / mean
