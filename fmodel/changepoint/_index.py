"""The labels, such as dates, that go with the positions of a series."""

from typing import Any, Protocol, cast

import numpy as np

from fmodel.core import Batch, ParameterError
from fmodel.core._batch import as_items
from fmodel.core._rows import Rows
from fmodel.core._values import read_only


class Index(Batch[object], Protocol):
    """One label a position."""

    def __getitem__(self, position: int, /) -> object: ...


def index_of(data: object, index: Batch[object] | None, size: int) -> Index:
    """The index that was given, or else that of a pandas input, or else the positions."""
    given: Any = index
    if index is None:
        return cast(Index, getattr(data, "index") if hasattr(data, "iloc") else range(size))  # noqa: B009
    if hasattr(given, "iloc") and given.ndim == 1:
        given = given.array.copy()  # which goes by position, and keeps its time zone
    elif not isinstance(given, range) and not hasattr(given, "get_loc"):  # those cannot change
        given = as_items(index)
        if isinstance(given, Rows) or getattr(given, "ndim", 1) != 1:
            raise ParameterError("index must be one column of labels, but it has several")
        given = read_only(given, given.dtype) if isinstance(given, np.ndarray) else tuple(given)
    if len(given) != size:
        raise ParameterError(f"index has {len(given)} labels for {size} items; give one an item")
    return cast(Index, given)


def label_at(index: Index, position: int) -> object:
    """A label, as Python's own value where that loses nothing."""
    label = index[position]
    return label.item() if isinstance(label, np.generic) and label.dtype.kind not in "mM" else label
