"""The statistic of the Gaussian families: the count, the sums, and the sums of products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache

from fmodel.core import DataError, ParameterError
from fmodel.models.statistics._exact import Pairs, dyadics, ratio, root_ratio
from fmodel.models.statistics._statistic import Statistic

MOST_COLUMNS = 1000
"""The limit on a row, whose statistic grows with the square of its length."""
SURE_BITS = 240
"""Of the bits that scaling keeps, those that any number of its roundings leaves right."""
_UNDERFLOW_BITS = 2148  # a variance that has faded below this has an sd that no double holds


@cache
def _moment_pairs(dim: int, diagonal: bool) -> Pairs:
    return tuple(
        (i, j) for i in range(dim + 1) for j in range(i, i + 1 if diagonal and i else dim + 1)
    )


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Statistic):
    """The exact first and second moments of some numbers, or of some rows of numbers.

    The numbers are the count, the sum of each column, and the sum of the products of each two
    columns i <= j, by rows; or, if ``diagonal``, of each column with itself alone.

    >>> from fmodel.models import Gaussian
    >>> s = Gaussian().ss([1e9 + 1, 1e9 + 2, 1e9 + 3])
    >>> s.n, s.mean(), s.variance(ddof=1)
    (3, 1000000002.0, 1.0)
    """

    diagonal: bool = False
    faded: float = field(default=0.0, kw_only=True, metadata={"since": 3})
    """``n`` less the sum of the squares of the weights that fading has left. It is no part of the
    value, and says only what ``ddof`` takes away: ``n**2 / (n - faded)`` items are in effect."""

    @property
    def dim(self) -> int:
        """The number of columns."""
        size = len(self.numerators)
        return size // 2 if self.diagonal else math.isqrt(2 * size) - 1

    def mean(self, column: int = 0) -> float:
        """The mean of one column."""
        self._divisor(0)
        return self._raw(0, self._index(column)) / self.numerators[0]

    def covariance(self, i: int, j: int, *, ddof: float = 0) -> float:
        """The centred products of two columns, summed and divided by ``n - ddof``."""
        top, bottom = self._divisor(ddof)
        return ratio(self._centred(self._index(i), self._index(j)) * bottom, top)

    def variance(self, column: int = 0, *, ddof: float = 0) -> float:
        """The squared deviations of one column, summed and divided by ``n - ddof``."""
        return self.covariance(column, column, ddof=ddof)

    def sd(self, column: int = 0, *, ddof: float = 0) -> float:
        """The root of ``variance``, which is right even where that overflows."""
        top, bottom = self._divisor(ddof)
        i = self._index(column)
        return root_ratio(max(self._centred(i, i), 0) * bottom, top)

    def _index(self, column: int) -> int:
        if not 0 <= column < self.dim:
            raise ParameterError(f"there is no column {column} among {self.dim}; they start at 0")
        return column + 1

    def _weight_of(self, items: float) -> float:
        """The weight of so many typical items, which is less than their number once they fade."""
        return items * (1 - self.faded / self.n) if items and self.faded else items

    def _faded(self, factor: float) -> "Moments":
        s, kept = self._scaled(factor), min(factor, 1.0)
        vars(s)["faded"] = factor * (self.n * (1 - kept) + kept * self.faded)
        return s

    def _plus(self, other: "Moments", sign: int = 1) -> "Moments":
        s = super()._plus(other, sign)
        vars(s)["faded"] = self.faded + sign * other.faded
        return s

    def _simplest(self) -> "Moments":
        return replace(super()._simplest(), faded=self.faded)

    def _divisor(self, ddof: float) -> tuple[int, int]:
        """``n * (n - ddof)`` as a fraction, in the units of ``_centred``."""
        n = self.numerators[0]
        lost = self._weight_of(ddof)
        top, bottom = lost.as_integer_ratio() if isinstance(lost, float) else (int(lost), 1)
        if n <= 0 or (rest := n * bottom - (top << self.scale)) <= 0:
            raise DataError(
                f"this estimate needs more than {max(ddof, 0):g} items but the statistic has "
                f"{self.n:g}; add more data first"
            )
        return n * rest, bottom

    def _raw(self, i: int, j: int) -> int:
        """The numerator of the sum of ``z[i] * z[j]``, where z is the row with a 1 in front."""
        i, j = min(i, j), max(i, j)
        if i == 0:
            return self.numerators[j]
        if not self.diagonal:
            return self.numerators[i * self.dim - i * (i - 1) // 2 + j]
        if i != j:
            raise DataError('a diagonal statistic has no covariances; use covariance="full"')
        return self.numerators[self.dim + i]

    def _centred(self, i: int, j: int) -> int:
        """The covariance of ``z[i]`` and ``z[j]``, times the square of the first numerator."""
        whole = self.numerators[0] * self._raw(i, j)
        exact = whole - self.numerators[i] * self.numerators[j]
        return exact if abs(exact) > self._rounding(whole, self.numerators[0]) else 0

    def _rounding(self, terms: int, unit: int) -> int:
        """The most that scaling's rounding can leave of terms this large that should cancel.

        ``unit`` is what a square of 1 for each item would add to them.
        """
        if not self.weighted:
            return 0
        return (abs(terms) >> SURE_BITS) + (self.numerators[0] * unit >> _UNDERFLOW_BITS)

    def _squares(self, combination: Sequence[float]) -> tuple[int, int]:
        """The sum over the rows of ``(combination @ z) ** 2``, as a fraction."""
        c, scale = dyadics(combination)
        terms = zip(self._pairs(), self.numerators, strict=True)
        products = [c[i] * c[j] * m << (i != j) for (i, j), m in terms]
        total, rounding = sum(products), self._rounding(max(products), 1 << 2 * scale)
        return total if total > rounding else 0, 1 << 2 * scale + self.scale

    def _column(self, column: int) -> "Moments":
        i = self._index(column)
        numerators = self.numerators[0], self.numerators[i], self._raw(i, i)
        return Moments(numerators, self.scale, self.weighted)

    def _of_centred(
        self, n: Fraction, means: Sequence[Fraction], products: Sequence[Fraction]
    ) -> "Moments":
        """The statistic of the same form with these means and sums of centred products."""
        z = [Fraction(1), *means]
        centred = [Fraction(0)] * len(z) + list(products)
        terms = zip(self._pairs(), centred, strict=True)
        return self._of_numbers(n * z[i] * z[j] + product for (i, j), product in terms)

    def _with_variances(self, means: Sequence[float], variances: Sequence[Fraction]) -> "Moments":
        """As many items, with these means and variances, in columns that are uncorrelated."""
        n, pairs = Fraction(self.n), self._pairs()[1 + self.dim :]
        products = [n * variances[i - 1] if i == j else Fraction(0) for i, j in pairs]
        return self._of_centred(n, list(map(Fraction, means)), products)

    def _shape(self) -> tuple[object, ...]:
        return Moments, len(self.numerators), self.diagonal

    def _pairs(self) -> Pairs:
        return _moment_pairs(self.dim, self.diagonal)

    def _with(self, numerators: tuple[int, ...], scale: int, weighted: bool) -> "Moments":
        return Moments(numerators, scale, weighted, self.diagonal, column_names=self.column_names)

    def _well_formed(self) -> bool:
        return 1 + self.diagonal <= self.dim <= MOST_COLUMNS and super()._well_formed()

    def _possible(self) -> bool:
        centred = {(i, j): self._centred(i, j) for i, j in self._pairs() if i}
        n = self.numerators[0]
        most = {
            i: c + 2 * self._rounding(n * self._raw(i, i), n)
            for (i, j), c in centred.items()
            if i == j
        }
        return (
            super()._possible()
            and not (self._is_one_item() and any(centred.values()))
            and all(
                c >= 0 if i == j else c * c <= most[i] * most[j] for (i, j), c in centred.items()
            )
        )

    def __repr__(self) -> str:
        if self.numerators[0] <= 0:
            return f"Moments(n={self.n})"
        means, sds = (tuple(map(f, range(self.dim))) for f in (self.mean, self.sd))
        if self.dim == 1:
            return f"Moments(n={self.n}, mean={means[0]}, sd={sds[0]})"
        return f"Moments(n={self.n}, mean={means}, sd={sds})"


def no_moments(dim: int, diagonal: bool = False) -> Moments:
    """The empty statistic. One column has only one form, whatever ``diagonal`` says."""
    return Moments((0,) * len(_moment_pairs(dim, diagonal)), diagonal=diagonal and dim > 1)
