"""Any exponential family: ``lpr(theta, x) = ll(1, features(x), theta) + log_base(x)``."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, final

import numpy as np

from fmodel._engine import (
    SUMS,
    Block,
    FloatForm,
    Stack,
    UsersFormulas,
    broadcast_or_loop,
    wallace_freeman,
)
from fmodel.core import (
    Batch,
    CapabilityError,
    DataError,
    Description,
    Floats,
    ParameterError,
    Real,
    Theta,
    X,
    show,
)
from fmodel.core._batches import Prepared, as_items, item_at, reading_of, widened
from fmodel.core._support import optional, require_functions
from fmodel.models.families._checks import (
    NO_SAMPLE,
    Features,
    Sample,
    Support,
    checked_items,
    checked_support,
    checked_width,
    described,
    estimation,
    feature_rows,
)
from fmodel.models.families._coded_family import CodedFamily
from fmodel.models.families._optimiser import ThetaSpace, no_peak
from fmodel.models.statistics import Sums

_EMPTY = Sums((0,))  # how many features there are is not known until an item is seen


@final
@dataclass(frozen=True, repr=False)
class ExponentialFamily(CodedFamily[X, Theta, Sums]):
    """What ``exponential_family`` returns. Its ``Sums`` are of the features, then ``log_base``."""

    _features_of: Features[X]
    _ll: Callable[[float, Floats, Theta], float]
    _mle: Callable[[float, Floats], Theta] | None
    _log_base_of: Callable[[X], float] | None
    _valid: Callable[[float, Floats], bool] | None
    dof: int
    width: int | None
    _sample: Sample[Theta, X] | None = None
    _log_evidence: Callable[[float, Floats], float] | None = None
    _support: Support | None = field(default=None, metadata={"since": 3})
    _space: ThetaSpace[Theta] | None = field(default=None, metadata={"since": 3})
    _near: Theta | None = field(default=None, metadata={"since": 3})

    def _call(self) -> str:
        name = getattr(self._features_of, "__name__", "...")
        return f"exponential_family(features={name}, dof={self.dof})"

    @property
    def description(self) -> Description[Theta]:
        return described(self._support, self._space)

    def ll(self, s: Sums, theta: Theta, /) -> float:
        if not self._own(s).numerators[0]:
            return 0.0
        return self._checked_ll(float(s.n), _totals(s), theta) + self._log_base(s)

    def mle(self, s: Sums, /) -> Theta:
        return (self._mle or self._searched)(float(self._nonempty(s).n), _totals(s))

    def _searched(self, n: float, t: Floats) -> Theta:
        assert self._space is not None
        theta, converged = self._space.peak(
            lambda theta: self._checked_ll(n, t.copy(), theta) / n, self._start
        )
        if not converged:
            raise no_peak(theta)
        return theta

    @cached_property
    def _start(self) -> Theta | None:
        """A calibrated family starts from the estimate from all its data."""
        if self._near is not None or self._prior is None:
            return self._near
        return replace(self, _prior=None).mle(self._prior.root)

    @optional
    def starting_from(self, theta: Theta, /) -> Self:
        """If the family was given no ``mle``: the same one, whose fits start from this theta."""
        return replace(self, _near=theta)

    @optional
    def stack(self, xs: Batch[X], /) -> Stack[Theta, Sums]:
        """One entry for each item, if the family was given ``mle``."""
        return super().stack(xs)

    def log_evidence(self, s: Sums, /) -> float:
        """The given ``log_evidence``, or else Laplace's approximation to it."""
        if not self._own(s).numerators[0]:
            return 0.0
        n, t = float(s.n), _totals(s)
        if self._log_evidence is not None:
            evidence = float(self._log_evidence(n, t))
        else:
            prior = self._required_prior("log_evidence").imagined._floats()[:-1]
            evidence = -float(self._formulas(len(t)).cost(evidence=True)(n, t.copy(), prior))
        if math.isnan(evidence):
            raise DataError(f"the model's evidence is NaN at n = {n:g} and t = {show(t.tolist())}")
        return evidence + self._log_base(s)

    def posterior_mean(self, s: Sums, /) -> Theta:
        """The estimate from these items and the prior's imaginary ones."""
        if self._log_evidence is not None:
            raise CapabilityError(
                "the prior behind your log_evidence is not known, and so neither is its posterior "
                "mean; state the prior as imaginary items, with with_prior(model, s)"
            )
        return super().posterior_mean(s)

    def with_prior(self, s: Sums, /) -> Self:
        """The model with exactly this prior, in place of any ``log_evidence`` that it was given."""
        return CodedFamily.with_prior(replace(self, _log_evidence=None), s)

    def fit_prior(self, statistics: Sequence[Sums], /) -> Self:
        """The model with its prior's weight fitted, unless it was given a ``log_evidence``."""
        return self if self._log_evidence else super().fit_prior(statistics)

    @optional
    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Batch[X]:
        """Independent draws, if the family was given ``sample``."""
        assert self._sample is not None
        return self._sample(theta, size, rng)

    def ss(self, xs: Batch[X], /) -> Sums:
        return self._with_origin(super().ss(xs), xs)

    def _ss_of_runs(self, xs: Batch[X], ends: Sequence[int]) -> list[Sums]:
        items, values = as_items(xs), self._read(xs)
        sums = Sums((0,) * (1 + values.shape[1]))._of_runs(values, ends)
        runs = zip(sums, [0, *ends], strict=False)
        return [self._with_origin(s, items[start : start + 1]) for s, start in runs]

    def weighted_ss(self, xs: Batch[X], weights: Batch[Real], /) -> Sums:
        return self._with_origin(super().weighted_ss(xs, weights), xs)

    def scale_ss(self, s: Sums, factor: float, /) -> Sums:
        scaled = super().scale_ss(s, factor)
        return scaled._with_origin(s._origin) if scaled.numerators[0] else _EMPTY

    def _why_not(self, method: str) -> str | None:
        if method == "sample":
            return NO_SAMPLE if self._sample is None else None
        lacks = (method == "stack") == (self._mle is None)
        return f"a family with{'' if self._mle else 'out'} mle= has no {method}" if lacks else None

    @property
    def _empty(self) -> Sums:
        return _EMPTY

    def _log_base(self, s: Sums) -> float:
        return s.total(-1)

    def prepared(self, xs: Batch[X], /) -> Batch[X]:
        """The batch, with the features of its items."""
        if self._known(xs) is not None:
            return xs
        items = checked_items(xs, self.width)
        reading = self._log_base_of, self._read(items)
        return Prepared(items, self._features_of, reading, range(len(items)))

    def _known(self, xs: Batch[X]) -> Prepared[X] | None:
        known = reading_of(xs, self._features_of)
        return known if known is not None and known.reading[0] is self._log_base_of else None

    def _read(self, xs: Batch[X]) -> Floats:
        """A row for each item: its features, then its log base measure."""
        if (known := self._known(xs)) is not None:
            rows: Floats = known.reading[1][known.where]
            return rows
        if len(items := checked_items(xs, self.width)):
            return feature_rows(items, self._features_of, self._log_base_of)
        return np.empty((0, len(self._prior.root.numerators) - 1 if self._prior else 2))

    def _summarise(self, values: Floats, weights: Floats | None) -> Sums:
        s = Sums((0,) * (1 + values.shape[1]))._of(values, weights)
        return s if s.numerators[0] else _EMPTY

    def _with_origin(self, s: Sums, xs: Batch[X]) -> Sums:
        if not s.numerators[0]:
            return s
        x: Any = item_at(xs, 0)
        return s._with_origin(
            (self._features_of, copy(x) if isinstance(x, list | np.ndarray) else x)
        )

    def _own(self, s: Sums) -> Sums:
        if type(s) is not Sums or (s.numerators[0] and not self._fits(s)):
            raise DataError(f"{show(s)} is not a statistic of {self}; make one with its ss(...)")
        return s

    def _fits(self, s: Sums) -> bool:
        """Whether it has this family's number of features, which only an item can show."""
        if self._prior is not None:
            return len(s.numerators) == len(self._prior.root.numerators)
        if s._origin is None or s._origin[0] is self._features_of:
            return True
        with suppress(Exception):
            return len(s.numerators) == len(self._features_of(widened(s._origin[1]))) + 2
        return False

    def _combine(self, s: Sums, other: Sums, sign: int) -> Sums:
        if not other.numerators[0]:
            return self._own(s)
        if not self._own(s).numerators[0]:
            s = Sums((0,) * len(other.numerators))
        if len(s.numerators) != len(other.numerators):
            raise DataError(f"{s} and {other} differ in their number of features; use one model")
        total = s._plus(other, sign)
        return total._with_origin(other._origin or s._origin) if any(total.numerators) else _EMPTY

    def _lprs(self, theta: Theta, values: Floats) -> Floats:
        features = values[:, :-1].T
        return values[:, -1] + broadcast_or_loop(
            lambda: self._ll(1.0, features.copy(), theta),
            lambda j: self._checked_ll(1.0, features[:, j].copy(), theta),
            features,
        )

    def _checked_ll(self, n: float, t: Floats, theta: Theta) -> float:
        given = self._ll(n, t, theta)
        try:
            ll = float(given)
        except (TypeError, ValueError):
            raise ParameterError(
                f"the model's ll must return one number, not {show(given)}; t is an array with "
                "one sum for each feature, so the first is t[0]"
            ) from None
        if math.isnan(ll):
            raise DataError(
                f"the model's ll is NaN at n = {n:g}, t = {show(t.tolist())} and theta = "
                f"{show(theta)}; write 0 * log(0) with fmodel.models.xlogy, and keep a fitted "
                "spread above 0 with a floor in mle"
            )
        return ll

    def _formulas(self, features: int, items: Floats | None = None) -> UsersFormulas[Theta]:
        mle = self._mle or self._searched
        return UsersFormulas(
            self._ll, mle, self._valid, self._log_evidence, self.dof, features, items
        )

    def _form_of(self, values: Floats) -> FloatForm[Theta, Sums]:
        features, width = values[:, :-1], values.shape[1]
        ends = [values[:, 0].min(initial=math.inf), values[:, 0].max(initial=-math.inf)]
        item = features[0] if len(values) else np.zeros(width - 1)
        if self._valid is not None and len(values):  # compiled code cannot report its bugs
            self._valid(float(len(values)), features.sum(axis=0))

        def state(s: Sums) -> Floats:
            return s._floats()[:-1] if s.numerators[0] else np.zeros(width)

        formulas, prior = self._formulas(width - 1, features), self._block_prior(state)
        return FloatForm(
            (Block(SUMS, features, width, formulas, [*ends, *item], self._code, prior),),
            mle=lambda state: formulas.mle(float(state[0]), state[1:].copy()),
            state=state,
            bases=lambda: values[:, -1],
        )


def _totals(s: Sums) -> Floats:
    return np.array([s.total(i) for i in range(len(s.numerators) - 2)])


def exponential_family(
    *,
    features: Features[X],
    ll: Callable[[float, Floats, Theta], float],
    mle: Callable[[float, Floats], Theta] | None = None,
    dof: int | None = None,
    start: Theta | None = None,
    bounds: tuple[object, object] | None = None,
    support: Support | None = None,
    log_base: Callable[[X], float] | None = None,
    valid: Callable[[float, Floats], bool] | None = None,
    width: int | None = None,
    sample: Sample[Theta, X] | None = None,
    log_evidence: Callable[[float, Floats], float] | None = None,
) -> ExponentialFamily[X, Theta]:
    """A whole ``Family``, with exact statistics and compiled learners, from a few pure functions.

    Args:
        features: T(x), a tuple or array of floats. x may be a number, a row or a whole sequence.
        ll: The log-likelihood from the count ``n`` and the array ``t`` of summed features,
            without the base measure.
        mle: The theta of greatest likelihood, from ``n`` and ``t``.
        dof: The number of free parameters.
        start: In place of those two, a theta from which ``ll`` is maximised numerically: a float,
            a tuple or a ``NamedTuple``. Nothing is then compiled.
        bounds: The lowest and the highest theta.
        support: The kind of number that an item is, for predictions and for ``check_laws``.
        log_base: The part of ``lpr`` that does not depend on theta.
        valid: Whether real data, weighted, could give these sums. With more than one feature it
            lets a change-point search prune harder.
        width: The number of columns that an item takes in a ``product``, if it is a row.
        sample: ``sample(theta, size, rng)`` gives a batch of independent draws.
        log_evidence: ``log_evidence(n, t)`` is the log of the likelihood averaged over a prior of
            your own, without the base measure. By default the prior is worth two items at the
            estimate from all the data, and the average is taken by Laplace's approximation.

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
    need = "exponential_family needs start=, or mle= and dof="
    space, dof = estimation(need, mle, start, bounds, dof)
    require_functions(features=features, ll=ll, mle=mle, log_base=log_base, valid=valid)
    require_functions(sample=sample, log_evidence=log_evidence)
    # The message's prior is as wide as the likelihood of one item: a unit Gaussian, in the Fisher
    # metric.
    code = wallace_freeman(dof, dof / 2 * math.log(math.tau * math.e))
    return ExponentialFamily(
        features,
        ll,
        mle,
        log_base,
        valid,
        dof,
        checked_width(width),
        sample,
        log_evidence,
        checked_support(support),
        space,
        _code=code,
    )
