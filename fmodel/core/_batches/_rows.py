"""Frames and Series of any library, read into ``Rows``: a batch of rows that is held as columns."""

import importlib
import math
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NewType, Self, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from fmodel.core._errors import DataError, LimitError, show
from fmodel.core._support import ArrayValue
from fmodel.core._types import Bools

Cells: TypeAlias = NDArray[np.generic]
"""The cells of one column, with NaN, NaT or None for each missing value."""

MOST_SPARSE_CELLS = 50_000_000
"""A sparse matrix is read as a dense one, which takes 400 MB at this size."""

_FEW_ROWS = 5000  # up to here, copying a column costs less than pandas takes to make it a Series


@dataclass(frozen=True, eq=False)
class Encoded:
    """A column as compactly as its source holds it, with what the source declared of it."""

    values: NDArray[Any]
    missing: Bools | None = None
    """Where ``values`` holds only a filler. A NaN, NaT or None among them is missing too."""
    categories: Cells | None = None
    """If the column is categorical, the values are positions among these."""
    ordered: bool = False
    zoned: bool = False
    """Whether the values are dates that have a time zone. They are then in UTC."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, where: slice | NDArray[np.int64 | np.bool_]) -> Self:
        missing = None if self.missing is None else self.missing[where]
        return replace(self, values=self.values[where], missing=missing)

    def decoded(self) -> Cells:
        """The cells themselves. Integers become floats to hold a NaN only if none is rounded."""
        values, missing = self.values, self.missing
        if self.categories is not None:
            values = self.categories[values] if len(self.categories) else values
        if missing is None or not missing.any():
            return values
        kind = values.dtype.kind
        if kind in "mM":
            return np.where(missing, np.array("NaT", values.dtype), values)
        if kind == "f" or (kind in "iu" and ((values >= -(2**53)) & (values <= 2**53)).all()):
            return np.where(missing, np.nan, values)
        return np.where(missing, np.array(None), values)


def is_frame(data: object) -> bool:
    """Whether this is a data frame of any library, without importing one."""
    kind = type(data)
    return hasattr(kind, "columns") and hasattr(kind, "__len__") and not isinstance(data, Sequence)


def is_series(data: object) -> bool:
    return hasattr(type(data), "to_numpy") and not is_frame(data)


def is_sparse(data: object) -> bool:
    return hasattr(type(data), "toarray") and hasattr(data, "nnz")


def dense(matrix: Any) -> NDArray[Any]:
    """A SciPy sparse matrix with its zeros written out."""
    if math.prod(matrix.shape) > MOST_SPARSE_CELLS:
        raise LimitError(
            f"a sparse matrix is read as a dense one of at most {MOST_SPARSE_CELLS:,} cells, but "
            f"this one has shape {matrix.shape}; pass fewer rows or columns"
        )
    return np.asarray(matrix.toarray())


def as_frame(data: Any) -> Any:
    """A frame of any library behind narwhals' interface."""
    import narwhals.stable.v2 as nw

    try:
        return nw.from_native(data, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"the table's column names must differ; rename some. {error}") from None
    except TypeError:
        raise DataError(
            f"expected a pandas, polars or Arrow table in memory, not a {type(data).__name__}; "
            "make a frame of it, or collect it if it is lazy"
        ) from None


def frame_series(data: Any) -> dict[str, Any]:
    """A frame's columns by name, each an array or a Series, and not yet read."""
    if isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    frame = as_frame(data)
    names = list(map(str, frame.columns))
    check_distinct(names)
    native = frame.to_native()
    if not frame.implementation.is_pandas():
        return {name: native[key] for name, key in zip(names, frame.columns, strict=True)}
    kinds = set(native.dtypes.tolist())
    if len(native) <= _FEW_ROWS and len(kinds) == 1 and kinds.pop() in (np.float64, np.int64):
        return dict(zip(names, native.to_numpy().T, strict=True))
    return {name: series for name, (_, series) in zip(names, native.items(), strict=True)}


def check_distinct(names: Collection[str]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if list(names).count(name) > 1)
        raise DataError(f"two columns are named {show(twice)}; rename one")


def series_cells(native: Any, column: Encoded | None = None) -> Cells:
    """The cells of a Series, read-only. Pass its ``encoded`` form if that is at hand."""
    column = encoded(native) if column is None else column
    if column.zoned:  # NumPy's dates have no zone, so these stay the source's own objects
        moments = _wrapped(native).to_list()
        column = Encoded(np.fromiter(moments, object, len(moments)), np.isnat(column.values))
    cells = column.decoded().view()
    cells.flags.writeable = False
    return cells


def encoded(native: Any) -> Encoded:
    """A Series of any library, or a masked array, with no cell rounded or lost."""
    if isinstance(native, np.ma.MaskedArray):
        return Encoded(np.asarray(native.data), np.ma.getmaskarray(native))
    held = getattr(native, "dtype", None)
    if isinstance(native, np.ndarray) or (isinstance(held, np.dtype) and held.kind != "O"):
        return Encoded(np.asarray(native))
    if not hasattr(native, "isna") and str(getattr(native, "type", held)) in ("Float64", "double"):
        return Encoded(np.asarray(native))
    if hasattr(native, "to_flat_index"):
        native = native.to_flat_index()
    array = native.array if hasattr(native, "iloc") else native
    if hasattr(array, "codes") and hasattr(array, "ordered"):
        return _categorical(array.codes, array.categories, array.ordered)
    if hasattr(array, "isna") and str(held) in ("object", "str", "string"):
        return Encoded(np.asarray(array, dtype=object), np.asarray(array.isna()))
    return _through_narwhals(native)


def wall_clock(native: Any) -> NDArray[np.datetime64]:
    """What the local clock showed at each date of a Series that has a time zone."""
    return np.asarray(_wrapped(native).dt.replace_time_zone(None).to_numpy())


def _through_narwhals(native: Any) -> Encoded:
    """The general way. It costs more per column, so the commonest types go round it."""
    import narwhals.stable.v2 as nw

    series = _wrapped(native)
    if not isinstance(series, nw.Series):
        return Encoded(np.asarray(native.to_numpy()))
    dtype, native = series.dtype, series.to_native()
    if dtype in (nw.Categorical, nw.Enum):
        return (_of_arrow if series.implementation.is_pyarrow() else _of_polars)(native)
    if dtype == nw.Datetime and getattr(dtype, "time_zone", None):
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Encoded(utc.to_numpy(), zoned=True)
    if "Int128" in str(dtype):  # which NumPy lacks
        return Encoded(np.fromiter(series.to_list(), object, len(series)))
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return Encoded(filled.to_numpy(), series.is_null().to_numpy())
    if series.implementation.is_pandas_like():
        return Encoded(np.asarray(native.to_numpy()), series.is_null().to_numpy())
    if getattr(getattr(native, "type", None), "extension_name", "").startswith("pandas."):
        return encoded(native.to_pandas())  # periods and intervals
    return Encoded(np.asarray(native.to_numpy()))


def _wrapped(native: Any) -> Any:
    """A narwhals Series, also of an Arrow array and of pandas' arrays and indexes."""
    import narwhals.stable.v2 as nw

    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(native, pandas.Index | pandas.api.extensions.ExtensionArray):
        native = pandas.Series(native, dtype=native.dtype, copy=False)
    if arrow and hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        native = arrow.array(native.array)
    if arrow and isinstance(native, arrow.Array):
        native = arrow.chunked_array([native])
    if arrow and isinstance(native, arrow.ChunkedArray):
        if arrow.types.is_run_end_encoded(native.type):
            native = arrow.chunked_array([native.to_pylist()], native.type.value_type)
        elif arrow.types.is_time64(native.type):  # Python's times of day have no nanoseconds
            native = native.cast(arrow.time64("us"), safe=False)
    return nw.from_native(native, series_only=True, pass_through=True)


def _categorical(codes: NDArray[Any], categories: Any, ordered: bool | None) -> Encoded:
    return Encoded(np.maximum(codes, 0), codes < 0, series_cells(categories), bool(ordered))


def _of_arrow(chunked: Any) -> Encoded:
    """Each chunk may have its own dictionary. The longest leads, so that its order is kept."""
    arrow = importlib.import_module("pyarrow.compute")
    chunks = chunked.chunks or [chunked.combine_chunks()]
    dictionaries = sorted((chunk.dictionary for chunk in chunks), key=len, reverse=True)
    categories = sys.modules["pyarrow"].chunked_array(dictionaries).unique().drop_null()
    codes = [arrow.index_in(c.dictionary, categories).take(c.indices).fill_null(-1) for c in chunks]
    return _categorical(np.concatenate(codes), categories, chunked.type.ordered)


def _of_polars(native: Any) -> Encoded:
    """Polars' categoricals share their codes, so one is first made an ``Enum`` of its own."""
    enum = sys.modules["polars"].Enum
    if not (ordered := native.dtype == enum):
        texts = native.cast(str)
        native = texts.cast(enum(texts.drop_nulls().unique().sort()))
    codes = native.to_physical().cast(int).fill_null(-1).to_numpy()
    return _categorical(codes, native.dtype.categories, ordered)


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
    _declared: tuple[Encoded | None, ...] = ()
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
            declared = tuple(None if c is None else c[where] for c in self._declared)
            return Rows(self.names, tuple(column[where] for column in self.columns), declared)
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
        names = _chosen(frame.names, columns)
        places = list(map(frame.names.index, names))
        declared = tuple(frame._declared[j] for j in places if frame._declared)
        return Rows(names, tuple(frame.columns[j] for j in places), declared)
    series = frame_series(frame)
    names = tuple(series) if columns is None else _chosen(tuple(series), columns)
    read = [encoded(series[name]) for name in names]
    declared = tuple(c if c.zoned or c.categories is not None else None for c in read)
    return Rows(names, tuple(map(series_cells, map(series.get, names), read)), declared)


def renamed(table: Rows, names: tuple[str, ...]) -> Rows:
    return Rows(names, table.columns, table._declared)


def _chosen(names: tuple[str, ...], columns: Iterable[str]) -> tuple[str, ...]:
    wanted = (columns,) if isinstance(columns, str) else tuple(map(str, columns))
    if absent := [name for name in wanted if name not in names]:
        raise DataError(f"the table has no column {show(absent[0])}; it has {show(names)}")
    return wanted
