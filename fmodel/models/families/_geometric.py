"""The geometric distribution of the failures before a success."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, final

import numpy as np

from fmodel._engine import BuiltinFormulas, State, log_beta, wallace_freeman, where
from fmodel.core import Description, Floats, Ints
from fmodel.core._support import positive, probability
from fmodel.models.families._bases import CountFamily, NonNegativeSums, scipy_law
from fmodel.models.families._bernoulli import trials_ll


def failures_cost(successes: Floats, failures: Floats) -> Floats:
    """``-ll`` at the mle, ``successes / (successes + failures)``, if either count is huge too."""
    losses = where(failures > 0, failures * np.log1p(successes / failures), 0.0)
    return where(failures < 0, -math.inf, successes * np.log1p(failures / successes) + losses)


def cost(s: State, constants: Floats) -> Floats:
    return failures_cost(s[0], s[1])


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``-log_evidence`` under the beta prior that is worth the prior's successes and failures."""
    return log_beta(prior[0], prior[1]) - log_beta(prior[0] + s[0], prior[1] + s[1])


class GeometricSums(NonNegativeSums):
    """The statistic of ``Geometric``: the number of failures."""

    _size = 2


@final
@dataclass(frozen=True, repr=False)
class Geometric(CountFamily[GeometricSums]):
    """Counts of the failures before a success, from 0. Theta is the probability of success.

    >>> model = Geometric()
    >>> model.mle(model.ss([0, 2, 7]))
    0.25
    """

    _empty = GeometricSums((0, 0))
    _formulas = BuiltinFormulas(cost, evidence_cost, passes=8)

    @property
    def description(self) -> Description[float]:
        return Description(
            "counts",
            distribution=lambda ps: scipy_law("geom", p=ps, loc=-1),
            means=lambda ps: np.array([(1 - p) / p for p in ps]),
        )

    def _ll(self, theta: float, s: State) -> Floats:
        return trials_ll(_checked(theta), s[0], s[1])

    def mle(self, s: GeometricSums, /) -> float:
        n, failures = self._nonempty(s).numerators
        return n / (n + failures)

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Ints:
        return rng.geometric(_checked(theta), size) - 1

    def _stretched(self, centre: GeometricSums, factors: Sequence[float]) -> GeometricSums:
        return centre._of_numbers([centre.n, factors[0] * centre.total()])

    def _estimates(self, s: Floats) -> object:
        return s[0] / (s[0] + s[1])

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, for means up to the greatest count."""
        volume = 2 * math.asinh(math.sqrt(max(values.max(), 1)))
        return self._coded(wallace_freeman(1, math.log(volume)))


def _checked(theta: float) -> float:
    return positive("p", probability("p", theta))
