"""The Gaussian distribution of real numbers whose spread is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, final

import numpy as np

from fmodel._engine import (
    Bell,
    BuiltinFormulas,
    FloatForm,
    Running,
    State,
    log,
    normal_bell,
    wallace_freeman,
)
from fmodel.core import Description, Floats
from fmodel.core._support import finite, positive
from fmodel.models.families._bases import scipy_law
from fmodel.models.families._calibration import Units, log_range, units_of
from fmodel.models.families._gaussian import lpr
from fmodel.models.families._normal import (
    ScalarMomentsFamily,
    known_sd_weight,
    moments_state,
    normal_ll,
    prior_mean_and_sd,
)
from fmodel.models.families._prior import NORMAL_WEIGHTS
from fmodel.models.statistics import Moments


def cost(s: State, constants: Floats) -> Floats:
    """``-ll`` at the mle: half the squared deviations, in units of the sd."""
    half: Floats = s[2] / 2
    return half


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``-log_evidence`` under a Gaussian prior on the mean."""
    n, apart, weight = s[0], s[1] - prior[1], known_sd_weight(constants[-1], prior[2] / prior[0])
    total: Floats = (s[2] + weight * n / (weight + n) * apart * apart + log(1 + n / weight)) / 2
    return total


_FORMULAS = BuiltinFormulas(cost, evidence_cost, passes=1)


@final
@dataclass(frozen=True, repr=False)
class GaussianMean(ScalarMomentsFamily[float]):
    """Real numbers of known spread. Theta is the mean, and the cost is least squares.

    >>> model = GaussianMean(sd=2)
    >>> model.mle(model.ss([1, 2, 6]))
    3.0
    """

    sd: float

    dof = 1
    _usual_weights = NORMAL_WEIGHTS[:1]

    def __post_init__(self) -> None:
        object.__setattr__(self, "sd", positive("sd", self.sd))

    @property
    def description(self) -> Description[float]:
        return Description(
            "reals",
            distribution=lambda means: scipy_law("norm", loc=means, scale=self.sd),
            predictive=self._predictive,
            means=np.array,
        )

    def _lprs(self, theta: float, values: Floats) -> Floats:
        return lpr(finite("the mean", theta), self.sd, values)

    def ll(self, s: Moments, theta: float, /) -> float:
        return normal_ll(self._own(s).n, self._squares(s, finite("the mean", theta)), self.sd)

    def mle(self, s: Moments, /) -> float:
        n, total, _ = self._nonempty(s).numerators
        return total / n

    def bell(self, theta: float, /) -> Bell:
        return normal_bell(finite("the mean", theta), self.sd)

    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> float:
        return float(mean[0])

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Floats:
        return rng.normal(finite("the mean", theta), self.sd, size)

    def _running(self, near: float) -> Running[Moments]:
        sd, units = self.sd, [Units(near, self.sd)]
        return Running(
            lambda x: (x - near) / sd,
            lambda s: s.n * float(moments_state(s, units)[1]),
            lambda n, total: -total * total / (2 * n),
        )

    def _calibrated(self, values: Floats) -> Self:
        """The prior is flat over the data's range."""
        return self._coded(wallace_freeman(1, log_range(values, self.sd) - math.log(self.sd)))

    def _predictive(self, statistics: Sequence[Moments]) -> object:
        sizes, means = np.array([(s.n, s.mean()) for s in map(self._posterior, statistics)]).T
        return scipy_law("norm", loc=means, scale=self.sd * np.sqrt(1 + 1 / sizes))

    def _worth(self, s: Moments) -> float:
        return s.n * min(max(s.sd() / self.sd, 1.0), 1e150) ** 2

    def _form_of(self, values: Floats) -> FloatForm[float, Moments]:
        origin, sd = units_of(values, self.sd, prior_mean_and_sd(self._prior, 0)).origin, self.sd
        form = self._form_in(
            [Units(origin, sd)], values[:, None], _FORMULAS, [], lambda s: origin + sd * float(s[1])
        )
        return replace(
            form,
            estimates=lambda s: np.where(s[0] > 0, origin + sd * s[1], np.nan),
            running=self._running,
        )
