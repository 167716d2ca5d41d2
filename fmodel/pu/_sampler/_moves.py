"""Compiled: a Markov chain over lists of rules, whose stationary law is ``_model``'s posterior.

Most steps leave one condition of one rule *open*, weigh every literal that could stand there in a
single pass over the rows that the choice affects, and then either draw one or do without it. Doing
without shortens the rule, or in a step on a *whole* rule drops it.
"""

import math
from collections.abc import Sequence

from fmodel._engine.kernels import helper, kernel_with
from fmodel.core import Floats, Ints
from fmodel.pu._model import PRIOR_POWER
from fmodel.pu._sampler._state import (
    Chain,
    ChainRule,
    Grade,
    Status,
    Urns,
    below,
    log_gamma_draw,
    pick,
    uniform,
)
from fmodel.pu._sampler._terms import (
    count,
    draw_literal,
    histogram,
    update_cover,
    use_literal,
    weigh_literals,
)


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
