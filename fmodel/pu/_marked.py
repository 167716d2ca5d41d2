"""From one table in which some positives are marked, to positives and a sample of everyone."""

from collections.abc import Mapping, Sized
from typing import Any, TypeVar, cast

import numpy as np

from fmodel._table import Column, Level, read_labels
from fmodel.core import Bools, DataError, fallible, show
from fmodel.core._batches import as_frame, as_items, is_frame, is_row, is_sparse, take

T = TypeVar("T", bound=Sized)

_YES = (1, "1", "true", "t", "yes", "y", "x")
_NO = (0, -1, "0", "-1", "false", "f", "no", "n", "")


@fallible
def split_marked(table: T, column: str | int, *, mark: Level | None = None) -> tuple[T, T]:
    """The marked rows, and **all** the rows, both without the column that holds the marks.

    The marked rows stay among the unlabeled ones, which must be a sample of everyone. A mark is
    true, 1, "yes" or "x", unless ``mark`` names another value; case and outer spaces do not
    count. An empty cell is no mark. The column of an array or of a list of rows is given by its
    position.

    >>> from fmodel import run
    >>> run(split_marked({"age": [31, 64, 70], "asked": [None, True, False]}, "asked"))
    ({'age': [64]}, {'age': [31, 64, 70]})
    """
    position, labels = read_labels(table, column)
    marked = _marks(labels, mark)
    if not len(marked):
        raise DataError("the table has no rows; it needs some")
    if marked.all() or not marked.any():
        raise DataError(
            f"{'every' if marked.any() else 'no'} row is marked in column {show(column)}, which "
            f"holds {show(list(labels.levels))}; some rows must be marked, and some not"
        )
    return cast("tuple[T, T]", _parted(table, position, labels.name, marked))


def _marks(labels: Column, mark: Level | None) -> Bools:
    levels = list(map(_folded, labels.levels))
    if mark is None and (odd := [x for x in levels if x not in _YES + _NO]):
        level = levels.index(odd[0])
        raise DataError(
            f"column {show(labels.name)} holds {show(labels.levels[level])} at index "
            f"{np.argmax(labels.values == level)}, which is neither a yes nor a no; "
            "name the value that marks a positive with mark="
        )
    wanted = _YES if mark is None else (_folded(mark),)
    marked: Bools = np.array([*(x in wanted for x in levels), False])[labels.values]
    return marked


def _folded(level: Level) -> Level:
    return level.strip().casefold() if isinstance(level, str) else level


def _parted(table: Any, position: int, name: str, marked: Bools) -> tuple[object, object]:
    """Both parts in the container that the table came in."""
    rows = np.flatnonzero(marked)
    if is_frame(table):
        frame = as_frame(table)
        frame = frame.drop([frame.columns[position]])
        return frame[rows].to_native(), frame.to_native()
    if is_sparse(table):
        matrix = table.tocsr()[:, np.flatnonzero(np.arange(table.shape[1]) != position)]
        return matrix[rows].asformat(table.format), matrix.asformat(table.format)
    if isinstance(table, Mapping):
        rest = {key: cells for key, cells in table.items() if str(key) != name}
        return {key: take(as_items(cells), rows) for key, cells in rest.items()}, rest
    if isinstance(table, np.ndarray) and (table.ndim == 2 or table.dtype.names):
        fields = [field for field in table.dtype.names or () if field != name]
        array = table[fields] if fields else table[:, np.arange(table.shape[1]) != position]
        return array[rows], array
    everyone = [_without(row, position, name) for row in table]
    return take(everyone, rows), everyone


def _without(row: Any, position: int, name: str) -> object:
    if not is_row(row):
        raise DataError("the marks are the table's only column; it needs others to learn from")
    if isinstance(row, Mapping) or hasattr(row, "_asdict"):
        cells = row if isinstance(row, Mapping) else row._asdict()
        return {key: cell for key, cell in cells.items() if str(key) != name}
    return tuple(cell for j, cell in enumerate(row) if j != position)
