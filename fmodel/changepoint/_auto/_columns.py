"""The columns of numbers that ``auto_segment`` is given."""

import math

import numpy as np

from fmodel.changepoint._auto._constants import FEWEST
from fmodel.core import Batch, DataError, Floats, ItemError, Rows, show
from fmodel.core._batches import as_items, as_rows, each, is_row, reals_with_gaps


def read_columns(data: Batch[object]) -> tuple[tuple[str, ...], list[Floats]]:
    """The names of the columns, and a vector for each, with NaN where a value is missing."""
    items = as_items(data)
    if len(items) == 0:
        raise DataError("the series is empty, so there is nothing to search; pass some items")
    first = next(each(items))
    if not is_row(first):
        return (), [_read(items, None)]
    width = len(items.columns) if isinstance(items, Rows) else len(np.asarray(first, dtype=object))
    if width == 0:
        raise DataError("the rows of the series have no columns; pass some values")
    table = as_rows(items, width)
    return table.names, list(map(_read, table.columns, table.names))


def _read(cells: Batch[object], name: str | None) -> Floats:
    try:
        column = reals_with_gaps(cells)
    except ItemError as error:
        labels = "" if name is None else ", or drop the column and pass it as index="
        raise ItemError(error.index, error.complaint + labels, name) from None
    if np.isnan(column).all():
        what = "the series" if name is None else f"column {show(name)}"
        count = f"all {len(cells)} items of {what}"
        raise DataError(f"{count} are missing values (gaps); leave it out, or fill some")
    return column


def unit_of(column: Floats) -> float:
    """A power of two near the larger values, so that dividing is exact and no square overflows."""
    sizes = np.abs(column[np.abs(column) > 0])
    return math.ldexp(
        0.5, math.frexp(np.quantile(sizes, 0.75, method="lower") if len(sizes) else 1)[1]
    )


def scaled(column: Floats) -> Floats:
    """Over its unit, and with the wildest outliers brought in."""
    with np.errstate(over="ignore"):
        return np.clip(column / unit_of(column), -1e40, 1e40)


def is_searchable(column: Floats) -> bool:
    """Whether it has enough values to tell a change from noise, and not all the same."""
    values = column[~np.isnan(column)]
    return len(values) >= FEWEST and bool(values.min() < values.max())
