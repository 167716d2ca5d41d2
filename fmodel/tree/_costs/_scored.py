"""Costs for a model whose every fit is a search: scores propose splits, and real fits confirm."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fmodel._engine import COST, EVIDENCE, Fit, confirmed, score_form, scores_at
from fmodel.core import Bools, Floats, Ints, S, Theta, X
from fmodel.core._batches import Items, take
from fmodel.tree._costs._exact import ExactCosts
from fmodel.tree._costs._floats import FloatCosts
from fmodel.tree._costs._level import Runs
from fmodel.tree._costs._protocol import Priors, Walk, Walker
from fmodel.tree._plain import NodeCosts


@dataclass(frozen=True, eq=False)
class ScoredCosts(ExactCosts[X, Theta, S]):
    """A node's own cost is always real, so pruning never rests on a guess."""

    @cached_property
    def _fits(self) -> list[Fit[X, Theta, S]]:
        return list(map(Fit, self.given, map(self._ss, self._members)))

    @cached_property
    def _judged(self) -> tuple[NodeCosts[Floats], Priors]:
        """The fits of a node, and of its sides, start from its own theta."""
        near = [fit.near for fit in self._fits]
        return ExactCosts(
            self.objective, self.items, self.min_size, self.level, np.array(near)
        )._judged

    def _rows_of(self, node: int) -> tuple[Items[X], Floats | None]:
        own, weights = self._members[node], self.level.weights
        return take(self.items, self.level.rows[own]), None if weights is None else weights[own]

    @cached_property
    def _scores(self) -> Floats:
        """A row for each row of the level, at the theta of its node."""
        found = np.zeros((len(self.level.rows), self.objective.model.dof))
        for node in np.flatnonzero(~self.alike & (self.level.n >= 2 * self.min_size)).tolist():
            xs, weights = self._rows_of(node)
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
        costs = FloatCosts.of(form, None, objective, self.min_size, self._ss, level)
        return costs.at(level, np.zeros((form.width, len(self.given))), inherited=False)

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
        prices = np.log(np.maximum(nodes.total(stops), 1))
        for node, best in enumerate(nodes.least(found).min(axis=0).tolist()):
            if best < np.inf and (len(nodes) == 1 or self._may_pay(node, best)):
                own = slice(nodes.starts[node], nodes.stops[node])
                gains, lines = found[:, own] - self.nodes.whole[node], orders[:, own] - own.start
                real = confirmed(
                    self.priors[node],
                    *self._rows_of(node),
                    lines,
                    gains,
                    prices[:, node],
                    thorough=len(nodes) == 1,
                )
                found[:, own] = np.inf
                for (line, place), (yes, no) in real.items():
                    found[line, own.start + place] = yes.cost + no.cost
        return found

    def walker(self, members: Ints, groups: Runs, nodes: Ints) -> Walker:
        guess, every = (
            self._guesses.walker(members, groups, nodes),
            np.split(members, groups.starts[1:]),
        )

        def walker(walk: Walk) -> Floats:
            """The guesses of each walk are shifted, so that the best of them is a real cost."""
            runs = walk.runs.owners[walk.wanted]
            found = guess(walk) + (self._offsets[walk.nodes[runs]] if self.inherited else 0.0)
            for run, node in enumerate(walk.nodes.tolist() if self.inherited else ()):
                own = slice(*runs.searchsorted([run, run + 1]))
                if self._may_pay(node, least := found[own].min()):
                    made = slice(walk.runs.starts[run], walk.wanted[own][found[own].argmin()] + 1)
                    inside = np.flatnonzero(np.bincount(walk.groups[made], walk.signs[made]))
                    yes = np.concatenate([every[group] for group in inside])
                    sides = yes, np.setdiff1d(self._members[node], yes)
                    found[own] += (
                        sum(self.priors[node].cost(self._ss(side)) for side in sides) - least
                    )
            return found

        return walker

    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        return self._guesses.interactions(nodes, tests, pairs, least)
