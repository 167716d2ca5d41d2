"""The one reader of mixed tables: numbers, text, categories, booleans and dates, some missing.

``read_table`` reads the table that a learner learns from. Its ``schema`` is what the result keeps,
and ``read_like`` reads later tables against that schema.
"""

from collections.abc import Collection, Mapping, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, get_args

import numpy as np

from fmodel._table._columns import (
    EXACT,
    NANOSECONDS,
    Column,
    Kind,
    Level,
    check_levels,
    empty_column,
    exact_array,
    labelled,
    read_column,
    relevelled,
)
from fmodel._table._conditions import Condition, IsMissing, Threshold
from fmodel._table._sources import RawTable, aligned, open_table
from fmodel.core import Bools, DataError, Ints, closest, require_columns, show, warn
from fmodel.core._batches import check_distinct

TableLike: TypeAlias = Sized
"""A pandas, polars or Arrow table, an array, a list of rows or of dicts, or a dict of columns."""

_LABELS = ("category", "ordinal")
_HOLDS: Mapping[Kind, str] = {
    "number": "numbers",
    "date": "dates without a time zone",
    "instant": "dates with a time zone",
    "duration": "durations",
    "time": "times of day",
    "ordinal": "ordered categories",
    "category": "text or categories",
    "boolean": "booleans",
    "empty": "nothing",
}


@dataclass(frozen=True)
class Feature:
    """What is remembered of a column: its name, its kind, and the categories that it held.

    With no ``levels`` the categories were too many to keep, so none is taken as unseen.
    """

    name: str
    kind: Kind
    levels: tuple[Level, ...] = ()

    def __post_init__(self) -> None:
        check_levels(self.name, self.levels)
        if self.kind not in get_args(Kind):
            raise DataError(f"a column's kind is one of {get_args(Kind)}, not {show(self.kind)}")


@dataclass(frozen=True)
class Schema:
    """The columns of a table. Those of an array are not ``named``: they are x0, x1 and so on."""

    features: tuple[Feature, ...]
    named: bool = True

    def __post_init__(self) -> None:
        features: object = self.features
        if not isinstance(features, tuple) or not all(isinstance(f, Feature) for f in features):
            raise DataError(f"a schema holds a tuple of features, not {show(features)}")
        check_distinct(self.names)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    def admits(self, condition: Condition) -> bool:
        """Whether the condition is on one of these columns, and suits its kind."""
        kind = self._kinds.get(condition.column)
        if isinstance(condition, Threshold):
            return condition.scale == kind
        if isinstance(condition, IsMissing):
            return kind is not None
        return kind in (*_LABELS, "boolean")

    @cached_property
    def _kinds(self) -> Mapping[str, Kind]:
        return {feature.name: feature.kind for feature in self.features}

    def keeping(self, used: Collection[str]) -> "Schema":
        """Forget the levels of all other columns, which may be a million identifiers."""
        kept = (f if f.name in used else replace(f, levels=()) for f in self.features)
        return Schema(tuple(kept), self.named)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length, found by name."""

    columns: tuple[Column, ...]
    size: int
    named: bool = True

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, name: str) -> Column:
        return {column.name: column for column in self.columns}[name]

    @property
    def schema(self) -> Schema:
        return Schema(tuple(map(_feature, self.columns)), self.named)

    def take(self, where: Ints | Bools | slice) -> "Table":
        size = len(np.empty(self.size, np.bool_)[where])
        return Table(tuple(column.take(where) for column in self.columns), size, self.named)


def read_table(data: TableLike) -> Table:
    """Any table as columns, each of the kind that its cells have.

    >>> table = read_table([(31, "Lille"), (None, "Clayton")])
    >>> table["x0"].missing.tolist(), table["x1"].levels, table["x1"].values.tolist()
    ([False, True], ('Clayton', 'Lille'), [1, 0])
    """
    raw = open_table(data)
    return Table(tuple(read_column(*pair) for pair in raw.sources.items()), raw.size, raw.named)


def read_like(data: TableLike, schema: Schema, used: Collection[str] | None = None) -> Table:
    """The ``used`` columns of a new table (by default all), coded as the schema says.

    Columns are found by name, or by position where either side has no names. Categories that the
    schema lacks get the codes after its own, and a ``DataWarning`` names them.
    """
    raw = open_table(data)
    features = [f for f in schema.features if used is None or f.name in used]
    if not raw.sources and not raw.size:  # an empty list says nothing of its columns
        raw = RawTable(dict.fromkeys(schema.names, ()), 0, named=True)
    sources = aligned(raw, schema.names, schema.named, [f.name for f in features], "the table")
    columns = []
    for feature in features:
        column = read_column(feature.name, sources[feature.name])
        if (fitted := _conformed(column, sources[feature.name], feature)) is None:
            raise _clash(column, "this table", feature, "the table that was learned from")
        columns.append(_recoded(fitted, feature))
        known = len(feature.levels)
        if feature.kind in _LABELS and known and (unseen := columns[-1].levels[known:]):
            warn(_unseen(feature, unseen))
    return Table(tuple(columns), raw.size, schema.named)


def read_stacked(first: TableLike, second: TableLike, titles: tuple[str, str]) -> tuple[Table, int]:
    """Two tables with the same columns as one, and how many rows came from the first."""
    upper, lower = open_table(first), open_table(second)
    for raw, title in zip((upper, lower), titles, strict=True):
        if not raw.size or not raw.sources:
            raise DataError(f"{title} has no {'columns' if raw.size else 'rows'}; it needs some")
    leading = upper if upper.named else lower
    names, named = list(leading.sources), leading.named
    above = aligned(upper, names, named, names, titles[0])
    below = aligned(lower, names, named, names, titles[1])
    require_columns(above, list(below), titles[0])
    columns = tuple(_stacked(name, above[name], below[name], titles) for name in names)
    return Table(columns, upper.size + lower.size, named), upper.size


def read_labels(data: TableLike, column: str | int) -> tuple[int, Column]:
    """One column, found by name or else by position, as categories; and that position."""
    raw = open_table(data)
    names, name = list(raw.sources), str(column)
    if name not in names and type(column) is int and -len(names) <= column < len(names):
        name = names[column]
    require_columns(names, [name], "the table", typed=True)
    found = read_column(name, raw.sources[name], as_labels=True)
    return names.index(name), _as_labels(found)


def _feature(column: Column) -> Feature:
    return Feature(column.name, column.kind, column.levels)


def _conformed(column: Column, source: Any, feature: Feature) -> Column | None:
    """The column as one of the feature's kind, if its cells can be taken so."""
    name, kind = feature.name, feature.kind
    if "empty" in (kind, column.kind):
        return empty_column(name, len(column.missing), kind)
    if column.kind == kind and kind not in _LABELS:
        return column
    if kind in _LABELS:
        dated = column.kind not in ("number", *_LABELS)
        labels = read_column(name, source, as_labels=True) if dated else column
        if labels.kind != "number" and not labels.coded:  # an array of dates
            return None
        labels = _as_labels(labels)
        texts = {isinstance(x, str) for x in feature.levels}
        alike = texts & {isinstance(x, str) for x in labels.levels}
        return replace(labels, kind=kind) if alike or not texts else None
    if kind == "boolean":
        labels = _as_labels(column) if column.kind == "number" else column
        binary = labels.coded and set(labels.levels) <= {0, 1}
        return replace(labels, kind=kind) if binary else None
    if not column.coded:
        return None
    levels = [int(x) if isinstance(x, bool) else x for x in column.levels]
    decoded = read_column(name, [*levels, None]).take(column.values)
    return decoded if decoded.kind == kind else None


def _as_labels(column: Column) -> Column:
    if column.coded:
        return replace(column, kind="category") if column.ordered else column
    distinct, codes = column.ranked()
    return labelled(column.name, exact_array(distinct.tolist()).tolist(), codes.astype(np.int64))


def _recoded(column: Column, feature: Feature) -> Column:
    if not column.coded:
        return column
    return relevelled(column, tuple(dict.fromkeys((*feature.levels, *column.levels))))


def _stacked(name: str, above: Any, below: Any, titles: tuple[str, str]) -> Column:
    a, b = read_column(name, above), read_column(name, below)
    if "ordinal" in (a.kind, b.kind):
        order = _feature(max(a, b, key=lambda c: (c.kind == "ordinal", len(c.levels))))
        upper, lower = _conformed(a, above, order), _conformed(b, below, order)
        if upper and lower and {*upper.levels, *lower.levels} <= set(order.levels):
            return _concatenated(relevelled(upper, order.levels), relevelled(lower, order.levels))
        a, b = (_as_labels(c) if c.coded else c for c in (a, b))  # no order holds them all
    if a.kind != b.kind:
        if a.kind != "empty" and (fitted := _conformed(b, below, _feature(a))):
            b = fitted
        elif fitted := _conformed(a, above, _feature(b)):
            a = fitted
        else:
            raise _clash(a, titles[0], _feature(b), titles[1])
    if a.ordered or a.kind == "empty":
        return _concatenated(a, b)
    codes = np.concatenate([a.values, np.where(b.missing, -1, b.values + len(a.levels))])
    return labelled(name, [*a.levels, *b.levels], codes)


def _concatenated(a: Column, b: Column) -> Column:
    """Two columns of one kind, in the finer unit and with no large integer rounded."""
    values, unit = np.concatenate([a.values, b.values]), a.unit if a.unit == b.unit else "ns"
    if a.unit != b.unit or (a.values.dtype != b.values.dtype and np.abs(values).max() >= EXACT):
        ticks = ((c.values.tolist(), NANOSECONDS[c.unit] // NANOSECONDS[unit]) for c in (a, b))
        values = exact_array([x * tick for own, tick in ticks for x in own])
    return replace(a, values=values, missing=np.concatenate([a.missing, b.missing]), unit=unit)


def _clash(column: Column, here: str, feature: Feature, there: str) -> DataError:
    def holds(kind: Kind, levels: tuple[Level, ...]) -> str:
        odd = sorted(levels, key=lambda x: (str(x)[-1:].isdigit(), str(x)))[:1]
        return _HOLDS[kind] + (f" (such as {show(odd[0])})" if odd and kind == "category" else "")

    return DataError(
        f"column {show(column.name)} holds {holds(column.kind, column.levels)} in {here}, but "
        f"{holds(feature.kind, feature.levels)} in {there}; convert one, so that they agree"
    )


def _unseen(feature: Feature, unseen: tuple[Level, ...]) -> str:
    close = closest(str(unseen[0]), [str(x) for x in feature.levels[:1000]])
    hint = "" if close is None else f" (is {show(unseen[0])} meant to be {show(close)}?)"
    return (
        f"column {show(feature.name)} holds unseen values, {show(list(unseen))}, which were not in "
        f"the table that was learned from{hint}; they match none of the known values"
    )
