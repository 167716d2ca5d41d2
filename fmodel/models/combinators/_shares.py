"""The share of a batch that one part of a combinator sees."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import Block, Prepared
from fmodel.core import Bools, Floats, Ints, ItemError, X
from fmodel.core._batches import Items, take

Number = TypeVar("Number", np.float64, np.bool_)


class Share(NamedTuple):
    items: Items[Any]
    kept: Bools | None = None
    """Which items of the whole batch these stand for; None for all of them."""
    column: str | None = None
    """The name by which an error should call them."""

    def of(self, weights: Floats) -> Floats:
        return weights if self.kept is None else weights[self.kept]

    def spread(self, values: NDArray[Number]) -> NDArray[Number]:
        """A value for each item of the whole batch, which is 0 outside the share."""
        if self.kept is None:
            return values
        everywhere = np.zeros(len(self.kept), np.asarray(values).dtype)
        everywhere[self.kept] = values
        return everywhere

    def spread_block(self, block: Block) -> Block:
        return block if self.kept is None else block.spread(self.kept)

    def placed(self, error: ItemError) -> ItemError:
        """A part's error, with the item's place in the whole batch."""
        index = error.index if self.kept is None else int(np.flatnonzero(self.kept)[error.index])
        return ItemError(index, error.complaint, error.column or self.column)


def share_of(items: Items[X], kept: Bools, column: str | None = None) -> Share:
    if kept.all():
        return Share(items, None, column)
    return Share(take(items, np.flatnonzero(kept)), kept, column)


Memory: TypeAlias = Sequence[tuple[Share, Ints | None]]
"""The shares of a whole batch, each with the place in it of every item that it keeps."""


def remembered(shares: Sequence[Share]) -> Memory:
    return [(share, None if share.kept is None else share.kept.cumsum() - 1) for share in shares]


def recalled(some: Prepared[X]) -> list[Share]:
    """The shares of some items of a prepared batch."""
    memory: Memory = some.reading
    where, shares = some.where, []
    for (items, kept, column), places in memory:
        if kept is None or places is None:
            own = items[where] if isinstance(where, slice) else take(items, where)
            shares.append(Share(own, None, column))
        else:
            shares.append(Share(take(items, places[where][kept[where]]), kept[where], column))
    return shares


def total(lprs: Sequence[Floats]) -> Floats:
    """The sum, in which what one part rules out stays out, whatever point mass another has."""
    with np.errstate(invalid="ignore"):
        summed = reduce(np.add, lprs)
    if len(lprs) > 1 and np.isnan(summed).any():
        return np.where(np.equal(lprs, -math.inf).any(axis=0), -math.inf, summed)
    return summed
