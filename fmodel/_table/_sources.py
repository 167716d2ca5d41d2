"""From whatever holds a table to its columns, named but not yet read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fmodel.core import (
    DataError,
    ItemError,
    counted,
    in_order,
    matched,
    names_of,
    require_aligned,
    show,
)
from fmodel.core._batches import (
    Rows,
    as_items,
    as_rows,
    check_distinct,
    frame_series,
    is_frame,
    is_row,
    is_series,
    is_sparse,
    sources_of,
)


@dataclass(frozen=True)
class RawTable:
    """The sources of a table's columns, by name. Each is read only if it is needed."""

    sources: Mapping[str, Any]
    size: int
    named: bool


def open_table(data: Any) -> RawTable:
    """A table's columns, not yet read."""
    if is_frame(data) or type(data).__name__ == "LazyFrame":
        return RawTable(frame_series(data), len(data), named=True)
    if isinstance(data, Mapping) and not is_sparse(data):  # SciPy's DOK matrix is a dict
        if lone := [key for key, x in data.items() if not (is_row(x) or is_series(x))]:
            raise DataError(
                f"a dict is read as columns, but {show(lone[0])} holds {show(data[lone[0]])}; "
                "give each name a list of cells, or if the dict is one row, pass [row]"
            )
        require_aligned(**{f"column {show(key)}": column for key, column in data.items()})
        return _named(list(data), [_source(column) for column in data.values()])
    if is_series(data):
        name = getattr(data, "name", None)
        return _named([name], [_source(data)]) if name else _unnamed([_source(data)], len(data))
    if not is_row(data):
        raise DataError(
            f"expected a table, not the {type(data).__name__} {show(data)}; "
            "pass a pandas or polars frame, a 2-D array or a list of rows"
        )
    items: Any = np.asarray(as_items(data)) if is_sparse(data) else as_items(data)
    if isinstance(items, Rows):
        sources = sources_of(items)
        return _named(items.names, sources) if names_of(items) else _unnamed(sources, len(items))
    if isinstance(items, np.ndarray) and items.ndim > 2:
        raise DataError(f"a table has rows and columns, but this array has shape {items.shape}")
    if isinstance(items, np.ndarray) and items.ndim == 2:
        return _unnamed(list(items.T), len(items))
    return _open_rows(items) if len(items) else _unnamed([], 0)


def _open_rows(items: Any) -> RawTable:
    first = items[0]
    if not is_row(first):
        return _unnamed([items], len(items))
    keys = (str(key) for x in items if isinstance(x, Mapping) for key in x)
    if names := tuple(dict.fromkeys(keys if isinstance(first, Mapping) else names_of(items))):
        return _named(names, as_rows(in_order(items, names), len(names)).columns)
    for index, row in enumerate(items):
        if not is_row(row) or isinstance(row, Mapping) != isinstance(first, Mapping):
            raise ItemError(index, f"is {show(row)}; every row must be like the first")
        if len(row) != len(first):
            raise ItemError(index, f"has {len(row)} cells, but the first row has {len(first)}")
    return _unnamed(as_rows(items, len(first)).columns if len(first) else [], len(items))


def _source(column: Any) -> Any:
    return column if is_series(column) else as_items(column)


def _named(keys: Sequence[object], sources: Sequence[Any]) -> RawTable:
    names = list(map(str, keys))
    check_distinct(names)
    if len(sizes := set(map(len, sources))) > 1:
        raise DataError(f"the columns must be of one length, not {show(sorted(sizes))}")
    return RawTable(dict(zip(names, sources, strict=True)), max(sizes, default=0), named=True)


def _unnamed(sources: Sequence[Any], size: int) -> RawTable:
    return RawTable({f"x{j}": source for j, source in enumerate(sources)}, size, named=False)


def aligned(
    raw: RawTable, names: Sequence[str], named: bool, needed: Sequence[str], title: str
) -> Mapping[str, Any]:
    """The sources of the needed columns, in a table that should have these names."""
    own = list(raw.sources)
    if raw.named and set(needed) <= set(own):
        return raw.sources
    if raw.named and named:
        matched(own, names if len(own) == len(names) else needed, title)
    if (width := len(raw.sources)) != len(names):
        raise DataError(
            f"{title} has {counted(width, 'column')}, but needs {len(names)}; without "
            "names they go by position, so give them all in order, and write one row as [row]"
        )
    return dict(zip(names, raw.sources.values(), strict=True))
