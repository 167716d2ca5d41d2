"""The data as its own statistic: the paper's default, for models that have no smaller one."""

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, repeat
from typing import Any, Generic, cast

from fmodel.core import Batch, DataError, Floats, ItemError, X, X_co, show
from fmodel.core._batches import each, is_row
from fmodel.core._support import FrozenMap, frequencies, valfilter, valmap
from fmodel.models.statistics._exact import dyadics
from fmodel.models.statistics._statistic import Statistic


@dataclass(frozen=True, repr=False)
class Multiset(Generic[X_co]):
    """Items in no order, each with its exact count or weight. Rows are kept as tuples.

    Like a list, it has a length and yields each item as often as it was added.

    >>> from fmodel.models import from_lpr
    >>> s = from_lpr(lambda theta, x: 0.0).ss([3, 1, 3])
    >>> s.counts, s.n, sorted(s)
    ({3: 2, 1: 1}, 3, [1, 3, 3])
    """

    counts: Mapping[X_co, int | Fraction]

    def __post_init__(self) -> None:
        counts: dict[Any, int | Fraction] = {}
        for x, count in self.counts.items():  # a NaN that was saved comes back as a new object
            key = _frozen(x)
            counts[key] = counts.get(key, 0) + count
        object.__setattr__(self, "counts", FrozenMap(valfilter(bool, counts)))

    def __reduce__(self) -> tuple[object, ...]:
        return Multiset, (dict(self.counts),)

    @property
    def n(self) -> float:
        """The number of items, or their total weight. A whole number is an ``int``."""
        total = sum(self.counts.values())
        return int(total) if total.denominator == 1 else float(total)

    def __iter__(self) -> Iterator[X_co]:
        if any(count.denominator != 1 for count in self.counts.values()):
            raise DataError("items with fractional weights cannot be listed; read .counts instead")
        return chain.from_iterable(repeat(x, int(count)) for x, count in self.counts.items())

    def __len__(self) -> int:
        return round(self.n)

    def __repr__(self) -> str:
        return f"Multiset({show(dict(self.counts))})"


def _frozen(x: Any) -> Hashable:
    """A row or a sequence that is not hashable becomes a tuple. Every NaN becomes one object."""
    if isinstance(x, float):
        return x if x == x else math.nan
    if type(x) is tuple:
        return tuple(map(_frozen, x))
    with suppress(TypeError):
        hash(x)
        return cast(Hashable, x)
    if not is_row(x) or isinstance(x, Mapping):
        raise TypeError
    return frozenset(x) if isinstance(x, set) else tuple(map(_frozen, each(x)))


def multiset(xs: Batch[X], weights: Floats | None = None) -> Multiset[X]:
    keys: list[Any] = []
    for index, x in enumerate(each(xs)):
        try:
            keys.append(_frozen(x))
        except TypeError:
            complaint = f"is {show(x)}, which is not hashable; use a tuple or a frozen dataclass"
            raise ItemError(index, complaint) from None
    if weights is None:
        return Multiset(frequencies(keys))
    numerators, scale = dyadics(weights.tolist())
    totals = dict.fromkeys(keys, 0)
    for key, numerator in zip(keys, numerators, strict=True):
        totals[key] += numerator
    return Multiset(valmap(lambda total: Fraction(total, 1 << scale), totals))


def union(a: Multiset[X], b: Multiset[X]) -> Multiset[X]:
    return _plus(_checked(a), _checked(b), 1)


def difference(a: Multiset[X], b: Multiset[X]) -> Multiset[X]:
    return _plus(_checked(a), b, -1)


def _plus(a: Multiset[X], b: Multiset[X], sign: int) -> Multiset[X]:
    """Only the items of ``b`` are visited in Python, so one more item is quick."""
    total: Multiset[X] = Multiset({})
    counts = cast(FrozenMap[X, int | Fraction], total.counts)._items
    counts.update(cast(FrozenMap[X, int | Fraction], a.counts)._items)
    for x, count in b.counts.items():
        if (held := counts.get(x, 0)) + sign * count < 0:
            raise DataError(
                f"cannot remove {count} of {show(x)} from a statistic that holds {held}; "
                "remove only items that were added, and each only once"
            )
        counts[x] = held + sign * count
        if not counts[x]:
            del counts[x]
    return total


def scaled(s: Multiset[X], factor: float) -> Multiset[X]:
    """Every count times the factor, rounded as in the other statistics."""
    if not _checked(s).counts:
        return s
    numerators, scale = dyadics(s.counts.values())
    weights = Statistic((sum(numerators), *numerators), scale)._scaled(factor)
    counts = (Fraction(m, 1 << weights.scale) for m in weights.numerators[1:])
    return Multiset(dict(zip(s.counts, counts, strict=True)))


def _checked(s: Multiset[X]) -> Multiset[X]:
    if not isinstance(s, Multiset):
        raise DataError(f"{show(s)} is not this model's statistic; make one with its ss(...)")
    return s
