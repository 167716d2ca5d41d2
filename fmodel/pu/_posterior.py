"""What all plausible lists of rules say on average, found by running several Markov chains."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fmodel.core._types import Bools, Floats
from fmodel.pu._model import MOST_RULES, ONE_MORE, RATES, Draft, scores, target_for
from fmodel.pu._samples import Samples
from fmodel.pu._space import Catalogue, catalogue, draft_of, new_chain
from fmodel.pu._state import Space, Target

WARM_SLICES, KEPT_SLICES = 20, 30
EVIDENCE = 6.0
"""The Bayes factor against "no rule at all" that it takes to believe in any."""


@dataclass(frozen=True)
class Search:
    """How to search. ``tick`` is called after each slice of compiled work."""

    max_conditions: int
    prior: float | None
    rng: np.random.Generator
    tick: Callable[[], None]


@dataclass(frozen=True)
class Effort:
    chains: int
    steps: int  # in each slice

    @property
    def slices(self) -> int:
        return self.chains * (WARM_SLICES + KEPT_SLICES)


@dataclass(frozen=True, eq=False)
class Posterior:
    catalogue: Catalogue
    chances: Floats  # P(positive) for every row, whether or not it was learned from
    prior: float
    differs: bool  # whether the positives can be told from the unlabeled rows
    drafts: tuple[Draft, ...]  # where the chains ended, the best first


@dataclass(frozen=True, eq=False)
class _Walk:
    chances: Floats
    prior: float
    fit: float
    idle: float
    last: Draft


def posterior(samples: Samples, rows: Bools, search: Search, effort: Effort) -> Posterior | None:
    """The posterior given these rows alone, or None if no condition can be put on them."""
    marked = samples.is_marked
    literals = catalogue(samples.table, rows & marked, rows & ~marked)
    if not literals.columns:
        return None
    space, places = literals.space(np.flatnonzero(marked), np.flatnonzero(~marked), rows)
    size = int((rows & marked).sum())
    ratio = size / (int(rows.sum()) - size)
    target = target_for(space, search.max_conditions, ratio, free_prior=search.prior is None)
    walks = [_walk(space, target, size, search, effort.steps) for _ in range(effort.chains)]
    # A chain can be trapped far from the best lists, so one that fits much worse counts for less.
    fits = np.array([walk.fit for walk in walks])
    weights = np.exp((fits - fits.max()) * min(0.2, 3 / math.sqrt(size)))
    no_rule_before = (1 - ONE_MORE) / (1 - ONE_MORE ** (MOST_RULES + 1))
    return Posterior(
        catalogue=literals,
        chances=np.average([walk.chances[places] for walk in walks], 0, weights),
        prior=float(np.average([walk.prior for walk in walks], weights=weights)),
        differs=bool(np.mean([walk.idle for walk in walks]) * EVIDENCE < no_rule_before),
        drafts=tuple(walks[i].last for i in np.argsort(-fits)),
    )


def _walk(space: Space, target: Target, marked: int, search: Search, steps: int) -> _Walk:
    """One chain. It starts as hot as if there were 30 positives, and cools to the posterior."""
    from fmodel.pu._sampler import advance, tally

    prior = search.prior or float(search.rng.choice(RATES[-5:]))
    start = Draft((), int(np.argmin(np.abs(target.rates - prior))))
    chain = new_chain(space, target, start, scores(target.rates, target.ratio, prior), search.rng)
    chain.prior[0] = prior
    for beta in np.geomspace(min(1, 30 / marked), 1, WARM_SLICES).tolist():
        advance(space, target, chain, beta, steps)
        search.tick()
    chain.idle[0] = 0
    totals, fits, shares = np.zeros(len(space.bins)), [], []
    for _ in range(KEPT_SLICES):
        fits.append(advance(space, target, chain, 1.0, steps))
        tally(target, chain, totals)
        rules = slice(chain.size[0] + 1)
        shares.append(np.average(target.rates[chain.grade[rules]], weights=chain.counts[rules, 1]))
        search.tick()
    idle = chain.idle[0] / (KEPT_SLICES * steps)
    share, fit = float(np.median(shares)), float(np.mean(fits))
    return _Walk(totals / KEPT_SLICES, share, fit, idle, draft_of(chain))
