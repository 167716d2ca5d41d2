"""The bridge between the two papers: counts of monomials are a sufficient statistic.

Denis's learner of k-DNF asks only how often each monomial holds among the positives and among the
unlabeled points. Those counts can be added to, removed from and merged, so they are a ``Summary``.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from operator import add, sub

import numpy as np

from fmodel._table import Column, TableLike, read_stacked
from fmodel.core import Batch, DataError, Floats, fallible, show
from fmodel.core._batches import as_rows
from fmodel.core._support import whole_number
from fmodel.pac import (
    Ask,
    Bits,
    Distribution,
    Dnf,
    MonomialQueries,
    Monomials,
    OracleError,
    PositiveStat,
    Queries,
    UnlabeledStat,
    all_monomials,
    as_points,
    as_tolerance,
    effectful,
    exact_unlabeled_stat,
)
from fmodel.pu._prior import as_prior


@dataclass(frozen=True, repr=False)
class MonomialCounts:
    """How many positive and how many unlabeled points meet each monomial of at most k literals.

    The empty monomial comes first, so the first counts are the sizes of the two samples.

    >>> s = MonomialCounter(1, 1, one_table=False).ss([(1, 1), (1, 0), (0, 0)])
    >>> s.positive, s.unlabeled  # true, x1, ¬x1
    ((1, 1, 0), (2, 1, 1))
    """

    n: int
    k: int
    positive: tuple[int, ...]
    unlabeled: tuple[int, ...]

    def __post_init__(self) -> None:
        size = len(all_monomials(self.n, self.k))
        for counts in (self.positive, self.unlabeled):
            if type(counts) is not tuple or len(counts) != size or set(map(type, counts)) != {int}:
                raise DataError(f"expected a tuple of {size:,} whole numbers, not {show(counts)}")
            singles = counts[1 : 2 * self.n + 1]
            totals = set(map(add, singles[: self.n], singles[self.n :]))
            if min(counts) < 0 or max(counts) > counts[0] or not totals <= {counts[0]}:
                raise DataError(
                    f"no points have the counts {show(counts)}; remove only rows that were added"
                )

    def oracles(self) -> tuple[PositiveStat, UnlabeledStat]:
        """Oracles that answer queries about these monomials, and no others, from the counts."""
        monomials = all_monomials(self.n, self.k)
        return (
            PositiveStat(_answering(monomials, self.positive, "positive")),
            UnlabeledStat(_answering(monomials, self.unlabeled, "unlabeled")),
        )

    def __repr__(self) -> str:
        sizes = f"{self.positive[0]:,} positive and {self.unlabeled[0]:,} unlabeled points"
        return f"<counts of {len(self.positive):,} monomials in {sizes}>"


@dataclass(frozen=True)
class MonomialCounter:
    """The ``Mergeable`` summary whose statistic is ``MonomialCounts``.

    A row is n bits and then one more, which is set on a known positive. With ``one_table=True``
    the rows are a sample of everyone, so a marked row counts as unlabeled too. With
    ``one_table=False`` they are two samples, and the last bit says which a row is from.

    >>> counter = MonomialCounter(2, 2, one_table=True)
    >>> counter.merge_ss(counter.ss([(1, 1, 1)]), counter.ss([(0, 1, 0)]))
    <counts of 9 monomials in 1 positive and 2 unlabeled points>
    """

    n: int
    k: int
    _: KW_ONLY
    one_table: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole_number("n", self.n))
        object.__setattr__(self, "k", whole_number("k", self.k, least=0))
        all_monomials(self.n, self.k)  # refuses at once if there are too many

    def ss(self, xs: Batch[Batch[object]], /) -> MonomialCounts:
        bits = as_points(np.column_stack(as_rows(xs, self.n + 1).columns))
        points, marked = bits[:, :-1], bits[:, -1]
        unlabeled = points if self.one_table else points[~marked]
        return MonomialCounts(self.n, self.k, self._count(points[marked]), self._count(unlabeled))

    def add_ss(self, s: MonomialCounts, xs: Batch[Batch[object]], /) -> MonomialCounts:
        return self._combine(add, s, self.ss(xs))

    def remove_ss(self, s: MonomialCounts, xs: Batch[Batch[object]], /) -> MonomialCounts:
        return self._combine(sub, s, self.ss(xs))

    def merge_ss(self, a: MonomialCounts, b: MonomialCounts, /) -> MonomialCounts:
        return self._combine(add, a, b)

    def _count(self, points: Bits) -> tuple[int, ...]:
        masses = all_monomials(self.n, self.k).masses(points, np.ones(len(points)))
        return tuple(masses.astype(np.int64).tolist())

    def _combine(
        self, operation: Callable[[int, int], int], a: MonomialCounts, b: MonomialCounts
    ) -> MonomialCounts:
        for s in (a, b):
            if (s.n, s.k) != (self.n, self.k):
                raise DataError(
                    f"these counts have n={s.n} and k={s.k}, but the counter has n={self.n} and "
                    f"k={self.k}; use one counter throughout"
                )
        positive = tuple(map(operation, a.positive, b.positive))
        unlabeled = tuple(map(operation, a.unlabeled, b.unlabeled))
        return MonomialCounts(self.n, self.k, positive, unlabeled)


@fallible
def learn_dnf(s: MonomialCounts, *, prior: float | None = None) -> Dnf:
    """Denis's k-DNF from counts, with sampling error in the place of the paper's tolerances.

    The weight is the least u(m)/p(m), as in Proposition 3. A monomial is kept if it may well hold
    on no negatives, and surely holds on few. With enough points that is the paper's hypothesis.

    >>> from fmodel import run
    >>> rows = [(a, b, a and not b) for a in (0, 1) for b in (0, 1)] * 500
    >>> print(run(learn_dnf(MonomialCounter(2, 2, one_table=True).ss(rows))))
    x1 ∧ ¬x2
    """
    p, u = _shares(s.positive, "positive"), _shares(s.unlabeled, "unlabeled")
    seen = np.flatnonzero(p)
    p, u, sizes = p[seen], u[seen], (s.positive[0], s.unlabeled[0])
    slack = sum(math.sqrt(math.log(40) / (2 * size)) for size in sizes)
    best = np.argmin((u + slack) / p)
    weight = min(1.0, u[best] / p[best]) if prior is None else as_prior(prior)
    negatives = u - weight * p
    noise = np.sqrt((u * (1 - u) + 1 / sizes[1]) / sizes[1] + weight**2 * p * (1 - p) / sizes[0])
    kept = (negatives <= 3 * noise) & (np.maximum(negatives, 0) + 3 * noise <= u / 4 + 1e-12)
    return Dnf(all_monomials(s.n, s.k)[seen[kept]].unsubsumed())


@fallible
def table_oracles(positives: TableLike, unlabeled: TableLike) -> tuple[PositiveStat, UnlabeledStat]:
    """Oracles that answer any query with its share of the rows of two tables of booleans.

    The variables are the columns of ``positives``, in order. A share is exact for its table, but
    as a statement about everyone it has the table's sampling error, whatever the tolerance.

    >>> from fmodel import run
    >>> from fmodel.pac import dnf_weight
    >>> oracles = run(table_oracles([[1, 0], [1, 1]], [[0, 0], [0, 1], [1, 0], [1, 1]]))
    >>> run(dnf_weight(2, 1)(*oracles, 0.1))
    0.5
    """
    table, size = read_stacked(positives, unlabeled, ("`positives`", "`unlabeled`"))
    points = np.column_stack([_bits(column) for column in table.columns])
    above, below = (exact_unlabeled_stat(Distribution(x)) for x in np.split(points, [size]))
    return PositiveStat(above.ask), below


def _bits(column: Column) -> Bits:
    binary = column.kind in ("boolean", "number") and np.isin(column.values, (0, 1)).all()
    if not binary or column.missing.any():
        raise DataError(
            f"column {show(column.name)} must hold booleans, or zeros and ones, with none missing; "
            "turn it into yes-or-no questions, or use learn_rules, which takes any column"
        )
    return column.values.astype(np.bool_)


def _shares(counts: tuple[int, ...], title: str) -> Floats:
    if not counts[0]:
        raise DataError(f"no {title} point has been counted yet; add some")
    return np.array(counts, dtype=np.float64) / counts[0]


def _answering(monomials: Monomials, counts: tuple[int, ...], title: str) -> Ask:
    position = {m: i for i, m in enumerate(monomials)}

    @effectful
    def answer(queries: Queries, tolerance: float) -> Floats:
        as_tolerance(tolerance)
        if isinstance(queries, MonomialQueries) and not queries.outside:
            found = [position.get(m, -1) for m in queries.monomials]
            if -1 not in found:
                return _shares(counts, title)[found] * queries.accepts[True]
        raise OracleError(
            "counts can answer only for the monomials that were counted; give dnf_learner and "
            "dnf_weight the counter's n and k, with cover=False, or use table_oracles"
        )

    return answer
