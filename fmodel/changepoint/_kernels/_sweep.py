"""The compiled sweep, for any model with a float form. Importing this loads numba.

It takes steps of many items, as ``_arrays`` does, and has two more ways to avoid work. Candidates
that can never win are dropped (``_dual``), and those that are far behind sleep (``_groups``).

A step's *table* has the state and the cost of every stretch of its items. One table is too small
to vectorise, so those of several steps, the *lanes*, are made together. The stretch of ``k + 1``
items from item ``i`` of a step is in column ``(k * span + i) * lanes + lane`` of the table.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import COST, PackedForm
from fmodel._engine.kernels import helper, kernel_with, subroutine, unsigned
from fmodel.changepoint._kernels._columns import (
    BATCH,
    BEFORE,
    BOUNDS,
    CUT,
    EXPIRY,
    GROUPS,
    HEADS,
    OTHER_SPARE,
    STATE,
    TIME,
    TOP,
    TOTAL,
    Plan,
    above,
    absorb,
    copy,
    cost,
    row,
)
from fmodel.changepoint._kernels._groups import leader_of, regroup
from fmodel.core import Floats, Ints

Lasts: TypeAlias = NDArray[np.int32]


@subroutine
def _tabulate(packed: PackedForm, pool: Floats, plan: Plan, items: int) -> None:
    """Make the tables of the steps whose items start at this column.

    The column of each single item also gets a bound, in ``OTHER_SPARE``: the least, over the ends,
    of the cost from that item less the cost from the step's start.
    """
    span, lanes = plan.size + plan.lag - 1, plan.lanes
    for i in range(span):
        copy(pool, STATE, items + i, plan.size, plan.table + i * lanes, lanes)
    for k in range(span):
        here, count = plan.table + k * span * lanes, (span - k) * lanes
        if k:
            copy(pool, STATE, here - span * lanes, 1, here, count)
            absorb(packed.blocks, pool, plan.table + k * lanes, here, count)
        cost(packed, pool, plan.what, here, count)
    for i in range(span):
        least = row(pool, OTHER_SPARE, plan.table + i * lanes)
        for k in range(span - i):
            own = row(pool, TOTAL, plan.table + (k * span + i) * lanes)
            whole = row(pool, TOTAL, plan.table + (k + i) * span * lanes)
            unused = k + 1 < plan.min_size or k + i + 1 < plan.lag
            for lane in range(lanes):
                excess = own[lane] - whole[lane]
                excess = math.inf if unused else excess if abs(excess) < math.inf else -math.inf
                least[lane] = min(least[lane], excess) if k else excess


@subroutine
def _offer(
    best: Floats, last: Lasts, cut: int, rest: float, costs: Floats, step: int, end: int, stop: int
) -> None:
    """Let the segment from the cut win the ends from ``end`` to ``stop``, where it can.

    Its totals are ``rest`` plus every ``step``-th cost. One that is no number becomes ``-inf``,
    so that nothing hides it.
    """
    for j in range(stop - end):
        here = unsigned(end + j)
        total, least = rest + costs[j * step], best[here]
        if total > above(least) or least == -math.inf:
            continue
        if not above(total) >= least or cut < last[here]:
            best[here], last[here] = total if total > -math.inf else -math.inf, cut


@subroutine
def _offer_old(
    packed: PackedForm,
    pool: Floats,
    plan: Plan,
    best: Floats,
    last: Lasts,
    first: int,
    start: int,
    stop: int,
    reach: float,
    done: float,
) -> int:
    """Offer the candidates from ``start`` to ``stop`` that are within reach, but for the cut
    ``done``. The step's ends begin at ``first``. Returns the number of states that were costed."""
    totals, cuts, size = row(pool, TOTAL, 0), row(pool, CUT, 0), plan.size
    heads, count, offered = plan.scratch + BATCH * size, 0, 0
    for j in range(start, stop):
        if not totals[j] > reach and cuts[j] != done and row(pool, EXPIRY, 0)[j] >= first:
            copy(pool, BEFORE, j, 0, plan.scratch + count, size)
            copy(pool, STATE, HEADS, 1, heads + count, size)
            cuts[plan.scratch + count], count = cuts[j], count + size
        if count == BATCH * size or (count > 0 and j == stop - 1):
            absorb(packed.blocks, pool, heads, plan.scratch, count)
            cost(packed, pool, plan.what, plan.scratch, count)
            for column in range(plan.scratch, plan.scratch + count, size):
                cut = int(cuts[column])
                end = max(first, cut + plan.min_size)
                costs = row(pool, TOTAL, column + end - first)
                _offer(best, last, cut, plan.penalty, costs, 1, end, min(first + size, len(best)))
            offered, count = offered + count, 0
    return offered


@helper
def _offer_new(
    pool: Floats, plan: Plan, before: Floats, best: Floats, last: Lasts, t: int, table: int
) -> None:
    """Offer the step's own cuts, in order, but for those that the table's bound rules out."""
    first, stop = t + plan.lag, min(t + plan.lag + plan.size, len(best))
    layer, reach = (plan.size + plan.lag - 1) * plan.lanes, -math.inf
    for end in range(first, stop):
        reach = _widened(reach, best[end], row(pool, TOTAL, table)[(end - t - 1) * layer])
    for cut in range(max(t, 0), stop - plan.min_size):
        rest, column = before[cut] + plan.penalty, table + (cut - t) * plan.lanes
        if rest < math.inf and not rest + row(pool, OTHER_SPARE, column)[0] > reach:
            end = max(first, cut + plan.min_size)
            costs = row(pool, TOTAL, column + (end - cut - 1) * layer)
            _offer(best, last, cut, rest, costs, layer, end, stop)


@helper
def _widened(reach: float, least: float, added: float) -> float:
    """The *reach* is the most that a total can now be, and still be the least at some end.

    At this end, it must match ``least`` after gaining ``added``.
    """
    most = above(least) - added
    return max(reach, most if abs(most) < math.inf else math.inf)


@helper
def _move_on(
    blocks: Ints, pool: Floats, plan: Plan, counters: Ints, before: Floats, table: int
) -> None:
    """Add the step's items to the sentries and to those awake, and make its cuts candidates."""
    t, top, groups, size = counters[TIME], counters[TOP], counters[GROUPS], plan.size
    awake, layer = counters[BOUNDS + groups], (size + plan.lag - 1) * plan.lanes
    whole = table + (size - 1) * layer
    copy(pool, STATE, whole, 0, plan.scratch, max(top - awake, groups))
    absorb(blocks, pool, plan.scratch, plan.sentries, groups)
    absorb(blocks, pool, plan.scratch, awake, top - awake)
    copy(pool, STATE, whole, plan.lanes - layer, top, size)
    befores, cuts, expiry = row(pool, BEFORE, top), row(pool, CUT, top), row(pool, EXPIRY, top)
    for j in range(size):
        befores[j] = before[unsigned(t + j)] if 0 <= t + j < len(before) else math.inf
        cuts[j], expiry[j] = t + j, math.inf if befores[j] < math.inf else -math.inf
    counters[TIME], counters[TOP] = t + size, top + size


@helper
def is_full(plan: Plan, top: int) -> bool:
    """Whether a step may overflow the stack, on which those awake can take a third more room."""
    return top + (top - plan.stack) // 3 + 2 * plan.size > plan.scratch


@kernel_with(_nrt=False)
def advance(
    packed: PackedForm,
    pool: Floats,
    plan: Plan,
    counters: Ints,
    before: Floats,
    best: Floats,
    last: Lasts,
    steps: int,
    budget: int,
) -> None:
    """Take steps over the pool's items, until about ``budget`` states are costed or it is full."""
    totals, expiry = row(pool, TOTAL, 0), row(pool, EXPIRY, 0)
    size, layer = plan.size, (plan.size + plan.lag - 1) * plan.lanes
    for step in range(steps):
        t, top, groups = counters[TIME], counters[TOP], counters[GROUPS]
        if budget < 0 or is_full(plan, top):
            break
        if step % plan.lanes == 0:
            _tabulate(packed, pool, plan, plan.items + step * size)
        table, awake = plan.table + step % plan.lanes, counters[BOUNDS + groups]
        first = t + plan.lag
        copy(pool, STATE, table + (plan.lag - 1) * layer, layer, HEADS, size)
        cost(packed, pool, COST, HEADS, size + groups)
        cost(packed, pool, COST, awake, top - awake)
        for j in range(max(top - plan.shortest_bound + 1, awake), top):  # too new to bound
            totals[j] = -math.inf

        leader = leader_of(pool, awake, top, min(first - plan.min_size, t - plan.lag))
        reach, led = math.inf, -1.0
        if leader >= 0 and plan.slack < math.inf:  # its totals bound the least ones
            expiry[leader] = max(expiry[leader], first)
            _offer_old(packed, pool, plan, best, last, first, leader, leader + 1, reach, led)
            reach, led = -math.inf, row(pool, CUT, 0)[leader]
            for j in range(min(size, len(best) - first)):
                row(pool, OTHER_SPARE, HEADS)[j] = above(totals[plan.scratch + j])
                reach = _widened(reach, totals[plan.scratch + j], totals[HEADS + j])
        budget -= size * size + regroup(packed, pool, plan, counters, before[max(t, 0)], reach)
        awake, top = counters[BOUNDS + counters[GROUPS]], counters[TOP]
        budget -= _offer_old(packed, pool, plan, best, last, first, awake, top, reach, led)
        _offer_new(pool, plan, before, best, last, t, table)
        _move_on(packed.blocks, pool, plan, counters, before, table)
