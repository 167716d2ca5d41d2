"""The plausible lists of rules, found by several Markov chains, and a sample of them to keep."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import TypeAlias

import numpy as np

from fmodel._table import Condition, Schema, Table
from fmodel.core import Bools, DataError, Floats, Ints, show
from fmodel.core._support import positive
from fmodel.pu._distil import ANNEALING_ROUNDS, distil, gains_of
from fmodel.pu._model import RATES, CodedList, Density, Settings, density_for, log_likelihoods
from fmodel.pu._samples import Samples
from fmodel.pu._space import Catalogue, Space, Words, as_words, catalogue, first_met

WARM_ROUNDS, KEPT_ROUNDS = 20, 30  # a chain cools, and then gives one list a round
HOT_POSITIVES = 30  # it starts as hot as if there were only so many positives
CHEAP_STEP = 1000  # where a step weighs fewer literals and rows, up to 4 times as many are taken
BAYES_FACTOR = 6.0  # against the empty list, for rules to be sought
LEAST_SPREAD = 0.22  # or the average's sd over its mean, which stayed below 0.19 on pure noise
LEAST_POSITIVES = 10  # with fewer, chance alone spreads the average as much
CHAIN_WEIGHT = 1.5  # a chain's log weight for each nat of fit, times the root of the positives
FEW_POSITIVES = 225  # fewer count as this many there, lest luck make one chain outweigh the rest
SUREST = 0.05  # the share of the positives that is taken to lie where there are no negatives


@dataclass(frozen=True)
class Effort:
    chains: int  # that start from no rules
    restarts: int  # further chains that start from a DNF for the best of those
    steps: int  # in each round

    @property
    def rounds(self) -> int:
        chains = self.chains + self.restarts
        return chains * (WARM_ROUNDS + KEPT_ROUNDS) + self.restarts * ANNEALING_ROUNDS


FULL_EFFORT = Effort(chains=4, restarts=2, steps=150)
HALF_EFFORT = Effort(chains=2, restarts=0, steps=50)  # enough to choose a set for the upper bound


@dataclass(frozen=True, eq=False)
class Draw:
    """One list from a chain."""

    coded: CodedList
    rates: Floats  # for each rule
    prior: float  # the mean rate of the unlabeled rows


@dataclass(frozen=True, eq=False)
class Posterior:
    catalogue: Catalogue
    draws: tuple[Draw, ...]
    weights: Floats  # for each draw; they sum to 1
    probabilities: Floats  # P(positive) for every row, whether or not it was learned from
    prior: float
    differs: bool  # whether the positives can be told from the unlabeled rows
    last_lists: tuple[CodedList, ...]  # where the chains ended, the best first


@dataclass(frozen=True, eq=False)
class _Run:
    """The draws of one chain, and their averages."""

    draws: tuple[Draw, ...]
    probabilities: Floats
    log_likelihood: float
    empty_share: float  # of its steps, which ended with no rule but the last

    @property
    def prior(self) -> float:
        return float(np.median([draw.prior for draw in self.draws]))


@dataclass(frozen=True, eq=False)
class _Problem:
    """What the chains share."""

    space: Space
    density: Density
    places: Ints  # for each row, its bit in the space
    marked: Bools  # the marked rows that are learned from
    others: Bools  # and the unlabeled ones
    steps: int  # in a round
    settings: Settings


def posterior(
    samples: Samples, rows: Bools, settings: Settings, effort: Effort
) -> Posterior | None:
    """The posterior given these rows alone, or None if no condition can be put on them."""
    marked, others = rows & samples.is_marked, rows & ~samples.is_marked
    literals = catalogue(samples.table, marked, others)
    if not literals.columns:
        return None
    above, below = np.split(np.arange(len(rows)), [samples.marked])
    space, places = literals.space(above, below, rows)
    size, ratio = int(marked.sum()), float(marked.sum() / others.sum())
    cost = len(space.form) + rows.sum() * (len(space.domain) + 6) / 30
    steps = round(effort.steps * float(np.clip(CHEAP_STEP / cost, 1, 4)))
    problem = _Problem(space, density_for(settings, ratio), places, marked, others, steps, settings)

    def fresh() -> _Run:
        prior = settings.prior or float(settings.rng.choice(RATES[-5:]))
        return _run(problem, CodedList((), _grade(prior)), prior, min(1, HOT_POSITIVES / size))

    def restarted(best: _Run) -> _Run:
        """Chains seldom cross from describing the negatives to describing the positives."""
        prior = settings.prior or best.prior
        gains = gains_of(best.probabilities, ratio, prior) * rows
        merits = distil(literals, gains, settings, max_rules=problem.density.max_rules)
        dnf = max(merits, key=merits.__getitem__)
        rules = tuple((body, _grade(1)) for body in dnf.bodies)
        return _run(problem, CodedList(rules, _grade(prior / 12)), prior, 1)

    runs = [fresh() for _ in range(effort.chains)]
    for _ in range(effort.restarts):
        runs.append(restarted(max(runs, key=lambda run: run.log_likelihood)))
    return _pooled(runs, literals, problem)


def _grade(rate: float) -> int:
    return int(np.argmin(np.abs(np.array(RATES) - rate)))


def _run(problem: _Problem, start: CodedList, prior: float, first_beta: float) -> _Run:
    """Cool a chain from the inverse temperature ``first_beta`` to 1, and then draw from it."""
    from fmodel.pu._sampler import advance, current_covers, current_list, start_chain

    density, settings = problem.density, problem.settings
    likelihoods = log_likelihoods(density.rates, density.ratio, prior)
    chain = start_chain(problem.space, density, start, likelihoods, prior, settings.rng)
    for beta in np.geomspace(first_beta, 1, WARM_ROUNDS).tolist():
        advance(chain, beta, problem.steps)
        settings.progress()
    chain.status.empty_steps = 0
    fits, draws, total = [], [], np.zeros(len(problem.places))
    for _ in range(KEPT_ROUNDS):
        fits.append(advance(chain, 1.0, problem.steps))
        draw, probabilities = _read(problem, current_list(chain), current_covers(chain))
        draws.append(draw)
        total += probabilities
        settings.progress()
    empty_share = chain.status.empty_steps / (KEPT_ROUNDS * problem.steps)
    return _Run(tuple(draws), total / KEPT_ROUNDS, fmean(fits), empty_share)


def _read(problem: _Problem, coded: CodedList, covers: Words) -> tuple[Draw, Floats]:
    """A list as a draw, and the rate that it gives each row."""
    owners = first_met(covers)[problem.places]
    rates = problem.density.rates[coded.grades]
    if problem.density.free_prior:
        rates = _anchored(rates, np.bincount(owners[problem.marked], minlength=len(rates)))
    unlabeled = rates[owners[problem.others]]
    return Draw(coded, rates, float(max(unlabeled.sum(), 0.5) / len(unlabeled))), rates[owners]


def _anchored(rates: Floats, marked: Ints) -> Floats:
    """The data fixes rates only up to a factor. Choose it so that the surest positives are sure."""
    order = np.argsort(-rates)
    top = rates[order[np.searchsorted(marked[order].cumsum(), SUREST * marked.sum())]]
    scaled: Floats = np.minimum(rates / top, 1.0)
    return scaled


def _pooled(runs: Sequence[_Run], literals: Catalogue, problem: _Problem) -> Posterior:
    """A chain can be trapped far from the best lists, so one that fits worse counts for less."""
    fits = np.array([run.log_likelihood for run in runs])
    positives = max(problem.marked.sum(), FEW_POSITIVES)
    weights = np.exp((fits - fits.max()) * CHAIN_WEIGHT / math.sqrt(positives))
    weights /= weights.sum()
    probabilities = weights @ [run.probabilities for run in runs]
    empty_share = fmean(run.empty_share for run in runs)
    return Posterior(
        catalogue=literals,
        draws=tuple(draw for run in runs for draw in run.draws),
        weights=np.repeat(weights / KEPT_ROUNDS, KEPT_ROUNDS),
        probabilities=probabilities,
        prior=float(weights @ [run.prior for run in runs]),
        differs=_differs(problem, empty_share, probabilities[problem.others]),
        last_lists=tuple(runs[i].draws[-1].coded for i in np.argsort(-fits)),
    )


def _differs(problem: _Problem, empty_share: float, probabilities: Floats) -> bool:
    """Whether there is a rule to be found.

    Either the data makes the empty list far less likely than it was a priori; or the plausible
    lists agree enough for their average to set some rows well apart from others.
    """
    density = problem.density
    before = (1 - density.one_more) / (1 - density.one_more ** (density.max_rules + 1))
    spread = probabilities.std() / probabilities.mean()
    apart = spread > LEAST_SPREAD and problem.marked.sum() >= LEAST_POSITIVES
    return bool(empty_share * BAYES_FACTOR < before or apart)


RatedList: TypeAlias = tuple[tuple[tuple[int, ...], float], ...]
"""For each rule, the numbers of its conditions and its rate. The last rule has no conditions."""

# What is kept for scoring. The two budgets leave a stored rule set under 1 MB.
ENSEMBLE_LISTS = 96  # more take longer to score, and rank hardly better
ENSEMBLE_BYTES, LEVEL_BYTES = 550_000, 200_000
_STORED_EXTRA = 30  # bytes that a stored condition may take beyond its repr

_BLOCK = 2**18  # rows that are scored at once


@dataclass(frozen=True, repr=False)
class Ensemble:
    """Equally likely lists, which number their conditions by position in ``conditions``.

    ``factor`` carries their average from the prior that they imply to the one that was estimated.
    """

    conditions: tuple[Condition, ...]
    lists: tuple[RatedList, ...]
    factor: float = 1.0

    def __post_init__(self) -> None:
        conditions: object = self.conditions
        if type(conditions) is not tuple or not all(isinstance(c, Condition) for c in conditions):
            raise DataError(f"expected a tuple of conditions, not {show(conditions)}")
        if type(self.lists) is not tuple or not self.lists:
            raise DataError(f"expected a tuple of one list or more, not {show(self.lists)}")
        for rules in self.lists:
            if not _is_rated_list(rules, len(self.conditions)):
                raise DataError(
                    "each rule of a list needs the numbers of its conditions and a probability, "
                    f"and the last has no conditions; found {show(rules)}"
                )
        object.__setattr__(self, "factor", positive("factor", self.factor))

    def score(self, table: Table) -> Floats:
        total = np.zeros(len(table))
        for start in range(0, len(table), _BLOCK):
            block, sums = table.take(slice(start, start + _BLOCK)), total[start : start + _BLOCK]
            truth = np.empty((len(self.conditions), -(-len(block) // 64)), np.uint64)
            for words, condition in zip(truth, self.conditions, strict=True):
                words[:] = as_words(condition.holds(block[condition.column]))
            for rules in self.lists:
                bodies, rates = zip(*rules, strict=True)
                covers = np.array([np.bitwise_and.reduce(truth[list(body)]) for body in bodies])
                sums += np.take(rates, first_met(covers[:-1])[: len(block)])
        return rescaled(total / len(self.lists), self.factor)

    def __repr__(self) -> str:
        return f"<Ensemble: {len(self.lists)} lists over {len(self.conditions):,} conditions>"


def _is_rated_list(rules: object, conditions: int) -> bool:
    def is_rule(rule: object) -> bool:
        match rule:
            case tuple((tuple(body), float(rate) | int(rate))):
                return 0 <= rate <= 1 and all(type(i) is int and 0 <= i < conditions for i in body)
        return False

    return type(rules) is tuple and all(map(is_rule, rules)) and bool(rules) and not rules[-1][0]


def rescaled(probabilities: Floats, factor: float) -> Floats:
    """Probabilities times ``factor``. Those that grow level off below 1, to keep their order."""
    rest = np.maximum(1 - probabilities, 0)  # an average of ones can round to just over 1
    scaled: Floats = factor * probabilities if factor <= 1 else 1 - rest**factor
    return scaled


def ensemble_of(found: Posterior, factor: float) -> Ensemble:
    """Evenly spaced draws, as many as fit."""
    condition = cache(found.catalogue.condition)

    def sample(size: int) -> Ensemble:
        chosen = np.searchsorted(found.weights.cumsum(), (np.arange(size) + 0.5) / size)
        draws = [found.draws[i] for i in chosen]
        used = sorted({literal for draw in draws for body in draw.coded.bodies for literal in body})
        number = {literal: i for i, literal in enumerate(used)}
        lists = tuple(
            tuple(
                (tuple(number[literal] for literal in body), float(f"{rate:.3g}"))
                for body, rate in zip([*draw.coded.bodies, ()], draw.rates, strict=True)
            )
            for draw in draws
        )
        return Ensemble(tuple(map(condition, used)), lists, factor)

    ensemble = sample(ENSEMBLE_LISTS)
    while len(ensemble.lists) > 1 and _stored_size(ensemble) > ENSEMBLE_BYTES:
        ensemble = sample(2 * len(ensemble.lists) // 3)
    return ensemble


def _stored_size(ensemble: Ensemble) -> int:
    conditions = sum(_STORED_EXTRA + _bytes(condition) for condition in ensemble.conditions)
    return conditions + _bytes(ensemble.lists)


def schema_for(schema: Schema, in_rules: Collection[str], in_lists: Collection[str]) -> Schema:
    """Keep the levels, which serve to warn of unseen ones, of as many used columns as fit."""
    used = (f for f in schema.features if f.name in in_rules or f.name in in_lists)
    kept, left = set(), LEVEL_BYTES
    for feature in sorted(used, key=lambda f: (f.name not in in_rules, len(f.levels))):
        if len(feature.levels) < left and (size := _bytes(feature.levels)) <= left:
            kept.add(feature.name)
            left -= size
    return schema.keeping(kept)


def _bytes(value: object) -> int:
    """About the length of a value as JSON, which spells out what is not ASCII."""
    text = repr(value)
    return len(text) + 4 * (len(text.encode(errors="replace")) - len(text))
