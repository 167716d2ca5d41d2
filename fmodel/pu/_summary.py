"""The one readable list of rules that stands for the posterior, with each rule's figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fmodel.core import Ints
from fmodel.pu._distil import NOTHING, decided, distil, gains_of
from fmodel.pu._intervals import Share, bound
from fmodel.pu._model import CodedList, Settings, log_likelihoods
from fmodel.pu._polish import Decisions, in_reading_order, sharpened, simplified
from fmodel.pu._posterior import Posterior
from fmodel.pu._prior import Prior
from fmodel.pu._rules import Body, Rule, deciders
from fmodel.pu._samples import Samples
from fmodel.pu._tuning import AVERAGE_ROWS


def summary(
    samples: Samples, searched: Samples, found: Posterior, share: Prior, settings: Settings
) -> list[Rule]:
    """The rules, and last the one with no conditions."""

    def rated(bodies: Sequence[Body]) -> list[Rule]:
        return _rated(bodies, samples, searched, found, share.estimate)

    def tidied(decisions: Decisions) -> list[Body]:
        return in_reading_order(simplified(decisions, samples.table), samples.table).bodies

    def above(level: float) -> list[Body]:
        return tidied(_decisions(searched, found, share.estimate, settings, level))

    if bodies := above(0.5):
        rates = np.array([rule.probability for rule in rated(bodies)])
        bins = {binned.column.name: binned for binned in found.catalogue.columns}
        *rules, last = rated(sharpened(bodies, rates, samples, share.estimate, bins))
        final = Decisions(tuple((rule.conditions, rule.positive) for rule in rules), last.positive)
        bodies = tidied(final) or bodies
    else:  # one verdict suits all, so show who is likelier than the average
        bodies = above(float(found.probabilities.mean()))
    if share.lower is None:
        return rated(bodies)
    ranges = _ranges(bodies, samples, share.lower, share.upper)
    return [
        replace(rule, probability_range=(min(low, rule.probability), max(high, rule.probability)))
        for rule, (low, high) in zip(rated(bodies), ranges, strict=True)
    ]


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


def _decisions(
    searched: Samples, found: Posterior, prior: float, settings: Settings, level: float
) -> Decisions:
    """Rules for the rows whose probability of being positive is above ``level``."""
    lists = [decided(coded, level) for coded in found.last_lists[:2]]
    dnf = CodedList(tuple(rule for rule in lists[0].rules if rule[1]), 0)
    gains = gains_of(found.probabilities, searched.ratio, prior, level)
    best = distil(
        found.catalogue,
        gains,
        settings,
        max_rules=settings.max_rules,
        dnfs=(NOTHING, dnf),
        lists=lists,
    )
    rules = ((tuple(map(found.catalogue.condition, body)), bool(g)) for body, g in best.rules)
    return Decisions(tuple(rules), bool(best.otherwise))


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
        Rule(body, own[1] / samples.unlabeled, _probability(belief, own, samples.ratio, prior))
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
