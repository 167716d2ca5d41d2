"""The Poisson: ``lpr = x * ln(rate) - rate - ln(x!)``."""

import math
from dataclasses import dataclass
from typing import Self, final

import numpy as np

from fmodel._engine import (
    BuiltinFormulas,
    State,
    wallace_freeman,
    xlogy,
)
from fmodel.core import Batch, Floats, Ints, Real
from fmodel.core._batches import counts
from fmodel.core._support import non_negative
from fmodel.models.families._sums_family import SumsFamily
from fmodel.models.statistics import Sums

_LOG_FACTORIALS = np.array([math.log(math.factorial(k)) for k in range(256)])


def log_factorials(values: Floats) -> Floats:
    """``ln(x!)`` of counts. Each is computed the same way in any batch, as removal needs."""
    large = values >= len(_LOG_FACTORIALS)
    if not large.any():
        return _LOG_FACTORIALS[values.astype(np.intp)]
    from scipy.special import gammaln

    small = _LOG_FACTORIALS[np.where(large, 0, values).astype(np.intp)]
    return np.where(large, gammaln(values + 1), small)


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


_EMPTY = PoissonSums((0, 0, 0))


@final
@dataclass(frozen=True)
class Poisson(SumsFamily[Real, float, PoissonSums]):
    """Counts of events. Theta is the rate.

    >>> model = Poisson()
    >>> model.mle(model.ss([0, 2, 7.0]))
    3.0
    """

    @property
    def dof(self) -> int:
        return 1

    @property
    def _empty(self) -> PoissonSums:
        return _EMPTY

    def _read(self, xs: Batch[Real]) -> Floats:
        return counts(xs)

    def _features(self, values: Floats) -> Floats:
        return np.column_stack([values, log_factorials(values)])

    def _lprs(self, theta: float, values: Floats) -> Floats:
        rate = non_negative("the rate", theta)
        return xlogy(values, rate) - rate - log_factorials(values)

    def ll(self, s: PoissonSums, theta: float, /) -> float:
        rate = non_negative("the rate", theta)
        return xlogy(self._own(s).total(), rate) - s.n * rate - s.total(1)

    def mle(self, s: PoissonSums, /) -> float:
        return self._some(s).mean()

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Ints:
        return rng.poisson(non_negative("the rate", theta), size)

    def _calibrated(self, values: Floats) -> Self:
        """The prior is Jeffreys', up to the greatest count."""
        return self._coded(wallace_freeman(1, math.log(2 * math.sqrt(max(values.max(), 1)))))

    @property
    def _formulas(self) -> BuiltinFormulas:
        return BuiltinFormulas(_cost)

    def _state_features(self, values: Floats) -> Floats:
        return values[:, None]


def _cost(s: State, constants: Floats) -> Floats:
    return s[1] - xlogy(s[1], s[1] / s[0])
