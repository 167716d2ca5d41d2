"""All the nodes at one depth, held in a few arrays, so that no loop in Python runs over them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import Block, FloatForm
from fmodel.core import Bools, DataError, Floats, Ints
from fmodel.tree._plain import NodeCosts

A = TypeVar("A", bound=NDArray[Any])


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
        return np.asarray(self.offsets + 1, dtype=np.float64)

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

    def accumulate(self, values: Floats, backward: bool) -> None:
        """Cumulative sums within each run, in place. No rounding passes from one to the next."""
        for start, stop in zip(self.starts.tolist(), self.stops.tolist(), strict=True):
            run = values[..., start:stop][..., :: -1 if backward else 1]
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

    def children(self, chosen: Bools, holds: Bools, *, ordered: bool = True) -> "Level":
        """The ``yes`` sides of the chosen nodes, and then their ``no`` sides."""
        kept, yes = self.nodes.spread(chosen), self.nodes.total(holds)[chosen]
        sizes = np.concatenate([yes, self.nodes.sizes[chosen] - yes])
        return self._regrouped([kept & holds, kept & ~holds], sizes, ordered)

    def _regrouped(self, parts: list[Bools], sizes: Ints, ordered: bool) -> "Level":
        """Filtering keeps each line in order, so features are sorted only once."""
        members = [part.nonzero()[0] for part in parts]
        old = np.concatenate(members)
        new, first = np.full(len(self.rows), -1, np.int32), len(members[0])
        new[old] = np.arange(len(old))
        orders = np.empty((len(self.orders) if ordered else 0, len(old)), np.int64)
        for some in slices(len(orders), len(self.rows)):
            moved, shape = new.take(self.orders[some]).ravel(), (some.stop - some.start, -1)
            orders[some, :first] = moved.compress(moved.view(np.uint32) < first).reshape(shape)
            orders[some, first:] = moved.compress(moved >= first).reshape(shape)
        weights = None if self.weights is None else self.weights.take(old)
        return Level(self.rows.take(old), Runs(sizes), weights, orders)


def slices(count: int, cells_each: int, cells: int = 1 << 15) -> list[slice]:
    """So many things, a few at a time, so that their arrays fit the processor's cache."""
    step = max(cells // max(cells_each, 1), 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def on_grid(values: Floats, bound: float) -> Floats:
    """The values, rounded so that any sum of them that stays within the bound is exact."""
    shift = 4 * bound
    return (values + shift) - shift


# The questions that a search asks. It makes every choice itself, so all paths grow one tree.
#
# Costs are in nats. A way to part a node costs infinity if a side is too small for a leaf.

Priors: TypeAlias = NDArray[Any]
"""A prior for each node, along the last axis."""


class Walk(NamedTuple):
    """Groups of rows move to and from the ``yes`` side of their node, which starts empty."""

    runs: Runs
    """The moves of each node."""
    nodes: Ints
    groups: Ints
    signs: Ints
    """1 for a move to the ``yes`` side, and -1 for a move back."""
    wanted: Ints
    """The moves after which a cost is wanted."""


Walker: TypeAlias = Callable[[Walk], Floats]


class Parting(Protocol):
    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        """For each position of each line, the cost of its node's rows up to it, plus the rest's.

        It is infinite except at the stops.
        """
        ...

    def walker(self, members: Ints, groups: Runs, nodes: Ints) -> Walker:
        """What walks cost, given the positions of each group's rows, and each group's node."""
        ...


def finite_cost(cost: float) -> float:
    if not math.isfinite(cost):
        raise DataError(
            f"the model gives some rows a cost of {cost} at their own mle, so splits cannot be "
            "compared; raise min_size, keep the estimate off the edge of its range (as a floor "
            "on a variance does), use xlogy for 0 * log(0), or rescale targets that overflow"
        )
    return cost


@dataclass(frozen=True, eq=False)
class Costs(Parting, ABC):
    """The costs of one level."""

    level: Level
    given: Priors
    """What each node inherited. If not ``inherited``, it is the prior for the node's sides."""
    min_size: int
    inherited: bool = field(default=True, kw_only=True)

    @property
    @abstractmethod
    def _node_costs(self) -> tuple[NodeCosts[Floats], Priors]:
        """``node_costs`` of every node: its costs, and the prior that its children inherit."""

    @property
    def nodes(self) -> NodeCosts[Floats]:
        """The costs of each node, less its share of ``left_out``."""
        return self._node_costs[0]

    @property
    def priors(self) -> Priors:
        """The priors under which the sides of each node are costed."""
        return self._node_costs[1] if self.inherited else self.given

    @property
    @abstractmethod
    def alike(self) -> Bools:
        """Whether the targets of each node are all the same, so that no split can gain."""

    @property
    @abstractmethod
    def most_gain(self) -> Floats:
        """A bound on what any tree below each node can gain."""

    @abstractmethod
    def left_out(self) -> float:
        """The sum, over the level's rows, that the costs leave out. No split changes it."""

    def at(self, level: Level, priors: Priors, *, inherited: bool = True) -> Self:
        """The costs of another level."""
        return replace(self, level=level, given=priors, inherited=inherited)

    def tested(self, tests: Bools) -> Floats:
        """For each test and each node, the cost of the rows that pass it plus that of the rest."""
        nodes = self.level.nodes
        stops = nodes.offsets + 1 == nodes.spread(nodes.total(tests) % nodes.sizes)
        return nodes.least(self.cuts((2 * nodes.owners + ~tests).argsort(kind="stable"), stops))

    @abstractmethod
    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        """For these nodes and pairs of tests, how much more likelihood both gain than each alone.

        ``tests`` has a column for each row of the level. Each of the four cells needs ``least``.
        """


@dataclass(frozen=True)
class Given:
    """Each side is costed as the two leaves that another test makes of it."""

    yes: Parting
    no: Parting

    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        return self.yes.cuts(orders, stops) + self.no.cuts(orders, stops)

    def walker(self, members: Ints, groups: Runs, nodes: Ints) -> Walker:
        yes, no = (part.walker(members, groups, nodes) for part in (self.yes, self.no))
        return lambda walk: yes(walk) + no(walk)


TINY = 1e-280
"""Stands for a count of 0, where that would divide or go under a logarithm."""


@dataclass(frozen=True, eq=False)
class LevelBlock(ABC):
    """One block of a float form, over the rows of one level."""

    form: FloatForm[Any, Any]
    """A form of this block alone."""
    what: int
    level: Level

    @property
    def block(self) -> Block:
        return self.form.blocks[0]

    @cached_property
    def _read(self) -> tuple[Floats, Floats | None]:
        """A row for each column of the items, with 0 where they are skipped; and their weights."""
        columns, weights = self.block.items.take(self.level.rows, axis=0).T, self.level.weights
        if (skipped := np.isnan(columns[0])).any():
            weights = ~skipped * (1.0 if weights is None else weights)
            columns = np.where(skipped, 0.0, columns)
        return np.ascontiguousarray(columns), weights

    def alike(self) -> Bools:
        """Whether all the items of each node are the same."""
        nodes, items = self.level.nodes, self.block.items.take(self.level.rows, axis=0).T
        first = nodes.spread(items.take(nodes.starts, axis=1))
        same = (items == first).all(axis=0) | np.isnan(items[0]) & np.isnan(first[0])
        return nodes.least(np.asarray(same))

    @property
    @abstractmethod
    def states(self) -> Floats:
        """The state of each node."""

    @abstractmethod
    def costs(self, states: Floats, what: int, priors: Floats | None) -> Floats: ...

    @abstractmethod
    def add_cuts(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        """Add the block's share of ``Parting.cuts`` to ``out``."""

    @abstractmethod
    def sums(self, members: Ints, groups: Runs) -> NDArray[Any]:
        """A column for each group of rows. Columns of one node can be added without rounding."""

    @abstractmethod
    def passing(self, tests: Bools) -> NDArray[Any]:
        """The ``sums`` of the rows of each node that pass the first test, then the second..."""

    @property
    @abstractmethod
    def compiled_terms(self) -> tuple[Floats, Floats]:
        """Each row's terms and each node's origins, as ``add_tested`` takes them."""

    @abstractmethod
    def parted(self, yes: NDArray[Any], nodes: Ints, priors: Floats) -> Floats:
        """The cost of both sides of these nodes, given the ``sums`` of one side."""

    @abstractmethod
    def terms(self, rows: slice) -> Floats:
        """A column for each of these rows, which ``states_of`` can take any sum of."""

    @abstractmethod
    def states_of(self, sums: Floats, nodes: Ints) -> Floats:
        """The states that sums of the ``terms`` of these nodes stand for."""
