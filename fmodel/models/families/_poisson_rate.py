"""Counts under exposure: ``lpr = x * ln(rate * exposure) - rate * exposure - ln(x!)``."""

import math
from dataclasses import dataclass
from typing import Self, final

import numpy as np

from fmodel._engine import (
    BuiltinFormulas,
    State,
    wallace_freeman,
    where,
    xlogy,
)
from fmodel.core import Batch, Floats
from fmodel.core._batches import RealRow, counts, real_rows, require_each
from fmodel.core._support import non_negative
from fmodel.models.families._poisson import log_factorials
from fmodel.models.families._sums_family import SumsFamily
from fmodel.models.statistics import Sums, ratio, steady_log


class PoissonRateSums(Sums):
    """The statistic of ``PoissonRate``: sums of counts, of exposures and of the base measure."""

    _size = 4

    def _possible(self) -> bool:
        n, count, exposure, base = self.numerators
        some = exposure > 0 and (count > 0 or count == base == 0)
        return some if n > 0 else super()._possible()


_EMPTY = PoissonRateSums((0, 0, 0, 0))


@final
@dataclass(frozen=True)
class PoissonRate(SumsFamily[RealRow, float, PoissonRateSums]):
    """Rows of a count and its exposure, such as cases and people. Theta is the rate a unit.

    >>> model = PoissonRate()
    >>> model.mle(model.ss([(3, 100), (17, 900)]))
    0.02
    """

    @property
    def dof(self) -> int:
        return 1

    @property
    def width(self) -> int:
        return 2

    @property
    def _empty(self) -> PoissonRateSums:
        return _EMPTY

    def _read(self, xs: Batch[RealRow]) -> Floats:
        values = real_rows(xs, 2)
        counts(values[:, 0], "count")
        wanted = "an exposure must be above 0, so drop the row or make it a gap for missing(...)"
        require_each(values[:, 1], values[:, 1] > 0, wanted, "exposure")
        return values

    def _features(self, values: Floats) -> Floats:
        return np.column_stack([values, _log_base(values)])

    def _lprs(self, theta: float, values: Floats) -> Floats:
        rate = non_negative("the rate", theta)
        return xlogy(values[:, 0], rate) - rate * values[:, 1] + _log_base(values)

    def ll(self, s: PoissonRateSums, theta: float, /) -> float:
        rate = non_negative("the rate", theta)
        return xlogy(self._own(s).total(0), rate) - rate * s.total(1) + s.total(2)

    def mle(self, s: PoissonRateSums, /) -> float:
        _, count, exposure, _ = self._some(s).numerators
        return ratio(count, exposure)

    def _calibrated(self, values: Floats) -> Self:
        """The prior is Jeffreys' at the mean exposure, up to the greatest rate of a row."""
        most = (values[:, 0] * (values[:, 1].mean() / values[:, 1])).max()
        return self._coded(wallace_freeman(1, math.log(2 * math.sqrt(max(most, 1)))))

    @property
    def _formulas(self) -> BuiltinFormulas:
        return BuiltinFormulas(_cost)

    def _state_features(self, values: Floats) -> Floats:
        return values


def _log_base(values: Floats) -> Floats:
    count, exposure = values.T
    base: Floats = count * steady_log(exposure) - log_factorials(count)
    return base


def _cost(s: State, constants: Floats) -> Floats:
    return where(s[2] > 0, s[1] - xlogy(s[1], s[1] / s[2]), -math.inf)
