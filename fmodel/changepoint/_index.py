"""The labels, such as dates, that go with the positions of a series."""

from contextlib import suppress
from itertools import pairwise
from typing import Any, Protocol, cast

import numpy as np

from fmodel.core import Batch, Floats, ParameterError, require_aligned, warn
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
    for at in np.flatnonzero(_steps(labels) < 0)[:1].tolist():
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


def _steps(labels: Any) -> Floats:
    """The time from each label to the next, in some unit; nothing unless they are dates."""
    if getattr(getattr(labels, "dtype", None), "kind", None) == "M":
        return np.diff(np.asarray(labels, dtype="M8[us]")) / np.timedelta64(1, "s")
    if isinstance(labels, tuple) and len(set(map(type, labels))) == 1:
        with suppress(TypeError, AttributeError):  # not dates
            return np.array([(b - a).total_seconds() for a, b in pairwise(labels)])
    return np.empty(0)


def label_at(index: Index, position: int) -> object:
    """A label, as Python's own value where that loses nothing."""
    label = index[position]
    return label.item() if isinstance(label, np.generic) and label.dtype.kind not in "mM" else label
