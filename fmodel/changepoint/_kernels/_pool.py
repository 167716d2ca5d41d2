"""The compiled search's working memory, and how its columns are copied, merged and costed.

The memory is one matrix, the *pool*, with a column for each state. One matrix makes for few
arguments, and the time to compile a call grows with their number. Importing this loads numba.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple, cast

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from fmodel._engine import (
    COLUMNS,
    FIELD,
    FIELDS,
    FINEST,
    MOMENTS,
    ROUNDING,
    SHAPE,
    FloatForm,
    PackedForm,
)
from fmodel._engine.kernels import block_costs_between, helper, subroutine
from fmodel.changepoint._limits import CELLS, lag_of, require_memory
from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, Ints, S, Theta, X

SPARE, OTHER_SPARE, TOTAL, EXPIRY, CUT, BEFORE, STATE = range(7)
"""The rows. ``EXPIRY``, ``CUT`` and ``BEFORE`` are those of ``_pelt.Candidate``, and ``TOTAL`` is
``BEFORE`` plus a cost. The fields of the state start at ``STATE``."""

EMPTY, HEADS = 0, 1
"""A column that stays empty, and the first of the *heads*: a step's items up to each end."""
MOST_GROUPS = 64

TIME, TOP, GROUPS, STARTS = range(4)
"""The counters: where the next step starts; the column after the last candidate; and the number of
inactive groups. Group ``g`` starts at column ``counters[STARTS + g]``, and so do the active
candidates, if ``g`` is the number of groups."""


class Plan(NamedTuple):
    """The rules of a sweep, and the first column of each part of its pool."""

    penalty: float
    min_size: int
    what: int
    slack: float
    size: int
    """The ends in a step."""
    lag: int
    """The items from a step's start to its first end."""
    lanes: int
    """The steps whose tables are made together."""
    steps: int
    """The steps whose items are held at a time."""
    bounds: int
    """The lower bound of each group. They follow the heads, so that one call costs both."""
    table: int
    items: int
    stack: int
    """The candidates, in groups."""
    scratch: int
    """As many columns again."""


_SIZE, _LANES = 16, 24  # found by timing; any others give the same answer


def plan_for(problem: Problem[X, Theta, S], form: FloatForm[Theta, S]) -> Plan:
    lag = lag_of(form, problem.model.dof)
    size = max(_SIZE, lag)
    cells = (size + lag - 1) ** 2
    lanes = min(max(CELLS // (form.width * cells), 1), _LANES)
    steps = lanes * max(min(len(form), CELLS // form.width) // (size * lanes), 1)
    stack = 16 * size + MOST_GROUPS  # at first
    parts = HEADS + size, MOST_GROUPS + 1, cells * lanes, steps * size + lag, stack
    rules = problem.penalty, problem.min_size, problem.objective.what, problem.slack
    return Plan(*rules, size, lag, lanes, steps, *accumulate(parts))


def new_pool(width: int, plan: Plan) -> Floats:
    capacity = plan.scratch - plan.stack
    lines = math.ceil((plan.scratch + capacity) / 8) | 1  # an even stride would crowd the cache
    cure = "search a shorter series, or use a smaller model or binary_segment"
    require_memory(64 * lines * (STATE + width), f"keeping {capacity:,} candidates", cure)
    return np.zeros((STATE + width, 8 * lines))


def _emit_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = builder.mul(arguments[1], builder.extract_value(matrix.shape, 1))
    return builder.gep(matrix.data, [builder.add(first, arguments[2])])


def _type_row(context: Any, pool: Any, index: Any, start: Any) -> Any:
    return types.CPointer(pool.dtype)(pool, types.int64, types.int64), _emit_row


row = cast(Callable[[Floats, int, int], Floats], intrinsic(_type_row))
"""``row(pool, i, start)`` is ``pool[i, start:]`` as a bare pointer. Loops over it vectorise, and
compile in half the time of loops over an array."""


@subroutine
def copy(pool: Floats, first_row: int, start: int, step: int, to: int, count: int) -> None:
    """Copy the columns ``start, start + step, ...`` to ``to, to + 1, ...``, from a row down."""
    for i in range(first_row, len(pool)):
        source, target = row(pool, i, start), row(pool, i, to)
        if step:
            for j in range(count):
                target[j] = source[j * step]
        else:
            value = source[0]
            for j in range(count):
                target[j] = value


@helper
def _absorb_numbers(pool: Floats, first: int, start: int, to: int, count: int) -> None:
    """``absorb`` for the moments of one column, in one loop."""
    n, other_n = row(pool, first, to), row(pool, first, start)
    mean, other_mean = row(pool, first + 1, to), row(pool, first + 1, start)
    squares, other_squares = row(pool, first + 2, to), row(pool, first + 2, start)
    for j in range(count):
        had, gained, apart = n[j], other_n[j], other_mean[j] - mean[j]
        step = gained / (had + gained if gained else 1.0) * apart
        n[j], mean[j] = had + gained, mean[j] + step
        squares[j] += other_squares[j] + had * step * apart


@subroutine
def absorb(blocks: Ints, pool: Floats, start: int, to: int, count: int) -> None:
    """Merge the states from ``start`` on into those from ``to`` on. Moments take Chan's update."""
    shares, weights = row(pool, SPARE, to), row(pool, OTHER_SPARE, to)
    for b in range(len(blocks)):
        first = STATE + blocks[b, FIELD]
        means = blocks[b, COLUMNS] if blocks[b, SHAPE] == MOMENTS else 0
        if not means:
            for i in range(first, first + blocks[b, FIELDS]):
                own, other = row(pool, i, to), row(pool, i, start)
                for j in range(count):
                    own[j] += other[j]
            continue
        if means == 1:
            _absorb_numbers(pool, first, start, to, count)
            continue
        own, other = row(pool, first, to), row(pool, first, start)
        for j in range(count):
            had, gained = own[j], other[j]
            share = gained / (had + gained if gained else 1.0)
            own[j], shares[j], weights[j] = had + gained, share, had * share
        product = first + 1 + means
        for i in range(first + 1, first + 1 + means):
            x, other_x = row(pool, i, to), row(pool, i, start)
            for k in range(i, first + 1 + means):
                y, other_y = row(pool, k, to), row(pool, k, start)
                own, other = row(pool, product, to), row(pool, product, start)
                for j in range(count):
                    own[j] += other[j] + weights[j] * (other_x[j] - x[j]) * (other_y[j] - y[j])
                product += 1
            for j in range(count):
                x[j] += shares[j] * (other_x[j] - x[j])


@subroutine
def cost(packed: PackedForm, pool: Floats, what: int, start: int, count: int) -> None:
    """Set ``TOTAL`` in the columns from ``start`` on."""
    totals, costs = row(pool, TOTAL, start), row(pool, SPARE, start)
    so_far = row(pool, BEFORE, start)
    for b in range(len(packed.blocks)):
        block_costs_between(packed, b, pool[STATE:], start, start + count, what, pool[SPARE])
        for j in range(count):
            totals[j] = so_far[j] + costs[j]
        so_far = totals


@subroutine
def select(pool: Floats, start: int, stop: int, to: int, end: int, bar: float, behind: bool) -> int:
    """Copy and count the candidates that last until ``end``, on one side of the bar."""
    totals, expiry, picks = row(pool, TOTAL, 0), row(pool, EXPIRY, 0), row(pool, SPARE, start)
    count = 0
    for j in range(start, stop):
        picks[count] = j
        count += (expiry[j] >= end) & ((totals[j] > bar) == behind)
    for i in range(TOTAL, len(pool)):
        source, target = row(pool, i, 0), row(pool, i, to)
        for j in range(count):
            target[j] = source[int(picks[j])]
    return count


@helper
def above(cost: float) -> float:
    """The most that ties with this cost."""
    return cost + (FINEST + ROUNDING * abs(cost))
