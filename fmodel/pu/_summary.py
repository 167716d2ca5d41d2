"""The one readable list of rules that stands for the posterior, with each rule's figures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from itertools import combinations, groupby

import numpy as np

from fmodel._table import (
    Column,
    Condition,
    OneOf,
    Table,
    Threshold,
    short_number,
    threshold_between,
)
from fmodel.core import Floats, Ints
from fmodel.pu._distil import CLASS_WORTH, NOTHING, decided, distil, gains_of, row_weights
from fmodel.pu._model import CodedList, RuleList, Settings, log_likelihoods
from fmodel.pu._posterior import Posterior
from fmodel.pu._prior import Proportion, confidence_bound
from fmodel.pu._rules import Body, Prior, Rule, deciders, meets
from fmodel.pu._samples import Samples
from fmodel.pu._space import QUANTILES

AVERAGE_ROWS = 8.0  # how many rows the average is worth, beside a rule's own counts
_SHARE_WORTH = 300.0  # in place of CLASS_WORTH: near the cut, a rank is mostly noise
_TRIES = 4  # searches for rules that cover the share that was asked for


Decisions = RuleList[Condition]
"""Rules with verdicts for grades, 1 or 0, and as yet no probabilities."""


def summary(
    samples: Samples, found: Posterior, prior: Prior, share: float | None, settings: Settings
) -> list[Rule]:
    """The rules, and last the one with no conditions. They select ``share``, if it is given."""

    def rated(decisions: Decisions) -> list[Rule]:
        return _rated(decisions.bodies, samples, found)

    def tidied(decisions: Decisions) -> Decisions:
        return in_reading_order(simplified(decisions, samples.table), samples.table)

    def above(level: float) -> Decisions:
        gains = gains_of(found.probabilities, found.samples.ratio, found.prior, level)
        merits = _candidates(found, gains, level, settings, CLASS_WORTH)
        return tidied(max(merits, key=merits.__getitem__))

    if share is not None:
        best = tidied(_selecting(share, found, settings))
        rules = [
            replace(r, selected=bool(y)) for r, y in zip(rated(best), best.grades, strict=True)
        ]
    elif (first := above(0.5)).rules:
        rates = np.array([rule.probability for rule in rated(first)])
        sharp = sharpened(first.bodies, rates, samples, prior.estimate)
        *rules, last = _rated(sharp, samples, found)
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


def _selecting(share: float, found: Posterior, settings: Settings) -> Decisions:
    """Rules for the rows with the highest probabilities, which cover about this share of everyone.

    The gains go by rank, since many rows may have nearly the same probability. A short list cannot
    follow the ranking exactly, so the cut is moved by as much as the last list missed the share.
    """
    searched = found.samples
    ranked = np.sort(found.probabilities[searched.marked :])
    ranks = 1 - ranked.searchsorted(found.probabilities, "right") / len(ranked)  # 0 is the best
    weights = row_weights(found.probabilities, searched.ratio, found.prior)

    @cache
    def excess(decisions: Decisions) -> float:
        """The logarithm of its coverage over the share. To select all or none is no answer."""
        counts = counts_of(decisions.bodies, searched)[:, 1]
        covered = float(counts @ decisions.grades) / len(ranked)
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
    slacks = [*map(len, bodies), sum(map(len, bodies))]
    for (a, b), slack in zip(counts_of(bodies, samples).tolist(), slacks, strict=True):
        fewer = Proportion(max(a - slack, 0), samples.marked)
        more = Proportion(min(a + slack, samples.marked), samples.marked)
        u = Proportion(b, samples.unlabeled)
        yield (
            confidence_bound(lambda p, u: lower * p / u, fewer, u, 0.05, points=60),
            confidence_bound(lambda p, u: upper * p / u, more, u, 0.95, points=60),
        )


def _candidates(
    found: Posterior, gains: Floats, level: float, settings: Settings, worth: float
) -> dict[Decisions, float]:
    """Rules for the rows whose probability of being positive is above ``level``, with merits."""
    lists = [decided(coded, level) for coded in found.last_lists[:2]]
    dnfs = NOTHING, CodedList(tuple(rule for rule in lists[0].rules if rule[1]), 0)
    merits = distil(found.catalogue, gains, settings, settings.max_rules, worth, dnfs, lists)
    condition = cache(found.catalogue.condition)
    return {coded.map(condition): merit for coded, merit in merits.items()}


def _rated(bodies: Sequence[Body], samples: Samples, found: Posterior) -> list[Rule]:
    """Each rule's probability, from the posterior's average over its rows and from its counts."""
    cells, searched, prior = len(bodies) + 1, found.samples, found.prior
    owners = deciders(bodies, searched.table)
    weights = row_weights(found.probabilities, searched.ratio, prior)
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
    before = np.diff(betainc(AVERAGE_ROWS * belief, AVERAGE_ROWS * (1 - belief), edges))
    log_odds = np.log(before.clip(1e-300)) + log_likelihoods(rates, ratio, prior) @ counts
    return float(np.average(rates, weights=np.exp(log_odds - log_odds.max())))


def simplified(decisions: Decisions, table: Table) -> Decisions:
    """Drop and merge rules and conditions, as long as no row's prediction changes."""
    holds = cache(lambda condition: np.packbits(meets([condition], table)))
    everyone = np.packbits(np.ones(len(table), np.bool_))

    def predictions(d: Decisions) -> bytes:
        said = everyone * d.otherwise
        for body, verdict in reversed(d.rules):
            met = reduce(np.bitwise_and, map(holds, body))
            said = said | met if verdict else said & ~met
        return said.tobytes()

    wanted = predictions(decisions)
    while simpler := next((d for d in _simpler(decisions) if predictions(d) == wanted), None):
        decisions = simpler
    return decisions


def _simpler(decisions: Decisions) -> Iterator[Decisions]:
    rules = decisions.rules

    def with_rule(k: int, body: Body, without: int = -1) -> Decisions:
        changed = ((body, rule[1]) if i == k else rule for i, rule in enumerate(rules))
        kept = tuple(rule for i, rule in enumerate(changed) if i != without)
        return Decisions(kept, decisions.otherwise)

    yield from (with_rule(k, (), without=k) for k in reversed(range(len(rules))))
    for k, (body, _) in enumerate(rules):
        yield from (with_rule(k, shorter) for shorter in _shorter(body))
    for (k, (a, verdict)), (j, (b, other)) in combinations(enumerate(rules), 2):
        only_a, only_b = ([c for c in x if c not in y] for x, y in ((a, b), (b, a)))
        differ_in_one = verdict == other and len(only_a) == len(only_b) == 1
        if differ_in_one and (neither := _both(~only_a[0], ~only_b[0])):
            yield with_rule(k, tuple(~neither if c == only_a[0] else c for c in a), without=j)


def _shorter(body: Body) -> Iterator[Body]:
    for j, condition in enumerate(body):
        before, after = body[:j], body[j + 1 :]
        if before or after:
            yield (*before, *after)
        if isinstance(condition, Threshold | OneOf) and condition.or_missing:
            yield (*before, replace(condition, or_missing=False), *after)
        for i, other in enumerate(after):
            if both := _both(condition, other):
                yield (*before, both, *after[:i], *after[i + 1 :])


def _both(a: Condition, b: Condition) -> OneOf | None:
    """Two sets of one column's values as one."""
    if not (isinstance(a, OneOf) and isinstance(b, OneOf) and a.column == b.column):
        return None
    negated = a.negated and b.negated
    named = sorted({*a.values, *b.values}, key=lambda x: (isinstance(x, str), x))
    values = [x for x in named if all((x in c.values) != c.negated for c in (a, b)) != negated]
    or_missing = a.or_missing and b.or_missing
    return OneOf(a.column, tuple(values), negated, or_missing) if values else None


def in_reading_order(decisions: Decisions, table: Table) -> Decisions:
    """Conditions go by column. Among neighbours with one verdict, the widest rule goes first."""
    place = {column.name: j for j, column in enumerate(table.columns)}

    def by_column(condition: Condition) -> tuple[int, bool]:
        return place[condition.column], isinstance(condition, Threshold) and not condition.above

    rules = (
        (tuple(sorted(body, key=by_column)), verdict)
        for _, run in groupby(decisions.rules, key=lambda rule: rule[1])
        for body, verdict in sorted(run, key=lambda rule: -int(meets(rule[0], table).sum()))
    )
    return Decisions(tuple(rules), decisions.otherwise)


def sharpened(bodies: Sequence[Body], rates: Floats, samples: Samples, prior: float) -> list[Body]:
    """Move each threshold, by at most about the width of a bin, to where the likelihood puts it."""
    table, found = samples.table, list(bodies)
    score = log_likelihoods(np.maximum(rates, 1e-5), samples.ratio, prior)
    side = (~samples.is_marked).astype(np.int64)
    for k, body in enumerate(bodies):
        if not any(isinstance(condition, Threshold) for condition in body):
            continue
        rival = deciders([*found[:k], *found[k + 1 :]], table)
        contested = (rival >= k) & ((np.delete(rates, k) > 0.5)[rival] != (rates[k] > 0.5))
        for j, condition in enumerate(body):
            if isinstance(condition, Threshold):
                before, after = found[k][:j], found[k][j + 1 :]
                met = meets([*before, *after], table) & ~table[condition.column].missing
                rows = np.flatnonzero(contested & met)
                gains = score[k, side[rows]] - score[rival[rows] + 1, side[rows]]
                moved = _moved(condition, table[condition.column].take(rows), gains, len(table))
                found[k] = (*before, moved, *after)
    return found


def _moved(threshold: Threshold, column: Column, gains: Floats, size: int) -> Threshold:
    """``gains`` is what each of these cells, of a table of this size, gains from meeting it."""
    values, rank = np.unique(column.values, return_inverse=True)
    now = 1 + rank[threshold.holds(column) != threshold.above].max(initial=-1)
    if not 0 < now < len(values):
        return threshold
    reach = len(values) // QUANTILES
    cuts = np.arange(max(now - reach, 1), min(now + reach + 1, len(values)))
    below = np.cumsum(np.bincount(rank, gains))[cuts - 1]
    log_odds = -below if threshold.above else below
    cut = cuts[_central(log_odds)]
    # In a large table, a round number that moves a row or two is as good, and easier to read.
    near = cuts[(log_odds > log_odds.max() - 4) & (abs(cuts - cut) <= size // 10_000)]
    if len(near) > 1 and values.dtype.kind == "f" and (values != np.floor(values)).any():
        span = values[[near[0] - 1, near[-1]]].tolist()
        return replace(threshold, value=short_number(*span, anywhere=True))
    low, high = values[cut - 1 : cut + 1]
    return threshold_between(
        column, low, high, above=threshold.above, or_missing=threshold.or_missing
    )


def _central(log_odds: Floats) -> int:
    """The likeliest place if it stands out, and otherwise the median."""
    odds = np.exp(log_odds - log_odds.max())
    return int(odds.argmax() if odds.sum() < 4 else odds.cumsum().searchsorted(odds.sum() / 2))
