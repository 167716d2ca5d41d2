"""From whatever holds a table to its columns, named but not yet read."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fmodel._table._doubts import folded, of_header
from fmodel.core import DataError, ItemError, show
from fmodel.core._batches import (
    Rows,
    as_items,
    as_rows,
    check_distinct,
    frame_series,
    is_dict,
    is_frame,
    is_row,
    is_series,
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
    if isinstance(data, Rows):
        return _named(data.names, sources_of(data))
    if is_frame(data) or type(data).__name__ == "LazyFrame":
        return RawTable(frame_series(data), len(data), named=True)
    if is_dict(data):
        if lone := [key for key, x in data.items() if not (is_row(x) or is_series(x))]:
            raise DataError(
                f"a dict is read as columns, but {show(lone[0])} holds {show(data[lone[0]])}; "
                "give each name a list of cells, or if the dict is one row, pass [row]"
            )
        return _named(list(data), [_source(column) for column in data.values()])
    if is_series(data):
        name = getattr(data, "name", None)
        return _named([name], [_source(data)]) if name else _unnamed([_source(data)], len(data))
    if not is_row(data):
        raise DataError(
            f"expected a table, not the {type(data).__name__} {show(data)}; "
            "pass a pandas or polars frame, a 2-D array or a list of rows"
        )
    items: Any = as_items(data)
    if isinstance(items, Rows):
        return open_table(items)
    if isinstance(items, np.ndarray) and items.ndim > 2:
        raise DataError(f"a table has rows and columns, but this array has shape {items.shape}")
    if isinstance(items, np.ndarray) and items.ndim == 2:
        return _unnamed(list(items.T), len(items))
    return _open_rows(items) if len(items) else _unnamed([], 0)


def _open_rows(items: Any) -> RawTable:
    first = items[0]
    if not is_row(first):
        return _unnamed([items], len(items))
    for index, row in enumerate(items):
        mapped = isinstance(first, Mapping)
        if not is_row(row) or isinstance(row, Mapping) != mapped:
            raise ItemError(index, f"is {show(row)}; every row must be like the first")
        if not mapped and len(row) != len(first):
            raise ItemError(index, f"has {len(row)} cells, but the first row has {len(first)}")
    if isinstance(first, Mapping):
        keys = list(dict.fromkeys(key for row in items for key in row))
        return _named(keys, [[row.get(key) for row in items] for key in keys])
    columns = as_rows(items, len(first)).columns
    fields = getattr(first, "_fields", None)
    return _named(fields, columns) if fields else _unnamed(columns, len(items))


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
    if raw.named and (named or set(needed) <= set(raw.sources)):
        require_columns(raw.sources, needed, title)
        return raw.sources
    if (width := len(raw.sources)) != len(names):
        raise DataError(
            f"{title} has {width} column{'s' * (width != 1)}, but needs {len(names)}; without "
            "names they go by position, so give them all in order, and write one row as [row]"
        )
    return dict(zip(names, raw.sources.values(), strict=True))


def require_columns(
    sources: Collection[str], needed: Sequence[str], title: str, *, typed: bool = False
) -> None:
    """If the caller has just ``typed`` the names, the slip is theirs and not the table's."""
    if absent := [name for name in needed if name not in sources]:
        close = closest(absent[0], [name for name in sources if name not in needed])
        if typed:
            cure = "name one of those" if close is None else f"did you mean {show(close)}?"
        else:
            cure = "add it, or do without it" if close is None else f"rename {show(close)}"
        cure = next(of_header(list(sources)), cure)
        raise DataError(
            f"{title} has no column {show(absent[0])}, only {show(list(sources))}; {cure}"
        )


def closest(text: str, known: Sequence[str]) -> str | None:
    names = {folded(name): name for name in known}
    close = difflib.get_close_matches(folded(text), names, n=1, cutoff=0.8)
    return names[close[0]] if close else None
