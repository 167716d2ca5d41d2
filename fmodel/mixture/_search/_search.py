"""The search for a good place to start: many short runs of EM, then exchanges of components."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import combinations
from operator import attrgetter
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from fmodel.core import Bools, DataError, Floats, Ints, S, Theta, X
from fmodel.functional import unique
from fmodel.mixture._em import MixtureEm, Parameters, Run, Stopping, Update, run_em
from fmodel.mixture._observations import Observations
from fmodel.mixture._search._starts import (
    Clustering,
    clusterings,
    coordinates,
    remote,
    shares_of,
    two_humps,
)
from fmodel.mixture._search._ties import TieCheck, Ties

_SHORT_RUN = (8, 1e-4)
"""``max_iter`` and ``tol`` for every start: enough to tell the promising ones from the rest."""
_LONG_RUN = (100, 3e-6)
"""The same for the best few starts: enough to rank fits that differ by a nat or so."""
_FINALISTS = 3
"""How many starts get a long run."""
_TIE = 0.01
"""In nats. Of fits this close the first wins, so that rounding errors decide nothing."""
_WORTH_EXCHANGING = 0.5
"""In nats. A smaller gain from moving a component is the same fit, converged a little further."""
_TRACE = 0.1
"""The items' worth of all the data that each initial cluster gets, so that it rules nothing out."""
_QUICK_RUNS = (1, 1e-5), (30, 1e-5)
"""For ``mixture_of``: ``max_iter`` and ``tol`` of every start, and then of the best."""
_QUICK_TRACE = 0.01
"""Less than ``_TRACE``, since a single iteration has no time to shed it."""
_FEW_ITEMS = 12
"""So few items have many local maxima and are cheap, so every way to cut them is a start too."""


class HasComponents(Protocol):
    @property
    def components(self) -> Sequence[Any]:
        """The thetas."""
        ...

    def only(self, kept: Sequence[int]) -> Self:
        """The parameters with just these components, in this order."""
        ...


P = TypeVar("P", bound=HasComponents)


class Latent(Protocol[P, Theta, S]):
    """EM for a model in which each item comes from one of several components, as in ``MixtureEm``.

    Shares have a row for each component, and each column sums to 1.
    """

    @property
    def data(self) -> Observations[Any, Theta, S]: ...

    def expect(self, at: P) -> tuple[Floats, Floats]:
        """Each item's term of the log-likelihood, and the shares."""
        ...

    def maximise(self, shares: Floats, current: Sequence[Theta] | None = None) -> P:
        """Parameters from shares alone."""
        ...

    def step(self, at: P) -> Update[P, S]: ...


@dataclass(frozen=True)
class Candidate(Generic[P]):
    """A start, and where EM led from it."""

    start: P
    end: P
    log_likelihood: float
    ties: Ties

    def beats(self, other: "Candidate[P]", margin: float = _TIE) -> bool:
        """A fit with a collapsed component loses to any without."""
        if bool(self.ties.collapsed) != bool(other.ties.collapsed):
            return not self.ties.collapsed
        gain = self.log_likelihood - other.log_likelihood
        return gain - (self.ties.total - other.ties.total) > margin


def _best(candidates: Iterable[Candidate[P]]) -> Candidate[P]:
    return reduce(lambda best, other: other if other.beats(best) else best, candidates)


@dataclass(frozen=True)
class StartSearch(Generic[P, Theta, S]):
    em: Latent[P, Theta, S]
    restarts: int
    seed: int
    places: Ints | None = None
    """Where each item first appears in the data, if they are not in its order."""

    @cached_property
    def _check(self) -> TieCheck[Theta, S]:
        return TieCheck(self.em.data)

    @cached_property
    def _points(self) -> Floats | None:
        return coordinates(self.em.data)

    @cached_property
    def _clusterings(self) -> tuple[Clustering, ...]:
        return clusterings(self.em.data)

    @cached_property
    def _traces(self) -> Floats:
        """Even a trace of a remote item would give every cluster the same mean and spread."""
        return np.where(remote(self.em.data), 0.0, _TRACE)

    def ties_at(self, at: P) -> Ties:
        return self._check.of(at.components, partial(self.em.expect, at))

    def best(self, k: int, smaller: P | None = None) -> Candidate[P]:
        """The best fit found with k components. One with k - 1 suggests further starts."""
        rng, whole = np.random.default_rng([self.seed, k]), np.ones(len(self.em.data.weights))
        if k == 1:
            return self._candidate(self.em.maximise(whole[None]), _LONG_RUN)

        def fresh(turn: int) -> P:
            return self.em.maximise(self._divided(whole, k, turn, rng))

        starts: list[Callable[[], P]] = [partial(fresh, turn) for turn in range(self.restarts)]
        if (tied := self._check.spike()) is not None:
            starts.append(partial(self._around, tied, k, rng))
        best = self._best_of([*starts, *(() if smaller is None else self._splits(smaller, rng))])
        for _ in range(k if k > 2 else 0):
            exchanged = self._best_of(self._splits(self._less_one(best), rng), best)
            if not exchanged.beats(best, _WORTH_EXCHANGING):
                break
            best = exchanged
        return self._in_order(best)

    def _divided(self, share: Floats, k: int, turn: int, rng: np.random.Generator) -> Floats:
        """One component's share of the items, divided at random among k."""
        weights = share * self.em.data.weights
        clusters = self._clusterings[turn % len(self._clusterings)](weights, k, rng)
        return shares_of(clusters, k, self._traces / float(weights.sum())) * share

    def _around(self, tied: Bools, k: int, rng: np.random.Generator) -> P:
        """The start in which one component has these tied items to itself."""
        own = tied.astype(np.float64)
        return self.em.maximise(np.vstack([self._divided(1 - own, k - 1, 0, rng), own]))

    def _splits(self, at: P, rng: np.random.Generator) -> Iterator[Callable[[], P]]:
        """For each component of more than one item, the start in which it is split in two."""
        shares, thetas = self.em.expect(at)[1], list(at.components)

        def split(j: int) -> P:
            weights, points = shares[j] * self.em.data.weights, self._points
            if points is None or (sides := two_humps(points, weights)) is None:
                halves = self._divided(shares[j], 2, int(rng.integers(2)), rng)
            else:
                halves = shares_of(sides, 2, self._traces / float(weights.sum())) * shares[j]
            current = [*thetas[:j], *thetas[j + 1 :], thetas[j], thetas[j]]
            return self.em.maximise(np.vstack([shares[:j], shares[j + 1 :], halves]), current)

        sizes = enumerate(shares @ self.em.data.weights)
        return (partial(split, j) for j, size in sizes if size > 1.5)

    def _less_one(self, candidate: Candidate[P]) -> P:
        """The fit without a collapsed component, or else without the one that is missed least."""
        shares, data = self.em.expect(candidate.end)[1], self.em.data
        losses = -np.log(np.maximum(1 - shares, 1e-12)) @ data.weights
        losses += data.n * np.log(np.maximum(1 - shares @ data.weights / data.n, 1e-12))
        dropped = (*candidate.ties.collapsed, int(losses.argmin()))[0]
        return candidate.end.only([j for j in range(len(shares)) if j != dropped])

    def _best_of(
        self, starts: Iterable[Callable[[], P]], so_far: Candidate[P] | None = None
    ) -> Candidate[P]:
        """Give every start a short run, and the best few that differ a long one."""
        faults: list[Exception] = []

        def attempt(start: Callable[[], P], limits: tuple[int, float]) -> list[Candidate[P]]:
            try:
                return [self._candidate(start(), limits)]
            except (ArithmeticError, ValueError) as fault:  # a family with no floor can collapse
                faults.append(fault)
                return []

        waiting = [found for start in starts for found in attempt(start, _SHORT_RUN)]
        finished, places = ([so_far], 1) if so_far else ([], _FINALISTS)
        while waiting and (places > 0 or not finished):
            leader, places = _best(waiting), places - 1
            waiting = [other for other in waiting if leader.beats(other)]
            further = attempt(partial(attrgetter("end"), leader), _LONG_RUN)
            finished += [replace(found, start=leader.start) for found in further]
        if not finished:
            raise faults[0]
        return _best(finished)

    def _candidate(self, start: P, limits: tuple[int, float]) -> Candidate[P]:
        may_lose = 0 if self.em.data.estimator is None else limits[0]
        run = run_em(self.em.step, start, Stopping(*limits, may_lose))
        return Candidate(start, run.end, run.history[-1], self.ties_at(run.end))

    def _in_order(self, found: Candidate[P]) -> Candidate[P]:
        """Components in the order of their first items, whichever start found them."""
        owners, present = self.em.expect(found.end)[1].argmax(axis=0), self.em.data.present
        owners = owners[present] if self.places is None else owners[self.places.argsort()]
        order = list(unique([*owners.tolist(), *range(len(found.end.components))]))
        ties = found.ties._replace(collapsed=tuple(sorted(map(order.index, found.ties.collapsed))))
        return Candidate(found.start.only(order), found.end.only(order), found.log_likelihood, ties)


def quick_fit(em: MixtureEm[X, Theta, S], k: int) -> Parameters[Theta]:
    """The best fit from a few starts, to distinct items in their sorted order.

    It is never worse than k copies of the family's own fit.
    """
    size, (first, second) = len(em.data.weights), _QUICK_RUNS
    single = em.maximise(np.ones((1, size)))
    if k == 1 or size == 1:
        return single.only([0] * k)
    densities = em.expect(single)[0]
    runs: list[Run[Parameters[Theta], S]] = []
    for clusters in _clusterings(em.data, k, densities):
        with suppress(DataError, ArithmeticError):  # a family with no floor can collapse
            start = em.maximise(shares_of(clusters, k, _QUICK_TRACE / size))
            runs.append(run_em(em.step, start, Stopping(*first)))
    for run in sorted(runs, key=lambda run: -run.history[-1]):
        with suppress(DataError, ArithmeticError):
            last = run if run.converged else run_em(em.step, run.update.better, Stopping(*second))
            if last.history[-1] > densities @ em.data.weights:
                return last.end
    return single.only([0] * k)


def _clusterings(data: Observations[X, Theta, S], k: int, densities: Floats) -> Iterator[Ints]:
    """By place, for components that lie apart; and by density, for one that lies within another."""
    rng, cluster, size = np.random.default_rng(0), clusterings(data)[0], len(densities)
    yield from (cluster(data.weights, k, rng) for _ in range(k - 1))
    order = densities.argsort(kind="stable")
    middles = data.weights[order].cumsum() - data.weights[order] / 2
    yield np.floor(middles * k / data.n).astype(np.int64)[order.argsort()]
    if max(data.n, size) <= _FEW_ITEMS:
        ways = list(combinations(range(1, size), k - 1))
        for cuts in ways[:: 1 + len(ways) // (2 * _FEW_ITEMS)]:
            yield np.searchsorted(cuts, np.arange(size), side="right")
