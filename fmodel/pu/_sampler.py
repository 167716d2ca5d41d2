"""Compiled: a Markov chain over lists of rules, whose stationary law is ``_model``'s posterior.

Most steps take one rule out of the list and leave one of its conditions *open*. They weigh every
literal that could stand there, in a single pass over the rows that the choice affects, and then
either draw one or do without it. Doing without shortens the rule, or in a step on a *whole* rule
drops it. Importing this loads numba.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fmodel._engine.kernels import helper, kernel_with, primitive, subroutine
from fmodel.core import Floats, Ints
from fmodel.pu._model import MOST_CONDITIONS, PRIOR_POWER, CodedList, Density, State
from fmodel.pu._space import Records, Space, Words

RULE_STEPS, CONDITION_STEPS = 0.54, 0.38  # the other steps draw the grades and the prior afresh
NEGLIGIBLE = 30.0  # nats below the best literal, past which odds are taken as 0

RULE = np.dtype([("grade", "i8"), ("length", "i8"), ("literals", "i8", MOST_CONDITIONS)])
"""A list is an array of these. It ends at the first with no conditions."""


class Scratch(NamedTuple):
    """Room for a step's work, since the kernel allocates nothing."""

    lengths: Floats  # the urn of lengths
    grades: Floats  # that of grades
    balls: Floats  # and those of literals
    counts: Ints  # rule -> the marked rows and the others that it decides
    gains: Floats  # bin -> the gain of all the bins before it
    odds: Floats  # literal -> odds
    grade_odds: Floats
    left: Words  # the rows that no rule has yet decided
    decided: Words  # those of them that the next rule decides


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
            _count(rules, space, scratch)
            _fill_urns(rules, space, density, scratch)
            prior = _regrade(rules, scores, prior, density.free_prior, scratch, beta, rng)
        if k >= 0:
            every_row = _histogram(rules, k, space, scores, beta, scratch)
            log_odds = _weigh_literals(space.literals, balls, gains, odds)
            log_odds -= _without(rule["length"], whole, every_row, density.one_more, lengths)
            filled = math.log(1 / rng.random() - 1) < log_odds
            if filled:
                _extend(rule, _pick(odds, rng))
            if filled or not whole:
                _put_in(rules, k)
        empty_steps += rules[0]["length"] == 0
    _count(rules, space, scratch)
    return _size(rules), prior, empty_steps


@helper
def _open_new_rule(
    rules: Records, space: Space, density: Density, urns: Scratch, rng: Generator
) -> int:
    """Draw a rule from the prior, short of one condition. Returns a place for it, or -1."""
    rule, size = rules[-1], _size(rules)
    if size == density.max_rules:
        return -1
    rule["length"] = 0
    _fill_urns(rules, space, density, urns)
    rule["grade"] = _pick(urns.grades, rng) if density.free_grades else len(urns.grades) - 1
    for _ in range(_pick(urns.lengths, rng) - 1):
        literal = _draw_literal(space.literals, urns.balls, rng)
        if literal < 0:
            return -1
        _extend(rule, literal)
        _use(space.literals[literal], urns.balls)
    return _below(size + 1, rng)


@helper
def _open_old_rule(
    rules: Records, space: Space, density: Density, urns: Scratch, grow: bool, rng: Generator
) -> int:
    """Take a rule out, to open one more condition or one that it has. Returns its place, or -1."""
    rule, k = rules[-1], _below(_size(rules), rng)
    if not rules[k]["length"] or (grow and rules[k]["length"] + 1 == len(urns.lengths)):
        return -1
    _take_out(rules, k)
    if not grow:
        j = _below(rule["length"], rng)
        rule["length"] -= 1
        rule["literals"][j] = rule["literals"][rule["length"]]
    _fill_urns(rules, space, density, urns)
    for j in range(rule["length"]):
        _use(space.literals[rule["literals"][j]], urns.balls)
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
    u, size = 2 * rng.random() - 1, _size(rules) + 1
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
        rules[k]["grade"] = _pick(odds, rng)
    return prior


@helper
def _shift_prior(scores: Floats, step: float) -> None:
    """The odds that a row is marked fall by as much as the share of positives rises."""
    for g in range(len(scores)):
        odds = math.exp(scores[g, 0] - scores[g, 1] - step)
        scores[g, 0], scores[g, 1] = -math.log1p(1 / odds), -math.log1p(odds)


@subroutine
def _weigh_grades(rows: Ints, scores: Floats, beta: float, shares: Floats, odds: Floats) -> float:
    """As ``_weigh_literals``, for the grade of a rule with these rows. ``shares`` are logs."""
    top, total = -math.inf, 0.0
    for g in range(len(odds)):
        odds[g] = x = beta * (rows[0] * scores[g, 0] + rows[1] * scores[g, 1]) + shares[g]
        top = x if x > top else top
    for g in range(len(odds)):
        odds[g] = math.exp(odds[g] - top)
        total += odds[g]
    return top + math.log(total)


@helper
def _size(rules: Records) -> int:
    size = 0
    while rules[size]["length"]:
        size += 1
    return size


@helper
def _take_out(rules: Records, k: int) -> None:
    rules[-1] = rules[k]
    for j in range(k, _size(rules)):
        rules[j] = rules[j + 1]


@helper
def _put_in(rules: Records, k: int) -> None:
    for j in range(_size(rules), k - 1, -1):
        rules[j + 1] = rules[j]
    rules[k] = rules[-1]


@helper
def _extend(rule: np.void, literal: int) -> None:
    rule["literals"][rule["length"]] = literal
    rule["length"] += 1


# The likelihood, from sets of rows.


def _emit_popcount(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


@primitive(_emit_popcount, returns="int64")
def _popcount(word: np.uint64) -> int:
    return int(word).bit_count()


@subroutine
def _narrow(rows: Words, rule: np.void, truth: Words) -> None:
    """Keep those of the rows that meet the rule's conditions."""
    for j in range(rule["length"]):
        meeting = truth[rule["literals"][j]]
        for w in range(len(rows)):
            rows[w] &= meeting[w]


@subroutine
def _decide(rule: np.void, truth: Words, left: Words, decided: Words) -> None:
    """Move the rows that meet the rule from ``left`` to ``decided``."""
    _copy(left, decided)
    _narrow(decided, rule, truth)
    for w in range(len(left)):
        left[w] ^= decided[w]


@subroutine
def _count(rules: Records, space: Space, scratch: Scratch) -> None:
    """Count the marked rows and the others that each rule decides."""
    counts, left, decided = scratch.counts, scratch.left, scratch.decided
    for w in range(len(left)):
        left[w] = space.marked[w] | space.others[w]
    for k in range(_size(rules) + 1):
        _decide(rules[k], space.truth, left, decided)
        counts[k, 0] = counts[k, 1] = 0
        for w in range(len(left)):
            counts[k, 0] += _popcount(decided[w] & space.marked[w])
            counts[k, 1] += _popcount(decided[w] & space.others[w])


@subroutine
def _histogram(
    rules: Records, k: int, space: Space, scores: Floats, beta: float, scratch: Scratch
) -> float:
    """Sum, over the rows before each bin, what a row gains if the open rule decides it at place k.

    Returns the gain of all the rows that the rule could decide.
    """
    gains, left, decided = scratch.gains, scratch.left, scratch.decided
    grade, total, running = rules[-1]["grade"], 0.0, 0.0
    for b in range(len(gains)):
        gains[b] = 0.0
    for w in range(len(left)):
        left[w] = space.marked[w] | space.others[w]
    _narrow(left, rules[-1], space.truth)
    for j in range(_size(rules) + 1):
        _decide(rules[j], space.truth, left, decided)
        rival = rules[j]["grade"]
        if j >= k and rival != grade:
            for side in range(2):
                gain = beta * (scores[grade, side] - scores[rival, side])
                among = space.others if side else space.marked
                total += gain * _credit(decided, among, gain, space.bins, gains)
    for b in range(len(gains)):
        gains[b], running = running, running + gains[b]
    return total


@subroutine
def _credit(rows: Words, among: Words, gain: float, bins: NDArray[np.uint32], gains: Floats) -> int:
    """Add the gain to every bin of the rows that are in both sets. Returns their number."""
    count = 0
    for w in range(len(rows)):
        word = rows[w] & among[w]
        while word:
            rest = word - np.uint64(1)
            own = bins[64 * w + _popcount(~word & rest)]
            for c in range(len(own)):
                gains[own[c]] += gain
            word, count = word & rest, count + 1
    return count


@helper
def _weigh_literals(literals: Records, balls: Floats, gains: Floats, odds: Floats) -> float:
    """Set ``odds`` in proportion to prior × likelihood. Returns the log of those products' sum."""
    top, total = -math.inf, 0.0
    for i in range(len(odds)):
        spans = literals[i]["spans"]
        odds[i] = gain = gains[spans[1]] - gains[spans[0]] + gains[spans[3]] - gains[spans[2]]
        top = gain if gain > top else top
    last, likelihood = math.inf, 0.0
    for i in range(len(odds)):
        if odds[i] != last:
            last = odds[i]
            likelihood = math.exp(last - top) if last > top - NEGLIGIBLE else 0.0
        odds[i] = _chance(literals[i], balls) * likelihood if likelihood else 0.0
        total += odds[i]
    return top + math.log(total) if total else -math.inf


# The prior, from Pólya urns.


@subroutine
def _fill_urns(rules: Records, space: Space, density: Density, urns: Scratch) -> None:
    """Each urn has the balls that it starts with, and one more for each use in the list."""
    _copy(density.length_weights, urns.lengths)
    _copy(density.grade_weights, urns.grades)
    _copy(space.balls, urns.balls)
    for k in range(_size(rules) + 1):
        rule = rules[k]
        urns.grades[rule["grade"]] += 1
        urns.lengths[rule["length"]] += rule["length"] > 0
        for j in range(rule["length"]):
            _use(space.literals[rule["literals"][j]], urns.balls)


@helper
def _copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    """``target[:] = source``, which takes numba seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@helper
def _use(literal: np.void, balls: Floats) -> None:
    balls[literal["column"]] += 1
    balls[literal["form"]] += 1
    balls[literal["domain"]] += 1
    balls[-1] += 1


@helper
def _chance(literal: np.void, balls: Floats) -> float:
    """That of drawing its column, then its form, and then itself."""
    chosen: float = balls[literal["column"]] * balls[literal["form"]]
    among: float = balls[-1] * balls[literal["domain"]] * literal["alike"]
    return chosen / among


@helper
def _draw_literal(literals: Records, balls: Floats, rng: Generator) -> int:
    """A literal from the urns, or -1 for one of the sets of values that the search leaves out."""
    left = rng.random()
    for i in range(len(literals)):
        left -= _chance(literals[i], balls)
        if left < 0:
            return i
    return -1


@subroutine
def _pick(odds: Floats, rng: Generator) -> int:
    """An index, drawn in proportion to ``odds``."""
    left = 0.0
    for x in odds:
        left += x
    left *= 1 - rng.random()
    i = -1
    while left > 0 and i < len(odds) - 1:
        i += 1
        left -= odds[i]
    return i


@helper
def _below(n: int, rng: Generator) -> int:
    return int(rng.random() * n)
