"""The fast learner. It grows the plain learner's tree a whole level at a time, and looks ahead."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fmodel._engine import EVIDENCE
from fmodel.core import Bools, Floats, Ints, Progress, labels_of
from fmodel.tree._costs import Costs
from fmodel.tree._level import PAIR_CATEGORIES, PAIR_TESTS, Level, Lines, keep_freed_memory
from fmodel.tree._plain import may_average
from fmodel.tree._splits import Search, Splits, categories, slack_of

FEW_ROWS, FEW_CUTS = 256, math.log(8)
PAIR_LEVELS = 3
LUCKY = 20.0
"""Near the root, pairs of features are tried even if a split pays. It may pay by luck, unless it
gains ``LUCKY`` times its price. A model of numbers can understate the noise, so there it must also
gain that many times what the median feature does."""


class Subtree(NamedTuple):
    """A node of a pruned tree, with all that is below it."""

    rows: Ints
    n: float
    alike: bool
    as_side: float
    """Its cost as one side of its parent's split."""
    cost: float
    """That of its leaves and its splits."""
    sides: tuple["Subtree", ...] = ()
    column: int = -1
    gain: float = 0.0
    profit: float = 0.0
    size: int = 1
    """How many nodes it has."""

    def leaves(self, least: float = 0.0) -> Iterator["Subtree"]:
        """A node of less weight than ``least`` counts as a leaf."""
        waiting = [self]
        while waiting:
            if (node := waiting.pop()).sides and node.n >= least:
                waiting += reversed(node.sides)
            else:
                yield node

    def leaf_of(self, least: float = 0.0) -> Ints:
        """For each row of the root, its place among the ``leaves``."""
        found = np.empty(len(self.rows), np.int64)
        for place, leaf in enumerate(self.leaves(least)):
            found[leaf.rows] = place
        return found


Pruning: TypeAlias = Callable[[float], Subtree]
"""A grown tree, pruned with its prices multiplied by any factor from 1 up."""
_Grown: TypeAlias = tuple[list[Subtree], list[tuple[Any, ...]]]
"""A level's nodes as leaves, and its splits."""


@np.errstate(all="ignore")
def grow(
    lines: Lines, costs: Costs, max_depth: float, lookahead: int, progress: Progress
) -> Pruning:
    """The tree from these costs of its root.

    ``losses`` counts the splits in a row above each node that did not pay. A node's rows are a view
    of one array, within which each level only reorders them.
    """
    keep_freed_memory()
    search, size, levels = Search(lines), len(costs.level.rows), list[_Grown]()
    rows, starts, losses = np.empty(size, np.int64), np.zeros(1, np.int64), np.zeros(1, np.int64)
    while True:
        level, nodes, depth = costs.level, costs.nodes, len(levels)
        rows[level.nodes.spread(starts) + level.nodes.offsets] = level.rows
        spans = map(slice, starts.tolist(), (starts + level.nodes.sizes).tolist())
        fields = (own.tolist() for own in (level.n, costs.alike, nodes.side, nodes.leaf))
        leaves = list(map(Subtree, map(rows.__getitem__, spans), *fields))
        may_lose = (losses < lookahead) & (depth + 1 < max_depth)
        if depth == max_depth or not (found := _chosen(search, costs, depth, losses, may_lose)):
            progress(size, size)
            return partial(_pruned, [*levels, (leaves, [])])
        splits, split, pays = found
        if not depth and pays[0]:
            search = Search(lines, averages=may_average(costs.objective))
        places, columns = np.arange(len(split)), lines.columns.take(splits.line)
        made = places, columns, nodes.whole, splits.price, slack_of(nodes.whole)
        levels.append((leaves, list(zip(*(own[split].tolist() for own in made), strict=True))))
        losses = np.tile(np.where(pays, 0, losses + _loss(costs, splits.choice))[split], 2)
        below = level.children(split, splits.holds, ordered=depth + 1 < max_depth)
        costs, sizes = costs.at(below, np.tile(costs.priors[..., split], 2)), below.nodes.sizes
        starts = np.concatenate([starts[split], starts[split] + sizes[: len(sizes) // 2]])
        to_come = np.log(sizes) @ sizes / np.log(size)
        progress(size - int(min(to_come, size * (1 - (depth + 1) / max_depth))), size)


def _loss(costs: Costs, choices: Floats) -> Ints:
    """How much of the look-ahead a split uses up if it does not pay.

    A cut among many is seldom repaid, least of all in a small node. Nor is any cut in a tiny node,
    if a prior limits what its rows can gain.
    """
    n = costs.level.n
    tiny = (n < PAIR_ROWS) & (costs.objective.what == EVIDENCE)
    return np.where(choices > FEW_CUTS, np.where(n < FEW_ROWS, 6, 2), np.where(tiny, 6, 1))


def _chosen(
    search: Search, costs: Costs, depth: int, losses: Ints, may_lose: Bools
) -> tuple[Splits, Bools, Bools] | None:
    """Each node's split, whether it is made, and whether it pays. None if none is made."""
    level, whole = costs.level, costs.nodes.whole
    if not len(level.orders) or not costs.most_gain[level.n >= 2 * costs.min_size].any():
        return None
    splits, bar = search.best(costs), whole - slack_of(whole)
    possible = (splits.cost < np.inf) & (costs.most_gain > splits.price)
    uncertain = splits.cost + splits.price >= bar
    if depth < PAIR_LEVELS and not costs.objective.fixed_price:
        typical = 0.0 if labels_of(costs.objective.model) else whole - splits.typical
        uncertain |= whole - splits.cost < LUCKY * np.maximum(typical, splits.price)
    splits = with_pairs(search, costs, splits, uncertain & may_lose & possible, losses)
    pays = splits.cost + splits.price < bar
    split = possible & (pays | may_lose)
    return (splits, split, pays) if split.any() else None


def _pruned(levels: list[_Grown], factor: float) -> Subtree:
    """The most profitable tree that cutting branches from this one can leave."""
    below: list[Subtree] = []
    for leaves, splits in reversed(levels):
        nodes = leaves.copy()
        for j, (place, column, whole, price, slack) in enumerate(splits):
            sides = yes, no = below[j], below[len(splits) + j]
            gain = whole - yes.as_side - no.as_side
            if (profit := gain - factor * price + yes.profit + no.profit) > slack:
                cost, size = price + yes.cost + no.cost, 1 + yes.size + no.size
                nodes[place] = nodes[place]._replace(
                    cost=cost, sides=sides, column=column, gain=gain, profit=profit, size=size
                )
        below = nodes
    return below[0]


# The look at pairs of features that tell much together and little apart, as in XOR.
#
# Each feature offers a few rough tests, such as "below the median". Two tests make four cells, and
# their interaction is what the cells gain beyond the sum of the tests' own gains. Where one is
# large, the tests are refined, and compete with the greedy split over two levels.

PAIR_ROWS = 32
PAIR_CELL = 4
PAIR_MARGIN = 2.0
"""``Evidence()`` grows many small nodes, in which pairs seem to interact by chance. So there a node
needs ``PAIR_ROWS`` rows, and as many again for each loss above it; each cell needs ``PAIR_CELL``;
and the interaction must be ``PAIR_MARGIN`` times the greedy split's gain or price, since it has
three splits to repay."""


def with_pairs(
    search: Search, costs: Costs, greedy: Splits, uncertain: Bools, losses: Ints
) -> Splits:
    """The greedy splits, except at uncertain nodes where two features do better over two levels."""
    if not uncertain.any() or not (found := _interacting(search, costs, greedy, uncertain, losses)):
        return greedy
    chosen, rough = found
    nodes, rows = chosen.nonzero()[0], costs.level.nodes.spread(chosen).nonzero()[0]
    own = costs.at(costs.level.only(chosen), costs.given[..., chosen])
    rival = _refined(search, own, rough[rows])
    cost, outlook = _outlook(search, own, rival)
    _, to_beat = _outlook(search, own, greedy.of(nodes, rows))
    better = outlook < to_beat - slack_of(own.nodes.whole)
    theirs = own.level.nodes.spread(better)
    return greedy.but(nodes[better], rows[theirs], rival._replace(cost=cost).of(better, theirs))


def _interacting(
    search: Search, costs: Costs, greedy: Splits, uncertain: Bools, losses: Ints
) -> tuple[Bools, Bools] | None:
    """The nodes whose best pair beats chance and the greedy split, and one test of each pair."""
    level, pairs, cell = costs.level, search.lines.pairs, costs.min_size
    gain = costs.nodes.whole - greedy.cost
    bar = np.where(gain > greedy.price, gain, 0.0)
    if costs.objective.what == EVIDENCE:
        cell, bar = max(cell, PAIR_CELL), PAIR_MARGIN * np.maximum(gain, greedy.price)
        uncertain = uncertain & (level.n >= PAIR_ROWS * (1 + losses))
    bar += costs.objective.model.dof / 2 + math.log(max(len(pairs), 1))  # what chance can give
    uncertain = (
        uncertain & (level.n >= max(4 * cell, math.sqrt(len(pairs)))) & (costs.most_gain > bar)
    )
    if not len(pairs) or not len(nodes := uncertain.nonzero()[0]):
        return None
    tests = _rough_tests(search.lines, level)
    found = costs.interactions(nodes, tests, pairs, cell)
    found[~np.isfinite(found)] = -np.inf
    most = found.max(axis=1)
    if not (strong := most > bar[nodes]).any():
        return None
    best = (found >= (most - slack_of(costs.nodes.whole[nodes]))[:, None]).argmax(axis=1)
    chosen, test = np.zeros_like(uncertain), np.zeros(len(uncertain), np.int64)
    chosen[nodes[strong]], test[nodes] = True, pairs[best, 0]
    return chosen, tests[level.nodes.spread(test), np.arange(len(level.rows))]


def _refined(search: Search, costs: Costs, holds: Bools) -> Splits:
    """The best split given a rough test, then the best given that split, and so once more."""
    for _ in range(3):
        parts = (costs.level.weighted(side) for side in (holds, ~holds))
        splits = search.best(costs, *(costs.at(p, costs.priors, inherited=False) for p in parts))
        holds = splits.holds
    return splits


def _outlook(search: Search, costs: Costs, splits: Splits) -> tuple[Floats, Floats]:
    """The cost of each split's sides; and that plus its price, less what they could gain next."""
    found = splits.cost < np.inf
    now, later = np.full((2, len(found)), np.inf)
    if found.any():
        priors = np.tile(costs.priors[..., found], 2)
        sides = costs.at(costs.level.children(found, splits.holds), priors)
        after = search.best(sides)
        profits = np.maximum(sides.nodes.whole - after.cost - after.price, 0)
        now[found] = sides.nodes.side.reshape(2, -1).sum(axis=0)
        later[found] = now[found] - profits.reshape(2, -1).sum(axis=0)
    return now, later + splits.price


def _rough_tests(lines: Lines, level: Level) -> Bools:
    """For each test that ``Lines.pairs`` counts, which rows pass it."""
    tests = [_below_median(lines, level)] if lines.swept else []
    if lines.swept < min(len(lines.ranks), PAIR_TESTS):
        tests += _commonest(lines, level)
    return np.concatenate(tests)[:PAIR_TESTS]


def _below_median(lines: Lines, level: Level) -> Bools:
    """The rows at the median itself go to the side that then leaves the two most even."""
    nodes, some = level.nodes, slice(min(lines.swept, PAIR_TESTS))
    orders, ranks = level.orders[some], lines.ranks[some].take(level.rows, axis=1)
    early = 2 * level.weights_up_to(orders) < nodes.spread(level.n)
    each = np.arange(len(orders))[:, None]
    median = ranks[each, orders[each, nodes.starts + nodes.total(early)]]
    signs = np.sign(ranks - nodes.spread(median))
    lean = nodes.total(signs if level.weights is None else signs * level.weights)
    return np.asarray(ranks < nodes.spread(median + (lean >= 0)))


def _commonest(lines: Lines, level: Level) -> list[Bools]:
    """The commonest category of each feature, then the second commonest, and so on."""
    ranks = lines.ranks[lines.swept :].take(level.rows, axis=1)
    members = level.orders[lines.swept :].ravel()
    groups, menus = categories(level, lines.ends(level)[lines.swept :])
    firsts = groups.starts.take(np.lexsort([-level.weights_of(members, groups), menus.owners]))
    ranked = ranks[firsts // len(level.rows), members.take(firsts)]
    places = (menus.starts + np.minimum(place, menus.sizes - 1) for place in range(PAIR_CATEGORIES))
    return [ranks == level.nodes.spread(ranked.take(p).reshape(len(ranks), -1)) for p in places]
