"""Compiled: the likelihood, from sets of rows held 64 to a word, and the prior on literals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fmodel._engine.kernels import helper, primitive
from fmodel.core import Floats, Ints
from fmodel.pu._sampler._state import ChainRule, Grade, Rows, Status, Urns, below, pick, uniform

_ONE = np.uint64(1)


def _emit_popcount(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


@primitive(_emit_popcount, returns="int64")
def _popcount(word: np.uint64) -> int:
    return int(word).bit_count()


@helper
def update_cover(rows: Rows, slot: int, rule: ChainRule) -> None:
    cover = rows.covers[slot]
    for w in range(len(cover)):
        cover[w] = ~np.uint64(0)
    for j in range(rule.length):
        truth = rows.truth[rule.literals[j]]
        for w in range(len(cover)):
            cover[w] &= truth[w]


@helper
def count(
    rows: Rows, order: Ints, rules: Sequence[ChainRule], grades: Sequence[Grade], n_rules: int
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
    rows: Rows,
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
