"""Which candidates are kept, and which of those sleep. Importing this loads numba.

Candidates that are far behind go to *sleep*, in groups. A group that fell asleep at ``u`` leaves
one *sentry* awake: a mock candidate at ``u``, reached at the least ``q(s) + C(s, u)`` of the group.
Since ``C(s, t) >= C(s, u) + C(u, t)``, no member is ahead of its sentry, so the group wakes only
when the sentry comes within reach of the lead. Groups merge as the digits of a counter carry, so
there are few sentries even when little can be dropped.
"""

import math

from fmodel._engine import COST, PackedForm
from fmodel._engine.kernels import helper, subroutine
from fmodel.changepoint._kernels._columns import (
    BEFORE,
    BOUNDS,
    CUT,
    EMPTY,
    EXPIRY,
    GROUPS,
    HEADS,
    MOST_GROUPS,
    OTHER_SPARE,
    SPARE,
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
from fmodel.changepoint._kernels._dual import prune_dually
from fmodel.core import Floats, Ints

_MANY = 2000
"""The dual test is tried if so many have just woken. Keeping fewer is cheaper."""
_FAN_IN, _LARGE_FAN_IN = 16, 3
"""A group wakes, to be pruned and merged, once those above it are this many times as big. The
second holds past ``_MANY``, where merging lets the dual test shrink them."""
_FEW_AWAKE = 2
"""If more stay awake, they are tested against their leader. Most are the neighbours of the last
change, which would else stay within reach for good."""
_SMALLEST_GROUP = 4
"""In steps. Until there are so many candidates awake, it is cheaper to leave them so."""
_WORTH_A_ROUND = 0.7
"""The dual test is repeated while it keeps no more than this share."""


@subroutine
def leader_of(pool: Floats, start: int, stop: int, latest: int) -> int:
    """The column of the least total, among the candidates up to the cut ``latest``; or -1."""
    totals, cuts, leader, least = row(pool, TOTAL, 0), row(pool, CUT, 0), -1, math.inf
    for j in range(start, stop):
        if -math.inf < totals[j] < least and cuts[j] <= latest:
            leader, least = j, totals[j]
    return leader


@subroutine
def _gather(pool: Floats, start: int, count: int, to: int) -> None:
    """Copy the columns that ``SPARE`` lists, from ``start`` on, to those from ``to`` on."""
    picks = row(pool, SPARE, start)
    for i in range(TOTAL, len(pool)):
        source, target = row(pool, i, 0), row(pool, i, to)
        for j in range(count):
            target[j] = source[int(picks[j])]


@subroutine
def _compact(pool: Floats, start: int, stop: int, end: int) -> int:
    """Drop the candidates that expire before ``end``. Returns the column after the rest."""
    expiry, picks, count = row(pool, EXPIRY, 0), row(pool, SPARE, start), 0
    for j in range(start, stop):
        picks[count] = j
        count += expiry[j] >= end
    _gather(pool, start, count, start)
    return start + count


@subroutine
def _settle(pool: Floats, plan: Plan, counters: Ints, start: int, stop: int, bar: float) -> None:
    """Put the candidates that are behind the bar to sleep, as the top group. The rest go above it.

    Each of those leaves an expired column behind, since moving the sleepers would take longer.
    """
    totals, expiry, picks = row(pool, TOTAL, 0), row(pool, EXPIRY, 0), row(pool, SPARE, start)
    end, awake, asleep, lowest = counters[TIME] + plan.lag, 0, 0, math.inf
    for j in range(start, stop):
        if expiry[j] >= end:
            if totals[j] > bar:
                asleep, lowest = asleep + 1, min(lowest, totals[j])
            else:
                picks[awake], awake = j, awake + 1
    _gather(pool, start, awake, plan.scratch)
    for j in range(awake):
        expiry[int(picks[j])] = -math.inf
    if 4 * asleep < 3 * (stop - start):
        stop = _compact(pool, start, stop, end)
    copy(pool, TOTAL, plan.scratch, 1, stop, awake)
    group = counters[GROUPS]
    copy(pool, STATE, EMPTY, 0, plan.sentries + group, 1)
    row(pool, BEFORE, plan.sentries)[group] = lowest
    counters[BOUNDS + group + 1], counters[TOP] = stop, stop + awake
    counters[GROUPS] = group + (asleep > 0)


@helper
def _leads(packed: PackedForm, pool: Floats, plan: Plan, sentry: int) -> bool:
    """Whether the sentry is level with the leader, or ahead, at some end of the step."""
    copy(pool, BEFORE, sentry, 0, plan.scratch, plan.size)
    absorb(packed.blocks, pool, HEADS, plan.scratch, plan.size)
    cost(packed, pool, COST, plan.scratch, plan.size)
    totals, leaders, behind = row(pool, TOTAL, plan.scratch), row(pool, OTHER_SPARE, HEADS), 0
    for j in range(plan.size):
        behind += totals[j] > leaders[j]
    return behind < plan.size


@subroutine
def regroup(
    packed: PackedForm, pool: Floats, plan: Plan, counters: Ints, afresh: float, reach: float
) -> int:
    """Wake, prune and put to sleep, so that all within reach are awake. Returns the number handled.

    The sentries, and the candidates that are awake, must have their totals. The heads must have
    the leader's, in ``OTHER_SPARE``.
    """
    t, top, groups, kept = counters[TIME], counters[TOP], counters[GROUPS], 0
    totals, expiry, bar = row(pool, TOTAL, 0), row(pool, EXPIRY, 0), above(afresh) + plan.slack
    while kept < groups < MOST_GROUPS:
        low, high = counters[BOUNDS + kept], counters[BOUNDS + kept + 1]
        sentry = plan.sentries + kept
        fan_in = _LARGE_FAN_IN if top - high > _MANY else _FAN_IN
        if top - high >= fan_in * max(high - low, plan.size) or not totals[sentry] <= bar:
            break
        if not totals[sentry] > reach and (reach == math.inf or _leads(packed, pool, plan, sentry)):
            break
        kept += 1
    start, awake = counters[BOUNDS + kept], counters[BOUNDS + groups]
    if kept == groups and top - awake < _SMALLEST_GROUP * plan.size:
        return 0
    for group in range(kept, groups):
        low, high = counters[BOUNDS + group], counters[BOUNDS + group + 1]
        copy(pool, STATE, plan.sentries + group, 0, plan.scratch, high - low)
        absorb(packed.blocks, pool, plan.scratch, low, high - low)
        cost(packed, pool, COST, low, high - low)
    for j in range(start, top):
        expiry[j] = min(expiry[j], t + plan.min_size - 1.0 if totals[j] > bar else math.inf)
    handled, rounds = top - start, 0
    while bar < math.inf and (top - awake > plan.most_awake or handled > _MANY or rounds):
        had, top = top - start, _compact(pool, start, top, t + plan.lag)
        if top - start <= plan.size or (rounds > 1 and top - start > _WORTH_A_ROUND * had):
            break
        champion = leader_of(pool, start, top, t - plan.lag) if rounds == 1 else -1
        prune_dually(packed, pool, plan, start + 1, top - start - 1, t, afresh, champion)
        rounds += 1
    counters[GROUPS] = kept
    _settle(pool, plan, counters, start, top, reach + plan.margin)
    awake, top = counters[BOUNDS + counters[GROUPS]], counters[TOP]
    champion = leader_of(pool, awake, top, t - plan.lag)
    if bar < math.inf and champion >= 0 and _FEW_AWAKE < top - awake <= plan.size:
        prune_dually(packed, pool, plan, awake, top - awake, t, afresh, champion)
    return int(handled)
