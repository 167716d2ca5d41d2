"""Baum-Welch: the mixture's EM, with forward-backward as its E-step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Generic

import numpy as np

from fmodel.core import Bools, Floats, Ints, S, Theta, X
from fmodel.hmm._inference import chain_of, smoothed
from fmodel.hmm._recursions import Smoothed
from fmodel.mixture import Update
from fmodel.mixture._observations import Observations
from fmodel.mixture._search import Candidate, StartSearch

_USUAL_PASSES = 100
"""The iterations that a fit is taken to need."""
_STRETCHES = (5, 0.2)
"""A start from stretches of the series uses from so many items up to this share of them, so that
some stretch lies within one visit to a regime, however long visits are."""
_PSEUDO_COUNT = 0.1
"""Of each transition in a start, so that none is impossible."""
_RANDOM_CHAIN = 0.5
"""The Dirichlet weight of a random start's transitions. Jeffreys' prior favours a few moves."""
_BLUR = 1e-3
"""The share of each distribution that is spread evenly before the last run. EM cannot bring back a
probability that the search has driven to 0."""


@dataclass(frozen=True, eq=False)
class Parameters(Generic[Theta]):
    """A chain's probabilities, and the theta of each state."""

    initial: Floats
    transitions: Floats
    components: Sequence[Theta]
    moves: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """The expected number of each transition, if an E-step gave these parameters."""

    def only(self, kept: Sequence[int]) -> "Parameters[Theta]":
        """The model with these states, in this order."""
        initial, transitions = self.initial[list(kept)], self.transitions[np.ix_(kept, kept)]
        thetas = tuple(self.components[j] for j in kept)
        return Parameters(normalised(initial + 1e-12), normalised(transitions + 1e-12), thetas)

    def blurred(self) -> "Parameters[Theta]":
        """The same model with no probability near 0, and all first states equally likely."""
        k = len(self.initial)
        transitions = (1 - _BLUR) * self.transitions + _BLUR / k
        return Parameters(np.full(k, 1 / k), transitions, self.components)


def normalised(counts: Floats) -> Floats:
    totals: Floats = counts.sum(axis=-1, keepdims=True)
    return counts / totals


@dataclass(frozen=True, eq=False)
class BaumWelch(Generic[X, Theta, S]):
    """An item of weight 0 takes a step of the chain, and says nothing about its state."""

    data: Observations[X, Theta, S]
    starts: Bools

    @cached_property
    def _ignored(self) -> Ints:
        return np.flatnonzero(self.data.weights == 0)

    @cached_property
    def _firsts(self) -> Ints:
        return np.flatnonzero(self.starts)

    def smoothed(self, at: Parameters[Theta]) -> Smoothed:
        densities = self.data.log_densities(at.components)
        densities[:, self._ignored] = 0.0
        return smoothed(chain_of(at.initial, at.transitions), densities, self.starts, _USUAL_PASSES)

    def expect(self, at: Parameters[Theta]) -> tuple[Floats, Floats]:
        return self.smoothed(at)[:2]

    def step(self, at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
        terms, shares, counts = self.smoothed(at)
        never_left = counts.sum(axis=1, keepdims=True) <= 1e-300
        better = Parameters(
            normalised(shares[:, self._firsts].sum(axis=1)),
            normalised(np.where(never_left, at.transitions, counts)),
            self.data.estimates(shares, at.components),
            counts,
        )
        statistics = partial(self.data.statistics, shares, at.components)
        return Update(float(terms.sum()), self.data.n, better, statistics)

    def maximise(self, shares: Floats, current: Sequence[Theta] | None = None) -> Parameters[Theta]:
        """A start from shares alone, which takes the states of neighbours to be independent."""
        counts = (shares[:, :-1] * ~self.starts[1:]) @ shares[:, 1:].T + _PSEUDO_COUNT
        initial = np.full(len(shares), 1 / len(shares))
        return Parameters(initial, normalised(counts), self.data.estimates(shares, current))


class HmmSearch(StartSearch[Parameters[Theta], Theta, S]):
    """The mixture's search, with more kinds of start, which use the order of the items."""

    em: BaumWelch[Any, Theta, S]

    @cached_property
    def _clusterings(self) -> tuple[Callable[[Floats, int, np.random.Generator], Ints], ...]:
        first, *others = super()._clusterings
        return first, partial(_by_stretches, self.em.data), *others

    def best(
        self, k: int, smaller: Parameters[Theta] | None = None
    ) -> Candidate[Parameters[Theta]]:
        """The best fit of the mixture's search, unless a start that only a chain has beats it."""
        best = super().best(k, smaller)
        if k > 1:
            rng = np.random.default_rng([self.seed, k, 1])
            chains = (partial(self._random_chain, k, turn, rng) for turn in range(self.restarts))
            best = self._best_of([partial(self._left_to_right, k)], best)
            best = self._best_of(chains, best)
            best = self._best_of(self._other_beginnings(best.end), best)
        return self._in_order(best)

    def _random_chain(self, k: int, turn: int, rng: np.random.Generator) -> Parameters[Theta]:
        """Blurred clusters under random transitions, for states that differ in what follows."""
        shares = self._divided(np.ones(len(self.em.starts)), k, turn, rng)
        at = self.em.maximise((shares + 1 / k) / 2)
        return replace(at, transitions=rng.dirichlet(np.full(k, _RANDOM_CHAIN), k)).blurred()

    def _left_to_right(self, k: int) -> Parameters[Theta]:
        """The start in which every sequence spends an equal time in each state in turn."""
        firsts, n = np.flatnonzero(self.em.starts), len(self.em.starts)
        sizes = np.diff(firsts, append=n)
        stages = k * (np.arange(n) - firsts.repeat(sizes)) // sizes.repeat(sizes)
        return self.em.maximise(_nearly_sure(k)[:, stages])

    def _other_beginnings(self, at: Parameters[Theta]) -> list[Callable[[], Parameters[Theta]]]:
        """EM soon settles on one first state, and each choice leads to a maximum of its own."""
        others = np.delete(_nearly_sure(len(at.initial)), at.initial.argmax(), axis=0)
        return [partial(replace, at.blurred(), initial=initial) for initial in others]


def _nearly_sure(k: int) -> Floats:
    """For each of k states, a distribution that favours it and rules out no other."""
    return np.eye(k) * (1 - _BLUR) + _BLUR / k


def _by_stretches(
    data: Observations[X, Theta, S], weights: Floats, k: int, rng: np.random.Generator
) -> Ints:
    """Fit k random stretches, and give each item to the one that suits its neighbourhood best.

    This finds regimes whose items overlap, and that differ in their spread or their dynamics.
    """
    n, (fewest, most) = len(weights), _STRETCHES
    reach = math.ceil(math.exp(rng.uniform(math.log(fewest), math.log(fewest + most * n))) / 2)
    centres = rng.choice(n, k, p=weights / weights.sum())
    near = np.abs(np.arange(n) - centres[:, None]) <= reach
    densities = data.log_densities(data.estimates((near + 1 / n) * (weights + 1e-9)))
    densities = np.nan_to_num(densities, neginf=-1e300)
    sums = np.cumsum((densities - densities.max(axis=0)).clip(-20) * weights, axis=1)
    ahead, behind = np.minimum(np.arange(n) + 2, n - 1), np.maximum(np.arange(n) - 3, 0)
    return np.asarray((sums[:, ahead] - sums[:, behind]).argmax(axis=0))
