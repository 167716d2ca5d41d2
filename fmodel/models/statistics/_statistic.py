"""What the exact statistics share: they are vectors of exact numbers, and so form a group."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from fmodel.core import DataError, Floats
from fmodel.models.statistics._exact import (
    Pairs,
    added,
    dyadics,
    lowest_terms,
    product_sums,
    ratio,
    run_sums,
)

_KEPT_BITS = 320
"""Of each number, after scaling by a fraction. Exact numbers would grow at every step of a fading
stream. These still hold the spread of values with an offset 1e30 times as large."""
_LEAST_BIT = 2400  # below the count: past the square of the smallest double


@dataclass(frozen=True, eq=False, repr=False)
class Statistic:
    """The numbers ``numerators[i] / 2**scale``, of which the first counts the items.

    Statistics are equal when their numbers are, however they were reached.
    """

    numerators: tuple[int, ...]
    scale: int = 0
    weighted: bool = False
    """Whether some item had a fractional weight, so that a count of 1 need not be one item."""
    column_names: tuple[str, ...] = field(default=(), kw_only=True, metadata={"since": 3})
    """Those of the table that it was made from, by which later rows are put in the same order."""

    @property
    def n(self) -> float:
        """The number of items, or their total weight. A whole number is an ``int``."""
        return self._number(0)

    def with_column_names(self, names: tuple[str, ...], /) -> Self:
        """The same statistic, of a table that has these columns."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), column_names=names)
        return other

    def _number(self, i: int) -> float:
        whole, rest = divmod(self.numerators[i], 1 << self.scale)
        return ratio(self.numerators[i], 1 << self.scale) if rest else whole

    def _shape(self) -> tuple[object, ...]:
        """What two statistics must share to be added."""
        return type(self), len(self.numerators)

    def _pairs(self) -> Pairs:
        """Which products of (1, *row) are summed."""
        raise NotImplementedError

    def _well_formed(self) -> bool:
        """Whether there are as many numbers as the form has."""
        return len(self.numerators) == len(self._pairs()) > 0

    def _possible(self) -> bool:
        """Whether some data could have this statistic, as far as the sums can tell."""
        return self.numerators[0] > 0 or not any(self.numerators)

    def _has_spread(self) -> bool:
        """False if the items are all equal, where their likelihood would not show that."""
        return True

    def _is_one_item(self) -> bool:
        return self.numerators[0] == 1 << self.scale and not self.weighted

    def _with(self, numerators: tuple[int, ...], scale: int, weighted: bool) -> Self:
        """A statistic of the same form with other numbers."""
        other = object.__new__(type(self))  # dataclasses.replace takes five times as long
        vars(other).update(vars(self), numerators=numerators, scale=scale, weighted=weighted)
        return other

    def _of(self, rows: Floats, weights: Floats | None) -> Self:
        """The statistic of the same form for these rows."""
        weighted = weights is not None and bool((weights != np.floor(weights)).any())
        return self._with(*product_sums(rows, self._pairs(), weights), weighted)

    def _of_runs(self, rows: Floats, ends: Sequence[int]) -> list[Self]:
        """``_of`` for ``rows[:ends[0]]``, ``rows[ends[0]:ends[1]]`` and so on, in one pass."""
        return [self._with(*sums, False) for sums in run_sums(rows, self._pairs(), ends)]

    def _of_numbers(self, numbers: Iterable[float | Fraction]) -> Self:
        return self._with(*dyadics(numbers), True)

    def _plus(self, other: Self, sign: int = 1) -> Self:
        total = added((self.numerators, self.scale), (other.numerators, other.scale), sign)
        s = self._with(*total, self.weighted or other.weighted)
        unnamed = other.column_names and not self.column_names
        return s.with_column_names(other.column_names) if unnamed else s

    def _scaled(self, factor: float) -> Self:
        """The statistic with every item's weight multiplied by a factor, which is 0 or more."""
        top, bottom = factor.as_integer_ratio()
        numerators = [m * top for m in self.numerators]
        if bottom > 1:
            least = max(numerators[0].bit_length() - _LEAST_BIT, 0)
            drops = [max(m.bit_length() - _KEPT_BITS, least) for m in numerators]
            pairs = zip(numerators, drops, strict=True)
            numerators = [m >> d << d if m >= 0 else -(-m >> d << d) for m, d in pairs]
        scale = self.scale + bottom.bit_length() - 1
        return self._with(*lowest_terms(numerators, scale), self.weighted or bottom > 1)

    def _faded(self, factor: float) -> Self:
        """``_scaled``, as a user asks for it. A statistic may then note how far its items faded."""
        return self._scaled(factor)

    def _floats(self) -> Floats:
        """The nearest double to each number."""
        if self.scale < 1000:  # so that none is subnormal, and rounded twice
            with suppress(OverflowError):
                numerators = np.fromiter(self.numerators, np.float64, len(self.numerators))
                return numerators * 2.0**-self.scale
        return np.array([ratio(m, 1 << self.scale) for m in self.numerators])

    def _simplest(self) -> Self:
        return self._with(*lowest_terms(self.numerators, self.scale), self.weighted)

    def _key(self) -> Hashable:
        return self._shape(), lowest_terms(self.numerators, self.scale)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Statistic) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


E = TypeVar("E", bound=Statistic)


@cache
def _with_one(size: int) -> Pairs:
    return tuple((0, j) for j in range(size))


class Sums(Statistic):
    """The exact sums of the features of some items. Each built-in family has its own subclass.

    >>> from fmodel.models import Poisson
    >>> s = Poisson().ss([1, 2, 6])
    >>> s.n, s.total(), s.mean()
    (3, 9.0, 3.0)
    """

    _size: ClassVar[int | None] = None  # how many numbers there are, where the family fixes it
    _origin: tuple[object, Any] | None = None
    """For a user's family: the function that made the features, and one item. With that item,
    another family can tell whether it has as many. It is no part of the value, and is not saved."""

    def total(self, feature: int = 0) -> float:
        """The sum of one feature."""
        return ratio(self.numerators[1:][feature], 1 << self.scale)

    def mean(self, feature: int = 0) -> float:
        """The mean of one feature."""
        if not self.numerators[0]:
            raise DataError("the mean of no data is undefined; add some items first")
        return ratio(self.numerators[1:][feature], self.numerators[0])

    def _with_origin(self, origin: tuple[object, Any] | None) -> Self:
        s = self._with(self.numerators, self.scale, self.weighted)
        object.__setattr__(s, "_origin", origin)
        return s

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_origin"}

    def _pairs(self) -> Pairs:
        return _with_one(len(self.numerators))

    def _well_formed(self) -> bool:
        return super()._well_formed() and self._size in (None, len(self.numerators))

    def __repr__(self) -> str:
        totals = tuple(map(self.total, range(len(self.numerators) - 1)))
        return f"{type(self).__name__}(n={self.n}, totals={totals})"
