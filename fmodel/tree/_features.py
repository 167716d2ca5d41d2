"""Features as ranks, sorted once, and the tests that a search makes of them.

A tree sees only the order of a column's values, so no unit or offset can change it.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._table import Column, Condition, IsMissing, OneOf, Table, threshold_between
from fmodel.core import Bools, Ints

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
    every_stop: Ints | None
    """1, 2, 3 and so on, if there are neither ties nor gaps, so that any place can be cut."""

    def runs(self, rows: Ints) -> tuple[Ranks, Ints]:
        """Of rows in this feature's order: each distinct rank, and the edges of their runs."""
        ranks = self.ranks.take(rows)
        edge = np.ones(len(rows) + 1, np.bool_)
        np.not_equal(ranks[1:], ranks[:-1], out=edge[1:-1])
        edges = edge.nonzero()[0]
        return ranks.take(edges[:-1]), edges


def presort(table: Table) -> tuple[tuple[Feature, ...], Orders]:
    """The features of a table, and the orders of all its rows."""
    orders = np.empty((len(table.columns), len(table)), np.int64)
    features, every_stop = [], np.arange(1, len(table))
    for column, order in zip(table.columns, orders, strict=True):
        gaps, known = np.flatnonzero(column.missing), np.argsort(column.values)
        known = known[~column.missing[known]] if len(gaps) else known
        order[: len(gaps)], order[len(gaps) :] = gaps, known
        values = column.values.take(known)
        rises = values[1:] != values[:-1]
        ranks = np.full(len(table), GAP, np.int32)
        ranks[known] = np.append(False, rises).cumsum(dtype=np.int32) if column.ordered else values
        features.append(
            Feature(column, ranks, every_stop if rises.all() and not len(gaps) else None)
        )
    return tuple(features), orders


@dataclass(frozen=True)
class Below:
    """Holds up to the value in row ``low``. Row ``high`` has the node's next value."""

    feature: Feature
    low: int
    high: int
    gaps: bool

    def holds(self, rows: Ints) -> Bools:
        ranks = self.feature.ranks.take(rows)
        below: Bools = ranks <= self.feature.ranks[self.low]
        return below if self.gaps else below & (ranks != GAP)

    @staticmethod
    def at(feature: Feature, rows: Ints, stop: int, gaps: bool) -> "Below":
        """The test that parts ``rows[:stop]`` from the rest."""
        return Below(feature, int(rows[stop - 1]), int(rows[stop]), gaps)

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
            return IsMissing(column.name)
        return OneOf(column.name, levels, or_missing=GAP in self.ranks)


Test: TypeAlias = Below | Among
