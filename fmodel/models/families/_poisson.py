"""The Poisson distribution of counts."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self, final

import numpy as np

from fmodel._engine import BuiltinFormulas, Running, State, lgamma, log, wallace_freeman, xlogy
from fmodel.core import Batch, Description, Floats, Ints, Real
from fmodel.core._batches import counts
from fmodel.core._support import non_negative
from fmodel.models.families._bases import SumsFamily, log_factorials
from fmodel.models.families._checks import scipy_law
from fmodel.models.families._prior import RATE_WEIGHTS
from fmodel.models.statistics import Sums


def lpr(rate: float, x: Floats) -> Floats:
    return xlogy(x, rate) - rate - log_factorials(x)


def cost(s: State, constants: Floats) -> Floats:
    """``-ll`` at the mle, ``total / n``. Like every cost, it leaves out the terms without theta."""
    n, total = s[0], s[1]
    return total - xlogy(total, total / n)


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    return rate_evidence_cost(s[1], s[0], prior[1] / prior[0], constants[-1])


def rate_evidence_cost(events: Floats, exposure: Floats, expected: Floats, shape: float) -> Floats:
    """``-log_evidence`` under a gamma prior on the rate, which has this mean and shape."""
    rate = shape / expected
    before = lgamma(shape) - shape * log(rate)
    return before - lgamma(shape + events) + (shape + events) * log(rate + exposure)


class PoissonSums(Sums):
    """The statistic of ``Poisson``: the sums of ``x`` and of ``ln(x!)``."""

    _size = 3

    def _possible(self) -> bool:
        n, total, logs = self.numerators
        if n <= 0 or total <= 0:
            return super()._possible() and total == logs == 0
        # ln(x!) is convex: its sum is least for equal counts, and greatest if one has them all.
        least = max(self.n * math.lgamma(self.mean() + 1), 0)
        most = math.inf if self.weighted else math.lgamma(self.total() + 1)
        slack = 1e-9 * (least + self.n)
        return logs >= 0 and least - slack <= self.total(1) <= most + slack


@final
@dataclass(frozen=True)
class Poisson(SumsFamily[Real, float, PoissonSums]):
    """Counts of events. Theta is the rate.

    >>> model = Poisson()
    >>> model.mle(model.ss([0, 2, 7.0]))
    3.0
    """

    width: ClassVar[None] = None
    _empty = PoissonSums((0, 0, 0))
    _formulas = BuiltinFormulas(cost, evidence_cost)
    _usual_weights = RATE_WEIGHTS
    _base_sign: ClassVar[int] = -1

    @property
    def dof(self) -> int:
        return 1

    @property
    def description(self) -> Description[float]:
        return Description(
            "counts", distribution=lambda rates: scipy_law("poisson", mu=rates), means=np.array
        )

    def ll(self, s: PoissonSums, theta: float, /) -> float:
        rate = non_negative("the rate", theta)
        return xlogy(self._own(s).total(), rate) - s.n * rate - s.total(1)

    def mle(self, s: PoissonSums, /) -> float:
        return self._some(s).mean()

    def _worth(self, s: PoissonSums) -> float:
        return s.total()

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Ints:
        return rng.poisson(non_negative("the rate", theta), size)

    def _estimates(self, s: Floats) -> object:
        return s[1] / s[0]

    def _read(self, xs: Batch[Real]) -> Floats:
        return counts(xs)

    def _features(self, values: Floats) -> Floats:
        return np.stack([values, log_factorials(values)]).T  # each feature is contiguous

    def _state_features(self, values: Floats) -> Floats:
        return values[:, None]

    def _lprs(self, theta: float, values: Floats) -> Floats:
        return lpr(non_negative("the rate", theta), values)

    def _smoothing(self) -> PoissonSums:
        return self.weighted_ss([1], [0.5])

    def _running(self, near: float) -> Running[PoissonSums]:
        return Running(
            lambda x: x if 0 <= x <= 2.0**63 and x.is_integer() else math.nan,
            Sums.total,
            lambda n, total: -total * math.log(total / n) if total > 0 else 0.0,
        )

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, up to the greatest count."""
        return self._coded(wallace_freeman(1, math.log(2 * math.sqrt(max(values.max(), 1)))))
