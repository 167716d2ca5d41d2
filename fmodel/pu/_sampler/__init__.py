"""Compiled: a Markov chain over lists of rules, whose stationary law is ``_model``'s posterior.

Most steps take one rule out of the list and leave one of its conditions *open*. They weigh every
literal that could stand there, in a single pass over the rows that the choice affects, and then
either draw one or do without it. Doing without shortens the rule, or in a step on a *whole* rule
drops it. Importing this loads numba.
"""

import math

import numpy as np
from numpy.random import Generator

from fmodel._engine.kernels import helper, kernel_with, subroutine
from fmodel.core import Floats, Ints
from fmodel.pu._model import MOST_CONDITIONS, PRIOR_POWER, CodedList, Density, State
from fmodel.pu._sampler._likelihood import count_rows, histogram, weigh_literals
from fmodel.pu._sampler._state import RULE, Scratch, extend, put_in, size_of, take_out
from fmodel.pu._sampler._urns import below, draw_literal, fill_urns, pick, use
from fmodel.pu._space import Records, Space

RULE_STEPS, CONDITION_STEPS = 0.54, 0.38  # the other steps draw the grades and the prior afresh


def advance(
    state: State, space: Space, density: Density, beta: float, steps: int, rng: Generator
) -> State:
    """The state after some steps at the inverse temperature ``beta``."""
    rules = np.zeros(density.max_rules + 2, RULE)  # the last holds a rule that was taken out
    for k, (body, grade) in enumerate([*state.coded.rules, ((), state.coded.otherwise)]):
        rules[k] = grade, len(body), body + (0,) * (MOST_CONDITIONS - len(body))
    scratch = Scratch(
        lengths=density.length_weights.copy(),
        grades=density.grade_weights.copy(),
        balls=space.balls.copy(),
        counts=np.zeros((len(rules), 2), np.int64),
        gains=np.zeros(space.n_bins + 1),
        odds=np.zeros(len(space.literals)),
        grade_odds=np.zeros(len(state.scores)),
        left=np.zeros_like(space.marked),
        decided=np.zeros_like(space.marked),
    )
    scores = state.scores.copy()
    size, prior, empty_steps = _take_steps(
        rules, scores, state.prior, space, density, scratch, beta, steps, rng
    )
    found = [(tuple(body[:n].tolist()), grade) for grade, n, body in rules[: size + 1].tolist()]
    coded = CodedList(tuple(found[:-1]), found[-1][1])
    return State(coded, scores, prior, scratch.counts[: size + 1], empty_steps / steps)


@kernel_with(_nrt=False)
def _take_steps(
    rules: Records,
    scores: Floats,
    prior: float,
    space: Space,
    density: Density,
    scratch: Scratch,
    beta: float,
    steps: int,
    rng: Generator,
) -> tuple[int, float, int]:
    """Returns the number of rules before the last, the prior, and the steps that left no rule."""
    lengths, balls, gains, odds = scratch.lengths, scratch.balls, scratch.gains, scratch.odds
    empty_steps, rule = 0, rules[-1]
    for _step in range(steps):
        u, grow = rng.random(), rng.random() < 0.5
        whole, k = u < RULE_STEPS, -1
        if whole and grow:
            k = _open_new_rule(rules, space, density, scratch, rng)
        elif u < RULE_STEPS + CONDITION_STEPS:
            k = _open_old_rule(rules, space, density, scratch, grow, rng)
        elif density.free_grades:
            count_rows(rules, space, scratch)
            fill_urns(rules, space, density, scratch)
            prior = _regrade(rules, scores, prior, density.free_prior, scratch, beta, rng)
        if k >= 0:
            every_row = histogram(rules, k, space, scores, beta, scratch)
            log_odds = weigh_literals(space.literals, balls, gains, odds)
            log_odds -= _without(rule["length"], whole, every_row, density.one_more, lengths)
            filled = math.log(1 / rng.random() - 1) < log_odds
            if filled:
                extend(rule, pick(odds, rng))
            if filled or not whole:
                put_in(rules, k)
        empty_steps += rules[0]["length"] == 0
    count_rows(rules, space, scratch)
    return size_of(rules), prior, empty_steps


@helper
def _open_new_rule(
    rules: Records, space: Space, density: Density, urns: Scratch, rng: Generator
) -> int:
    """Draw a rule from the prior, short of one condition. Returns a place for it, or -1."""
    rule, size = rules[-1], size_of(rules)
    if size == density.max_rules:
        return -1
    rule["length"] = 0
    fill_urns(rules, space, density, urns)
    rule["grade"] = pick(urns.grades, rng) if density.free_grades else len(urns.grades) - 1
    for _ in range(pick(urns.lengths, rng) - 1):
        literal = draw_literal(space.literals, urns.balls, rng)
        if literal < 0:
            return -1
        extend(rule, literal)
        use(space.literals[literal], urns.balls)
    return below(size + 1, rng)


@helper
def _open_old_rule(
    rules: Records, space: Space, density: Density, urns: Scratch, grow: bool, rng: Generator
) -> int:
    """Take a rule out, to open one more condition or one that it has. Returns its place, or -1."""
    rule, k = rules[-1], below(size_of(rules), rng)
    if not rules[k]["length"] or (grow and rules[k]["length"] + 1 == len(urns.lengths)):
        return -1
    take_out(rules, k)
    if not grow:
        j = below(rule["length"], rng)
        rule["length"] -= 1
        rule["literals"][j] = rule["literals"][rule["length"]]
    fill_urns(rules, space, density, urns)
    for j in range(rule["length"]):
        use(space.literals[rule["literals"][j]], urns.balls)
    return k


@helper
def _without(length: int, whole: bool, gain: float, one_more: float, lengths: Floats) -> float:
    """The log weight of doing without the open condition. ``gain`` is that of the shorter rule."""
    if whole:
        return -math.log(one_more)
    return gain + math.log(lengths[length] / lengths[length + 1]) if length else -math.inf


@helper
def _regrade(
    rules: Records,
    scores: Floats,
    prior: float,
    free: bool,
    scratch: Scratch,
    beta: float,
    rng: Generator,
) -> float:
    """Move a ``free`` prior with the grades summed out, draw the grades, and return the prior."""
    log_shares, counts, odds = scratch.grades, scratch.counts, scratch.grade_odds
    for g in range(len(odds)):  # given the grades' shares, the rules are independent
        log_shares[g] = math.log(rng.standard_gamma(scratch.grades[g]) + 1e-300)
    u, size = 2 * rng.random() - 1, size_of(rules) + 1
    step = u * u * u
    if free and prior * math.exp(step) <= 1:
        gain = (PRIOR_POWER + 1) * step
        for k in range(size):
            gain -= _weigh_grades(counts[k], scores, beta, log_shares, odds)
        _shift_prior(scores, step)
        for k in range(size):
            gain += _weigh_grades(counts[k], scores, beta, log_shares, odds)
        if math.log(1 - rng.random()) < gain:
            prior *= math.exp(step)
        else:
            _shift_prior(scores, -step)
    for k in range(size):
        _weigh_grades(counts[k], scores, beta, log_shares, odds)
        rules[k]["grade"] = pick(odds, rng)
    return prior


@helper
def _shift_prior(scores: Floats, step: float) -> None:
    """The odds that a row is marked fall by as much as the share of positives rises."""
    for g in range(len(scores)):
        odds = math.exp(scores[g, 0] - scores[g, 1] - step)
        scores[g, 0], scores[g, 1] = -math.log1p(1 / odds), -math.log1p(odds)


@subroutine
def _weigh_grades(rows: Ints, scores: Floats, beta: float, shares: Floats, odds: Floats) -> float:
    """As ``weigh_literals``, for the grade of a rule with these rows. ``shares`` are logs."""
    top, total = -math.inf, 0.0
    for g in range(len(odds)):
        odds[g] = x = beta * (rows[0] * scores[g, 0] + rows[1] * scores[g, 1]) + shares[g]
        top = x if x > top else top
    for g in range(len(odds)):
        odds[g] = math.exp(odds[g] - top)
        total += odds[g]
    return top + math.log(total)
