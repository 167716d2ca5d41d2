"""The names of a mixture's columns. A family reads a row by position, so names fix the order."""

from typing import Any, cast

from fmodel._table import require_columns
from fmodel.core import Batch, DataError, Described, Rows, X, rows
from fmodel.core._batches import Items, as_items, is_dict, object_column

Names = tuple[str, ...]


def names_of(items: Items[X]) -> Names:
    return items.names if isinstance(items, Rows) else ()


def items_of(data: Batch[X]) -> Items[X]:
    """The items of a batch. ``model_for`` takes a dict of columns, so one may well come here."""
    if is_dict(data):
        raise DataError(
            "expected a batch of items, not a dict; if it holds columns, make a frame of it, as "
            "with pandas.DataFrame(columns), and if it is one row, pass [row]"
        )
    return as_items(data)


def has_fields(items: Items[Any], columns: Names) -> bool:
    """Whether the items are named tuples that have all these columns. Others go by position."""
    if not (columns and isinstance(items, list | tuple) and items):
        return False
    return all(set(columns) <= set(getattr(kind, "_fields", ())) for kind in set(map(type, items)))


def in_order(data: Batch[X], columns: Names) -> Items[X]:
    """The items, with just these columns in this order if both sides have names."""
    items = items_of(data)
    if has_fields(items, columns):
        cells = (object_column([getattr(x, name) for x in items]) for name in columns)
        return cast("Items[X]", Rows(columns, tuple(cells)))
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
    return family.description.columns if isinstance(family, Described) else ()
