"""Costs for a model that needs numerical fits. Scores propose splits, and fits confirm them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fmodel._engine import COST, EVIDENCE, Fit, confirmed, score_form, scores_at
from fmodel.core import Bools, Floats, Ints
from fmodel.core._batches import Items
from fmodel.tree._costs import Costs, Priors
from fmodel.tree._float_costs import FloatCosts
from fmodel.tree._plain import NodeCosts


@dataclass(frozen=True, eq=False)
class ScoredCosts(Costs):
    """A node's own cost is always real, so pruning never rests on a guess."""

    @cached_property
    def _fits(self) -> list[Fit[Any, Any, Any]]:
        return list(map(Fit, self.given, map(self._ss, self._members)))

    @cached_property
    def _node_costs(self) -> tuple[NodeCosts[Floats], Priors]:
        """The fits of a node, and of its sides, start from its own theta."""
        near = np.array([fit.near for fit in self._fits])
        return Costs(self.level, near, self.min_size, self.objective, self.items)._node_costs

    def _examples(self, node: int) -> tuple[Items[Any], Floats | None]:
        return self._xs(self._members[node]), self.level.weights_at(self._members[node])

    @cached_property
    def _scores(self) -> Floats:
        """A row for each row of the level, at the theta of its node."""
        found = np.zeros((len(self.level.rows), self.objective.model.dof))
        for node in np.flatnonzero(~self.alike & (self.level.n >= 2 * self.min_size)).tolist():
            xs, weights = self._examples(node)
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
                prior, (xs, weights) = self.priors[node], self._examples(node)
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
