"""Growing a tree past its criterion, a level at a time, and pruning it back."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Bools, Floats, Ints, Progress, labels_of
from fmodel.tree._constants import COSTLY_LOSS, DOUBTED_LEVELS, FEW_CUTS, FEW_ROWS, LUCKY
from fmodel.tree._costs import Costs
from fmodel.tree._levels._pairs import farsighted
from fmodel.tree._levels._splits import Search, Splits, slack_of
from fmodel.tree._plain import NodeCosts, may_average

_WARM = 1 << 24
"""Once glibc has freed a block of so many bytes, it keeps smaller ones for reuse. Otherwise each
temporary array gets fresh pages from the system, which adds half to the time of a small tree."""


class Sketch(NamedTuple):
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

    def leaf_of(self, weights: Floats, least: float = 0.0) -> Ints:
        """Each row's leaf, numbered from 0. A node of less weight than ``least`` counts as one."""
        before = np.append(0.0, weights[self.rows].cumsum()).tolist()
        firsts, waiting = np.zeros(len(self.rows), np.int64), [0]
        while waiting:
            start, stop = self.spans[node := waiting.pop()]
            firsts[start] = 1
            if self.children[node][0] and before[stop] - before[start] >= least:
                waiting += self.children[node]
        return np.asarray((firsts.cumsum() - 1)[self.rows.argsort()])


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
) -> Callable[[float], Sketch]:
    """The tree, pruned with its prices multiplied by any factor from 1 up.

    ``losses`` counts the splits in a row above each node that did not pay.
    """
    np.empty(_WARM, np.uint8)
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
        costly = (level.n < FEW_ROWS) & (splits.choice > FEW_CUTS)
        losses = _twice(np.where(pays, 0, losses + np.where(costly, COSTLY_LOSS, 1))[split])
        below = level.children(split, splits.holds, ordered=depth + 1 < max_depth)
        starts = np.concatenate([starts[split], starts[split] + below.nodes.sizes[: len(columns)]])
        costs = costs.at(below, _twice(costs.priors[..., split]))
        to_come = np.log(below.nodes.sizes) @ below.nodes.sizes / np.log(size)
        progress(size - int(min(to_come, size * (1 - (depth + 1) / max_depth))), size)


def _chosen(
    search: Search, costs: Costs, depth: int, losses: Ints, may_lose: Bools
) -> tuple[Splits, Bools, Bools] | None:
    """Each node's split, whether it is made, and whether it pays. None if none is made."""
    level, whole = costs.level, costs.nodes.whole
    if not len(level.orders) or not costs.hope[level.n >= 2 * search.min_size].any():
        return None
    splits, bar = search.best(costs), whole - slack_of(whole)
    possible = (splits.cost < np.inf) & (costs.hope > splits.price)
    doubted = splits.cost + splits.price >= bar
    if depth < DOUBTED_LEVELS and not search.objective.fixed_price:
        typical = 0.0 if labels_of(search.objective.model) else whole - splits.typical
        doubted |= whole - splits.cost < LUCKY * np.maximum(typical, splits.price)
    splits = farsighted(search, costs, splits, doubted & may_lose & possible, losses)
    pays = splits.cost + splits.price < bar
    split = possible & (pays | may_lose)
    return (splits, split, pays) if split.any() else None


def _twice(values: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([values, values], axis=-1)


def _pruned(levels: list[_Grown], rows: Ints, left_out: float, factor: float) -> Sketch:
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
    return Sketch(rows, *lists, float(costs[0]) + left_out)
