"""Compiled: a Markov chain over lists of rules, whose stationary law is ``_model``'s posterior.

Most steps leave one condition of one rule *open*, weigh every literal that could stand there in a
single pass over the rows that the choice affects, and then either draw one or do without it. Doing
without shortens the rule, or in a step on a *whole* rule drops it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fmodel._engine.kernels import helper, kernel_with, primitive
from fmodel.core import Floats, Ints
from fmodel.pu._model import PRIOR_POWER
from fmodel.pu._sampler._state import (
    Chain,
    ChainRule,
    Grade,
    RowSets,
    Status,
    Urns,
    below,
    log_gamma_draw,
    pick,
    uniform,
)

_ONE = np.uint64(1)


def _emit_popcount(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


@primitive(_emit_popcount, returns="int64")
def _popcount(word: np.uint64) -> int:
    return int(word).bit_count()


@helper
def update_cover(rows: RowSets, slot: int, rule: ChainRule) -> None:
    cover = rows.covers[slot]
    for w in range(len(cover)):
        cover[w] = ~np.uint64(0)
    for j in range(rule.length):
        truth = rows.truth[rule.literals[j]]
        for w in range(len(cover)):
            cover[w] &= truth[w]


@helper
def count(
    rows: RowSets, order: Ints, rules: Sequence[ChainRule], grades: Sequence[Grade], n_rules: int
) -> float:
    """Count the rows that each rule decides, and return the log-likelihood."""
    left, total = rows.left, 0.0
    for w in range(len(left)):
        left[w] = rows.active[w]
    for k in range(n_rules + 1):
        slot = order[k]
        rule, cover, decided, marked = rules[slot], rows.covers[slot], 0, 0
        for w in range(len(left)):
            word = cover[w] & left[w]
            left[w] ^= word
            decided += _popcount(word)
            marked += _popcount(word) * (w < rows.split)
        rule.marked, rule.others = marked, decided - marked
        total += marked * grades[rule.grade].marked + rule.others * grades[rule.grade].other
    return total


@helper
def histogram(
    rows: RowSets,
    order: Ints,
    rules: Sequence[ChainRule],
    grades: Sequence[Grade],
    n_rules: int,
    k: int,
    gains: Floats,
) -> float:
    """Sum, over the rows before each bin, what a row gains if rule k decides it and no later one.

    Returns the gain of all the rows that the rule covers.
    """
    left, grade, total = rows.left, rules[order[k]].grade, 0.0
    for b in range(len(gains)):
        gains[b] = 0.0
    cover = rows.covers[order[k]]
    for w in range(len(left)):
        left[w] = rows.active[w] & cover[w]
    for j in range(n_rules + 1):
        cover, rivals_grade = rows.covers[order[j]], rules[order[j]].grade
        if j > k and rivals_grade != grade:
            own, rival = grades[grade], grades[rivals_grade]
            for w in range(len(left)):
                word = left[w] & cover[w]
                gain = own.marked - rival.marked if w < rows.split else own.other - rival.other
                total += gain * _popcount(word)
                while word:
                    bins = rows.bins[64 * w + _popcount(~word & (word - _ONE))]
                    for c in range(len(bins)):
                        gains[bins[c]] += gain
                    word &= word - _ONE
        if j != k:
            for w in range(len(left)):
                left[w] &= ~cover[w]
    running = 0.0
    for b in range(len(gains)):
        gains[b], running = running, running + gains[b]
    return total


_NEGLIGIBLE = 30.0  # nats below the best literal, past which odds are taken as 0


@helper
def use_literal(urns: Urns, literal: int, times: float) -> None:
    """Count a use of a literal in the urns, or take one back."""
    form = urns.forms[urns.form_of[literal]]
    urns.columns[form.column] += times
    urns.uses[form.tag] += times
    urns.uses[form.domain] += times


@helper
def draw_literal(status: Status, urns: Urns) -> int:
    """A literal from the urns, or -1 for one of the sets of values that the search leaves out."""
    column = pick(status, urns.columns)
    left = uniform(status)
    for f in range(urns.first_form[column], urns.first_form[column + 1]):
        form = urns.forms[f]
        left -= (form.weight + urns.uses[form.tag]) / urns.uses[form.domain]
        if left < 0:
            return form.first + below(status, form.stop - form.first)
    return -1


@helper
def weigh_literals(urns: Urns, spans: Ints, gains: Floats, beta: float, odds: Floats) -> float:
    """Set ``odds`` in proportion to prior × likelihood. Returns the log of those products' sum."""
    top, total, balls = -math.inf, 0.0, 0.0
    for i in range(len(odds)):
        gain = gains[spans[i, 1]] - gains[spans[i, 0]] + gains[spans[i, 3]] - gains[spans[i, 2]]
        odds[i] = gain = beta * gain
        top = gain if gain > top else top
    for x in urns.columns:
        balls += x
    last, likelihood = math.inf, 0.0
    for form in urns.forms:
        share = urns.columns[form.column] * (form.weight + urns.uses[form.tag])
        share /= urns.uses[form.domain] * (form.stop - form.first)
        for i in range(form.first, form.stop):
            if odds[i] != last:
                last = odds[i]
                likelihood = math.exp(last - top) if last > top - _NEGLIGIBLE else 0.0
            odds[i] = share * likelihood
            total += share * likelihood
    return top + math.log(total / balls)


@helper
def _set_prior(status: Status, grades: Sequence[Grade], prior: float) -> None:
    """A row at rate f is marked, rather than not, with odds f × ratio ÷ prior."""
    status.prior = prior
    for grade in grades:
        odds = grade.rate * status.ratio / prior
        grade.marked, grade.other = -math.log1p(1 / odds), -math.log1p(odds)


@helper
def _weigh_grades(rule: ChainRule, grades: Sequence[Grade], beta: float, odds: Floats) -> float:
    """Set ``odds`` in proportion to prior × likelihood. Returns the log of those products' sum."""
    top, total = -math.inf, 0.0
    for g in range(len(odds)):
        grade = grades[g]
        odds[g] = x = (
            beta * (rule.marked * grade.marked + rule.others * grade.other) + grade.log_share
        )
        top = x if x > top else top
    for g in range(len(odds)):
        odds[g] = x = math.exp(odds[g] - top)
        total += x
    return top + math.log(total)


@helper
def regrade(
    status: Status,
    order: Ints,
    rules: Sequence[ChainRule],
    grades: Sequence[Grade],
    urn: Floats,
    odds: Floats,
    beta: float,
) -> None:
    """Move the share of positives with the grades summed out, then draw every grade afresh."""
    for g in range(len(urn)):
        grades[g].log_share = log_gamma_draw(status, urn[g])
    if status.free_prior:
        old, u = status.prior, 2 * uniform(status) - 1
        step = u * u * u
        gain = (PRIOR_POWER + 1) * step
        for k in range(status.n_rules + 1):
            gain -= _weigh_grades(rules[order[k]], grades, beta, odds)
        _set_prior(status, grades, old * math.exp(step))
        for k in range(status.n_rules + 1):
            gain += _weigh_grades(rules[order[k]], grades, beta, odds)
        if status.prior > 1 or math.log(uniform(status)) > gain:
            _set_prior(status, grades, old)
    for k in range(status.n_rules + 1):
        rule = rules[order[k]]
        _weigh_grades(rule, grades, beta, odds)
        urn[rule.grade] -= 1
        rule.grade = pick(status, odds)
        urn[rule.grade] += 1


# The steps that these three shares leave over reorder the rules.
RULE_STEPS, CONDITION_STEPS, GRADE_STEPS = 0.5, 0.35, 0.08


@helper
def _move(order: Ints, source: int, place: int) -> None:
    step, slot = (1 if place > source else -1), order[source]
    while source != place:
        order[source] = order[source + step]
        source += step
    order[place] = slot


@helper
def _extend(urns: Urns, rule: ChainRule, literal: int) -> None:
    rule.literals[rule.length] = literal
    rule.length += 1
    use_literal(urns, literal, 1.0)


@helper
def _drop(status: Status, order: Ints, urns: Urns, k: int, rule: ChainRule) -> None:
    urns.grades[rule.grade] -= 1
    for j in range(rule.length):
        use_literal(urns, rule.literals[j], -1.0)
    _move(order, k, status.n_rules)
    status.n_rules -= 1


@helper
def _open_new_rule(status: Status, order: Ints, rules: Sequence[ChainRule], urns: Urns) -> int:
    """Insert a rule from the prior, short of one condition. Returns its place, or -1."""
    if status.n_rules + 1 == len(order):
        return -1
    status.n_rules += 1
    k = below(status, status.n_rules)
    _move(order, status.n_rules, k)
    rule = rules[order[k]]
    rule.length = 0
    rule.grade = pick(status, urns.grades) if status.free_grades else len(urns.grades) - 1
    urns.grades[rule.grade] += 1
    for _ in range(pick(status, urns.lengths) - 1):
        literal = draw_literal(status, urns)
        if literal < 0:
            _drop(status, order, urns, k, rule)
            return -1
        _extend(urns, rule, literal)
    return k


@helper
def _open_old_rule(
    status: Status, order: Ints, rules: Sequence[ChainRule], urns: Urns, grow: bool
) -> int:
    """Open one more condition of a rule, or one that it has. Returns the rule's place, or -1."""
    k = below(status, status.n_rules)
    rule = rules[order[k]]
    if not status.n_rules or (grow and rule.length + 1 == len(urns.lengths)):
        return -1
    urns.lengths[rule.length] -= 1
    if not grow:
        j, literals = below(status, rule.length), rule.literals
        use_literal(urns, literals[j], -1.0)
        rule.length -= 1
        literals[j] = literals[rule.length]
    return k


@helper
def _without(status: Status, lengths: Floats, length: int, whole: bool, gain: float) -> float:
    """The log weight of doing without the open condition. ``gain`` is that of the shorter rule."""
    if whole:
        return -math.log(status.one_more)
    return gain + math.log(lengths[length] / lengths[length + 1]) if length else -math.inf


@kernel_with(_nrt=False)
def take_steps(chain: Chain, beta: float, steps: int) -> float:
    """Step at the inverse temperature ``beta``. Returns the log-likelihood, with counts made."""
    status, order, rules, grades, rows, urns, spans, gains, odds, grade_odds = chain
    for _ in range(steps):
        u = uniform(status)
        if u < RULE_STEPS + CONDITION_STEPS:
            whole, grow = u < RULE_STEPS, uniform(status) < 0.5
            if whole and grow:
                k = _open_new_rule(status, order, rules, urns)
            else:
                k = _open_old_rule(status, order, rules, urns, grow)
            if k >= 0:
                rule = rules[order[k]]
                update_cover(rows, order[k], rule)
                every_row = beta * histogram(rows, order, rules, grades, status.n_rules, k, gains)
                log_odds = weigh_literals(urns, spans, gains, beta, odds)
                log_odds -= _without(status, urns.lengths, rule.length, whole, every_row)
                fill = math.log(1 / uniform(status) - 1) < log_odds
                if fill:
                    _extend(urns, rule, pick(status, odds))
                    update_cover(rows, order[k], rule)
                if fill or not whole:
                    urns.lengths[rule.length] += 1
                else:
                    _drop(status, order, urns, k, rule)
        elif status.free_grades:
            before = count(rows, order, rules, grades, status.n_rules)
            if u < RULE_STEPS + CONDITION_STEPS + GRADE_STEPS:
                regrade(status, order, rules, grades, urns.grades, grade_odds, beta)
            else:
                source, place = below(status, status.n_rules), below(status, status.n_rules)
                _move(order, source, place)
                gain = count(rows, order, rules, grades, status.n_rules) - before
                if math.log(uniform(status)) > beta * gain:
                    _move(order, place, source)
        status.empty_steps += status.n_rules == 0
    return count(rows, order, rules, grades, status.n_rules)
