"""Using a capability that a model may lack: by a default, with an error, or by adding it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any, Protocol, TypeVar, overload

import numpy as np

from fmodel.core._batches import Items, as_items
from fmodel.core._capabilities import (
    Bayesian,
    Calibratable,
    Codable,
    Composite,
    Estimable,
    Family,
    Gappy,
    Iterative,
    Mergeable,
    Preparable,
    Sampleable,
    Scalable,
    Weighable,
)
from fmodel.core._errors import CapabilityError
from fmodel.core._support import AbsentMethodError, members_of, require_functions, whole_number
from fmodel.core._types import (
    Batch,
    Bools,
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

M = TypeVar("M")

_CURES: dict[type, str] = {
    Estimable: "pass with_mle(model, mle, dof=...)",
    Mergeable: "pass with_merge(model, merge_ss)",
    Family: "add them, or build a whole Family with exponential_family or from_lpr(..., start=)",
    Bayesian: "add them or use exponential_family; segment and grow_tree can also use Bic()",
}


def require_capability(model: object, capability: type, learner: str) -> None:
    """For callers without a type checker: name the members of the protocol that the model lacks."""
    if isinstance(model, type):
        raise CapabilityError(f"{learner} needs a model, not the class; call {model.__name__}(...)")
    if lacking := sorted(name for name in members_of(capability) if not hasattr(model, name)):
        _check_parts(model, lacking[0], f"{learner} needs a model that is {capability.__name__}")
        raise CapabilityError(
            f"{learner} needs a model that is {capability.__name__}, but {type(model).__name__} "
            f"has no {', '.join(lacking)}; {_CURES.get(capability, 'add them')}"
        )


def _check_parts(model: object, name: str, need: str) -> None:
    """Raise the error of a combinator, which can name the part that lacks the method."""
    try:
        getattr(model, name)
    except AbsentMethodError as error:
        raise CapabilityError(f"{need}, but {error}") from None
    except AttributeError:
        return


_LIKELIHOOD = ("ss", "lpr", "lprs", "ll", "mle", "present", "log_evidence", "message_length")


def stands_for(model: object, shortcut: str, members: Sequence[str] = _LIKELIHOOD) -> bool:
    """Whether the model has this method, and it can be used in place of those members.

    It cannot if the model merely inherits or forwards it, and has replaced one of the members. So a
    wrapper that changes ``ll`` never gets the costs of the model inside.
    """

    def owner(name: str) -> object:
        return getattr(getattr(model, name), "__self__", None)

    if not hasattr(model, shortcut):
        return False
    source = owner(shortcut)
    if any("__final__" in vars(base) for base in type(source).__mro__[1:]):
        return False
    return source is model or all(owner(name) is source for name in members if hasattr(model, name))


def composite(model: object) -> Composite[Any, Any, Any] | None:
    """The model, if its likelihood is that of its parts."""
    return model if stands_for(model, "shares") and isinstance(model, Composite) else None


def prepared(model: object, xs: Batch[X]) -> Items[X]:
    """The batch as it should be given to this model, or to a calibrated copy of it.

    A learner reads its data several times, and a user's function should run once for each item.
    Keep the plain batch for anything but the model's own methods.
    """
    if isinstance(model, Preparable) and stands_for(model, "prepared", ("ss", "lprs", "stack")):
        return as_items(model.prepared(xs))
    return as_items(xs)


def calibrate(model: M, xs: Batch[object], weights: Floats | None = None) -> M:
    """The model calibrated on the data, if it can be. Only a ``Weighable`` heeds the weights."""
    weighed = weights is not None and stands_for(model, "calibrated_on", ["calibrated"])
    if weighed and weights is not None and isinstance(model, Weighable):
        return model.calibrated_on(xs, weights)
    return model.calibrated(xs) if isinstance(model, Calibratable) else model


def starting_from(model: M, theta: object) -> M:
    """The model, whose fits start from this theta if they are searches."""
    if is_iterative(model) and isinstance(model, Iterative):
        return model.starting_from(theta)
    return model


def is_iterative(model: object) -> bool:
    return stands_for(model, "starting_from")


def present(model: Summary[X, S], xs: Batch[X]) -> Bools:
    """Which items the model takes notice of."""
    return model.present(xs) if isinstance(model, Gappy) else np.ones(len(xs), dtype=np.bool_)


def require_codable(model: Summary[X, S]) -> Codable[S]:
    """The model, or an error if it has no message length."""
    if not isinstance(model, Codable):
        _check_parts(model, "message_length", "Mml() needs a message length")
        raise CapabilityError(
            f"{type(model).__name__} has no message length, which Mml() needs; "
            "use Bic() or Penalty(nats), or a class of your own with a message_length(s) method"
        )
    return model


def bayesian(model: ModelType[X, Theta, S]) -> Bayesian[Theta, S]:
    """The model, or an error if it has no prior."""
    if not isinstance(model, Bayesian):
        require_capability(model, Bayesian, "the evidence")
    assert isinstance(model, Bayesian)
    return model


def posterior_estimate(model: Estimable[X, Theta, S], s: S) -> Theta:
    """The posterior mean, or the mle if the model knows no more of its prior than its evidence."""
    own = bayesian(model)
    try:
        return own.posterior_mean(s)
    except CapabilityError:
        own.log_evidence(s)  # so that a model with no prior yet is still refused
        return model.mle(s)


def scalable(model: Summary[X, S], learner: str) -> Scalable[S]:
    """The model, or an error if its statistic cannot fade."""
    require_capability(model, Scalable, learner)
    assert isinstance(model, Scalable)
    return model


def sample(
    model: ModelType[X, Theta, S], theta: Theta, size: int, rng: np.random.Generator
) -> Batch[X]:
    """The model's draws, or an error if it cannot sample."""
    if not isinstance(model, Sampleable):
        _check_parts(model, "sample", "sampling needs a model that is Sampleable")
        raise CapabilityError(
            f"{type(model).__name__} cannot generate data: it has no sample(theta, size, rng)"
        )
    draws: Batch[X] = model.sample(theta, size, rng)
    return draws


class _Merging(
    ModelType[X_contra, Theta_contra, S],
    Mergeable[X_contra, S],
    Protocol[X_contra, Theta_contra, S],
):
    """A model type that can merge."""


class _MergingEstimable(
    Estimable[X_contra, Theta, S], Mergeable[X_contra, S], Protocol[X_contra, Theta, S]
):
    """A model type that can merge and estimate."""


class _Weighing(_Merging[X_contra, Theta_contra, S], Protocol[X_contra, Theta_contra, S]):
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
        own = dict(self.members)
        if name in own:
            return own[name]
        if name in _BUILT_ON_MLE and "mle" in own:
            raise AttributeError(name)
        member = getattr(self.model, name)
        if name in _REMAKERS:
            return MethodType(lambda own, *arguments: replace(own, model=member(*arguments)), self)
        return member

    def __repr__(self) -> str:
        return f"{'with_mle' if 'mle' in dict(self.members) else 'with_merge'}({self.model!r})"


@overload
def with_mle(
    model: _Weighing[X, Theta, S], mle: Estimator[Theta, S], *, dof: int
) -> Family[X, Theta, S]: ...
@overload
def with_mle(
    model: _Merging[X, Theta, S], mle: Estimator[Theta, S], *, dof: int
) -> _MergingEstimable[X, Theta, S]: ...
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
) -> _MergingEstimable[X, Theta, S]: ...
@overload
def with_merge(
    summary: ModelType[X, Theta, S], merge_ss: Callable[[S, S], S]
) -> _Merging[X, Theta, S]: ...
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
