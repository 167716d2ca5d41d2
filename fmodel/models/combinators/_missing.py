"""Missing values that say nothing: ``lpr = 0`` for one, and the family's own for any other item."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import is_
from typing import Any, Generic, Self, TypeVar, cast, final

import numpy as np

from fmodel.core import (
    Batch,
    DataError,
    Description,
    Family,
    Floats,
    S,
    Share,
    Theta,
    X,
    composite,
    describe,
    in_order,
    prepared,
    sample,
    width_of,
)
from fmodel.core._batches import gaps
from fmodel.core._support import optional
from fmodel.models.combinators._combinator import Wrapper, share_of
from fmodel.models.families import Bernoulli, require_family

M = TypeVar("M")


@final
@dataclass(frozen=True)
class Missing(Wrapper[X | None, X, Theta, S], Generic[X, Theta, S]):
    """What ``missing`` returns. It has the family's own theta and statistic."""

    _overall: S | None = field(default=None, kw_only=True, repr=False)
    """The statistic of the calibration data. Its estimate serves where every value is missing."""

    def __repr__(self) -> str:
        return f"missing({self.family!r})"

    @property
    def width(self) -> int | None:
        return width_of(self.family)

    @property
    def spans(self) -> Sequence[slice]:
        return [slice(None)]

    @property
    def description(self) -> Description[Theta]:
        return replace(super().description, gaps=gaps, marginal=None)

    def share_out(self, items: Batch[X | None], /) -> Sequence[Share]:
        own = in_order(items, self._columns)
        return [share_of(own, ~describe(self.family).gaps(own))]

    def _part_mle(self, j: int, statistics: Sequence[Any]) -> Theta:
        if self._overall is not None and statistics[0] == self._nothing:
            return self.family.mle(self._overall)
        try:
            return self.family.mle(statistics[0])
        except DataError as error:
            if statistics[0] != self._nothing:
                raise
            raise DataError(
                f"{self} has no estimate from no data: it saw no value that is not missing; "
                "drop an empty column, or test s.n"
            ) from error

    @cached_property
    def _nothing(self) -> S:
        return self.family.ss([])

    def _fitted_to(self, xs: Batch[X | None], weights: Floats | None) -> Self:
        items = prepared(self, xs)
        model = super()._fitted_to(items, weights)
        if self._overall is not None:
            return model
        s = model.ss(items) if weights is None else model.weighted_ss(items, weights)
        return model if s == model.ss([]) else replace(model, _overall=s)

    @optional
    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Batch[X]:
        """Draws with no missing values: the model does not say how often they occur."""
        draws: Batch[X] = sample(self.family, theta, size, rng)
        return draws


@final
@dataclass(frozen=True)
class Blank(Wrapper[object, float, None, S], Generic[S]):
    """Columns that never had a value. Whatever they hold later says nothing, and theta is None.

    Its family is a coin that is given no items, and is there to have an empty statistic and stack.
    """

    width: int | None = None

    def __repr__(self) -> str:
        return "<no values>"

    @property
    def dof(self) -> int:
        return 0

    @property
    def description(self) -> Description[None]:
        return Description(means=lambda thetas: np.full((len(thetas), self.width or 1), np.nan))

    def share_out(self, items: Batch[object], /) -> Sequence[Share]:
        return [Share([], np.zeros(0, np.int64))]

    def split_theta(self, theta: object, /) -> Sequence[float]:
        return (0.5,)

    def join_theta(self, entries: Sequence[object], /) -> None:
        return None

    def _part_mle(self, j: int, statistics: Sequence[Any]) -> float:
        return 0.5


def without_blanks(model: M, xs: Batch[Any]) -> M:
    """The model, in which each part under ``missing`` that has no value in this data is blank."""

    def part_for(part: Any, share: Share) -> Any:
        if isinstance(part, Missing) and len(share.items) and not part.present(share.items).any():
            coin: Any = Bernoulli().calibrated([0, 1])
            return Blank(coin, part.width)
        return without_blanks(part, share.items)

    if (whole := composite(model)) is None:
        return model
    parts = list(map(part_for, whole.parts, whole.shares(xs)))
    return model if all(map(is_, parts, whole.parts)) else cast(M, whole.with_parts(parts))


def missing(family: Family[X, Theta, S]) -> Missing[X, Theta, S]:
    """The family, skipping None, NaN, ``pd.NA`` and NaT. A row that holds one is skipped whole.

    To keep the other cells of such a row, put ``missing`` around each part of a ``product``.

    >>> from fmodel.models import Poisson
    >>> model = missing(Poisson())
    >>> model.mle(model.ss([2, None, 4, float("nan")]))
    3.0
    """
    require_family(family, "missing")
    return Missing(family)
