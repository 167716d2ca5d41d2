"""The one place where a batch of any kind becomes something that a model can index and check."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real as RealNumber
from typing import Any, Generic, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from fmodel.core._batches._rows import (
    Cells as Cells,
    Encoded as Encoded,
    Position as Position,
    Row as Row,
    Rows as Rows,
    as_frame as as_frame,
    cells as cells,
    check_distinct as check_distinct,
    dense,
    encoded as encoded,
    frame_series as frame_series,
    is_frame as is_frame,
    is_series as is_series,
    is_sparse as is_sparse,
    is_table as is_table,
    positions as positions,
    renamed as renamed,
    rows as rows,
    series_cells,
    sources_of as sources_of,
    wall_clock as wall_clock,
)
from fmodel.core._errors import DataError, ItemError, show
from fmodel.core._types import Batch, Bools, Floats, Ints, Real, X, X_co

RealRow: TypeAlias = Batch[Real] | Row
"""A row of numbers, or a row of a table that is checked to be one."""

SKIP_GAPS = "drop the missing values, or wrap the model in fmodel.models.missing(...)"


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
    wanted = f"the model reads rows of {width} column{'s' * (width != 1)}"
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


def reals(xs: Batch[object]) -> Floats:
    """A batch of finite numbers, as a vector."""
    if type(xs) is np.ndarray and xs.ndim == 1 and xs.dtype == np.float64 and np.isfinite(xs).all():
        return xs
    items = as_items(xs)
    if isinstance(items, Rows) or (isinstance(items, np.ndarray) and items.ndim > 1):
        shape = (len(items), len(items.columns)) if isinstance(items, Rows) else np.shape(items)
        raise DataError(
            f"the model reads one number per item, but the data has shape {shape}; "
            "pass one column, or use a model of rows such as MultivariateGaussian or product"
        )
    values = _all_finite(items)
    if values is not None and values.ndim == 1:
        return values
    return np.array([_real(x, index) for index, x in enumerate(each(items))], dtype=np.float64)


def reals_with_gaps(xs: Batch[object]) -> Floats:
    """A batch of finite numbers and missing values, as a vector with NaN for the latter."""
    items = as_items(xs)
    values, kept = np.full(len(items), np.nan), np.flatnonzero(~gaps(items))
    try:
        values[kept] = reals(take(items, kept))
    except ItemError as error:
        raise error.at(int(kept[error.index])) from None
    return values


def real_rows(xs: Batch[object], width: int) -> Floats:
    """A batch of rows of finite numbers, as a matrix."""
    items = as_items(xs)
    values = None if isinstance(items, Rows) else _all_finite(items)
    if values is not None and values.shape[1:] == (width,):
        return values
    table = as_rows(items, width)
    values = np.empty((len(table), width))
    for j, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        try:
            values[:, j] = reals(column)
        except ItemError as error:
            raise ItemError(error.index, error.complaint, name) from None
    return values


def _all_finite(items: Batch[object]) -> Floats | None:
    """The fast path: the items as doubles, or None if some need a closer look."""
    boxed = isinstance(items, np.ndarray) and items.dtype.kind == "O"
    try:
        array = np.asarray(list(items) if boxed else items)
    except (ValueError, np.ma.MaskError):  # ragged rows, or a masked integer
        return None
    if array.dtype.kind not in "fiub":
        return None
    if array is not items and array.ndim > 1 and np.ma.MaskedArray in set(map(type, items)):
        return None  # NumPy has dropped the masks of these rows
    values = array.astype(np.float64, copy=False)
    return values if array.dtype.kind != "f" or np.isfinite(values).all() else None


def _real(x: object, index: int) -> float:
    if is_gap(x):
        raise ItemError(index, f"is {show(x)}; {SKIP_GAPS}")
    if is_row(x):
        raise ItemError(index, f"is the sequence {show(x)}; the model reads one number per item")
    if not isinstance(x, RealNumber | Decimal | np.bool_) or isinstance(x, np.timedelta64):
        kind = "the text" if isinstance(x, str) else f"the {type(x).__name__}"
        raise ItemError(index, f"is {kind} {show(x)}; convert it to a number first")
    try:
        value = float(x)
    except OverflowError:
        value = math.inf
    if not math.isfinite(value):
        raise ItemError(index, f"is {show(x)}; only finite doubles can be used, so drop or cap it")
    return value


def require_each(values: Floats, fine: Bools, wanted: str, column: str | None = None) -> Floats:
    """The values, or an error about the first that is not fine."""
    if not fine.all():
        index = int(np.argmin(fine))
        raise ItemError(index, f"is {show(values[index])}; {wanted}", column)
    return values


def counts(xs: Batch[object], column: str | None = None) -> Floats:
    """A batch of whole numbers from 0 up. ``3.0`` is a count."""
    values = reals(xs)
    whole = values >= 0
    if not (isinstance(xs, np.ndarray) and xs.dtype.kind == "i"):
        whole &= (values == np.floor(values)) & (values <= 2.0**63)
    wanted = "a count must be a whole number from 0 to 2**63, so mend it or use a model of reals"
    return require_each(values, whole, wanted, column)


def as_weights(weights: Batch[object], size: int) -> Floats:
    """One finite weight, 0 or more, for each of ``size`` items."""
    try:
        values = reals(weights)
        require_each(values, values >= 0, "a weight cannot be negative")
    except ItemError as error:
        weight = show(item_at(weights, error.index))
        raise DataError(
            f"the weight at index {error.index} is {weight}; weights must be finite, 0 or more"
        ) from None
    if len(values) != size:
        raise DataError(f"there are {len(values)} weights for {size} items; give one per item")
    return values


def without_gaps(xs: Batch[X], width: int | None = None) -> Items[X]:
    """A batch of any items, or of rows of this width, that a user's function cannot misread."""
    items = as_items(xs)
    if width is not None:
        as_rows(items, width)
    for index in np.flatnonzero(gaps(items))[:1].tolist():
        raise ItemError(index, f"is {show(item_at(items, index))}; {SKIP_GAPS}")
    return items
