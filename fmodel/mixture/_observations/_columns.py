"""The names of a mixture's columns. A family reads a row by position, so names fix the order."""

from typing import cast

from fmodel._table import require_columns
from fmodel.core import Batch, Rows, X, rows
from fmodel.core._batches import Items, as_items

Names = tuple[str, ...]


def names_of(items: Items[X]) -> Names:
    return items.names if isinstance(items, Rows) else ()


def in_order(data: Batch[X], columns: Names) -> Items[X]:
    """The items, with just these columns in this order if both sides have names."""
    items = as_items(data)
    names = names_of(items)
    if not (columns and set(columns) <= set(names)) and (_bare(columns) or _bare(names)):
        return items
    require_columns(names, columns, "the table")
    return cast("Items[X]", rows(items, columns))


def _bare(names: Names) -> bool:
    """No names, or only the positions, as in a frame made from an array."""
    return names == tuple(map(str, range(len(names))))


def columns_of(family: object) -> Names:
    """The columns that a family finds by name, as that of ``model_for`` does."""
    ours = type(family).__module__.startswith("fmodel.")
    names: Names = getattr(family, "columns", ()) if ours else ()
    return names
