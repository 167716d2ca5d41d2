"""Giving a model one more method, ``mle`` or ``merge_ss``, while it keeps all the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from types import MethodType
from typing import Any, Protocol, overload

from fmodel.core._capabilities import Estimable, Family, Mergeable, Merging, require_capability
from fmodel.core._support import offers, require_functions, whole_number
from fmodel.core._types import (
    Batch,
    Estimator,
    Floats,
    ModelType,
    Real,
    S,
    Summary,
    Theta,
    Theta_contra,
    X,
    X_contra,
)


class _MergeableType(
    ModelType[X_contra, Theta_contra, S],
    Mergeable[X_contra, S],
    Protocol[X_contra, Theta_contra, S],
):
    """A model type that can merge."""


class _Weighing(_MergeableType[X_contra, Theta_contra, S], Protocol[X_contra, Theta_contra, S]):
    """A ``Family``, but for the estimate."""

    def weighted_ss(self, xs: Batch[X_contra], weights: Batch[Real], /) -> S: ...

    def lprs(self, theta: Theta_contra, xs: Batch[X_contra], /) -> Floats: ...


_REMAKERS = (
    "calibrated",
    "calibrated_on",
    "centred_on",
    "fit_prior",
    "with_prior",
    "with_parts",
    "starting_from",
)
_BUILT_ON_MLE = ("stack", "bell", "mle_of_moments", "starting_from")


@dataclass(frozen=True, repr=False)
class Lifted:
    """A model with some members of its own. All others are those of the model inside."""

    model: Any
    members: tuple[tuple[str, object], ...]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in (own := dict(self.members)):
            return own[name]
        if name in _BUILT_ON_MLE and "mle" in own:
            raise AttributeError(name)
        if name in _REMAKERS and offers(self.model, name):
            return MethodType(_remaker(name), self)
        return getattr(self.model, name)

    def __repr__(self) -> str:
        return f"{'with_mle' if 'mle' in dict(self.members) else 'with_merge'}({self.model!r})"


@cache
def _remaker(name: str) -> Callable[..., Lifted]:
    """The method that lifts what the inner model's method returns."""
    return lambda own, *arguments: replace(own, model=getattr(own.model, name)(*arguments))


@overload
def with_mle(
    model: _Weighing[X, Theta, S], mle: Estimator[Theta, S], *, dof: int
) -> Family[X, Theta, S]: ...
@overload
def with_mle(
    model: _MergeableType[X, Theta, S], mle: Estimator[Theta, S], *, dof: int
) -> Merging[X, Theta, S]: ...
@overload
def with_mle(
    model: ModelType[X, Theta, S], mle: Estimator[Theta, S], *, dof: int
) -> Estimable[X, Theta, S]: ...
def with_mle(model: ModelType[X, Theta, S], mle: Estimator[Theta, S], *, dof: int) -> object:
    """The model type with an estimate of greatest likelihood, as searches and trees need it.

    To report other estimates, such as smoothed ones, pass ``estimator=`` to the learner.

    >>> from fmodel.models import from_lpr
    >>> laplace = from_lpr(lambda centre, x: -abs(x - centre))
    >>> model = with_mle(laplace, lambda s: sorted(s)[len(s) // 2], dof=1)
    >>> model.mle(model.ss([9, 1, 2]))
    2
    """
    require_capability(model, ModelType, "with_mle")
    require_functions(mle=mle)
    return Lifted(model, (("mle", mle), ("dof", whole_number("dof", dof, least=0))))


@overload
def with_merge(
    summary: Family[X, Theta, S], merge_ss: Callable[[S, S], S]
) -> Family[X, Theta, S]: ...
@overload
def with_merge(
    summary: Estimable[X, Theta, S], merge_ss: Callable[[S, S], S]
) -> Merging[X, Theta, S]: ...
@overload
def with_merge(
    summary: ModelType[X, Theta, S], merge_ss: Callable[[S, S], S]
) -> _MergeableType[X, Theta, S]: ...
@overload
def with_merge(summary: Summary[X, S], merge_ss: Callable[[S, S], S]) -> Mergeable[X, S]: ...
def with_merge(summary: Summary[X, S], merge_ss: Callable[[S, S], S]) -> object:
    """The summary or model with a merge, as ``parallel_ss`` and ``monitor`` need it.

    >>> from operator import add
    >>> from fmodel import Model
    >>> count = Model(
    ...     lpr=lambda theta, x: 0.0,
    ...     ss=len,
    ...     ll=lambda s, theta: 0.0,
    ...     add_ss=lambda s, xs: s + len(xs),
    ...     remove_ss=lambda s, xs: s - len(xs),
    ... )
    >>> with_merge(count, add).merge_ss(count.ss([1, 2]), count.ss([3]))
    3
    """
    require_capability(summary, Summary, "with_merge")
    require_functions(merge_ss=merge_ss)
    return Lifted(summary, (("merge_ss", merge_ss),))
