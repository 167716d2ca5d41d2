"""The conditions that a search may use, each with its prior probability.

A column is cut into bins, the last of which holds its missing values. A literal is a set of one
column's bins. Literals of one *form*, such as "above a threshold" or "equal to yes", are equally
likely.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmodel._table import Column, Condition, IsMissing, OneOf, threshold_between
from fmodel.core import Bools, Ints
from fmodel.pu._tuning import LEAST_COUNT, MISSING_SHARE, MOST_LEVELS, QUANTILES, SET_SHARES

Spans = tuple[int, int, int, int]
"""Two ranges of bins, as start, stop, start, stop."""


@dataclass(frozen=True)
class Form:
    """Literals that differ only in their threshold and in whether a missing value meets them."""

    weight: float
    literals: tuple[Spans, ...]


@dataclass(frozen=True, eq=False)
class Binned:
    """A column in bins. Bin ``size`` holds the missing values.

    For an ordered column, ``edges[b]`` is the least value of bin ``b``, and ``before[b]`` the next
    value below it. For categories, it is the bin's level, or -1 for all the rare ones together.
    """

    column: Column
    bins: Ints
    edges: NDArray[Any]
    before: NDArray[Any]

    @property
    def size(self) -> int:
        return len(self.edges)

    def members(self, spans: Spans) -> Bools:
        b = np.arange(self.size + 1)
        return ((spans[0] <= b) & (b < spans[1])) | ((spans[2] <= b) & (b < spans[3]))

    def condition(self, spans: Spans) -> Condition:
        """The literal in the table's own terms."""
        members = self.members(spans)
        inside, missing = members[:-1], bool(members[-1])
        if inside.all() or not inside.any():
            return IsMissing(self.column.name, negated=not missing)
        if self.column.ordered:
            b = int(np.argmax(inside != inside[0]))
            low, high = self.before[b], self.edges[b]
            return threshold_between(self.column, low, high, above=inside[b], or_missing=missing)
        rare = self.edges < 0
        negated = bool(inside[rare].any() if rare.any() else inside.mean() > 0.5)
        values = tuple(self.column.levels[i] for i in sorted(self.edges[inside != negated]))
        return OneOf(self.column.name, values, negated, missing)

    def forms(self) -> Mapping[Hashable, Form]:
        """The forms by name. Their weights sum to 1, less that of the sets which are left out."""
        size = self.size
        plain = dict(_thresholds(size) if self.column.ordered else self._sets()) if size > 1 else {}
        if not self.column.missing.any() or size == 0:
            return plain
        share = 1 - MISSING_SHARE if plain else 0.0
        return {
            "missing": Form((1 - share) / 2, ((size, size + 1, 0, 0),)),
            "present": Form((1 - share) / 2, ((0, size, 0, 0),)),
        } | {
            name: Form(share * f.weight, (*f.literals, *(_or_missing(s, size) for s in f.literals)))
            for name, f in plain.items()
        }

    def _sets(self) -> Iterator[tuple[Hashable, Form]]:
        """Each level, all but each level, and the runs from either end of the bins' order.

        That order was taken from the data, so a run pays for being any set of its size.
        """
        size = self.size
        names = [self.column.levels[i] if i >= 0 else None for i in self.edges]
        single, but_one, run = {2: (1, 0, 0), 3: (0.6, 0.4, 0)}.get(size, SET_SHARES)
        for b, name in enumerate(names):
            yield ("=", name), Form(single / size, ((b, b + 1, 0, 0),))
            if but_one:
                yield ("!=", name), Form(but_one / size, ((0, b, b + 1, size),))
        for b in range(2, size - 1):
            weight = run / (size - 3) / math.comb(size, b)
            yield frozenset(names[:b]), Form(weight, ((0, b, 0, 0),))
            yield frozenset(names[b:]), Form(weight, ((b, size, 0, 0),))


def _thresholds(size: int) -> Iterator[tuple[Hashable, Form]]:
    yield ">=", Form(0.5, tuple((b, size, 0, 0) for b in range(1, size)))
    yield "<", Form(0.5, tuple((0, b, 0, 0) for b in range(1, size)))


def _or_missing(spans: Spans, size: int) -> Spans:
    start, stop, second, end = spans
    return (start, stop, second if end else size, size + 1)


def binned(column: Column, positive: Bools, unlabeled: Bools) -> Binned:
    """Bins for every row, chosen by looking only at the rows of these two masks."""
    distinct, codes = column.ranked()
    seen = [codes[rows & ~column.missing] for rows in (positive, unlabeled)]
    if column.ordered:
        starts = _starts(seen, len(distinct))
        bins = np.where(column.missing, len(starts), np.searchsorted(starts, codes, "right") - 1)
        return Binned(column, bins, distinct[starts], distinct[starts - 1])
    p, u = (np.bincount(found, minlength=len(distinct)) for found in seen)
    common = np.argsort(-(p / positive.sum() + u / unlabeled.sum()), kind="stable")
    common = common[(p + u)[common] >= LEAST_COUNT][:MOST_LEVELS]
    levels = common[np.argsort((p[common] + positive.mean()) / (p + u + 1)[common], kind="stable")]
    if len(levels) < len(distinct):
        levels = np.concatenate([[-1], levels])
    bin_of = np.zeros(len(distinct) + 1, np.int64)
    bin_of[levels] = np.arange(len(levels))
    bin_of[-1] = len(levels)
    return Binned(column, bin_of[codes], levels, levels)


def _starts(samples: list[NDArray[np.int32]], distinct: int) -> Ints:
    """The ranks at which bins start: quantiles of each sample, and the ends of its range."""
    if distinct <= 2 * QUANTILES:
        return np.arange(distinct)
    starts: list[NDArray[Any]] = [np.zeros(1, np.int64)]
    for ranks in filter(len, samples):
        lower, upper = np.array_split(np.sort(ranks), 2)
        steps = np.linspace(0, 1, QUANTILES // 2 + 1)
        starts.append(np.quantile(lower, steps, method="lower"))
        starts.append(np.quantile(upper if len(upper) else lower, steps[1:], method="higher") + 1)
    found = np.unique(np.concatenate(starts))
    if len(found) < QUANTILES:  # one value fills most of the column, so spread the rest by rank
        found = np.union1d(found, np.linspace(0, distinct, QUANTILES, dtype=np.int64))
    return found[found < distinct]
