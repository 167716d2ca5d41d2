"""A whole model type from its log-probability alone (the paper's section 5)."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Batch, DataError, Description, Floats, ParameterError, Real, Theta, X, show
from fmodel.core._batches import SKIP_GAPS, RealRow, as_items, each, gaps, is_row, real_rows, reals
from fmodel.core._support import Scalar, optional, require_functions
from fmodel.models.families._checks import (
    NO_SAMPLE,
    Sample,
    Support,
    checked_items,
    checked_support,
    checked_width,
    described,
    estimation,
    nan_error,
    plain_items,
    results_of,
)
from fmodel.models.families._density import DensityFamily
from fmodel.models.families._optimiser import ThetaSpace
from fmodel.models.statistics import MultisetModel, listed, multiset

Fit: TypeAlias = Callable[[Sequence[X], Floats], Theta]
_SINCE_3 = {"since": 3}


@dataclass(frozen=True)
class LprModel(MultisetModel[X, Theta], Generic[X, Theta]):
    """What ``from_lpr`` returns without ``start`` or ``fit``: a model type that can also merge."""

    _lpr: Callable[[Theta, Any], Any]
    width: int | None
    _sample: Sample[Theta, X] | None = field(default=None, kw_only=True, repr=False)
    _vectorised: bool = field(default=False, kw_only=True, repr=False, metadata=_SINCE_3)
    _support: Support | None = field(default=None, kw_only=True, repr=False, metadata=_SINCE_3)
    _space: ThetaSpace[Theta] | None = field(
        default=None, kw_only=True, repr=False, metadata=_SINCE_3
    )

    @property
    def description(self) -> Description[Theta]:
        return described(self._support, self._space)

    def read(self, xs: Batch[X], /) -> Any:
        """A list of the items, or if ``lpr`` is vectorised, an array of floats."""
        if not self._vectorised:
            return plain_items(checked_items(xs, self.width))
        first: Any = next(each((items := as_items(xs))[:1]), None)
        width = self.width or (len(first) if is_row(first) else None)
        return real_rows(items, width) if width else reals(items)

    def log_densities(self, theta: Theta, values: Any, /) -> Floats:
        """The user's ``lpr`` of each item, checked."""

        def lpr(x: X) -> Any:
            try:
                return self._lpr(theta, x)
            except OverflowError:  # as from math.exp, far out in a tail
                return -math.inf

        if self._vectorised and len(values):
            lprs = np.asarray(self._lpr(theta, values), dtype=np.float64)
        else:
            lprs = np.array(results_of(lpr, values), dtype=np.float64)
        if lprs.shape != (len(values),):
            raise ParameterError(
                f"lpr must give one number for each item, but for {len(values):,} items it gave "
                f"the shape {lprs.shape}"
            )
        if math.isnan(lprs.max(initial=0)):
            raise nan_error(values, int(np.isnan(lprs).argmax()), theta)
        return lprs

    @optional
    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Batch[X]:
        """Independent draws, if the model was given ``sample``."""
        assert self._sample is not None
        return self._sample(theta, size, rng)

    def _why_not(self, method: str) -> str | None:
        return NO_SAMPLE if self._sample is None else None


@dataclass(frozen=True)
class LprFamily(DensityFamily[X, Theta], LprModel[X, Theta]):
    """What ``from_lpr`` returns with ``start`` or ``fit``: a whole ``Family``."""

    _fit: Fit[X, Theta] | None
    dof: int

    def fit(self, values: Any, weights: Floats, near: Theta | None, /) -> Theta:
        """The user's ``fit``, or else a numerical search."""
        if self._fit is None:
            assert self._space is not None
            return self._searched(self._space, values, weights, near)
        values, weights = listed(multiset(values, weights))
        given = values
        with suppress(ValueError):  # ragged
            given = array if (array := np.array(values)).dtype.kind in "fiub" else list(values)
        missing = [values[i] for i in np.flatnonzero(gaps(given))]
        try:
            theta = self._fit(given, weights.copy())
        except Exception as error:
            if missing:
                raise DataError(f"fit fails on the item {show(missing[0])}; {SKIP_GAPS}") from error
            raise
        self.lprs(theta, missing)  # an estimate means nothing unless the model can read every item
        return theta

    def _why_not(self, method: str) -> str | None:
        return (LprModel if method == "sample" else DensityFamily)._why_not(self, method)


class _Options(TypedDict, Generic[X, Theta], total=False):
    support: Support | None
    width: int | None
    sample: Sample[Theta, X] | None


class _Fitted(_Options[X, Theta], total=False):
    start: Theta | None
    bounds: tuple[object, object] | None
    dof: int | None


_Vectorised: TypeAlias = Callable[[Theta, Floats], Floats]


@overload
def from_lpr(
    lpr: Callable[[Theta, X], float], **options: Unpack[_Options[X, Theta]]
) -> LprModel[X, Theta]: ...
@overload
def from_lpr(
    lpr: _Vectorised[Theta], *, vectorised: Literal[True], **options: Unpack[_Options[Any, Theta]]
) -> LprModel[Real | RealRow, Theta]: ...
@overload
def from_lpr(
    lpr: _Vectorised[Theta],
    *,
    vectorised: Literal[True],
    fit: Callable[[Floats, Floats], Theta] | None = None,
    **options: Unpack[_Fitted[Any, Theta]],
) -> LprFamily[Real | RealRow, Theta]: ...
@overload
def from_lpr(
    lpr: Callable[[Theta, X], float],
    *,
    vectorised: Literal[False] = False,
    fit: Fit[X, Theta] | None = None,
    **options: Unpack[_Fitted[X, Theta]],
) -> LprFamily[X, Theta]: ...
@overload
def from_lpr(
    lpr: Callable[[Theta, X], float],
    *,
    fit: Callable[[NDArray[Scalar], Floats], Theta],
    **options: Unpack[_Fitted[X, Theta]],
) -> LprFamily[X, Theta]: ...
def from_lpr(
    lpr: Callable[[Theta, Any], Any],
    *,
    start: Theta | None = None,
    bounds: tuple[object, object] | None = None,
    vectorised: bool = False,
    fit: Callable[[Any, Floats], Theta] | None = None,
    dof: int | None = None,
    support: Support | None = None,
    width: int | None = None,
    sample: Sample[Theta, Any] | None = None,
) -> LprModel[Any, Theta]:
    """Any model, from its log-density. Its statistic is the data itself, as a ``Multiset``.

    With ``start``, or with ``fit`` and ``dof``, it is a ``Family``.

    Args:
        lpr: ``lpr(theta, x)`` is the log-probability, or log-density, of one item.
        start: A theta from which the likelihood is maximised numerically: a float, a tuple or a
            ``NamedTuple``. It gives every theta its type, and the model its ``dof``.
        bounds: The lowest and the highest theta.
        vectorised: Whether ``lpr`` takes an array of floats, with an entry or a row for each item,
            and gives an array. That is far quicker.
        fit: ``fit(values, weights)`` gives the theta of greatest weighted likelihood, in place of
            the search. It gets each distinct item once: in an array if they are numbers or rows of
            one length, and else in a list.
        dof: The number of free parameters.
        support: The kind of number that an item is, for predictions and for ``check_laws``.
        width: The number of columns that an item takes in a ``product``, if it is a row.
        sample: ``sample(theta, size, rng)`` gives a batch of independent draws.

    >>> laplace = from_lpr(lambda centre, x: -abs(x - centre) - math.log(2), start=0.0)
    >>> round(laplace.mle(laplace.ss([9, 1, 2])), 6)
    2.0
    """
    require_functions(lpr=lpr, fit=fit, sample=sample)
    width = checked_width(width)
    own: Any = {"_sample": sample, "_vectorised": vectorised, "_support": checked_support(support)}
    if all(option is None for option in (start, bounds, fit, dof)):
        return LprModel(lpr, width, **own)
    space, dof = estimation("from_lpr needs start=, or fit= and dof=", fit, start, bounds, dof)
    return LprFamily(lpr, width, fit, dof, _space=space, **own)
