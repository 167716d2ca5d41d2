"""The plain tree learner, which every faster search is held to.

    profit(split) = cost(ss(rows)) - cost(ss(yes)) - cost(ss(no)) - price

Each node takes its most profitable split, be it a loss, and a branch stays if it and the branches
below it make a profit together. A cost is a function of a statistic, so any model will do.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from fmodel._engine import EVIDENCE, Objective, first_least, tolerance
from fmodel._table import Column
from fmodel.core import Bools, Floats, Ints, S, Theta, X, bayesian
from fmodel.core._batches import Items, take
from fmodel.tree._constants import BRANCH, CREDIT, RECENTRING

T = TypeVar("T", float, Floats)


def plain_tree(
    columns: Sequence[Column], xs: Items[X], objective: Objective[X, Theta, S], min_size: int
) -> list[Ints]:
    """The rows of each leaf."""

    def ss(rows: Ints) -> S:
        return objective.model.ss(take(xs, rows))

    def grow(rows: Ints, inherited: Objective[X, Theta, S]) -> tuple[float, list[Ints]]:
        """The profit of the tree for these rows, and its leaves."""
        if all(ss(rows[i : i + 1]) == ss(rows[:1]) for i in range(len(rows))):
            return 0.0, [rows]
        node, _, below = judged(inherited, ss(rows), alike=False)
        splits = []
        for ways in ways_to_part([column.take(rows) for column in columns]):
            allowed = [way for way in ways if min_size <= way[0].sum() <= len(rows) - min_size]
            costs = [below.cost(ss(rows[y])) + below.cost(ss(rows[~y])) for y, _ in allowed]
            if allowed:
                yes, cut = allowed[best := first_least(np.array(costs))]
                price = objective.price(len(rows), float(stated(objective, cut, len(rows))))
                splits.append((costs[best] + node.due(price), rows[yes], rows[~yes]))
        if not splits:
            return 0.0, [rows]
        cost, *sides = splits[first_least(np.array([cost for cost, *_ in splits]))]
        (first, some), (second, others) = (grow(side, below) for side in sides)
        profit = node.whole - cost + first + second
        return (profit, some + others) if profit > tolerance(node.whole) else (0.0, [rows])

    return grow(np.arange(len(xs)), objective)[1]


@dataclass(frozen=True)
class NodeCosts(Generic[T]):
    """What a node costs. The three are the same except under ``Evidence()``."""

    side: T
    """Under the prior that it inherits, as one side of its parent's split."""
    leaf: T
    """Under its own prior, with the price of any recentring."""
    whole: T
    """Under the prior that its children inherit. Its split must beat this."""

    def due(self, price: T) -> T:
        """What the node's split must gain, after its ``CREDIT``."""
        credit: T = np.minimum(np.maximum(self.leaf - self.whole, 0.0), CREDIT * price)
        return price - credit


def judged(
    inherited: Objective[X, Theta, S], s: S, alike: bool
) -> tuple[NodeCosts[float], Objective[X, Theta, S], Objective[X, Theta, S]]:
    """A node's costs, the objective with its own prior, and the one that its children inherit.

    The children's prior is the node's, centred on its rows. The node keeps the prior that it
    inherited, unless it gains enough to pay for centring that on its rows first. Targets that are
    all ``alike`` never do so: they would make any other value seem impossible.
    """
    own, paid = inherited, 0.0
    side = leaf = inherited.cost(s)
    if inherited.what != EVIDENCE or alike:
        return NodeCosts(side, side, side), own, own
    while True:
        centred: Any = bayesian(own.model).centred_on(s)  # of the model's own class
        below = replace(own, model=centred)
        whole, paid = below.cost(s), paid + RECENTRING
        if not whole + paid < leaf:
            return NodeCosts(side, leaf, whole), own, below
        own, leaf = below, whole + paid


def ways_to_part(columns: Sequence[Column]) -> Iterator[list[tuple[Bools, float]]]:
    """For each feature that varies, each way to part the rows, with the nats that it takes."""
    varying = [(column, ranks) for column in columns if np.ptp(ranks := column.ranked()[1])]
    for column, ranks in varying:
        ways = _thresholds(ranks.astype(int)) if column.ordered else _sets(ranks.astype(int))
        yield [(yes, BRANCH + math.log(len(varying)) + nats) for yes, nats in ways]


def _thresholds(ranks: Ints) -> Iterator[tuple[Bools, float]]:
    """A missing value has the rank -1. It is tried below all the values, and then above them."""
    bounds = np.unique(ranks)[:-1]
    ways = [ranks <= bound for bound in bounds]
    ways += [(ranks <= bound) & (ranks >= 0) for bound in bounds[1:] if bounds[0] < 0]
    return ((yes, math.log(len(ways))) for yes in ways)


def _sets(ranks: Ints) -> Iterator[tuple[Bools, float]]:
    """Every set of categories, in the order of a Gray code."""
    categories = np.unique(ranks)
    for i in range(1, 2 ** (len(categories) - 1)):
        chosen = [c for bit, c in enumerate(categories) if (i ^ i >> 1) >> bit & 1]
        yield np.isin(ranks, chosen), set_nats(len(categories), len(chosen))


def set_nats(count: int, chosen: int) -> float:
    """The nats to state how many categories the lesser side has, and then which they are."""
    return math.log(count // 2 * math.comb(count, chosen) // (2 if 2 * chosen == count else 1))


def stated(objective: Objective[X, Theta, S], cut: T, n: T) -> T:
    """One bit a row states any split. Under ``Evidence()``, a tiny node may use that code."""
    least: T = np.minimum(cut, n * math.log(2))
    return least if objective.what == EVIDENCE else cut
