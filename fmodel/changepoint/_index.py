"""The labels, such as dates, that go with the positions of a series."""

from typing import Any, Protocol, cast

import numpy as np

from fmodel.core import Batch, ParameterError, dates_of, require_aligned, warn
from fmodel.core._batches import Rows, as_items
from fmodel.core._support import read_only


class Index(Batch[object], Protocol):
    """One label a position."""

    def __getitem__(self, position: int, /) -> object: ...


def index_of(data: object, index: Batch[object] | None, size: int) -> Index:
    """The index that was given, or else that of a pandas input, or else the positions."""
    require_aligned(data=data, index=index)
    labels: Any = _copied(index) if index is not None else getattr(data, "index", None)
    if index is None and not hasattr(data, "iloc"):
        return range(size)
    if len(labels) != size:
        raise ParameterError(f"index has {len(labels)} labels for {size} items; give one an item")
    dates = None if isinstance(labels, range) else dates_of(labels)
    for at in np.flatnonzero(dates.utc[1:] < dates.utc[:-1])[:1].tolist() if dates else ():
        warn(
            f"the dates go backwards after {label_at(labels, at)}, at index {at}; "
            "the series is searched in the order given, so sort it first"
        )
    return cast(Index, labels)


def _copied(index: Any) -> object:
    """The labels in a form that goes by position, keeps its time zone, and cannot change."""
    if isinstance(index, str):
        raise ParameterError(f"index must be the labels themselves, such as frame[{index!r}]")
    if isinstance(index, range) or hasattr(index, "get_loc"):
        return index
    if hasattr(index, "iloc") and index.ndim == 1:
        return index.array.copy()
    if getattr(getattr(index, "dtype", None), "time_zone", None):  # polars; NumPy has no zones
        return tuple(index.to_list())
    items = as_items(index)
    if isinstance(items, Rows) or getattr(items, "ndim", 1) != 1:
        raise ParameterError("index must be one column of labels, but it has several")
    return read_only(items, items.dtype) if isinstance(items, np.ndarray) else tuple(items)


def label_at(index: Index, position: int) -> object:
    """A label, as Python's own value where that loses nothing."""
    label = index[position]
    return label.item() if isinstance(label, np.generic) and label.dtype.kind not in "mM" else label
