"""A whole model type from its log-probability alone (the paper's section 5)."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Batch, DataError, Floats, ParameterError, Real, Theta, X, show
from fmodel.core._batches import SKIP_GAPS, as_weights, gaps, widened
from fmodel.core._support import Scalar, non_negative, optional, require_functions, whole_number
from fmodel.models.families._checks import checked_width
from fmodel.models.families._users_items import (
    NO_SAMPLE,
    Sample,
    checked_items,
    is_missing,
    listed,
    mapped,
)
from fmodel.models.statistics import Multiset, difference, multiset, scaled, union

Fit: TypeAlias = Callable[[Sequence[X], Floats], Theta]


@dataclass(frozen=True)
class LprModel(Generic[X, Theta]):
    """What ``from_lpr`` returns without ``fit``: a model type that can also merge."""

    _lpr: Callable[[Theta, X], float]
    width: int | None
    _sample: Sample[Theta, X] | None = field(default=None, kw_only=True, repr=False)

    def lpr(self, theta: Theta, x: X, /) -> float:
        try:
            return self._checked_lpr(theta, widened(x))
        except Exception as error:
            if is_missing(x):
                raise DataError(f"lpr fails on the item {show(x)}; {SKIP_GAPS}") from error
            raise

    def _checked_lpr(self, theta: Theta, x: X) -> float:
        if math.isnan(lpr := float(self._lpr(theta, x))):
            raise DataError(
                f"lpr is NaN for the item {show(x)} at theta = {show(theta)}; "
                "mend the item, or return -inf where the model rules it out"
            )
        return lpr

    def lprs(self, theta: Theta, xs: Batch[X], /) -> Floats:
        items = listed(checked_items(xs, self.width))
        return np.array(mapped(partial(self._checked_lpr, theta), items), dtype=np.float64)

    def ll(self, s: Multiset[X], theta: Theta, /) -> float:
        terms = [float(count) * self.lpr(theta, x) for x, count in s.counts.items()]
        return -math.inf if -math.inf in terms else math.fsum(terms)

    def ss(self, xs: Batch[X], /) -> Multiset[X]:
        return multiset(checked_items(xs, self.width))

    def weighted_ss(self, xs: Batch[X], weights: Batch[Real], /) -> Multiset[X]:
        items = checked_items(xs, self.width)
        return multiset(items, as_weights(weights, len(items)))

    def add_ss(self, s: Multiset[X], xs: Batch[X], /) -> Multiset[X]:
        return union(s, self.ss(xs))

    def remove_ss(self, s: Multiset[X], xs: Batch[X], /) -> Multiset[X]:
        return difference(s, self.ss(xs))

    def merge_ss(self, a: Multiset[X], b: Multiset[X], /) -> Multiset[X]:
        return union(a, b)

    def scale_ss(self, s: Multiset[X], factor: float, /) -> Multiset[X]:
        return scaled(s, non_negative("the factor", factor))

    @optional
    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Batch[X]:
        """Independent draws, if the model was given ``sample``."""
        assert self._sample is not None
        return self._sample(theta, size, rng)

    def _why_not(self, method: str) -> str | None:
        return NO_SAMPLE if self._sample is None else None


@dataclass(frozen=True)
class LprFamily(LprModel[X, Theta]):
    """What ``from_lpr`` returns with ``fit``: a whole ``Family``."""

    _fit: Fit[X, Theta]
    dof: int

    def mle(self, s: Multiset[X], /) -> Theta:
        if not s.counts:
            raise DataError("the model has no estimate from no data; add items first")
        values: Any = list(s.counts)
        with suppress(TypeError):  # sorted, so that equal statistics give equal estimates
            values = sorted(values)
        weights = np.array([float(s.counts[x]) for x in values])
        given = values
        with suppress(ValueError):  # ragged
            given = array if (array := np.array(values)).dtype.kind in "fiub" else values
        missing = [values[i] for i in np.flatnonzero(gaps(given))]
        try:
            theta = self._fit(given, weights)
        except Exception as error:
            if missing:
                raise DataError(f"fit fails on the item {show(missing[0])}; {SKIP_GAPS}") from error
            raise
        for x in missing:  # an estimate means nothing unless the model can read every item
            self.lpr(theta, x)
        return theta


@overload
def from_lpr(
    lpr: Callable[[Theta, X], float],
    *,
    width: int | None = None,
    sample: Sample[Theta, X] | None = None,
) -> LprModel[X, Theta]: ...
@overload
def from_lpr(
    lpr: Callable[[Theta, X], float],
    *,
    fit: Fit[X, Theta],
    dof: int,
    width: int | None = None,
    sample: Sample[Theta, X] | None = None,
) -> LprFamily[X, Theta]: ...
@overload
def from_lpr(
    lpr: Callable[[Theta, X], float],
    *,
    fit: Callable[[NDArray[Scalar], Floats], Theta],
    dof: int,
    width: int | None = None,
    sample: Sample[Theta, X] | None = None,
) -> LprFamily[X, Theta]: ...
def from_lpr(
    lpr: Callable[[Theta, X], float],
    *,
    fit: Callable[[Any, Floats], Theta] | None = None,
    dof: int | None = None,
    width: int | None = None,
    sample: Sample[Theta, X] | None = None,
) -> LprModel[X, Theta]:
    """A model type whose statistic is the data itself, as a ``Multiset``.

    It suits any model, at a cost that grows with the number of distinct items. With ``fit`` and
    ``dof`` it is a ``Family``. ``fit(values, weights)`` gets each distinct item once, as a NumPy
    array if they are numbers or rows of one length, and else as a list. It returns the theta of
    greatest weighted likelihood. ``width`` is the number of columns that an item takes in a
    ``product``, if it is a row. ``sample(theta, size, rng)`` gives a batch of independent draws.

    >>> def median(values, weights):
    ...     return float(values[weights.cumsum().searchsorted(weights.sum() / 2)])
    >>> laplace = from_lpr(lambda centre, x: -abs(x - centre) - math.log(2), fit=median, dof=1)
    >>> laplace.mle(laplace.ss([9, 1, 2]))
    2.0
    """
    width = checked_width(width)
    require_functions(lpr=lpr, fit=fit, sample=sample)
    if fit is None and dof is None:
        return LprModel(lpr, width, _sample=sample)
    if fit is None or dof is None:
        raise ParameterError("from_lpr needs fit= and dof= together, or neither")
    return LprFamily(lpr, width, fit, whole_number("dof", dof, least=0), _sample=sample)
