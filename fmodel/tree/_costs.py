"""All that a tree asks of a model: what some rows cost, when they are parted in many ways.

``PlainCosts`` answers for any model, by moving items from one statistic to another.
``_compiled.CompiledCosts`` gives the same answers from a float image. Every choice is made outside
both, which is why they grow the same trees.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, Protocol

import numpy as np

from fmodel.core._batch import Items, each, take
from fmodel.core._types import Bools, Floats, Ints, S, Summary, X


class Costs(Protocol):
    """Costs in nats. They may leave out a sum over the rows, which no split changes."""

    def alike(self, rows: Ints) -> bool:
        """True only if the rows' targets are all the same, so that no split can gain."""
        ...

    def whole(self, rows: Ints) -> float:
        """The cost of the rows as one leaf."""
        ...

    def cuts(self, rows: Ints, stops: Ints) -> Floats:
        """For each of the rising stops, the cost of ``rows[:stop]`` plus that of the rest."""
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

    def alike(self, rows: Ints) -> bool:
        first, *others = each(take(self.items, rows))
        return isinstance(first, int | float | str) and all(
            type(x) is type(first) and x == first for x in others
        )

    def whole(self, rows: Ints) -> float:
        return self.cost(self._ss(rows)) if len(rows) else 0.0

    def cuts(self, rows: Ints, stops: Ints) -> Floats:
        xs, left, right = take(self.items, rows), self.empty, self._ss(rows)
        costs = []
        for start, stop in pairwise([0, *stops.tolist()]):
            right, left = self._move(xs[start:stop], right, left)
            costs.append(self.cost(left) + self.cost(right))
        return np.array(costs)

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
