"""Sets of monomials, statistical queries in batches, and the proofs' rewritings of queries."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations, product
from typing import TypeAlias

import numpy as np

from fmodel.core import Bools, DataError, Floats, Ints, LimitError, show
from fmodel.core._support import ArrayValue, read_only, whole_number
from fmodel.pac._concepts import Bits, Concept, Monomial, as_bits, as_points, labels_from

MAX_MONOMIALS = 1_000_000
CELLS = 2**19
"""How many (query, point) pairs are evaluated at a time."""


@dataclass(frozen=True, eq=False, repr=False)
class Monomials(ArrayValue):
    """Monomials over n variables: a row of signed literals each, padded with zeros in front."""

    n: int
    literals: Ints

    def __post_init__(self) -> None:
        object.__setattr__(self, "literals", read_only(self.literals, np.int64))

    def __len__(self) -> int:
        return len(self.literals)

    def __iter__(self) -> Iterator[Monomial]:
        return (Monomial(filter(None, row)) for row in self.literals.tolist())

    def __getitem__(self, where: slice | Bools | Ints | list[int]) -> "Monomials":
        return Monomials(self.n, self.literals[where])

    def __add__(self, other: "Monomials") -> "Monomials":
        return Monomials(self.n, np.concatenate([self.literals, other.literals]))

    def __repr__(self) -> str:
        return f"<{len(self):,} monomials over {self.n} variables>"

    def holds(self, points: Bits) -> Bits:
        """Whether each monomial holds at each point: (len(self), m)."""
        truth = _literal_table(points)
        held = np.empty((len(self), len(points)), dtype=np.bool_)
        for block in blocks(len(self), len(points)):
            np.logical_and.reduce(truth[self.literals[block].T], out=held[block])
        return held

    def cover(self, points: Bits) -> Bits:
        """Whether any monomial holds, at each point. Eight points share a byte meanwhile."""
        truth = np.packbits(_literal_table(points), axis=1)
        covered = np.zeros(truth.shape[1], dtype=np.uint8)
        for block in blocks(len(self), truth.shape[1]):
            covered |= np.bitwise_or.reduce(np.bitwise_and.reduce(truth[self.literals[block].T]))
        return np.unpackbits(covered, count=len(points)).astype(np.bool_)

    def masses(self, points: Bits, weights: Floats) -> Floats:
        """``self.holds(points) @ weights``, in bounded memory.

        A monomial is a prefix and a last literal. When many share prefixes, one matrix product
        weighs every prefix with every literal, far faster than the monomials one by one.
        """
        width = 2 * self.n + 1
        if len(self) * len(points) <= CELLS or len(self._prefixes[0]) * width > 16 * len(self):
            total = np.zeros(len(self))
            for block in blocks(len(points), max(len(self), width)):
                total += self.holds(points[block]) @ weights[block]
            return total
        prefixes, prefix_of = self._prefixes
        table = np.zeros((len(prefixes), width))
        for block in blocks(len(points), max(len(prefixes), width)):
            weighted = _literal_table(points[block]) * weights[block]
            table += prefixes.holds(points[block]).astype(np.float64) @ weighted.T
        return table[prefix_of, self.literals[:, -1]]

    @cached_property
    def _prefixes(self) -> tuple["Monomials", Ints]:
        prefixes, prefix_of = np.unique(self.literals[:, :-1], axis=0, return_inverse=True)
        return Monomials(self.n, prefixes), prefix_of.reshape(-1)

    def unsubsumed(self) -> "Monomials":
        """Without those that only add literals to another. The disjunction is the same."""
        rows = [tuple(filter(None, row)) for row in self.literals.tolist()]
        present = set(rows)

        def parts(row: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
            return (part for size in range(len(row)) for part in combinations(row, size))

        return self[[i for i, row in enumerate(rows) if present.isdisjoint(parts(row))]]


def _literal_table(points: Bits) -> Bits:
    """Row ``literal`` is that literal at each point, negative rows included; row 0 is true."""
    n = points.shape[1]
    truth = np.empty((2 * n + 1, len(points)), dtype=np.bool_)
    truth[0] = True
    truth[1 : n + 1] = points.T
    np.logical_not(truth[n:0:-1], out=truth[n + 1 :])
    return truth


def blocks(count: int, width: int) -> Iterator[slice]:
    """Cut ``count`` rows of this width into slices of about ``CELLS`` cells."""
    step = max(1, CELLS // max(1, width))
    return (slice(start, start + step) for start in range(0, count, step))


def all_monomials(n: int, k: int) -> Monomials:
    """k-MON: every monomial of at most k literals, the shortest first, so the empty one leads."""
    n, k = whole_number("n", n), whole_number("k", k, least=0)
    k = min(k, n)
    count = sum(math.comb(n, size) * 2**size for size in range(min(k, 30) + 1))
    if count > MAX_MONOMIALS:
        many = f"{count:,}" if count < 10**30 and k <= 30 else "more than 1e14"
        raise LimitError(
            f"there are {many} monomials of at most {k} literals over {n} variables, and the "
            f"limit is {MAX_MONOMIALS:,}; lower k, or use fewer variables"
        )
    return _enumerate(n, k)


@lru_cache(maxsize=8)
def _enumerate(n: int, k: int) -> Monomials:
    width = max(k, 1)
    by_size = [np.zeros((1, width), dtype=np.int64)]
    for size in range(1, k + 1):
        variables = np.array(list(combinations(range(1, n + 1), size)))
        signs = np.array(list(product((1, -1), repeat=size)))
        literals = (signs[:, None, :] * variables).reshape(-1, size)
        by_size.append(np.pad(literals, ((0, 0), (width - size, 0))))
    return Monomials(n, np.concatenate(by_size))


Queries: TypeAlias = Callable[[Bits, Bits], Bits]
"""q queries χ(x, y) at once: points (m, n), labels (m,) -> (q, m)."""

Labels: TypeAlias = tuple[bool, bool]
"""Whether a query accepts y = 0, and whether it accepts y = 1."""

NEGATIVE: Labels = (True, False)
POSITIVE: Labels = (False, True)
EITHER: Labels = (True, True)


@dataclass(frozen=True)
class MonomialQueries:
    """For each monomial m: does m hold at x, with y accepted and x in no monomial of ``outside``?

    These are ordinary ``Queries``. They are also a value, and the rewritings below keep them one,
    so an oracle that recognises them can answer from counts or by a matrix product.
    """

    monomials: Monomials
    accepts: Labels = EITHER
    outside: Monomials | None = None

    def __call__(self, points: Bits, labels: Bits, /) -> Bits:
        points = as_points(points, self.monomials.n)
        held = self.monomials.holds(points)
        held &= self.admits(points, labels)
        return held

    def admits(self, points: Bits, labels: Bits) -> Bits:
        """The condition that all the queries share."""
        accepted = np.where(labels, self.accepts[1], self.accepts[0])
        return accepted & ~self.outside.cover(points) if self.outside else accepted


def size_of(queries: Queries) -> int | None:
    """How many queries the batch has. Only an example can tell that of a plain function."""
    return len(queries.monomials) if isinstance(queries, MonomialQueries) else None


def is_positive(points: Bits, labels: Bits, /) -> Bits:
    """The paper's χ₁, true when y = 1. Its probability is μ(f)."""
    return np.asarray(labels, dtype=np.bool_)[None, :]


def disagrees(h: Concept) -> Queries:
    """The query h(x) ≠ y. Its probability is μ(fΔh)."""
    return lambda points, labels: np.not_equal(labels_from(h, points), labels)[None, :]


def with_label(queries: Queries, label: bool) -> Queries:
    """The paper's χ⁰ and χ¹: (x, y) ↦ χ(x, label)."""
    if isinstance(queries, MonomialQueries):
        return replace(queries, accepts=(queries.accepts[label], queries.accepts[label]))
    return lambda points, labels: apply(queries, points, np.full(len(points), label))


def and_positive(queries: Queries) -> Queries:
    """The paper's χ′: (x, y) ↦ χ(x, 1) and y = 1."""
    if isinstance(queries, MonomialQueries):
        return replace(queries, accepts=(False, queries.accepts[True]))
    positive = with_label(queries, True)
    return lambda points, labels: positive(points, labels) & is_positive(points, labels)


def apply(queries: Queries, points: Bits, labels: Bits, q: int | str = "q") -> Bits:
    """What the queries, perhaps a user's, say of these examples."""
    if not callable(queries):
        raise DataError(f"queries are a function of points and labels, not {show(queries)}")
    return as_bits(queries(points, labels), "what the queries return", (q, len(points)))


def weigh(queries: Queries, points: Bits, labels: Bits, weights: Floats) -> Floats:
    """``queries(points, labels) @ weights``, in bounded memory."""
    if isinstance(queries, MonomialQueries):
        admitted = queries.admits(as_points(points, queries.monomials.n), labels)
        return queries.monomials.masses(points[admitted], weights[admitted])
    first = slice(128)  # few enough points for any batch; they tell us how many queries it has
    total: Floats = apply(queries, points[first], labels[first]) @ weights[first]
    step = max(first.stop, CELLS // max(1, len(total)))
    for start in range(first.stop, len(points), step):
        block = slice(start, start + step)
        total += apply(queries, points[block], labels[block], len(total)) @ weights[block]
    return total
