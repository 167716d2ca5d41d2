"""All the nodes at one depth, held in a few arrays, so that no loop in Python runs over them.

Features are ranks, sorted once. A tree sees only their order, so no unit can change it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fmodel._table import Column
from fmodel.core import Bools, Floats, Ints

A = TypeVar("A", bound=NDArray[Any])

MISSING = -1  # the rank of a missing value, on the line that has them first
PAIR_TESTS = 256  # the most rough tests that are paired; the time grows with its square
PAIR_CATEGORIES = 3  # so many of a feature's commonest categories serve as rough tests


class Runs:
    """The last axis of an array, divided into runs. None is empty."""

    def __init__(self, sizes: Ints) -> None:
        self.sizes = sizes
        self.stops: Ints = sizes.cumsum()
        self.starts: Ints = self.stops - sizes

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def owners(self) -> Ints:
        """The run that each position is in."""
        return np.arange(len(self)).repeat(self.sizes)

    @cached_property
    def offsets(self) -> Ints:
        """How far each position is from the start of its run."""
        return np.arange(self.stops[-1]) - self.spread(self.starts)

    @cached_property
    def counts(self) -> Floats:
        """1, 2, 3 and so on, along each run."""
        return np.arange(1.0, self.stops[-1] + 1) - self.spread(self.starts * 1.0)

    def spread(self, values: A) -> A:
        """One value for each run, repeated at each of its positions."""
        return values.repeat(self.sizes, axis=-1)  # type: ignore[return-value]

    def total(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(values, self.starts, axis=-1)

    def least(self, values: A) -> A:
        return np.minimum.reduceat(values, self.starts, axis=-1)  # type: ignore[return-value]

    def running(self, values: A) -> A:
        """Cumulative sums within each run. They are exact for integers, even if they wrap."""
        sums = values.cumsum(axis=-1)
        sums -= self.spread(sums.take(self.starts, axis=-1) - values.take(self.starts, axis=-1))
        return sums  # type: ignore[return-value]

    def accumulate(self, values: Floats) -> None:
        """Cumulative sums within each run, in place. No rounding passes from one to the next."""
        long = self.sizes > (short := min(len(self) // 32, 8))
        for offset in range(1, short):  # many short runs are quicker to sum side by side
            at = self.starts[~long & (self.sizes > offset)] + offset
            values[..., at] += values[..., at - 1]
        for start, stop in zip(self.starts[long].tolist(), self.stops[long].tolist(), strict=True):
            run = values[..., start:stop]
            np.add.accumulate(run, axis=-1, out=run)

    def first_least(self, costs: Floats, slack: Floats) -> Ints:
        """In each run, the first position whose cost is within its slack of the least."""
        near = (costs <= self.spread(self.least(costs) + slack)).nonzero()[0]
        return near.take(near.searchsorted(self.starts))


@dataclass(frozen=True, eq=False)
class Level:
    """The rows of the first node, then those of the second, and so on."""

    rows: Ints
    nodes: Runs
    weights: Floats | None
    orders: Ints
    """For each line (see ``Lines``), positions in ``rows`` that sort each node by that line."""

    @cached_property
    def n(self) -> Floats:
        """The total weight of each node."""
        return self.weights_of(slice(None), self.nodes)

    def weights_at(self, positions: Ints) -> Floats | None:
        return None if self.weights is None else self.weights.take(positions)

    def weights_of(self, members: Ints | slice, groups: Runs) -> Floats:
        """The total weight of each group of these positions."""
        if self.weights is None:
            return groups.sizes.astype(np.float64)
        return groups.total(self.weights[members])

    def weights_up_to(self, orders: Ints) -> Floats:
        """For each position of some lines, the weight of its node's rows up to and with it."""
        if self.weights is None:
            return self.nodes.counts
        return self.nodes.running(self.weights.take(orders))

    def weighted(self, holds: Bools) -> "Level":
        """The level in which only these rows count."""
        weights = 1.0 if self.weights is None else self.weights
        return replace(self, weights=np.where(holds, weights, 0.0))

    def only(self, chosen: Bools) -> "Level":
        return self._regrouped([self.nodes.spread(chosen)], self.nodes.sizes[chosen], True)

    def sampled(self, chosen: Bools, most: Ints | int, rng: np.random.Generator) -> "Level":
        """The chosen nodes, each with at most so many of its rows, which are evenly spaced."""
        sample = Runs(np.minimum(self.nodes.sizes, most)[chosen])
        strides, starts = self.nodes.sizes[chosen] / sample.sizes, self.nodes.starts[chosen]
        steps = (sample.offsets + rng.random() / 2) * sample.spread(strides)
        at = sample.spread(starts) + steps.astype(np.int64)
        return self._of(at, sample, self.orders[:0])

    def children(self, chosen: Bools, holds: Bools, *, ordered: bool = True) -> "Level":
        """The ``yes`` sides of the chosen nodes, and then their ``no`` sides."""
        kept, yes = self.nodes.spread(chosen), self.nodes.total(holds)[chosen]
        sizes = np.concatenate([yes, self.nodes.sizes[chosen] - yes])
        return self._regrouped([kept & holds, kept & ~holds], sizes, ordered)

    def _regrouped(self, parts: list[Bools], sizes: Ints, ordered: bool) -> "Level":
        """Filtering keeps each line in order, so features are sorted only once."""
        members = [part.nonzero()[0] for part in parts]
        old = np.concatenate(members)
        orders = np.empty((len(self.orders) if ordered else 0, len(old)), np.int64)
        new, first = np.full(len(self.rows), -1, np.int32), len(members[0])
        new[old] = np.arange(len(old))
        for some in slices(len(orders), len(self.rows)):
            moved, shape = new.take(self.orders[some]).ravel(), (some.stop - some.start, -1)
            orders[some, :first] = moved.compress(moved.view(np.uint32) < first).reshape(shape)
            orders[some, first:] = moved.compress(moved >= first).reshape(shape)
        return self._of(old, Runs(sizes), orders)

    def _of(self, positions: Ints, nodes: Runs, orders: Ints) -> "Level":
        return Level(self.rows.take(positions), nodes, self.weights_at(positions), orders)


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

    @cached_property
    def tied(self) -> Ints:
        """The lines on which some rows may share a rank."""
        return np.flatnonzero(self.ranks.max(axis=1) != self.ranks.shape[1] - 1)

    @cached_property
    def seconds(self) -> Ints:
        """The lines that have missing values last. Each follows its feature's first line."""
        return np.flatnonzero(self.columns[1:] == self.columns[:-1]) + 1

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


def presort(columns: Sequence[Column], weights: Floats | None) -> tuple[Lines, Level]:
    """The lines of a table, and the level of its root.

    Two categories can be parted in only one way, so they are swept as numbers are.
    """
    size = len(columns[0].values)
    of_sets = np.array([not c.ordered and len(np.unique(c.values)) > 2 for c in columns])
    own = [(j, *line) for j in of_sets.argsort(kind="stable") for line in _lines_of(columns[j])]
    features = np.array([j for j, _, _ in own], np.int64)
    ranks = np.array([ranks for _, ranks, _ in own], np.int32).reshape(-1, size)
    orders = np.array([order for _, _, order in own], np.int64).reshape(-1, size)
    weights = None if weights is None else on_grid(weights, float(weights.sum()))
    root = Level(np.arange(size), Runs(np.array([size])), weights, orders)
    return Lines(ranks, features, int(np.sum(~of_sets[features]))), root


def _lines_of(column: Column) -> Iterator[tuple[NDArray[np.int32], Ints]]:
    """The ranks of the rows, and their order."""
    absent, known = column.missing.nonzero()[0], column.values.argsort()
    known = known[~column.missing[known]] if len(absent) else known
    values, ranks = column.values.take(known), np.full(len(column.values), MISSING, np.int32)
    ranks[known[:1]], ranks[known[1:]] = 0, np.cumsum(values[1:] != values[:-1], dtype=np.int32)
    if np.ptp(ranks):
        yield ranks, np.concatenate([absent, known])
    if len(absent) and column.ordered and ranks.max() > 0:
        yield np.where(column.missing, len(ranks), ranks), np.concatenate([known, absent])


def slices(count: int, cells_each: int, cells: int = 1 << 15) -> list[slice]:
    """So many things, a few at a time, so that their arrays fit the processor's cache."""
    step = max(cells // max(cells_each, 1), 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def keep_freed_memory() -> None:
    """Once glibc has freed a large block, it keeps smaller ones for reuse.

    Otherwise each temporary array gets fresh pages, which adds half to the time of a small tree.
    """
    np.empty(1 << 24, np.uint8)


def on_grid(values: Floats, bound: float) -> Floats:
    """The values, rounded so that any sum of them that stays within the bound is exact."""
    shift = 4 * bound
    return (values + shift) - shift


def as_count(weight: float) -> int:
    """A total weight, as an ``int`` if it is whole. A count stands for it in signatures."""
    return int(weight) if weight % 1 == 0 else weight  # type: ignore[return-value]
