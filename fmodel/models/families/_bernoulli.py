"""The Bernoulli distribution of zeros and ones."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, final

import numpy as np

from fmodel._engine import (
    BuiltinFormulas,
    Code,
    Running,
    State,
    log_beta,
    simplex_code,
    where,
    xlogy,
)
from fmodel.core import Batch, Description, Floats, Ints, Real, X_contra
from fmodel.core._batches import reals, require_each
from fmodel.core._support import probability
from fmodel.models.families._bases import E, RatioFamily, scipy_law
from fmodel.models.families._prior import CLASS_WEIGHTS, ROOT_SHARE
from fmodel.models.statistics import Sums


def trials_ll(p: float, ones: Floats, zeros: Floats) -> Floats:
    """``ones * ln(p) + zeros * ln(1 - p)``, which is right for a tiny p too."""
    if probability("p", p) == 1:
        return where(zeros > 0, -math.inf, 0.0)
    return xlogy(ones, p) + zeros * math.log1p(-p)


def trials_cost(ones: Floats, trials: Floats) -> Floats:
    """``-ll`` at the mle, ``ones / trials``."""
    return -xlogy(ones, ones / trials) - xlogy(trials - ones, (trials - ones) / trials)


def trials_evidence_cost(
    ones: Floats, trials: Floats, expected: Floats, weight: Floats | float
) -> Floats:
    """``-log_evidence`` under a beta prior on p, which has this mean and weight."""
    a, b = weight * expected, weight * (1 - expected)
    return log_beta(a, b) - log_beta(a + ones, b + (trials - ones))


def cost(s: State, constants: Floats) -> Floats:
    return trials_cost(s[1], s[0])


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    return trials_evidence_cost(s[1], s[0], prior[1] / prior[0], constants[-1])


class BernoulliSums(Sums):
    """The statistic of ``Bernoulli``: the number of ones."""

    _size = 2

    def _possible(self) -> bool:
        n, ones = self.numerators
        return 0 <= ones <= n


@dataclass(frozen=True, repr=False)
class TrialsFamily(RatioFamily[X_contra, E]):
    """Theta is the probability of a success, and has a beta prior."""

    _prior_items, _usual_weights, _root_share = CLASS_WEIGHTS[0], CLASS_WEIGHTS, ROOT_SHARE

    def _likely_weights(self, centre: E) -> tuple[float]:
        """About one item of the rarer outcome, however rare that is."""
        return (1 / max(self.mle(centre) * (1 - self.mle(centre)), 2.0**-30),)


@final
@dataclass(frozen=True, repr=False)
class Bernoulli(TrialsFamily[Real, BernoulliSums]):
    """Zeros and ones, or booleans. Theta is the probability of a one.

    >>> model = Bernoulli()
    >>> model.mle(model.ss([True, False, 1, 1]))
    0.75
    """

    _code: Code | None = field(default=simplex_code(2), kw_only=True, repr=False)

    width: ClassVar[None] = None
    _empty = BernoulliSums((0, 0))
    _formulas = BuiltinFormulas(cost, evidence_cost, passes=8)
    _has_units: ClassVar[bool] = False

    @property
    def description(self) -> Description[float]:
        return Description(
            "labels",
            distribution=lambda ps: scipy_law("bernoulli", p=ps),
            predictive=lambda ss: scipy_law("bernoulli", p=list(map(self.posterior_mean, ss))),
            labels=(0, 1),
            means=np.array,
        )

    def _ll(self, theta: float, s: State) -> Floats:
        return trials_ll(theta, s[1], s[0] - s[1])

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Ints:
        return rng.binomial(1, probability("p", theta), size)

    def _read(self, xs: Batch[Real]) -> Floats:
        values = reals(xs)
        wanted = "a Bernoulli item must be 0 or 1, so recode it or use Categorical"
        return require_each(values, (values == 0) | (values == 1), wanted)

    def _smoothing(self) -> BernoulliSums:
        return self._empty._of_numbers([1, 0.5])

    def _running(self, near: float) -> Running[BernoulliSums]:
        def cost(n: int, ones: float) -> float:
            p = ones / n
            return -ones * math.log(p) - (n - ones) * math.log1p(-p) if 0 < p < 1 else 0.0

        return Running(lambda x: x if x in (0, 1) else math.nan, Sums.total, cost)
