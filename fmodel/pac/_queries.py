"""Statistical queries, in batches, and the rewritings of them that the paper's proofs use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from fmodel.core import DataError, Floats, show
from fmodel.pac._bits import Bits, Concept, as_bits, as_points, labels_from
from fmodel.pac._monomials import CELLS, Monomials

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
