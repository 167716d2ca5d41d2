"""A series as rows of its own recent past, for Markov chains and autoregressions."""

import numpy as np

from fmodel.core._batches import Cells, Rows, as_items, as_rows, each, is_row, object_column
from fmodel.core._errors import ParameterError
from fmodel.core._support import whole_number
from fmodel.core._types import Batch


def lagged(xs: Batch[object], order: int) -> Rows:
    """One row for each position ``t``: ``(x[t - order], ..., x[t])``.

    The first ``order`` rows hold missing values, so wrap the model in ``missing``. Positions in the
    rows are then those of the series. If the items are rows, each lag brings all its columns.

    >>> list(lagged(["a", "b", "c"], 1))
    [(None, 'a'), ('a', 'b'), ('b', 'c')]
    """
    items, order = as_items(xs), whole_number("order", order, least=0)
    if order >= len(items) > 0 or order > len(items):
        raise ParameterError(
            f"order is {order}, but the series has only {len(items)} items, so no row would be "
            "complete; lower the order"
        )
    first = next(each(items), None)
    if is_row(first):
        table = as_rows(items, len(np.asarray(first, dtype=object)))
        names = [f"x{name}" if name.isdigit() else name for name in table.names]
    else:
        name = getattr(xs, "name", None)
        table = Rows(("x",), (items if isinstance(items, np.ndarray) else object_column(items),))
        names = [name if name and isinstance(name, str) else "x"]
    padded = [_padded(column, order) for column in table.columns]
    lags = range(order, -1, -1)
    return Rows(
        tuple(f"{name}[t-{lag}]" if lag else f"{name}[t]" for lag in lags for name in names),
        tuple(column[order - lag :][: len(items)] for lag in lags for column in padded),
    )


def _padded(column: Cells, order: int) -> Cells:
    """The column after so many missing values, as doubles if that changes none of its cells."""
    if column.dtype.kind == "O" and set(map(type, column.tolist())) == {float}:
        column = column.astype(np.float64)
    kind = column.dtype.kind
    if kind == "f" or (kind in "iu" and (np.abs(column.astype(np.float64)) < 2**53).all()):
        padded: Cells = np.concatenate([np.full(order, np.nan), column])
    else:
        padded = object_column([*[None] * order, *each(column)])
    padded.flags.writeable = False  # the lags are views of it
    return padded
