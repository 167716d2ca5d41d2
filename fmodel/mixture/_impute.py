"""A mixture's guess at each missing cell of a table."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from fmodel._engine import Quadratic
from fmodel.core import (
    Batch,
    CapabilityError,
    Composite,
    Floats,
    Names,
    Part,
    Rows,
    describe,
    in_order,
    labels_of,
    means_of,
    names_of,
    probabilities_of,
)
from fmodel.core._batches import (
    Cells,
    as_frame,
    as_items,
    as_rows,
    each,
    gaps,
    is_frame,
    is_row,
    is_series,
    is_sparse,
    object_column,
    reals_with_gaps,
)
from fmodel.mixture._readers import PartialReader


def imputed(model: Part, thetas: Sequence[object], shares: Floats, table: Rows) -> Rows:
    """The table with its missing cells filled. ``shares`` has a row of weights for each theta.

    A label becomes the likeliest one, and a number its mean given the row's other cells.
    """
    return Rows(table.names, tuple(_filled(model, thetas, shares, table.columns)))


def _filled(
    model: Part, thetas: Sequence[object], shares: Floats, columns: Sequence[Cells]
) -> Iterator[Cells]:
    absent = np.array([gaps(column) for column in columns])
    if not absent.any():
        yield from columns
    elif not describe(model).atoms and isinstance(model, Composite):
        if not model.spans:
            raise CapabilityError(f"{model} models a function of the cells, so it cannot fill them")
        entries = zip(*map(model.split_theta, thetas), strict=True)
        for part, span, own in zip(model.parts, model.spans, entries, strict=True):
            yield from _filled(part, own, shares, columns[span])
    elif (labels := labels_of(model)) is not None:
        chances = shares[:, absent[0]].T @ probabilities_of(model, thetas)
        floats = columns[0].dtype.kind == "f" and all(isinstance(x, Real) for x in labels)
        column = columns[0].copy() if floats else columns[0].astype(object)
        column[absent[0]] = object_column(_alike(labels, column[~absent[0]]))[chances.argmax(1)]
        yield column
    else:
        values = np.array([reals_with_gaps(column) for column in columns])
        guesses = _expected(model, thetas, shares, values)
        for j, column in enumerate(columns):
            yield np.where(absent[j], guesses[j], values[j]) if absent[j].any() else column


def _alike(labels: Sequence[Hashable], known: Cells) -> list[object]:
    """The labels as the column spells them, where ``True`` and ``1`` are the same label."""
    spelling: Mapping[object, object] = {x: x for x in known[:1000].tolist()}
    return [spelling.get(label, label) for label in labels]


def _expected(model: Part, thetas: Sequence[object], shares: Floats, values: Floats) -> Floats:
    """The mean of each cell, given the others. ``values`` has a row for each column."""
    if len(values) == 1 or not isinstance(model, Quadratic):
        means = means_of(model, thetas).reshape(len(thetas), -1).T
        if describe(model).support == "angles":
            return np.arctan2(np.sin(means) @ shares, np.cos(means) @ shares)
        return means @ shares
    rows, pairs = PartialReader(model, values.T, model, values.T), zip(thetas, shares, strict=True)
    return np.asarray(sum(share * rows.completed(theta)[0].T for theta, share in pairs))


def refilled(table: Any, columns: Names, fill: Callable[[Rows], Rows]) -> Any:
    """A copy of the table in which ``fill`` has replaced these columns, or all if none is named."""
    items: Any = np.asarray(as_items(table)) if is_sparse(table) else as_items(table)
    if not len(items):
        return table
    first = next(each(items))
    fields = getattr(first, "_fields", ())
    if isinstance(first, Mapping) or (columns and set(columns) <= set(fields)):
        return _records(items, columns or names_of(items), fill)
    if not is_row(first):
        cells = items if isinstance(items, np.ndarray) else object_column(items)
        (filled,) = fill(Rows(("0",), (cells,))).columns
        if is_series(table):
            return _series(_wrapped(table), filled).to_native()
        return filled if isinstance(table, np.ndarray) else filled.tolist()
    chosen = in_order(items, columns)
    before = as_rows(chosen, len(next(each(chosen))))
    after = fill(before)
    if not isinstance(items, Rows):
        return np.column_stack(after.columns) if isinstance(items, np.ndarray) else list(after)
    changed = {name: after[name] for name in before.names if gaps(before[name]).any()}
    if not is_frame(table):
        return Rows(items.names, tuple(changed.get(name, items[name]) for name in items.names))
    frame = as_frame(table)
    keys = [key for key in frame.columns if str(key) in changed]
    own = (_series(frame.get_column(key), changed[str(key)]) for key in keys)
    return frame.with_columns(own).to_native()


def _records(records: Batch[Any], names: Names, fill: Callable[[Rows], Rows]) -> list[object]:
    """For rows that are dicts or named tuples."""
    after = fill(Rows(names, as_rows(in_order(records, names), len(names)).columns))
    news = (dict(zip(names, row, strict=True)) for row in after)
    pairs = zip(records, news, strict=True)
    return [{**x, **new} if isinstance(x, Mapping) else x._replace(**new) for x, new in pairs]


def _wrapped(series: Any) -> Any:
    import narwhals.stable.v2 as nw

    return nw.from_native(series, series_only=True)


def _series(old: Any, cells: Cells) -> Any:
    """The narwhals Series, filled. Numbers become floats, and labels keep their type.

    A type that cannot hold the new cells, like that of a column with no values, is inferred anew.
    """
    import narwhals.stable.v2 as nw

    absent = np.flatnonzero(gaps(old.to_native())).tolist()
    new, floats = cells[absent].tolist(), cells.dtype.kind == "f"
    if floats and old.dtype.is_numeric():
        return old.cast(nw.Float64).scatter(absent, new)
    values = old.to_list()
    for index, value in zip(absent, new, strict=True):
        values[index] = value
    if not (floats and old.dtype in (nw.Object, nw.String)):
        with suppress(Exception):  # each library refuses with errors of its own
            if (kept := _like(old, values, _own_type(old, new))).to_list() == values:
                return kept
    return _like(old, values, None)


def _own_type(old: Any, new: list[object]) -> object:
    """The native type of a Series. A pandas categorical gains the labels that it lacks."""
    native = old.to_native()
    if old.implementation.is_pandas() and hasattr(native, "cat"):
        unseen = [x for x in dict.fromkeys(new) if x not in native.cat.categories]
        return native.cat.add_categories(unseen).dtype
    return native.type if old.implementation.is_pyarrow() else native.dtype


def _like(old: Any, values: list[object], dtype: object) -> Any:
    """A Series of these values, with the library, the name and the index of the old one."""
    library = old.implementation.to_native_namespace()
    if old.implementation.is_pyarrow():
        native = library.chunked_array([library.array(values, dtype)])
    elif old.implementation.is_polars():
        native = library.Series(values=values, dtype=dtype)
    else:
        native = library.Series(values, index=old.to_native().index, dtype=dtype)
    return _wrapped(native).alias(old.name)
