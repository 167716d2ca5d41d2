"""What the pictures share: their axes, users' text as plain text, and data as columns."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress
from datetime import timezone
from itertools import islice
from typing import Any, TypeVar

import matplotlib.dates
import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Text

from fmodel.core import Batch, DataError, Floats, Rows, dates_of, wrong_kind
from fmodel.core._batches import as_items, as_rows, each, is_gap, is_row, reals_with_gaps
from fmodel.core._display import cell

T = TypeVar("T")

GREY = "0.55"


def axes(ax: Axes | None, width: float = 7.5, height: float = 3.5) -> Axes:
    if ax is None:
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(*texts: Text) -> None:
    """Keep matplotlib from reading dollar signs and backslashes as TeX."""
    for text in texts:
        text.set(parse_math=False, usetex=False)


def wrapped(text: str, width: int, most_lines: int = 4) -> str:
    return textwrap.fill(cell(text), width, max_lines=most_lines, placeholder=" ...")


def legend(
    ax: Axes, handles: Sequence[Artist], labels: Sequence[str], framed: bool = False
) -> None:
    """The labels are set afterwards, since matplotlib drops one that starts with ``_``."""
    box = ax.legend(handles, ["-"] * len(handles), frameon=framed, fontsize="small")
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(cell(label))
        plain(text)


def require_result(value: T, kind: type) -> T:
    if not isinstance(value, kind):
        raise wrong_kind(value, f"a {kind.__name__}")
    return value


def require_searched(given: int, searched: int, things: str = "items") -> None:
    if given != searched:
        raise DataError(
            f"the data has {given} {things} and the result {searched}; "
            "pass the data that was searched"
        )


def numeric_columns(data: Batch[object]) -> dict[str, Floats]:
    """The columns that hold numbers, by name, with NaN for a missing value."""
    items = as_items(data)
    first: Any = next((x for x in each(items) if not is_gap(x)), None)
    if isinstance(items, Rows) or is_row(first):
        table = items if isinstance(items, Rows) else as_rows(items, len(first))
        columns: dict[str, Batch[object]] = dict(zip(table.names, table.columns, strict=True))
    else:
        columns = {str(getattr(data, "name", None) or ""): items}
    found = {name: x for name, column in columns.items() if (x := _numbers(column)) is not None}
    if not found:
        raise DataError("the data has no column of numbers to draw; print the result instead")
    return found


def _numbers(column: Batch[object]) -> Floats | None:
    with suppress(DataError):
        return None if np.isnan(values := reals_with_gaps(column)).all() else values
    return None


def horizontal(ax: Axes, index: Batch[object]) -> Any:
    """Where to draw each item: at its label if that is a number or a date, else at its position."""
    if (labels := np.asarray(index)).ndim == 1 and labels.dtype.kind in "fiu":
        return labels
    if (found := dates_of(index)) and found.scale != "duration":
        known = np.flatnonzero(~np.isnat(found.utc))
        first = int(known[0])
        offset = timezone((found.local[first] - found.utc[first]).item())
        zone = getattr(next(islice(index, first, None)), "tzinfo", None) or offset
        dates: Any = matplotlib.dates  # which has no types
        ax.xaxis.axis_date(zone)
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(zone))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        ticks = found.utc[known].view(np.int64)  # an item with no date goes between its neighbours
        return np.interp(np.arange(len(index)), known, ticks).astype(np.int64).view("M8[us]")
    names = list(each(index))
    ticks = np.unique(np.linspace(0, len(names) - 1, 6).round().astype(int)).tolist()
    ax.set_xticks(ticks, [wrapped(str(names[i]), 16, 2) for i in ticks])
    plain(*ax.get_xticklabels())
    return np.arange(len(names))
