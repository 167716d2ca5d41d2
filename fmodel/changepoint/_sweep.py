"""The compiled sweep of the dynamic programme, for any model with an image. It loads numba.

It is ``_pelt.pelt`` with two more ways to avoid work. Candidates that can never win are dropped
by the dual test (``_dual``). And those that are merely far behind go to *sleep*, in groups. A group
that fell asleep at ``u`` leaves one *sentry* awake: a mock candidate at ``u``, reached at the least
``q(s) + C(s, u)`` of the group. Since ``C(s, t) >= C(s, u) + C(u, t)``, no member can be ahead of
its sentry, so the group need only be looked at when the sentry is in the lead. Groups merge as the
digits of a counter carry, so there are few sentries even when little can be dropped.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fmodel.changepoint._columns import blend, borrowing, copy_column, copy_columns, cost_each
from fmodel.changepoint._dual import prune_dually, prune_plainly
from fmodel.changepoint._pool import (
    BEFORE,
    CUT,
    EXPIRY,
    FAULT,
    FIRST,
    GROUPS,
    STEP,
    STOP,
    Pool,
    Rules,
)
from fmodel.core._image import Layout
from fmodel.core._jit import inline
from fmodel.core._states import COST, MESSAGE, add_item, costs_between, span, unsigned
from fmodel.core._types import Floats


@inline
def _start(awake: Floats, j: int, cut: int, before: float) -> None:
    for field in range(len(awake) - 3):
        awake[field, j] = 0.0
    awake[BEFORE, j], awake[CUT, j], awake[EXPIRY, j] = before, cut, math.inf


@inline
def _leader(
    entries: Floats, costs: Floats, start: int, stop: int, latest: int, least: float
) -> tuple[float, int]:
    """The least total below ``least`` among the entries up to cut ``latest``, and its column or -1.

    A total that is no number comes back as ``-inf``, so that nothing hides it.
    """
    leader = -1
    for j in span(start, stop):
        total = entries[BEFORE, j] + costs[j]
        if not total >= least and entries[CUT, j] <= latest and least > -math.inf:
            least, leader = total if total < least else -math.inf, int(np.int64(j))
    return least, leader


@borrowing
def _catch_up(layout: Layout, pool: Pool, group: int) -> None:
    """Put the group's states, with the items that it slept through, in ``pool.scratch``."""
    start, stop = pool.bounds[group], pool.bounds[group + 1]
    for field in range(layout.width):
        missed = pool.awake[field, FIRST - 1 - group]
        for j in span(start, stop):
            pool.scratch[field, j] = missed
    for j in span(start, stop):
        pool.weights[j] = 1.0
    blend(layout, pool.stack, start, stop, pool.weights, pool.scratch)


@borrowing
def _consult(
    layout: Layout, pool: Pool, rules: Rules, group: int, t: int, least: float, cut: int
) -> tuple[float, int]:
    """``_leader`` of a group, which stays asleep."""
    start, stop = pool.bounds[group], pool.bounds[group + 1]
    _catch_up(layout, pool, group)
    cost_each(layout, pool.scratch, start, stop, rules.what, pool.probes, pool.spare)
    least, j = _leader(pool.stack, pool.probes, start, stop, t - rules.min_size, least)
    return least, cut if j < 0 else int(pool.stack[CUT, j])


@inline
def _groups_to_keep(pool: Pool, rules: Rules, least: float, fresh: float) -> int:
    """How many groups sleep on: those below any that is in the lead, hopeless, or outgrown."""
    groups, bounds = pool.counters[GROUPS], pool.bounds
    top = bounds[groups] + pool.counters[STOP] - FIRST
    for group in range(groups):
        total = pool.awake[BEFORE, FIRST - 1 - group] + pool.totals[FIRST - 1 - group]
        outgrown = top - bounds[group + 1] >= rules.fan_in * (bounds[group + 1] - bounds[group])
        if outgrown or not least < total < fresh:
            return group
    return int(groups) if groups < FIRST else 0


@inline
def _settle(pool: Pool, group: int, stop: int, t: int, behind: float) -> None:
    """Sort out the top of the stack. The expired go, those ``behind`` sleep, and the rest wake."""
    stack, totals, picks, start = pool.stack, pool.totals, pool.picks, pool.bounds[group]
    woken, top, lowest = FIRST, start, math.inf
    for j in span(start, stop):
        alive, asleep = stack[EXPIRY, j] > t, totals[j] > behind
        picks[unsigned(top)] = j
        top += alive & asleep
        lowest = min(lowest, totals[j] if alive & asleep else math.inf)
        if alive & ~asleep:
            copy_column(stack, j, pool.awake, woken)
            woken += 1
    for field in range(len(stack)):
        for j in span(start, top):
            stack[field, j] = stack[field, unsigned(picks[j])]
    _start(pool.awake, FIRST - 1 - group, t, lowest)
    pool.bounds[group + 1] = top
    pool.counters[STOP], pool.counters[GROUPS] = woken, group + (top > start)


@borrowing
def _tidy(layout: Layout, pool: Pool, rules: Rules, t: int, least: float, fresh: float) -> int:
    """Wake some groups, prune, and put to sleep. Returns the number of candidates handled."""
    stack, bounds, groups, awake = (
        pool.stack,
        pool.bounds,
        pool.counters[GROUPS],
        pool.counters[STOP],
    )
    kept = _groups_to_keep(pool, rules, least, fresh)
    for group in range(kept, groups):
        _catch_up(layout, pool, group)
    start, stop = bounds[kept], bounds[groups] + awake - FIRST
    copy_columns(pool.scratch, start, bounds[groups], layout.width, stack, start)
    copy_columns(pool.awake, FIRST, awake, len(stack), stack, bounds[groups])
    cost_each(layout, stack, start, stop, COST, pool.totals, pool.spare)
    for j in span(start, stop):
        pool.totals[j] += stack[BEFORE, j]
    if fresh < math.inf:
        prune_plainly(pool, rules, start, stop, t, fresh)
        if stop - start > 2 * rules.period:  # the youngest are cheaper to keep than to test
            prune_dually(layout, pool, rules, start, stop, t, fresh)
    _settle(pool, kept, stop, t, least + rules.margin)
    return int(stop - start)


@inline
def _lead(pool: Pool, stop: int, latest: int, leader: int) -> tuple[float, int]:
    """``_leader`` of the awake. Trying the last one first makes the loop's branch predictable."""
    least = math.inf
    if leader >= 0:
        least = pool.awake[BEFORE, unsigned(leader)] + pool.totals[unsigned(leader)]
        least = -math.inf if math.isnan(least) else least
    least, j = _leader(pool.awake, pool.totals, FIRST, stop, latest, least)
    return least, leader if j < 0 else j


@borrowing
def advance(
    layout: Layout,
    pool: Pool,
    rules: Rules,
    before: Floats,
    best: Floats,
    last: NDArray[np.int32],
    budget: int,
) -> bool:
    """Go on with the sweep until about ``budget`` states are costed. False if the pool is full."""
    awake, costs, counters = pool.awake, pool.totals, pool.counters
    t = counters[STEP]
    while t < len(layout.items) and budget > 0:
        if counters[STOP] + pool.bounds[counters[GROUPS]] + rules.period > len(costs):
            return False
        sentries, stop, least = FIRST - counters[GROUPS], counters[STOP], math.inf
        leader = -1
        for i in range(t, min(t + rules.period, len(layout.items))):
            t = i + 1
            if before[i] < math.inf:
                _start(awake, stop, i, before[i])
                stop += 1
            add_item(layout, i, awake, sentries, stop)
            costs_between(layout, awake, sentries, stop, rules.what, costs, pool.spare)
            if rules.what == MESSAGE:  # a sentry stands for theta that was stated long ago
                cost_each(layout, awake, sentries, FIRST, COST, costs, pool.spare)
            least, leader = _lead(pool, stop, t - rules.min_size, leader)
            cut = int(awake[CUT, leader])
            for j in range(sentries, FIRST):
                if not awake[BEFORE, unsigned(j)] + costs[unsigned(j)] >= least:
                    group = FIRST - 1 - j
                    least, cut = _consult(layout, pool, rules, group, t, least, cut)
                    budget -= pool.bounds[group + 1] - pool.bounds[group]
            if least == -math.inf:
                counters[STEP], counters[FAULT] = t, cut
                return True
            best[t], last[t] = least + rules.penalty, cut
            budget -= stop - sentries + 1
        counters[STEP], counters[STOP] = t, stop
        budget -= _tidy(layout, pool, rules, t, least, before[t] + rules.slack)
    return True
