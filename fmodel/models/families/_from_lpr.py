"""A whole model type from its log-probability alone (the paper's section 5)."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Batch, DataError, Floats, ParameterError, Real, Theta, X, show
from fmodel.core._batches import apply_each, as_weights, each, widened, without_gaps
from fmodel.core._support import Scalar, whole_number
from fmodel.models.families._width import checked_width
from fmodel.models.statistics import Multiset, difference, multiset, union

Fit: TypeAlias = Callable[[Sequence[X], Floats], Theta]


@dataclass(frozen=True)
class LprModel(Generic[X, Theta]):
    """What ``from_lpr`` returns without ``fit``: a model type that can also merge."""

    _lpr: Callable[[Theta, X], float]
    width: int | None

    def lpr(self, theta: Theta, x: X, /) -> float:
        if math.isnan(lpr := float(self._lpr(theta, widened(x)))):
            raise DataError(
                f"lpr is NaN for the item {show(x)} at theta = {show(theta)}; "
                "mend the item, or return -inf where the model rules it out"
            )
        return lpr

    def lprs(self, theta: Theta, xs: Batch[X], /) -> Floats:
        items = list(each(without_gaps(xs, self.width)))
        return np.array(apply_each(partial(self.lpr, theta), items), dtype=np.float64)

    def ll(self, s: Multiset[X], theta: Theta, /) -> float:
        terms = [float(count) * self.lpr(theta, x) for x, count in s.counts.items()]
        return -math.inf if -math.inf in terms else math.fsum(terms)

    def ss(self, xs: Batch[X], /) -> Multiset[X]:
        return multiset(without_gaps(xs, self.width))

    def weighted_ss(self, xs: Batch[X], weights: Batch[Real], /) -> Multiset[X]:
        return multiset(without_gaps(xs, self.width), as_weights(weights, len(xs)))

    def add_ss(self, s: Multiset[X], xs: Batch[X], /) -> Multiset[X]:
        return union(s, self.ss(xs))

    def remove_ss(self, s: Multiset[X], xs: Batch[X], /) -> Multiset[X]:
        return difference(s, self.ss(xs))

    def merge_ss(self, a: Multiset[X], b: Multiset[X], /) -> Multiset[X]:
        return union(a, b)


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
        with suppress(ValueError):  # ragged
            values = array if (array := np.array(values)).dtype.kind in "fiub" else values
        return self._fit(values, weights)


@overload
def from_lpr(
    lpr: Callable[[Theta, X], float], *, width: int | None = None
) -> LprModel[X, Theta]: ...
@overload
def from_lpr(
    lpr: Callable[[Theta, X], float], *, fit: Fit[X, Theta], dof: int, width: int | None = None
) -> LprFamily[X, Theta]: ...
@overload
def from_lpr(
    lpr: Callable[[Theta, X], float],
    *,
    fit: Callable[[NDArray[Scalar], Floats], Theta],
    dof: int,
    width: int | None = None,
) -> LprFamily[X, Theta]: ...
def from_lpr(
    lpr: Callable[[Theta, X], float],
    *,
    fit: Callable[[Any, Floats], Theta] | None = None,
    dof: int | None = None,
    width: int | None = None,
) -> LprModel[X, Theta]:
    """A model type whose statistic is the data itself, as a ``Multiset``.

    It suits any model, at a cost that grows with the number of distinct items. With ``fit`` and
    ``dof`` it is a ``Family``. ``fit(values, weights)`` gets each distinct item once, as a NumPy
    array if they are numbers or rows of one length, and else as a list. It returns the theta of
    greatest weighted likelihood. ``width`` is the number of columns that an item takes in a
    ``product``, if it is a row.

    >>> def median(values, weights):
    ...     return float(values[weights.cumsum().searchsorted(weights.sum() / 2)])
    >>> laplace = from_lpr(lambda centre, x: -abs(x - centre) - math.log(2), fit=median, dof=1)
    >>> laplace.mle(laplace.ss([9, 1, 2]))
    2.0
    """
    width = checked_width(width)
    if fit is None and dof is None:
        return LprModel(lpr, width)
    if fit is None or dof is None:
        raise ParameterError("from_lpr needs fit= and dof= together, or neither")
    return LprFamily(lpr, width, fit, whole_number("dof", dof, least=0))
