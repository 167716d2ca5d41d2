"""The best split of some rows on one feature: a threshold, or a set of categories."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from fmodel.core._errors import DataError
from fmodel.core._types import Bools, Floats, Ints
from fmodel.tree._costs import Costs
from fmodel.tree._features import GAP, Among, Below, Feature, Test

MOST_GROUPS = 256
"""Past so many categories in a node, the rarest move together."""
ALL_SUBSETS = 8
"""Up to so many categories in a node, every subset is tried."""
ROUNDING = 1e-12
"""Costs that differ by less than this share of their size are equal."""


class Cut(NamedTuple):
    test: Test
    cost: float
    """Of both sides."""
    choice: float
    """The nats that it takes to state this cut, given its feature."""


def checked(cost: float) -> float:
    if not math.isfinite(cost):
        raise DataError(
            f"the model gives some rows a cost of {cost} at their own mle, so splits cannot be "
            "compared; raise min_size, keep the estimate off the edge of its range (as a floor "
            "on a variance does), use xlogy for 0 * log(0), or rescale targets that overflow"
        )
    return cost


def first_least(costs: Floats) -> int:
    """The first position of the least cost, where rounding does not count as a difference."""
    least = checked(float(costs.min()))
    return int((costs <= least + ROUNDING * abs(least)).argmax())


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
        if feature.distinct:
            gaps, stops = 0, np.arange(1, len(rows))
        else:
            ranks = feature.ranks.take(rows)
            stops = (ranks[1:] != ranks[:-1]).nonzero()[0] + 1
            gaps = int(stops[0]) if ranks[0] == GAP else 0
        choice = math.log(2 * len(stops) - 1 if gaps else len(stops))
        if found := self._sweep(rows, stops, given):
            stop, cost = found
            below = bool(gaps) or 2 * stop >= len(rows)  # unforeseen gaps go with the majority
            test = Below(feature, int(rows[stop - 1]), int(rows[stop]), gaps=below)
            yield Cut(Among(feature, (GAP,)) if stop == gaps else test, cost, choice)
        if gaps and (found := self._sweep(rows := np.roll(rows, -gaps), stops[1:] - gaps, given)):
            stop, cost = found
            yield Cut(
                Below(feature, int(rows[stop - 1]), int(rows[stop]), gaps=False), cost, choice
            )

    def _sweep(self, rows: Ints, stops: Ints, given: Test | None) -> tuple[int, float] | None:
        """The best of the stops, and its cost."""
        if given is None:
            parts = [(rows, stops)]
        else:
            holds = given.holds(rows)
            before = holds.cumsum()[stops - 1]
            parts = [(rows[holds], before), (rows[~holds], stops - before)]
        low = max(own.searchsorted(self.min_size) for _, own in parts)
        high = min(own.searchsorted(len(part) - self.min_size + 1) for part, own in parts)
        if low >= high:
            return None
        first, *others = (self.costs.cuts(part, own[low:high]) for part, own in parts)
        best = first_least(costs := sum(others, first))
        return int(stops[low + best]), float(costs[best])

    def _subsets(self, feature: Feature, rows: Ints, given: Test | None) -> Iterator[Cut]:
        ranks = feature.ranks.take(rows)
        starts = np.append(0, (ranks[1:] != ranks[:-1]).nonzero()[0] + 1)
        sizes = np.append(starts[1:], len(rows)) - starts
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
        test = Among(feature, tuple(ranks[starts[named[group_of]]].tolist()))
        yield Cut(test, float(scores[best]), _subset_choice(count, int(mask.sum())))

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
    """Each way to part the groups in two, in Gray's order: one group moves from each to the next."""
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
        masks, scores = np.vstack([mask ^ moves, ranked]), np.append(moved, costs(ranked))
    return mask[None]


def _subset_choice(count: int, chosen: int) -> float:
    """The nats to state how many groups the lesser side has, and then which they are."""
    return math.log(count // 2 * math.comb(count, chosen) // (2 if 2 * chosen == count else 1))
