"""The geometric: ``lpr = ln(p) + x * ln(1 - p)``, for x = 0, 1, 2, ..."""

import math
from dataclasses import dataclass
from typing import Self, final

import numpy as np

from fmodel._engine import (
    BuiltinFormulas,
    State,
    wallace_freeman,
    where,
)
from fmodel.core import Batch, Floats, Ints, Real
from fmodel.core._batches import counts
from fmodel.core._support import positive, probability
from fmodel.models.families._bernoulli import log_complement
from fmodel.models.families._sums_family import SumsFamily
from fmodel.models.statistics import Sums


class GeometricSums(Sums):
    """The statistic of ``Geometric``: the number of failures."""

    _size = 2

    def _possible(self) -> bool:
        return super()._possible() and self.numerators[1] >= 0


_EMPTY = GeometricSums((0, 0))


def _success(theta: float) -> float:
    return positive("p", probability("p", theta))


@final
@dataclass(frozen=True)
class Geometric(SumsFamily[Real, float, GeometricSums]):
    """Counts of the failures before a success, from 0. Theta is the probability of success.

    >>> model = Geometric()
    >>> model.mle(model.ss([0, 2, 7]))
    0.25
    """

    @property
    def dof(self) -> int:
        return 1

    @property
    def _empty(self) -> GeometricSums:
        return _EMPTY

    def _read(self, xs: Batch[Real]) -> Floats:
        return counts(xs)

    def _lprs(self, theta: float, values: Floats) -> Floats:
        p = _success(theta)
        return math.log(p) + values * np.where(values > 0, log_complement(p), 0.0)

    def ll(self, s: GeometricSums, theta: float, /) -> float:
        p, failures = _success(theta), self._own(s).total()
        return s.n * math.log(p) + (failures and failures * log_complement(p))

    def mle(self, s: GeometricSums, /) -> float:
        n, failures = self._some(s).numerators
        return n / (n + failures)

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Ints:
        return rng.geometric(_success(theta), size) - 1

    def _calibrated(self, values: Floats) -> Self:
        """The prior is Jeffreys', for means up to the greatest count."""
        volume = 2 * math.asinh(math.sqrt(max(values.max(), 1)))
        return self._coded(wallace_freeman(1, math.log(volume)))

    @property
    def _formulas(self) -> BuiltinFormulas:
        return BuiltinFormulas(_cost)


def _cost(s: State, constants: Floats) -> Floats:
    return s[0] * np.log1p(s[1] / s[0]) + where(s[1] == 0, 0.0, s[1] * np.log1p(s[0] / s[1]))
