"""What a model may offer beyond the paper's five functions.

A learner asks for the least that it needs. ``Mergeable``, ``Estimable`` and ``Family`` stand in
signatures, so mypy rejects a model that lacks them. The rest are optional: learners look for them
at run time, and combinators pass them on.
"""

from typing import Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from fmodel.core._errors import CapabilityError
from fmodel.core._types import (
    Batch,
    Bools,
    Floats,
    ModelType,
    Real,
    S,
    Summary,
    Theta,
    Theta_contra,
    X,
    X_co,
    X_contra,
)

M = TypeVar("M")
S_contra = TypeVar("S_contra", contravariant=True)


@runtime_checkable
class Mergeable(Summary[X_contra, S], Protocol[X_contra, S]):
    """Statistics form a monoid: ``merge_ss(ss(xs), ss(ys)) == ss(xs + ys)``."""

    def merge_ss(self, a: S, b: S, /) -> S:
        """The statistic of the items of both."""
        ...


@runtime_checkable
class Estimable(ModelType[X_contra, Theta, S], Protocol[X_contra, Theta, S]):
    """A model type with a maximum-likelihood estimate: ``ll(s, theta) <= ll(s, mle(s))``."""

    @property
    def dof(self) -> int:
        """The number of free parameters."""
        ...

    def mle(self, s: S, /) -> Theta:
        """The theta of greatest likelihood."""
        ...


@runtime_checkable
class Family(Estimable[X_contra, Theta, S], Mergeable[X_contra, S], Protocol[X_contra, Theta, S]):
    """All that EM needs: estimates, merging, fractional items and many densities at once."""

    def weighted_ss(self, xs: Batch[X_contra], weights: Batch[Real], /) -> S:
        """The statistic in which each item counts as often as its weight says."""
        ...

    def lprs(self, theta: Theta, xs: Batch[X_contra], /) -> Floats:
        """``lpr`` of every item."""
        ...


@runtime_checkable
class Sampleable(Protocol[X_co, Theta_contra]):
    """A model that can generate data."""

    def sample(self, theta: Theta_contra, size: int, rng: np.random.Generator, /) -> Batch[X_co]:
        """Independent draws."""
        ...


@runtime_checkable
class Codable(Protocol[S_contra]):
    """A model that ``Mml()`` can judge."""

    def message_length(self, s: S_contra, /) -> float:
        """The nats that it takes to state an estimate, and then the data given that estimate."""
        ...


@runtime_checkable
class Calibratable(Protocol[X_contra]):
    """A model that wants one look at all the data before a learner partitions it."""

    def calibrated(self, xs: Batch[X_contra], /) -> Self:
        """The model with its resolution and its priors fixed. What is already fixed stays."""
        ...


@runtime_checkable
class Gappy(Protocol[X_contra]):
    """A model that skips some items, which then count toward no size and no criterion."""

    def present(self, xs: Batch[X_contra], /) -> Bools:
        """False for each item that is skipped."""
        ...


def calibrate(model: M, xs: Batch[object]) -> M:
    """The model calibrated on the data, if it can be."""
    return model.calibrated(xs) if isinstance(model, Calibratable) else model


def present(model: Summary[X, S], xs: Batch[X]) -> Bools:
    """Which items the model takes notice of."""
    return model.present(xs) if isinstance(model, Gappy) else np.ones(len(xs), dtype=np.bool_)


def message_length(model: Summary[X, S], s: S) -> float:
    """The model's message length, or an error if it states none."""
    if not isinstance(model, Codable):
        raise CapabilityError(
            f"{type(model).__name__} states no message length, which Mml() needs; "
            "use Bic() or Penalty(nats), or a class of your own with a message_length(s) method"
        )
    return model.message_length(s)


def sample(
    model: ModelType[X, Theta, S], theta: Theta, size: int, rng: np.random.Generator
) -> Batch[X]:
    """The model's draws, or an error if it cannot sample."""
    if not isinstance(model, Sampleable):
        raise CapabilityError(
            f"{type(model).__name__} cannot generate data: it has no sample(theta, size, rng)"
        )
    draws: Batch[X] = model.sample(theta, size, rng)
    return draws


_CURES: dict[type, str] = {
    Estimable: "pass with_mle(model, mle, dof=...), of the bare model",
    Mergeable: "pass with_merge(model, merge_ss), of the bare model",
    Family: "add them, or build a whole Family with exponential_family or from_lpr(..., fit=)",
}


def require_capability(model: object, capability: type, learner: str) -> None:
    """For callers without a type checker: name the members of the protocol that the model lacks."""
    members = {name for base in capability.__mro__ for name in vars(base) if name[0] != "_"}
    if isinstance(model, type):
        raise CapabilityError(f"{learner} needs a model, not the class; call {model.__name__}(...)")
    if lacking := sorted(name for name in members if not hasattr(model, name)):
        raise CapabilityError(
            f"{learner} needs a model that is {capability.__name__}, but {type(model).__name__} "
            f"has no {', '.join(lacking)}; {_CURES.get(capability, 'add them')}"
        )
