"""A share of exact zeros: ``lpr(0) = ln zeros``, and ``lpr(x) = ln(1 - zeros) + family.lpr(x)``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, final

import numpy as np

from fmodel.core import (
    Batch,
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
    describe,
    means_of,
    sample,
    show,
    width_of,
)
from fmodel.core._batches import as_items, reals
from fmodel.core._support import optional
from fmodel.models.combinators._combinator import Combinator
from fmodel.models.combinators._missing import Missing
from fmodel.models.combinators._shares import share_of
from fmodel.models.families import Bernoulli, BernoulliSums, require_family


@dataclass(frozen=True)
class ZeroInflatedTheta(Generic[Theta]):
    """The theta of ``zero_inflated``: the probability of a zero, and the theta of other items.

    >>> ZeroInflatedTheta(zeros=0.25, rest=2.0).zeros
    0.25
    """

    zeros: float
    rest: Theta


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


def zero_inflated(family: Family[Any, Theta, S]) -> ZeroInflated[Theta, S]:
    """A share of exact zeros, and a family of real numbers for the rest, as for sums spent.

    >>> from fmodel.models import Exponential
    >>> model = zero_inflated(Exponential())
    >>> model.mle(model.ss([0, 0, 0, 4]))
    ZeroInflatedTheta(zeros=0.75, rest=0.25)
    """
    require_family(family, "zero_inflated")
    if width_of(family) or describe(family).support in ("labels", "counts"):
        raise ParameterError(f"zero_inflated needs a family of one real number, not {family}")
    return ZeroInflated(Bernoulli(), Missing(family))
