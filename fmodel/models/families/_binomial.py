"""The binomial distribution of successes in a given number of trials."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self, final

import numpy as np

from fmodel._engine import BuiltinFormulas, State, wallace_freeman, where
from fmodel.core import Batch, Description, Floats
from fmodel.core._batches import RealRow, counts, real_rows, require_each
from fmodel.models.families._bases import log_factorials
from fmodel.models.families._bernoulli import (
    TrialsFamily,
    trials_cost,
    trials_evidence_cost,
    trials_ll,
)
from fmodel.models.statistics import Sums


def cost(s: State, constants: Floats) -> Floats:
    return trials_cost(s[1], s[2])


def bound(s: State, constants: Floats) -> Floats:
    """Pruning subtracts states, and one with fewer than no trials has no least ``-ll``."""
    return where(s[2] > 0, cost(s, constants), -math.inf)


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    return trials_evidence_cost(s[1], s[2], prior[1] / prior[2], constants[-1])


class BinomialSums(Sums):
    """The statistic of ``Binomial``: sums of successes, of trials and of the base measure."""

    _size = 4

    def _possible(self) -> bool:
        return super()._possible() and 0 <= self.numerators[1] <= self.numerators[2]


@final
@dataclass(frozen=True, repr=False)
class Binomial(TrialsFamily[RealRow, BinomialSums]):
    """Rows of successes and trials, such as sales and visits. Theta is the chance of success.

    Rows with no trials say nothing about it. If there are no others, the estimate is 1/2.

    >>> model = Binomial()
    >>> model.mle(model.ss([(3, 10), (7, 30)]))
    0.25
    """

    width: ClassVar[int] = 2

    _empty = BinomialSums((0, 0, 0, 0))
    _formulas = BuiltinFormulas(cost, evidence_cost, bound, passes=6)
    _base_sign = 1

    @property
    def description(self) -> Description[float]:
        return Description("counts")

    def _ll(self, theta: float, s: State) -> Floats:
        return trials_ll(theta, s[1], s[2] - s[1])

    def _bases(self, values: Floats) -> Floats:
        ones, trials = values.T
        return log_factorials(trials) - log_factorials(ones) - log_factorials(trials - ones)

    def mle(self, s: BinomialSums, /) -> float:
        _, successes, trials, _ = self._nonempty(s).numerators
        return min(successes / trials, 1.0) if trials else 0.5

    def _worth(self, s: BinomialSums) -> float:
        return s.total(1)

    def _estimates(self, s: Floats) -> Floats:
        return np.where(s[2] > 0, s[1] / s[2], np.where(s[0] > 0, 0.5, np.nan))

    def _read(self, xs: Batch[RealRow]) -> Floats:
        values = real_rows(xs, 2)
        successes, trials = counts(values[:, 0], "successes"), counts(values[:, 1], "trials")
        wanted = "there cannot be more successes than trials; a row is (successes, trials)"
        require_each(successes, successes <= trials, wanted, "successes")
        return values

    def _smoothing(self) -> BinomialSums:
        return self._empty._of_numbers([1, 0.5, 1, 0])

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, at the mean number of trials."""
        trials = max(float(values[:, 1].mean()), 1.0)
        return self._coded(wallace_freeman(1, math.log(math.pi * math.sqrt(trials))))
