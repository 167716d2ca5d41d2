"""The best split of every node of a level."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fmodel._engine import Objective, tolerance
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._constants import BRANCH
from fmodel.tree._costs import Costs, Level, Parting
from fmodel.tree._levels._lines import MISSING, Lines
from fmodel.tree._levels._subsets import Menus, best_subsets, categories
from fmodel.tree._plain import stated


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
