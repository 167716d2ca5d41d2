"""Features as ranks, sorted once, and the tests that a search makes of them.

A tree sees only the order of a column's values, so no unit or offset can change it.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel.core._table import Table
from fmodel.core._table_columns import Column
from fmodel.core._table_conditions import Condition, Missing, OneOf, threshold_between
from fmodel.core._types import Bools, Ints

Ranks: TypeAlias = NDArray[np.int32]
GAP = -1
"""The rank of an empty cell."""

Orders: TypeAlias = Ints
"""The rows of a node, once for each feature, in the order of that feature's ranks."""


@dataclass(frozen=True, eq=False)
class Feature:
    column: Column
    ranks: Ranks
    """For each row, the position of its value among the distinct values, or of its category."""
    distinct: bool
    """Whether there are neither ties nor gaps."""


def presort(table: Table) -> tuple[tuple[Feature, ...], Orders]:
    """The features of a table, and the orders of all its rows."""
    orders = np.empty((len(table.columns), len(table)), np.int64)
    features = []
    for column, order in zip(table.columns, orders, strict=True):
        gaps, known = np.flatnonzero(column.missing), np.flatnonzero(~column.missing)
        order[: len(gaps)] = gaps
        order[len(gaps) :] = known = known[np.argsort(column.values[known])]
        values = column.values[known]
        rises = values[1:] != values[:-1]
        ranks = np.full(len(table), GAP, np.int32)
        ranks[known] = np.cumsum(np.append(False, rises)) if column.ordered else values
        features.append(Feature(column, ranks, not len(gaps) and bool(rises.all())))
    return tuple(features), orders


def keeping(orders: Orders, kept: Bools) -> Orders:
    """The orders of the rows that are marked in each. They stay sorted."""
    return orders.compress(kept.ravel()).reshape(len(orders), -1)


@dataclass(frozen=True)
class Below:
    """Holds up to the value in row ``low``. Row ``high`` has the node's next value."""

    feature: Feature
    low: int
    high: int
    gaps: bool

    def holds(self, rows: Ints) -> Bools:
        ranks = self.feature.ranks[rows]
        below: Bools = ranks <= self.feature.ranks[self.low]
        return below if self.gaps else below & (ranks != GAP)

    def condition(self) -> Condition:
        column = self.feature.column
        low, high = column.values[self.low], column.values[self.high]
        return threshold_between(column, low, high, above=False, or_missing=self.gaps)


@dataclass(frozen=True)
class Among:
    """Holds for these ranks: some categories, or the gap, or both."""

    feature: Feature
    ranks: tuple[int, ...]

    def holds(self, rows: Ints) -> Bools:
        ranks = self.feature.ranks[rows]
        return np.isin(ranks, self.ranks) if len(self.ranks) > 1 else np.equal(ranks, self.ranks[0])

    def condition(self) -> Condition:
        column = self.feature.column
        levels = tuple(column.levels[rank] for rank in self.ranks if rank != GAP)
        if not levels:
            return Missing(column.name)
        return OneOf(column.name, levels, or_missing=GAP in self.ranks)


Test: TypeAlias = Below | Among
