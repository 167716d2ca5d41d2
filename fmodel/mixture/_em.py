"""Expectation-maximisation for any family, in its plain form.

The E-step shares each item among the components, in proportion to how well each explains it, and
keeps only each component's weighted statistic. The M-step is the family's own ``mle``.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeAlias

import numpy as np

from fmodel.core import Batch, CapabilityError, DataError, Family, Floats, S, Theta, X, present
from fmodel.core._batches import as_items

NEGLIGIBLE = 1e-10
"""A component that holds less of an item than this is not estimated again."""

_ROUNDING = 1e-13  # nats an item; a loss as small as this is no reason to stop


@dataclass(frozen=True, eq=False)
class Parameters(Generic[Theta]):
    """A point in the space that EM climbs."""

    weights: Floats
    components: tuple[Theta, ...]

    @property
    def log_weights(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    def only(self, kept: Sequence[int]) -> "Parameters[Theta]":
        """The mixture of these components, in this order."""
        weights = self.weights[list(kept)]
        return Parameters(weights / weights.sum(), tuple(self.components[j] for j in kept))


def share_out(at: Parameters[Theta], lprs: Callable[[Theta], Floats]) -> tuple[Floats, Floats]:
    """Each item's log-density, and its shares, with one row a component.

    An item that every component rules out is shared by the weights, so the next step admits it.
    """
    shares = np.array([lprs(theta) for theta in at.components], dtype=np.float64)
    if not (shares < math.inf).all():
        raise DataError(
            "a component's density is infinite or NaN, as when it has collapsed onto tied items; "
            "use fewer components, or a family that is calibrated or keeps a least spread"
        )
    shares += at.log_weights[:, None]
    top = shares.max(axis=0)
    ruled_out = top == -math.inf
    shares -= np.where(ruled_out, 0.0, top)
    shares[:, ruled_out] = at.log_weights[:, None]
    totals = np.exp(shares, out=shares).sum(axis=0)
    shares /= totals
    return top + np.log(totals), shares


@dataclass(frozen=True)
class Expectation(Generic[S]):
    """All that an iteration needs of the data. Its size does not grow with the data's."""

    log_likelihood: float
    sizes: tuple[float, ...]
    statistics: tuple[S, ...]


@dataclass(frozen=True)
class EStep(Generic[X, Theta, S]):
    """The E-step at fixed parameters. It is a ``Mergeable`` summary, so shards can take it."""

    family: Family[X, Theta, S]
    at: Parameters[Theta]

    def ss(self, xs: Batch[X], /) -> Expectation[S]:
        items, k = as_items(xs), len(self.at.components)
        if not len(items):
            return Expectation(0.0, (0.0,) * k, (self.family.ss([]),) * k)
        densities, shares = share_out(self.at, lambda theta: self.family.lprs(theta, items))
        sizes = shares @ present(self.family, items)
        statistics = tuple(self.family.weighted_ss(items, own) for own in shares)
        return Expectation(float(densities.sum()), tuple(sizes.tolist()), statistics)

    def merge_ss(self, a: Expectation[S], b: Expectation[S], /) -> Expectation[S]:
        return Expectation(
            a.log_likelihood + b.log_likelihood,
            tuple(x + y for x, y in zip(a.sizes, b.sizes, strict=True)),
            tuple(map(self.family.merge_ss, a.statistics, b.statistics)),
        )

    def add_ss(self, s: Expectation[S], xs: Batch[X], /) -> Expectation[S]:
        return self.merge_ss(s, self.ss(xs))

    def remove_ss(self, s: Expectation[S], xs: Batch[X], /) -> Expectation[S]:
        raise CapabilityError("a family cannot remove a share of an item; summarise the rest anew")


def maximise(
    at: Parameters[Theta], sizes: Floats, mle: Callable[[int], Theta]
) -> Parameters[Theta]:
    """The M-step, where ``mle(j)`` estimates component j from its share of the data."""
    thetas = (mle(j) if sizes[j] > NEGLIGIBLE else old for j, old in enumerate(at.components))
    return Parameters(sizes / sizes.sum(), tuple(thetas))


@dataclass(frozen=True)
class Update(Generic[Theta]):
    """What one iteration learns: how good its parameters were, and better ones."""

    log_likelihood: float
    n: float
    better: Parameters[Theta]


Step: TypeAlias = Callable[[Parameters[Theta]], Update[Theta]]
"""One iteration. The plain, compiled, kd-tree and sharded forms of EM differ only in this."""


def plain_step(
    family: Family[X, Theta, S], expect: Callable[[Parameters[Theta]], Expectation[S]]
) -> Step[Theta]:
    def step(at: Parameters[Theta]) -> Update[Theta]:
        found = expect(at)
        better = maximise(at, np.array(found.sizes), lambda j: family.mle(found.statistics[j]))
        return Update(found.log_likelihood, sum(found.sizes), better)

    return step


@dataclass(frozen=True)
class Climb(Generic[Theta]):
    """A run of EM. ``history`` has the log-likelihood at the start and after each iteration."""

    start: Parameters[Theta]
    end: Parameters[Theta]
    history: tuple[float, ...]
    n: float
    converged: bool


def climb(
    step: Step[Theta],
    start: Parameters[Theta],
    max_iter: int,
    tol: float,
    tick: Callable[[], None] = lambda: None,
    *,
    foreign: bool = False,
) -> Climb[Theta]:
    """Iterate until one iteration gains less than ``tol`` nats an item.

    An iteration can lose only if ``mle`` is inexact, and then it is not taken. A ``foreign`` start
    is left in any case: it may owe its likelihood to a spread that this family does not allow.
    """
    at, update, converged = start, step(start), False
    history = [update.log_likelihood]
    while len(history) <= max_iter and not converged:
        following = step(update.better)
        loss = update.log_likelihood - following.log_likelihood
        if not loss > _ROUNDING * update.n or (foreign and at is start):
            at, update = update.better, following
        converged = abs(update.log_likelihood - history[-1]) < tol * update.n
        history.append(update.log_likelihood)
        tick()
    return Climb(start, at, tuple(history), update.n, converged)
