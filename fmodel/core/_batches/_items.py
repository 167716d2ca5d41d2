"""A batch of any kind as something that a model can index, and its missing values."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Generic, Protocol, cast

import numpy as np
from numpy.typing import DTypeLike

from fmodel.core._batches._rows import (
    Cells,
    Rows,
    cells,
    dense,
    encoded,
    is_frame,
    is_series,
    is_sparse,
    is_table,
    positions,
    rows,
    series_cells,
)
from fmodel.core._errors import DataError, ItemError, counted, show, warn
from fmodel.core._types import Batch, Bools, Ints, X, X_co

SKIP_GAPS = "drop the missing values, or wrap the model in fmodel.models.missing(...)"
_MANY_SKIPPED = 0.1  # past this share of the rows, a fit may well be biased


class Items(Batch[X_co], Protocol[X_co]):
    """A converted batch: a list, a tuple, an array or ``Rows``. Slices go by position."""

    def __getitem__(self, where: slice, /) -> "Items[X_co]": ...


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
        return take(self.whole, self.where)

    @property
    def where(self) -> Ints | slice:
        """``chosen``, as an index into an array."""
        own = self.chosen
        return slice(own.start, own.stop, own.step) if isinstance(own, range) else own

    def __len__(self) -> int:
        return len(self.chosen)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Cells:
        return np.array(list(self), dtype=dtype)

    def __iter__(self) -> Iterator[X]:
        return each(self.items)

    def __getitem__(self, where: slice | Ints, /) -> "Prepared[X]":
        own = self.chosen
        if isinstance(where, slice):
            some = own[where] if (where.step or 1) > 0 else np.asarray(own[where], np.int64)
        else:
            some = own.start + own.step * where if isinstance(own, range) else own[where]
        return Prepared(self.whole, self.reader, self.reading, some)


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A SciPy sparse matrix as a batch. A model that cannot use it as it is gets it written out."""

    matrix: Any
    """In the CSR format, with each cell at most once and in order."""

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Cells:
        return np.asarray(widened(dense(self.matrix)), dtype=dtype)

    def __iter__(self) -> Iterator[Cells]:
        return (row for i in range(0, len(self), 64) for row in np.asarray(self[i : i + 64]))

    def __getitem__(self, where: slice | Ints | Bools, /) -> "SparseRows":
        return SparseRows(self.matrix[where])


def reading_of(xs: Batch[X], reader: object) -> Prepared[X] | None:
    """The batch, if this very reader has prepared it."""
    return xs if isinstance(xs, Prepared) and xs.reader is reader else None


def as_items(xs: Batch[X]) -> Items[X]:
    """Convert a batch once, on entry. Only an array of narrow numbers is copied."""
    items = _convert(xs)
    return cast("Items[X]", widened(items) if isinstance(items, np.ndarray) else items)


def widened(x: X) -> X:
    """NumPy's narrow numbers as 64 bits, so that a user's arithmetic on them cannot wrap."""
    if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "iuf":
        return x
    if isinstance(x, np.generic):
        return cast(X, x.item())
    wide = np.float64 if x.dtype.kind == "f" else np.int64
    return cast(X, x.astype(wide) if x.itemsize < 8 else x)


def _convert(xs: object) -> Sized:
    if isinstance(xs, list | tuple | Rows | Prepared | SparseRows):
        return xs
    if is_table(xs) and isinstance(xs, Sized):
        return rows(xs)
    if isinstance(xs, np.ma.MaskedArray):
        return series_cells(xs)
    if isinstance(xs, np.ndarray) and xs.ndim > 0:
        return np.asarray(xs)
    if is_series(xs):
        return series_cells(xs)
    if is_sparse(xs):
        matrix = cast(Any, xs).tocsr()
        if not matrix.has_canonical_format:
            (matrix := matrix.copy()).sum_duplicates()
        return SparseRows(matrix) if matrix.ndim == 2 else dense(matrix)
    if isinstance(xs, Sized) and isinstance(xs, Iterable) and not isinstance(xs, _NOT_BATCHES):
        return list(xs)
    if isinstance(xs, Mapping):
        raise DataError(
            "expected a batch of items, not a dict; if it holds columns, make a frame of it, as "
            "with pandas.DataFrame(columns), and if it is one row, pass [row]"
        )
    raise DataError(
        f"expected a batch of items, not the {type(xs).__name__} {show(xs)}; "
        "pass a list, a tuple, an array, a Series or a frame, and write one item as [x]"
    )


_NOT_BATCHES = (str, bytes, Mapping, np.ndarray)
_INDEXED = (np.ndarray, Rows, SparseRows, Prepared)


def take(items: Items[X], positions: Ints | slice) -> Items[X]:
    """The items at these positions, in this order."""
    source: Any = items
    if isinstance(positions, slice) or isinstance(items, _INDEXED):
        return cast("Items[X]", source[positions])
    return [source[i] for i in positions.tolist()]


def each(xs: Iterable[X]) -> Iterator[X]:
    """The items of a batch or of a stream. Scalars are Python's own, which are faster to use."""
    if isinstance(xs, np.ndarray) or is_series(xs) or is_frame(xs) or is_sparse(xs):
        items: Any = _convert(xs)
        if isinstance(items, np.ndarray) and items.ndim == 1:
            chunks: Any = (cells(items[i : i + 4096]) for i in range(0, len(items), 4096))
            return (x for chunk in chunks for x in chunk)
        return map(widened, items) if isinstance(items, np.ndarray) else iter(items)
    if not isinstance(xs, Iterable):
        raise DataError(f"expected a batch or a stream of items, not {show(xs)}")
    return iter(xs)


def item_at(xs: Batch[X], index: int) -> X:
    """One item, as ``each`` would give it."""
    return next(each(as_items(xs)[index : index + 1]))


def object_column(values: Batch[object]) -> Cells:
    """A one-dimensional array of these very objects, even if they are sequences."""
    return np.fromiter(values, dtype=object, count=len(values))


def is_row(x: object) -> bool:
    return isinstance(x, Sized) and not isinstance(x, str | bytes) and getattr(x, "ndim", 1) > 0


def as_rows(xs: Batch[object], width: int) -> Rows:
    """A batch of rows of ``width`` cells each, as columns."""
    items: Any = _convert(xs)
    items = np.asarray(items) if isinstance(items, SparseRows) else items
    wanted = f"the model reads rows of {counted(width, 'column')}"
    if isinstance(items, np.ndarray) and items.ndim == 2:
        items = Rows(positions(items.shape[1]), tuple(items.T))
    if isinstance(items, Rows):
        if len(items.columns) != width:
            raise DataError(
                f"{wanted}, but the data has {len(items.columns)}; "
                "choose and order them with rows(frame, columns)"
            )
        return items
    for index, row in enumerate(items):
        if not is_row(row) or isinstance(row, Mapping) or len(row) != width:
            raise ItemError(index, f"is {show(row)}; {wanted}")
    items = [row.tolist() if type(row) is np.ma.MaskedArray else row for row in items]
    columns = list(zip(*items, strict=True)) or [()] * width
    return Rows(positions(width), tuple(map(object_column, columns)))


def is_gap(x: object) -> bool:
    """Whether this is a missing value: None, NaN, NaT, ``pd.NA`` or ``np.ma.masked``."""
    if isinstance(x, float | np.floating | np.datetime64 | np.timedelta64 | Decimal):
        return bool(x != x)
    return x is None or type(x).__name__ in ("NAType", "NaTType", "MaskedConstant")


def gaps(xs: Batch[object]) -> Bools:
    """Which items are missing, or are rows with a missing value."""
    items: Any = _convert(xs)
    found: Bools
    if isinstance(items, Rows):
        found = np.logical_or.reduce([gaps(column) for column in items.columns])
    elif isinstance(items, SparseRows):
        found = np.isnan(items.matrix @ np.zeros(items.matrix.shape[1]))
    elif isinstance(items, np.ndarray) and items.dtype.kind != "O":
        found = (items != items).any(axis=tuple(range(1, items.ndim)))
    elif (kinds := set(map(type, items))) <= {int, str, bool}:
        found = np.zeros(len(items), dtype=np.bool_)
    elif kinds <= {float, type(None)}:
        found = np.isnan(np.array(items, dtype=np.float64))
    else:
        flags = (any(map(is_gap, x)) if is_row(x) else is_gap(x) for x in items)
        found = np.fromiter(flags, dtype=np.bool_, count=len(items))
    return found


def warn_of_lost_cells(xs: Batch[object], width: int | None, skipped: Bools) -> None:
    """Warn if a model skips many rows for lack of just some of their cells."""
    if not width or width == 1 or skipped.mean() <= _MANY_SKIPPED:
        return
    items = xs.items if isinstance(xs, Prepared) else xs
    columns = (items if isinstance(items, Rows) else as_rows(items, width)).columns
    if (lost := skipped & ~np.logical_and.reduce(list(map(gaps, columns)))).mean() > _MANY_SKIPPED:
        warn(
            f"the model skips {lost.sum():,} of {len(lost):,} rows ({lost.mean():.0%}) for a "
            "missing cell; to use their other cells, put missing(...) around each part of a product"
        )


def grouping(keys: Batch[object]) -> tuple[int, Ints]:
    """The number of distinct keys, and the rank of each item's. Ordered categories keep theirs."""
    items: Any = as_items(keys)
    for index in np.flatnonzero(gaps(items))[:1].tolist():
        raise ItemError(index, f"is {show(item_at(items, index))}; a key cannot be missing")
    if is_series(keys) and (declared := encoded(keys)).ordered:
        items = declared.values.astype(np.int64)
    if not (isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind != "O"):
        matrix = isinstance(items, np.ndarray) and items.ndim > 1
        listed = list(map(tuple, items) if matrix else items)
        try:
            places = {key: place for place, key in enumerate(sorted(set(listed)))}
        except TypeError as error:
            raise DataError(f"the keys must be hashable and sortable, but {error}") from None
        return len(places), np.fromiter(map(places.__getitem__, listed), np.int64, len(listed))
    if items.dtype.kind == "i" and len(items) and int(items.max()) - int(items.min()) < len(items):
        offsets = items - items.min()  # counting is quicker than sorting
        seen = np.bincount(offsets) > 0
        return int(seen.sum()), (seen.cumsum() - 1)[offsets]
    distinct, codes = np.unique(items, return_inverse=True)
    return len(distinct), codes


def without_gaps(xs: Batch[X], width: int | None = None) -> Items[X]:
    """A batch of any items, or of rows of this width, that a user's function cannot misread."""
    items = as_items(xs)
    if width is not None:
        as_rows(items, width)
    for index in np.flatnonzero(gaps(items))[:1].tolist():
        raise ItemError(index, f"is {show(item_at(items, index))}; {SKIP_GAPS}")
    return items
