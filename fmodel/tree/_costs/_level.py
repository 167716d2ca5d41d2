"""All the nodes at one depth, held in a few arrays, so that no loop in Python runs over them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import Objective
from fmodel.core import Bools, DataError, Floats, Ints
from fmodel.core._batches import Items, take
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
        weights = None if self.weights is None else self.weights.take(at)
        return Level(self.rows.take(at), sample, weights, self.orders[:0])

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
        if len(orders):
            new, first = np.full(len(self.rows), -1, np.int32), len(members[0])
            new[old] = np.arange(len(old))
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


def keep_freed_memory() -> None:
    """Once glibc has freed a large block, it keeps smaller ones for reuse.

    Otherwise each temporary array gets fresh pages, which adds half to the time of a small tree.
    """
    np.empty(1 << 24, np.uint8)


def on_grid(values: Floats, bound: float) -> Floats:
    """The values, rounded so that any sum of them that stays within the bound is exact."""
    shift = 4 * bound
    return (values + shift) - shift


Priors: TypeAlias = NDArray[Any]
"""A prior for each node, along the last axis."""
Entries: TypeAlias = NDArray[Any]
"""Statistics, as a stack holds them: the first axis is the field."""


def finite_cost(cost: float) -> float:
    if not math.isfinite(cost):
        raise DataError(
            f"the model gives some rows a cost of {cost} at their own mle, so splits cannot be "
            "compared; raise min_size, keep the estimate off the edge of its range (as a floor "
            "on a variance does), use xlogy for 0 * log(0), or rescale targets that overflow"
        )
    return cost


@dataclass(frozen=True, eq=False)
class Costs(ABC):
    """What a search asks about one level. It makes every choice itself, so all paths grow one tree.

    Costs are in nats, and leave out a sum over the rows that no split changes.
    """

    level: Level
    given: Priors
    """What each node inherited. If not ``inherited``, it is the prior for the node's sides."""
    min_size: int
    objective: Objective[Any, Any, Any]
    items: Items[Any]
    inherited: bool = field(default=True, kw_only=True)

    def at(self, level: Level, priors: Priors, *, inherited: bool = True) -> Self:
        """The costs of another level."""
        return replace(self, level=level, given=priors, inherited=inherited)

    @property
    @abstractmethod
    def _node_costs(self) -> tuple[NodeCosts[Floats], Priors]:
        """``node_costs`` of every node: its costs, and the prior that its children inherit."""

    @property
    def nodes(self) -> NodeCosts[Floats]:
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
    def most_gain(self) -> Floats:
        """A bound on what any tree below each node can gain."""
        return np.where(self.alike, 0.0, np.inf)

    def left_out(self) -> float:
        """What the costs leave out, over all the rows."""
        return 0.0

    def fits(self, yes: Floats, n: Floats) -> Bools:
        """Whether both sides can be leaves, if this much of the weight goes to one."""
        return (yes >= self.min_size) & (yes <= n - self.min_size)

    @abstractmethod
    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        """For each position of each line, the cost of its node's rows up to it, plus the rest's.

        It is infinite except at those stops where both sides are large enough.
        """

    @property
    def for_sets(self) -> "Costs":
        """The costs by which sets of categories are chosen, with the next four methods."""
        return self

    @abstractmethod
    def grouped(self, members: Ints, groups: Runs) -> Entries:
        """The statistic of each group of these positions, and then an empty one."""

    @abstractmethod
    def merged(self, a: Entries, b: Entries) -> Entries: ...

    @abstractmethod
    def scanned(self, entries: Entries) -> Entries:
        """Along the last axis, the merge of all the statistics up to each."""

    @abstractmethod
    def sides(self, entries: Entries, nodes: Ints) -> Floats:
        """The cost of each statistic, as a side of its node."""

    def confirmed(self, costs: Floats, orders: Ints, inside: Bools) -> Floats:
        """The real costs of the sets of categories that were chosen, on each line in each node."""
        return costs

    @abstractmethod
    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        """For these nodes and pairs of tests, how much more likelihood both gain than each alone.

        ``tests`` has a column for each row of the level. Each of the four cells needs ``least``.
        """

    def _weighted_items(self, positions: Ints) -> tuple[Items[Any], Floats | None]:
        rows, weights = self.level.rows[positions], self.level.weights
        return take(self.items, rows), None if weights is None else weights[positions]
