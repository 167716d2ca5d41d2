"""The statistic of an exponential family: the count, and the sum of each feature."""

from functools import cache
from typing import Any, ClassVar, Self

from fmodel.core import DataError
from fmodel.models.statistics._exact import Pairs, ratio
from fmodel.models.statistics._statistic import Statistic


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

    def _from(self, origin: tuple[object, Any] | None) -> Self:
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
