"""The best set of categories, for each feature of categories in each node of a level."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from fmodel.core import Bools, Floats, Ints
from fmodel.tree._constants import ALL_SUBSETS
from fmodel.tree._costs import Level, Runs, Walk, Walker
from fmodel.tree._plain import set_nats

_STEPS = np.arange(1, 2 ** (ALL_SUBSETS - 1))
_GRAY = _STEPS ^ _STEPS >> 1
"""Each way to part some groups in two, as bits, in an order that moves one group at a time."""
_MOVED = np.log2(_STEPS & -_STEPS).astype(np.int64)
_SIGNS = 2 * (_GRAY >> _MOVED & 1) - 1


class Menus(NamedTuple):
    """A menu is the categories of one feature in one node. Each category is a group of rows."""

    groups: Runs
    nodes: Ints
    slack: Floats

    def only(self, chosen: Bools) -> tuple["Menus", Ints]:
        """The chosen menus, and the numbers of their groups."""
        menus = Menus(Runs(self.groups.sizes[chosen]), self.nodes[chosen], self.slack[chosen])
        return menus, self.groups.spread(chosen).nonzero()[0]


def categories(level: Level, ends: Bools) -> tuple[Runs, Runs]:
    """On these lines, end to end: the rows of each category, and the categories of each node."""
    stops = ends.ravel().nonzero()[0] + 1
    sizes = stops.copy()
    sizes[1:] -= stops[:-1]
    return Runs(sizes), Runs(level.nodes.total(ends).ravel())


def best_subsets(
    menus: Menus, wanted: Bools, walker: Walker, weights: Floats
) -> tuple[Floats, Floats, Bools]:
    """Each menu's least cost, the nats to state that set, and whether each group is in it."""
    counts = menus.groups.sizes
    costs, inside = np.full(len(counts), np.inf), np.zeros(len(weights), np.bool_)
    if (few := wanted & (counts > 1) & (counts <= ALL_SUBSETS)).any():
        some, groups = menus.only(few)
        costs[few], inside[groups] = _try_all(some, groups, walker)
    if (many := wanted & (counts > ALL_SUBSETS)).any():
        some, groups = menus.only(many)
        costs[many], inside[groups] = _climb(some, groups, walker, weights[groups])
    chosen = menus.groups.total(inside)
    nats = _few_nats()[np.minimum(counts, ALL_SUBSETS), np.minimum(chosen, ALL_SUBSETS)]
    if (many := many & (costs < np.inf)).any():
        nats[many] = list(map(set_nats, counts[many].tolist(), chosen[many].tolist()))
    return costs, nats, inside


@cache
def _few_nats() -> Floats:
    sizes = range(ALL_SUBSETS + 1)
    return np.array([[set_nats(k, j) if 0 < j < k else 0 for j in sizes] for k in sizes])


def _try_all(menus: Menus, groups: Ints, walker: Walker) -> tuple[Floats, Bools]:
    runs = Runs((1 << menus.groups.sizes - 1) - 1)
    steps = runs.offsets
    moved = runs.spread(groups.take(menus.groups.starts)) + _MOVED.take(steps)
    costs = walker(Walk(runs, menus.nodes, moved, _SIGNS.take(steps), np.arange(len(steps))))
    best = runs.first_least(costs, menus.slack)
    bits = menus.groups.spread(_GRAY.take(steps.take(best))) >> menus.groups.offsets
    return costs.take(best), bits & 1 == 1


def _climb(menus: Menus, groups: Ints, walker: Walker, weights: Floats) -> tuple[Floats, Bools]:
    """A set that no move of one group improves.

    Groups are ranked by what a row of each gains from being inside rather than outside. The next
    set is the best prefix of that ranking, or the best single move.
    """
    runs = menus.groups
    inside, cost = np.zeros(len(groups), np.bool_), np.full(len(runs), np.inf)
    flips, ones = _flips(menus, groups, walker), np.ones_like(groups)
    ranking = every = np.arange(len(groups))
    while True:
        moved = flips(inside)
        if inside.any():
            pull = (moved - runs.spread(np.where(cost < np.inf, cost, 0))) / weights
            pull = np.where(inside, -pull, pull).astype(np.float32)  # rounded, to keep ties tied
            ranking = np.lexsort([pull, runs.owners])
        ranked = walker(Walk(runs, menus.nodes, groups[ranking], ones, every))
        move, prefix = (runs.first_least(costs, menus.slack) for costs in (moved, ranked))
        by_prefix = ranked[prefix] < moved[move] - menus.slack
        least = np.where(by_prefix, ranked[prefix], moved[move])
        if not (better := least + menus.slack < cost).any():
            return cost, inside
        inside[move[better & ~by_prefix]] ^= True
        anew = runs.spread(better & by_prefix)
        inside[ranking[anew]] = (every <= runs.spread(prefix))[anew]
        cost = np.where(better, least, cost)


def _flips(menus: Menus, groups: Ints, walker: Walker) -> Callable[[Bools], Floats]:
    """The function from a set to the cost of moving each group in or out of it.

    Its walk gathers the set, and then moves each group across and back.
    """
    runs = menus.groups

    def costs(inside: Bools) -> Floats:
        members, sizes = inside.nonzero()[0], runs.total(inside)
        walks = Runs(sizes + 2 * runs.sizes)
        gathered = np.arange(len(members)) + 2 * runs.starts.take(runs.owners.take(members))
        across = 2 * np.arange(len(groups)) + runs.spread(sizes.cumsum())
        back, sign = across + 1, 1 - 2 * inside
        moved, signs = np.ones((2, walks.stops[-1]), np.int64)
        moved[gathered], moved[across], moved[back] = groups.take(members), groups, groups
        signs[across], signs[back] = sign, -sign
        return walker(Walk(walks, menus.nodes, moved, signs, across))

    return costs
