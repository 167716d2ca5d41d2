"""The Poisson distribution of counts whose exposures differ."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self, final

from fmodel._engine import BuiltinFormulas, State, wallace_freeman, where, xlogy
from fmodel.core import Batch, Floats
from fmodel.core._batches import RealRow, counts, real_rows, require_each
from fmodel.models.families._bases import RatioFamily, log_factorials
from fmodel.models.families._poisson import ll, rate_evidence_cost
from fmodel.models.families._prior import RATE_WEIGHTS
from fmodel.models.statistics import Sums, steady_log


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
@dataclass(frozen=True, repr=False)
class PoissonRate(RatioFamily[RealRow, PoissonRateSums]):
    """Rows of a count and its exposure, such as cases and people. Theta is the rate per unit.

    >>> model = PoissonRate()
    >>> model.mle(model.ss([(3, 100), (17, 900)]))
    0.02
    """

    width: ClassVar[int] = 2

    _empty = PoissonRateSums((0, 0, 0, 0))
    _formulas = BuiltinFormulas(cost, evidence_cost)
    _usual_weights = RATE_WEIGHTS
    _base_sign, _ratio = 1, (1, 2)

    def _ll(self, theta: float, s: State) -> Floats:
        return ll(theta, s[1], s[2])

    def _bases(self, values: Floats) -> Floats:
        return values[:, 0] * steady_log(values[:, 1]) - log_factorials(values[:, 0])

    def _worth(self, s: PoissonRateSums) -> float:
        return s.total()

    def _read(self, xs: Batch[RealRow]) -> Floats:
        values = real_rows(xs, 2)
        counts(values[:, 0], "count")
        wanted = "an exposure must be above 0, so drop the row or leave it empty for missing(...)"
        require_each(values[:, 1], values[:, 1] > 0, wanted, "exposure")
        return values

    def _smoothing(self) -> PoissonRateSums:
        """Half an event, at no exposure, since an exposure would have units."""
        return self._empty._of_numbers([0, 0.5, 0, 0])

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior at the mean exposure, up to the greatest rate."""
        most = (values[:, 0] * (values[:, 1].mean() / values[:, 1])).max()
        return self._coded(wallace_freeman(1, math.log(2 * math.sqrt(max(most, 1)))))
