"""Expectation-maximisation (EM), and its step for a mixture of any family.

The E-step shares each item among the components, in proportion to how well each explains it. The
M-step estimates each component from its weighted statistic. ``run_em`` scans any such step, so a
hidden Markov model needs only an E-step of its own.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from fmodel.core import Batch, DataError, Family, Floats, Ints, Progress, Rows, S, Theta, X, sample
from fmodel.core._batches import as_items, take
from fmodel.mixture._observations import Observations

MOST_COMPONENTS = 1000
"""The limit. The search takes time in proportion to the square of this number, or more."""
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
    return Run(at, update, tuple(history), False)


@dataclass(frozen=True, eq=False)
class Parameters(Generic[Theta]):
    """A mixture's weights and thetas."""

    weights: Floats
    components: Sequence[Theta]

    @property
    def log_weights(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    def only(self, kept: Sequence[int]) -> "Parameters[Theta]":
        """The mixture of these components, in this order."""
        weights = self.weights[list(kept)]
        return Parameters(weights / weights.sum(), tuple(self.components[j] for j in kept))


def bayes_rule(log_weights: Floats, log_densities: Floats) -> tuple[Floats, Floats]:
    """Each item's log-density in the mixture, and its shares, with one row for each component.

    An item that every component rules out is shared by the weights, so the next step admits it.
    """
    if not log_densities.max(initial=0) < math.inf:
        raise DataError(
            "a component's density is infinite or NaN, as when it has collapsed onto tied items; "
            "use fewer components, or a family that is calibrated or keeps a least spread"
        )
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

    def maximise(self, shares: Floats, current: Sequence[Theta] | None = None) -> Parameters[Theta]:
        """The M-step."""
        sizes = shares @ self.data.weights
        return Parameters(sizes / sizes.sum(), self.data.estimates(shares, current))

    def step(self, at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
        densities, shares = self.expect(at)
        statistics = partial(self.data.statistics, shares, at.components)
        better = self.maximise(shares, at.components)
        return Update(float(densities @ self.data.weights), self.data.n, better, statistics)


def draws_of(
    family: Family[X, Theta, S], thetas: Sequence[Theta], labels: Ints, rng: np.random.Generator
) -> Batch[X]:
    """For each label in turn, a draw at the theta of that number."""
    sizes = np.bincount(labels, minlength=len(thetas)).tolist()
    draws = _joined([sample(family, *pair, rng) for pair in zip(thetas, sizes, strict=True)])
    return take(as_items(draws), labels.argsort(kind="stable").argsort())


def draws_from(
    family: Family[X, Theta, S], at: Parameters[Theta], size: int, rng: np.random.Generator
) -> Batch[X]:
    sizes = rng.multinomial(size, at.weights / at.weights.sum())
    in_turn = draws_of(family, at.components, np.repeat(np.arange(len(sizes)), sizes), rng)
    return take(as_items(in_turn), rng.permutation(size))


def _joined(batches: Sequence[Any]) -> Any:
    """Batches of one kind, end to end."""
    first = batches[0]
    if isinstance(first, Rows):
        columns = zip(*(batch.columns for batch in batches), strict=True)
        return Rows(first.names, tuple(map(np.concatenate, columns)))
    if isinstance(first, np.ndarray):
        return np.concatenate(batches)
    return [x for batch in batches for x in batch]
