"""The Gaussian: ``lpr = -ln(sd * sqrt(2 pi)) - (x - mean)**2 / (2 * sd**2)``."""

import math
from dataclasses import dataclass, replace
from typing import Self, final

import numpy as np

from fmodel._engine import (
    MOMENTS,
    Bell,
    Block,
    FloatForm,
    cost_address,
    normal_bell,
    wallace_freeman,
)
from fmodel.core import Batch, Floats, Real
from fmodel.core._batches import reals
from fmodel.core._support import finite, non_negative
from fmodel.models.families._calibration import ROUNDING_SD, log_range, resolution_of, units_of
from fmodel.models.families._normal import (
    LOG_ROOT_TAU,
    floored_cost,
    least_variance,
    normal_ll,
    normal_log_volume,
    normal_lprs,
)
from fmodel.models.families._scalar_moments import ScalarMomentsFamily
from fmodel.models.statistics import Moments, root_ratio


@dataclass(frozen=True)
class GaussianTheta:
    """A Gaussian's parameters. With ``sd == 0`` all its mass is at the mean."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        mean, sd = self.mean, self.sd
        if not (type(mean) is type(sd) is float and mean - mean == 0 <= sd < math.inf):
            object.__setattr__(self, "mean", finite("a Gaussian's mean", mean))
            object.__setattr__(self, "sd", non_negative("a Gaussian's sd", sd))


@final
@dataclass(frozen=True)
class Gaussian(ScalarMomentsFamily[GaussianTheta]):
    """Real numbers of unknown mean and spread.

    ``resolution`` is the step to which the data was rounded. With it, ``mle`` keeps the variance
    at or above ``resolution**2 / 12``, so that ties are not infinitely likely.

    >>> model = Gaussian()
    >>> model.mle(model.ss([1, 2, 3, 6]))
    GaussianTheta(mean=3.0, sd=1.8708286933869707)
    """

    resolution: float | None = None

    def __post_init__(self) -> None:
        self._positive_if_given("resolution")

    @property
    def dof(self) -> int:
        return 2

    def _lprs(self, theta: GaussianTheta, values: Floats) -> Floats:
        return normal_lprs(values, theta.mean, theta.sd)

    def ll(self, s: Moments, theta: GaussianTheta, /) -> float:
        return normal_ll(self._own(s).n, self._squares(s, theta.mean), theta.sd)

    def mle(self, s: Moments, /) -> GaussianTheta:
        n, total, squares = self._some(s).numerators
        return self._floored(total / n, root_ratio(n * squares - total * total, n * n))

    def _floored(self, mean: float, sd: float) -> GaussianTheta:
        if self.resolution is not None:
            sd = max(sd, self.resolution * ROUNDING_SD)
        return GaussianTheta(mean, sd)

    def bell(self, theta: GaussianTheta, /) -> Bell:
        return normal_bell(theta.mean, theta.sd)

    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> GaussianTheta:
        return self._floored(float(mean[0]), math.sqrt(covariance[0, 0]))

    def sample(self, theta: GaussianTheta, size: int, rng: np.random.Generator, /) -> Floats:
        return rng.normal(theta.mean, theta.sd, size)

    def _calibrated(self, values: Floats) -> Self:
        """The prior is flat in the mean over the data's range, and flat in ``ln sd``."""
        resolution = self.resolution or resolution_of(values)
        volume = normal_log_volume(log_range(values, resolution), resolution)
        return replace(self, resolution=resolution, _code=wallace_freeman(2, volume, locations=1))

    def _float_form(self, xs: Batch[Real]) -> FloatForm[GaussianTheta]:
        values = reals(xs)
        resolution = self.resolution or resolution_of(values)
        origin, scale = units = units_of(values, resolution)
        code = self._code and self._code.without(math.log(scale) + LOG_ROOT_TAU)
        least = least_variance(resolution, units)
        return FloatForm(
            (Block(MOMENTS, units.of(values)[:, None], 3, cost_address(_cost), [least], code),),
            mle=lambda s: self._floored(origin + scale * s[1], scale * math.sqrt(s[2] / s[0])),
            lprs=lambda theta: self._quiet_lprs(theta, values),
        )


def _cost(s: Floats, constants: Floats) -> float:
    return floored_cost(s[0], s[2], constants[0])
