"""Models that are made of independent parts, each of which sees its own share of a batch::

lpr(theta, x) == sum(part.lpr(its theta, its share of x) for part in parts)
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from fmodel.core._capabilities import Family
from fmodel.core._errors import ItemError
from fmodel.core._support import ByInstance
from fmodel.core._types import Batch, Ints, S, Theta, X_contra

Number = TypeVar("Number", np.float64, np.bool_)
Part: TypeAlias = Family[Any, Any, Any]
"""Python cannot map over a tuple of types, so a combinator's constructor restores them."""


class Share(NamedTuple):
    """What one part sees of a batch."""

    items: Batch[Any]
    positions: Ints | None = None
    """The ascending positions in the batch that the items stand for. None is all of them."""
    column: str | None = None
    """The name by which an error should call them."""

    @property
    def where(self) -> Ints | slice:
        """The positions, as an index into an array."""
        return slice(None) if self.positions is None else self.positions

    def spread(self, values: NDArray[Number], size: int) -> NDArray[Number]:
        """A value for each item of a batch of this size, which is 0 outside the share."""
        if self.positions is None:
            return values
        everywhere = np.zeros(size, np.asarray(values).dtype)
        everywhere[self.positions] = values
        return everywhere

    def placed(self, error: ItemError) -> ItemError:
        """A part's error, with the item's place in the batch."""
        index = error.index if self.positions is None else int(self.positions[error.index])
        return ItemError(index, error.complaint, error.column or self.column)


@runtime_checkable
class Composite(Protocol[X_contra, Theta, S], metaclass=ByInstance):
    """A model that a learner can take apart. ``fmodel.models.Combinator`` builds one."""

    @property
    def parts(self) -> Sequence[Part]:
        """The models that it is made of."""
        ...

    @property
    def spans(self) -> Sequence[slice]:
        """Each part's columns, if the parts only deal out the cells of a row. Else it is empty."""
        ...

    def with_parts(self, parts: Sequence[Part], /) -> Self:
        """The same combination of other parts, such as calibrated ones."""
        ...

    def shares(self, xs: Batch[X_contra], /) -> Sequence[Share]:
        """What each part sees of a batch."""
        ...

    def split_ss(self, s: S, /) -> Sequence[Any]:
        """The statistic of each part."""
        ...

    def join_ss(self, statistics: Sequence[Any], /) -> S:
        """The inverse of ``split_ss``."""
        ...

    def split_theta(self, theta: Theta, /) -> Sequence[Any]:
        """The theta of each part."""
        ...

    def join_theta(self, thetas: Sequence[Any], /) -> Theta:
        """The inverse of ``split_theta``."""
        ...


def nested(model: object) -> Iterator[object]:
    """The model, and every model inside it."""
    yield model
    for part in model.parts if isinstance(model, Composite) else ():
        yield from nested(part)
