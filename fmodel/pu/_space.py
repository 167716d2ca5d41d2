"""The conditions that a search may use: their prior probabilities, and the rows that meet each.

A column is cut into bins, the last of which holds its missing values. A literal is a set of one
column's bins. Literals of one *form*, such as "above a threshold" or "equal to yes", are equally
likely.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmodel._table import Column, Condition, IsMissing, OneOf, Table, threshold_between
from fmodel.core import Bools, Floats, Ints

QUANTILES = 16  # of each sample; the final thresholds are refined on all the rows
MOST_LEVELS = 200  # the commonest categories get a bin each, and the others share one
LEAST_COUNT = 3  # a rarer category could only name single rows
SET_SHARES = (0.4, 0.25, 0.35)  # the prior probability of one category, all but one, and a set
MISSING_SHARE = 0.2  # that of "is missing" and "is not missing", in a column with missing values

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


Words = NDArray[np.uint64]
"""Sets of rows, 64 rows to a word."""


@dataclass(frozen=True, eq=False)
class Space:
    """The rows and the literals. Marked rows fill the first ``split`` words, and the others follow.

    Literals are grouped by form, and forms by column; ``first_form`` and ``first_literal`` say
    where each group starts. Columns with the same forms are of one *domain*, and a form has the
    same *tag* in all of them.
    """

    split: int
    active: Words  # the rows that count
    bins: NDArray[np.uint32]  # row, column -> bin, numbered through all columns
    truth: Words  # literal -> rows
    spans: Ints  # literal -> two ranges of bins
    form: Ints  # literal -> form
    first_literal: Ints
    weight: Floats  # form -> base probability in its column
    tag: Ints  # form -> tag
    column: Ints  # form -> column
    first_form: Ints
    domain: Ints  # column -> domain


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The numbered literals of a table, and the part of a ``Space`` that is about them."""

    columns: tuple[Binned, ...]
    literals: tuple[tuple[int, Spans], ...]
    index: Mapping[str, NDArray[Any]]

    def condition(self, literal: int) -> Condition:
        j, spans = self.literals[literal]
        return self.columns[j].condition(spans)

    def space(self, marked: Ints, others: Ints, active: Bools | None = None) -> tuple[Space, Ints]:
        """A space over these rows of the table, and the bit that each has, ``marked`` first."""
        split = -(-len(marked) // 64)
        places = np.concatenate([np.arange(len(marked)), 64 * split + np.arange(len(others))])
        rows = np.zeros(64 * (split + -(-len(others) // 64)), np.int64)
        rows[places] = np.concatenate([marked, others])
        counted = np.zeros(len(rows), np.bool_)
        counted[places] = True if active is None else active[rows[places]]
        offsets = np.cumsum([0, *(c.size + 1 for c in self.columns)])
        bins = np.stack([c.bins[rows] for c in self.columns], axis=1) + offsets[:-1]
        spans = np.array([s for _, s in self.literals]) + offsets[[[j] for j, _ in self.literals]]
        # Row b is the set of rows in the bins before b, modulo 2, so a range is a difference.
        before = np.zeros((offsets[-1] + 1, len(rows) // 64), np.uint64)
        for j in range(len(self.columns)):
            own = np.arange(offsets[j], offsets[j + 1])
            before[own + 1] = as_words(bins[:, j] == own[:, None])
        before = np.bitwise_xor.accumulate(before, axis=0)
        truth = np.bitwise_xor.reduce(before[spans], axis=1)
        space = Space(split, as_words(counted), bins.astype(np.uint32), truth, spans, **self.index)
        return space, places


def as_words(flags: Bools) -> Words:
    """Pack the last axis, which is filled out with zeros to whole words."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view("<u8").astype(np.uint64, copy=False)


def first_met(covers: Words) -> Ints:
    """For each row, the position of the first of these sets that holds it, or ``len(covers)``."""
    left = ~np.bitwise_or.accumulate(covers, axis=0)
    passed = np.unpackbits(left.view(np.uint8), axis=1, bitorder="little")
    first: Ints = passed.sum(axis=0, dtype=np.min_scalar_type(len(covers))).astype(np.int64)
    return first


def catalogue(table: Table, positive: Bools, unlabeled: Bools) -> Catalogue:
    """The literals of every column that has any, chosen from the rows of these masks."""
    pairs = ((c, c.forms()) for c in (binned(c, positive, unlabeled) for c in table.columns))
    usable = [(column, forms) for column, forms in pairs if forms]
    domains = _numbered([frozenset(forms) for _, forms in usable])
    flat = [(j, *pair) for j, (_, forms) in enumerate(usable) for pair in forms.items()]
    sizes = [len(form.literals) for _, _, form in flat]
    index = {
        "form": np.repeat(np.arange(len(flat)), sizes),
        "first_literal": np.cumsum([0, *sizes]),
        "weight": np.array([form.weight for _, _, form in flat]),
        "tag": _numbered([(domains[j], name) for j, name, _ in flat]),
        "column": np.array([j for j, _, _ in flat]),
        "first_form": np.cumsum([0, *(len(forms) for _, forms in usable)]),
        "domain": domains,
    }
    literals = tuple((j, spans) for j, _, form in flat for spans in form.literals)
    return Catalogue(tuple(column for column, _ in usable), literals, index)


def _numbered(keys: Sequence[Hashable]) -> Ints:
    numbers = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys], dtype=np.int64)
