"""The multinomial distribution of counts in several categories."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, final

import numpy as np

from fmodel._engine import BuiltinFormulas, State, lgamma, simplex_code, where, xlogy
from fmodel.core import Batch, Description, Floats, ParameterError, show
from fmodel.core._batches import RealRow, counts, real_rows
from fmodel.core._support import whole_number
from fmodel.models.families._bases import SumsFamily, log_factorials
from fmodel.models.families._categorical import of_shares
from fmodel.models.families._checks import finite_array
from fmodel.models.families._prior import CLASS_WEIGHTS, ROOT_SHARE
from fmodel.models.statistics import Sums

MOST_CATEGORIES = 10_000


def lpr(p: Floats, x: Floats) -> Floats:
    draws: Floats = xlogy(x, p).sum(axis=1)
    return log_arrangements(x) + draws


def log_arrangements(x: Floats) -> Floats:
    """The log of the multinomial coefficient. A running sum adds in one order in any batch."""
    repeats: Floats = log_factorials(x).cumsum(axis=1)[:, -1]
    return log_factorials(x.sum(axis=1)) - repeats


def total_of(s: State) -> Floats:
    total = s[1]
    for i in range(2, len(s)):
        total = total + s[i]
    return total


def cost(s: State, constants: Floats) -> Floats:
    """``-ll`` at the mle, which is each category's share of the total."""
    total = total_of(s)
    nats = -xlogy(s[1], s[1] / total)
    for i in range(2, len(s)):
        nats = nats - xlogy(s[i], s[i] / total)
    return nats


def bound(s: State, constants: Floats) -> Floats:
    """Pruning subtracts states, and one with a total below 0 has no least ``-ll``."""
    return where(total_of(s) > 0, cost(s, constants), -math.inf)


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``-log_evidence`` under a Dirichlet prior whose mean is the prior's shares."""
    weight = constants[-1] / total_of(prior)
    nats = lgamma(constants[-1] + total_of(s)) - lgamma(constants[-1])
    for i in range(1, len(s)):
        nats = nats - (lgamma(weight * prior[i] + s[i]) - lgamma(weight * prior[i]))
    return nats


class MultinomialSums(Sums):
    """The statistic of ``Multinomial``: the sum of each column, and of the base measure."""

    def _well_formed(self) -> bool:
        return len(self.numerators) > 2

    def _possible(self) -> bool:
        return super()._possible() and min(self.numerators[:-1]) >= 0


@final
@dataclass(frozen=True)
class Multinomial(SumsFamily[RealRow, Sequence[float], MultinomialSums]):
    """Rows of ``k`` counts, such as the words of a text. Theta is a tuple of ``k`` probabilities.

    Each row's total is given. If all are 0, the estimate is that all categories are alike.

    >>> model = Multinomial(3)
    >>> model.mle(model.ss([(1, 0, 2), (3, 1, 1)]))
    (0.5, 0.125, 0.375)
    """

    k: int

    _formulas = BuiltinFormulas(cost, evidence_cost, bound, passes=8)
    _base_sign: ClassVar[int] = 1
    _prior_items, _usual_weights, _root_share = CLASS_WEIGHTS[0], CLASS_WEIGHTS, ROOT_SHARE

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole_number("k", self.k, most=MOST_CATEGORIES))

    @property
    def dof(self) -> int:
        return self.k - 1

    @property
    def description(self) -> Description[Sequence[float]]:
        return replace(
            of_shares(self.k, lambda s: s._floats()[1:-1].sum()),
            support="counts",
            parameters=lambda theta, columns: zip(
                columns or map(str, range(self.k)), theta, strict=True
            ),
        )

    @property
    def width(self) -> int:
        return self.k

    def ll(self, s: MultinomialSums, theta: Sequence[float], /) -> float:
        totals = self._own(s)._floats()
        return math.fsum([*xlogy(totals[1:-1], self._checked(theta)), totals[-1]])

    def mle(self, s: MultinomialSums, /) -> tuple[float, ...]:
        totals = self._some(s).numerators[1:-1]
        total = sum(totals)
        return tuple(own / total if total else 1 / self.k for own in totals)

    def _worth(self, s: MultinomialSums) -> float:
        return float(s._floats()[1:-1].sum())

    @cached_property
    def _empty(self) -> MultinomialSums:
        return MultinomialSums((0,) * (self.k + 2))

    def _estimates(self, s: Floats) -> tuple[Floats, ...]:
        total = s[1:].sum(axis=0)
        return tuple(np.where((total == 0) & (s[0] > 0), 1 / self.k, s[1:] / total))

    def _read(self, xs: Batch[RealRow]) -> Floats:
        values = real_rows(xs, self.k)
        for j, column in enumerate(values.T):
            counts(column, str(j))
        return values

    def _features(self, values: Floats) -> Floats:
        return np.column_stack([values, log_arrangements(values)])

    def _state_features(self, values: Floats) -> Floats:
        return values

    def _checked(self, theta: Sequence[float]) -> Floats:
        p = finite_array("theta", theta, 1)
        if len(p) != self.k or p.min() < 0 or abs(p.sum() - 1) > 1e-6:
            raise ParameterError(
                f"theta must be {self.k} probabilities that sum to 1, not {show(theta)}"
            )
        return p

    def _lprs(self, theta: Sequence[float], values: Floats) -> Floats:
        return lpr(self._checked(theta), values)

    def _smoothing(self) -> MultinomialSums:
        return self._empty._of_numbers([1, *[1 / self.k] * self.k, 0])

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, at the mean total of a row."""
        code, total = simplex_code(self.k), max(float(values.sum(axis=1).mean()), 1.0)
        return self._coded(code._replace(volume=code.volume + self.dof / 2 * math.log(total)))
