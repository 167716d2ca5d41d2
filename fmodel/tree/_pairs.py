"""A quick screen for two features that tell much together and little apart.

Each feature offers a few rough tests, such as "below the median". Two tests make four cells, and
their interaction is what the cells gain beyond the sum of the tests' own gains.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fmodel.core import Bools, Ints
from fmodel.tree._costs import first_least
from fmodel.tree._features import GAP, Among, Below, Feature, Orders, Test
from fmodel.tree._splits import Splitter

MOST_TESTS = 256
_CATEGORIES = 3  # the commonest, of each feature
_SAMPLE = 512  # the rows screened where a split pays already, and the fewest screened anywhere
_WORK = 1 << 22  # rows times pairs, where none pays
_GOLDEN = (math.sqrt(5) - 1) / 2


def interacting(
    features: Sequence[Feature],
    orders: Orders,
    splitter: Splitter,
    dof: int,
    gain: float,
    price: float,
) -> tuple[Test, Test] | None:
    """The tests that interact most, if that beats chance and the gain of the best single split."""
    n, pays = orders.shape[1], gain > price
    if len(features) < 2 or n < 4 * splitter.min_size:
        return None
    tests = _rough_tests(features, orders)
    if len(tests) < 2:
        return None
    rows = _spread(orders[0], _SAMPLE if pays else max(_SAMPLE, 2 * _WORK // len(tests) ** 2))
    holds = np.array([test.holds(rows) for test in tests])
    pairs = _crossable(tests, holds, splitter.min_size)
    if not len(pairs):
        return None
    used, places = np.unique(pairs, return_inverse=True)
    costs = splitter.costs.crossings(rows, holds, np.vstack([np.stack([used, used], 1), pairs]))
    whole = splitter.costs.whole(rows)
    gains = whole - costs[: len(used)]
    beyond = costs[len(used) :] + gains[places.reshape(-1, 2)].sum(axis=1)
    best = first_least(beyond)
    interaction = whole - beyond[best] - dof / 2 - math.log(len(pairs))
    if interaction <= (max(price / 2, gain * len(rows) / n) if pays else 0):
        return None
    return tests[pairs[best, 0]], tests[pairs[best, 1]]


def _crossable(tests: Sequence[Test], holds: Bools, min_size: int) -> Ints:
    """The pairs of tests, on two features, whose four cells could all be leaves."""
    owners = np.array([test.feature.column.name for test in tests])
    both = (ones := holds.astype(np.float64)) @ ones.T
    only = both.diagonal()[:, None] - both
    smallest = np.minimum.reduce([both, only, only.T, holds.shape[1] - both - only - only.T])
    return np.argwhere(np.triu((smallest >= min_size) & (owners[:, None] != owners)))


def _rough_tests(features: Sequence[Feature], orders: Orders) -> list[Test]:
    """Every feature's first test before any feature's second, as far as there is room."""
    offers = [list(_offered(*pair)) for pair in zip(features, orders, strict=True)]
    return [own[i] for i in range(_CATEGORIES) for own in offers if i < len(own)][:MOST_TESTS]


def _offered(feature: Feature, rows: Ints) -> Iterator[Test]:
    """The commonest categories; or else the cut nearest the median, and the gaps."""
    if feature.column.ordered and feature.every_stop is not None:
        yield Below.at(feature, rows, len(rows) // 2, gaps=False)
        return
    ranks, edges = feature.runs(rows)
    if not feature.column.ordered:
        commonest = ranks[(edges[:-1] - edges[1:]).argsort(kind="stable")].tolist()
        count = _CATEGORIES if len(ranks) > 2 else len(ranks) - 1
        yield from (Among(feature, (rank,)) for rank in commonest[:count])
        return
    first = int(ranks[0] == GAP)
    if len(stops := edges[first + 1 : -1]):
        middle = stops[np.abs(2 * stops - len(rows) - edges[first]).argmin()]
        yield Below.at(feature, rows, middle, gaps=False)
    if first and len(ranks) > 1:
        yield Among(feature, (GAP,))


def _spread(rows: Ints, size: int) -> Ints:
    """At most so many of the rows, at steps of the golden ratio, which no period can match."""
    if len(rows) <= size:
        return rows
    return np.sort(rows)[(np.arange(size) * _GOLDEN % 1 * len(rows)).astype(np.int64)]
