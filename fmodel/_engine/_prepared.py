"""Batches that carry what a model has read of them.

A learner reads its data several times: to calibrate, for the float form, and for the statistic of
each part. It prepares the batch once, so that a user's function runs only once for each item.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from fmodel.core import Batch, Ints, X
from fmodel.core._batches import Items, as_items, each, take
from fmodel.core._support import is_built_in


@dataclass(frozen=True, eq=False)
class Prepared(Generic[X]):
    """Some of the items of a batch, with what a model read of the whole batch."""

    whole: Items[X]
    reader: object
    """What made the reading, such as the user's function. Only a model with the same may use it."""
    reading: Any
    chosen: Ints | range
    """The positions of these items in the whole."""

    @property
    def items(self) -> Items[X]:
        """The plain batch."""
        if isinstance(self.chosen, range):
            return self.whole[self.chosen.start : self.chosen.stop : self.chosen.step]
        return take(self.whole, self.chosen)

    @property
    def where(self) -> Ints | slice:
        """``chosen``, as an index into an array."""
        chosen = self.chosen
        return (
            slice(chosen.start, chosen.stop, chosen.step) if isinstance(chosen, range) else chosen
        )

    def __len__(self) -> int:
        return len(self.chosen)

    def __iter__(self) -> Iterator[X]:
        return each(self.items)

    def __getitem__(self, where: slice, /) -> "Prepared[X]":
        if (where.step or 1) < 0:
            return self._take(np.arange(len(self))[where])
        return Prepared(self.whole, self.reader, self.reading, self.chosen[where])

    def _take(self, positions: Ints) -> "Prepared[X]":
        chosen = self.chosen
        if isinstance(chosen, range):
            some = chosen.start + chosen.step * positions
        else:
            some = chosen[positions]
        return Prepared(self.whole, self.reader, self.reading, some)


def prepared(model: object, xs: Batch[X]) -> Items[X]:
    """The batch as it should be given to this model, or to a calibrated copy of it.

    It can be sliced, and ``take`` works on it. It is the plain batch unless the model holds a
    user's function, so keep the plain batch for anything but the model's own methods.
    """
    prepare = getattr(model, "_prepared", None) if is_built_in(model) else None
    items: Items[X] = as_items(xs) if prepare is None else prepare(xs)
    return items


def reading_of(xs: Batch[X], reader: object) -> Prepared[X] | None:
    """The batch, if this very reader has prepared it."""
    return xs if isinstance(xs, Prepared) and xs.reader is reader else None
