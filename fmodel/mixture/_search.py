"""The search for a good start: a race of short runs of EM, then exchanges of components."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from operator import itemgetter
from typing import Generic, TypeAlias

import numpy as np

from fmodel.core import DataError, Floats, Ints, S, Theta, X
from fmodel.functional import unique
from fmodel.mixture._em import Em, Parameters, Run, Stopping, normalised, run_em
from fmodel.mixture._starts import Geometry, geometry, rare_group, shares_of, two_humps
from fmodel.mixture._ties import TieCheck, Ties

COLLAPSES = ArithmeticError, ValueError
"""What a family with no floor under its spread may raise, when a component closes in on an item."""
_SHORT_RUN = (8, 1e-4)
"""``max_iter`` and ``tol`` for every start: enough to tell the promising ones from the rest."""
_LONG_RUN = (100, 3e-6)
"""The same for the best few starts: enough to rank fits that differ by a nat or so."""
_FINALISTS = 3
"""How many starts get a long run."""
_SPLITS, _DROPS = 4, 2
"""How many components are each tried as the one to split, and as the one to drop."""
_EXCHANGED = 6
"""At first one component in so many is exchanged at a time. A start seldom misplaces more."""
_TIE = 0.01
"""In nats. Of fits this close the first wins, so that rounding errors decide nothing."""
_WORTH_EXCHANGING = 0.5
"""In nats. A smaller gain from moving a component is the same fit, converged a little further."""
_TRACE = 0.1
"""The items' worth of all the data that each initial cluster gets, so that it rules nothing out."""
_QUICK_RUNS = Stopping(1, 1e-5), Stopping(30, 1e-5)
"""For ``mixture_of``: the run of every start, and then of the best."""
_QUICK_TRACE = 0.01
"""Less than ``_TRACE``, since a single iteration has no time to shed it."""
_FEW_ITEMS = 12
"""So few items have many local maxima and are cheap, so every way to cut them is a start too."""

Starts: TypeAlias = Iterable[Callable[[], Parameters[Theta]]]


@dataclass(frozen=True)
class Candidate(Generic[Theta]):
    """A start, and where EM led from it."""

    start: Parameters[Theta]
    end: Parameters[Theta]
    score: float
    """The log-likelihood, less what it owes to ties."""
    ties: Ties

    def beats(self, other: "Candidate[Theta]") -> bool:
        """A fit with a collapsed component loses to any without."""
        if bool(self.ties.collapsed) != bool(other.ties.collapsed):
            return not self.ties.collapsed
        return self.score - other.score > _TIE


@dataclass(frozen=True)
class Search(Generic[X, Theta, S]):
    em: Em[X, Theta, S]
    restarts: int
    seed: int
    places: Ints | None = None
    """Where each item first appears in the data, if they are not in its order."""

    @cached_property
    def ties(self) -> TieCheck[X, Theta, S]:
        return TieCheck(self.em)

    @cached_property
    def geometry(self) -> Geometry:
        return geometry(self.em)

    def best(self, k: int, smaller: Parameters[Theta] | None = None) -> Candidate[Theta]:
        """The best fit found with k components. One with k - 1 suggests further starts."""
        rng, whole = np.random.default_rng([self.seed, k]), np.ones(len(self.em.weights))
        if k == 1:
            return self.race([partial(self.em.maximise, whole[None])])

        def fresh(turn: int) -> Parameters[Theta]:
            return self.em.maximise(self.divided(whole, k, turn, rng))

        def around(tied: Floats) -> Parameters[Theta]:
            return self.em.maximise(np.vstack([self.divided(1 - tied, k - 1, 0, rng), tied]))

        starts = [partial(fresh, turn) for turn in range(self.restarts)]
        if (tied := self.ties.spike()) is not None:
            starts.append(partial(around, tied.astype(np.float64)))
        best = self.race([*starts, *(() if smaller is None else self._splits(smaller, 1, rng))])
        best = self._exchanged(best, rng) if k > 2 else best
        with suppress(*COLLAPSES):  # no random start or split is likely to hit a rare group
            rest = best.end.only(sorted(self.least_missed(best.end)[1:]))
            if group := rare_group(self.em, self.seed, rest):
                return self.race([partial(rest.plus, *group)], best)
        return best

    def _exchanged(self, best: Candidate[Theta], rng: np.random.Generator) -> Candidate[Theta]:
        """Drop components that are missed little, and split others, for as long as that helps.

        After a failure it moves half as many, and in the end it tries to drop others.
        """
        k, failures = len(best.end.weights), 0
        count = max(k // _EXCHANGED, 1)
        for _ in range(2 * k):
            needless = list(unique([*best.ties.collapsed, *self.least_missed(best.end)]))
            fewer = best.end.only(needless[:failures] + needless[failures + count :])
            bar = replace(best, score=best.score + _WORTH_EXCHANGING)
            if (found := self.race(self._splits(fewer, count, rng), bar)).beats(bar):
                best, failures = found, 0
            elif count > 1:
                count //= 2
            elif (failures := failures + 1) == _DROPS:
                break
        return best

    def race(
        self, starts: Starts[Theta], so_far: Candidate[Theta] | None = None
    ) -> Candidate[Theta]:
        """Give every start a short run, and the best few that differ a long one."""
        faults: list[Exception] = []
        waiting: list[Candidate[Theta]] = []
        finished, places = ([so_far], 1) if so_far else ([], _FINALISTS)
        for make in starts:
            with _noting(faults):
                waiting = self._entered(start := make(), start, _SHORT_RUN, waiting, places)
        for place, leader in enumerate(waiting):
            if place < places or not finished:
                with _noting(faults):
                    finished = self._entered(leader.start, leader.end, _LONG_RUN, finished, 1)
        if not finished:
            raise faults[0]
        return finished[0]

    def _entered(
        self,
        start: Parameters[Theta],
        at: Parameters[Theta],
        limits: tuple[int, float],
        rivals: list[Candidate[Theta]],
        places: int,
    ) -> list[Candidate[Theta]]:
        """The rivals, the best first, with a run from ``at`` among them unless one is as good.

        The run stops as soon as its pace shows that it will take none of the first ``places``.
        """
        sound = [rival.score for rival in rivals if not rival.ties.collapsed]
        to_beat = sound[places - 1] if len(sound) >= places else -math.inf
        may_lose = 0 if self.em.estimator is None else limits[0]
        run = run_em(self.em.step, at, Stopping(*limits, may_lose, to_beat))
        if run.history[-1] < to_beat:
            return rivals
        ties = self.ties.of(run.end)
        new = Candidate(start, run.end, run.history[-1] - ties.total, ties)
        ahead = [rival for rival in rivals if not new.beats(rival)]
        return (
            rivals if ahead and not ahead[-1].beats(new) else [*ahead, new, *rivals[len(ahead) :]]
        )

    def divided(self, share: Floats, k: int, turn: int, rng: np.random.Generator) -> Floats:
        """One component's share of the items, divided at random among k."""
        ways = self.geometry.clusterings
        return self._shared(share, ways[turn % len(ways)](share * self.em.weights, k, rng), k)

    def _shared(self, share: Floats, clusters: Ints, k: int) -> Floats:
        """Even a trace of a remote item would give every cluster the same mean and spread."""
        traces = np.where(self.geometry.remote, 0.0, _TRACE / float(share @ self.em.weights))
        return shares_of(clusters, k, traces) * share

    def _splits(self, at: Parameters[Theta], count: int, rng: np.random.Generator) -> Starts[Theta]:
        """Starts in which so many components are split in two: those that gain most by it."""
        em, shares = self.em, self.em.expect(at)[1]

        def halved() -> Iterator[tuple[float, int, Floats]]:
            for j in np.flatnonzero(shares @ em.weights > 1.5).tolist():
                with suppress(*COLLAPSES):
                    sides = two_humps(self.geometry.points, shares[j] * em.weights)
                    if sides is None:
                        halves = self.divided(shares[j], 2, int(rng.integers(2)), rng)
                    else:
                        halves = self._shared(shares[j], sides, 2)
                    if (halves @ em.weights).all():
                        yield _gain(em, halves) if len(shares) > _SPLITS else 0.0, j, halves

        def split(chosen: Sequence[tuple[float, int, Floats]]) -> Parameters[Theta]:
            _, parents, halves = zip(*chosen, strict=True)
            kept = [j for j in range(len(shares)) if j not in parents]
            current = at.only([*kept, *np.repeat(parents, 2)]).components
            return self.em.maximise(np.vstack([shares[kept], *halves]), current)

        ranked = heapq.nlargest(max(count, _SPLITS), halved(), key=itemgetter(0))
        choices = [[one] for one in ranked] if count == 1 else [ranked[:count]]
        return [partial(split, chosen) for chosen in choices if len(chosen) == count]

    def least_missed(self, at: Parameters[Theta]) -> list[int]:
        """The components, from the one without which the fit would lose least."""
        em, shares = self.em, self.em.expect(at)[1]
        losses = -np.log(np.maximum(1 - shares, 1e-12)) @ em.weights
        losses += em.n * np.log(np.maximum(1 - shares @ em.weights / em.n, 1e-12))
        return [int(j) for j in losses.round(6).argsort(kind="stable")]

    def order(self, at: Parameters[Theta]) -> list[int]:
        """The components in the order of their first items, whichever start found them."""
        owners, present = self.em.expect(at)[1].argmax(axis=0), self.em.reader.present
        owners = owners[present] if self.places is None else owners[self.places.argsort()]
        return list(unique([*owners.tolist(), *range(len(at.weights))]))


@contextmanager
def _noting(faults: list[Exception]) -> Iterator[None]:
    try:
        yield
    except COLLAPSES as fault:
        faults.append(fault)


def _gain(em: Em[X, Theta, S], halves: Floats) -> float:
    """The nats that a component's share of the items gains from two thetas in place of one."""
    whole = halves.sum(axis=0)
    lprs = em.log_densities(em.estimates(np.vstack([halves, whole]))).clip(-1e100, 1e100)
    joint = lprs[:2] + np.log(normalised(halves @ em.weights + 1e-300))[:, None]
    return float((np.logaddexp(*joint) - lprs[2]) @ (whole * em.weights))


def quick_fit(em: Em[X, Theta, S], k: int) -> Parameters[Theta]:
    """The best fit from a few starts, to distinct items in their sorted order.

    It is never worse than k copies of the family's own fit.
    """
    size, (first, second) = len(em.weights), _QUICK_RUNS
    single = em.maximise(np.ones((1, size)))
    if k == 1 or size == 1:
        return single.only([0] * k)
    densities = em.expect(single)[0]
    runs: list[Run[Parameters[Theta], S]] = []
    for clusters in _clusterings(em, k, densities):
        with suppress(DataError, ArithmeticError):  # a family with no floor can collapse
            start = em.maximise(shares_of(clusters, k, _QUICK_TRACE / size))
            runs.append(run_em(em.step, start, first))
    for run in sorted(runs, key=lambda run: -run.history[-1]):
        with suppress(DataError, ArithmeticError):
            last = run if run.converged else run_em(em.step, run.update.better, second)
            if last.history[-1] > densities @ em.weights:
                return last.end
    return single.only([0] * k)


def _clusterings(em: Em[X, Theta, S], k: int, densities: Floats) -> Iterator[Ints]:
    """By place, for components that lie apart; and by density, for one that lies within another."""
    rng, cluster, size = np.random.default_rng(0), geometry(em).clusterings[0], len(densities)
    yield from (cluster(em.weights, k, rng) for _ in range(k - 1))
    order = densities.argsort(kind="stable")
    middles = em.weights[order].cumsum() - em.weights[order] / 2
    yield np.floor(middles * k / em.n).astype(np.int64)[order.argsort()]
    if max(em.n, size) <= _FEW_ITEMS:
        ways = list(combinations(range(1, size), k - 1))
        for cuts in ways[:: 1 + len(ways) // (2 * _FEW_ITEMS)]:
            yield np.searchsorted(cuts, np.arange(size), side="right")
