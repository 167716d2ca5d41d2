"""All that a tree asks of a model: what the nodes of a level cost, when parted in many ways.

These are the costs of the exact statistic, in the paper's way: ``add_ss`` and ``remove_ss`` carry
items across a cut, and no side is ever fitted from its items. Subclasses give quicker ways.
"""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import COST, Objective, are_alike
from fmodel.core import (
    Bools,
    CapabilityError,
    DataError,
    Family,
    Floats,
    Ints,
    Mergeable,
    S,
    Summary,
    X,
)
from fmodel.core._batches import Items, object_column, take
from fmodel.tree._level import Level, Runs
from fmodel.tree._plain import NodeCosts, node_costs

Priors: TypeAlias = NDArray[Any]
"""A prior for each node, along the last axis. Here it is the objective of a model that holds it."""
Entries: TypeAlias = NDArray[Any]
"""Statistics, as a stack holds them: the first axis is the field."""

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


def finite_cost(cost: float) -> float:
    if not math.isfinite(cost):
        raise DataError(
            f"the model gives some rows a cost of {cost} at their own mle, so splits cannot be "
            "compared; raise min_size, keep the estimate off the edge of its range (as a floor "
            "on a variance does), use xlogy for 0 * log(0), or rescale targets that overflow"
        )
    return cost


@dataclass(frozen=True, eq=False)
class Costs:
    """What a search asks about one level. It makes every choice itself, so all paths grow one tree.

    Costs are in nats, and leave out a sum over the rows that no split changes.
    """

    level: Level
    given: Priors
    """What each node inherited. If not ``inherited``, it is the prior for the node's sides."""
    min_size: int
    objective: Objective[Any, Any, Any]
    items: Items[Any]
    inherited: bool = field(default=True, kw_only=True)

    def at(self, level: Level, priors: Priors, *, inherited: bool = True) -> Self:
        """The costs of another level."""
        return replace(self, level=level, given=priors, inherited=inherited)

    @cached_property
    def _members(self) -> list[Ints]:
        return np.split(np.arange(len(self.level.rows)), self.level.nodes.starts[1:])

    @cached_property
    def _node_costs(self) -> tuple[NodeCosts[Floats], Priors]:
        """``node_costs`` of every node: its costs, and the prior that its children inherit."""
        found = list(map(node_costs, self.given, map(self._ss, self._members), self.alike))
        costs = np.array([list(map(finite_cost, astuple(own))) for own, _, _ in found])
        return NodeCosts(*costs.T), np.array([below for _, _, below in found])

    @cached_property
    def alike(self) -> Bools:
        """Whether the targets of each node are all the same, so that no split can gain."""
        return np.array([are_alike(self.objective.model, self._xs(own)) for own in self._members])

    @property
    def nodes(self) -> NodeCosts[Floats]:
        return self._node_costs[0]

    @property
    def priors(self) -> Priors:
        """The priors under which the sides of each node are costed."""
        return self._node_costs[1] if self.inherited else self.given

    @property
    def most_gain(self) -> Floats:
        """A bound on what any tree below each node can gain."""
        return np.where(self.alike, 0.0, np.inf)

    def left_out(self) -> float:
        """What the costs leave out, over all the rows."""
        return 0.0

    def fits(self, yes: Floats, n: Floats) -> Bools:
        """Whether both sides can be leaves, if this much of the weight goes to one."""
        return (yes >= self.min_size) & (yes <= n - self.min_size)

    def cuts(self, orders: Ints, stops: Bools) -> Floats:
        """For each position of each line, the cost of its node's rows up to it, plus the rest's.

        It is infinite except at those stops where both sides are large enough.
        """
        stops, found = self._allowed(orders, stops), np.full(orders.shape, np.inf)
        for node, line in product(range(len(self.level.nodes)), range(len(orders))):
            own, prior = self._members[node], self.priors[node]
            if len(ends := np.flatnonzero(stops[line, own])):
                sides = self._swept(np.split(orders[line, own], ends + 1))
                found[line, own[ends]] = [finite_cost(sum(map(prior.cost, two))) for two in sides]
        return found

    def _allowed(self, orders: Ints, stops: Bools) -> Bools:
        n = self.level.nodes.spread(self.level.n * ~self.alike)
        return stops & self.fits(self.level.weights_up_to(orders), n)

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

    @property
    def for_sets(self) -> "Costs":
        """The costs by which sets of categories are chosen, with the next four methods."""
        return self

    def grouped(self, members: Ints, groups: Runs) -> Entries:
        """The statistic of each group of these positions, and then an empty one.

        Here each comes with its positions, which serve a model that cannot merge.
        """
        return object_column([(self._ss(p), [p]) for p in np.split(members, groups.stops)])[None]

    def merged(self, a: Entries, b: Entries) -> Entries:
        return np.asarray(np.frompyfunc(self._merge, 2, 1)(a, b))

    def scanned(self, entries: Entries) -> Entries:
        """Along the last axis, the merge of all the statistics up to each."""
        return np.asarray(np.frompyfunc(self._merge, 2, 1).accumulate(entries, axis=-1))

    def _merge(self, a: tuple[Any, list[Ints]], b: tuple[Any, list[Ints]]) -> object:
        if isinstance(model := self.objective.model, Mergeable):
            return model.merge_ss(a[0], b[0]), []
        return model.add_ss(a[0], self._repeated(np.concatenate(b[1]))), a[1] + b[1]

    def sides(self, entries: Entries, nodes: Ints) -> Floats:
        """The cost of each statistic, as a side of its node."""
        pairs = zip(self.priors[nodes], entries[0], strict=True)
        return np.array([finite_cost(prior.cost(s)) for prior, (s, _) in pairs])

    def confirmed(self, costs: Floats, orders: Ints, inside: Bools) -> Floats:
        """The real costs of the sets of categories that were chosen, on each line in each node."""
        return costs

    def interactions(self, nodes: Ints, tests: Bools, pairs: Ints, least: int) -> Floats:
        """For these nodes and pairs of tests, how much more likelihood both gain than each alone.

        ``tests`` has a column for each row of the level. Each of the four cells needs ``least``.
        """
        fit = replace(self.objective, what=COST).cost
        found = np.full((len(nodes), len(pairs)), -np.inf)
        for node, row in zip(nodes.tolist(), found, strict=True):
            own, alone = self._members[node], dict[int, float]()
            whole, holds = fit(self._ss(own)), tests[:, own]
            for p, (a, b) in enumerate(pairs.tolist()):
                codes = 2 * holds[a] + holds[b]
                if np.bincount(codes, self.level.weights_at(own), 4).min() >= least:
                    cells = (own[codes == cell] for cell in range(4))
                    for test in {a, b} - alone.keys():
                        alone[test] = sum(fit(self._ss(own[holds[test] == v])) for v in (0, 1))
                    row[p] = alone[a] + alone[b] - whole - sum(fit(self._ss(c)) for c in cells)
        return found

    def _ss(self, positions: Ints) -> Any:
        return statistic(
            self.objective.model, self._xs(positions), self.level.weights_at(positions)
        )

    def _xs(self, positions: Ints) -> Items[Any]:
        return take(self.items, self.level.rows[positions])

    def _repeated(self, positions: Ints) -> Items[Any]:
        if self.level.weights is not None:
            positions = positions.repeat(self.level.weights[positions].astype(np.int64))
        return self._xs(positions)
