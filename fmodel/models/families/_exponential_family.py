"""Any exponential family: ``lpr(theta, x) = ll(1, features(x), theta) + log_base(x)``."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias, final

import numpy as np

from fmodel._engine import SUMS, Block, FloatForm, UsersFormulas
from fmodel.core import Batch, DataError, Floats, ItemError, Theta, X, show
from fmodel.core._batches import Items, apply_each, each, is_row, reals, without_gaps
from fmodel.core._support import whole_number
from fmodel.models.families._family import ExactFamily
from fmodel.models.families._width import checked_width
from fmodel.models.statistics import Sums

Features: TypeAlias = Callable[[X], Sequence[float] | Floats]

_EMPTY = Sums((0,))  # how many features there are is not known until an item is seen


@final
@dataclass(frozen=True, repr=False)
class ExponentialFamily(ExactFamily[X, Theta, Sums]):
    """What ``exponential_family`` returns. Its ``Sums`` are of the features, then ``log_base``."""

    _features_of: Features[X]
    _ll: Callable[[float, Floats, Theta], float]
    _mle: Callable[[float, Floats], Theta]
    _log_base: Callable[[X], float] | None
    _valid: Callable[[float, Floats], bool] | None
    dof: int
    width: int | None

    def __repr__(self) -> str:
        name = getattr(self._features_of, "__name__", "...")
        return f"exponential_family(features={name}, dof={self.dof})"

    @property
    def _empty(self) -> Sums:
        return _EMPTY

    def _read(self, xs: Batch[X]) -> Floats:
        """A row for each item: its features, then its log base measure."""
        items = without_gaps(xs, self.width)
        chunks = [self._read_some(items, start) for start in range(0, len(items), 8192)]
        return np.concatenate(chunks) if chunks else np.empty((0, 2))

    def _read_some(self, items: Items[X], start: int) -> Floats:
        xs = list(each(items[start : start + 8192]))
        features = apply_each(self._features_of, xs)
        first = features[0] if start == 0 else self._features_of(next(each(items)))
        bases = [0.0] * len(xs) if self._log_base is None else apply_each(self._log_base, xs)
        with suppress(TypeError, ValueError):
            if set(map(len, features)) == {len(first)} != {0}:
                cells = np.array(list(chain.from_iterable(features))).reshape(len(xs), len(first))
                values = np.column_stack([cells, np.array(bases).reshape(len(xs))])
                if values.dtype.kind == "f" and np.isfinite(values).all():
                    return values.astype(np.float64)
        for index, (x, t, base) in enumerate(zip(xs, features, bases, strict=True), start):
            if not (_numbers(t) and len(t) == len(first) and _numbers([base])):
                raise ItemError(
                    index,
                    f"is {show(x)}, whose features are {show(t)} and log_base {show(base)}; "
                    "they must be finite numbers, with the features in a flat tuple or array of "
                    "the same length for every item",
                )
        return np.array([[*t, base] for t, base in zip(features, bases, strict=True)], dtype=float)

    def _summarise(self, values: Floats, weights: Floats | None) -> Sums:
        s = Sums((0,) * (1 + values.shape[1]))._of(values, weights)
        return s if s.numerators[0] else _EMPTY

    def _own(self, s: Sums) -> Sums:
        return s if type(s) is Sums else super()._own(s)

    def _combine(self, s: Sums, other: Sums, sign: int) -> Sums:
        if not other.numerators[0]:
            return self._own(s)
        if not self._own(s).numerators[0]:
            s = Sums((0,) * len(other.numerators))
        if len(s.numerators) != len(other.numerators):
            raise DataError(f"{s} and {other} differ in their number of features; use one model")
        total = s._plus(other, sign)
        return total if any(total.numerators) else _EMPTY

    def _lprs(self, theta: Theta, values: Floats) -> Floats:
        def ll(t: Floats) -> float:
            return self._checked_ll(1.0, t.copy(), theta)

        lls = self._all_at_once(theta, values[:, :-1], ll) if len(values) > 16 else None
        if lls is None:
            lls = np.array([ll(t) for t in values[:, :-1]], dtype=np.float64)
        lprs: Floats = lls + values[:, -1]
        return lprs

    def _all_at_once(
        self, theta: Theta, features: Floats, ll: Callable[[Floats], float]
    ) -> Floats | None:
        """``ll`` of whole columns, if it happens to broadcast and agrees where it is checked."""
        try:
            with np.errstate(all="ignore"):
                lls = np.asarray(self._ll(1.0, features.T.copy(), theta), dtype=np.float64)
        except Exception:  # a real bug in `ll` is raised again when items are taken one by one
            return None
        if lls.shape != (len(features),) or np.isnan(lls).any():
            return None
        checked = [0, *features.argmin(axis=0)[:4], *features.argmax(axis=0)[:4]]
        same = np.allclose(lls[checked], [ll(t) for t in features[checked]], rtol=1e-12, atol=0)
        return lls if same else None

    def _checked_ll(self, n: float, t: Floats, theta: Theta) -> float:
        if math.isnan(ll := float(self._ll(n, t, theta))):
            raise DataError(
                f"the model's ll is NaN at n = {n:g}, t = {show(t.tolist())} and theta = "
                f"{show(theta)}; write 0 * log(0) with fmodel.models.xlogy, and keep a fitted "
                "spread above 0 with a floor in mle"
            )
        return ll

    def ll(self, s: Sums, theta: Theta, /) -> float:
        if not self._own(s).numerators[0]:
            return 0.0
        return self._checked_ll(float(s.n), _totals(s), theta) + s.total(-1)

    def mle(self, s: Sums, /) -> Theta:
        return self._mle(float(self._some(s).n), _totals(s))

    def _float_form(self, xs: Batch[X]) -> FloatForm[Theta, Sums]:
        values = self._read(xs)
        ends = [values[:, 0].min(initial=math.inf), values[:, 0].max(initial=-math.inf)]

        if self._valid is not None and len(values):  # compiled code cannot report its bugs
            self._valid(float(len(values)), values[:, :-1].sum(axis=0))
        formulas = UsersFormulas(
            self._ll, self._mle, self._valid, None, self.dof, values.shape[1] - 1
        )

        return FloatForm(
            (Block(SUMS, values[:, :-1], values.shape[1], formulas, ends),),
            mle=lambda state: self._mle(float(state[0]), state[1:].copy()),
            lprs=lambda theta: self._quiet_lprs(theta, values),
            state=lambda s: s._floats()[:-1] if s.numerators[0] else np.zeros(values.shape[1]),
            log_bases=lambda: values[:, -1],
        )


def _totals(s: Sums) -> Floats:
    return np.array([s.total(i) for i in range(len(s.numerators) - 2)])


def _numbers(t: Sequence[float] | Floats) -> bool:
    """Whether this is a flat sequence of finite numbers."""
    try:
        return is_row(t) and len(reals(t)) > 0
    except DataError:
        return False


def exponential_family(
    *,
    features: Features[X],
    ll: Callable[[float, Floats, Theta], float],
    mle: Callable[[float, Floats], Theta],
    dof: int,
    log_base: Callable[[X], float] | None = None,
    valid: Callable[[float, Floats], bool] | None = None,
    width: int | None = None,
) -> ExponentialFamily[X, Theta]:
    """A whole ``Family``, with exact statistics and compiled learners, from a few pure functions.

    Args:
        features: T(x), a tuple or array of floats. x may be a number, a row or a whole sequence.
        ll: The log-likelihood from the count ``n`` and the array ``t`` of summed features,
            without the base measure.
        mle: The theta of greatest likelihood, from ``n`` and ``t``.
        dof: The number of free parameters.
        log_base: The part of ``lpr`` that does not depend on theta.
        valid: Whether real data, weighted, could give these sums. With more than one feature it
            lets a change-point search prune harder.
        width: The number of columns that an item takes in a ``product``, if it is a row.

    >>> def square(x: float) -> tuple[float]:
    ...     return (x * x,)
    >>> rayleigh = exponential_family(
    ...     features=square,
    ...     log_base=math.log,
    ...     ll=lambda n, t, variance: -n * math.log(variance) - t[0] / (2 * variance),
    ...     mle=lambda n, t: float(t[0] / (2 * n)),
    ...     dof=1,
    ... )
    >>> rayleigh.mle(rayleigh.ss([1.0, 3.0]))
    2.5
    """
    dof = whole_number("dof", dof, least=0)
    return ExponentialFamily(features, ll, mle, log_base, valid, dof, checked_width(width))
