"""The data as its own statistic: the paper's default, for models that have no smaller one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import chain, repeat
from typing import Any, Generic, cast

import numpy as np

from fmodel.core import (
    Batch,
    DataError,
    Floats,
    ItemError,
    Real,
    Theta,
    X,
    X_co,
    bound_to,
    columns_in,
    remembering,
    require_aligned,
    require_same_columns,
    show,
)
from fmodel.core._batches import as_weights, each, is_row
from fmodel.core._support import FrozenMap, non_negative
from fmodel.functional import frequencies, valfilter, valmap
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
    column_names: tuple[str, ...] = field(
        default=(), kw_only=True, compare=False, metadata={"since": 3}
    )
    """Those of the table that it was made from, by which later rows are put in the same order."""

    def __post_init__(self) -> None:
        if isinstance(self.counts, _Numbers):
            return
        counts: dict[Any, int | Fraction] = {}
        for x, count in self.counts.items():  # a NaN that was saved comes back as a new object
            key = _frozen(x)
            counts[key] = counts.get(key, 0) + count
        object.__setattr__(self, "counts", FrozenMap(valfilter(bool, counts)))

    def __reduce__(self) -> tuple[object, ...]:
        return Multiset, (dict(self.counts),), {"column_names": self.column_names}

    def with_column_names(self, names: tuple[str, ...], /) -> "Multiset[X_co]":
        """The same statistic, of a table that has these columns."""
        other: Multiset[X_co] = Multiset({}, column_names=names)
        vars(other).update(counts=self.counts)
        return other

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

    @cached_property
    def _listed(self) -> tuple[Any, Floats]:
        if isinstance(self.counts, _Numbers):
            return self.counts.distinct
        try:
            items: list[Any] = sorted(cast(Any, self.counts))
        except TypeError:
            items = sorted(self.counts, key=repr)
        return items, np.array([self.counts[x] for x in items], dtype=np.float64)


class _Numbers(FrozenMap[Any, int | Fraction]):
    """The counts of an array's numbers or rows. A fit reads only arrays, so a dict can wait."""

    def __init__(self, values: Floats, weights: Floats | None) -> None:
        order = (keys := values.reshape(len(values), -1).T)[0].argsort()
        tied = (np.diff(keys[0].take(order)) == 0).any()
        order = np.lexsort(keys[::-1]) if tied and len(keys) > 1 else order
        self._values, self._weights = values[order], None if weights is None else weights[order]
        counts = np.ones(len(order)) if self._weights is None else self._weights
        self.distinct, self._recent = (self._values, counts), {}
        if tied:
            firsts = np.append(0, 1 + np.flatnonzero(np.diff(keys[:, order]).any(axis=0)))
            self.distinct = self._values[firsts], np.add.reduceat(counts, firsts)

    @cached_property
    def _items(self) -> dict[Any, int | Fraction]:  # type: ignore[override]
        values = self._values.tolist()
        return _counts(map(tuple, values) if self._values.ndim > 1 else values, self._weights)

    def __len__(self) -> int:
        return len(self.distinct[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and len(other) == len(self) and other == self._items

    __hash__ = FrozenMap.__hash__


def listed(s: Multiset[X]) -> tuple[Any, Floats]:
    """The distinct items and their counts, in an order that depends on nothing else."""
    return _checked(s)._listed


@contextmanager
def unplaced() -> Iterator[None]:
    """An item's place in a multiset means nothing to the user, so an error leaves it out."""
    try:
        yield
    except ItemError as error:
        raise DataError(f"an item {error.complaint}") from error.__cause__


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
    if isinstance(xs, np.ndarray) and xs.dtype == np.float64 and xs.ndim < 3:
        if weights is not None and not weights.all():
            xs, weights = xs[weights > 0], weights[weights > 0]
        if len(values := np.asarray(xs)) and np.isfinite(values).all():
            return Multiset(_Numbers(values, weights))
    keys: list[Any] = []
    for index, x in enumerate(each(xs)):
        try:
            keys.append(_frozen(x))
        except TypeError:
            complaint = f"is {show(x)}, which is not hashable; use a tuple or a frozen dataclass"
            raise ItemError(index, complaint) from None
    return Multiset(_counts(keys, weights))


def _counts(keys: Iterable[X], weights: Floats | None) -> dict[X, int | Fraction]:
    if weights is None:
        return dict(frequencies(keys))
    numerators, scale = dyadics(weights.tolist())
    totals: dict[X, int] = {}
    for key, numerator in zip(keys, numerators, strict=True):
        totals[key] = totals.get(key, 0) + numerator
    return dict(valmap(lambda total: Fraction(total, 1 << scale), totals))


def _plus(a: Multiset[X], b: Multiset[X], sign: int) -> Multiset[X]:
    """Only the items of ``b`` are visited in Python, so one more item is quick."""
    total: Multiset[X] = Multiset({}, column_names=a.column_names or b.column_names)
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


def _checked(s: Multiset[X]) -> Multiset[X]:
    if not isinstance(s, Multiset):
        raise DataError(f"{show(s)} is not this model's statistic; make one with its ss(...)")
    return s


class MultisetModel(ABC, Generic[X, Theta]):
    """All that follows from a density, for a model whose statistic is a ``Multiset``."""

    @abstractmethod
    def read(self, xs: Batch[X], /) -> Any:
        """A batch, checked, in the form that ``log_densities`` takes. An array is the quickest."""

    @abstractmethod
    def log_densities(self, theta: Theta, values: Any, /) -> Floats:
        """``lprs`` of items that have been ``read``."""

    def lpr(self, theta: Theta, x: X, /) -> float:
        """The log-probability, or log-density, of one item."""
        return float(self.lprs(theta, [x])[0])

    def lprs(self, theta: Theta, xs: Batch[X], /) -> Floats:
        """``lpr`` of every item."""
        with np.errstate(over="ignore"):  # a density too small for a double has a log of -inf
            return self.log_densities(theta, self.read(xs))

    def ll(self, s: Multiset[X], theta: Theta, /) -> float:
        """The log-likelihood of the items that ``s`` holds."""
        items, counts = listed(s)
        with unplaced():
            lprs = self.lprs(theta, items)
        return -math.inf if -math.inf in lprs else float(lprs @ counts)

    def ss(self, xs: Batch[X], /) -> Multiset[X]:
        """The items themselves."""
        return self._summarise(xs, None)

    def weighted_ss(self, xs: Batch[X], weights: Batch[Real], /) -> Multiset[X]:
        """The statistic in which each item counts as often as its weight says."""
        return self._summarise(xs, weights)

    def add_ss(self, s: Multiset[X], xs: Batch[X], /) -> Multiset[X]:
        """The statistic with these items as well."""
        return _plus(_checked(s), self.ss(bound_to(s, xs, self)[0]), 1)

    def remove_ss(self, s: Multiset[X], xs: Batch[X], /) -> Multiset[X]:
        """The statistic without these items, which must have been added."""
        return _plus(_checked(s), self.ss(bound_to(s, xs, self)[0]), -1)

    def merge_ss(self, a: Multiset[X], b: Multiset[X], /) -> Multiset[X]:
        """The statistic of the items of both."""
        require_same_columns(columns_in(a, self), columns_in(b, self))
        return _plus(_checked(a), _checked(b), 1)

    def scale_ss(self, s: Multiset[X], factor: float, /) -> Multiset[X]:
        """The statistic with every weight times the factor, rounded as in other statistics."""
        factor = non_negative("the factor", factor)
        if not _checked(s).counts:
            return s
        numerators, scale = dyadics(s.counts.values())
        weights = Statistic((sum(numerators), *numerators), scale)._scaled(factor)
        counts = (Fraction(m, 1 << weights.scale) for m in weights.numerators[1:])
        return Multiset(dict(zip(s.counts, counts, strict=True)), column_names=s.column_names)

    def _summarise(self, xs: Batch[X], weights: Batch[Real] | None) -> Multiset[X]:
        require_aligned(xs=xs, weights=weights)
        items, names = bound_to(None, xs, self)
        values = self.read(items)
        own = None if weights is None else as_weights(weights, len(values))
        return remembering(self._holding(values, own), names)

    def _holding(self, values: Any, weights: Floats | None) -> Multiset[X]:
        """The statistic of items that have been ``read``."""
        return multiset(values, weights)
