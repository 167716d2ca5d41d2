"""Costs from the exact statistic, for any model.

This is the paper's way: ``add_ss`` and ``remove_ss`` carry items across a cut, and no side is ever
fitted from its items.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Generic

import numpy as np

from fmodel._engine import COST, Objective
from fmodel.core import (
    Bools,
    CapabilityError,
    DataError,
    Family,
    Floats,
    Ints,
    S,
    Summary,
    Theta,
    X,
)
from fmodel.core._batches import Items, take
from fmodel.tree._costs._level import Level, Runs
from fmodel.tree._costs._protocol import Costs, Priors, Walk, Walker
from fmodel.tree._plain import NodeCosts, judged

_MOST_REPEATS = 10**7  # items, for a model that cannot weigh them


def checked(cost: float) -> float:
    if not math.isfinite(cost):
        raise DataError(
            f"the model gives some rows a cost of {cost} at their own mle, so splits cannot be "
            "compared; raise min_size, keep the estimate off the edge of its range (as a floor "
            "on a variance does), use xlogy for 0 * log(0), or rescale targets that overflow"
        )
    return cost


def statistic(model: Summary[X, S], xs: Items[X], weights: Floats | None) -> S:
    """The statistic of weighted items. Any model can take whole weights, as repeats."""
    if weights is None:
        return model.ss(xs)
    if isinstance(model, Family):
        s: S = model.weighted_ss(xs, weights)
        return s
    if not _repeatable(weights):
        raise CapabilityError(
            f"{type(model).__name__} is no Family, with weighted_ss, so its weights must be "
            f"whole numbers that sum to {_MOST_REPEATS:,} or less"
        )
    return model.ss(take(xs, np.arange(len(xs)).repeat(weights.astype(np.int64))))


def _repeatable(weights: Floats) -> bool:
    return not (weights % 1).any() and bool(weights.sum() <= _MOST_REPEATS)


@dataclass(frozen=True, eq=False)
class ExactCosts(Costs, Generic[X, Theta, S]):
    """Here a prior is the objective of a model that holds it."""

    objective: Objective[X, Theta, S]
    items: Items[X]
    min_size: int
    level: Level
    given: Priors
    inherited: bool = True

    def at(
        self, level: Level, priors: Priors, *, inherited: bool = True
    ) -> "ExactCosts[X, Theta, S]":
        return replace(self, level=level, given=priors, inherited=inherited)

    @cached_property
    def _members(self) -> list[Ints]:
        return np.split(np.arange(len(self.level.rows)), self.level.nodes.starts[1:])

    @cached_property
    def _judged(self) -> tuple[NodeCosts[Floats], Priors]:
        found = list(map(judged, self.given, map(self._ss, self._members), self.alike))
        costs = np.array([list(map(checked, astuple(own))) for own, _, _ in found])
        return NodeCosts(*costs.T), np.array([below for _, _, below in found])

    @cached_property
    def alike(self) -> Bools:
        return np.array(list(map(self._alike, self._members)))

    @property
    def hope(self) -> Floats:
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
                found[line, own[ends]] = [cost() for cost in self._walk(node, groups, moves)]
        return found

    def walker(self, members: Ints, groups: Runs, nodes: Ints) -> Walker:
        every = np.split(members, groups.starts[1:])

        def walker(walk: Walk) -> Floats:
            costs: list[Callable[[], float]] = []
            moves = np.split(np.stack([walk.groups, walk.signs], axis=1), walk.runs.starts[1:])
            for node, own in zip(walk.nodes.tolist(), moves, strict=True):
                first = int(own[:, 0].min())
                moved = every[first : own[:, 0].max() + 1]
                rest = np.setdiff1d(self._members[node], np.concatenate(moved))
                costs += self._walk(node, [*moved, rest], (own - [first, 0]).tolist())
            return np.array([costs[move]() for move in walk.wanted.tolist()])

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

    def _walk(
        self, node: int, groups: list[Ints], moves: Sequence[Sequence[int]]
    ) -> Iterator[Callable[[], float]]:
        """The cost after each move, to be worked out only if it is wanted."""
        weights = list(map(self._weight, groups))
        total, cost = sum(weights), self.priors[node].cost
        sizes = accumulate(sign * weights[group] for group, sign in moves)
        for size, (yes, no) in zip(sizes, self._sides(groups, moves), strict=True):
            if self.min_size <= size <= total - self.min_size:
                yield lambda yes=yes, no=no: checked(cost(yes) + cost(no))  # type: ignore[misc]
            else:
                yield lambda: math.inf

    def _sides(self, groups: list[Ints], moves: Sequence[Sequence[int]]) -> Iterator[tuple[S, S]]:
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

    def _ss(self, positions: Ints) -> S:
        rows, weights = self.level.rows[positions], self.level.weights
        own = None if weights is None else weights[positions]
        return statistic(self.objective.model, take(self.items, rows), own)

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
    model: Family[X, Theta, S], groups: list[S], moves: Sequence[Sequence[int]]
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
