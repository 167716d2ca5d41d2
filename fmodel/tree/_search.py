"""The choice of a node's split, among all features and with a look at pairs of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fmodel._engine import Objective
from fmodel.core import Ints
from fmodel.tree._costs import ROUNDING, checked, first_least
from fmodel.tree._features import Feature, Orders, Test
from fmodel.tree._pairs import interacting
from fmodel.tree._splits import Cut, Splitter

_SHAPE = math.log(2)  # the nats to say that a node is a branch
_DOUBTED = 4  # levels


class Split(NamedTuple):
    test: Test
    gain: float
    """The fall in cost."""
    price: float
    """What the criterion charges."""
    choice: float
    """The nats that it takes to state the cut, given its feature."""

    @property
    def profit(self) -> float:
        return self.gain - self.price


@dataclass(frozen=True)
class Search:
    features: tuple[Feature, ...]
    splitter: Splitter
    objective: Objective[Any, Any, Any]

    def greedy(self, orders: Orders) -> Split | None:
        """The split of most profit, be it a loss. Among equals, the first feature's lowest cut."""
        if orders.shape[1] < 2 * self.splitter.min_size or self.splitter.costs.alike(orders[0]):
            return None
        pairs = zip(self.features, orders, strict=True)
        return self._best(orders, [cut for pair in pairs for cut in self.splitter.cuts(*pair)])

    def farsighted(self, orders: Orders, depth: int) -> Split | None:
        """The greedy split, unless two features do better together over two levels, as in XOR.

        A split that pays is doubted only near the root, and never under a plain ``Penalty``.
        """
        split = self.greedy(orders)
        trusting = depth >= _DOUBTED or self.objective.fixed_price
        if split is None or (trusting and split.profit > 0):
            return split
        pair = interacting(
            self.features, orders, self.splitter, self.objective.model.dof, split.gain, split.price
        )
        if pair is None or not (rivals := list(self._settled(orders, *pair))):
            return split
        splits = [split, *rivals]
        whole = self.splitter.costs.whole(orders[0])
        return splits[first_least(np.array([whole - self._outlook(orders, s) for s in splits]))]

    def sides(self, orders: Orders, test: Test) -> tuple[Orders, Orders]:
        """The rows for which the test holds, and the rest."""
        marks = np.empty(len(test.feature.ranks), np.bool_)
        marks[orders[0]] = test.holds(orders[0])
        return self.splitter.costs.parted(orders, marks)

    def _best(self, orders: Orders, cuts: list[Cut]) -> Split | None:
        if not cuts:
            return None
        ends = zip(self.features, orders[:, 0].tolist(), orders[:, -1].tolist(), strict=True)
        naming = _SHAPE + math.log(sum(f.ranks[first] != f.ranks[last] for f, first, last in ends))
        n = orders.shape[1]
        prices = [self.objective.price(n, naming + cut.choice) for cut in cuts]
        best = first_least(np.array([cut.cost for cut in cuts]) + np.subtract(prices, min(prices)))
        whole = checked(self.splitter.costs.whole(orders[0]))
        test, cost, choice = cuts[best]
        gain = whole - cost if abs(whole - cost) > ROUNDING * abs(whole) else 0.0
        return Split(test, gain, prices[best], choice)

    def _settled(self, orders: Orders, a: Test, b: Test) -> Iterator[Split]:
        """Move each of two rough tests to where it does best given the other."""
        found: list[Cut] = []
        for _ in range(4):
            rows: Ints = orders[self.features.index(a.feature)]
            if not (cuts := self.splitter.cuts(a.feature, rows, given=b)):
                break
            found.append(cuts[first_least(np.array([cut.cost for cut in cuts]))])
            a, b = b, found[-1].test
        for test, _, choice in found[-2:]:
            holds = test.holds(orders[0])
            cost = sum(self.splitter.costs.whole(orders[0][side]) for side in (holds, ~holds))
            if split := self._best(orders, [Cut(test, cost, choice)]):
                yield split

    def _outlook(self, orders: Orders, split: Split) -> float:
        """The profit of a split together with the best split of each side."""
        nexts = map(self.greedy, self.sides(orders, split.test))
        return split.profit + sum(max(after.profit, 0) for after in nexts if after)
