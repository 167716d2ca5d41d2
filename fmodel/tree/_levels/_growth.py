"""Growing a tree past its criterion, a level at a time, and pruning it back."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fmodel._engine import EVIDENCE
from fmodel.core import Bools, Floats, Ints, Progress, labels_of
from fmodel.tree._costs import Costs, Level, Runs, keep_freed_memory
from fmodel.tree._levels._lines import PAIR_CATEGORIES, PAIR_TESTS, Lines
from fmodel.tree._levels._splits import Search, Splits, categories, slack_of
from fmodel.tree._plain import NodeCosts, may_average

FEW_ROWS, FEW_CUTS = 256, math.log(8)
PAIR_LEVELS = 3
LUCKY = 20.0
"""Near the root, pairs of features are tried even if a split pays. It may pay by luck, unless it
gains ``LUCKY`` times its price. A model of numbers can understate the noise, so there it must also
gain that many times what the median feature does."""


class PrunedTree(NamedTuple):
    """A tree as lists with an entry for each node. The root is the first."""

    rows: Ints
    """The rows of the table, ordered so that those of each node stand together."""
    spans: list[list[int]]
    """Where each node's rows start and stop."""
    children: list[list[int]]
    """The two sides of a branch. They are 0 for a leaf."""
    columns: list[int]
    gains: list[float]
    alike: list[bool]
    cost: float

    def leaf_spans(self, weights: Floats, least: float = 0.0) -> list[list[int]]:
        """The spans of the leaves, in order. A node of less weight than ``least`` counts as one."""
        before = np.append(0.0, weights[self.rows].cumsum()).tolist()
        spans, waiting = [], [0]
        while waiting:
            start, stop = span = self.spans[node := waiting.pop()]
            if self.children[node][0] and before[stop] - before[start] >= least:
                waiting += self.children[node]
            else:
                spans.append(span)
        return sorted(spans)

    def leaf_of(self, weights: Floats, least: float = 0.0) -> Ints:
        """Each row's place among the ``leaf_spans``."""
        return Runs(np.diff(self.leaf_spans(weights, least)).ravel()).owners[self.rows.argsort()]


class _Grown(NamedTuple):
    """What is kept of a level. The last three are for the nodes that were split."""

    spans: Ints
    costs: NodeCosts[Floats]
    alike: Bools
    split: Bools
    columns: Ints
    prices: Floats


@np.errstate(all="ignore")
def grow(
    search: Search, root: Costs, max_depth: float, lookahead: int, progress: Progress
) -> Callable[[float], PrunedTree]:
    """The tree, pruned with its prices multiplied by any factor from 1 up.

    ``losses`` counts the splits in a row above each node that did not pay.
    """
    keep_freed_memory()
    costs, size, levels = root, len(root.level.rows), list[_Grown]()
    rows, starts, losses = np.empty(size, np.int64), np.zeros(1, np.int64), np.zeros(1, np.int64)
    while True:
        level, depth = costs.level, len(levels)
        rows[level.nodes.spread(starts) + level.nodes.offsets] = level.rows
        seen = np.array([starts, starts + level.nodes.sizes]), costs.nodes, costs.alike
        may_lose = (losses < lookahead) & (depth + 1 < max_depth)
        if depth == max_depth or not (found := _chosen(search, costs, depth, losses, may_lose)):
            levels.append(_Grown(*seen, np.zeros_like(may_lose), starts[:0], np.zeros(0)))
            progress(size, size)
            return partial(_pruned, levels, rows, root.left_out())
        splits, split, pays = found
        if not depth and pays[0]:
            search = replace(search, averages=may_average(search.objective))
        columns = search.lines.columns.take(splits.line[split])
        levels.append(_Grown(*seen, split, columns, splits.price[split]))
        losses = np.where(pays, 0, losses + _loss(search, level.n, splits.choice))
        losses = np.concatenate([losses[split]] * 2)
        below = level.children(split, splits.holds, ordered=depth + 1 < max_depth)
        starts = np.concatenate([starts[split], starts[split] + below.nodes.sizes[: len(columns)]])
        costs = costs.at(below, np.concatenate([costs.priors[..., split]] * 2, axis=-1))
        to_come = np.log(below.nodes.sizes) @ below.nodes.sizes / np.log(size)
        progress(size - int(min(to_come, size * (1 - (depth + 1) / max_depth))), size)


def _loss(search: Search, n: Floats, choices: Floats) -> Ints:
    """How much of the look-ahead a split uses up if it does not pay.

    A cut among many is seldom repaid, least of all in a small node. Nor is any cut in a tiny node,
    if a prior limits what its rows can gain.
    """
    tiny = (n < PAIR_ROWS) & (search.objective.what == EVIDENCE)
    return np.where(choices > FEW_CUTS, np.where(n < FEW_ROWS, 6, 2), np.where(tiny, 6, 1))


def _chosen(
    search: Search, costs: Costs, depth: int, losses: Ints, may_lose: Bools
) -> tuple[Splits, Bools, Bools] | None:
    """Each node's split, whether it is made, and whether it pays. None if none is made."""
    level, whole = costs.level, costs.nodes.whole
    if not len(level.orders) or not costs.most_gain[level.n >= 2 * search.min_size].any():
        return None
    splits, bar = search.best(costs), whole - slack_of(whole)
    possible = (splits.cost < np.inf) & (costs.most_gain > splits.price)
    uncertain = splits.cost + splits.price >= bar
    if depth < PAIR_LEVELS and not search.objective.fixed_price:
        typical = 0.0 if labels_of(search.objective.model) else whole - splits.typical
        uncertain |= whole - splits.cost < LUCKY * np.maximum(typical, splits.price)
    splits = with_pairs(search, costs, splits, uncertain & may_lose & possible, losses)
    pays = splits.cost + splits.price < bar
    split = possible & (pays | may_lose)
    return (splits, split, pays) if split.any() else None


def _pruned(levels: list[_Grown], rows: Ints, left_out: float, factor: float) -> PrunedTree:
    """The most profitable tree that cutting branches from this one can leave."""
    count = sum(len(level.split) for level in levels)
    children, columns, gains = np.zeros((2, count), int), np.zeros(count, int), np.zeros(count)
    sides = profits = costs = np.zeros(0)  # of the level below
    stop = count
    for _, node, _, split, own, prices in reversed(levels):
        start, k, nodes = stop - len(split), len(own), split.nonzero()[0]
        gain = node.whole[split] - sides[:k] - sides[k:]
        profit = gain - factor * prices + profits[:k] + profits[k:]
        cost = prices + costs[:k] + costs[k:]
        kept = profit > slack_of(node.whole[split])
        children[:, start + nodes] = (stop + np.arange(2 * k).reshape(2, k)) * kept
        columns[start + nodes], gains[start + nodes] = own, gain
        sides, profits, costs, stop = node.side, np.zeros(len(split)), node.leaf.copy(), start
        profits[nodes[kept]], costs[nodes[kept]] = profit[kept], cost[kept]
    spans = np.concatenate([level.spans for level in levels], axis=1)
    alike = np.concatenate([level.alike for level in levels])
    lists = spans.T.tolist(), children.T.tolist(), columns.tolist(), gains.tolist(), alike.tolist()
    return PrunedTree(rows, *lists, float(costs[0]) + left_out)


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
    level, pairs, cell = costs.level, search.lines.pairs, search.min_size
    gain = costs.nodes.whole - greedy.cost
    bar = np.where(gain > greedy.price, gain, 0.0)
    if search.objective.what == EVIDENCE:
        cell, bar = max(cell, PAIR_CELL), PAIR_MARGIN * np.maximum(gain, greedy.price)
        uncertain = uncertain & (level.n >= PAIR_ROWS * (1 + losses))
    bar += search.objective.model.dof / 2 + math.log(max(len(pairs), 1))  # what chance can give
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
    found, priors = splits.cost < np.inf, costs.priors
    now, later = np.full((2, len(found)), np.inf)
    if found.any():
        inherited = np.concatenate([priors[..., found]] * 2, axis=-1)
        sides = costs.at(costs.level.children(found, splits.holds), inherited)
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
