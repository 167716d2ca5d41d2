"""Costs from the exact statistic, for any model.

This is the paper's way: ``add_ss`` and ``remove_ss`` carry items across a cut, and no side is ever
fitted from its items.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Generic

import numpy as np

from fmodel._engine import COST, EVIDENCE, Fit, Objective, confirmed, score_form, scores_at
from fmodel.core import Bools, CapabilityError, Family, Floats, Ints, S, Summary, Theta, X
from fmodel.core._batches import Items, take
from fmodel.tree._costs._floats import FloatCosts
from fmodel.tree._costs._level import Costs, Priors, Runs, Walk, Walker, finite_cost
from fmodel.tree._plain import NodeCosts, node_costs

Moves = Sequence[Sequence[int]]  # each is a group and a sign, as in a Walk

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
class ExactCosts(Costs, Generic[X, Theta, S]):
    """Here a prior is the objective of a model that holds it."""

    objective: Objective[X, Theta, S]
    items: Items[X]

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

    @property
    def most_gain(self) -> Floats:
        return np.where(self.alike, 0.0, np.inf)

    def left_out(self) -> float:
        return 0.0

    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        found = np.full(orders.shape, np.inf)
        for node in np.flatnonzero(~self.alike).tolist():
            own = self._members[node]
            for line in range(len(orders)):
                ends = np.flatnonzero(stops[line, own])
                groups = np.split(orders[line, own], ends + 1)
                moves = [(group, 1) for group in range(len(ends))]
                found[line, own[ends]] = [
                    self._cost(node, two) for two in self._walk(groups, moves)
                ]
        return found

    def walker(self, members: Ints, groups: Runs, nodes: Ints) -> Walker:
        every = np.split(members, groups.starts[1:])

        def walker(walk: Walk) -> Floats:
            steps: list[tuple[int, tuple[S, S] | None]] = []
            moves = np.split(np.stack([walk.groups, walk.signs], axis=1), walk.runs.starts[1:])
            for node, own in zip(walk.nodes.tolist(), moves, strict=True):
                first = int(own[:, 0].min())
                moved = every[first : own[:, 0].max() + 1]
                rest = np.setdiff1d(self._members[node], np.concatenate(moved))
                sides = self._walk([*moved, rest], (own - [first, 0]).tolist())
                steps += ((node, two) for two in sides)
            return np.array([self._cost(*steps[move]) for move in walk.wanted.tolist()])

        return walker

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

    def _cost(self, node: int, sides: tuple[S, S] | None) -> float:
        return math.inf if sides is None else finite_cost(sum(map(self.priors[node].cost, sides)))

    def _walk(self, groups: list[Ints], moves: Moves) -> Iterator[tuple[S, S] | None]:
        """The two sides after each move, or None if one is too small for a leaf."""
        weights = list(map(self._weight, groups))
        most = sum(weights) - self.min_size
        sizes = accumulate(sign * weights[group] for group, sign in moves)
        for size, sides in zip(sizes, self._sides(groups, moves), strict=True):
            yield sides if self.min_size <= size <= most else None

    def _sides(self, groups: list[Ints], moves: Moves) -> Iterator[tuple[S, S]]:
        """The statistics of the two sides after each move."""
        model, weights = self.objective.model, self.level.weights
        if not moves:
            return
        if self._weighs and isinstance(model, Family):
            yield from _merged_sides(model, list(map(self._ss, groups)), moves)
            return
        if weights is not None:
            groups = [own.repeat(weights[own].astype(np.int64)) for own in groups]
        batches = [take(self.items, self.level.rows[own]) for own in groups]
        yes, no = model.ss([]), model.ss(take(self.items, self.level.rows[np.concatenate(groups)]))
        for group, sign in moves:
            if sign > 0:
                yes, no = model.add_ss(yes, batches[group]), model.remove_ss(no, batches[group])
            else:
                yes, no = model.remove_ss(yes, batches[group]), model.add_ss(no, batches[group])
            yield yes, no

    @cached_property
    def _weighs(self) -> bool:
        """Whether some row counts other than once or not at all."""
        return self.level.weights is not None and not np.isin(self.level.weights, (0, 1)).all()

    def _weighted_items(self, positions: Ints) -> tuple[Items[X], Floats | None]:
        rows, weights = self.level.rows[positions], self.level.weights
        return take(self.items, rows), None if weights is None else weights[positions]

    def _ss(self, positions: Ints) -> S:
        return statistic(self.objective.model, *self._weighted_items(positions))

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


def _merged_sides(
    model: Family[X, Theta, S], groups: list[S], moves: Moves
) -> Iterator[tuple[S, S]]:
    """Weighted items cannot be removed. So each side is a binary tree of merges of the groups."""
    count, empty = len(groups), model.ss([])
    yes, no = [empty] * (2 * count), [empty] * count + groups
    for i in range(count - 1, 0, -1):
        no[i] = model.merge_ss(no[2 * i], no[2 * i + 1])
    for group, _ in moves:
        i = count + group
        yes[i], no[i] = no[i], yes[i]
        while i := i // 2:
            yes[i], no[i] = (model.merge_ss(side[2 * i], side[2 * i + 1]) for side in (yes, no))
        yield yes[1], no[1]


@dataclass(frozen=True, eq=False)
class ScoredCosts(ExactCosts[X, Theta, S]):
    """A node's own cost is always real, so pruning never rests on a guess."""

    @cached_property
    def _fits(self) -> list[Fit[X, Theta, S]]:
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

    def walker(self, members: Ints, groups: Runs, nodes: Ints) -> Walker:
        guess = self._guesses.walker(members, groups, nodes)
        every = np.split(members, groups.starts[1:])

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
                    real = sum(self.priors[node].cost(self._ss(side)) for side in sides)
                    found[own] += real - least
            return found

        return walker

    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        return self._guesses.interactions(nodes, tests, pairs, least)
