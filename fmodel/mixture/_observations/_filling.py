"""Putting filled columns back into the kind of table that they came from."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fmodel.core import Batch, Names, Rows, in_order, names_of
from fmodel.core._batches import (
    Cells,
    as_frame,
    as_items,
    as_rows,
    each,
    gaps,
    is_frame,
    is_row,
    is_series,
    is_sparse,
    object_column,
)


def refilled(table: Any, columns: Names, fill: Callable[[Rows], Rows]) -> Any:
    """A copy of the table in which ``fill`` has replaced these columns, or all if none is named."""
    items: Any = np.asarray(as_items(table)) if is_sparse(table) else as_items(table)
    if not len(items):
        return table
    first = next(each(items))
    fields = getattr(first, "_fields", ())
    if isinstance(first, Mapping) or (columns and set(columns) <= set(fields)):
        return _records(items, columns or names_of(items), fill)
    if not is_row(first):
        cells = items if isinstance(items, np.ndarray) else object_column(items)
        (filled,) = fill(Rows(("0",), (cells,))).columns
        if is_series(table):
            return _series(_wrapped(table), filled).to_native()
        return filled if isinstance(table, np.ndarray) else filled.tolist()
    chosen = in_order(items, columns)
    before = as_rows(chosen, len(next(each(chosen))))
    after = fill(before)
    if not isinstance(items, Rows):
        return np.column_stack(after.columns) if isinstance(items, np.ndarray) else list(after)
    changed = {name: after[name] for name in before.names if gaps(before[name]).any()}
    if not is_frame(table):
        return Rows(items.names, tuple(changed.get(name, items[name]) for name in items.names))
    frame = as_frame(table)
    keys = [key for key in frame.columns if str(key) in changed]
    own = (_series(frame.get_column(key), changed[str(key)]) for key in keys)
    return frame.with_columns(own).to_native()


def _records(records: Batch[Any], names: Names, fill: Callable[[Rows], Rows]) -> list[object]:
    """For rows that are dicts or named tuples."""
    after = fill(Rows(names, as_rows(in_order(records, names), len(names)).columns))
    news = (dict(zip(names, row, strict=True)) for row in after)
    pairs = zip(records, news, strict=True)
    return [{**x, **new} if isinstance(x, Mapping) else x._replace(**new) for x, new in pairs]


def _wrapped(series: Any) -> Any:
    import narwhals.stable.v2 as nw

    return nw.from_native(series, series_only=True)


def _series(old: Any, cells: Cells) -> Any:
    """The narwhals Series, filled. Numbers become floats, and labels keep their type.

    A type that cannot hold the new cells, like that of a column with no values, is inferred anew.
    """
    import narwhals.stable.v2 as nw

    absent = np.flatnonzero(gaps(old.to_native())).tolist()
    new, floats = cells[absent].tolist(), cells.dtype.kind == "f"
    if floats and old.dtype.is_numeric():
        return old.cast(nw.Float64).scatter(absent, new)
    values = old.to_list()
    for index, value in zip(absent, new, strict=True):
        values[index] = value
    if not (floats and old.dtype in (nw.Object, nw.String)):
        with suppress(Exception):  # each library refuses with errors of its own
            if (kept := _like(old, values, _own_type(old, new))).to_list() == values:
                return kept
    return _like(old, values, None)


def _own_type(old: Any, new: list[object]) -> object:
    """The native type of a Series. A pandas categorical gains the labels that it lacks."""
    native = old.to_native()
    if old.implementation.is_pandas() and hasattr(native, "cat"):
        unseen = [x for x in dict.fromkeys(new) if x not in native.cat.categories]
        return native.cat.add_categories(unseen).dtype
    return native.type if old.implementation.is_pyarrow() else native.dtype


def _like(old: Any, values: list[object], dtype: object) -> Any:
    """A Series of these values, with the library, the name and the index of the old one."""
    library = old.implementation.to_native_namespace()
    if old.implementation.is_pyarrow():
        native = library.chunked_array([library.array(values, dtype)])
    elif old.implementation.is_polars():
        native = library.Series(values=values, dtype=dtype)
    else:
        native = library.Series(values, index=old.to_native().index, dtype=dtype)
    return _wrapped(native).alias(old.name)
