"""A table as a batch of rows, held as columns."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NewType, overload

import numpy as np
from numpy.typing import NDArray

from fmodel.core._batches._frames import (
    Cells,
    Encoded,
    encoded,
    frame_series,
    is_frame,
    series_cells,
)
from fmodel.core._errors import DataError, show
from fmodel.core._support import ArrayValue

Row = NewType("Row", tuple[object, ...])
"""One row of a table. Its cells are checked when a model reads them."""


class Position(str):
    """What errors call a column that has no name. It is never matched with a name."""


def positions(width: int) -> tuple[str, ...]:
    return tuple(map(Position, range(width)))


@dataclass(frozen=True, eq=False, repr=False)
class Rows(ArrayValue, Sequence[Row]):
    """A batch of rows that keeps each column as an array of its own type. Made by ``rows``."""

    names: tuple[str, ...]
    columns: tuple[Cells, ...]
    _declared: tuple[Encoded | None, ...] = field(default=(), init=False)
    """The columns that a frame declared as categorical or zoned, which an array cannot say."""

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def __iter__(self) -> Iterator[Row]:
        return map(Row, zip(*map(cells, self.columns), strict=True))

    @overload
    def __getitem__(self, where: int, /) -> Row: ...
    @overload
    def __getitem__(self, where: slice | NDArray[np.int64 | np.bool_], /) -> "Rows": ...
    @overload
    def __getitem__(self, where: str, /) -> Cells: ...
    def __getitem__(self, where: int | slice | NDArray[np.int64 | np.bool_] | str, /) -> object:
        """One row, some of the rows, or the column of that name."""
        if isinstance(where, str):
            return rows(self, [where]).columns[0]
        if isinstance(where, slice | np.ndarray):
            some = Rows(self.names, tuple(column[where] for column in self.columns))
            return _declaring(some, (None if c is None else c[where] for c in self._declared))
        return Row(tuple(cells(column[[where]])[0] for column in self.columns))

    def __repr__(self) -> str:
        return f"<{len(self)} rows of {', '.join(self.names)}>"

    def _key(self) -> tuple[object, ...]:
        return self.names, tuple(tuple(None if x != x else x for x in row) for row in self)


def is_table(data: object) -> bool:
    """Whether this holds named columns: ``Rows``, a frame or a structured array."""
    if isinstance(data, np.ndarray):
        return data.ndim == 1 and bool(data.dtype.names)
    return isinstance(data, Rows) or is_frame(data)


def cells(column: Cells) -> list[object]:
    """The cells as Python values; dates stay NumPy's, since ``tolist`` makes some integers."""
    return list(column) if column.dtype.kind in "mM" else list(column.tolist())


def sources_of(table: Rows) -> list[Cells | Encoded]:
    """Each column, with whatever its frame declared of it."""
    pairs = zip_longest(table.columns, table._declared)
    return [column if declared is None else declared for column, declared in pairs]


def rows(frame: Sized, columns: Iterable[str] | None = None) -> Rows:
    """A pandas, polars or Arrow table as a batch of rows: all its columns, or these, in order.

    The rows remember which columns were categorical, their order, and their time zones.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [31, 45], "town": ["Lille", "Clayton"]})
    >>> list(rows(table, ["town", "age"]))
    [('Lille', 31), ('Clayton', 45)]
    """
    if isinstance(frame, Rows):
        if columns is None:
            return frame
        places = [frame.names.index(name) for name in _chosen(frame.names, columns)]
        some = Rows(tuple(frame.names[j] for j in places), tuple(frame.columns[j] for j in places))
        return _declaring(some, (frame._declared[j] for j in places if frame._declared))
    series = frame_series(frame)
    names = tuple(series) if columns is None else _chosen(tuple(series), columns)
    read = [encoded(series[name]) for name in names]
    table = Rows(names, tuple(map(series_cells, (series[name] for name in names), read)))
    return _declaring(table, (c if c.zoned or c.categories is not None else None for c in read))


def renamed(table: Rows, names: tuple[str, ...]) -> Rows:
    """The same columns under other names."""
    return _declaring(Rows(names, table.columns), table._declared)


def _chosen(names: tuple[str, ...], columns: Iterable[str]) -> tuple[str, ...]:
    wanted = (columns,) if isinstance(columns, str) else tuple(map(str, columns))
    if absent := [name for name in wanted if name not in names]:
        raise DataError(f"the table has no column {show(absent[0])}; it has {show(names)}")
    return wanted


def _declaring(table: Rows, declared: Iterable[Encoded | None]) -> Rows:
    object.__setattr__(table, "_declared", tuple(declared))
    return table
