"""What a model may offer beyond the paper's five functions.

A learner asks for the least that it needs. ``Mergeable``, ``Estimable`` and ``Family`` stand in
signatures, so mypy rejects a model that lacks them. The rest are optional: learners look for them
at run time, and combinators pass them on.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from fmodel.core._errors import ItemError
from fmodel.core._support import ByInstance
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


@runtime_checkable
class Family(
    Estimable[X_contra, Theta, S],
    Mergeable[X_contra, S],
    Protocol[X_contra, Theta, S],
    metaclass=ByInstance,
):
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


@runtime_checkable
class Codable(Protocol[S_contra], metaclass=ByInstance):
    """A model that ``Mml()`` can judge."""

    def message_length(self, s: S_contra, /) -> float:
        """The nats that it takes to state an estimate, and then the data given that estimate."""
        ...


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


@runtime_checkable
class Preparable(Protocol[X], metaclass=ByInstance):
    """A model that is slow to read its items, which a learner therefore has it read just once."""

    def prepared(self, xs: Batch[X], /) -> Batch[X]:
        """A batch of the same items, which this model and its calibrated copies read quickly."""
        ...


@runtime_checkable
class Iterative(Protocol[Theta_contra], metaclass=ByInstance):
    """A model whose ``mle`` is a slow search, so that learners ask for as few as they can.

    They start each from a nearby theta, and find promising cuts by the gradients of ``lprs``.
    """

    def starting_from(self, theta: Theta_contra, /) -> Self:
        """The same model, whose fits start from this theta."""
        ...


@runtime_checkable
class Gappy(Protocol[X_contra], metaclass=ByInstance):
    """A model that skips some items, which then count toward no size and no criterion."""

    def present(self, xs: Batch[X_contra], /) -> Bools:
        """False for each item that is skipped."""
        ...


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


def nested(model: object) -> Iterator[object]:
    """The model, and every model inside it."""
    yield model
    for part in model.parts if isinstance(model, Composite) else ():
        yield from nested(part)
