"""What a model may offer beyond the paper's five functions.

A learner asks for the least that it needs. ``Mergeable``, ``Estimable`` and ``Family`` stand in
signatures, so mypy rejects a model that lacks them. The rest are optional: learners look for them
at run time, and combinators pass them on. Beside each is the function that learners use it by,
which has a default or a clear error for a model that lacks it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from fmodel.core._batches import Items, as_items
from fmodel.core._errors import CapabilityError, ItemError
from fmodel.core._support import ByInstance, members_of, offers, said_of_lacking
from fmodel.core._types import (
    Batch,
    Bools,
    Floats,
    Ints,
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
Theta_co = TypeVar("Theta_co", covariant=True)
S_contra = TypeVar("S_contra", contravariant=True)
Number = TypeVar("Number", np.float64, np.bool_)


@runtime_checkable
class Mergeable(Summary[X_contra, S], Protocol[X_contra, S], metaclass=ByInstance):
    """Statistics form a monoid: ``merge_ss(ss(xs), ss(ys)) == ss(xs + ys)``."""

    def merge_ss(self, a: S, b: S, /) -> S:
        """The statistic of the items of both."""
        ...


@runtime_checkable
class Estimable(ModelType[X_contra, Theta, S], Protocol[X_contra, Theta, S], metaclass=ByInstance):
    """A model type with a maximum-likelihood estimate: ``ll(s, theta) <= ll(s, mle(s))``."""

    @property
    def dof(self) -> int:
        """The number of free parameters."""
        ...

    def mle(self, s: S, /) -> Theta:
        """The theta of greatest likelihood."""
        ...


class Merging(Estimable[X_contra, Theta, S], Mergeable[X_contra, S], Protocol[X_contra, Theta, S]):
    """A model that is ``Estimable`` and ``Mergeable``."""


@runtime_checkable
class Family(Merging[X_contra, Theta, S], Protocol[X_contra, Theta, S], metaclass=ByInstance):
    """All that EM needs: estimates, merging, fractional items and many densities at once."""

    def weighted_ss(self, xs: Batch[X_contra], weights: Batch[Real], /) -> S:
        """The statistic in which each item counts as often as its weight says."""
        ...

    def lprs(self, theta: Theta, xs: Batch[X_contra], /) -> Floats:
        """``lpr`` of every item."""
        ...


@runtime_checkable
class Sampleable(Protocol[X_co, Theta_contra], metaclass=ByInstance):
    """A model that can generate data."""

    def sample(self, theta: Theta_contra, size: int, rng: np.random.Generator, /) -> Batch[X_co]:
        """Independent draws."""
        ...


def sample(
    model: ModelType[X, Theta, S], theta: Theta, size: int, rng: np.random.Generator
) -> Batch[X]:
    if not isinstance(model, Sampleable):
        raise _refusal(model, Sampleable, "sampling")
    draws: Batch[X] = model.sample(theta, size, rng)
    return draws


@runtime_checkable
class Codable(Protocol[S_contra], metaclass=ByInstance):
    """A model that ``Mml()`` can judge."""

    def message_length(self, s: S_contra, /) -> float:
        """The nats that it takes to state an estimate, and then the data given that estimate."""
        ...


def require_codable(model: Summary[X, S]) -> Codable[S]:
    if not isinstance(model, Codable):
        raise _refusal(model, Codable, "Mml()")
    return model


@runtime_checkable
class Bayesian(Protocol[Theta_co, S_contra], metaclass=ByInstance):
    """A model with a prior, which ``Evidence()`` can judge. Calibration fixes the prior.

    The predictive log-probability of ``x`` is ``log_evidence(add_ss(s, [x])) - log_evidence(s)``.
    """

    def log_evidence(self, s: S_contra, /) -> float:
        """The log of the marginal likelihood: the likelihood, averaged over the prior."""
        ...

    def posterior_mean(self, s: S_contra, /) -> Theta_co:
        """An estimate that gives nothing possible a probability of 0."""
        ...

    def centred_on(self, s: S_contra, /) -> Self:
        """The model with its prior moved toward these items, and no stronger than it was."""
        ...


def bayesian(model: ModelType[X, Theta, S]) -> Bayesian[Theta, S]:
    if not isinstance(model, Bayesian):
        raise _refusal(model, Bayesian, "the evidence")
    return model


def posterior_estimate(model: Estimable[X, Theta, S], s: S) -> Theta:
    """The posterior mean, or the mle if the model knows no more of its prior than its evidence."""
    own = bayesian(model)
    try:
        return own.posterior_mean(s)
    except CapabilityError:
        own.log_evidence(s)  # so that a model with no prior yet is still refused
        return model.mle(s)


@runtime_checkable
class Hierarchical(Protocol[S_contra], metaclass=ByInstance):
    """A ``Bayesian`` model that can learn its prior from the parts that a learner has found."""

    def fit_prior(self, statistics: Sequence[S_contra], /) -> Self:
        """The model with the prior from which these parts' thetas seem to have been drawn."""
        ...


@runtime_checkable
class Conjugate(Protocol[S_contra], metaclass=ByInstance):
    """A ``Bayesian`` model whose prior can be stated as the statistic of imaginary items."""

    def with_prior(self, s: S_contra, /) -> Self:
        """The model with exactly this prior, which no calibration, centring or fitting changes."""
        ...


@runtime_checkable
class Scalable(Protocol[S], metaclass=ByInstance):
    """A model whose statistic can fade: ``scale_ss(ss(xs), c) == weighted_ss(xs, [c, c, ...])``."""

    def scale_ss(self, s: S, factor: float, /) -> S:
        """The statistic in which every item's weight is multiplied by the factor."""
        ...


def scalable(model: Summary[X, S], learner: str) -> Scalable[S]:
    if not isinstance(model, Scalable):
        raise _refusal(model, Scalable, learner)
    return model


@runtime_checkable
class Calibratable(Protocol[X_contra], metaclass=ByInstance):
    """A model that wants one look at all the data before a learner partitions it."""

    def calibrated(self, xs: Batch[X_contra], /) -> Self:
        """The model with its resolution and its priors fixed. What is already fixed stays."""
        ...


@runtime_checkable
class Weighable(Protocol[X_contra], metaclass=ByInstance):
    """A model that can be calibrated on weighted items. A whole weight counts as repeats do.

    Weighted items have no order. So a learner whose rows have none passes weights, if only of 1.
    """

    def calibrated_on(self, xs: Batch[X_contra], weights: Batch[Real], /) -> Self:
        """``calibrated``, where each item counts as often as its weight says."""
        ...


def calibrate(model: M, xs: Batch[object], weights: Floats | None = None) -> M:
    """The model calibrated on the data, if it can be. Only a ``Weighable`` heeds the weights."""
    if weights is not None and isinstance(model, Weighable):
        return model.calibrated_on(xs, weights)
    return model.calibrated(xs) if isinstance(model, Calibratable) else model


@runtime_checkable
class Preparable(Protocol[X], metaclass=ByInstance):
    """A model that is slow to read its items, which a learner therefore has it read just once."""

    def prepared(self, xs: Batch[X], /) -> Batch[X]:
        """A batch of the same items, which this model and its calibrated copies read quickly."""
        ...


def prepared(model: object, xs: Batch[X]) -> Items[X]:
    """The batch as it should be given to this model, or to a calibrated copy of it.

    A learner reads its data several times, and a user's function should run once for each item.
    Keep the plain batch for anything but the model's own methods.
    """
    return as_items(model.prepared(xs) if isinstance(model, Preparable) else xs)


@runtime_checkable
class Iterative(Protocol[Theta_contra], metaclass=ByInstance):
    """A model whose ``mle`` is a slow search, so that learners ask for as few as they can.

    They start each from a nearby theta, and find promising cuts by the gradients of ``lprs``.
    """

    def starting_from(self, theta: Theta_contra, /) -> Self:
        """The same model, whose fits start from this theta."""
        ...


def starting_from(model: M, theta: object) -> M:
    """The model, whose fits start from this theta if they are searches."""
    return model.starting_from(theta) if isinstance(model, Iterative) else model


@runtime_checkable
class Gappy(Protocol[X_contra], metaclass=ByInstance):
    """A model that skips some items, which then count toward no size and no criterion."""

    def present(self, xs: Batch[X_contra], /) -> Bools:
        """False for each item that is skipped."""
        ...


def present(model: Summary[X, S], xs: Batch[X]) -> Bools:
    """Which items the model takes notice of."""
    return model.present(xs) if isinstance(model, Gappy) else np.ones(len(xs), dtype=np.bool_)


class Fitted(
    Family[X_contra, Theta, S],
    Bayesian[Theta, S],
    Codable[S],
    Calibratable[X_contra],
    Scalable[S],
    Protocol[X_contra, Theta, S],
):
    """The type of the calibrated model that a result holds.

    It is the class that the learner was given, so it has only the methods that that class has.
    """


Part: TypeAlias = Family[Any, Any, Any]
"""Python cannot map over a tuple of types, so a combinator's constructor restores them."""


class Share(NamedTuple):
    """What one part sees of a batch."""

    items: Batch[Any]
    positions: Ints | None = None
    """The ascending positions in the batch that the items stand for. None is all of them."""
    column: str | None = None
    """The name by which an error should call them."""

    @property
    def where(self) -> Ints | slice:
        """The positions, as an index into an array."""
        return slice(None) if self.positions is None else self.positions

    def spread(self, values: NDArray[Number], size: int) -> NDArray[Number]:
        """A value for each item of a batch of this size, which is 0 outside the share."""
        if self.positions is None:
            return values
        everywhere = np.zeros(size, np.asarray(values).dtype)
        everywhere[self.positions] = values
        return everywhere

    def read_by(self, function: Callable[[Batch[Any]], M], /) -> M:
        """The function of the items. An item that it refuses is named by its place in the batch."""
        try:
            return function(self.items)
        except ItemError as error:
            raise self.placed(error) from None

    def placed(self, error: ItemError) -> ItemError:
        """A part's error, with the item's place in the batch."""
        index = error.index if self.positions is None else int(self.positions[error.index])
        return ItemError(index, error.complaint, error.column or self.column)


@runtime_checkable
class Composite(Protocol[X_contra, Theta, S], metaclass=ByInstance):
    """A model that a learner can take apart. ``fmodel.models.Combinator`` builds one.

    ``lpr(theta, x) == sum(part.lpr(its theta, its share of x) for part in parts)``
    """

    @property
    def parts(self) -> Sequence[Part]:
        """The models that it is made of."""
        ...

    @property
    def spans(self) -> Sequence[slice]:
        """Each part's columns, if the parts only deal out the cells of a row. Else it is empty."""
        ...

    def with_parts(self, parts: Sequence[Part], /) -> Self:
        """The same combination of other parts, such as calibrated ones."""
        ...

    def shares(self, xs: Batch[X_contra], /) -> Sequence[Share]:
        """What each part sees of a batch."""
        ...

    def split_ss(self, s: S, /) -> Sequence[Any]:
        """The statistic of each part."""
        ...

    def join_ss(self, statistics: Sequence[Any], /) -> S:
        """The inverse of ``split_ss``."""
        ...

    def split_theta(self, theta: Theta, /) -> Sequence[Any]:
        """The theta of each part."""
        ...

    def join_theta(self, thetas: Sequence[Any], /) -> Theta:
        """The inverse of ``split_theta``."""
        ...


def composite(model: object) -> Composite[Any, Any, Any] | None:
    """The model, if its likelihood is that of its parts."""
    return model if isinstance(model, Composite) else None


def nested(model: object) -> Iterator[object]:
    """The model, and every model inside it."""
    yield model
    for part in model.parts if isinstance(model, Composite) else ():
        yield from nested(part)


def require_capability(model: object, capability: type, learner: str) -> None:
    """For callers without a type checker: name the members of the protocol that the model lacks."""
    if isinstance(model, type):
        raise CapabilityError(f"{learner} needs a model, not the class; call {model.__name__}(...)")
    # A record may hold None for a function that the learner will never call.
    if not all(offers(model, x) or getattr(model, x, 0) is None for x in members_of(capability)):
        raise _refusal(model, capability, learner)


_CURES: dict[type, str] = {
    Estimable: "pass with_mle(model, mle, dof=...)",
    Mergeable: "pass with_merge(model, merge_ss)",
    Family: "add them, or build a whole Family with exponential_family or from_lpr(..., start=)",
    Bayesian: "add them or use exponential_family; segment and grow_tree can also use Bic()",
    Codable: "add it, or use Bic() or Penalty(nats), which need no message length",
    Sampleable: "it cannot generate data until you add sample(theta, size, rng)",
}


def _refusal(model: object, capability: type, learner: str) -> CapabilityError:
    lacking = sorted(name for name in members_of(capability) if not offers(model, name))
    cure = _CURES.get(capability, "add them")
    reason = said_of_lacking(model, lacking[0])
    reason = reason or f"{type(model).__name__} has no {', '.join(lacking)}; {cure}"
    return CapabilityError(f"{learner} needs a model that is {capability.__name__}, but {reason}")
