"""Compiled: the move that redraws the share of positives and every rule's grade."""

import math
from collections.abc import Sequence

from fmodel._engine.kernels import helper
from fmodel.core import Floats, Ints
from fmodel.pu._sampler._random import log_gamma_draw, pick, uniform
from fmodel.pu._sampler._state import ChainRule, Grade, Status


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
        gain = (status.prior_power + 1) * step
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
