"""The compiled sweep, for any model with a float form. Importing this loads numba.

It takes steps of many items, as ``_arrays`` does, and has two more ways to avoid work.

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
from collections.abc import Iterator

import numpy as np

from fmodel._engine import (
    BOUND,
    COLUMNS,
    COST,
    FIELD,
    FIELDS,
    MOMENTS,
    SHAPE,
    FloatForm,
    PackedForm,
    item_states,
    rows_of,
)
from fmodel._engine.kernels import helper, kernel_with, subroutine, unsigned
from fmodel.changepoint._kernels._pool import (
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
    new_pool,
    plan_for,
    row,
    select,
)
from fmodel.changepoint._limits import budgets
from fmodel.changepoint._partition import Lasts
from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, Ints, S, Theta, X

# These were found by timing. Any others give the same answer.
_FIRST_PROBE = 0.5
_NEAREST = 1e-9  # how near nu may come to 1, where no weight is left
_MARGIN = 1.0
"""A candidate is made inactive only when it is this many nats out of reach."""
_MOST_ACTIVE, _ACTIVE_PER_NAT = 128, 32
"""The dual test is tried if more candidates are active. Under a high penalty, many become active
only at a change, and PELT's test soon drops them."""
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


def compiled_steps(
    problem: Problem[X, Theta, S],
    form: FloatForm[Theta, S],
    packed: PackedForm,
    before: Floats,
    best: Floats,
    last: Lasts,
) -> Iterator[int]:
    """What ``_arrays.array_steps`` does."""
    n, budget, plan = len(form), budgets(form.width), plan_for(problem, form)
    pool, counters = new_pool(form.width, plan), np.full(STARTS + MOST_GROUPS + 2, plan.stack)
    counters[:STARTS] = 1 - plan.lag, plan.stack, 0
    while (t := int(counters[TIME])) + plan.lag <= n:
        if (top := int(counters[TOP])) + plan.size > plan.scratch:
            plan, kept = plan._replace(scratch=2 * plan.scratch - plan.stack), pool[:, :top]
            pool = new_pool(form.width, plan)
            pool[:, :top] = kept
        coming = rows_of(form, slice(max(t, 0), t + plan.stack - plan.items))
        item_states(coming, out=pool[STATE:, plan.items + max(-t, 0) :])
        _advance(packed, pool, plan, counters, before, best, last, next(budget))
        yield min(int(counters[TIME]) + plan.lag - 1, n)


@kernel_with(_nrt=False)
def _advance(
    packed: PackedForm,
    pool: Floats,
    plan: Plan,
    counters: Ints,
    before: Floats,
    best: Floats,
    last: Lasts,
    budget: int,
) -> None:
    """Take steps over the pool's items, until about ``budget`` states are costed or it is full."""
    totals, cuts, expiry = row(pool, TOTAL, 0), row(pool, CUT, 0), row(pool, EXPIRY, 0)
    size, layer = plan.size, (plan.size + plan.lag - 1) * plan.lanes
    for step in range(plan.steps):
        t, top, groups = counters[TIME], counters[TOP], counters[GROUPS]
        table, active, first = (
            plan.table + step % plan.lanes,
            counters[STARTS + groups],
            t + plan.lag,
        )
        if budget < 0 or first >= len(best) or top + size > plan.scratch:
            break
        if step % plan.lanes == 0:
            _tabulate(packed, pool, plan, plan.items + step * size)
        copy(pool, STATE, table + (plan.lag - 1) * layer, layer, HEADS, size)
        cost(packed, pool, COST, HEADS, size + groups)
        cost(packed, pool, COST, active, top - active)
        for j in range(max(top - min(plan.min_size, plan.lag) + 1, active), top):
            totals[j] = -math.inf  # it is too new to bound

        leader = _leader_of(pool, active, top, min(first - plan.min_size, t - plan.lag))
        reach, led = math.inf, -1.0
        if leader >= 0 and plan.slack < math.inf:  # its totals bound the least ones
            expiry[leader] = max(expiry[leader], first)
            _offer_old(packed, pool, plan, best, last, first, leader)
            reach, led = -math.inf, cuts[leader]
            for j in range(min(size, len(best) - first)):
                row(pool, OTHER_SPARE, HEADS)[j] = above(totals[plan.scratch + j])
                reach = _widened(reach, totals[plan.scratch + j], totals[HEADS + j])
        budget -= size * size + _regroup(packed, pool, plan, counters, before[max(t, 0)], reach)
        for j in range(counters[STARTS + counters[GROUPS]], counters[TOP]):
            if not totals[j] > reach and cuts[j] != led and expiry[j] >= first:
                _offer_old(packed, pool, plan, best, last, first, j)
                budget -= size
        _offer_new(pool, plan, before, best, last, t, table)
        _move_on(packed.blocks, pool, plan, counters, before, table)


@subroutine
def _tabulate(packed: PackedForm, pool: Floats, plan: Plan, items: int) -> None:
    """Make the tables of the steps whose items start at this column.

    A step's *table* has the state and the cost of every stretch of its items. One is too small to
    vectorise, so those of several steps, the *lanes*, are made together. The stretch of ``k + 1``
    items from item ``i`` of a step is in column ``(k * span + i) * lanes + lane`` of the table.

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
def _extend(packed: PackedForm, pool: Floats, plan: Plan, column: int, what: int) -> None:
    """Put in the scratch the totals of a candidate, or of a bound, at each end of the step."""
    copy(pool, BEFORE, column, 0, plan.scratch, plan.size)
    absorb(packed.blocks, pool, HEADS, plan.scratch, plan.size)
    cost(packed, pool, what, plan.scratch, plan.size)


@subroutine
def _offer_old(
    packed: PackedForm, pool: Floats, plan: Plan, best: Floats, last: Lasts, first: int, column: int
) -> None:
    """Offer a candidate from before the step, whose ends begin at ``first``."""
    _extend(packed, pool, plan, column, plan.what)
    cut, stop = int(row(pool, CUT, column)[0]), min(first + plan.size, len(best))
    end = max(first, cut + plan.min_size)
    _offer(
        best, last, cut, plan.penalty, row(pool, TOTAL, plan.scratch + end - first), 1, end, stop
    )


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
    """Add the step's items to the bounds and the active candidates, and add its cuts to those."""
    t, top, groups, size = counters[TIME], counters[TOP], counters[GROUPS], plan.size
    active, layer = counters[STARTS + groups], (size + plan.lag - 1) * plan.lanes
    whole = table + (size - 1) * layer
    copy(pool, STATE, whole, 0, plan.scratch, max(top - active, groups))
    absorb(blocks, pool, plan.scratch, plan.bounds, groups)
    absorb(blocks, pool, plan.scratch, active, top - active)
    copy(pool, STATE, whole, plan.lanes - layer, top, size)
    befores, cuts, expiry = row(pool, BEFORE, top), row(pool, CUT, top), row(pool, EXPIRY, top)
    for j in range(size):
        befores[j] = before[unsigned(t + j)] if 0 <= t + j < len(before) else math.inf
        cuts[j], expiry[j] = t + j, math.inf if befores[j] < math.inf else -math.inf
    counters[TIME], counters[TOP] = t + size, top + size


@subroutine
def _leader_of(pool: Floats, start: int, stop: int, latest: int) -> int:
    """The column of the least total, among the candidates up to the cut ``latest``; or -1."""
    totals, cuts, leader, least = row(pool, TOTAL, 0), row(pool, CUT, 0), -1, math.inf
    for j in range(start, stop):
        if -math.inf < totals[j] < least and cuts[j] <= latest:
            leader, least = j, totals[j]
    return leader


@subroutine
def _regroup(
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
    crowded = top - active > _MOST_ACTIVE + _ACTIVE_PER_NAT * min(plan.penalty, 30)
    while bar < math.inf and (crowded or handled > _MANY):
        had = top - start
        top = start + select(pool, start, top, start, t + plan.lag, math.inf, False)
        if top - start <= plan.size or (rounds > 1 and top - start > _WORTH_A_ROUND * had):
            break
        leader = _leader_of(pool, start, top, t - plan.lag) if rounds == 1 else -1
        _prune_dually(packed, pool, plan, start + 1, top - start - 1, t, afresh, leader)
        rounds += 1
    _deactivate(pool, plan, counters, kept, top, reach + _MARGIN)
    active, top = counters[STARTS + counters[GROUPS]], counters[TOP]
    leader = _leader_of(pool, active, top, t - plan.lag)
    if bar < math.inf and leader >= 0 and _FEW_ACTIVE < top - active <= plan.size:
        _prune_dually(packed, pool, plan, active, top - active, t, afresh, leader)
    return int(handled)


@helper
def _leads(packed: PackedForm, pool: Floats, plan: Plan, bound: int) -> bool:
    """Whether a group's bound is level with the leader, or ahead, at some end of the step."""
    _extend(packed, pool, plan, bound, COST)
    totals, leaders, behind = row(pool, TOTAL, plan.scratch), row(pool, OTHER_SPARE, HEADS), 0
    for j in range(plan.size):
        behind += totals[j] > leaders[j]
    return behind < plan.size


@subroutine
def _deactivate(
    pool: Floats, plan: Plan, counters: Ints, group: int, stop: int, bar: float
) -> None:
    """Make this group anew of the candidates behind the bar, and move the rest above it."""
    start, end, lowest = counters[STARTS + group], counters[TIME] + plan.lag, math.inf
    active = select(pool, start, stop, plan.scratch, end, bar, False)
    stop = start + select(pool, start, stop, start, end, bar, True)
    copy(pool, TOTAL, plan.scratch, 1, stop, active)
    for j in range(start, stop):
        lowest = min(lowest, row(pool, TOTAL, 0)[j])
    copy(pool, STATE, EMPTY, 0, plan.bounds + group, 1)
    row(pool, BEFORE, plan.bounds)[group] = lowest
    counters[STARTS + group + 1], counters[TOP] = stop, stop + active
    counters[GROUPS] = group + (stop > start)


@subroutine
def _prune_dually(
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
