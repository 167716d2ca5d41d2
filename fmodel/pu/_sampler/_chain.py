"""Compiled: a Markov chain over lists of rules, whose stationary law is ``_model``'s posterior.

The main moves leave one condition of one rule open, and weigh every literal that could stand there
in a single pass over the rows that the choice affects. ``beta`` is the inverse temperature.
"""

import math

import numpy as np

from fmodel.core import Floats, Ints
from fmodel.pu._sampler._bits import below, chance, gamma, lean, lowest, pick, popcount, uniform
from fmodel.pu._sampler._urns import (
    column_share,
    draw,
    draw_literal,
    form_share,
    use_literal,
    use_rule,
)
from fmodel.pu._state import Chain, Space, Target

_NEGLIGIBLE = 30.0


@lean
def _recover(space: Space, chain: Chain, k: int) -> None:
    cover = chain.cover[k]
    for w in range(len(cover)):
        cover[w] = ~np.uint64(0)
    for j in range(chain.length[k]):
        truth = space.truth[chain.literals[k, j]]
        for w in range(len(cover)):
            cover[w] &= truth[w]


@lean
def _swap(chain: Chain, a: int, b: int) -> None:
    chain.length[a], chain.length[b] = chain.length[b], chain.length[a]
    chain.grade[a], chain.grade[b] = chain.grade[b], chain.grade[a]
    for j in range(chain.literals.shape[1]):
        chain.literals[a, j], chain.literals[b, j] = chain.literals[b, j], chain.literals[a, j]
    for w in range(chain.cover.shape[1]):
        chain.cover[a, w], chain.cover[b, w] = chain.cover[b, w], chain.cover[a, w]


@lean
def _move(chain: Chain, source: int, place: int) -> None:
    step = 1 if place > source else -1
    for k in range(source, place, step):
        _swap(chain, k, k + step)


@lean
def _count(space: Space, chain: Chain) -> float:
    """Count the rows that each rule decides, and return the log-likelihood."""
    rows, total = chain.rows, 0.0
    for w in range(len(rows)):
        rows[w] = space.active[w]
    for k in range(chain.size[0] + 1):
        cover, marked, other = chain.cover[k], 0, 0
        for w in range(space.split):
            marked += popcount(rows[w] & cover[w])
        for w in range(space.split, len(rows)):
            other += popcount(rows[w] & cover[w])
        for w in range(len(rows)):
            rows[w] &= ~cover[w]
        chain.counts[k, 0], chain.counts[k, 1] = marked, other
        total += marked * chain.scores[chain.grade[k], 0] + other * chain.scores[chain.grade[k], 1]
    return total


@lean
def _histogram(space: Space, chain: Chain, k: int, beta: float) -> float:
    """Cumulate, by bin, what each row gains if rule k decides it. Returns the gain of them all."""
    rows, sums, total = chain.rows, chain.sums, 0.0
    for b in range(len(sums)):
        sums[b] = 0.0
    for w in range(len(rows)):
        rows[w] = space.active[w] & chain.cover[k, w]
    for j in range(chain.size[0] + 1):
        if j > k and chain.grade[j] != chain.grade[k]:
            for w in range(len(rows)):
                side, word = int(w >= space.split), rows[w] & chain.cover[j, w]
                gain = chain.scores[chain.grade[k], side] - chain.scores[chain.grade[j], side]
                gain *= beta
                total += gain * popcount(word)
                while word:
                    row = 64 * w + lowest(word)
                    for column in range(space.bins.shape[1]):
                        sums[space.bins[row, column]] += gain
                    word &= word - np.uint64(1)
        if j != k:
            for w in range(len(rows)):
                rows[w] &= ~chain.cover[j, w]
    running = 0.0
    for b in range(len(sums)):
        sums[b], running = running, running + sums[b]
    return total


@lean
def _weigh(space: Space, target: Target, chain: Chain) -> tuple[float, float]:
    """Set each literal's odds to prior × likelihood ÷ exp(top). Returns top and their sum."""
    sums, odds, spans = chain.sums, chain.odds, space.spans
    top, total = -math.inf, 0.0
    for i in range(len(odds)):
        odds[i] = sums[spans[i, 1]] - sums[spans[i, 0]] + sums[spans[i, 3]] - sums[spans[i, 2]]
        top = max(top, odds[i])
    for column in range(len(space.domain)):
        share = column_share(space, target, chain, column)
        for form in range(space.first_form[column], space.first_form[column + 1]):
            first, stop = space.first_literal[form], space.first_literal[form + 1]
            prior = share * form_share(space, target, chain, form) / (stop - first)
            last, power = math.inf, 0.0
            for i in range(first, stop):
                if odds[i] != last:
                    last = odds[i]
                    power = math.exp(last - top) if last > top - _NEGLIGIBLE else 0.0
                odds[i] = prior * power
                total += odds[i]
    return top, total


@lean
def _open_condition(space: Space, chain: Chain, k: int) -> None:
    j, last = below(chain.random, chain.length[k]), chain.length[k] - 1
    use_literal(space, chain, chain.literals[k, j], -1)
    chain.literals[k, j], chain.length[k] = chain.literals[k, last], last
    _recover(space, chain, k)


@lean
def _add_condition(space: Space, chain: Chain, k: int, literal: int) -> None:
    chain.literals[k, chain.length[k]] = literal
    chain.length[k] += 1
    use_literal(space, chain, literal, 1)
    _recover(space, chain, k)


@lean
def _revise(space: Space, target: Target, chain: Chain, beta: float) -> None:
    """Add, drop or replace a condition of one rule."""
    k, existing = below(chain.random, chain.size[0]), uniform(chain.random) < 0.5
    if not existing and chain.length[k] == chain.literals.shape[1]:
        return
    chain.length_uses[chain.length[k]] -= 1
    if existing:
        _open_condition(space, chain, k)
    without = _histogram(space, chain, k, beta)
    top, total = _weigh(space, target, chain)
    m = chain.length[k]
    longer = target.length_weights[m + 1] + chain.length_uses[m + 1]
    shorter = target.length_weights[m] + chain.length_uses[m]
    if m == 0 or chance(chain.random, top + math.log(total * longer / shorter) - without):
        _add_condition(space, chain, k, pick(chain.random, chain.odds, total))
    chain.length_uses[chain.length[k]] += 1


@lean
def _draft(space: Space, target: Target, chain: Chain) -> int:
    """Insert a rule from the prior, short of one condition. Returns its place, or -1."""
    k = int(chain.size[0]) + 1
    if k == len(chain.length):
        return -1
    chain.length[k] = 0
    chain.grade[k] = draw(chain.random, target.grade_weights, chain.grade_uses)
    if not target.free_grades:
        chain.grade[k] = len(target.rates) - 1
    use_rule(space, chain, k, 1)
    _recover(space, chain, k)
    for _ in range(draw(chain.random, target.length_weights, chain.length_uses) - 1):
        literal = draw_literal(space, target, chain)
        if literal < 0:
            use_rule(space, chain, k, -1)
            return -1
        _add_condition(space, chain, k, literal)
    place = below(chain.random, k)
    _move(chain, k, place)
    chain.size[0] += 1
    return place


@lean
def _renew(space: Space, target: Target, chain: Chain, beta: float) -> None:
    """Add or drop a whole rule."""
    if uniform(chain.random) < 0.5:
        k = _draft(space, target, chain)
    else:
        k = below(chain.random, chain.size[0]) if chain.size[0] else -1
        if k >= 0:
            chain.length_uses[chain.length[k]] -= 1
            _open_condition(space, chain, k)
    if k < 0:
        return
    _histogram(space, chain, k, beta)
    top, total = _weigh(space, target, chain)
    if chance(chain.random, top + math.log(total * target.one_more)):
        _add_condition(space, chain, k, pick(chain.random, chain.odds, total))
        chain.length_uses[chain.length[k]] += 1
    else:
        use_rule(space, chain, k, -1)
        _move(chain, k, chain.size[0])
        chain.size[0] -= 1


@lean
def _reorder(space: Space, chain: Chain, beta: float) -> None:
    source, place = below(chain.random, chain.size[0]), below(chain.random, chain.size[0])
    before = _count(space, chain)
    _move(chain, source, place)
    if math.log(uniform(chain.random)) > beta * (_count(space, chain) - before):
        _move(chain, place, source)


@lean
def _rescore(target: Target, chain: Chain, prior: float) -> None:
    """A row at rate f is marked, rather than not, with odds f × ratio ÷ prior."""
    chain.prior[0] = prior
    for g in range(len(target.rates)):
        odds = target.rates[g] * target.ratio / prior
        chain.scores[g, 0], chain.scores[g, 1] = -math.log1p(1 / odds), -math.log1p(odds)


@lean
def _weigh_grades(chain: Chain, k: int, beta: float) -> tuple[float, float]:
    odds, top, total = chain.grade_odds, -math.inf, 0.0
    for g in range(len(odds)):
        score = chain.counts[k, 0] * chain.scores[g, 0] + chain.counts[k, 1] * chain.scores[g, 1]
        odds[g] = beta * score + chain.grade_shares[g]
        top = max(top, odds[g])
    for g in range(len(odds)):
        odds[g] = math.exp(odds[g] - top)
        total += odds[g]
    return top, total


@lean
def _evidence(chain: Chain, beta: float) -> float:
    """The log-likelihood of the share of positives, whatever the grades."""
    evidence = 0.0
    for k in range(chain.size[0] + 1):
        top, total = _weigh_grades(chain, k, beta)
        evidence += top + math.log(total)
    return evidence


@lean
def _regrade(space: Space, target: Target, chain: Chain, beta: float) -> None:
    """Move the share of positives with the grades summed out, then draw every grade afresh."""
    _count(space, chain)
    for g in range(len(target.rates)):
        share = gamma(chain.random, target.grade_weights[g] + chain.grade_uses[g])
        chain.grade_shares[g] = math.log(share + 1e-300)
    if target.free_prior:
        old, before = chain.prior[0], _evidence(chain, beta)
        step = (2 * uniform(chain.random) - 1) ** 3
        _rescore(target, chain, old * math.exp(step))
        gain = _evidence(chain, beta) - before + (target.prior_power + 1) * step
        if chain.prior[0] > 1 or math.log(uniform(chain.random)) > gain:
            _rescore(target, chain, old)
    for k in range(chain.size[0] + 1):
        chain.grade_uses[chain.grade[k]] -= 1
        chain.grade[k] = pick(chain.random, chain.grade_odds, _weigh_grades(chain, k, beta)[1])
        chain.grade_uses[chain.grade[k]] += 1


@lean
def advance(space: Space, target: Target, chain: Chain, beta: float, steps: int) -> float:
    """Take some steps, and return the log-likelihood. ``chain.counts`` is then up to date."""
    for _ in range(steps):
        u = uniform(chain.random)
        if u < 0.5:
            _renew(space, target, chain, beta)
        elif u < 0.85:
            if chain.size[0]:
                _revise(space, target, chain, beta)
        elif target.free_grades:
            if u < 0.93:
                _regrade(space, target, chain, beta)
            elif chain.size[0] > 1:
                _reorder(space, chain, beta)
        chain.idle[0] += chain.size[0] == 0
    return _count(space, chain)


@lean
def tally(chain: Chain, rates: Floats, totals: Floats) -> None:
    """Add to each row's total, whether it counts or not, the rate of the rule that decides it."""
    for w in range(chain.cover.shape[1]):
        left = ~np.uint64(0)
        for k in range(chain.size[0] + 1):
            word = left & chain.cover[k, w]
            left &= ~word
            while word:
                totals[64 * w + lowest(word)] += rates[k]
                word &= word - np.uint64(1)


@lean
def insert(space: Space, chain: Chain, literals: Ints, grade: int) -> None:
    """Put a rule just before the last."""
    k = chain.size[0]
    _swap(chain, k, k + 1)
    chain.size[0], chain.length[k], chain.grade[k] = k + 1, 0, grade
    chain.grade_uses[grade] += 1
    chain.length_uses[len(literals)] += 1
    for j in range(len(literals)):
        _add_condition(space, chain, k, literals[j])
