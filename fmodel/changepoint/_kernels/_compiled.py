"""Running the compiled sweep: its rules, its memory, and its slices. Importing this loads numba."""

import math
from collections.abc import Callable

from fmodel._engine import PackedForm
from fmodel.changepoint._kernels._pool import (
    FAULT,
    FIRST,
    STEP,
    Rules,
    enlarged,
    new_pool,
    pool_bytes,
)
from fmodel.changepoint._kernels._sweep import advance
from fmodel.changepoint._limits import Budget, require_memory
from fmodel.changepoint._pelt import Sweep, blank
from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, S, Theta, X


def rules_for(problem: Problem[X, Theta, S]) -> Rules:
    """The margin and the period were found by timing. Any others give the same answer."""
    margin = 0.15 * problem.penalty if problem.changes is None else 2.0
    return Rules(
        penalty=problem.sweep_penalty,
        min_size=problem.min_size,
        what=problem.objective.what,
        slack=problem.slack,
        margin=margin if problem.slack < math.inf else math.inf,
        period=20,
    )


def compiled_sweep(
    problem: Problem[X, Theta, S],
    packed: PackedForm,
    given: Floats | None,
    progress: Callable[[int], None],
) -> Sweep:
    """What ``_pelt.pelt`` computes."""
    n, width, budget = len(packed.items), packed.width, Budget(packed.width)
    best, last = sweep = blank(n)
    before, rules = best if given is None else given, rules_for(problem)
    pool = new_pool(width, FIRST + 2 * rules.period)
    while pool.counters[STEP] < n:
        with budget as states:
            room = advance(packed, pool, rules, before, best, last, states)
        t, fault = pool.counters[[STEP, FAULT]].tolist()
        if fault >= 0:
            raise problem.fault(fault, t)
        if not room:
            capacity = min(2 * pool.capacity, n + FIRST + rules.period) + 8
            cure = "search a shorter series, or use a smaller model or binary_segment"
            require_memory(pool_bytes(width, capacity), f"keeping {capacity:,} candidates", cure)
            pool = enlarged(pool, capacity)
        progress(t)
    return sweep
