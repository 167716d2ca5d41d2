"""Features as ranks, sorted once. A tree sees only their order, so no unit can change it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmodel._table import Column
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs import Level, Runs, on_grid

MISSING = -1  # the rank of a missing value, on the line that has them first
PAIR_TESTS = 256  # the most rough tests that are paired; the time grows with its square
PAIR_CATEGORIES = 3  # so many of a feature's commonest categories serve as rough tests


@dataclass(frozen=True, eq=False)
class Lines:
    """A line is one order of the rows. Each feature that varies has one.

    A feature of numbers with missing values has two: with those first, and with those last.
    """

    ranks: NDArray[np.int32]
    """For each line and each row, the position of its value among the distinct values."""
    columns: Ints
    """The feature of each line."""
    swept: int
    """So many lines, the first, are cut at a threshold. The others hold categories."""
    tied: Ints
    """The lines on which some rows share a rank."""

    @cached_property
    def seconds(self) -> Ints:
        """The lines that have missing values last. Each follows its feature's first line."""
        return np.flatnonzero(self.columns[1:] == self.columns[:-1]) + 1

    @cached_property
    def by_column(self) -> Ints:
        return self.columns.argsort(kind="stable")

    @cached_property
    def pairs(self) -> Ints:
        """The pairs of rough tests that are on two features.

        Each line offers one test, and then each line of categories offers more.
        """
        more = [self.columns[self.swept :]] * (PAIR_CATEGORIES - 1)
        features = np.concatenate([self.columns, *more])[:PAIR_TESTS]
        return np.argwhere(np.triu(features[:, None] != features))

    def ranks_along(self, level: Level, lines: Ints, places: Ints | slice) -> NDArray[np.int32]:
        """The ranks at these places on these lines."""
        rows = level.rows.take(level.orders[lines][:, places])
        rows += self.ranks.shape[1] * lines[:, None]
        return self.ranks.take(rows)

    def ends(self, level: Level) -> Bools:
        """Whether each position on each line is the last of its rank in its node."""
        ends = np.ones(level.orders.shape, np.bool_)
        if len(self.tied):
            ranks = self.ranks_along(level, self.tied, slice(None))
            ends[self.tied, :-1] = ranks[:, 1:] != ranks[:, :-1]
            ends[:, level.nodes.stops - 1] = True
        return ends

    def spacings(self, level: Level, lines: Ints, stops: Ints) -> NDArray[np.int32]:
        """How many of the table's thresholds make each cut, given its line and its flat position.

        The cut between the missing values and all others counts once, on the first line.
        """
        size = self.ranks.shape[1]
        rows = level.rows.take(level.orders.take([stops, stops + 1]))
        below, above = self.ranks.take(rows + size * lines)
        return np.asarray(np.where(below == MISSING, 1, above - below) * (above < size))


class _Line(NamedTuple):
    of_sets: bool
    column: int
    ranks: NDArray[np.int32]
    order: Ints
    tied: bool


def presort(columns: Sequence[Column], size: int, weights: Floats | None) -> tuple[Lines, Level]:
    """The lines of a table, and the level of its root."""
    every = (line for pair in enumerate(columns) for line in _lines_of(*pair))
    own = sorted(every, key=lambda line: line.of_sets)
    lines = Lines(
        np.array([line.ranks for line in own], np.int32).reshape(-1, size),
        np.array([line.column for line in own], np.int64),
        sum(not line.of_sets for line in own),
        np.flatnonzero([line.tied for line in own]),
    )
    orders = np.array([line.order for line in own], np.int64).reshape(-1, size)
    weights = None if weights is None else on_grid(weights, float(weights.sum()))
    return lines, Level(np.arange(size), Runs(np.array([size])), weights, orders)


def _lines_of(number: int, column: Column) -> Iterator[_Line]:
    """Two categories can be parted in only one way, so they are swept as numbers are."""
    absent, known, size = column.missing.nonzero()[0], column.values.argsort(), len(column.values)
    known = known[~column.missing[known]] if len(absent) else known
    values, rises = column.values.take(known), np.zeros(len(known), np.int32)
    rises[1:] = values[1:] != values[:-1]
    ranks = np.full(size, MISSING, np.int32)
    ranks[known] = rises.cumsum(out=rises)
    distinct = (int(rises[-1]) + 1 if len(known) else 0) + bool(len(absent))
    if distinct > 1:
        of_sets = not column.ordered and distinct > 2
        yield _Line(of_sets, number, ranks, np.concatenate([absent, known]), distinct < size)
    if distinct > 2 and column.ordered and len(absent):
        last = np.where(column.missing, size, ranks)
        yield _Line(False, number, last, np.concatenate([known, absent]), distinct < size)
