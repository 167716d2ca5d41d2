"""Costs from the exact statistic, for any model.

This is the paper's way: ``add_ss`` and ``remove_ss`` carry items across a cut, and no side is ever
fitted from its items.
"""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any

import numpy as np

from fmodel._engine import COST, EVIDENCE, Fit, confirmed, score_form, scores_at
from fmodel.core import Bools, CapabilityError, Family, Floats, Ints, Mergeable, S, Summary, X
from fmodel.core._batches import Items, object_column, take
from fmodel.tree._costs._floats import FloatCosts
from fmodel.tree._costs._level import Costs, Entries, Priors, Runs, finite_cost
from fmodel.tree._plain import NodeCosts, node_costs

_MOST_REPEATS = 10**7  # items, for a model that cannot weigh them


def statistic(model: Summary[X, S], xs: Items[X], weights: Floats | None) -> S:
    """The statistic of weighted items. Any model can take whole weights, as repeats."""
    if weights is None:
        return model.ss(xs)
    if isinstance(model, Family):
        s: S = model.weighted_ss(xs, weights)
        return s
    if (weights % 1).any() or weights.sum() > _MOST_REPEATS:
        raise CapabilityError(
            f"{type(model).__name__} is no Family, with weighted_ss, so its weights must be "
            f"whole numbers that sum to {_MOST_REPEATS:,} or less"
        )
    return model.ss(take(xs, np.arange(len(xs)).repeat(weights.astype(np.int64))))


@dataclass(frozen=True, eq=False)
class ExactCosts(Costs):
    """Here a prior is the objective of a model that holds it."""

    @cached_property
    def _members(self) -> list[Ints]:
        return np.split(np.arange(len(self.level.rows)), self.level.nodes.starts[1:])

    @cached_property
    def _node_costs(self) -> tuple[NodeCosts[Floats], Priors]:
        found = list(map(node_costs, self.given, map(self._ss, self._members), self.alike))
        costs = np.array([list(map(finite_cost, astuple(own))) for own, _, _ in found])
        return NodeCosts(*costs.T), np.array([below for _, _, below in found])

    @cached_property
    def alike(self) -> Bools:
        return np.array(list(map(self._alike, self._members)))

    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        level, found = self.level, np.full(orders.shape, np.inf)
        stops = stops & self.fits(level.weights_up_to(orders), level.nodes.spread(level.n))
        for node, line in product(np.flatnonzero(~self.alike), range(len(orders))):
            own, cost = self._members[node], self.priors[node].cost
            if len(ends := np.flatnonzero(stops[line, own])):
                sides = self._swept(np.split(orders[line, own], ends + 1))
                found[line, own[ends]] = [finite_cost(cost(yes) + cost(no)) for yes, no in sides]
        return found

    def _swept(self, groups: list[Ints]) -> Iterator[tuple[Any, Any]]:
        """The statistics of the two sides of each cut between these groups."""
        model, weights = self.objective.model, self.level.weights
        if weights is not None and isinstance(model, Family):  # weighted items cannot be removed
            own = list(map(self._ss, groups))
            tails = list(accumulate(own[:0:-1], model.merge_ss))
            yield from zip(accumulate(own[:-1], model.merge_ss), reversed(tails), strict=True)
            return
        yes, no = model.ss([]), self._ss(np.concatenate(groups))
        for xs in map(self._repeated, groups[:-1]):
            yield (yes := model.add_ss(yes, xs)), (no := model.remove_ss(no, xs))

    def grouped(self, members: Ints, groups: Runs) -> Entries:
        """Each statistic comes with its positions, which serve a model that cannot merge."""
        return object_column([(self._ss(p), [p]) for p in np.split(members, groups.stops)])[None]

    def merged(self, a: Entries, b: Entries) -> Entries:
        return np.asarray(np.frompyfunc(self._merge, 2, 1)(a, b))

    def scanned(self, entries: Entries) -> Entries:
        return np.asarray(np.frompyfunc(self._merge, 2, 1).accumulate(entries, axis=-1))

    def _merge(self, a: tuple[Any, list[Ints]], b: tuple[Any, list[Ints]]) -> object:
        if isinstance(model := self.objective.model, Mergeable):
            return model.merge_ss(a[0], b[0]), []
        return model.add_ss(a[0], self._repeated(np.concatenate(b[1]))), a[1] + b[1]

    def sides(self, entries: Entries, nodes: Ints) -> Floats:
        pairs = zip(self.priors[nodes], entries[0], strict=True)
        return np.array([finite_cost(prior.cost(s)) for prior, (s, _) in pairs])

    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        fit = replace(self.objective, what=COST).cost
        found = np.full((len(nodes), len(pairs)), -np.inf)
        for node, row in zip(nodes.tolist(), found, strict=True):
            own, alone = self._members[node], dict[int, float]()
            whole, holds = fit(self._ss(own)), tests[:, own]
            for p, (a, b) in enumerate(pairs.tolist()):
                cells = [own[2 * holds[a] + holds[b] == cell] for cell in range(4)]
                if min(map(self._weight, cells)) >= least:
                    for test in {a, b} - alone.keys():
                        alone[test] = sum(fit(self._ss(own[holds[test] == v])) for v in (0, 1))
                    row[p] = alone[a] + alone[b] - whole - sum(fit(self._ss(c)) for c in cells)
        return found

    def _ss(self, positions: Ints) -> Any:
        return statistic(self.objective.model, *self._weighted_items(positions))

    def _repeated(self, positions: Ints) -> Items[Any]:
        if self.level.weights is not None:
            positions = positions.repeat(self.level.weights[positions].astype(np.int64))
        return take(self.items, self.level.rows[positions])

    def _weight(self, positions: Ints) -> float:
        weights = self.level.weights
        return len(positions) if weights is None else float(weights[positions].sum())

    def _alike(self, positions: Ints) -> bool:
        xs, ss = take(self.items, self.level.rows[positions]), self.objective.model.ss
        first = ss(xs[:1])
        try:
            return all(np.all(ss(xs[i : i + 1]) == first) for i in range(1, len(xs)))
        except ValueError:  # a user's statistic that holds arrays has no plain equality
            return False


@dataclass(frozen=True, eq=False)
class ScoredCosts(ExactCosts):
    """A node's own cost is always real, so pruning never rests on a guess."""

    @cached_property
    def _fits(self) -> list[Fit[Any, Any, Any]]:
        return list(map(Fit, self.given, map(self._ss, self._members)))

    @cached_property
    def _node_costs(self) -> tuple[NodeCosts[Floats], Priors]:
        """The fits of a node, and of its sides, start from its own theta."""
        near = np.array([fit.near for fit in self._fits])
        return ExactCosts(self.level, near, self.min_size, self.objective, self.items)._node_costs

    @cached_property
    def _scores(self) -> Floats:
        """A row for each row of the level, at the theta of its node."""
        found = np.zeros((len(self.level.rows), self.objective.model.dof))
        for node in np.flatnonzero(~self.alike & (self.level.n >= 2 * self.min_size)).tolist():
            xs, weights = self._weighted_items(self._members[node])
            if local := scores_at(self.objective.model, self._fits[node].theta, xs, weights):
                scores = local.of(xs)[:, -found.shape[1] :]
                found[self._members[node], : scores.shape[1]] = scores
        return np.nan_to_num(found, posinf=0.0, neginf=0.0)

    @property
    def informative(self) -> bool:
        """Whether the scores tell any rows apart."""
        return bool(self._scores.any())

    @cached_property
    def _guesses(self) -> FloatCosts:
        what = EVIDENCE if self.objective.what == EVIDENCE else COST
        form, objective = score_form(self._scores), replace(self.objective, what=what)
        level = replace(self.level, rows=np.arange(len(self._scores)))
        priors = np.zeros((form.width, len(self.given)))
        return FloatCosts(level, priors, self.min_size, objective, [], form, None, inherited=False)

    @cached_property
    def _offsets(self) -> Floats:
        """What turns the cost of some scores into a guess at the real cost, in each node."""
        return self.nodes.whole - self._guesses.nodes.side

    def _may_pay(self, node: int, guess: float) -> bool:
        """A split that is far from paying serves only to look ahead, and is not worth a fit."""
        n = math.ceil(self.level.n[node])
        return bool(self.nodes.whole[node] - guess > 0.75 * self.objective.price(n, math.log(n)))

    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        nodes, found = self.level.nodes, self._guesses.cuts(orders, stops)
        if not self.inherited:
            return found
        found += nodes.spread(self._offsets)
        prices, root = np.log(np.maximum(nodes.total(stops), 1)), len(nodes) == 1
        for node, best in enumerate(nodes.least(found).min(axis=0).tolist()):
            if best < np.inf and (root or self._may_pay(node, best)):
                own = slice(nodes.starts[node], nodes.stops[node])
                gains, lines = found[:, own] - self.nodes.whole[node], orders[:, own] - own.start
                prior, (xs, weights) = self.priors[node], self._weighted_items(self._members[node])
                real = confirmed(prior, xs, weights, lines, gains, prices[:, node], thorough=root)
                found[:, own] = np.inf
                for (line, place), (yes, no) in real.items():
                    found[line, own.start + place] = yes.cost + no.cost
        return found

    @property
    def for_sets(self) -> Costs:
        return self._guesses

    def confirmed(self, costs: Floats, orders: Ints, inside: Bools) -> Floats:
        found = costs + self._offsets
        for line, node in np.argwhere(found < np.inf).tolist():
            if self._may_pay(node, found[line, node]):
                rows, holds = orders[line, self._members[node]], inside[line, self._members[node]]
                sides = map(self._ss, (rows[holds], rows[~holds]))
                found[line, node] = sum(map(self.priors[node].cost, sides))
        return found

    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        return self._guesses.interactions(nodes, tests, pairs, least)
