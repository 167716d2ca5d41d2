"""The Bernoulli: ``lpr = x * ln(p) + (1 - x) * ln(1 - p)``."""

import math
from dataclasses import dataclass, field
from typing import Self, final

import numpy as np

from fmodel._engine import (
    BuiltinFormulas,
    Code,
    State,
    simplex_code,
    xlogy,
)
from fmodel.core import Batch, Floats, Ints, Real
from fmodel.core._batches import reals, require_each
from fmodel.core._support import probability
from fmodel.models.families._sums_family import SumsFamily
from fmodel.models.statistics import Sums, ratio


class BernoulliSums(Sums):
    """The statistic of ``Bernoulli``: the number of ones."""

    _size = 2

    def _possible(self) -> bool:
        n, ones = self.numerators
        return 0 <= ones <= n


_EMPTY = BernoulliSums((0, 0))
_JEFFREYS = simplex_code(2)


def log_complement(p: float) -> float:
    """``ln(1 - p)``, right for a tiny p too."""
    return math.log1p(-p) if p < 1 else -math.inf


@final
@dataclass(frozen=True)
class Bernoulli(SumsFamily[Real, float, BernoulliSums]):
    """Zeros and ones, or booleans. Theta is the probability of a one.

    >>> model = Bernoulli()
    >>> model.mle(model.ss([True, False, 1, 1]))
    0.75
    """

    _code: Code | None = field(default=_JEFFREYS, kw_only=True, repr=False)

    @property
    def dof(self) -> int:
        return 1

    @property
    def _empty(self) -> BernoulliSums:
        return _EMPTY

    def _read(self, xs: Batch[Real]) -> Floats:
        values = reals(xs)
        wanted = "a Bernoulli item must be 0 or 1, so recode it or use Categorical"
        return require_each(values, (values == 0) | (values == 1), wanted)

    def _lprs(self, theta: float, values: Floats) -> Floats:
        p = probability("p", theta)
        return np.where(values == 1, xlogy(1, p), log_complement(p))

    def ll(self, s: BernoulliSums, theta: float, /) -> float:
        p = probability("p", theta)
        n, ones = self._own(s).numerators
        zeros = ratio(n - ones, 1 << s.scale)
        return xlogy(s.total(), p) + (zeros and zeros * log_complement(p))

    def mle(self, s: BernoulliSums, /) -> float:
        return min(self._some(s).mean(), 1.0)

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Ints:
        return rng.binomial(1, probability("p", theta), size)

    def _calibrated(self, values: Floats) -> Self:
        return self

    @property
    def _formulas(self) -> BuiltinFormulas:
        return BuiltinFormulas(_cost)


def _cost(s: State, constants: Floats) -> Floats:
    n, ones = s[0], s[1]
    return -xlogy(ones, ones / n) - xlogy(n - ones, (n - ones) / n)
