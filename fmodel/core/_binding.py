"""The one place where a table's columns are bound to a model.

A model reads a row by position. So whatever has seen a table (a result, a stream, a statistic)
remembers its names, and every later table is put in their order. If either side has no names, the
columns go by position. Rows always go by position, and ``require_aligned`` guards that.
"""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations
from typing import Any, TypeAlias, cast

import numpy as np

from fmodel.core._batches import (
    Items,
    Position,
    Rows,
    as_items,
    is_gap,
    is_table,
    object_column,
    rows,
)
from fmodel.core._description import width_of
from fmodel.core._errors import DataError, ItemError, show
from fmodel.core._support import FrozenMap
from fmodel.core._types import Batch, S, X

Names: TypeAlias = tuple[str, ...]

_PLAIN = frozenset({tuple, list, float, int, str, bool, np.ndarray})
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


def bound(data: Batch[X], model: object, known: Names = ()) -> tuple[Items[X], Names]:
    """The items as the model must read them, and the names that later tables must then have.

    Those are the model's own, or else the ones ``known`` from an earlier table, or else this one's.
    """
    items = as_items(data)
    columns = columns_of(model) or known or _names_to_keep(items, model)
    return in_order(items, columns), columns


def bound_next(batch: Batch[X], model: object, known: Names) -> tuple[Items[X], Names]:
    """``bound`` for a stream's next batch. One that has no names costs almost nothing."""
    if isinstance(batch, list) and batch and type(batch[0]) in _PLAIN:
        return batch, known
    items = as_items(batch)
    return bound(items, model, known) if names_of(items) else (items, known)


def columns_of(model: object) -> Names:
    """The columns that a model finds by name, as that of ``model_for`` does."""
    return getattr(getattr(model, "description", None), "columns", ())


def _names_to_keep(items: Items[Any], model: object) -> Names:
    """A model that reads no rows may want its records whole, and so may one that reads dicts."""
    if isinstance(items, Rows) or not (names := names_of(items)):
        return names_of(items)
    return names if width_of(model) and not isinstance(_first(items), Mapping) else ()


def names_of(items: Batch[object]) -> Names:
    """The names of a table's columns, or of its first row's cells. It is empty if it has none."""
    if isinstance(items, Rows):
        return () if items.names and isinstance(items.names[0], Position) else items.names
    return _keys(_first(items)) if isinstance(items, list | tuple) else ()


def _first(items: Iterable[object]) -> object:
    for x in items:
        if type(x) in _PLAIN or not is_gap(x):
            return x
    return None


def _keys(row: Any) -> Names:
    """The names in a dict, a named tuple, a pandas Series or a record of a NumPy array."""
    if type(row) in _PLAIN:
        return ()
    if isinstance(row, Mapping) or hasattr(row, "iloc"):
        return tuple(map(str, row.keys()))
    return tuple(
        (row.dtype.names or ()) if isinstance(row, np.void) else getattr(row, "_fields", ())
    )


def in_order(data: Batch[X], columns: Names) -> Items[X]:
    """The items, with just these columns in this order if both sides have names."""
    items = as_items(data)
    if not (columns and (names := names_of(items))):
        return items
    if not isinstance(items, Rows):
        return cast("Items[X]", _records_in_order(items, columns))
    chosen = matched(names, columns)
    return items if chosen in (None, names) else cast("Items[X]", rows(items, columns))


def _records_in_order(records: Items[Any], columns: Names) -> Items[Any]:
    """A dict may leave out a missing cell. But beside an unknown key, that is a misspelling."""
    keys = [_keys(row) for row in records]
    for index, row in enumerate(records):
        if not (keys[index] or is_gap(row) or isinstance(row, Mapping)):
            raise ItemError(index, f"is {show(row)}; every row must be like the first")
    kinds = [own for own in dict.fromkeys(keys) if own]
    first, names = _first(records), dict.fromkeys(chain(*kinds))
    if isinstance(first, Mapping):
        if not set(names) <= set(columns):
            require_columns(names, columns, "the table")
    elif isinstance(first, tuple) and set(map(folded, names)).isdisjoint(map(folded, columns)):
        return records  # the fields of this named tuple say nothing of these columns
    elif all(matched(own, columns) is None or own == columns for own in kinds):
        return records
    else:
        for own in kinds:
            require_columns(own, columns, "a row")
    cells = [
        dict(zip(own, row.values() if isinstance(row, Mapping) else row, strict=True))
        if own
        else {}
        for own, row in zip(keys, records, strict=True)
    ]
    return Rows(columns, tuple(object_column([row.get(c) for row in cells]) for c in columns))


def matched(
    names: Sequence[str], columns: Sequence[str], title: str = "the table"
) -> Sequence[str] | None:
    """The columns, if a table of these names has them; None if it goes by position; or an error."""
    if set(columns) <= set(names):
        return columns
    # A frame made from an array is numbered, and a named tuple numbers a name that it cannot hold.
    numbered = any(list(own) == list(map(str, range(len(own)))) for own in (names, columns))
    pairs = enumerate(zip(names, columns, strict=False))
    renumbered = len(names) == len(columns) and all(a in (b, f"_{j}") for j, (a, b) in pairs)
    if not (renumbered or (numbered and set(names).isdisjoint(columns))):
        require_columns(names, columns, title)
    return None


def require_columns(
    names: Collection[str], needed: Sequence[str], title: str, *, typed: bool = False
) -> None:
    """If the caller has just ``typed`` the names, the slip is theirs and not the table's."""
    if absent := [name for name in needed if name not in names]:
        close = closest(absent[0], [name for name in names if name not in needed])
        if typed:
            cure = "name one of those" if close is None else f"did you mean {show(close)}?"
        else:
            cure = "add it, or do without it" if close is None else f"rename {show(close)}"
        cure = next(misread_header(list(names)), cure)
        raise DataError(
            f"{title} has no column {show(absent[0])}, only {show(list(names))}; {cure}"
        )


def misread_header(names: Sequence[str]) -> Iterator[str]:
    """Signs that a file's header was not read as its owner meant."""
    if len(names) == 1 and re.search(r"[;\t|]|,\S", names[0]):
        yield f"the only column is {show(names[0])}; read the file with its own separator"
    if len(names) > 2 and all(re.match(r"Unnamed: |_duplicated_|$", name) for name in names[1:]):
        yield f"no column after {show(names[0])} has a name; skip the lines above the header"


def closest(text: str, known: Sequence[str]) -> str | None:
    names = {folded(name): name for name in known}
    close = difflib.get_close_matches(folded(text), names, n=1, cutoff=0.8)
    return names[close[0]] if close else None


def folded(text: str) -> str:
    """Text without what a reader would not notice: case, spacing, and how accents are encoded."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(visible.split()).casefold()


def columns_in(s: object, model: object) -> Names:
    """The columns from which this model made the statistic, if the statistic remembers them.

    A combinator's statistic keeps them in that of its first part.
    """
    while isinstance(s, tuple | Mapping) and s:
        s = next(iter(s.values())) if isinstance(s, Mapping) else s[0]
    names: Names = getattr(s, "column_names", ())
    return names if names and len(names) == width_of(model) else ()


def remembering(s: S, names: Names) -> S:
    """The statistic with the names of its columns, if it has a place for them."""
    own: Any = s
    if names and hasattr(own, "with_column_names"):
        own = own.with_column_names(names)
    elif names and type(s) is tuple and own:
        own = (remembering(own[0], names), *own[1:])
    elif names and type(s) is FrozenMap and own:
        first = next(iter(own))
        own = own.updated({first: remembering(own[first], names)})
    return cast(S, own)


def bound_to(s: object, xs: Batch[X], model: object) -> tuple[Batch[X], Names]:
    """``bound`` for a model's own methods: the batch in the order of this statistic's columns.

    A table that shares no name with them goes by position, since it is pooled on purpose.
    """
    if isinstance(xs, list) and xs and type(xs[0]) in _PLAIN:  # as a stream's items are
        return xs, ()
    items = as_items(xs) if is_table(xs) else xs
    if not (names := _names_to_keep(cast("Items[X]", items), model)):
        return items, ()
    known = columns_in(s, model)
    columns = names if set(names).isdisjoint(known) else known
    if len(columns) != width_of(model):
        return items, ()
    return in_order(items, columns), known or columns


def require_same_columns(first: Names, second: Names) -> Names:
    """Statistics are merged by position. Returns the names for their merge."""
    if first != second and not set(first).isdisjoint(second):
        raise DataError(
            f"one statistic is of the columns {show(first)}, and the other of {show(second)}; "
            "make both from the same columns in the same order"
        )
    return first or second


def require_aligned(**inputs: object) -> None:
    """Refuse inputs that are paired by position, if pandas would pair their rows otherwise."""
    indexes = {name: x.index for name, x in inputs.items() if hasattr(type(x), "iloc")}  # type: ignore[attr-defined]
    for (one, a), (other, b) in combinations(indexes.items(), 2):
        alike = len(a) == len(b) and a.nlevels == b.nlevels
        if alike and not a.equals(b) and a.isin(b).all() and b.isin(a).all():
            raise DataError(
                f"the pandas indexes of {one} and {other} hold the same labels in different "
                "orders, but rows are paired by position; put them in one order with "
                ".loc[other.index], or pass .to_numpy() if the positions are right"
            )
