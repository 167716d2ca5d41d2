"""Putting filled columns back into the kind of table that they came from."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fmodel.core import Batch, Rows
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
    object_column,
)
from fmodel.mixture._observations._columns import Names, in_order


def refilled(table: Any, columns: Names, fill: Callable[[Rows], Rows]) -> Any:
    """A copy of the table in which ``fill`` has replaced these columns, or all if none is named."""
    items: Any = as_items(table)
    if not len(items):
        return table
    first = next(each(items))
    if isinstance(first, Mapping) or (columns and hasattr(first, "_fields")):
        return _records(items, columns or tuple(first), fill)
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
    dicts = [x if isinstance(x, Mapping) else x._asdict() for x in records]
    after = fill(Rows(names, tuple(object_column([x.get(c) for x in dicts]) for c in names)))
    news = (dict(zip(names, row, strict=True)) for row in after)
    pairs = zip(records, news, strict=True)
    return [{**x, **new} if isinstance(x, Mapping) else x._replace(**new) for x, new in pairs]


def _wrapped(series: Any) -> Any:
    import narwhals.stable.v2 as nw

    return nw.from_native(series, series_only=True)


def _series(old: Any, cells: Cells) -> Any:
    """The narwhals Series, filled. Numbers become floats, and labels keep their type."""
    import narwhals.stable.v2 as nw

    native = old.to_native()
    absent = np.flatnonzero(gaps(native)).tolist()
    values = cells[absent].tolist()
    if old.dtype.is_numeric() and cells.dtype.kind == "f":
        old = old.cast(nw.Float64)
    elif old.implementation.is_pyarrow():  # which cannot scatter into a dictionary
        anew = nw.get_native_namespace(old).chunked_array([cells.tolist()], native.type)
        return _wrapped(anew).alias(old.name)
    elif hasattr(native, "cat") and old.implementation.is_pandas():
        unseen = [x for x in dict.fromkeys(values) if x not in native.cat.categories]
        old = _wrapped(native.cat.add_categories(unseen))
    return old.scatter(absent, values)
