"""A share of exact zeros: ``lpr(0) = ln zeros``, and ``lpr(x) = ln(1 - zeros) + family.lpr(x)``."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self, final

import numpy as np

from fmodel._engine import UNFIT, law_at, tolerant
from fmodel.core import (
    Batch,
    CapabilityError,
    DataError,
    Description,
    Family,
    Floats,
    ParameterError,
    Part,
    Real,
    S,
    Share,
    Theta,
    calibrate,
    describe,
    means_of,
    sample,
    show,
    width_of,
)
from fmodel.core._batches import as_items, counts, reals
from fmodel.core._support import optional
from fmodel.models.combinators._combinator import Combinator, share_of
from fmodel.models.combinators._missing import Missing
from fmodel.models.families import Bernoulli, BernoulliSums, DensityFamily, require_family
from fmodel.models.statistics import Multiset, listed


@dataclass(frozen=True)
class ZeroInflatedTheta(Generic[Theta]):
    """The theta of ``zero_inflated``: the probability of a zero, and the theta of other items.

    >>> ZeroInflatedTheta(zeros=0.25, rest=2.0).zeros
    0.25
    """

    zeros: float
    rest: Theta


@dataclass(frozen=True, repr=False)
class ZeroTruncated(DensityFamily[Real, Theta]):
    """A family of counts, given that the count is not 0."""

    family: Family[Real, Theta, Any]

    def __repr__(self) -> str:
        return repr(self.family)

    @property
    def dof(self) -> int:
        return self.family.dof

    @property
    def description(self) -> Description[Theta]:
        def means(thetas: Sequence[Theta]) -> Floats:
            return means_of(self.family, thetas) / [_above_0(self.family, own) for own in thetas]

        own = describe(self.family)
        return replace(own, means=means, distribution=None, predictive=None, standard_errors=None)

    def read(self, xs: Batch[Real], /) -> Floats:
        return counts(xs)

    def log_densities(self, theta: Theta, values: Floats, /) -> Floats:
        return self.family.lprs(theta, values) - math.log(_above_0(self.family, theta))

    def fit(self, values: Floats, weights: Floats, near: Theta | None, /) -> Theta:
        return self._with_unseen_zeros(values, weights)[1]

    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Floats:
        levels = 1 - np.maximum(_above_0(self.family, theta) * rng.random(size), 2e-16)
        return law_at(self.family, [theta]).quantile(np.zeros(size, np.int64), levels).clip(1)

    def _fitted_to(self, s: Multiset[Real]) -> Self:
        family = self._with_unseen_zeros(*listed(s))[0] if s.counts else self.family
        return DensityFamily._fitted_to(replace(self, family=family), s)

    def _with_unseen_zeros(self, values: Floats, weights: Floats) -> tuple[Any, Theta]:
        """The family, calibrated and fitted on the counts and the likeliest number of zeros."""
        from scipy.optimize import minimize_scalar

        def fitted(log_odds: float) -> tuple[Any, Theta]:
            items = np.append(values, 0), np.append(weights, weights.sum() * math.exp(log_odds))
            family = calibrate(self.family, *items)
            return family, family.mle(family.weighted_ss(*items))

        def loss(log_odds: float) -> float:
            family, theta = fitted(log_odds)
            return float(weights @ (math.log(_above_0(family, theta)) - family.lprs(theta, values)))

        return fitted(minimize_scalar(loss, bounds=(-25, 25)).x)


def _above_0(family: Family[Real, Theta, S], theta: Theta) -> float:
    return max(-math.expm1(family.lpr(theta, 0)), 5e-324)


def _has_zeros(family: Family[Real, Theta, S]) -> bool:
    """Counts may start from 1, with an ``lpr`` that was never meant for 0. A small fit tells."""
    with suppress(CapabilityError, *UNFIT):
        model = calibrate(family, [1, 1, 2])
        lprs = tolerant(partial(model.lprs, model.mle(model.ss([1, 1, 2]))))
        at_0, *others = np.exp(lprs(np.arange(200)).clip(max=1)).tolist()
        return bool(at_0 > 0 and abs(sum(others) - 1) >= min(at_0 / 2, 0.01))
    return True


@final
@dataclass(frozen=True)
class ZeroInflated(
    Combinator[Real, ZeroInflatedTheta[Theta], tuple[BernoulliSums, S]], Generic[Theta, S]
):
    """What ``zero_inflated`` returns. Its statistic is the zeros' count and the family's own."""

    _zeros: Bernoulli
    _rest: Missing[Any, Theta, S]
    """A zero is a missing value of the family, so a part with only zeros still has a theta."""

    def __repr__(self) -> str:
        return f"zero_inflated({self._rest.family!r})"

    @property
    def parts(self) -> tuple[Part, ...]:
        return self._zeros, self._rest

    @property
    def description(self) -> Description[ZeroInflatedTheta[Theta]]:
        own = describe(self._rest)
        return replace(
            super().description,
            support=own.support,
            atoms=(0.0,),
            resolution=own.resolution,
            means=self._means,
        )

    def with_parts(self, parts: Sequence[Any], /) -> Self:
        return replace(self, _zeros=parts[0], _rest=parts[1])

    def share_out(self, items: Batch[Real], /) -> Sequence[Share]:
        zeros = reals(items) == 0
        return Share(zeros), share_of(as_items(items), ~zeros)

    def split_theta(self, theta: ZeroInflatedTheta[Theta], /) -> Sequence[Any]:
        if not isinstance(theta, ZeroInflatedTheta):
            raise ParameterError(f"{self} needs a ZeroInflatedTheta, not {show(theta)}")
        return theta.zeros, theta.rest

    def join_theta(self, thetas: Sequence[Any], /) -> ZeroInflatedTheta[Theta]:
        return ZeroInflatedTheta(*thetas)

    @optional
    def sample(
        self, theta: ZeroInflatedTheta[Theta], size: int, rng: np.random.Generator, /
    ) -> Floats:
        """Independent draws."""
        zeros = self._zeros.sample(theta.zeros, size, rng)
        return np.where(zeros, 0.0, reals(sample(self._rest, theta.rest, size, rng)))

    def _means(self, thetas: Sequence[ZeroInflatedTheta[Theta]]) -> Floats:
        others = 1 - np.array([theta.zeros for theta in thetas], dtype=np.float64)
        return others * means_of(self._rest, [theta.rest for theta in thetas])

    def _part_mle(self, j: int, statistics: Sequence[Any]) -> object:
        if j and self._rest._overall is None and statistics[j] == self._rest.ss([]):
            raise DataError(
                f"{self} has no estimate from no data but zeros; "
                "calibrate it on data that has other values too"
            )
        return super()._part_mle(j, statistics)


def zero_inflated(family: Family[Any, Theta, S]) -> ZeroInflated[Theta, Any]:
    """A share of exact zeros, and the family for the rest, as for sums spent or visits made.

    ``theta.zeros`` is the probability of every zero. So a family that describes its support as
    counts gives only the others, as in a hurdle model, and is fitted by a slower search.

    >>> from fmodel.models import Exponential
    >>> model = zero_inflated(Exponential())
    >>> model.mle(model.ss([0, 0, 0, 4]))
    ZeroInflatedTheta(zeros=0.75, rest=0.25)
    """
    require_family(family, "zero_inflated")
    if (support := describe(family).support) == "labels" or width_of(family):
        raise ParameterError(f"zero_inflated needs a family of one number, not {family}")
    rest: Part = ZeroTruncated(family) if support == "counts" and _has_zeros(family) else family
    return ZeroInflated(Bernoulli(), Missing(rest))
