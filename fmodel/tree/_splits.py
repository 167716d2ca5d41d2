"""The best split of some rows on one feature: a threshold, or a set of categories."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs import ROUNDING, Costs, checked, first_least
from fmodel.tree._features import GAP, Among, Below, Feature, Test

MOST_GROUPS = 256
"""Past so many categories in a node, the rarest move together."""
ALL_SUBSETS = 8
"""Up to so many categories in a node, every subset is tried."""


class Cut(NamedTuple):
    test: Test
    cost: float
    """Of both sides."""
    choice: float
    """The nats that it takes to state this cut, given its feature."""


@dataclass(frozen=True)
class Splitter:
    """Finds cuts that leave ``min_size`` rows on each side.

    ``given`` is another test. With it, each side is costed as the two leaves that it makes of them.
    """

    costs: Costs
    min_size: int

    def cuts(self, feature: Feature, rows: Ints, given: Test | None = None) -> list[Cut]:
        """The feature's best cuts, one of each form. The rows are in the feature's order."""
        if feature.ranks[rows[0]] == feature.ranks[rows[-1]]:
            return []
        search = self._thresholds if feature.column.ordered else self._subsets
        return list(search(feature, rows, given))

    def _thresholds(self, feature: Feature, rows: Ints, given: Test | None) -> Iterator[Cut]:
        """Gaps are swept once below all the values, and once above."""
        if feature.every_stop is not None:
            gaps, stops = 0, feature.every_stop[: len(rows) - 1]
        else:
            ranks, edges = feature.runs(rows)
            gaps, stops = int(edges[1]) if ranks[0] == GAP else 0, edges[1:-1]
        choice = math.log(2 * len(stops) - 1 if gaps else len(stops))
        if found := self._sweep(rows, stops, given):
            stop, cost = found
            below = bool(gaps) or 2 * stop >= len(rows)  # unforeseen gaps go with the majority
            test = Among(feature, (GAP,)) if stop == gaps else Below.at(feature, rows, stop, below)
            yield Cut(test, cost, choice)
        if gaps and (found := self._sweep(rows := np.roll(rows, -gaps), stops[1:] - gaps, given)):
            stop, cost = found
            yield Cut(Below.at(feature, rows, stop, gaps=False), cost, choice)

    def _sweep(self, rows: Ints, stops: Ints, given: Test | None) -> tuple[int, float] | None:
        """The best of the stops, and its cost."""
        parts, low, high = [(rows, stops)], 0, len(stops)
        if given is not None:
            holds = given.holds(rows)
            before = holds.cumsum()[stops - 1]
            parts = [(rows[holds], before), (rows[~holds], stops - before)]
        for part, own in parts:
            low = max(low, int(own.searchsorted(self.min_size)))
            high = min(high, int(own.searchsorted(len(part) - self.min_size + 1)))
        if low >= high:
            return None
        best, cost = self.costs.least_cut([(part, own[low:high]) for part, own in parts])
        return int(stops[low + best]), cost

    def _subsets(self, feature: Feature, rows: Ints, given: Test | None) -> Iterator[Cut]:
        ranks, edges = feature.runs(rows)
        sizes = edges[1:] - edges[:-1]
        group_of = _pooled(sizes)
        groups, count = group_of.repeat(sizes), min(len(sizes), MOST_GROUPS)
        costs = self._subset_costs(rows, groups, count, given)
        weights = np.bincount(groups)
        masks = _every_subset(count) if count <= ALL_SUBSETS else _climb(costs, weights)
        if (scores := costs(masks)).min() == math.inf:
            return
        mask = masks[best := first_least(scores)]
        larger = 2 * weights[mask].sum() > len(rows)  # unforeseen values go with the majority
        named = mask != (mask[-1] if count < len(sizes) else larger)
        test = Among(feature, tuple(ranks[named[group_of]].tolist()))
        yield Cut(test, float(scores[best]), _subset_choice(count, int(np.count_nonzero(mask))))

    def _subset_costs(
        self, rows: Ints, groups: Ints, count: int, given: Test | None
    ) -> Callable[[Bools], Floats]:
        """The cost of each mask over the groups, which is infinite if a leaf is too small."""
        parts = [(rows, groups)]
        if given is not None:
            holds = given.holds(rows)
            parts = [(rows[part], groups[part]) for part in (holds, ~holds)]
        sizes = np.array([np.bincount(own, minlength=count) for _, own in parts]).T
        most = sizes.sum(axis=0) - self.min_size
        functions = [self.costs.subsets(part, own, count) for part, own in parts]

        def costs(masks: Bools) -> Floats:
            chosen = masks @ sizes
            fits = ((chosen >= self.min_size) & (chosen <= most)).all(axis=1)
            found = np.full(len(masks), math.inf)
            found[fits] = sum(function(masks[fits]) for function in functions)
            return found

        return costs


def _pooled(sizes: Ints) -> Ints:
    """The group of each category: its own, or the last if it is among the rarest of too many."""
    if len(sizes) <= MOST_GROUPS:
        return np.arange(len(sizes))
    groups = np.full(len(sizes), MOST_GROUPS - 1)
    groups[np.argsort(-sizes, kind="stable")[: MOST_GROUPS - 1]] = np.arange(MOST_GROUPS - 1)
    return groups


@cache
def _every_subset(count: int) -> Bools:
    """Each way to part the groups in two, in Gray's order: one group moves at a time."""
    numbers = np.arange(1, 2 ** (count - 1))
    masks: Bools = ((numbers ^ numbers >> 1)[:, None] >> np.arange(count) & 1) == 1
    return masks


def _climb(costs: Callable[[Bools], Floats], sizes: Ints) -> Bools:
    """A subset that no move of one group improves, as a list of one mask.

    Groups are ranked by what a row of each gains from being inside rather than outside. The next
    subset is the best prefix of that ranking, or the best single move.
    """
    moves = np.eye(len(sizes), dtype=np.bool_)
    prefixes = np.tri(len(sizes) - 1, len(sizes), dtype=np.bool_)
    masks, cost = np.vstack([moves, prefixes]), math.inf
    scores, mask = costs(masks), moves[0]
    while scores.min() != math.inf and checked(scores.min()) + ROUNDING * abs(scores.min()) < cost:
        best = first_least(scores)
        mask, cost = masks[best], scores[best]
        moved = costs(mask ^ moves)
        pull = np.where(mask, cost - moved, moved - cost) / sizes
        ranking = np.argsort(pull.astype(np.float32), kind="stable")  # rounded, to keep ties tied
        ranked = np.ascontiguousarray(prefixes[:, np.argsort(ranking)])
        masks, scores = np.vstack([mask ^ moves, ranked]), np.concatenate([moved, costs(ranked)])
    return np.array([mask])


def _subset_choice(count: int, chosen: int) -> float:
    """The nats to state how many groups the lesser side has, and then which they are."""
    return math.log(count // 2 * math.comb(count, chosen) // (2 if 2 * chosen == count else 1))
