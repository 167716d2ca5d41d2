"""Expectation-maximisation (EM), and its step for a mixture of any family.

The E-step shares each item among the components, in proportion to how well each explains it. The
M-step estimates each component from its weighted statistic. ``run_em`` scans any such step, so a
hidden Markov model needs only an E-step of its own.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from fmodel.core import Batch, DataError, Family, Floats, Ints, Progress, Rows, S, Theta, X, sample
from fmodel.core._batches import as_items, take
from fmodel.mixture._observations import Observations

MOST_COMPONENTS = 1000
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
    components: Sequence[Theta]
    moves: Floats | None = None
    """Row ``i`` is in proportion to the probability of each component after component ``i``."""

    @property
    def log_weights(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    def only(self, kept: Sequence[int]) -> "Parameters[Theta]":
        """The model of these components, in this order."""
        moves = None if self.moves is None else self.moves[np.ix_(kept, kept)] + 1e-12
        weights = normalised(self.weights[list(kept)] + 1e-300)
        return Parameters(weights, tuple(self.components[j] for j in kept), moves)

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
        return Parameters(even, self.components, (1 - BLUR) * normalised(self.moves) + BLUR * even)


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


@dataclass(frozen=True)
class MixtureEm(Generic[X, Theta, S]):
    """The two halves of an iteration, for items that each choose their component independently."""

    data: Observations[X, Theta, S]

    def expect(self, at: Parameters[Theta]) -> tuple[Floats, Floats]:
        """The E-step: each item's log-density, and its shares."""
        return bayes_rule(at.log_weights, self.data.log_densities(at.components))

    def maximise(self, shares: Floats, current: Sequence[Theta] = ()) -> Parameters[Theta]:
        """The M-step."""
        weights = normalised(shares @ self.data.weights)
        return Parameters(weights, self.data.estimates(shares, current))

    def step(self, at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
        densities, shares = self.expect(at)
        statistics = partial(self.data.statistics, shares, at.components)
        better = self.maximise(shares, at.components)
        return Update(float(densities @ self.data.weights), self.data.n, better, statistics)


def draws_of(
    family: Family[X, Theta, S], thetas: Sequence[Theta], labels: Ints, rng: np.random.Generator
) -> Batch[X]:
    """For each label in turn, a draw at the theta of that number, in the family's kind of batch."""
    sizes = np.bincount(labels, minlength=len(thetas)).tolist()
    batches: list[Any] = [sample(family, *pair, rng) for pair in zip(thetas, sizes, strict=True)]
    if isinstance(draws := batches[0], Rows):
        columns = zip(*(batch.columns for batch in batches), strict=True)
        draws = Rows(draws.names, tuple(map(np.concatenate, columns)))
    else:
        draws = np.concatenate(batches) if isinstance(draws, np.ndarray) else [*chain(*batches)]
    return take(as_items(draws), labels.argsort(kind="stable").argsort())


def draws_from(
    family: Family[X, Theta, S], at: Parameters[Theta], size: int, rng: np.random.Generator
) -> Batch[X]:
    sizes = rng.multinomial(size, at.weights / at.weights.sum())
    in_turn = draws_of(family, at.components, np.repeat(np.arange(len(sizes)), sizes), rng)
    return take(as_items(in_turn), rng.permutation(size))
