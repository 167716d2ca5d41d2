"""The best split of every node of a level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from fmodel._engine import Objective, tolerance
from fmodel.core import Bools, Floats, Ints, S, Theta, X
from fmodel.tree._costs import Costs, Entries
from fmodel.tree._level import MISSING, Level, Lines, Runs, as_count
from fmodel.tree._plain import BRANCH, set_nats, stated

ALL_SUBSETS = 8  # up to so many categories in a node, every set of them is tried: 127 sets
_CELLS = 1 << 16  # of the statistics of the sets that are tried at a time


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
    averages: bool = False
    """Whether a threshold costs its ``averaged_nats``."""

    def best(self, costs: Costs, *parts: Costs) -> Splits:
        """The splits of most profit, be it a loss. Among equals, the first feature's lowest cut.

        With ``parts``, which share out the rows, each side is costed as one leaf in each part.
        """
        level, lines, parts = costs.level, self.lines, parts or (costs,)
        nodes, size, slack = level.nodes, len(level.rows), slack_of(costs.nodes.whole)
        ends = lines.ends(level)
        counts = nodes.total(ends) - 1
        offers = [self._thresholds(level, parts, ends, counts, slack)] if lines.swept else []
        if lines.swept < len(ends):
            offers.append(self._subsets(costs, parts, ends, slack))
        least = np.concatenate([offer.costs for offer in offers])
        choices = np.concatenate([offer.choices for offer in offers])
        charged = np.concatenate([offer.charged for offer in offers])

        varying = (counts > 0).sum(axis=0) - (counts[lines.seconds] > 0).sum(axis=0)
        nats = stated(costs.objective, BRANCH + np.log(np.maximum(varying, 1)) + charged, level.n)
        prices = costs.nodes.due(_prices(costs.objective, level.n, nats, least < np.inf))
        by_column = lines.columns.argsort(kind="stable")
        totals = (least + (prices - prices.min(axis=0)))[by_column]
        line = by_column.take((totals <= totals.min(axis=0) + slack).argmax(axis=0))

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
        self, level: Level, parts: Sequence[Costs], ends: Bools, counts: Ints, slack: Floats
    ) -> _Offers:
        nodes, swept, seconds = level.nodes, self.lines.swept, self.lines.seconds
        stops = ends[:swept].copy()
        stops[:, nodes.stops - 1] = False
        cuts = reduce(add, (part.cuts(level.orders[:swept], stops) for part in parts))
        ways = np.maximum(counts[:swept], 1)
        if len(seconds):  # missing values can stand on either side of a threshold
            absent = self.lines.ranks_along(level, seconds - 1, nodes.starts) == MISSING
            ways[seconds - 1] = ways[seconds] = ways[seconds] + absent * (ways[seconds] - 1)

        def along(places: Ints) -> Bools:
            stop = nodes.first_least(cuts.take(places, mode="clip"), slack)
            return np.arange(len(places)) <= nodes.spread(stop)

        least, choices = nodes.least(cuts), np.log(ways)
        charged = self._averaged(level, stops, cuts, least) if self.averages else choices
        return _Offers(least, choices, charged, along)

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

    def _subsets(self, costs: Costs, parts: Sequence[Costs], ends: Bools, slack: Floats) -> _Offers:
        """Menus of about the same length are searched together, the longest first."""
        level, orders = costs.level, costs.level.orders[self.lines.swept :]
        groups, menus = categories(level, ends[self.lines.swept :])
        members, parts = orders.ravel(), [part.for_sets for part in parts]
        entries = np.stack([part.grouped(members, groups) for part in parts], axis=1)
        weights = np.array([np.append(p.level.weights_of(members, groups), 0) for p in parts])
        nodes, counts = np.arange(len(menus)) % len(level.nodes), menus.sizes
        slack = slack.take(nodes)
        found, inside = np.full(len(menus), np.inf), np.zeros(len(groups) + 1, np.bool_)
        waiting = np.flatnonzero((counts > 1) & ~costs.alike[nodes])
        waiting = waiting[np.argsort(-counts[waiting])]
        while len(waiting):
            many = (longest := int(counts[waiting[0]])) > ALL_SUBSETS
            some = waiting[: _CELLS // (len(entries) * (4 * longest if many else 2**longest)) + 1]
            some, places = some[(counts[some] > ALL_SUBSETS) == many], np.arange(longest + 1)
            own = np.where(places < counts[some, None], menus.starts[some, None] + places, -1)
            batch = Menus(parts, entries[..., own], weights[:, own], nodes[some], slack[some])
            (found[some], inside[own]), waiting = batch.best(), waiting[len(some) :]
        chosen, holds = menus.total(inside[:-1]), groups.spread(inside[:-1]).reshape(orders.shape)
        nats = np.reshape(list(map(set_nats, counts.tolist(), chosen.tolist())), (len(orders), -1))
        found = found.reshape(nats.shape)
        found = costs.confirmed(found, orders, holds) if len(parts) == 1 else found
        return _Offers(found, nats, nats, lambda places: holds.take(places, mode="clip"))


def _prices(objective: Objective[X, Theta, S], n: Floats, cuts: Floats, possible: Bools) -> Floats:
    """The criterion is asked once for each size of node, if its price follows the cut."""
    if objective.charges_for_cut or objective.fixed_price:
        sizes = np.maximum(n, 1).tolist()
        known = {size: objective.price(as_count(size), 0.0) for size in set(sizes)}
        return np.add([known[size] for size in sizes], cuts * objective.charges_for_cut)
    prices, sizes = np.zeros(cuts.shape), np.broadcast_to(n, cuts.shape)[possible].tolist()
    prices[possible] = list(map(objective.price, map(as_count, sizes), cuts[possible].tolist()))
    return prices


def categories(level: Level, ends: Bools) -> tuple[Runs, Runs]:
    """On these lines, end to end: the rows of each category, and the categories of each node."""
    stops = ends.ravel().nonzero()[0] + 1
    sizes = stops.copy()
    sizes[1:] -= stops[:-1]
    return Runs(sizes), Runs(level.nodes.total(ends).ravel())


class Menus(NamedTuple):
    """A menu is the categories of one feature in one node. Each ends in one empty one or more."""

    parts: Sequence[Costs]
    entries: Entries
    """The statistics, by field, part, menu and category."""
    weights: Floats
    """By part, menu and category."""
    nodes: Ints
    slack: Floats

    def best(self) -> tuple[Floats, Bools]:
        """Each menu's least cost, and whether each category is in the set that has it."""
        if (size := self.weights.shape[2]) <= ALL_SUBSETS + 1:
            return self._of_all()
        before, onward = self._ends(self.entries)
        rests = self.parts[0].merged(before, _turned(onward, 1))
        cost, single = self._first_least(self._costs(self.entries, rests, self.weights, self._real))
        return self._climbed(np.arange(size) == single, cost)

    def only(self, some: Bools) -> "Menus":
        own = self.entries[:, :, some], self.weights[:, some], self.nodes[some], self.slack[some]
        return Menus(self.parts, *own)

    @property
    def _real(self) -> Bools:
        return np.asarray(self.weights.any(axis=0))

    def _costs(self, yes: Entries, no: Entries, weights: Floats, wanted: Bools) -> Floats:
        """For each menu and set, given the statistics of its sides and its own weight."""
        fits = self.parts[0].fits(weights, self.weights.sum(axis=2, keepdims=True)).all(axis=0)
        found, (menus, sets) = np.full(fits.shape, np.inf), (fits & wanted).nonzero()
        sides = np.concatenate([yes[..., menus, sets], no[..., menus, sets]], axis=-1)
        nodes = self.nodes.take(np.concatenate([menus, menus]))
        costs = reduce(add, (part.sides(sides[:, j], nodes) for j, part in enumerate(self.parts)))
        found[menus, sets] = costs[: len(menus)] + costs[len(menus) :]
        return found

    def _first_least(self, costs: Floats) -> tuple[Floats, Ints]:
        best = (costs <= (costs.min(axis=1) + self.slack)[:, None]).argmax(axis=1)
        return costs[np.arange(len(best)), best], best[:, None]

    def _of_all(self) -> tuple[Floats, Bools]:
        """The bits of a set's number say which categories it has. The last stays outside."""
        entries, size = self.entries.swapaxes(2, 3).copy(), self.weights.shape[2]
        sets = entries[:, :, -1:]  # NumPy is quicker with the menus along the last axis
        for j in range(size - 1):
            more = self.parts[0].merged(sets, entries[:, :, j, None])
            sets = np.concatenate([sets, more], axis=2)
        sets = sets.swapaxes(2, 3)
        numbers, counts = np.arange(2 ** (size - 2)), self._real.sum(axis=1)
        bits, wanted = numbers >> np.arange(size)[:, None] & 1, numbers < 2 ** (counts[:, None] - 1)
        costs = self._costs(sets, sets[..., ::-1], self.weights @ bits, wanted)
        least, best = self._first_least(costs)
        return least, best >> np.arange(size) & 1 == 1

    def _climbed(self, inside: Bools, cost: Floats) -> tuple[Floats, Bools]:
        """From this set, one that no move of one category improves.

        Categories are ranked by what a row of each gains from being inside rather than outside.
        The next set is the best prefix of that ranking, or the best single move.
        """
        moved, (menus, places) = self._moves(inside), np.indices(inside.shape)
        pull = (moved - np.where(cost < np.inf, cost, 0)[:, None]) / self.weights.sum(axis=0)
        pull = np.where(self._real, np.where(inside, -pull, pull), np.nan)
        ranking = pull.astype(np.float32).argsort(kind="stable")  # rounded, to keep ties tied
        weights, entries = self.weights[:, menus, ranking], self.entries[..., menus, ranking]
        prefixes = self._costs(*self._ends(entries), weights.cumsum(axis=2) - weights, self._real)
        (by_move, move), (by_prefix, length) = map(self._first_least, (moved, prefixes))
        anew = by_prefix < by_move - self.slack
        least = np.where(anew, by_prefix, by_move)
        if (better := least + self.slack < cost).any():
            found = np.where(anew[:, None], ranking.argsort() < length, inside ^ (places == move))
            cost[better], inside[better] = self.only(better)._climbed(found[better], least[better])
        return cost, inside

    def _moves(self, inside: Bools) -> Floats:
        """The cost of moving each category in or out of a set."""
        masks, merged = np.array([inside, ~inside])[:, None], self.parts[0].merged
        sides = np.where(masks, self.entries[:, None], self.entries[:, None, ..., -1:])
        before, onward = self._ends(sides)
        moved = merged(merged(before, _turned(onward, 1)), sides[:, ::-1])
        weights = (self.weights * inside).sum(axis=2)[..., None] + self.weights * (1 - 2 * inside)
        return self._costs(moved[:, 0], moved[:, 1], weights, self._real)

    def _ends(self, entries: Entries) -> tuple[Entries, Entries]:
        """For each category, the merge of those before it, and that of it and those after it."""
        both = np.stack([_turned(entries, -1), entries[..., ::-1]], axis=1)
        found = self.parts[0].scanned(both)
        return found[:, 0], found[:, 1, ..., ::-1]


def _turned(entries: Entries, steps: int) -> Entries:
    return np.concatenate([entries[..., steps:], entries[..., :steps]], axis=-1)
