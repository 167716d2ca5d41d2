"""A table as a batch of rows, held as columns."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any, NewType, overload

import numpy as np
from numpy.typing import NDArray

from fmodel.core._errors import DataError, show
from fmodel.core._support import ArrayValue

Row = NewType("Row", tuple[object, ...])
"""One row of a table. Its cells are checked when a model reads them."""

Column = NDArray[np.generic]


@dataclass(frozen=True, eq=False, repr=False)
class Rows(ArrayValue, Sequence[Row]):
    """A batch of rows that keeps each column as an array of its own type. Made by ``rows``."""

    names: tuple[str, ...]
    columns: tuple[Column, ...]

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def __iter__(self) -> Iterator[Row]:
        return map(Row, zip(*map(cells, self.columns), strict=True))

    @overload
    def __getitem__(self, where: int, /) -> Row: ...
    @overload
    def __getitem__(self, where: slice | NDArray[np.int64 | np.bool_], /) -> "Rows": ...
    @overload
    def __getitem__(self, where: str, /) -> Column: ...
    def __getitem__(self, where: int | slice | NDArray[np.int64 | np.bool_] | str, /) -> object:
        """One row, some of the rows, or the column of that name."""
        if isinstance(where, str):
            return rows(self, [where]).columns[0]
        if isinstance(where, slice | np.ndarray):
            return Rows(self.names, tuple(column[where] for column in self.columns))
        return Row(tuple(cells(column[[where]])[0] for column in self.columns))

    def __repr__(self) -> str:
        return f"<{len(self)} rows of {', '.join(self.names)}>"

    def _key(self) -> tuple[object, ...]:
        return self.names, tuple(tuple(None if x != x else x for x in row) for row in self)


def cells(column: Column) -> list[object]:
    """The cells as Python values; dates stay NumPy's, since ``tolist`` makes some integers."""
    return list(column) if column.dtype.kind in "mM" else list(column.tolist())


def is_frame(data: object) -> bool:
    """Whether this is a data frame of any library, without importing one."""
    kind = type(data)
    return kind is not Rows and hasattr(kind, "columns") and hasattr(kind, "__len__")


def is_series(data: object) -> bool:
    return hasattr(type(data), "to_numpy") and not is_frame(data)


def series_array(series: Any) -> Column:
    """A Series of any library as an array, with NaN, NaT or None in its gaps."""
    if hasattr(series, "combine_chunks") or hasattr(series, "buffers"):  # Arrow
        array = series.to_numpy(zero_copy_only=False)
    else:
        array = series.to_numpy()
    column: Column = np.asarray(array).view()
    column.flags.writeable = False
    return column


def rows(frame: Sized, columns: Iterable[str] | None = None) -> Rows:
    """A pandas, polars or Arrow table as a batch of rows: all its columns, or these, in order.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [31, 45], "town": ["Lille", "Clayton"]})
    >>> list(rows(table, ["town", "age"]))
    [('Lille', 31), ('Clayton', 45)]
    """
    table = frame if isinstance(frame, Rows) else _read(frame)
    if columns is None:
        return table
    wanted = [columns] if isinstance(columns, str) else [str(name) for name in columns]
    if absent := [name for name in wanted if name not in table.names]:
        raise DataError(f"the table has no column {show(absent[0])}; it has {show(table.names)}")
    return Rows(tuple(wanted), tuple(table.columns[table.names.index(name)] for name in wanted))


def as_frame(data: Any) -> Any:
    """A frame of any library behind narwhals' interface."""
    import narwhals
    from narwhals.exceptions import DuplicateError

    try:
        return narwhals.from_native(data, eager_only=True)
    except DuplicateError as error:
        raise DataError(f"the table's column names must differ; rename some. {error}") from None
    except TypeError:
        raise DataError(
            f"expected a pandas, polars or Arrow table in memory, not a {type(data).__name__}; "
            "make a frame of it, or collect it if it is lazy"
        ) from None


def _read(frame: object) -> Rows:
    table = as_frame(frame)
    columns = tuple(series_array(series.to_native()) for series in table.iter_columns())
    return Rows(tuple(map(str, table.columns)), columns)
