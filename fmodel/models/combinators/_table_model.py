"""A model of a whole table: one independent family for each column, chosen by its type."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, final

import numpy as np

from fmodel._table import Column, never_repeats, read_table
from fmodel.core import Batch, DataError, Description, ItemError, Part, Rows, in_order, show, warn
from fmodel.core._batches import (
    Cells,
    Items,
    as_items,
    as_rows,
    each,
    gaps,
    is_dict,
    is_series,
    object_column,
    renamed,
    sources_of,
)
from fmodel.core._support import FrozenMap
from fmodel.models.combinators._combinator import T
from fmodel.models.combinators._missing import missing
from fmodel.models.combinators._product import AnyRow, SideBySide
from fmodel.models.families import Bernoulli, Categorical, Gaussian

ByName = Mapping[str, object]


@final
@dataclass(frozen=True, repr=False)
class TableModel(SideBySide[ByName, ByName, AnyRow]):
    """What ``model_for`` returns. Its theta and its statistic map column names to their own."""

    columns: tuple[str, ...]

    def __repr__(self) -> str:
        pairs = (f"{name}: {part.family!r}" for part, name in self._zip(self.columns))
        return f"model_for({', '.join(pairs)})"

    @property
    def _reader(self) -> object:
        return self.columns

    @property
    def description(self) -> Description[ByName]:
        return replace(super().description, columns=self.columns)

    def _table(self, items: Items[AnyRow]) -> Rows:
        """Columns are found by name. Rows that have no names go by position."""
        return renamed(as_rows(in_order(items, self.columns), self.width), self.columns)

    def _map(
        self, function: Callable[..., T], xs: Batch[AnyRow], *entries: Sequence[object]
    ) -> list[T]:
        """The user never listed the categories, so an unknown one needs other advice."""
        try:
            return super()._map(function, xs, *entries)
        except ItemError as error:
            complaint = error.complaint.replace(
                "add it to the categories, which are",
                "call model_for on the whole table, or declare the column's categories; it knows",
            )
            raise ItemError(error.index, complaint, error.column) from error.__cause__

    def _column_names(self) -> tuple[str, ...]:
        return self.columns

    def split_ss(self, whole: object, /) -> Sequence[Any]:
        if not isinstance(whole, Mapping) or whole.keys() != set(self.columns):
            raise DataError(
                f"the model needs a mapping from the names {show(self.columns)}, not {show(whole)}"
            )
        return [whole[name] for name in self.columns]

    def join_ss(self, entries: Sequence[object], /) -> Any:
        return FrozenMap(zip(self.columns, entries, strict=True))

    def _parameters(self, theta: ByName, columns: Sequence[str]) -> Iterator[tuple[str, object]]:
        return super()._parameters(theta, ())


def model_for(table: Sized) -> TableModel:
    """A family for the rows of a table, in which the columns are independent and may be missing.

    A column of numbers gets ``Gaussian``, one of booleans ``Bernoulli``, and one of text or
    categories ``Categorical``. The model finds its columns by name in any later table, and theta
    maps each name to the theta of its column. For other choices, write a ``product``.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [30.0, None, 50.0], "town": ["Lille", "Lille", None]})
    >>> model = model_for(table)
    >>> model.mle(model.ss(table))
    {'age': GaussianTheta(mean=40.0, sd=10.0), 'town': {'Lille': 1.0}}
    """
    if is_series(table):
        raise DataError("model_for needs a table, not a series; pass series.to_frame()")
    columns = read_table(table).columns
    if not columns:
        raise DataError("the table has no columns, so there is nothing to model")
    names = tuple(column.name for column in columns)
    if is_dict(table):
        cells = Rows(names, tuple(object_column(list(each(own))) for own in table.values()))
    else:
        items = as_items(table)  # type: ignore[arg-type, var-annotated]
        cells = as_rows(in_order(items, names), len(names))
    triples = zip(columns, cells.columns, sources_of(cells), strict=True)
    return TableModel(tuple(missing(_family_for(*triple)) for triple in triples), names)


def _family_for(column: Column, cells: Cells, source: object) -> Part:
    declared = getattr(source, "categories", None)
    if declared is not None and len(declared):
        return Categorical(declared)
    if column.kind == "number":
        return Gaussian()
    if column.kind == "boolean":
        return Bernoulli()
    if column.kind == "category":
        if never_repeats(column):
            warn(
                f"column {show(column.name)} never repeats a value; drop it if it is an identifier"
            )
        seen = dict.fromkeys(each(cells[np.flatnonzero(~gaps(cells))]))
        return Categorical(sorted(seen, key=lambda label: (type(label).__name__, str(label))))
    held = "only missing values" if column.kind == "empty" else f"values of the type {column.kind}"
    raise DataError(
        f"column {show(column.name)} holds {held}, for which model_for has no model; "
        "drop it, or convert it to numbers or to categories"
    )
