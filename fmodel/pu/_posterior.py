"""What all plausible lists of rules say on average, found by running several Markov chains."""

import math
from dataclasses import dataclass

import numpy as np

from fmodel.core import Bools, Floats, Ints
from fmodel.pu._distil import SLICES, distil, gains_of
from fmodel.pu._model import MOST_RULES, ONE_MORE, RATES, Draft, Search, scores, target_for
from fmodel.pu._samples import Samples
from fmodel.pu._space import Catalogue, catalogue, draft_of, new_chain
from fmodel.pu._state import Chain, Space, Target

_WARM_SLICES, _KEPT_SLICES = 20, 30
_BAYES_FACTOR = 6.0
_EXPLAINED = 1 / 3
_SUREST = 0.05  # the share of the positives that is taken to lie where there are no negatives


@dataclass(frozen=True)
class Effort:
    chains: int  # that start from nothing
    translations: int  # chains that start from a DNF
    steps: int  # in each slice; a small table, whose steps are cheap, gets up to 4 times as many

    @property
    def slices(self) -> int:
        walks = self.chains + self.translations
        return walks * (_WARM_SLICES + _KEPT_SLICES) + self.translations * SLICES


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
    cost = len(space.form) + rows.sum() * (len(space.domain) + 6) / 30
    steps = round(effort.steps * float(np.clip(1000 / cost, 1, 4)))

    def walk(start: Draft, prior: float, beta: float) -> _Walk:
        chain = new_chain(space, target, start, scores(target.rates, ratio, prior), search.rng)
        chain.prior[0] = prior
        _cool(space, target, chain, search, steps, beta)
        return _average(space, target, chain, search, steps, places)

    def fresh() -> _Walk:
        """From no rules, and as hot as if there were only 30 positives."""
        prior = search.prior or float(search.rng.choice(RATES[-5:]))
        return walk(Draft((), _grade(prior)), prior, min(1, 30 / size))

    def translated(found: _Walk) -> _Walk:
        """Chains seldom cross from describing the negatives to describing the positives."""
        prior = search.prior or found.prior
        dnf = distil(literals, gains_of(found.chances, ratio, prior) * rows, search)
        rules = tuple((body, _grade(1)) for body, _ in dnf.rules)
        return walk(Draft(rules, _grade(prior / 12)), prior, 1)

    walks = [fresh() for _ in range(effort.chains)]
    for _ in range(effort.translations):
        walks.append(translated(max(walks, key=lambda found: found.fit)))
    # A chain can be trapped far from the best lists, so one that fits much worse counts for less.
    fits = np.array([found.fit for found in walks])
    weights = np.exp((fits - fits.max()) * min(0.2, 3 / math.sqrt(size)))
    chances = np.average([found.chances for found in walks], 0, weights)
    return Posterior(
        catalogue=literals,
        chances=chances,
        prior=float(np.average([found.prior for found in walks], weights=weights)),
        differs=_differs(float(np.mean([found.idle for found in walks])), chances[rows & ~marked]),
        drafts=tuple(walks[i].last for i in np.argsort(-fits)),
    )


def _grade(rate: float) -> int:
    return int(np.argmin(np.abs(np.array(RATES) - rate)))


def _differs(idle: float, chances: Floats) -> bool:
    """Whether there is a rule to be found.

    Either the data makes the empty list, where the chains spent ``idle`` of their time, far less
    likely than it was; or the plausible lists agree so well that their average, doubts and all,
    explains much of who is positive.
    """
    idle_before = (1 - ONE_MORE) / (1 - ONE_MORE ** (MOST_RULES + 1))
    explained = chances.var() > _EXPLAINED * chances.mean() * (1 - chances.mean()) + 1e-3
    return bool(idle * _BAYES_FACTOR < idle_before or explained)


def _cool(
    space: Space, target: Target, chain: Chain, search: Search, steps: int, start: float
) -> None:
    from fmodel.pu._sampler import advance

    for beta in np.geomspace(start, 1, _WARM_SLICES).tolist():
        advance(space, target, chain, beta, steps)
        search.tick()


def _average(
    space: Space, target: Target, chain: Chain, search: Search, steps: int, places: Ints
) -> _Walk:
    from fmodel.pu._sampler import advance, tally

    chain.idle[0] = 0
    totals, fits, shares = np.zeros(len(space.bins)), [], []
    for _ in range(_KEPT_SLICES):
        fits.append(advance(space, target, chain, 1.0, steps))
        marked, unlabeled = chain.counts[: chain.size[0] + 1].T
        rates = target.rates[chain.grade[: len(marked)]]
        rates = _anchored(rates, marked) if target.free_prior else rates
        tally(chain, rates, totals)
        shares.append(rates @ unlabeled / unlabeled.sum())
        search.tick()
    idle = chain.idle[0] / (_KEPT_SLICES * steps)
    share = max(float(np.median(shares)), 0.5 / unlabeled.sum())
    return _Walk(totals[places] / _KEPT_SLICES, share, float(np.mean(fits)), idle, draft_of(chain))


def _anchored(rates: Floats, marked: Ints) -> Floats:
    """The data fixes rates only up to a factor. Choose it so that the surest positives are sure."""
    order = np.argsort(-rates)
    top = rates[order[np.searchsorted(marked[order].cumsum(), _SUREST * marked.sum())]]
    scaled: Floats = np.minimum(rates / top, 1.0)
    return scaled
