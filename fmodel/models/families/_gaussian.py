"""The Gaussian distribution of real numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, final

import numpy as np

from fmodel._engine import (
    Bell,
    BuiltinFormulas,
    FloatForm,
    State,
    log,
    normal_bell,
    wallace_freeman,
)
from fmodel.core import Description, Floats
from fmodel.core._support import finite, non_negative
from fmodel.models.families._bases import scipy_law
from fmodel.models.families._calibration import ROUNDING_SD, log_range, resolution_of, units_of
from fmodel.models.families._normal import (
    LOG_ROOT_TAU,
    ScalarMomentsFamily,
    centred_within,
    floored_cost,
    least_variance,
    normal_ll,
    normal_log_volume,
    posterior_sd,
    prior_mean_and_sd,
    stretched,
    variance_evidence,
)
from fmodel.models.families._prior import NORMAL_WEIGHTS
from fmodel.models.statistics import Moments, root_ratio


def lpr(mean: Floats | float, sd: float, x: Floats) -> Floats:
    if sd == 0:  # all the mass is at the mean
        return np.where(x == mean, math.inf, -math.inf)
    z = (x - mean) / sd if sd < 1e150 else x / sd - mean / sd  # which cannot overflow
    return -0.5 * z * z - (math.log(sd) + LOG_ROOT_TAU)


def cost(s: State, constants: Floats) -> Floats:
    """``-ll`` at the mle, from the count, the mean and the squared deviations."""
    n, squares, least = s[0], s[2], constants[0]
    return floored_cost(n, squares, least)


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``-log_evidence`` under a normal-gamma prior, whose predictive is Student's t."""
    n, apart, weight = s[0], s[1] - prior[1], constants[-2]
    squares = s[2] + weight * n / (weight + n) * apart * apart
    spread = variance_evidence(n, squares, prior[2] / prior[0], constants[0], constants[-1])
    return spread + log(1 + n / weight) / 2


def fitted_lprs(states: Floats, columns: Floats, constants: Floats) -> Floats:
    variances = np.maximum(states[2] / states[0], constants[0])[:, None]
    lprs: Floats = np.square(columns - states[1, :, None])
    lprs *= -0.5 / variances
    lprs -= np.log(variances) / 2
    return lprs


_FORMULAS = BuiltinFormulas(cost, evidence_cost)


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
@dataclass(frozen=True, repr=False)
class Gaussian(ScalarMomentsFamily[GaussianTheta]):
    """Real numbers of unknown mean and spread.

    ``resolution`` is the step to which the data was rounded. With it, ``mle`` keeps the variance
    at or above ``resolution**2 / 12``, so that ties are not infinitely likely.

    >>> model = Gaussian()
    >>> model.mle(model.ss([1, 2, 3, 6]))
    GaussianTheta(mean=3.0, sd=1.8708286933869707)
    """

    resolution: float | None = None

    dof = 2
    _usual_weights = NORMAL_WEIGHTS

    def __post_init__(self) -> None:
        self._positive_if_given("resolution")

    @property
    def description(self) -> Description[GaussianTheta]:
        return Description(
            "reals",
            distribution=lambda thetas: scipy_law(
                "norm", loc=[t.mean for t in thetas], scale=[t.sd for t in thetas]
            ),
            predictive=self._predictive,
            resolution=self.resolution,
        )

    def _lprs(self, theta: GaussianTheta, values: Floats) -> Floats:
        return lpr(theta.mean, theta.sd, values)

    def ll(self, s: Moments, theta: GaussianTheta, /) -> float:
        return normal_ll(self._own(s).n, self._squares(s, theta.mean), theta.sd)

    def mle(self, s: Moments, /) -> GaussianTheta:
        n, total, squares = self._nonempty(s).numerators
        spread = s._centred(1, 1) if s.weighted else n * squares - total * total
        return self._floored(total / n, root_ratio(max(spread, 0), n * n))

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

    def posterior_mean(self, s: Moments, /) -> GaussianTheta:
        """The posterior mean of the mean, and the sd at the posterior mean of the precision."""
        prior, pooled = self._required_prior("posterior_mean").imagined, self._posterior(s)
        sd = posterior_sd(s.n, pooled.sd(), prior.sd(), self.resolution, self._weights)
        return GaussianTheta(pooled.mean(), sd)

    def _predictive(self, statistics: Sequence[Moments]) -> object:
        thetas, (on_mean, on_variance) = list(map(self.posterior_mean, statistics)), self._weights
        n = np.array([s.n for s in statistics], dtype=np.float64)
        scales = np.multiply([t.sd for t in thetas], np.sqrt(1 + 1 / (on_mean + n)))
        return scipy_law("t", df=on_variance + n, loc=[t.mean for t in thetas], scale=scales)

    def _centre(self, overall: Moments, parts: Sequence[Moments]) -> Moments:
        return centred_within(overall, parts, [self.resolution or 0.0])

    def _stretched(self, centre: Moments, factors: Sequence[float]) -> Moments:
        return stretched(centre, factors)

    def _form_of(self, values: Floats) -> FloatForm[GaussianTheta, Moments]:
        finest = self.resolution or resolution_of(values)
        origin, scale = units = units_of(values, finest, prior_mean_and_sd(self._prior, 0))

        def mle(s: Floats) -> GaussianTheta:
            return self._floored(origin + scale * s[1], scale * math.sqrt(s[2] / s[0]))

        def estimates(s: Floats) -> dict[str, Floats]:
            sds = np.maximum(scale * np.sqrt(s[2] / s[0]), (self.resolution or 0) * ROUNDING_SD)
            return {"mean": np.where(s[0] > 0, origin + scale * s[1], np.nan), "sd": sds}

        constants = [least_variance(self.resolution, units)]
        form = self._form_in([units], values[:, None], _FORMULAS, constants, mle, fitted_lprs)
        return replace(form, estimates=estimates)
