"""All that a tree asks of a model: what some rows cost, when they are parted in many ways.

``PlainCosts`` answers for any model, by moving items from one statistic to another.
``_compiled.CompiledCosts`` gives the same answers from a float form. Every choice is made outside
both, which is why they grow the same trees.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, Protocol

import numpy as np

from fmodel.core import Bools, DataError, Floats, Ints, S, Summary, X
from fmodel.core._batches import Items, each, take

ROUNDING = 1e-12
"""Costs that differ by less than this share of their size are equal."""


def checked(cost: float) -> float:
    if not math.isfinite(cost):
        raise DataError(
            f"the model gives some rows a cost of {cost} at their own mle, so splits cannot be "
            "compared; raise min_size, keep the estimate off the edge of its range (as a floor "
            "on a variance does), use xlogy for 0 * log(0), or rescale targets that overflow"
        )
    return cost


def first_least(costs: Floats) -> int:
    """The first position of the least cost, where rounding does not count as a difference."""
    least = checked(float(costs.min()))
    return int((costs <= least + ROUNDING * abs(least)).argmax())


class Costs(Protocol):
    """Costs in nats. They may leave out a sum over the rows, which no split changes."""

    def parted(self, orders: Ints, marks: Bools) -> tuple[Ints, Ints]:
        """Each line of rows, in its order: those that are marked, and the rest."""
        ...

    def alike(self, rows: Ints) -> bool:
        """True only if the rows' targets are all the same, so that no split can gain."""
        ...

    def whole(self, rows: Ints) -> float:
        """The cost of the rows as one leaf."""
        ...

    def least_cut(self, parts: Sequence[tuple[Ints, Ints]]) -> tuple[int, float]:
        """Each part is some rows and their rising stops. Cut j costs ``rows[:stops[j]]`` and
        the rest, summed over the parts. Gives the j that is ``first_least``, and its cost."""
        ...

    def subsets(self, rows: Ints, groups: Ints, count: int) -> Callable[[Bools], Floats]:
        """Each row is in one of ``count`` groups. The function takes masks over the groups, and
        gives for each the cost of the chosen groups plus that of the rest."""
        ...

    def crossings(self, rows: Ints, tests: Bools, pairs: Ints) -> Floats:
        """For each pair of masks over the rows, the cost of the four cells that they make."""
        ...


@dataclass(frozen=True)
class PlainCosts(Generic[X, S]):
    """The paper's way: ``add_ss`` and ``remove_ss`` carry items across a cut, and none is refit."""

    items: Items[X]
    summary: Summary[X, S]
    empty: S
    cost: Callable[[S], float]

    def _ss(self, rows: Ints) -> S:
        return self.summary.add_ss(self.empty, take(self.items, rows))

    def _move(self, xs: Items[X], source: S, target: S) -> tuple[S, S]:
        return self.summary.remove_ss(source, xs), self.summary.add_ss(target, xs)

    def parted(self, orders: Ints, marks: Bools) -> tuple[Ints, Ints]:
        marked = marks[orders]
        return orders[marked].reshape(len(orders), -1), orders[~marked].reshape(len(orders), -1)

    def alike(self, rows: Ints) -> bool:
        first, *others = each(take(self.items, rows))
        return isinstance(first, int | float | str) and all(
            type(x) is type(first) and x == first for x in others
        )

    def whole(self, rows: Ints) -> float:
        return self.cost(self._ss(rows)) if len(rows) else 0.0

    def least_cut(self, parts: Sequence[tuple[Ints, Ints]]) -> tuple[int, float]:
        costs = np.sum([self._sweep(rows, stops) for rows, stops in parts], axis=0)
        return (best := first_least(costs)), float(costs[best])

    def _sweep(self, rows: Ints, stops: Ints) -> list[float]:
        xs, left, right = take(self.items, rows), self.empty, self._ss(rows)
        costs = []
        for start, stop in pairwise([0, *stops.tolist()]):
            right, left = self._move(xs[start:stop], right, left)
            costs.append(self.cost(left) + self.cost(right))
        return costs

    def subsets(self, rows: Ints, groups: Ints, count: int) -> Callable[[Bools], Floats]:
        members = [take(self.items, rows[groups == group]) for group in range(count)]
        everything = self._ss(rows)

        def costs(masks: Bools) -> Floats:
            inside, outside = self.empty, everything
            found = []
            for before, mask in pairwise([np.zeros(count, np.bool_), *masks]):
                for group in np.flatnonzero(mask != before).tolist():
                    if mask[group]:
                        outside, inside = self._move(members[group], outside, inside)
                    else:
                        inside, outside = self._move(members[group], inside, outside)
                found.append(self.cost(inside) + self.cost(outside))
            return np.array(found)

        return costs

    def crossings(self, rows: Ints, tests: Bools, pairs: Ints) -> Floats:
        cells = (2 * tests[a] + tests[b] for a, b in pairs.tolist())
        return np.array([sum(self.whole(rows[cell == c]) for c in range(4)) for cell in cells])
