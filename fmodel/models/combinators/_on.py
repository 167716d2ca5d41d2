"""A model of one aspect of an item: ``lpr(x) = family.lpr(f(x))``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, final

from typing_extensions import TypeVar

from fmodel.core import Batch, Bools, Family, ParameterError, S, Theta, X, show
from fmodel.core._batches import Items, is_gap
from fmodel.models.combinators._shares import Share
from fmodel.models.combinators._wrapper import Wrapper, Y, mapped, missing_for
from fmodel.models.families import checked_width, require_family

Item = TypeVar("Item", default=Any)
"""The type of an item, which a type checker cannot infer from a bare lambda."""


@final
@dataclass(frozen=True)
class On(Wrapper[X, Y, Theta, S], Generic[X, Y, Theta, S]):
    """What ``on`` returns. It has the family's own theta and statistic."""

    f: Callable[[X], Y]
    width: int | None = None

    def __repr__(self) -> str:
        return f"on({getattr(self.f, '__name__', '...')}, {self.family!r})"

    @property
    def _reader(self) -> object:
        return self.f

    def _holds_functions(self) -> bool:
        return True

    def _share_out(self, items: Items[X]) -> Sequence[Share]:
        return [Share(mapped(self.f, items, is_gap))]

    def _missing(self, xs: Batch[X]) -> Bools:
        return missing_for(self.family, self._shares(xs)[0].items)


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
