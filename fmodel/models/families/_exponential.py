"""The exponential distribution of waiting times."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, final

import numpy as np

from fmodel._engine import BuiltinFormulas, Running, State, larger, lgamma, log, wallace_freeman
from fmodel.core import Batch, Description, Floats, Real, SmallSample
from fmodel.core._batches import reals, require_each
from fmodel.core._support import positive
from fmodel.models.families._bases import NonNegativeSums, SumsFamily, scipy_law
from fmodel.models.families._calibration import ROUNDING_SD, log_scales, resolution_of
from fmodel.models.statistics import Sums, ratio


def lpr(rate: float, x: Floats) -> Floats:
    return math.log(rate) - rate * x


def scale_cost(n: Floats, total: Floats, least: float) -> Floats:
    """``-ll`` at the best mean from ``least`` up."""
    mean = larger(total / n, least)
    return n * log(mean) + total / mean


def scale_evidence_cost(
    n: Floats, total: Floats, least: float, weight: Floats | float, expected: Floats
) -> Floats:
    """``-log_evidence`` under a gamma prior on the rate, worth so many items of this mean.

    The floor holds for the posterior too, so that zeros gain no more than they do at the mle.
    """
    imagined, after = weight * larger(expected, least), weight + n
    fit = scale_cost(after, imagined + total, least) + after * (log(after) - 1)
    return fit - lgamma(after) + lgamma(weight) - weight * log(imagined)


def cost(s: State, constants: Floats) -> Floats:
    return scale_cost(s[0], s[1], constants[0])


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    return scale_evidence_cost(s[0], s[1], constants[0], prior[0], prior[1] / prior[0])


class ExponentialSums(NonNegativeSums):
    """The statistic of ``Exponential``: the total time."""

    _size = 2


@final
@dataclass(frozen=True, repr=False)
class Exponential(SumsFamily[Real, float, ExponentialSums]):
    """Waiting times. Theta is the rate, and an infinite rate puts all the mass at 0.

    With a ``resolution``, ``mle`` keeps the variance at or above ``resolution**2 / 12``.

    >>> model = Exponential()
    >>> model.mle(model.ss([1, 2, 9]))
    0.25
    """

    resolution: float | None = None

    width: ClassVar[None] = None
    dof = 1
    _empty = ExponentialSums((0, 0))
    _formulas = BuiltinFormulas(cost, evidence_cost)

    def __post_init__(self) -> None:
        self._positive_if_given("resolution")

    @property
    def description(self) -> Description[float]:
        return Description(
            "reals",
            distribution=lambda rates: scipy_law("expon", scale=np.divide(1, rates)),
            predictive=self._predictive,
            resolution=self.resolution,
            means=lambda rates: 1 / np.array(rates),
            small_sample=SmallSample(1 / 6),
        )

    def ll(self, s: ExponentialSums, theta: float, /) -> float:
        n, total = self._own(s).numerators
        if theta == math.inf:
            return -math.inf if total else math.inf if n else 0.0
        top, bottom = positive("the rate", theta).as_integer_ratio()
        return s.n * math.log(theta) - ratio(top * total, bottom << s.scale)

    def mle(self, s: ExponentialSums, /) -> float:
        n, total = self._nonempty(s).numerators
        rate = min(ratio(n, total), sys.float_info.max) if total else math.inf
        return rate if self.resolution is None else min(rate, 1 / (self.resolution * ROUNDING_SD))

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Floats:
        return rng.exponential(0 if theta == math.inf else 1 / positive("the rate", theta), size)

    @property
    def _constants(self) -> Sequence[float]:
        return [(self.resolution or sys.float_info.min) * ROUNDING_SD]

    def _predictive(self, statistics: Sequence[ExponentialSums]) -> object:
        posteriors = list(map(self._posterior, statistics))
        sizes, rates = np.array([(s.n, self.mle(s)) for s in posteriors]).T
        return scipy_law("lomax", c=sizes, scale=sizes / rates)

    def _stretched(self, centre: ExponentialSums, factors: Sequence[float]) -> ExponentialSums:
        return centre._of_numbers([centre.n, factors[0] * centre.total()])

    def _estimates(self, s: Floats) -> object:
        return np.minimum(
            s[0] / s[1], 1 / (self.resolution * ROUNDING_SD) if self.resolution else math.inf
        )

    def _read(self, xs: Batch[Real]) -> Floats:
        values = reals(xs)
        wanted = "a waiting time cannot be negative, so mend it or use a model such as Gaussian"
        return require_each(values, values >= 0, wanted)

    def _lprs(self, theta: float, values: Floats) -> Floats:
        if theta == math.inf:
            return np.where(values == 0, math.inf, -math.inf)
        return lpr(positive("the rate", theta), values)

    def _running(self, near: float) -> Running[ExponentialSums]:
        (least,) = self._constants

        def cost(n: int, total: float) -> float:
            mean = max(total / n, least)
            return n * math.log(mean) + total / mean

        return Running(lambda x: x if x >= 0 else math.nan, Sums.total, cost)

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, from the rounding error to the longest time.

        0 is on the grid too, so that no time that was seen is below the resolution.
        """
        resolution = self.resolution or resolution_of(np.append(values, 0.0))
        volume = log_scales(math.log(max(values.max(), resolution)), resolution)
        return replace(self, resolution=resolution, _code=wallace_freeman(1, volume))
