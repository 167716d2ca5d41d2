"""Expectation-maximisation (EM), and its step for a mixture of any family.

The E-step shares each item among the components, in proportion to how well each explains it. The
M-step estimates each component from its weighted statistic. ``run_em`` scans any such step, so a
hidden Markov model needs only an E-step of its own.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, compress
from typing import Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from fmodel.core import (
    Batch,
    DataError,
    Estimator,
    Family,
    Floats,
    Ints,
    ItemError,
    ParameterError,
    Progress,
    S,
    Theta,
    X,
    calibrate,
    show,
)
from fmodel.core._batches import Items, take
from fmodel.mixture._readers import PartialReader, PartReader, Reader, factors, reader_of

MOST_COMPONENTS = 1000
NEGLIGIBLE = 1e-10
"""A component that holds less of an item than this is not estimated again."""
BLUR = 1e-3
"""The share of a chain's probabilities that is spread evenly in a start. EM is slow to bring back
one that it has driven to 0."""
_ROUNDING_LOSS = 1e-13
"""In nats per item. An iteration that loses no more than this has only met rounding error."""

P = TypeVar("P")


@dataclass(frozen=True)
class Update(Generic[P, S]):
    """What one iteration learns about some parameters, from ``n`` items."""

    log_likelihood: float
    n: float
    better: P
    statistics: Callable[[], Sequence[S]]
    """Each component's expected statistic. Few iterations need it, so it is made on demand."""


Step: TypeAlias = Callable[[P], Update[P, S]]


class Stopping(NamedTuple):
    max_iter: int
    tol: float
    """EM has converged when an iteration changes the log-likelihood by less, per item."""
    may_lose: int = 0
    """So many first iterations are taken even if they lose likelihood, as an estimator other than
    the mle may. Any later one that loses, because ``mle`` is inexact, is not taken."""
    to_beat: float = -math.inf
    """The run is given up once, at its present pace, it would end below this log-likelihood."""


@dataclass(frozen=True)
class Run(Generic[P, S]):
    """``history`` has the log-likelihood at the start and after each iteration."""

    end: P
    update: Update[P, S]
    """The step's result at ``end``."""
    history: tuple[float, ...]
    converged: bool


def run_em(
    step: Step[P, S], start: P, stopping: Stopping, progress: Progress | None = None
) -> Run[P, S]:
    """Scan the step from the start, until it converges or has run ``max_iter`` times."""

    def advance(state: tuple[P, Update[P, S]], iteration: int) -> tuple[P, Update[P, S]]:
        _, update = state
        following = step(update.better)
        lost = update.log_likelihood - following.log_likelihood > _ROUNDING_LOSS * update.n
        return state if lost and iteration >= stopping.may_lose else (update.better, following)

    history: list[float] = []
    for at, update in accumulate(range(stopping.max_iter), advance, initial=(start, step(start))):
        change = abs(update.log_likelihood - history[-1]) if history else math.inf
        history.append(update.log_likelihood)
        if progress is not None and len(history) > 1:
            progress(len(history) - 1, stopping.max_iter)
        if change < stopping.tol * update.n:
            return Run(at, update, tuple(history), True)
        if history[-1] + change * (stopping.max_iter + 1 - len(history)) < stopping.to_beat:
            break
    return Run(at, update, tuple(history), False)


def normalised(counts: Floats) -> Floats:
    totals: Floats = counts.sum(axis=-1, keepdims=True)
    return counts / totals


@dataclass(frozen=True, eq=False)
class Parameters(Generic[Theta]):
    """A mixture's weights and thetas. With ``moves`` they are those of a hidden Markov model."""

    weights: Floats
    """The probability of each component, for an item that follows no other."""
    components: Batch[Theta]
    moves: Floats | None = None
    """Row ``i`` is in proportion to the probability of each component after component ``i``."""

    @property
    def log_weights(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    @property
    def transitions(self) -> Floats:
        assert self.moves is not None
        return normalised(self.moves)

    def only(self, kept: Sequence[int]) -> "Parameters[Theta]":
        """The model of these components, in this order."""
        moves = None if self.moves is None else self.moves[np.ix_(kept, kept)] + 1e-12
        weights = normalised(self.weights[list(kept)] + 1e-300)
        return Parameters(weights, take(list(self.components), np.array(kept)), moves)

    def plus(self, weight: float, theta: Theta) -> "Parameters[Theta]":
        """The model with one more component."""
        weights = np.append(self.weights * (1 - weight), weight)
        moves = None if self.moves is None else np.pad(self.moves, (0, 1)) + np.diag(weights)
        return Parameters(weights, (*self.components, theta), moves)

    def blurred(self) -> "Parameters[Theta]":
        """A chain with no move ruled out, and all first states alike. A mixture stays as it is."""
        if self.moves is None:
            return self
        even = np.full(len(self.weights), 1 / len(self.weights))
        return Parameters(even, self.components, (1 - BLUR) * self.transitions + BLUR * even)


def require_bounded(log_densities: Floats) -> None:
    if not log_densities.max(initial=0) < math.inf:
        raise DataError(
            "a density is infinite or NaN, as when a component or a state has collapsed onto tied "
            "items; ask for fewer, or use a family that is calibrated or keeps a least spread"
        )


def bayes_rule(log_weights: Floats, log_densities: Floats) -> tuple[Floats, Floats]:
    """Each item's log-density in the mixture, and its shares, with one row for each component.

    An item that every component rules out is shared by the weights, so the next step admits it.
    """
    require_bounded(log_densities)
    shares = log_densities + log_weights[:, None]
    top = shares.max(axis=0)
    if top.min(initial=0) == -math.inf:
        shares[:, top == -math.inf] = log_weights[:, None]
        shares -= shares.max(axis=0)
    else:
        shares -= top
    totals = np.exp(shares, out=shares).sum(axis=0)
    shares /= totals
    return top + np.log(totals), shares


@dataclass(frozen=True, eq=False)
class Em(Generic[X, Theta, S]):
    """The halves of an iteration, for items that each choose their component independently.

    ``shares`` has a row for each component and a column for each item, and ``current`` has the
    thetas that gave the shares, if there are any yet.
    """

    model: Family[X, Theta, S]
    items: Items[X]
    counts: Floats | float = 1.0
    estimator: Estimator[Theta, S] | None = None
    once: bool = False
    """Whether the items will be read only once."""

    @cached_property
    def reader(self) -> Reader[X, Theta, S]:
        with placing_errors(self.model, self.items):
            return reader_of(self.model, self.items, once=self.once)

    @cached_property
    def weights(self) -> Floats:
        """How often each item counts, which is 0 for one that the model skips."""
        with placing_errors(self.model, self.items):
            return np.where(self.reader.present, self.counts, 0.0)

    @cached_property
    def n(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def factors(self) -> list[PartReader]:
        return [reader for reader, _ in factors(self.reader)]

    @property
    def has_partial_rows(self) -> bool:
        return any(isinstance(reader, PartialReader) for reader in self.factors)

    def some(self, positions: Ints) -> Self:
        """EM for these items alone."""
        return replace(self, items=take(self.items, positions), counts=self.weights[positions])

    def calibrated(self, weights: Floats | None) -> Family[X, Theta, S]:
        """The model after ``calibrate``, on the rows with missing cells too if EM will use them."""
        model = self.reader.calibrated(weights) if self.has_partial_rows else self.model
        return calibrate(model, self.items, weights)

    def log_densities(self, thetas: Batch[Theta]) -> Floats:
        """Each theta's ``lprs``, as a row."""
        with placing_errors(self.model, self.items), np.errstate(invalid="ignore"):
            return self.reader.log_densities(thetas)

    @cached_property
    def is_unweighted(self) -> bool:
        return bool((self.weights == 1).all())

    def _weighted(self, shares: Floats) -> Floats:
        return shares if self.is_unweighted else shares * self.weights

    def statistics(self, shares: Floats, current: Batch[Theta]) -> Sequence[S]:
        """The statistic of each component's share of the items."""
        return self.reader.statistics(self._weighted(shares), current)

    def estimates(self, shares: Floats, current: Batch[Theta] = ()) -> Batch[Theta]:
        """Each component's theta. One that holds next to nothing keeps its current theta."""
        held = shares @ self.weights > NEGLIGIBLE
        if current and 0 < np.count_nonzero(held) < len(held):
            found = iter(self.estimates(shares[held], list(compress(current, held))))
            return [next(found) if held[j] else old for j, old in enumerate(current)]
        if self.estimator is None:
            return self.reader.mles(self._weighted(shares), current)
        thetas = list(map(self.estimator, self.statistics(shares, current)))
        require_thetas(self.model, thetas[:1], "the estimator gave", "return what its mle does")
        return thetas

    def expect(self, at: Parameters[Theta]) -> tuple[Floats, Floats]:
        """The E-step: each item's log-density, and its shares."""
        return bayes_rule(at.log_weights, self.log_densities(at.components))

    def maximise(self, shares: Floats, current: Batch[Theta] = ()) -> Parameters[Theta]:
        """The M-step."""
        return Parameters(normalised(shares @ self.weights), self.estimates(shares, current))

    def step(self, at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
        densities, shares = self.expect(at)
        statistics = partial(self.statistics, shares, at.components)
        better = self.maximise(shares, at.components)
        return Update(float(densities @ self.weights), self.n, better, statistics)


@contextmanager
def placing_errors(family: Family[X, Theta, S], items: Items[X]) -> Iterator[None]:
    """A bad item that a part or a sample meets is named by its place and column in all the data."""
    try:
        yield
    except ItemError:
        family.ss(items)
        raise


def require_thetas(
    family: Family[X, Theta, S], thetas: Batch[Theta], source: str, cure: str
) -> None:
    for theta in thetas:
        try:
            family.ll(family.ss([]), theta)
            family.lprs(theta, [])
        except (AttributeError, TypeError, DataError, ParameterError) as error:
            raise ParameterError(
                f"{source} a bad value: {show(theta)} is not a theta of {family}: {error}; {cure}"
            ) from error
