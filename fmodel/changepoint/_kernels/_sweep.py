"""The compiled sweep, for any model with a float form. Importing this loads numba.

It takes steps of many items, as ``_arrays`` does, and has two more ways to avoid work. Candidates
that can never win are dropped, and those that are far behind are made inactive (``_groups``).

A step's *table* has the state and the cost of every stretch of its items. One table is too small
to vectorise, so those of several steps, the *lanes*, are made together. The stretch of ``k + 1``
items from item ``i`` of a step is in column ``(k * span + i) * lanes + lane`` of the table.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import COST, FloatForm, PackedForm, item_states, rows_of
from fmodel._engine.kernels import helper, kernel_with, subroutine, unsigned
from fmodel.changepoint._kernels._columns import (
    BATCH,
    BEFORE,
    CUT,
    EXPIRY,
    GROUPS,
    HEADS,
    MOST_GROUPS,
    OTHER_SPARE,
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
from fmodel.changepoint._kernels._groups import leader_of, regroup
from fmodel.changepoint._limits import CELLS, Budget, lag_of, require_memory
from fmodel.changepoint._pelt import Sweep, blank
from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, Ints, S, Theta, X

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


@helper
def is_full(plan: Plan, top: int) -> bool:
    """Whether a step may overflow the stack, where the active can take a third more room."""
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
        table, active = plan.table + step % plan.lanes, counters[STARTS + groups]
        first = t + plan.lag
        copy(pool, STATE, table + (plan.lag - 1) * layer, layer, HEADS, size)
        cost(packed, pool, COST, HEADS, size + groups)
        cost(packed, pool, COST, active, top - active)
        for j in range(max(top - plan.shortest_bound + 1, active), top):  # too new to bound
            totals[j] = -math.inf

        leader = leader_of(pool, active, top, min(first - plan.min_size, t - plan.lag))
        reach, led = math.inf, -1.0
        if leader >= 0 and plan.slack < math.inf:  # its totals bound the least ones
            expiry[leader] = max(expiry[leader], first)
            _offer_old(packed, pool, plan, best, last, first, leader, leader + 1, reach, led)
            reach, led = -math.inf, row(pool, CUT, 0)[leader]
            for j in range(min(size, len(best) - first)):
                row(pool, OTHER_SPARE, HEADS)[j] = above(totals[plan.scratch + j])
                reach = _widened(reach, totals[plan.scratch + j], totals[HEADS + j])
        budget -= size * size + regroup(packed, pool, plan, counters, before[max(t, 0)], reach)
        active, top = counters[STARTS + counters[GROUPS]], counters[TOP]
        budget -= _offer_old(packed, pool, plan, best, last, first, active, top, reach, led)
        _offer_new(pool, plan, before, best, last, t, table)
        _move_on(packed.blocks, pool, plan, counters, before, table)


# These were found by timing. Any others give the same answer.
_SIZE, _LANES = 16, 24
_MARGIN = 1.0  # nats
_MOST_ACTIVE, _ACTIVE_PER_NAT = 128, 32
"""Under a high penalty, many become active only at a change, and PELT's test soon drops them."""
_LINE = 8  # doubles in a line of the cache, to which the parts of the pool are aligned


def plan_for(problem: Problem[X, Theta, S], form: FloatForm[Theta, S]) -> Plan:
    lag = lag_of(form, problem.model.dof)
    size = max(_SIZE, lag)
    cells = (size + lag - 1) ** 2
    lanes = min(max(CELLS // (form.width * cells), 1), _LANES)
    steps = lanes * max(min(len(form), CELLS // form.width) // (size * lanes), 1)
    stack = 2 * BATCH * size + MOST_GROUPS  # at first; the scratch is as large, and holds a batch
    parts = HEADS + size, MOST_GROUPS + _LINE, cells * lanes, steps * size + _LINE * lag, stack
    return Plan(
        problem.sweep_penalty,
        problem.min_size,
        problem.objective.what,
        problem.slack,
        min(problem.shortest_bound, lag),
        _MARGIN,
        _MOST_ACTIVE + int(_ACTIVE_PER_NAT * min(problem.sweep_penalty, 30)),
        size,
        lag,
        lanes,
        *accumulate(parts),
    )


def _new_pool(width: int, plan: Plan) -> Floats:
    capacity = plan.scratch - plan.stack
    lines = math.ceil((plan.scratch + capacity) / _LINE) | 1  # an even stride would crowd the cache
    shape = STATE + width, _LINE * lines
    cure = "search a shorter series, or use a smaller model or binary_segment"
    require_memory(8 * math.prod(shape), f"keeping {capacity:,} candidates", cure)
    room = np.zeros(math.prod(shape) + _LINE)
    aligned = room[-room.ctypes.data // 8 % _LINE :]
    return aligned[: math.prod(shape)].reshape(shape)


def compiled_sweep(
    problem: Problem[X, Theta, S],
    form: FloatForm[Theta, S],
    packed: PackedForm,
    given: Floats | None,
    progress: Callable[[int], None],
) -> Sweep:
    """What ``_pelt.pelt`` computes."""
    n, budget, plan = len(form), Budget(form.width), plan_for(problem, form)
    best, last = sweep = blank(n)
    before, room = best if given is None else given, plan.stack - plan.items
    pool, counters = _new_pool(form.width, plan), np.full(STARTS + MOST_GROUPS + 2, plan.stack)
    counters[:STARTS] = 1 - plan.lag, plan.stack, 0
    while (t := int(counters[TIME])) + plan.lag <= n:
        if is_full(plan, top := int(counters[TOP])):
            plan, kept = plan._replace(scratch=2 * plan.scratch - plan.stack), pool[:, :top]
            pool = _new_pool(form.width, plan)
            pool[:, :top] = kept
        coming = rows_of(form, slice(max(t, 0), t + room))
        item_states(coming, out=pool[STATE:, plan.items + max(-t, 0) :])
        steps = min(room - _LINE * plan.lag, n - t - plan.lag + plan.size) // plan.size
        with budget as allowed:
            advance(packed, pool, plan, counters, before, best, last, steps, allowed)
        done = min(int(counters[TIME]) + plan.lag - 1, n)
        problem.require_numbers(best, last, slice(t + plan.lag, done + 1))
        progress(done)
    return sweep
