"""The Gaussian distribution of known mean and unknown spread."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self, final

import numpy as np

from fmodel._engine import (
    SUMS,
    Bell,
    Block,
    BuiltinFormulas,
    FloatForm,
    State,
    normal_bell,
    wallace_freeman,
)
from fmodel.core import Description, Floats, SmallSample
from fmodel.core._support import finite, non_negative
from fmodel.models.families._bases import scipy_law
from fmodel.models.families._calibration import ROUNDING_SD, log_scales, resolution_of
from fmodel.models.families._exponential import scale_cost, scale_evidence_cost
from fmodel.models.families._gaussian import lpr
from fmodel.models.families._normal import LOG_ROOT_TAU, ScalarMomentsFamily, normal_ll
from fmodel.models.statistics import Moments, ratio, root_ratio


def cost(s: State, constants: Floats) -> Floats:
    """``-ll`` at the mle. Half a squared deviation weighs as half an exponential item does."""
    return scale_cost(s[0] / 2, s[1] / 2, constants[0])


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    return scale_evidence_cost(s[0] / 2, s[1] / 2, constants[0], prior[0] / 2, prior[1] / prior[0])


_FORMULAS = BuiltinFormulas(cost, evidence_cost)


def _resolution_about(mean: float, values: Floats) -> float:
    """Only ties at the mean shrink the sd. If they recur, as days without trade do, they count as
    values that were rounded: the resolution spans as many others as the ties have runs."""
    resolution, tied = resolution_of(np.append(values, mean)), values == mean
    runs = int(np.count_nonzero(np.diff(tied, prepend=False) & tied))
    if runs < 2:
        return resolution
    halves = np.sort(np.abs(values[~tied] / 2 - mean / 2))[:runs].tolist()
    width = 4 * halves[-1] - 2 * halves[0]  # to both sides; on a grid, this is its step
    return max(resolution, min(float(width), 2.0**1023))


@final
@dataclass(frozen=True, repr=False)
class GaussianVariance(ScalarMomentsFamily[float]):
    """Real numbers of known mean, such as returns. Theta is the standard deviation.

    With a ``resolution``, ``mle`` keeps the variance at or above ``resolution**2 / 12``.

    >>> model = GaussianVariance()
    >>> model.mle(model.ss([1, -7]))
    5.0
    """

    mean: float = 0.0
    resolution: float | None = None

    dof = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", finite("mean", self.mean))
        self._positive_if_given("resolution")

    @property
    def description(self) -> Description[float]:
        return Description(
            "reals",
            distribution=lambda sds: scipy_law("norm", loc=self.mean, scale=sds),
            resolution=self.resolution,
            means=lambda sds: np.full(len(sds), self.mean),
            small_sample=SmallSample(1 / 3),
        )

    def ll(self, s: Moments, theta: float, /) -> float:
        return normal_ll(self._own(s).n, self._squares(s, self.mean), non_negative("the sd", theta))

    def mle(self, s: Moments, /) -> float:
        top, bottom = self._squares(self._nonempty(s), self.mean)
        return self._floored(root_ratio(top << s.scale, bottom * s.numerators[0]))

    def bell(self, theta: float, /) -> Bell:
        return normal_bell(self.mean, non_negative("the sd", theta))

    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> float:
        return self._floored(math.hypot(mean[0] - self.mean, math.sqrt(covariance[0, 0])))

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Floats:
        return rng.normal(self.mean, non_negative("the sd", theta), size)

    def _floored(self, sd: float) -> float:
        return max(sd, (self.resolution or 0.0) * ROUNDING_SD)

    def _lprs(self, theta: float, values: Floats) -> Floats:
        return lpr(self.mean, non_negative("the sd", theta), values)

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, from the rounding error to the farthest value."""
        resolution = self.resolution or _resolution_about(self.mean, values)
        reach = max(float(np.abs(values / 2 - self.mean / 2).max()), resolution / 2)
        volume = log_scales(math.log(reach) + math.log(2), resolution) + math.log(2) / 2
        return replace(self, resolution=resolution, _code=wallace_freeman(1, volume))

    def _stretched(self, centre: Moments, factors: Sequence[float]) -> Moments:
        variance = Fraction(self.mle(centre)) ** 2 * Fraction(factors[0])
        return centre._with_variances([self.mean], [variance])

    def _unit(self, values: Floats) -> float:
        """A power of two in which no deviation overflows when it is squared."""
        usual = 1.0 if self._prior is None else self.mle(self._prior.imagined)
        farthest = float(np.abs(values / 2 - self.mean / 2).max(initial=usual))
        return math.ldexp(0.5, max(math.frexp(usual)[1], math.frexp(farthest)[1] - 480))

    def _form_of(self, values: Floats) -> FloatForm[float, Moments]:
        unit = self._unit(values)
        a, b = unit.as_integer_ratio()

        def state(s: Moments) -> Floats:
            top, bottom = self._squares(self._own(s), self.mean)
            return np.array([s.n, ratio(top * b * b, bottom * a * a)], dtype=np.float64)

        squares = (2 * ((values[:, None] / 2 - self.mean / 2) / unit)) ** 2
        least = max((self._floored(0.0) / unit) ** 2, 1e-300)
        block = Block(SUMS, squares, 2, _FORMULAS, [least], self._code, self._block_prior(state))
        squared = np.zeros(1), np.array([[1 / unit / unit]])
        return FloatForm(
            (replace(block, left_out=math.log(unit) + LOG_ROOT_TAU, units=lambda: squared),),
            mle=lambda s: self._floored(unit * math.sqrt(s[1] / s[0])),
            state=state,
            estimates=lambda s: np.maximum(unit * np.sqrt(s[1] / s[0]), self._floored(0.0)),
        )
