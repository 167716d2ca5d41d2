"""The look at pairs of features that tell much together and little apart, as in XOR.

Each feature offers a few rough tests, such as "below the median". Two tests make four cells, and
their interaction is what the cells gain beyond the sum of the tests' own gains. Where one is large,
the tests are refined, and compete with the greedy split over two levels.
"""

import math

import numpy as np

from fmodel._engine import EVIDENCE
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._constants import PAIR_CATEGORIES, PAIR_CELL, PAIR_MARGIN, PAIR_ROWS, PAIR_TESTS
from fmodel.tree._costs import Costs, Given, Level
from fmodel.tree._levels._lines import Lines
from fmodel.tree._levels._splits import Search, Splits, slack_of
from fmodel.tree._levels._subsets import categories


def farsighted(
    search: Search, costs: Costs, greedy: Splits, doubted: Bools, losses: Ints
) -> Splits:
    """The greedy splits, except at doubted nodes where two features do better over two levels."""
    if not doubted.any() or not (found := _interacting(search, costs, greedy, doubted, losses)):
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
    search: Search, costs: Costs, greedy: Splits, doubted: Bools, losses: Ints
) -> tuple[Bools, Bools] | None:
    """The nodes whose best pair beats chance and the greedy split, and one test of each pair."""
    level, pairs, cell = costs.level, search.lines.pairs, search.min_size
    gain = costs.nodes.whole - greedy.cost
    bar = np.where(gain > greedy.price, gain, 0.0)
    if search.objective.what == EVIDENCE:
        cell, bar = max(cell, PAIR_CELL), PAIR_MARGIN * np.maximum(gain, greedy.price)
        doubted = doubted & (level.n >= PAIR_ROWS * (1 + losses))
    bar += search.objective.model.dof / 2 + math.log(max(len(pairs), 1))  # what chance can give
    doubted = doubted & (level.n >= max(4 * cell, math.sqrt(len(pairs)))) & (costs.hope > bar)
    if not len(pairs) or not len(nodes := doubted.nonzero()[0]):
        return None
    tests = _rough_tests(search.lines, level)
    found = costs.interactions(nodes, tests, pairs, cell)
    found[~np.isfinite(found)] = -np.inf
    most = found.max(axis=1)
    if not (strong := most > bar[nodes]).any():
        return None
    best = (found >= (most - slack_of(costs.nodes.whole[nodes]))[:, None]).argmax(axis=1)
    chosen, test = np.zeros_like(doubted), np.zeros(len(doubted), np.int64)
    chosen[nodes[strong]], test[nodes] = True, pairs[best, 0]
    return chosen, tests[level.nodes.spread(test), np.arange(len(level.rows))]


def _refined(search: Search, costs: Costs, holds: Bools) -> Splits:
    """The best split given a rough test, then the best given that split, and so once more."""
    for _ in range(3):
        parts = (costs.level.weighted(side) for side in (holds, ~holds))
        given = Given(*(costs.at(part, costs.priors, inherited=False) for part in parts))
        splits = search.best(costs, given)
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
