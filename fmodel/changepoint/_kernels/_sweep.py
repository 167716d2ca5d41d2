"""The compiled sweep of the dynamic programme, for any model with a float form. It loads numba.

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

from fmodel._engine import COST, MOMENTS, SHAPE, TALLY, PackedForm
from fmodel._engine.kernels import add_item, add_number, block_costs_between, inline, span, unsigned
from fmodel.changepoint._kernels._columns import (
    blend,
    borrowing,
    copy_column,
    copy_columns,
    cost_each,
)
from fmodel.changepoint._kernels._dual import above, prune_dually, prune_plainly
from fmodel.changepoint._kernels._pool import (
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
from fmodel.core import Floats

_FAN_IN = 4
"""A group wakes, to be pruned and merged, once those above it are this many times as big."""


@inline
def _start(awake: Floats, j: int, cut: int, before: float) -> None:
    for field in range(len(awake) - 3):
        awake[field, j] = 0.0
    awake[BEFORE, j], awake[CUT, j], awake[EXPIRY, j] = before, cut, math.inf


@inline
def _leader(
    entries: Floats, costs: Floats, start: int, stop: int, latest: int, least: float, cut: int
) -> tuple[float, int]:
    """The total and the column of the entry, up to cut ``latest``, that beats ``least`` at ``cut``.

    The column is -1 if none does. A total that is no number comes back as ``-inf``, so that
    nothing hides it.
    """
    leader = -1
    for j in span(start, stop):
        total = entries[BEFORE, j] + costs[j]
        if total > above(least) or entries[CUT, j] > latest or least == -math.inf:
            continue
        if not above(total) >= least or entries[CUT, j] < cut:
            least = total if total > -math.inf else -math.inf
            leader, cut = int(np.int64(j)), int(entries[CUT, j])
    return least, leader


@borrowing
def _catch_up(packed: PackedForm, pool: Pool, group: int) -> None:
    """Put the group's states, with the items that it slept through, in ``pool.scratch``."""
    start, stop = pool.bounds[group], pool.bounds[group + 1]
    for field in range(packed.width):
        missed = pool.awake[field, FIRST - 1 - group]
        for j in span(start, stop):
            pool.scratch[field, j] = missed
    for j in span(start, stop):
        pool.weights[j] = 1.0
    blend(packed, pool.stack, start, stop, pool.weights, pool.scratch)


@inline
def _consult(
    packed: PackedForm, pool: Pool, rules: Rules, group: int, t: int, least: float, cut: int
) -> tuple[float, int]:
    """``_leader`` of a group, which stays asleep."""
    start, stop = pool.bounds[group], pool.bounds[group + 1]
    _catch_up(packed, pool, group)
    cost_each(packed, pool.scratch, start, stop, rules.what, pool.probes, pool.spare)
    least, j = _leader(pool.stack, pool.probes, start, stop, t - rules.min_size, least, cut)
    return least, cut if j < 0 else int(pool.stack[CUT, j])


@inline
def _groups_to_keep(pool: Pool, least: float, fresh: float) -> int:
    """How many groups sleep on: those below any that is in the lead, hopeless, or outgrown."""
    groups, bounds = pool.counters[GROUPS], pool.bounds
    top = bounds[groups] + pool.counters[STOP] - FIRST
    for group in range(groups):
        total = pool.awake[BEFORE, FIRST - 1 - group] + pool.totals[FIRST - 1 - group]
        outgrown = top - bounds[group + 1] >= _FAN_IN * (bounds[group + 1] - bounds[group])
        if outgrown or not least < total < fresh:
            return group
    return int(groups) if groups < FIRST else 0


@borrowing
def _sift(pool: Pool, start: int, stop: int, t: int, behind: float) -> int:
    """Keep, on the stack, those that are ``behind`` and have not expired. Returns the new top.

    Everyone is behind NaN.
    """
    stack, totals, picks, top = pool.stack, pool.totals, pool.picks, start
    for j in span(start, stop):
        picks[unsigned(top)] = j
        top += (stack[EXPIRY, j] > t) & ~(totals[j] <= behind)
    for field in range(len(stack)):
        for j in span(start, top):
            stack[field, j] = stack[field, unsigned(picks[j])]
    for j in span(start, top):
        totals[j] = totals[unsigned(picks[j])]
    return top


@inline
def _settle(pool: Pool, group: int, stop: int, t: int, behind: float) -> None:
    """Sort out the top of the stack. The expired go, those ``behind`` sleep, and the rest wake."""
    totals, start, woken, lowest = pool.totals, pool.bounds[group], FIRST, math.inf
    for j in span(start, stop):
        if totals[j] <= behind and pool.stack[EXPIRY, j] > t:
            copy_column(pool.stack, j, pool.awake, woken)
            woken += 1
    top = _sift(pool, start, stop, t, behind)
    for j in span(start, top):
        lowest = min(lowest, totals[j])
    _start(pool.awake, FIRST - 1 - group, t, lowest)
    pool.bounds[group + 1] = top
    pool.counters[STOP], pool.counters[GROUPS] = woken, group + (top > start)


@inline
def _thin(
    packed: PackedForm, pool: Pool, rules: Rules, start: int, stop: int, t: int, fresh: float
) -> int:
    """The dual test against the leader, and then against new neighbours for as long as it pays."""
    champion = start
    for j in range(start, stop):
        champion = j if -math.inf < pool.totals[j] < pool.totals[champion] else champion
    while True:
        prune_dually(packed, pool, rules, start, stop, t, fresh, champion)
        had, stop = stop - start, _sift(pool, start, stop, t, math.nan)
        if stop - start <= rules.period or (champion < 0 and stop - start > 0.8 * had):
            return stop
        champion = -1


@borrowing
def _tidy(packed: PackedForm, pool: Pool, rules: Rules, t: int, least: float, fresh: float) -> int:
    """Wake some groups, prune, and put to sleep. Returns the number of candidates handled."""
    stack, bounds, groups = pool.stack, pool.bounds, pool.counters[GROUPS]
    kept, awake = _groups_to_keep(pool, least, fresh), pool.counters[STOP] - FIRST
    for group in range(kept, groups):
        _catch_up(packed, pool, group)
    start, stop = bounds[kept], bounds[groups] + awake
    copy_columns(pool.scratch, start, bounds[groups], packed.width, stack, start)
    copy_columns(pool.awake, FIRST, FIRST + awake, len(stack), stack, bounds[groups])
    cost_each(packed, stack, start, stop, COST, pool.totals, pool.spare)
    for j in span(start, stop):
        total = pool.totals[j] + stack[BEFORE, j]
        pool.totals[j] = -math.inf if math.isnan(total) else total  # which keeps it awake
    handled = stop - start
    if fresh < math.inf:
        prune_plainly(pool, rules, start, stop, t, fresh)
        if awake > 3 * rules.period or handled > 32 * rules.period:  # else keeping is cheaper
            stop = _thin(
                packed, pool, rules, start, _sift(pool, start, stop, t, math.nan), t, fresh
            )
    _settle(pool, kept, stop, t, above(least) + rules.margin)
    return int(handled)


@borrowing
def _step(packed: PackedForm, pool: Pool, what: int, i: int, start: int, stop: int) -> None:
    """Add item ``i`` to the awake states, and put their costs in ``pool.totals``."""
    add_item(packed, i, pool.awake, start, stop)
    cost_each(packed, pool.awake, start, stop, what, pool.totals, pool.spare)
    if what != COST:  # a sentry stands for thetas that were stated long ago
        cost_each(packed, pool.awake, start, FIRST, COST, pool.totals, pool.spare)


@inline
def _narrow_step(
    packed: PackedForm, pool: Pool, moments: bool, i: int, start: int, stop: int
) -> None:
    """``_step`` for one block of one column, where its loops over the blocks would take longest."""
    awake, x = pool.awake, packed.items[unsigned(i), 0]
    if moments:
        add_number(x, awake, 0, start, stop)
    else:
        for j in span(start, stop):
            awake[0, j] += 1
            awake[1, j] += x
    block_costs_between(packed, 0, awake, start, stop, COST, pool.totals)


@inline
def _rivalled(pool: Pool, start: int, stop: int, least: float) -> bool:
    """Whether some entry's total, but the leader's, is as low as ``least`` or is no number."""
    rivals, reach = int(math.isnan(least)), above(least)
    for j in span(start, stop):
        rivals += not pool.awake[BEFORE, j] + pool.totals[j] > reach
    return rivals > 1


@borrowing
def _elect(
    packed: PackedForm, pool: Pool, rules: Rules, t: int, stop: int
) -> tuple[float, int, int, int]:
    """The least total, its cut, the column of the awake leader, and the sleepers consulted."""
    awake, costs, consulted = pool.awake, pool.totals, 0
    least, leader = _leader(awake, costs, FIRST, stop, t - rules.min_size, math.inf, -1)
    cut = int(awake[CUT, leader])
    for group in range(pool.counters[GROUPS]):
        if not awake[BEFORE, FIRST - 1 - group] + costs[FIRST - 1 - group] > above(least):
            least, cut = _consult(packed, pool, rules, group, t, least, cut)
            consulted += pool.bounds[group + 1] - pool.bounds[group]
    return least, cut, leader, consulted


@inline
def _clear(awake: Floats, start: int, stop: int) -> None:
    for field in range(len(awake)):
        value = math.inf if field == len(awake) + EXPIRY else 0.0
        for j in span(start, stop):
            awake[field, j] = value


@borrowing
def advance(
    packed: PackedForm,
    pool: Pool,
    rules: Rules,
    before: Floats,
    best: Floats,
    last: NDArray[np.int32],
    budget: int,
) -> bool:
    """Go on with the sweep until about ``budget`` states are costed. False if the pool is full."""
    awake, costs, counters = pool.awake, pool.totals, pool.counters
    t, shape = counters[STEP], packed.blocks[0, SHAPE]
    narrow = packed.items.shape[1] == 1 and shape != TALLY and rules.what == COST
    while t < len(packed.items) and budget > 0:
        if counters[STOP] + pool.bounds[counters[GROUPS]] + rules.period > len(costs):
            return False
        start, stop = FIRST - counters[GROUPS], counters[STOP]
        least, cut, leader, ready = math.inf, 0, -1, stop  # those from ready on are too young
        _clear(awake, stop, stop + rules.period)
        for i in range(t, min(t + rules.period, len(packed.items))):
            t = i + 1
            awake[BEFORE, unsigned(stop)], awake[CUT, unsigned(stop)] = before[unsigned(i)], i
            stop += before[unsigned(i)] < math.inf
            if narrow and not math.isnan(packed.items[unsigned(i), 0]):
                _narrow_step(packed, pool, shape == MOMENTS, i, start, stop)
            else:
                _step(packed, pool, rules.what, i, start, stop)
            ready += ready < stop and awake[CUT, unsigned(ready)] <= t - rules.min_size
            if leader >= 0:  # the last step's leader mostly leads again
                least = awake[BEFORE, unsigned(leader)] + costs[unsigned(leader)]
                cut = int(awake[CUT, unsigned(leader)])
            if leader < 0 or _rivalled(pool, start, ready, least):
                least, cut, leader, consulted = _elect(packed, pool, rules, t, stop)
                budget -= consulted
            if least == -math.inf:
                counters[STEP], counters[FAULT] = t, cut
                return True
            best[unsigned(t)], last[unsigned(t)] = least + rules.penalty, cut
        counters[STEP], counters[STOP] = t, stop
        budget -= rules.period * (stop - start + 1)
        budget -= _tidy(packed, pool, rules, t, least, above(before[t]) + rules.slack)
    return True
