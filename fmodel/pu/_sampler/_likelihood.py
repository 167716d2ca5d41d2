"""Compiled: the likelihood of a list, and of each literal in it, from sets of rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmodel._engine.kernels import helper, primitive, subroutine
from fmodel.core import Floats
from fmodel.pu._sampler._state import Scratch, copy_into, size_of
from fmodel.pu._sampler._urns import chance
from fmodel.pu._space import Records, Space, Words

NEGLIGIBLE = 30.0  # nats below the best literal, past which odds are taken as 0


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
    copy_into(left, decided)
    _narrow(decided, rule, truth)
    for w in range(len(left)):
        left[w] ^= decided[w]


@subroutine
def count_rows(rules: Records, space: Space, scratch: Scratch) -> None:
    """Count the marked rows and the others that each rule decides."""
    counts, left, decided = scratch.counts, scratch.left, scratch.decided
    for w in range(len(left)):
        left[w] = space.marked[w] | space.others[w]
    for k in range(size_of(rules) + 1):
        _decide(rules[k], space.truth, left, decided)
        counts[k, 0] = counts[k, 1] = 0
        for w in range(len(left)):
            counts[k, 0] += _popcount(decided[w] & space.marked[w])
            counts[k, 1] += _popcount(decided[w] & space.others[w])


@subroutine
def histogram(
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
    for j in range(size_of(rules) + 1):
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
def weigh_literals(literals: Records, balls: Floats, gains: Floats, odds: Floats) -> float:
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
        odds[i] = chance(literals[i], balls) * likelihood if likelihood else 0.0
        total += odds[i]
    return top + math.log(total) if total else -math.inf
