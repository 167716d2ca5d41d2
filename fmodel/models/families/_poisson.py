"""The Poisson distribution of counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, final

import numpy as np

from fmodel._engine import BuiltinFormulas, Running, State, lgamma, log, wallace_freeman, xlogy
from fmodel.core import Description, Floats, Ints
from fmodel.core._support import non_negative
from fmodel.models.families._bases import CountFamily, log_factorials, scipy_law
from fmodel.models.families._prior import RATE_WEIGHTS
from fmodel.models.statistics import Sums


def ll(rate: float, events: Floats, exposure: Floats) -> Floats:
    return xlogy(events, non_negative("the rate", rate)) - rate * exposure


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
@dataclass(frozen=True, repr=False)
class Poisson(CountFamily[PoissonSums]):
    """Counts of events. Theta is the rate.

    >>> model = Poisson()
    >>> model.mle(model.ss([0, 2, 7.0]))
    3.0
    """

    _empty = PoissonSums((0, 0, 0))
    _formulas = BuiltinFormulas(cost, evidence_cost)
    _usual_weights = RATE_WEIGHTS
    _base_sign = -1

    @property
    def description(self) -> Description[float]:
        return Description(
            "counts",
            distribution=lambda rates: scipy_law("poisson", mu=rates),
            predictive=self._predictive,
            means=np.array,
        )

    def _ll(self, theta: float, s: State) -> Floats:
        return ll(theta, s[1], s[0])

    def _bases(self, values: Floats) -> Floats:
        return log_factorials(values)

    def _predictive(self, statistics: Sequence[PoissonSums]) -> object:
        n, events, _ = self._posteriors(statistics)
        return scipy_law("nbinom", n=events, p=n / (n + 1))

    def _worth(self, s: PoissonSums) -> float:
        return s.total()

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Ints:
        return rng.poisson(non_negative("the rate", theta), size)

    def _running(self, near: float) -> Running[PoissonSums]:
        return Running(
            lambda x: x if 0 <= x <= 2.0**63 and x.is_integer() else math.nan,
            Sums.total,
            lambda n, total: -total * math.log(total / n) if total > 0 else 0.0,
        )

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, up to the greatest count."""
        return self._coded(wallace_freeman(1, math.log(2 * math.sqrt(max(values.max(), 1)))))
