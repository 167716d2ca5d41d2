"""Baum-Welch: the mixture's EM with forward-backward as its E-step, and the starts for it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fmodel.core import Batch, Bools, Floats, Ints, S, Theta, X
from fmodel.hmm._recursions import LEAST_CHANCE, Smoothed, chain_of, smoothed
from fmodel.mixture import BLUR, Candidate, Em, Geometry, Parameters, Search, Update, normalised

_STRETCHES = (5, 0.2)
"""A start from stretches of the series uses from so many items up to this share of them, so that
some stretch lies within one visit to a regime, however long visits are."""
_PSEUDO_COUNT = 0.1
"""Of each transition in a start, so that none is impossible."""
_RANDOM_CHAIN = 0.5
"""The Dirichlet weight of a random start's transitions. Jeffreys' prior favours a few moves."""
_BEGINNINGS = 3
"""How many other first states are tried: those that suit the first items best."""


@dataclass(frozen=True, eq=False, kw_only=True)
class BaumWelch(Em[X, Theta, S]):
    """An item of weight 0 takes a step of the chain, and says nothing about its state."""

    starts: Bools
    passes: int
    """About how many iterations will be run."""
    least: float = LEAST_CHANCE
    """A lower probability counts as this, which allows the quicker recursions."""

    @cached_property
    def _ignored(self) -> Ints:
        return np.flatnonzero(self.weights == 0)

    def smoothed(self, at: Parameters[Theta]) -> Smoothed:
        densities = self.log_densities(at.components)
        densities[:, self._ignored] = 0.0
        chain = chain_of(*(np.maximum(own, self.least) for own in (at.weights, at.transitions)))
        return smoothed(chain, densities, self.starts, self.passes)

    def expect(self, at: Parameters[Theta]) -> tuple[Floats, Floats]:
        (shares, _), terms = self.smoothed(at)
        return terms, shares

    def step(self, at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
        (shares, counts), terms = self.smoothed(at)
        counts += 1e-200 * at.transitions  # so that a state that is never left keeps its moves
        initial = normalised(shares.compress(self.starts, axis=1).sum(axis=1))
        better = Parameters(initial, self.estimates(shares, at.components), counts)
        statistics = partial(self.statistics, shares, at.components)
        return Update(float(terms.sum()), self.n, better, statistics)

    def maximise(self, shares: Floats, current: Batch[Theta] = ()) -> Parameters[Theta]:
        """A start from shares alone, which takes the states of neighbours to be independent."""
        counts = (shares[:, :-1] * ~self.starts[1:]) @ shares[:, 1:].T + _PSEUDO_COUNT
        initial = np.full(len(shares), 1 / len(shares))
        return Parameters(initial, self.estimates(shares, current), counts)


@dataclass(frozen=True)
class HmmSearch(Search[X, Theta, S]):
    """The mixture's search, with more kinds of start, which use the order of the items."""

    em: BaumWelch[X, Theta, S]

    @cached_property
    def geometry(self) -> Geometry:
        first, *others = (usual := super().geometry).clusterings
        return usual._replace(clusterings=(first, partial(_by_stretches, self.em), *others))

    def best(self, k: int, smaller: Parameters[Theta] | None = None) -> Candidate[Theta]:
        """The best fit of the mixture's search, unless a start that only a chain has beats it."""
        best = super().best(k, smaller)
        if k > 1:
            rng = np.random.default_rng([self.seed, k, 1])
            chains = (partial(self._random_chain, k, turn, rng) for turn in range(self.restarts))
            best = self.race(chains, self.race([partial(self._left_to_right, k)], best))
            # EM soon settles on one first state, and each choice leads to a maximum of its own.
            at, nearly_sure = best.end.blurred(), np.eye(k) * (1 - BLUR) + BLUR / k
            suited = self.em.expect(at)[1] @ self.em.starts
            others = [j for j in (-suited).argsort() if j != best.end.weights.argmax()]
            firsts = (partial(replace, at, weights=nearly_sure[j]) for j in others[:_BEGINNINGS])
            best = self.race(firsts, best)
        return replace(best, start=best.end.blurred())

    def _random_chain(self, k: int, turn: int, rng: np.random.Generator) -> Parameters[Theta]:
        """Blurred clusters under random transitions, for states that differ in what follows."""
        shares = self.divided(np.ones(len(self.em.starts)), k, turn, rng)
        at = self.em.maximise((shares + 1 / k) / 2)
        return replace(at, moves=rng.dirichlet(np.full(k, _RANDOM_CHAIN), k)).blurred()

    def _left_to_right(self, k: int) -> Parameters[Theta]:
        """The start in which every sequence spends an equal time in each state in turn."""
        firsts, n = np.flatnonzero(self.em.starts), len(self.em.starts)
        sizes = np.diff(firsts, append=n)
        stages = k * (np.arange(n) - firsts.repeat(sizes)) // sizes.repeat(sizes)
        return self.em.maximise((stages == np.arange(k)[:, None]) * (1 - BLUR) + BLUR / k)


def _by_stretches(em: Em[X, Theta, S], weights: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Fit k random stretches, and give each item to the one that suits its neighbourhood best.

    This finds regimes whose items overlap, and that differ in their spread or their dynamics.
    """
    n, (fewest, most) = len(weights), _STRETCHES
    reach = math.ceil(math.exp(rng.uniform(math.log(fewest), math.log(fewest + most * n))) / 2)
    centres = rng.choice(n, k, p=weights / weights.sum())
    near = np.abs(np.arange(n) - centres[:, None]) <= reach
    densities = em.log_densities(em.estimates((near + 1 / n) * (weights + 1e-9)))
    densities = np.nan_to_num(densities, neginf=-1e300)
    sums = np.cumsum((densities - densities.max(axis=0)).clip(-20) * weights, axis=1)
    ahead, behind = np.minimum(np.arange(n) + 2, n - 1), np.maximum(np.arange(n) - 3, 0)
    return np.asarray((sums[:, ahead] - sums[:, behind]).argmax(axis=0))
