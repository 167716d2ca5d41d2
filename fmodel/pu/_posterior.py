"""What all plausible lists of rules say on average, found by running several Markov chains."""

import math
from dataclasses import dataclass

import numpy as np

from fmodel.core import Bools, Floats, Ints
from fmodel.pu._distil import distil, gains_of
from fmodel.pu._model import CodedList, Density, Settings, density_for, log_likelihoods
from fmodel.pu._samples import Samples
from fmodel.pu._space import Catalogue, Space, catalogue
from fmodel.pu._tuning import (
    BAYES_FACTOR,
    CHEAP_STEP,
    EXPLAINED,
    HOT_POSITIVES,
    KEPT_ROUNDS,
    RATES,
    SUREST,
    WARM_ROUNDS,
    Effort,
)


@dataclass(frozen=True, eq=False)
class Draw:
    """One list from a chain."""

    coded: CodedList
    rates: Floats  # for each rule
    prior: float  # the mean rate of the unlabeled rows
    raw: float
    fit: float


@dataclass(frozen=True, eq=False)
class Posterior:
    catalogue: Catalogue
    probabilities: Floats  # P(positive) for every row, whether or not it was learned from
    prior: float
    differs: bool  # whether the positives can be told from the unlabeled rows
    last_lists: tuple[CodedList, ...]  # where the chains ended, the best first
    runs: object
    weights: Floats


@dataclass(frozen=True, eq=False)
class _Run:
    draws: tuple[Draw, ...]
    probabilities: Floats
    prior: float
    fit: float
    empty_share: float


def posterior(samples: Samples, rows: Bools, settings: Settings, effort: Effort) -> Posterior | None:
    """The posterior given these rows alone, or None if no condition can be put on them."""
    from fmodel.pu._sampler import advance, current_list, start_chain

    marked = samples.is_marked
    literals = catalogue(samples.table, rows & marked, rows & ~marked)
    if not literals.columns:
        return None
    space, places = literals.space(np.flatnonzero(marked), np.flatnonzero(~marked), rows)
    size = int((rows & marked).sum())
    ratio = size / (int(rows.sum()) - size)
    density = density_for(settings, ratio)
    cost = len(space.form) + rows.sum() * (len(space.domain) + 6) / 30
    steps = round(effort.steps * float(np.clip(CHEAP_STEP / cost, 1, 4)))
    own, others = rows & marked, rows & ~marked

    def run(start: CodedList, prior: float, beta: float) -> _Run:
        chain = start_chain(space, density, start, log_likelihoods(density.rates, ratio, prior), prior, settings.rng)
        for b in np.geomspace(beta, 1, WARM_ROUNDS).tolist():
            advance(chain, b, steps)
            settings.progress()
        chain.status.empty_steps = 0
        draws, total = [], np.zeros(len(places))
        for _ in range(KEPT_ROUNDS):
            fit = advance(chain, 1.0, steps)
            coded = current_list(chain)
            owners = first_met(space.truth, coded.bodies)[places]
            rates = density.rates[coded.grades]
            if density.free_prior:
                rates = _anchored(rates, np.bincount(owners[own], minlength=len(rates)))
            total += rates[owners]
            draws.append(Draw(coded, rates, float(rates[owners[others]].mean()), float(chain.status.prior), fit))
            settings.progress()
        share = max(float(np.median([d.prior for d in draws])), 0.5 / others.sum())
        return _Run(tuple(draws), total / KEPT_ROUNDS, share, float(np.mean([d.fit for d in draws])), chain.status.empty_steps / (KEPT_ROUNDS * steps))

    def fresh() -> _Run:
        prior = settings.prior or float(settings.rng.choice(RATES[-5:]))
        return run(CodedList((), _grade(prior)), prior, min(1, HOT_POSITIVES / size))

    def restarted(found: _Run) -> _Run:
        """Chains seldom cross from describing the negatives to describing the positives."""
        prior = settings.prior or found.prior
        dnf = distil(literals, gains_of(found.probabilities, ratio, prior) * rows, settings)
        rules = tuple((body, _grade(1)) for body in dnf.bodies)
        return run(CodedList(rules, _grade(prior / 12)), prior, 1)

    runs = [fresh() for _ in range(effort.chains)]
    for _ in range(effort.restarts):
        runs.append(restarted(max(runs, key=lambda found: found.fit)))
    # A chain can be trapped far from the best lists, so one that fits much worse counts for less.
    fits = np.array([found.fit for found in runs])
    weights = np.exp((fits - fits.max()) * min(0.2, 3 / math.sqrt(size)))
    probabilities = np.average([found.probabilities for found in runs], 0, weights)
    return Posterior(
        catalogue=literals,
        probabilities=probabilities,
        prior=float(np.average([found.prior for found in runs], weights=weights)),
        differs=_differs(density, float(np.mean([found.empty_share for found in runs])), probabilities[others]),
        last_lists=tuple(runs[i].draws[-1].coded for i in np.argsort(-fits)),
        runs=runs,
        weights=weights,
    )


def first_met(truth, bodies):
    left = ~np.zeros(truth.shape[1], np.uint64)
    lefts = np.empty((len(bodies), len(left)), np.uint64)
    for k, body in enumerate(bodies):
        lefts[k] = left = left & ~np.bitwise_and.reduce(truth[list(body)])
    return np.unpackbits(lefts.view(np.uint8), axis=1, bitorder="little").sum(axis=0, dtype=np.uint8)


def _grade(rate: float) -> int:
    return int(np.argmin(np.abs(np.array(RATES) - rate)))


def _differs(density: Density, empty_share: float, probabilities: Floats) -> bool:
    """Whether there is a rule to be found.

    Either the data makes the empty list, where the chains spent ``empty_share`` of their time, far less
    likely than it was; or the plausible lists agree so well that their average, doubts and all,
    explains much of who is positive.
    """
    before = (1 - density.one_more) / (1 - density.one_more ** (density.max_rules + 1))
    mean = probabilities.mean()
    explained = probabilities.var() > EXPLAINED * mean * (1 - mean) + 1e-3
    return bool(empty_share * BAYES_FACTOR < before or explained)


def _anchored(rates: Floats, marked: Ints) -> Floats:
    """The data fixes rates only up to a factor. Choose it so that the surest positives are sure."""
    order = np.argsort(-rates)
    top = rates[order[np.searchsorted(marked[order].cumsum(), SUREST * marked.sum())]]
    scaled: Floats = np.minimum(rates / top, 1.0)
    return scaled
