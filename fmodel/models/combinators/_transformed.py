"""A family of a function of the item.

on:           lpr(x) = family.lpr(f(x))
transformed:  lpr(x) = family.lpr(forward(x)) + log_jacobian(x)
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, ClassVar, Generic, NoReturn, Self, final

import numpy as np
from typing_extensions import TypeVar

from fmodel._engine import Stack, stack
from fmodel.core import (
    Batch,
    Bools,
    CapabilityError,
    DataError,
    Description,
    Family,
    Floats,
    ItemError,
    ParameterError,
    Part,
    Preparable,
    Real,
    S,
    Share,
    Theta,
    X,
    describe,
    present,
    sample,
    show,
    width_of,
)
from fmodel.core._batches import as_items, each, gaps, is_gap, item_at, reals, require_each, widened
from fmodel.core._support import offers, optional, require_functions
from fmodel.models.combinators._combinator import Combinator, Wrapper, Y, share_of
from fmodel.models.families import (
    ExactFamily,
    Gaussian,
    GaussianTheta,
    checked_width,
    require_family,
)
from fmodel.models.families._bases import scipy_law
from fmodel.models.statistics import Moments, Sums

Item = TypeVar("Item", default=Any)
"""The type of an item, which a type checker cannot infer from a bare lambda."""


@final
@dataclass(frozen=True)
class On(Wrapper[X, Y, Theta, S], Generic[X, Y, Theta, S]):
    """What ``on`` returns. It has the family's own theta and statistic."""

    f: Callable[[X], Y]
    width: int | None = None
    _calls_functions: ClassVar[bool] = True

    def __repr__(self) -> str:
        return f"on({getattr(self.f, '__name__', '...')}, {self.family!r})"

    @property
    def _reader(self) -> object:
        return self.f

    @property
    def description(self) -> Description[Theta]:
        return replace(
            super().description,
            derived=True,
            columns=(),
            marginal=None,
            distribution=None,
            predictive=None,
            response=None,
            gaps=self._gaps,
            parameters=lambda theta, _: describe(self.family).parameters(theta, ()),
        )

    def share_out(self, items: Batch[X], /) -> Sequence[Share]:
        return [Share(_mapped(self.f, items, is_gap))]


def on(
    f: Callable[[Item], Y], family: Family[Y, Theta, S], *, width: int | None = None
) -> On[Item, Y, Theta, S]:
    """The family on ``f(x)``, for an item ``x`` of any type. Only ``f(x)`` can be missing.

    Its likelihood is that of ``f(x)``. For a change of variable that keeps the likelihood one of
    ``x``, use ``transformed``. ``width`` is the number of columns that ``x`` takes in a
    ``product``, if it is a row.

    >>> from fmodel.models import Poisson
    >>> model = on(len, Poisson())
    >>> model.mle(model.ss(["to", "be", "or", "not"]))
    2.25
    """
    if not callable(f):
        raise ParameterError(f"on needs a function first and then a family, not {show(f)}")
    require_family(family, "on")
    return On(family, f, checked_width(width))


def _mapped(function: Callable[[X], Y], xs: Iterable[X], excused: Callable[[X], bool]) -> list[Any]:
    """A user's function of every item. An item on which it fails stays as it is, if excused.

    The function sees missing values too, since it may give them a meaning.
    """
    items, results = list(each(xs)), list[Any]()
    numpys = any(issubclass(kind, np.ndarray | np.generic) for kind in set(map(type, items)))
    for x in items:
        try:
            results.append(function(widened(x) if numpys else x))
        except Exception as error:
            if not excused(x):
                error.add_note(f"raised for the item {show(x)}")
                raise
            results.append(x)
    return results


@dataclass(frozen=True)
class _ChangeOfVariable(Combinator[X, Theta, tuple[S, Sums]]):
    """Its two parts are a family of the new items, and the sum of their log-Jacobians."""

    def split_ss(self, whole: object, /) -> Sequence[Any]:
        if not (isinstance(whole, tuple) and len(whole) == 2 and type(whole[1]) is Sums):
            raise DataError(
                f"{show(whole)} is not a transformed model's statistic; use its ss(...)"
            )
        return whole

    def split_theta(self, theta: Theta, /) -> Sequence[Any]:
        return theta, None

    def join_theta(self, entries: Sequence[Theta], /) -> Theta:
        return entries[0]

    @optional
    def stack(self, xs: Batch[X], /) -> Stack[Theta, tuple[S, Sums]]:
        """The family's stack of the transformed items, shifted by their log-Jacobians."""
        ys, logs = self.shares(xs)
        shifted = stack(ys.items, self.parts[0]).shifted(logs.items)
        return shifted.contramap(lambda s: self.split_ss(s)[0])

    def _why_not(self, method: str) -> str | None:
        if method == "stack":
            return None if offers(self.parts[0], method) else "the model's family has no stack"
        return super()._why_not(method)


@final
@dataclass(frozen=True)
class Transformed(_ChangeOfVariable[X, Theta, S], Generic[X, Y, Theta, S]):
    """What ``transformed`` returns. Its statistic is the family's and the summed log-Jacobians."""

    family: Family[Y, Theta, S]
    forward: Callable[[X], Y]
    log_jacobian: Callable[[X], float]
    inverse: Callable[[Y], X] | None
    width: int | None
    _calls_functions: ClassVar[bool] = True

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.family, _LOG_JACOBIANS

    @property
    def _reader(self) -> object:
        return self.forward

    @property
    def description(self) -> Description[Theta]:
        return replace(super().description, means=self._means, gaps=self._gaps)

    def _means(self, thetas: Sequence[Theta]) -> NoReturn:
        raise CapabilityError(
            "the mean item under transformed(...) is not known, since its thetas are on the new "
            "scale; work it out from them, or use a family such as Gamma on the items as they are"
        )

    def with_parts(self, parts: Sequence[Part], /) -> Self:
        return replace(self, family=parts[0])

    def share_out(self, items: Batch[X], /) -> Sequence[Share]:
        ys = _mapped(self.forward, items, self._skips)
        absent, lost = gaps(items), gaps(ys)
        counted = present(self.family, ys) & ~np.fromiter(map(is_gap, ys), np.bool_, len(ys))
        logs = np.zeros(len(ys))
        logs[counted] = _mapped(self.log_jacobian, compress(each(items), counted), lambda x: False)
        for index in np.flatnonzero((lost & ~absent) | ~np.isfinite(logs))[:1].tolist():
            raise ItemError(
                index,
                f"is {show(item_at(items, index))}, where forward or log_jacobian is not "
                "finite; drop it, or use a transformation that is defined there"
                + (" (a frame gives a missing number as NaN, not None)" if absent[index] else ""),
            )
        return Share(ys), Share(logs)

    def _gaps(self, xs: Batch[X]) -> Bools:
        """A function inside the family may find a missing value in what ``forward`` gives."""
        absent = gaps(xs)
        if isinstance(self.family, Preparable):
            share = share_of(as_items(xs), ~absent)
            ys = _mapped(self.forward, share.items, is_gap)
            return absent | share.spread(describe(self.family).gaps(ys), len(xs))
        return absent

    def _skips(self, x: Any) -> bool:
        """Whether ``forward`` may fail on this item, which the family will then skip or refuse."""
        return is_gap(x) or bool(gaps([x])[0] and not present(self.family, [x])[0])

    def _why_not(self, method: str) -> str | None:
        if method == "sample" and self.inverse is None:
            return "to sample, a transformed model needs inverse=, to undo forward"
        return super()._why_not(method)

    @optional
    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> list[X]:
        """The family's draws, transformed back."""
        assert self.inverse is not None
        return list(map(self.inverse, each(sample(self.family, theta, size, rng))))


@dataclass(frozen=True)
class _LogJacobians(ExactFamily[float, None, Sums]):
    """The part with no parameters, whose items are terms of the log-likelihood."""

    dof: int = 0

    @property
    def _empty(self) -> Sums:
        return Sums((0, 0))

    def _read(self, xs: Batch[float]) -> Floats:
        return np.asarray(xs, dtype=np.float64)

    def _summarise(self, values: Floats, weights: Floats | None) -> Sums:
        """Zeros are left out, so that a skipped item leaves no trace."""
        kept = values != 0
        return super()._summarise(values[kept], None if weights is None else weights[kept])

    def _lprs(self, theta: None, values: Floats) -> Floats:
        return values

    def ll(self, s: Sums, theta: None, /) -> float:
        return s.total()

    def mle(self, s: Sums, /) -> None:
        return None

    def present(self, xs: Batch[float], /) -> Bools:
        return np.zeros(len(xs), np.bool_)

    def message_length(self, s: Sums, /) -> float:
        return -s.total()

    def log_evidence(self, s: Sums, /) -> float:
        return s.total()

    def centred_on(self, s: Sums, /) -> Self:
        return self

    def sample(self, theta: None, size: int, rng: np.random.Generator, /) -> Floats:
        return np.zeros(size)

    posterior_mean = mle
    with_prior = centred_on


_LOG_JACOBIANS = _LogJacobians()


def transformed(
    family: Family[Y, Theta, S],
    forward: Callable[[X], Y],
    log_jacobian: Callable[[X], float],
    *,
    inverse: Callable[[Y], X] | None = None,
    width: int | None = None,
) -> Transformed[X, Y, Theta, S]:
    """The model of x under which ``forward(x)`` follows the family.

    ``log_jacobian(x)`` is ``ln |forward'(x)|``, which keeps likelihoods comparable with those of
    other models of x. With ``inverse`` the model can sample. ``width`` is the number of columns
    that x takes in a ``product``, if that is not the family's own. ``forward`` sees missing values
    too, and may fail on an item that the family skips.

    >>> from math import log
    >>> from fmodel.models import Gaussian
    >>> lognormal = transformed(Gaussian(), log, lambda x: -log(x))
    >>> lognormal.mle(lognormal.ss([0.5, 2.0]))
    GaussianTheta(mean=0.0, sd=0.6931471805599453)
    """
    require_family(family, "transformed")
    require_functions(forward=forward, log_jacobian=log_jacobian, inverse=inverse)
    return Transformed(
        family, forward, log_jacobian, inverse, checked_width(width) or width_of(family)
    )


@final
@dataclass(frozen=True)
class LogNormal(_ChangeOfVariable[Real, GaussianTheta, Moments]):
    """Amounts whose logs are Gaussian. Unlike ``transformed``, it has a mean and can be stored."""

    _logs: Gaussian = field(default=Gaussian(), repr=False)

    @property
    def parts(self) -> tuple[Part, ...]:
        return self._logs, _LOG_JACOBIANS

    @property
    def description(self) -> Description[GaussianTheta]:
        return replace(
            super().description,
            support="reals",
            means=lambda thetas: np.exp([t.mean + t.sd**2 / 2 for t in thetas]),
            distribution=lambda thetas: scipy_law(
                "lognorm", s=[t.sd for t in thetas], scale=np.exp([t.mean for t in thetas])
            ),
        )

    def with_parts(self, parts: Sequence[Any], /) -> Self:
        return replace(self, _logs=parts[0])

    def share_out(self, items: Batch[Real], /) -> Sequence[Share]:
        values = reals(items)
        logs = np.log(require_each(values, values > 0, "a log-normal item must be above 0"))
        return Share(logs), Share(-logs)

    def sample(self, theta: GaussianTheta, size: int, rng: np.random.Generator, /) -> Floats:
        return np.exp(self._logs.sample(theta, size, rng))
