"""The one readable list of rules that stands for the posterior, with each rule's figures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from fmodel.core import Floats, Ints
from fmodel.pu._distil import NOTHING, decided, distil, gains_of
from fmodel.pu._intervals import Share, bound
from fmodel.pu._model import CodedList, Settings, log_likelihoods
from fmodel.pu._polish import Decisions, in_reading_order, sharpened, simplified
from fmodel.pu._posterior import Posterior
from fmodel.pu._prior import Prior
from fmodel.pu._rules import Body, Rule, deciders
from fmodel.pu._samples import Samples
from fmodel.pu._tuning import AVERAGE_ROWS, CLASS_WORTH

_SHARE_WORTH = 300.0  # in place of CLASS_WORTH: near the cut, a rank is mostly noise
_TRIES = 4  # searches for rules that cover the share that was asked for


def summary(
    samples: Samples,
    searched: Samples,
    found: Posterior,
    prior: Prior,
    share: float | None,
    settings: Settings,
) -> list[Rule]:
    """The rules, and last the one with no conditions. They select ``share``, if it is given."""

    def rated(decisions: Decisions) -> list[Rule]:
        return _rated(decisions.bodies, samples, searched, found, prior.estimate)

    def tidied(decisions: Decisions) -> Decisions:
        return in_reading_order(simplified(decisions, samples.table), samples.table)

    def above(level: float) -> Decisions:
        gains = gains_of(found.probabilities, searched.ratio, prior.estimate, level)
        merits = _candidates(found, gains, level, settings, CLASS_WORTH)
        return tidied(max(merits, key=merits.__getitem__))

    if share is not None:
        best = tidied(_selecting(share, searched, found, prior.estimate, settings))
        rules = [replace(r, selected=y) for r, y in zip(rated(best), best.verdicts, strict=True)]
    elif (first := above(0.5)).rules:
        rates = np.array([rule.probability for rule in rated(first)])
        bins = {binned.column.name: binned for binned in found.catalogue.columns}
        sharp = sharpened(first.bodies, rates, samples, prior.estimate, bins)
        *rules, last = _rated(sharp, samples, searched, found, prior.estimate)
        final = tidied(Decisions(tuple((r.conditions, r.positive) for r in rules), last.positive))
        rules = rated(final if final.rules else first)
    else:  # one verdict suits all, so show who is likelier than the average
        rules = rated(above(float(found.probabilities.mean())))
    if prior.lower is None:
        return rules
    ranges = _ranges([rule.conditions for rule in rules[:-1]], samples, prior.lower, prior.upper)
    return [
        replace(rule, probability_range=(min(low, rule.probability), max(high, rule.probability)))
        for rule, (low, high) in zip(rules, ranges, strict=True)
    ]


def _selecting(
    share: float, searched: Samples, found: Posterior, prior: float, settings: Settings
) -> Decisions:
    """Rules for the rows with the highest probabilities, which cover about this share of everyone.

    The gains go by rank, since many rows may have nearly the same probability. A short list cannot
    follow the ranking exactly, so the cut is moved by as much as the last list missed the share.
    """
    ranked = np.sort(found.probabilities[searched.marked :])
    ranks = 1 - ranked.searchsorted(found.probabilities, "right") / len(ranked)  # 0 is the best
    weights = 1 / (1 + found.probabilities * searched.ratio / prior)

    @cache
    def excess(decisions: Decisions) -> float:
        """The logarithm of its coverage over the share. To select all or none is no answer."""
        covered = counts_of(decisions.bodies, searched)[decisions.verdicts, 1].sum() / len(ranked)
        return math.log(covered / share) if 0 < covered < 1 else 20 * (covered - 0.5)

    def best_at(cut: float) -> Decisions:
        gains = weights * np.clip((cut - ranks) / min(share, 1 - share), -1, 1)
        level = float(np.quantile(ranked, 1 - cut))
        merits = _candidates(found, gains, level, settings, _SHARE_WORTH)
        return max(merits, key=lambda d: merits[d] - _SHARE_WORTH * abs(excess(d)))

    tried, cut = [best_at(share)], share
    while len(tried) < _TRIES and abs(last := excess(tried[-1])) > 0.1:
        cut = min(cut / math.exp(np.clip(last, -1, 1)), (1 + cut) / 2)
        tried.append(best_at(cut))
    return min(tried, key=lambda decisions: abs(excess(decisions)))


def _ranges(
    bodies: Sequence[Body], samples: Samples, lower: float, upper: float
) -> Iterator[tuple[float, float]]:
    """A rule's probability is prior·p/u, and all three are uncertain.

    Its conditions were chosen on these very rows, so each is taken to have fitted one positive.
    """
    lengths = list(map(len, bodies))
    for (a, b), slack in zip(
        counts_of(bodies, samples).tolist(), [*lengths, sum(lengths)], strict=True
    ):
        fewer, more = (
            Share(min(max(a + x, 0), samples.marked), samples.marked) for x in (-slack, slack)
        )
        u = Share(b, samples.unlabeled)
        yield (
            bound(lambda p, u: lower * p / u, fewer, u, 0.05, points=60),
            bound(lambda p, u: upper * p / u, more, u, 0.95, points=60),
        )


def _candidates(
    found: Posterior, gains: Floats, level: float, settings: Settings, worth: float
) -> dict[Decisions, float]:
    """Rules for the rows whose probability of being positive is above ``level``, with merits."""
    lists = [decided(coded, level) for coded in found.last_lists[:2]]
    dnfs = NOTHING, CodedList(tuple(rule for rule in lists[0].rules if rule[1]), 0)
    merits = distil(found.catalogue, gains, settings, settings.max_rules, worth, dnfs, lists)
    condition = cache(found.catalogue.condition)

    def decisions(coded: CodedList) -> Decisions:
        rules = ((tuple(map(condition, body)), bool(grade)) for body, grade in coded.rules)
        return Decisions(tuple(rules), bool(coded.otherwise))

    return {decisions(coded): merit for coded, merit in merits.items()}


def _rated(
    bodies: Sequence[Body], samples: Samples, searched: Samples, found: Posterior, prior: float
) -> list[Rule]:
    """Each rule's probability, from the posterior's average over its rows and from its counts."""
    cells = len(bodies) + 1
    owners = deciders(bodies, searched.table)
    weights = 1 / (1 + found.probabilities * searched.ratio / prior)
    mass = np.bincount(owners, weights * found.probabilities, cells) + 1e-9 * prior
    beliefs = mass / (np.bincount(owners, weights, cells) + 1e-9)
    counts = counts_of(bodies, samples)
    return [
        Rule(
            body,
            coverage=own[1] / samples.unlabeled,
            probability=_probability(belief, own, samples.ratio, prior),
            lift=own[0] / max(own[1], 1) / samples.ratio,
        )
        for body, belief, own in zip([*bodies, ()], beliefs, counts, strict=True)
    ]


def counts_of(bodies: Sequence[Body], samples: Samples) -> Ints:
    """For each rule, the positives and the unlabeled rows that it decides."""
    parts = np.split(deciders(bodies, samples.table), [samples.marked])
    return np.stack([np.bincount(part, minlength=len(bodies) + 1) for part in parts], 1)


def _probability(belief: float, counts: Ints, ratio: float, prior: float) -> float:
    """The posterior mean of a rate, from a beta distribution about the belief and the counts."""
    from scipy.special import betainc, expit

    edges = np.concatenate([[0], expit(np.linspace(-16, 8, 1200)), [1]])
    rates, belief = (edges[:-1] + edges[1:]) / 2, min(max(belief, 1e-4), 1 - 1e-4)
    before = np.diff(betainc(AVERAGE_ROWS * belief, AVERAGE_ROWS * (1 - belief), edges)).clip(
        1e-300
    )
    log_odds = np.log(before) + log_likelihoods(rates, ratio, prior) @ counts
    return float(np.average(rates, weights=np.exp(log_odds - log_odds.max())))
