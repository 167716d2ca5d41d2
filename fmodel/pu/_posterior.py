"""The plausible lists of rules, found by several Markov chains, and a sample of them to keep."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from fmodel._table import Condition, Schema, Table
from fmodel.core import Bools, DataError, Floats, Ints, show
from fmodel.core._support import positive
from fmodel.pu._distil import ANNEALING_ROUNDS, distil, gains_of
from fmodel.pu._model import RATES, CodedList, Density, Settings, State, log_likelihoods
from fmodel.pu._samples import Samples
from fmodel.pu._space import Catalogue, RatedList, Space, as_words, catalogue, mean_rates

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


FULL_EFFORT = Effort(chains=4, restarts=2, steps=140)
HALF_EFFORT = Effort(chains=2, restarts=0, steps=47)  # enough to choose a set for the upper bound


class Draw(NamedTuple):
    """Where a round of steps left a chain, and the rates that its rules are taken to have."""

    state: State
    rates: Floats

    @property
    def rated(self) -> RatedList:
        return tuple(zip([*self.state.coded.bodies, ()], self.rates.tolist(), strict=True))

    @property
    def prior(self) -> float:
        """The mean rate of the unlabeled rows."""
        unlabeled = self.state.counts[:, 1]
        return float(max(self.rates @ unlabeled, 0.5) / unlabeled.sum())


@dataclass(frozen=True, eq=False)
class Posterior:
    samples: Samples
    catalogue: Catalogue
    draws: list[Draw]  # equally likely
    probabilities: Floats  # P(positive) for every row, whether or not it was learned from
    prior: float
    differs: bool  # whether the positives can be told from the unlabeled rows
    last_lists: list[CodedList]  # where the chains ended, the best first


def posterior(samples: Samples, rows: Bools, settings: Settings, effort: Effort) -> Posterior:
    """The posterior given these rows alone."""
    marked, others = rows & samples.is_marked, rows & ~samples.is_marked
    literals = catalogue(samples.table, marked, others)
    space = literals.space(np.arange(len(rows)), marked, others)
    size = int(marked.sum())
    cost = len(space.literals) + rows.sum() * (len(literals.columns) + 6) / 30
    steps = round(effort.steps * float(np.clip(CHEAP_STEP / cost, 1, 4)))
    run = partial(_run, space, steps, settings)

    def average(draws: list[Draw]) -> Floats:
        return mean_rates([draw.rated for draw in draws], space.truth, len(rows))

    def fresh() -> list[Draw]:
        prior = settings.prior or float(settings.rng.choice(RATES[-5:]))
        return run(CodedList((), _grade(prior)), prior, min(1, HOT_POSITIVES / size))

    def restarted(best: list[Draw]) -> list[Draw]:
        """Chains seldom cross from describing the negatives to describing the positives."""
        prior = settings.prior or _prior(best)
        gains = gains_of(average(best), space.ratio, prior) * rows
        merits = distil(literals, gains, settings, settings.density.max_rules)
        rules = tuple((body, _grade(1)) for body in max(merits, key=merits.__getitem__).bodies)
        return run(CodedList(rules, _grade(prior / 12)), prior, 1)

    runs = [fresh() for _ in range(effort.chains)]
    for _ in range(effort.restarts):
        runs.append(restarted(max(runs, key=_fit)))
    runs.sort(key=_fit, reverse=True)
    weights = _weights(runs, size)
    pooled = [draw for run in runs for draw in run]
    draws = _evenly(pooled, weights.repeat(KEPT_ROUNDS), len(pooled))
    probabilities = average(draws)
    empty_share = fmean(draw.state.empty_share for draw in pooled)
    return Posterior(
        samples,
        literals,
        draws,
        probabilities,
        prior=float(np.average(list(map(_prior, runs)), weights=weights)),
        differs=_differs(settings.density, empty_share, probabilities[others], size),
        last_lists=[run[-1].state.coded for run in runs],
    )


def _run(
    space: Space, steps: int, settings: Settings, coded: CodedList, prior: float, first_beta: float
) -> list[Draw]:
    """Cool a chain from the inverse temperature ``first_beta`` to 1, and then draw from it."""
    from fmodel.pu._sampler import advance

    state, draws = State(coded, log_likelihoods(RATES, space.ratio, prior), prior), []
    for beta in np.geomspace(first_beta, 1, WARM_ROUNDS).tolist() + [1.0] * KEPT_ROUNDS:
        state = advance(state, space, settings.density, beta, steps, settings.rng)
        rates, marked = RATES[state.coded.grades], state.counts[:, 0]
        draws.append(Draw(state, rates if settings.prior else _anchored(rates, marked)))
        settings.progress()
    return draws[WARM_ROUNDS:]


def _grade(rate: float) -> int:
    return int(np.argmin(np.abs(RATES - rate)))


def _anchored(rates: Floats, marked: Ints) -> Floats:
    """The data fixes rates only up to a factor. Choose it so that the surest positives are sure."""
    order = np.argsort(-rates)
    top = rates[order[np.searchsorted(marked[order].cumsum(), SUREST * marked.sum())]]
    scaled: Floats = np.minimum(rates / top, 1.0)
    return scaled


def _fit(run: list[Draw]) -> float:
    return fmean(draw.state.fit for draw in run)


def _prior(run: list[Draw]) -> float:
    return median(draw.prior for draw in run)


def _weights(runs: list[list[Draw]], positives: int) -> Floats:
    """A chain can be trapped far from the best lists, so one that fits worse counts for less."""
    fits = np.array(list(map(_fit, runs)))
    power = CHAIN_WEIGHT / math.sqrt(max(positives, FEW_POSITIVES))
    return np.asarray(np.exp(power * (fits - fits.max())))


def _evenly(draws: list[Draw], weights: Floats, size: int) -> list[Draw]:
    """So many equally likely draws, by systematic resampling."""
    shares = (np.arange(size) + 0.5) / size * weights.sum()
    return [draws[i] for i in weights.cumsum().searchsorted(shares)]


def _differs(density: Density, empty_share: float, probabilities: Floats, positives: int) -> bool:
    """Whether there is a rule to be found.

    Either the data makes the empty list far less likely than it was a priori; or the plausible
    lists agree enough for their average to set some rows well apart from others.
    """
    before = (1 - density.one_more) / (1 - density.one_more ** (density.max_rules + 1))
    spread = probabilities.std() / probabilities.mean()
    apart = spread > LEAST_SPREAD and positives >= LEAST_POSITIVES
    return bool(empty_share * BAYES_FACTOR < before or apart)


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
        means = np.zeros(len(table))
        for start in range(0, len(table), _BLOCK):
            block = table.take(slice(start, start + _BLOCK))
            truth = np.empty((len(self.conditions), -(-len(block) // 64)), np.uint64)
            for words, condition in zip(truth, self.conditions, strict=True):
                words[:] = as_words(condition.holds(block[condition.column]))
            means[start : start + _BLOCK] = mean_rates(self.lists, truth, len(block))
        return rescaled(means, self.factor)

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
    condition, count = cache(found.catalogue.condition), ENSEMBLE_LISTS
    while True:
        draws = _evenly(found.draws, np.ones(len(found.draws)), count)
        used = sorted(
            {literal for draw in draws for body in draw.state.coded.bodies for literal in body}
        )
        number = {literal: i for i, literal in enumerate(used)}
        lists = tuple(
            tuple(
                (tuple(number[i] for i in body), float(f"{rate:.3g}")) for body, rate in draw.rated
            )
            for draw in draws
        )
        conditions = tuple(map(condition, used))
        size = _bytes(conditions) + _STORED_EXTRA * len(conditions) + _bytes(lists)
        if size <= ENSEMBLE_BYTES or count == 1:
            return Ensemble(conditions, lists, factor)
        count = 2 * count // 3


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
