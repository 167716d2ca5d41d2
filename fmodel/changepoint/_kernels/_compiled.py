"""Running the compiled sweep: its rules, its memory, and its slices. Importing this loads numba."""

import math
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from fmodel._engine import FloatForm, PackedForm, item_states, rows_of
from fmodel.changepoint._kernels._columns import (
    BATCH,
    BOUNDS,
    HEADS,
    MOST_GROUPS,
    STATE,
    TIME,
    TOP,
    Plan,
)
from fmodel.changepoint._kernels._sweep import advance, is_full
from fmodel.changepoint._limits import CELLS, Budget, lag_of, require_memory
from fmodel.changepoint._pelt import Sweep, blank
from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, S, Theta, X

# These were found by timing. Any others give the same answer.
_SIZE, _LANES = 16, 24
_MARGIN = 1.0  # nats
_MOST_AWAKE, _AWAKE_PER_NAT = 128, 32
"""Under a high penalty, many wake only at a change, and PELT's test soon drops them."""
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
        _MOST_AWAKE + int(_AWAKE_PER_NAT * min(problem.sweep_penalty, 30)),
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
    pool, counters = _new_pool(form.width, plan), np.full(BOUNDS + MOST_GROUPS + 2, plan.stack)
    counters[:BOUNDS] = 1 - plan.lag, plan.stack, 0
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
