"""Which candidates are kept, and which of those are active. Importing this loads numba.

Candidates that are far behind are made *inactive*, in groups. A group that was formed at ``u`` has
one *lower bound*, which is updated like a candidate at ``u`` that was reached at the group's least
``q(s) + C(s, u)``. Since ``C(s, t) >= C(s, u) + C(u, t)``, no member costs less than the bound, so
the group is activated only when the bound comes within reach of the leader. Groups merge as the
digits of a counter carry, so there are few of them even when little can be dropped.

The *dual test* drops candidates. Write ``q(s)`` for the cost of reaching cut ``s``, ``S(s)`` for
the statistic of the items from there to now, which is ``t``, and ``C`` for its cost at the mle. If,
for a *rival* ``r`` and some ``mu`` from 0 to 1,

    D(mu) = C(S(s) - mu * S(r)) + q(s) - mu * q(r) - (1 - mu) * q(t) >= 0

then at every theta ``s`` is beaten by ``r`` or by ``t``, and more items cannot change that.
``D(0)`` is PELT's test; the rest is that of DUST (arXiv:2507.02467), with ``mu = λ / (1 + λ)``.
By Hölder's inequality, ``s`` is also beaten when theta is integrated out, as in the evidence.

Any ``mu`` is sound, and no family need say which is best. In terms of ``nu = mu * n(r) / n(s)``, a
Gaussian mean has ``D = D(0) + slope * nu - bend * nu / (1 - nu)``, and every regular family is
nearly Gaussian. The slope is known, so one probe gives the bend, and the next is at the peak.

A round tests all the candidates at once, in vectors: each against the one before it, or each
against the ``leader``.
"""

import math

from fmodel._engine import BOUND, COLUMNS, COST, FIELD, FIELDS, MOMENTS, SHAPE, PackedForm
from fmodel._engine.kernels import helper, subroutine
from fmodel.changepoint._kernels._columns import (
    BEFORE,
    CUT,
    EMPTY,
    EXPIRY,
    GROUPS,
    HEADS,
    MOST_GROUPS,
    OTHER_SPARE,
    SPARE,
    STARTS,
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
from fmodel.core import Floats, Ints

_FIRST_PROBE = 0.5
_NEAREST = 1e-9  # how near nu may come to 1, where no weight is left


@subroutine
def prune_dually(
    packed: PackedForm,
    pool: Floats,
    plan: Plan,
    start: int,
    count: int,
    t: int,
    afresh: float,
    leader: int,
) -> None:
    """Make beaten candidates expire. ``afresh`` is ``q(t)``; ``leader`` is a column or -1."""
    scratch = plan.scratch
    weights, probes = row(pool, SPARE, start), row(pool, OTHER_SPARE, start)
    totals, expiry = row(pool, TOTAL, start), row(pool, EXPIRY, start)
    cuts, before = row(pool, CUT, start), row(pool, BEFORE, start)
    their_totals, their_cuts = row(pool, TOTAL, scratch), row(pool, CUT, scratch)
    rest = row(pool, BEFORE, scratch)  # the rival's q, and then all of D but C
    rivals = start - 1 if leader < 0 else leader
    bar = above(afresh) + plan.slack
    tied = above(above(above(afresh)))
    for turn in range(2):
        copy(pool, TOTAL, rivals, int(leader < 0), scratch, count)
        for j in range(count):
            ratio = (t - cuts[j]) / (t - their_cuts[j])
            rivals_bar = tied if ratio < 1 else afresh  # a tie goes to the earlier
            slope = ratio * (rivals_bar - their_totals[j])
            bend = (totals[j] - bar + slope * _FIRST_PROBE - probes[j]) * (1 / _FIRST_PROBE - 1)
            peak = 1 - math.sqrt(abs(bend) / slope + _NEAREST**2)
            nu = peak if bend < math.inf else _FIRST_PROBE / 4  # no data could have that state
            nu = nu if turn else _FIRST_PROBE
            useful = (nu > 0) & (slope > 0) & (ratio != 1) & (_FIRST_PROBE * ratio < 1)
            weights[j] = -min(nu * ratio, 1.0) if useful else math.nan
            rest[j] = before[j] - bar + weights[j] * (rest[j] - rivals_bar)
        for b in range(len(packed.blocks)):
            first = STATE + packed.blocks[b, FIELD]
            means = packed.blocks[b, COLUMNS] if packed.blocks[b, SHAPE] == MOMENTS else 0
            for field in range(packed.blocks[b, FIELDS]):
                theirs = row(pool, first + field, scratch)
                for j in range(0 if 1 <= field <= means else count):
                    theirs[j] *= weights[j]
        absorb(packed.blocks, pool, start, scratch, count)
        cost(packed, pool, BOUND, scratch, count)
        for j in range(count):
            probes[j] = probe = their_totals[j]
            beaten = (probe >= 0) & (probe < math.inf)
            expiry[j] = min(expiry[j], t + plan.min_size - 1.0 if beaten else math.inf)


_MANY = 2000
"""The dual test is tried if so many have just been activated. Keeping fewer is cheaper."""
_FAN_IN, _LARGE_FAN_IN = 16, 3
"""A group is activated, pruned and merged once those above it are this many times as big. The
second holds past ``_MANY``, where merging lets the dual test shrink them."""
_FEW_ACTIVE = 2
"""If more stay active, they are tested against their leader. Most are the neighbours of the last
change, which would else stay within reach for good."""
_SMALLEST_GROUP = 4
"""In steps. Until there are so many active candidates, it is cheaper to leave them so."""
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
def _deactivate(
    pool: Floats, plan: Plan, counters: Ints, start: int, stop: int, bar: float
) -> None:
    """Make a new inactive group of the candidates behind the bar, and move the rest above it.

    Each that moves leaves an expired column, since moving the inactive ones would take longer.
    """
    totals, expiry, picks = row(pool, TOTAL, 0), row(pool, EXPIRY, 0), row(pool, SPARE, start)
    end, active, inactive, lowest = counters[TIME] + plan.lag, 0, 0, math.inf
    for j in range(start, stop):
        if expiry[j] >= end:
            if totals[j] > bar:
                inactive, lowest = inactive + 1, min(lowest, totals[j])
            else:
                picks[active], active = j, active + 1
    _gather(pool, start, active, plan.scratch)
    for j in range(active):
        expiry[int(picks[j])] = -math.inf
    if 4 * inactive < 3 * (stop - start):
        stop = _compact(pool, start, stop, end)
    copy(pool, TOTAL, plan.scratch, 1, stop, active)
    group = counters[GROUPS]
    copy(pool, STATE, EMPTY, 0, plan.bounds + group, 1)
    row(pool, BEFORE, plan.bounds)[group] = lowest
    counters[STARTS + group + 1], counters[TOP] = stop, stop + active
    counters[GROUPS] = group + (inactive > 0)


@helper
def _leads(packed: PackedForm, pool: Floats, plan: Plan, bound: int) -> bool:
    """Whether a group's bound is level with the leader, or ahead, at some end of the step."""
    copy(pool, BEFORE, bound, 0, plan.scratch, plan.size)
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
    """Prune and regroup, so that all candidates within reach are active. Returns the number seen.

    The groups' bounds and the active candidates must have their totals. The heads must have
    the leader's, in ``OTHER_SPARE``.
    """
    t, top, groups, kept = counters[TIME], counters[TOP], counters[GROUPS], 0
    totals, expiry, bar = row(pool, TOTAL, 0), row(pool, EXPIRY, 0), above(afresh) + plan.slack
    while kept < groups < MOST_GROUPS:
        low, high = counters[STARTS + kept], counters[STARTS + kept + 1]
        bound = plan.bounds + kept
        fan_in = _LARGE_FAN_IN if top - high > _MANY else _FAN_IN
        if top - high >= fan_in * max(high - low, plan.size) or not totals[bound] <= bar:
            break
        if not totals[bound] > reach and (reach == math.inf or _leads(packed, pool, plan, bound)):
            break
        kept += 1
    start, active = counters[STARTS + kept], counters[STARTS + groups]
    if kept == groups and top - active < _SMALLEST_GROUP * plan.size:
        return 0
    for group in range(kept, groups):
        low, high = counters[STARTS + group], counters[STARTS + group + 1]
        copy(pool, STATE, plan.bounds + group, 0, plan.scratch, high - low)
        absorb(packed.blocks, pool, plan.scratch, low, high - low)
        cost(packed, pool, COST, low, high - low)
    for j in range(start, top):
        expiry[j] = min(expiry[j], t + plan.min_size - 1.0 if totals[j] > bar else math.inf)
    handled, rounds = top - start, 0
    while bar < math.inf and (top - active > plan.most_active or handled > _MANY or rounds):
        had, top = top - start, _compact(pool, start, top, t + plan.lag)
        if top - start <= plan.size or (rounds > 1 and top - start > _WORTH_A_ROUND * had):
            break
        leader = leader_of(pool, start, top, t - plan.lag) if rounds == 1 else -1
        prune_dually(packed, pool, plan, start + 1, top - start - 1, t, afresh, leader)
        rounds += 1
    counters[GROUPS] = kept
    _deactivate(pool, plan, counters, start, top, reach + plan.margin)
    active, top = counters[STARTS + counters[GROUPS]], counters[TOP]
    leader = leader_of(pool, active, top, t - plan.lag)
    if bar < math.inf and leader >= 0 and _FEW_ACTIVE < top - active <= plan.size:
        prune_dually(packed, pool, plan, active, top - active, t, afresh, leader)
    return int(handled)
