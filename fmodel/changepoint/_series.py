"""A series, checked and ready to be cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Generic

import numpy as np

from fmodel.changepoint._index import Index, index_of
from fmodel.core import (
    Batch,
    DataError,
    Ints,
    ParameterError,
    S,
    Summary,
    X,
    bound,
    prepared,
    present,
    width_of,
)
from fmodel.core._batches import Items, Rows, take, warn_of_lost_cells
from fmodel.core._support import whole_number


@dataclass(frozen=True, eq=False)
class Series(Generic[X]):
    """Searches see only the ``n`` items that the model does not skip as missing. A *cut* counts
    those alone, and a *position* counts every item."""

    items: Items[X]
    """As ``prepared`` for the model."""
    kept: Ints | None
    """The positions that are not skipped, or None if none is."""
    index: Index
    plain: Items[X]
    """The items as they were given."""

    @property
    def n(self) -> int:
        return len(self.items if self.kept is None else self.kept)

    @property
    def skipped(self) -> int:
        return len(self.items) - self.n

    @property
    def names(self) -> tuple[str, ...]:
        return self.plain.names if isinstance(self.plain, Rows) else ()

    @cached_property
    def counted(self) -> Items[X]:
        return self.items if self.kept is None else take(self.items, self.kept)

    def position(self, cut: int) -> int:
        """Where the segment after a cut starts. Missing items stay with the segment before them."""
        if self.kept is None:
            return cut
        return len(self.items) if cut == self.n else int(self.kept[cut])

    def cut(self, position: int) -> int:
        return position if self.kept is None else int(self.kept.searchsorted(position))

    def spans(self, cuts: Sequence[int]) -> list[tuple[int, int]]:
        """The start and the stop of each segment, as positions."""
        return list(pairwise([0, *map(self.position, cuts), len(self.items)]))

    def warn_of_lost_cells(self, model: object) -> None:
        """Rows before the first whole one do not count, since ``lagged`` makes them."""
        if self.kept is not None:
            skipped = np.arange(len(self.items)) > self.kept[0]
            skipped[self.kept] = False
            warn_of_lost_cells(self.plain, width_of(model), skipped)


def series_of(data: Batch[X], summary: Summary[X, S], index: Batch[object] | None) -> Series[X]:
    plain = bound(data, summary)[0]
    if len(plain) == 0:
        raise DataError("the series is empty, so there is nothing to search; pass some items")
    items = prepared(summary, plain)
    counted = present(summary, items)
    if not counted.any():
        raise DataError(f"all {len(items)} items of the series are missing; pass some that are not")
    kept = None if counted.all() else np.flatnonzero(counted)
    return Series(items, kept, index_of(data, index, len(items)), plain)


def checked_min_size(min_size: int, n: int, changes: int | None = None) -> int:
    """``min_size``, if ``n`` items leave room for it between that many changes."""
    least = whole_number("min_size", min_size)
    if least > n:
        raise ParameterError(
            f"min_size is {least}, but the series has only {n} items that are not "
            "missing; lower min_size or pass more data"
        )
    if changes is not None and (changes + 1) * least > n:
        raise ParameterError(
            f"changes is {changes}, but {n} items in segments of min_size {least} leave room for "
            f"at most {n // least - 1}; lower changes or min_size"
        )
    return least


def unusable_cost(cost: float, start: int, stop: int, cure: str) -> DataError:
    return DataError(f"the segment from index {start} to {stop - 1} has the cost {cost}; {cure}")
