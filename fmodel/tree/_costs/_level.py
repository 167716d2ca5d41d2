"""All the nodes at one depth, held in a few arrays, so that no loop in Python runs over them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Bools, Floats, Ints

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
        return replace(
            self, weights=np.where(holds, 1.0 if self.weights is None else self.weights, 0.0)
        )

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
