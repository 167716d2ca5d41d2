"""A model of one aspect of an item: ``lpr(x) = family.lpr(f(x))``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, final

from typing_extensions import TypeVar

from fmodel.core import (
    Batch,
    Bools,
    Description,
    Family,
    ParameterError,
    S,
    Share,
    Theta,
    X,
    describe,
    show,
)
from fmodel.core._batches import is_gap
from fmodel.models.combinators._bases import Wrapper, Y, mapped
from fmodel.models.families import checked_width, require_family

Item = TypeVar("Item", default=Any)
"""The type of an item, which a type checker cannot infer from a bare lambda."""


@final
@dataclass(frozen=True)
class On(Wrapper[X, Y, Theta, S], Generic[X, Y, Theta, S]):
    """What ``on`` returns. It has the family's own theta and statistic."""

    f: Callable[[X], Y]
    width: int | None = None
    _calls_functions: ClassVar[bool] = True

    def __repr__(self) -> str:
        return f"on({getattr(self.f, '__name__', '...')}, {self.family!r})"

    @property
    def _reader(self) -> object:
        return self.f

    @property
    def description(self) -> Description[Theta]:
        return replace(
            super().description,
            columns=(),
            marginal=None,
            distribution=None,
            predictive=None,
            response=None,
            gaps=self._gaps,
            parameters=lambda theta, _: describe(self.family).parameters(theta, ()),
        )

    def share_out(self, items: Batch[X], /) -> Sequence[Share]:
        return [Share(mapped(self.f, items, is_gap))]

    def _gaps(self, xs: Batch[X]) -> Bools:
        return describe(self.family).gaps(self.shares(xs)[0].items)


def on(
    f: Callable[[Item], Y], family: Family[Y, Theta, S], *, width: int | None = None
) -> On[Item, Y, Theta, S]:
    """The family on ``f(x)``, for an item ``x`` of any type. Only ``f(x)`` can be missing.

    Its likelihood is that of ``f(x)``. For a change of variable that keeps the likelihood one of
    ``x``, use ``transformed``. ``width`` is the number of columns that ``x`` takes in a
    ``product``, if it is a row.

    >>> from fmodel.models import Poisson
    >>> model = on(len, Poisson())
    >>> model.mle(model.ss(["to", "be", "or", "not"]))
    2.25
    """
    if not callable(f):
        raise ParameterError(f"on needs a function first and then a family, not {show(f)}")
    require_family(family, "on")
    return On(family, f, checked_width(width))
