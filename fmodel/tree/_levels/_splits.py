"""The best split of every node of a level."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fmodel._engine import Objective, tolerance
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs import Costs, Level, Parting, Runs, Walk, Walker
from fmodel.tree._levels._lines import MISSING, Lines
from fmodel.tree._plain import BRANCH, set_nats, stated


class Splits(NamedTuple):
    """One entry for each node. A node that cannot be split has an infinite cost."""

    line: Ints
    cost: Floats
    """Of both sides, as leaves."""
    price: Floats
    choice: Floats
    """The nats that it takes to state the cut, given its feature."""
    typical: Floats
    """The cost of the median feature's best split."""
    holds: Bools
    """For each row of the level, whether it goes to the ``yes`` side."""

    def of(self, nodes: Ints | Bools, rows: Ints | Bools) -> "Splits":
        """The splits of some nodes, whose rows these are."""
        return Splits._make([*(field[nodes] for field in self[:-1]), self.holds[rows]])

    def but(self, nodes: Ints, rows: Ints, others: "Splits") -> "Splits":
        """The splits, with others for some nodes, whose rows these are."""
        merged = Splits._make(field.copy() for field in self)
        for field, own in zip(merged, others, strict=True):
            field[rows if own is others.holds else nodes] = own
        return merged


class _Offers(NamedTuple):
    """The best split of each node on each of some lines."""

    costs: Floats
    choices: Floats
    charged: Floats
    """The part of the ``choices`` that is paid."""
    along: Callable[[Ints], Bools]
    """Given a place on these lines for each position of the level: is it on the ``yes`` side?"""


def slack_of(costs: Floats) -> Floats:
    """The tolerance for ties. Costs below a nat, as of least squares in tiny units, get less."""
    return tolerance(costs) * np.minimum(abs(costs), 1.0)


@dataclass(frozen=True)
class Search:
    lines: Lines
    objective: Objective[Any, Any, Any]
    min_size: int
    averages: bool = False
    """Whether a threshold costs its ``averaged_nats``."""

    def best(self, costs: Costs, parting: Parting | None = None) -> Splits:
        """The splits of most profit, be it a loss. Among equals, the first feature's lowest cut."""
        level, lines, parting = costs.level, self.lines, parting or costs
        nodes, size, slack = level.nodes, len(level.rows), slack_of(costs.nodes.whole)
        ends = lines.ends(level)
        counts = nodes.total(ends) - 1
        offers = [self._thresholds(level, parting, ends, counts, slack)] if lines.swept else []
        if lines.swept < len(ends):
            offers.append(self._subsets(costs, parting, ends, slack))
        least = np.concatenate([offer.costs for offer in offers])
        choices = np.concatenate([offer.choices for offer in offers])
        charged = np.concatenate([offer.charged for offer in offers])

        varying = (counts > 0).sum(axis=0) - (counts[lines.seconds] > 0).sum(axis=0)
        nats = stated(self.objective, BRANCH + np.log(np.maximum(varying, 1)) + charged, level.n)
        prices = costs.nodes.due(self._prices(level.n, nats, least))
        totals = (least + (prices - prices.min(axis=0)))[lines.by_column]
        line = lines.by_column.take((totals <= totals.min(axis=0) + slack).argmax(axis=0))

        places, holds = nodes.spread(line * size) + np.arange(size), np.empty(size, np.bool_)
        along = offers[0].along(places)
        if len(offers) > 1:
            later = places - lines.swept * size
            along = np.where(later < 0, along, offers[1].along(later))
        holds[level.orders.take(places)] = along
        every = np.arange(len(nodes))
        median = np.sort(least, axis=0)[(least < np.inf).sum(axis=0) // 2, every]
        best = line * len(nodes) + every
        return Splits(line, least.take(best), prices.take(best), choices.take(best), median, holds)

    def _thresholds(
        self, level: Level, parting: Parting, ends: Bools, counts: Ints, slack: Floats
    ) -> _Offers:
        nodes, swept, seconds = level.nodes, self.lines.swept, self.lines.seconds
        stops = ends[:swept].copy()
        stops[:, nodes.stops - 1] = False
        cuts, ways = parting.cuts(level.orders[:swept], stops), np.maximum(counts[:swept], 1)
        if len(seconds):  # missing values can stand on either side of a threshold
            absent = self.lines.ranks_along(level, seconds - 1, nodes.starts) == MISSING
            ways[seconds - 1] = ways[seconds] = ways[seconds] + absent * (ways[seconds] - 1)

        def along(places: Ints) -> Bools:
            stop = nodes.first_least(cuts.take(places, mode="clip"), slack)
            return np.arange(len(places)) <= nodes.spread(stop)

        least, choices = nodes.least(cuts), np.log(ways)
        if self.averages:
            return _Offers(least, choices, self._averaged(level, stops, cuts, least), along)
        return _Offers(least, choices, choices, along)

    def _averaged(self, level: Level, stops: Bools, cuts: Floats, least: Floats) -> Floats:
        """``averaged_nats`` of each swept line in each node. A feature's two lines share it."""
        nodes, seconds, best = level.nodes, self.lines.seconds, least.copy()
        best[seconds - 1] = best[seconds] = np.minimum(best[seconds - 1], best[seconds])
        at = stops.ravel().nonzero()[0]
        lines = at // len(level.rows)
        offers = lines * len(nodes) + nodes.owners.take(at - lines * len(level.rows))
        spacings = self.lines.spacings(level, lines, at)
        terms = spacings, spacings * np.exp(best.take(offers) - cuts.take(at))
        sums = np.array([np.bincount(offers, own, best.size).reshape(best.shape) for own in terms])
        sums[:, seconds - 1] = sums[:, seconds] = sums[:, seconds - 1] + sums[:, seconds]
        return np.where(best < np.inf, np.log(sums[0] / sums[1]), 0.0)

    def _subsets(self, costs: Costs, parting: Parting, ends: Bools, slack: Floats) -> _Offers:
        level, count = costs.level, len(costs.level.nodes)
        members = level.orders[self.lines.swept :].ravel()
        groups, menus = categories(level, ends[self.lines.swept :])
        owners = np.arange(len(menus)) % count
        found, nats, inside = best_subsets(
            Menus(menus, owners, slack.take(owners)),
            ~costs.alike.take(owners),
            parting.walker(members, groups, menus.spread(owners)),
            level.weights_of(members, groups),
        )

        def along(places: Ints) -> Bools:
            return groups.spread(inside).take(places, mode="clip")

        nats = nats.reshape(-1, count)
        return _Offers(found.reshape(-1, count), nats, nats, along)

    def _prices(self, n: Floats, cuts: Floats, costs: Floats) -> Floats:
        """The criterion is asked once for each node, if its price is known to follow the cut."""
        objective, possible = self.objective, costs < np.inf
        if objective.charges_for_cut or objective.fixed_price:
            sizes = np.maximum(n, 1).tolist()
            known = {size: objective.price(as_count(size), 0.0) for size in set(sizes)}
            return np.add([known[size] for size in sizes], cuts * objective.charges_for_cut)
        prices, sizes = np.zeros(cuts.shape), np.broadcast_to(n, cuts.shape)[possible].tolist()
        prices[possible] = list(map(objective.price, map(as_count, sizes), cuts[possible].tolist()))
        return prices


def as_count(weight: float) -> int:
    """A total weight, as an ``int`` if it is whole. A count stands for it in signatures."""
    return int(weight) if weight % 1 == 0 else weight  # type: ignore[return-value]


ALL_SUBSETS = 8  # up to so many categories in a node, every set of them is tried: 127 sets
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
