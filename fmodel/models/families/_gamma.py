"""The gamma: ``lpr = shape * ln(rate * x) - rate * x - ln Gamma(shape) - ln x``, for x > 0."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, final

import numpy as np

from fmodel._engine import (
    BuiltinFormulas,
    one_at_a_time,
    wallace_freeman,
)
from fmodel.core import Batch, DataError, Floats, Real
from fmodel.core._batches import reals, require_each
from fmodel.core._support import positive
from fmodel.models.families._calibration import resolution_of
from fmodel.models.families._gamma_fit import FINEST, floored_fit, free_shape, mean_ll
from fmodel.models.families._sums_family import SumsFamily
from fmodel.models.statistics import Sums, steady_log


@dataclass(frozen=True)
class GammaTheta:
    """A gamma's parameters. Its mean is ``shape / rate``."""

    shape: float
    rate: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", positive("a gamma's shape", self.shape))
        object.__setattr__(self, "rate", positive("a gamma's rate", self.rate))


class GammaSums(Sums):
    """The statistic of ``Gamma``: the sums of ``x`` and of ``ln x``."""

    _size = 3

    def _gap(self) -> float:
        """The log of the mean less the mean of the logs; 0 if that is only their rounding."""
        logs = self.mean(1)
        gap = math.log(self.mean()) - logs
        return gap if abs(gap) > 2.0**-50 * (1 + abs(logs)) else 0.0

    def _possible(self) -> bool:
        if self.numerators[0] <= 0:
            return super()._possible()
        return self.mean() > 0 and (self._gap() == 0 if self._is_one_item() else self._gap() >= 0)


_EMPTY = GammaSums((0, 0, 0))


@final
@dataclass(frozen=True)
class Gamma(SumsFamily[Real, GammaTheta, GammaSums]):
    """Positive numbers of unknown size and skew.

    With a ``resolution``, ``mle`` keeps the variance at or above ``resolution**2 / 12``.

    >>> model = Gamma()
    >>> theta = model.mle(model.ss([1, 2, 9]))
    >>> round(theta.shape, 3), round(theta.rate, 3)
    (1.324, 0.331)
    """

    resolution: float | None = None

    def __post_init__(self) -> None:
        self._positive_if_given("resolution")

    @property
    def dof(self) -> int:
        return 2

    @property
    def _empty(self) -> GammaSums:
        return _EMPTY

    def _read(self, xs: Batch[Real]) -> Floats:
        values = reals(xs)
        wanted = "a gamma's item must be above 0, so mend it or use Exponential or Gaussian"
        return require_each(values, values > 0, wanted)

    def _features(self, values: Floats) -> Floats:
        return np.column_stack([values, steady_log(values)])

    def _lprs(self, theta: GammaTheta, values: Floats) -> Floats:
        logs = np.log(values)
        excess = logs - _log_mean(theta)
        peak = mean_ll(theta.shape, 0.0, 0.0)
        lprs: Floats = peak + theta.shape * (excess - np.expm1(excess)) - logs
        return lprs

    def ll(self, s: GammaSums, theta: GammaTheta, /) -> float:
        if not self._own(s).n:
            return 0.0
        excess = math.log(s.mean()) - _log_mean(theta)
        return s.n * mean_ll(theta.shape, excess, s._gap()) - s.total(1)

    def mle(self, s: GammaSums, /) -> GammaTheta:
        mean, gap = self._some(s).mean(), max(s._gap(), 0.0)
        if self.resolution is not None:
            shape, excess = floored_fit(mean, gap, self.resolution)
        elif gap > 0:
            shape, excess = free_shape(gap), 0.0
        else:
            raise DataError(
                f"the items all equal {mean:.7g}, so no gamma fits best; add data that varies, "
                "or use Gamma(resolution=...) or model.calibrated(xs)"
            )
        return GammaTheta(shape, shape * math.exp(excess) / mean)

    def sample(self, theta: GammaTheta, size: int, rng: np.random.Generator, /) -> Floats:
        return np.maximum(rng.gamma(theta.shape, 1 / theta.rate, size), math.ulp(0))

    def _calibrated(self, values: Floats) -> Self:
        """The prior is Jeffreys', for means in the data's range and every shape that can fit."""
        resolution = self.resolution or resolution_of(np.append(values, 0.0))
        least, most = float(values.min()), float(values.max())
        means = max(math.log(most) - math.log(least), 1)
        shapes = 1 + math.sqrt(24) * min(most / resolution, 1 / FINEST)
        code = wallace_freeman(2, math.log(means * shapes))
        return replace(self, resolution=resolution, _code=code)

    @property
    def _formulas(self) -> BuiltinFormulas:
        cost: Any = _cost
        bound: Any = _bound
        return BuiltinFormulas(cost, bound=bound, numpy_cost=one_at_a_time(cost), passes=500)

    @property
    def _constants(self) -> list[float]:
        return [self.resolution or math.ulp(0)]


def _log_mean(theta: GammaTheta) -> float:
    return math.log(theta.shape) - math.log(theta.rate)


def _cost(s: Floats, constants: Floats) -> float:
    mean = s[1] / s[0]
    gap = max(math.log(mean) - s[2] / s[0], 0.0)
    shape, excess = floored_fit(mean, gap, constants[0])
    return float(-s[0] * mean_ll(shape, excess, gap))


def _bound(s: Floats, constants: Floats) -> float:
    return _cost(s, constants) if s[1] > 0 and math.log(s[1] / s[0]) > s[2] / s[0] else -math.inf
