"""The conditions that a search may use: their prior probabilities, and the rows that meet each.

A column is cut into bins, the last of which holds its missing values. A literal is a set of one
column's bins. Literals of one *form*, such as "above a threshold" or "equal to yes", are equally
likely.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._table import Column, Condition, IsMissing, OneOf, Table, threshold_between
from fmodel.core import Bools, Floats, Ints

QUANTILES = 16  # of each sample; the final thresholds are refined on all the rows
MOST_LEVELS = 200  # the commonest categories get a bin each, and the others share one
LEAST_COUNT = 3  # a rarer category could only name single rows
COLUMN_WEIGHT = 4.0  # in the urn of columns; large, so that one use hardly favours a column
SET_SHARES = (0.4, 0.25, 0.35)  # the prior probability of one category, all but one, and a set
MISSING_SHARE = 0.2  # that of "is missing" and "is not missing", in a column with missing values

Spans = tuple[int, int, int, int]
"""Two ranges of bins, as start, stop, start, stop."""


Form = tuple[float, list[Spans]]
"""The probability of a form, and its literals: they differ in a threshold, or in `or_missing`."""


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

    def condition(self, spans: Ints) -> Condition:
        """The literal in the table's own terms."""
        members = (
            spans[: 4 if spans[3] else 2].searchsorted(np.arange(self.size + 1), "right") % 2 == 1
        )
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
            "missing": ((1 - share) / 2, [(size, size + 1, 0, 0)]),
            "present": ((1 - share) / 2, [(0, size, 0, 0)]),
        } | {
            name: (share * weight, literals + [_or_missing(spans, size) for spans in literals])
            for name, (weight, literals) in plain.items()
        }

    def _sets(self) -> Iterator[tuple[Hashable, Form]]:
        """Each level, all but each level, and the runs from either end of the bins' order.

        That order was taken from the data, so a run pays for being any set of its size.
        """
        size = self.size
        names = [self.column.levels[i] if i >= 0 else None for i in self.edges]
        single, but_one, run = {2: (1, 0, 0), 3: (0.6, 0.4, 0)}.get(size, SET_SHARES)
        for b, name in enumerate(names):
            yield ("=", name), (single / size, [(b, b + 1, 0, 0)])
            if but_one:
                yield ("!=", name), (but_one / size, [(0, b, b + 1, size)])
        for b in range(2, size - 1):
            weight = run / (size - 3) / math.comb(size, b)
            yield frozenset(names[:b]), (weight, [(0, b, 0, 0)])
            yield frozenset(names[b:]), (weight, [(b, size, 0, 0)])


def _thresholds(size: int) -> Iterator[tuple[Hashable, Form]]:
    yield ">=", (0.5, [(b, size, 0, 0) for b in range(1, size)])
    yield "<", (0.5, [(0, b, 0, 0) for b in range(1, size)])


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


Words = NDArray[np.uint64]
"""Sets of rows, 64 rows to a word."""

Records = NDArray[np.void]

LITERAL = np.dtype(
    [
        ("spans", "u4", 4),  # with the bins numbered through all columns
        ("column", "u4"),  # this and the next two are places in ``Space.balls``
        ("form", "u4"),  # shared by the columns of a domain
        ("domain", "u4"),  # a domain is all the columns that have the same forms
        ("alike", "u4"),  # how many literals of its column have its form
    ]
)


class Space(NamedTuple):
    """What a chain sees of the rows and the literals."""

    marked: Words
    others: Words  # a row that is in neither set does not count
    bins: NDArray[np.uint32]  # row, column -> bin
    n_bins: int
    truth: Words  # literal -> rows
    literals: Records
    balls: Floats  # what the urns start with for each column, form and domain, and last in all

    @property
    def ratio(self) -> float:
        """The marked rows for each other row."""
        return float(np.bitwise_count(self.marked).sum() / np.bitwise_count(self.others).sum())


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The numbered literals of a table."""

    columns: tuple[Binned, ...]
    offsets: Ints  # column -> the number of its first bin
    literals: Records
    balls: Floats

    def condition(self, literal: int) -> Condition:
        j = int(self.literals[literal]["column"])
        return self.columns[j].condition(self.literals[literal]["spans"] - self.offsets[j])

    def space(self, rows: Ints, marked: Bools, others: Bools) -> Space:
        """A space over these rows of the table, which may repeat."""
        bins = np.empty((len(rows), len(self.columns)), np.uint32)
        # Row b is the set of rows in the bins before b, modulo 2, so a range is a difference.
        before = np.zeros((self.offsets[-1] + 1, -(-len(rows) // 64)), np.uint64)
        for j, (start, stop) in enumerate(pairwise(self.offsets)):
            bins[:, j] = start + self.columns[j].bins[rows]
            before[start + 1 : stop + 1] = as_words(bins[:, j] == np.arange(start, stop)[:, None])
        before = np.bitwise_xor.accumulate(before, axis=0)
        truth = np.bitwise_xor.reduce(before[self.literals["spans"]], axis=1)
        sides = as_words(marked), as_words(others)
        return Space(*sides, bins, int(self.offsets[-1]), truth, self.literals, self.balls)


def catalogue(table: Table, positive: Bools, unlabeled: Bools) -> Catalogue:
    """The literals of every column that has any, chosen from the rows of these masks."""
    pairs = ((c, c.forms()) for c in (binned(c, positive, unlabeled) for c in table.columns))
    usable = {column: forms for column, forms in pairs if forms}
    offsets = np.cumsum([0, *(column.size + 1 for column in usable)])
    balls, literals = [COLUMN_WEIGHT] * len(usable), []
    places: dict[frozenset[Hashable], tuple[int, dict[Hashable, int]]] = {}
    for j, forms in enumerate(usable.values()):
        if (names := frozenset(forms)) not in places:
            places[names] = len(balls), {name: i for i, name in enumerate(forms, len(balls) + 1)}
            balls += [1.0, *(weight for weight, _ in forms.values())]
        domain, place = places[names]
        for name, (_, alike) in forms.items():
            literals += [(spans, j, place[name], domain, len(alike)) for spans in alike]
    records = np.array(literals, LITERAL)
    records["spans"] = records["spans"] + offsets[records["column"], None]
    return Catalogue(tuple(usable), offsets, records, np.append(balls, COLUMN_WEIGHT * len(usable)))


def as_words(flags: Bools) -> Words:
    """Pack the last axis, which is filled out with zeros to whole words."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view("<u8").astype(np.uint64, copy=False)


RatedList: TypeAlias = tuple[tuple[tuple[int, ...], float], ...]
"""For each rule, the numbers of its conditions and its rate. The last rule has no conditions."""


def mean_rates(lists: Sequence[RatedList], truth: Words, size: int) -> Floats:
    """For each of so many rows, the rate of the first rule that it meets, averaged over lists."""
    total = np.zeros(size)
    cover = cache(lambda body: np.bitwise_and.reduce(truth[list(body)]))  # lists share most rules
    for rules in lists:
        bodies, rates = zip(*rules, strict=True)
        left = ~np.bitwise_or.accumulate(list(map(cover, bodies)))[:-1]
        passed = np.unpackbits(left.view(np.uint8), axis=1, count=size, bitorder="little")
        total += np.take(rates, passed.sum(axis=0, dtype=np.min_scalar_type(len(rules))))
    return total / len(lists)
