"""Using a capability that a model may lack: a default where there is one, and else an error."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from fmodel.core._batches import Items, as_items
from fmodel.core._capabilities import (
    Bayesian,
    Calibratable,
    Codable,
    Estimable,
    Family,
    Gappy,
    Mergeable,
    Preparable,
    Sampleable,
    Scalable,
    Weighable,
)
from fmodel.core._composite import Composite
from fmodel.core._errors import CapabilityError
from fmodel.core._support import AbsentMethodError, members_of
from fmodel.core._types import Batch, Bools, Floats, ModelType, S, Summary, Theta, X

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
        _blame_part(model, lacking[0], f"{learner} needs a model that is {capability.__name__}")
        raise CapabilityError(
            f"{learner} needs a model that is {capability.__name__}, but {type(model).__name__} "
            f"has no {', '.join(lacking)}; {_CURES.get(capability, 'add them')}"
        )


def _blame_part(model: object, name: str, need: str) -> None:
    """A combinator knows which of its parts lacks the method."""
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
    return model.starting_from(theta) if is_iterative(model) else model  # type: ignore[attr-defined]


def is_iterative(model: object) -> bool:
    return stands_for(model, "starting_from")


def present(model: Summary[X, S], xs: Batch[X]) -> Bools:
    """Which items the model takes notice of."""
    return model.present(xs) if isinstance(model, Gappy) else np.ones(len(xs), dtype=np.bool_)


def require_codable(model: Summary[X, S]) -> Codable[S]:
    """The model, or an error if it has no message length."""
    if not isinstance(model, Codable):
        _blame_part(model, "message_length", "Mml() needs a message length")
        raise CapabilityError(
            f"{type(model).__name__} has no message length, which Mml() needs; "
            "use Bic() or Penalty(nats), or a class of your own with a message_length(s) method"
        )
    return model


def message_length(model: Summary[X, S], s: S) -> float:
    return require_codable(model).message_length(s)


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
        _blame_part(model, "sample", "sampling needs a model that is Sampleable")
        raise CapabilityError(
            f"{type(model).__name__} cannot generate data: it has no sample(theta, size, rng)"
        )
    draws: Batch[X] = model.sample(theta, size, rng)
    return draws
