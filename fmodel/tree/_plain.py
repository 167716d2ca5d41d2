"""The plain tree learner, which every faster search is held to.

    profit(split) = cost(ss(rows)) - cost(ss(yes)) - cost(ss(no)) - price

Each node takes its most profitable split, be it a loss, and a branch stays if it and the branches
below it make a profit together. A cost is a function of a statistic, so any model will do.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fmodel._engine import EVIDENCE, Objective, are_alike, first_least, tolerance
from fmodel._table import Column
from fmodel.core import Bools, Floats, Ints, S, Theta, X, bayesian, labels_of
from fmodel.core._batches import Items, take

T = TypeVar("T", float, Floats)

BRANCH = math.log(2)
"""The nats to say that a node is a branch."""
RECENTRING = 6.0
"""The nats to centre a node's prior on its own rows, which is about the price of a split. Without
that way out, the prior from a parent that spans a huge step would swamp the node."""
CREDIT = 0.3
"""A node that its inherited prior suits badly has just been split off with good reason, and more
structure is likely. So the misfit pays up to this share of the price of its own split. With more,
noise beside a real step is split more often than under ``Bic()``."""


def plain_tree(
    columns: Sequence[Column], xs: Items[X], objective: Objective[X, Theta, S], min_size: int
) -> list[Ints]:
    """The rows of each leaf."""

    def ss(rows: Ints) -> S:
        return objective.model.ss(take(xs, rows))

    def parted(below: Objective[X, Theta, S], *sides: Ints) -> float:
        fits = min(map(len, sides)) >= min_size
        return sum(below.cost(ss(side)) for side in sides) if fits else math.inf

    def grow(
        rows: Ints, inherited: Objective[X, Theta, S], averages: bool
    ) -> tuple[float, list[Ints]]:
        """The profit of the tree for these rows, and its leaves."""
        if are_alike(objective.model, take(xs, rows)):
            return 0.0, [rows]
        node, _, below = node_costs(inherited, ss(rows), alike=False)
        splits = []
        features = list(ways_to_part(columns, rows))
        for column, ways in features:
            costs = np.array([parted(below, rows[way.yes], rows[~way.yes]) for way in ways])
            if costs.min() < math.inf:
                yes, nats, _ = ways[best := first_least(costs)]
                if column.ordered and averages:
                    nats = averaged_nats(costs, [way.spacing for way in ways])
                cut = BRANCH + math.log(len(features)) + nats
                price = objective.price(len(rows), float(stated(objective, cut, len(rows))))
                splits.append((costs[best] + node.due(price), rows[yes], rows[~yes]))
        if not splits:
            return 0.0, [rows]
        cost, *sides = splits[first_least(np.array([cost for cost, *_ in splits]))]
        if len(rows) == len(xs) and node.whole - cost > tolerance(node.whole):
            averages = may_average(objective)
        (first, some), (second, others) = (grow(side, below, averages) for side in sides)
        profit = node.whole - cost + first + second
        return (profit, some + others) if profit > tolerance(node.whole) else (0.0, [rows])

    return grow(np.arange(len(xs)), objective, False)[1]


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


def node_costs(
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


class Way(NamedTuple):
    """One way in which a feature can part a node's rows."""

    yes: Bools
    nats: float
    """What it takes to state it, given the feature."""
    spacing: int = 1
    """How many of the whole table's thresholds part the node in this way."""


def ways_to_part(columns: Sequence[Column], rows: Ints) -> Iterator[tuple[Column, list[Way]]]:
    """Each feature that varies among these rows, with each way in which it parts them."""
    for column in columns:
        if np.ptp(ranks := column.ranked()[1].astype(int)[rows]):
            yield column, list(_thresholds(ranks) if column.ordered else _sets(ranks))


def _thresholds(ranks: Ints) -> Iterator[Way]:
    """A missing value has the rank -1. It is tried below all the values, and then above them."""
    steps = list(pairwise(np.unique(ranks).tolist()))
    ways = [(ranks <= low, 1 if low < 0 else high - low) for low, high in steps]
    if ranks.min() < 0:
        ways += [((ranks <= low) & (ranks >= 0), high - low) for low, high in steps[1:]]
    return (Way(yes, math.log(len(ways)), spacing) for yes, spacing in ways)


def _sets(ranks: Ints) -> Iterator[Way]:
    """Every set of categories that lacks the last."""
    categories = np.unique(ranks)
    for i in range(1, 2 ** (len(categories) - 1)):
        chosen = [c for bit, c in enumerate(categories) if i >> bit & 1]
        yield Way(np.isin(ranks, chosen), set_nats(len(categories), len(chosen)))


def may_average(objective: Objective[X, Theta, S]) -> bool:
    """Whether thresholds cost their ``averaged_nats``, below a root whose split has paid in full.

    The root's full price keeps pure noise whole. Trees of numbers always pay in full, since they
    would gain little and have a third more leaves.
    """
    return objective.what == EVIDENCE and labels_of(objective.model) is not None


def averaged_nats(costs: Floats, spacings: Sequence[int]) -> float:
    """The nats by which the evidence, averaged over all thresholds, falls short of the best one's.

    A threshold is a parameter like any other. It costs little if many others do nearly as well.
    """
    return -math.log(np.average(np.exp(costs.min() - costs), weights=spacings))


@lru_cache(maxsize=4096)
def set_nats(count: int, chosen: int) -> float:
    """The nats to state how many categories the lesser side has, and then which they are."""
    sets = math.comb(count, chosen) // (2 if 2 * chosen == count else 1)
    return math.log(max(count // 2 * sets, 1))


def stated(objective: Objective[X, Theta, S], cut: T, n: T) -> T:
    """One bit a row states any split. Under ``Evidence()``, a tiny node may use that code."""
    least: T = np.minimum(cut, n * math.log(2))
    return least if objective.what == EVIDENCE else cut
