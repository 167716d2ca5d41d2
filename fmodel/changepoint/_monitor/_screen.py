"""The screen for ordinary batches: NumPy weighs every candidate at many items at once.

Floating point serves only to pass over the cuts that are far from an alarm. The exact statistic
decides on the others, and is what a monitor keeps. So every screen leads to the same alarms.

A cut is a candidate for a run of consecutive items, its *life*. The states after it are a scan of
those items, and cuts whose lives are about as long are scanned together.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fmodel._engine import (
    COST,
    MOMENTS,
    ROUNDING,
    block_costs,
    item_states,
    merged,
    rows_of,
    scanned,
    side_by_side,
)
from fmodel.changepoint._monitor._plain import DEPTH, REACH, Regime, sides
from fmodel.changepoint._monitor._rule import Rule, surprise
from fmodel.changepoint._monitor._watched import Feed, Form
from fmodel.core import Bools, Floats, Ints

TRUST = 0.999
"""A gain in floating point is taken to be at least this share of the exact one."""
_FEWEST, _MOST = 256, 4096
"""Items at a time. What follows an alarm is screened in vain, so a young regime takes few."""
_MOST_FIELDS = 2**16  # in the states of those items


class Limits(NamedTuple):
    """The rule in plain numbers. An array has one for each block, or inf if none applies."""

    has_hull: bool
    bartlett: float
    saturated: float
    min_sizes: Floats
    spikes: Floats


class Stop(NamedTuple):
    """A size of the regime: where some cuts may pass, or else where the screen ended."""

    size: int
    cuts: Sequence[Sequence[int]]
    """Those that may pass, or else those that are left in each chain."""
    is_end: bool = False


def floating(rule: Rule, feed: Feed) -> tuple[Form, Limits] | None:
    """All the parts side by side, unless a screen cannot serve them."""
    if not (found := rule.forms(feed)):
        return None
    parts, forms, shares = zip(*found, strict=True)
    limits = []
    for j, (part, form, _) in enumerate(found):
        if (alone := part in rule.columns) and form.bases and len(np.unique(form.bases())) > 1:
            return None  # the costs leave out terms that would add to an item's surprise
        own = rule.min_size if j < len(rule.parts) else math.inf, rule.spike if alone else math.inf
        limits += [own] * len(form.blocks)
    if rule.has_hull and forms[0].blocks[0].items.shape[1] > 1:
        return None
    size, small = len(feed.items), map(float, rule.small_sample)
    whole = side_by_side(forms, shares, size, tuple, tuple, lambda s: [p.pick(s) for p in parts])
    return whole, Limits._make([rule.has_hull, *small, *np.array(limits, np.float64).T.copy()])


def table_of(rule: Rule, form: Form, regime: Regime) -> Floats:
    """A column for each candidate: its cut, each block's cost before it, and the state after it.

    The falling side of the hull comes first, reversed; then the cut at 0, and the other chain.
    """
    if not regime.size:
        return np.zeros((1 + len(form.blocks) + form.width, 1))
    rising, *falling = (list(sides(rule, chain)) for chain in regime.chains)
    whole = regime.chains[0][0], rule.empty, regime.s
    pieces, *both = zip(*(falling[0][::-1] if falling else ()), whole, *rising, strict=True)
    before, after = (np.array(list(map(form.state, own))).T for own in both)
    # A cut of the hull that follows items with no finite cost, such as waits of 0, stays for good.
    # But it gains most at the first item after it, which has been weighed.
    spent = rule.has_hull & ~np.isfinite([piece.cost_before for piece in pieces])
    costs = np.where(spent, math.inf, _costs(form, before))
    return np.vstack([[piece.cut for piece in pieces], costs, after])


@np.errstate(all="ignore")
def _costs(form: Form, states: Floats) -> Floats:
    """The cost of each column, with a row for each block."""
    pairs = ((block, states[own]) for block, own in zip(form.blocks, form.fields, strict=True))
    return np.array([np.where(s[0] > 0, block_costs(block, s, COST), 0.0) for block, s in pairs])


def screen(
    form: Form, limits: Limits, table: Floats, size: int, items: range, threshold: float
) -> Iterator[Stop]:
    """Screen the first few of these items, which follow a regime that has this table and size."""
    count = min(max(size, _FEWEST), _MOST, len(items), max(_MOST_FIELDS // form.width, 16))
    some = rows_of(form, slice(items.start, items.start + count))
    sizes, cuts, scores, spikes, left = weighed(some, limits, table, size)
    suspected = np.flatnonzero(spikes | ~(scores <= TRUST * threshold))
    sizes, cuts = sizes[suspected], cuts[suspected]
    yield from (Stop(own, [cuts[sizes == own].tolist()]) for own in np.unique(sizes).tolist())
    yield Stop(size + count, left, True)


@np.errstate(all="ignore")
def weighed(
    form: Form, limits: Limits, table: Floats, size: int
) -> tuple[Ints, Ints, Floats, Bools, list[list[int]]]:
    """For each candidate at each item: the size, the cut, the score and whether it may be a spike.

    Last come the cuts that are left in each chain. A *point* is an old cut, or the cut before a new
    item, or the end.
    """
    old, first, middle = table[-form.width :], table.shape[1], int(table[0].argmin())
    items, end, counts = item_states(form), size + len(form), [own.start for own in form.fields]
    cuts = np.append(table[0].astype(np.int64), np.arange(size, end + 1))
    heads = scanned(form, np.hstack([old[:, [middle]], items]))
    costs = np.hstack([table[1 : -form.width], _costs(form, heads)])
    if not limits.has_hull:
        lasts = [np.append(np.minimum(cuts + REACH * (cuts & -cuts), end)[:-1], 0)]
    else:
        states = np.hstack([old, heads])
        is_mean = form.blocks[0].shape == MOMENTS
        sums = states[0] * (states[1] - heads[1, 1]) if is_mean else states[-1]
        sums[:first] = sums[middle] - sums[:first]
        chains = (range(middle, first), sums), (range(middle, -1, -1), -sums)
        lasts = [_hull(cuts, totals, chain, first) for chain, totals in chains]
    lives = np.maximum.reduce(lasts) - np.maximum(cuts, size)
    points, ends, after = map(np.hstack, zip(*_lived(form, items, old, lives), strict=True))
    whole, before = costs.take(first + ends, axis=1), costs.take(points, axis=1)
    n, later = heads[counts].take(ends, axis=1), after[counts]
    gains = np.maximum(whole - before - _costs(form, after), 0) + ROUNDING * np.abs(whole)
    shorter = np.minimum(n - later, later)
    gains /= 1 + limits.bartlett / (shorter - limits.saturated)
    scores = gains.sum(axis=0, where=shorter >= limits.min_sizes[:, None])
    spikes, last = np.zeros(len(ends), np.bool_), np.flatnonzero(points + 1 == first + ends)
    for b in np.flatnonzero(limits.spikes < math.inf).tolist():
        nats = surprise(n[b, last] - 1, before[b, last], whole[b, last])
        spikes[last] |= ~(nats < TRUST * limits.spikes[b]) & (later[b, last] * n[b, last] > 2)
    return size + ends, cuts[points], scores, spikes, [cuts[own == end].tolist() for own in lasts]


def _lived(
    form: Form, items: Floats, old: Floats, lives: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Points, numbers of new items so far, and the states from the one to the other."""
    first, size = old.shape[1], items.shape[1]
    points, last = np.nonzero(np.arange(size) < lives[:first, None])
    yield points, last + 1, merged(form, old.take(points, 1), scanned(form, items).take(last, 1))
    ranks = np.frexp(np.maximum(lives[first:], 1) - 1)[1]
    for rank in np.unique(ranks).tolist():
        births = np.flatnonzero(ranks == rank)
        own = lives[first + births, None]
        ages = np.arange(max(own.max(), 1))
        states = scanned(form, items.take(places := births[:, None] + ages, 1, mode="clip"))
        alive = np.flatnonzero(ages < own)
        after = states.reshape(form.width, -1).take(alive, 1)
        yield first + births[alive // len(ages)], places.take(alive) + 1, after


def _hull(cuts: Ints, totals: Floats, old: range, first: int) -> Ints:
    """For each point, the last size of the regime at which it is on one side of the hull, or 0.

    ``old`` are the points of the chain so far, and those from ``first`` on are new.
    """
    x, y, lasts, chain = cuts.tolist(), totals.tolist(), [0] * len(cuts), list(old)
    for end in range(first + 1, len(x)):
        if x[end] > 1:
            chain.append(end - 1)
        while len(chain) > 1:
            a, b = chain[-2], chain[-1]
            last, previous = x[end] - x[b], x[b] - x[a]
            crowded = len(chain) > DEPTH and last >= previous
            if not (crowded or (y[b] - y[a]) * last >= (y[end] - y[b]) * previous):
                break
            lasts[chain.pop()] = x[end] - 1
    found = np.array(lasts)
    found[chain[1:]] = x[-1]
    return found
