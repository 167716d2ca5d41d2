"""The Poisson distribution of counts whose exposures differ."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self, final

import numpy as np

from fmodel._engine import BuiltinFormulas, State, wallace_freeman, where, xlogy
from fmodel.core import Batch, Floats
from fmodel.core._batches import RealRow, counts, real_rows, require_each
from fmodel.core._support import non_negative
from fmodel.models.families._bases import SumsFamily, log_factorials
from fmodel.models.families._poisson import rate_evidence_cost
from fmodel.models.families._prior import RATE_WEIGHTS
from fmodel.models.statistics import Sums, ratio, steady_log


def lpr(rate: float, count: Floats, exposure: Floats) -> Floats:
    return xlogy(count, rate) - rate * exposure + log_base(count, exposure)


def log_base(count: Floats, exposure: Floats) -> Floats:
    return count * steady_log(exposure) - log_factorials(count)


def cost(s: State, constants: Floats) -> Floats:
    """``-ll`` at the mle, ``count / exposure``."""
    count, exposure = s[1], s[2]
    return where(exposure > 0, count - xlogy(count, count / exposure), -math.inf)


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    return rate_evidence_cost(s[1], s[2], prior[1] / prior[2], constants[-1])


class PoissonRateSums(Sums):
    """The statistic of ``PoissonRate``: sums of counts, of exposures and of the base measure."""

    _size = 4

    def _possible(self) -> bool:
        n, count, exposure, base = self.numerators
        some = exposure > 0 and (count > 0 or count == base == 0)
        return some if n > 0 else super()._possible()


@final
@dataclass(frozen=True)
class PoissonRate(SumsFamily[RealRow, float, PoissonRateSums]):
    """Rows of a count and its exposure, such as cases and people. Theta is the rate per unit.

    >>> model = PoissonRate()
    >>> model.mle(model.ss([(3, 100), (17, 900)]))
    0.02
    """

    _empty = PoissonRateSums((0, 0, 0, 0))
    _formulas = BuiltinFormulas(cost, evidence_cost)
    _usual_weights = RATE_WEIGHTS
    _base_sign: ClassVar[int] = 1

    @property
    def dof(self) -> int:
        return 1

    @property
    def width(self) -> int:
        return 2

    def ll(self, s: PoissonRateSums, theta: float, /) -> float:
        rate = non_negative("the rate", theta)
        return xlogy(self._own(s).total(0), rate) - rate * s.total(1) + s.total(2)

    def mle(self, s: PoissonRateSums, /) -> float:
        _, count, exposure, _ = self._some(s).numerators
        return ratio(count, exposure)

    def _worth(self, s: PoissonRateSums) -> float:
        return s.total()

    def _estimates(self, s: Floats) -> object:
        return s[1] / s[2]

    def _read(self, xs: Batch[RealRow]) -> Floats:
        values = real_rows(xs, 2)
        counts(values[:, 0], "count")
        wanted = "an exposure must be above 0, so drop the row or leave it empty for missing(...)"
        require_each(values[:, 1], values[:, 1] > 0, wanted, "exposure")
        return values

    def _features(self, values: Floats) -> Floats:
        return np.column_stack([values, log_base(*values.T)])

    def _state_features(self, values: Floats) -> Floats:
        return values

    def _lprs(self, theta: float, values: Floats) -> Floats:
        return lpr(non_negative("the rate", theta), *values.T)

    def _smoothing(self) -> PoissonRateSums:
        """Half an event, at no exposure, since an exposure would have units."""
        return self._empty._of_numbers([0, 0.5, 0, 0])

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior at the mean exposure, up to the greatest rate."""
        most = (values[:, 0] * (values[:, 1].mean() / values[:, 1])).max()
        return self._coded(wallace_freeman(1, math.log(2 * math.sqrt(max(most, 1)))))
