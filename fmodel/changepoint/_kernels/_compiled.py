"""Running the compiled sweep: its rules, its memory, and its slices. Importing this loads numba."""

import math
from collections.abc import Callable

from fmodel._engine import MESSAGE, PackedForm, two_part_length
from fmodel.changepoint._kernels._columns import least_item_costs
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


def rules_for(problem: Problem[X, Theta, S], packed: PackedForm) -> Rules:
    """The margin and the period were found by timing. Any others give the same answer."""
    fixed = problem.changes is not None
    return Rules(
        penalty=0.0 if fixed else problem.penalty,
        min_size=problem.min_size,
        what=problem.objective.what,
        slack=_slack(packed) if problem.objective.what == MESSAGE else 0.0,
        margin=2.0 if fixed else 0.15 * problem.penalty,
        period=20,
    )


def _slack(packed: PackedForm) -> float:
    """The most that it can take to state the parameters whose precision follows the noise.

    A quiet segment pays more for them than a long and noisy one, so a late start may save less than
    the pruning tests suppose. No segment is quieter than the cheapest single item, or longer than
    the series. Other parameters only grow dearer with length, which the tests allow for.
    """
    n, noisy = len(packed.items), packed.codes[:, 2] > 0
    if not noisy.any():
        return 0.0
    blocks = zip(packed.codes[noisy], n * least_item_costs(packed)[noisy], strict=True)
    return float(
        sum(
            two_part_length(d, v, k, n, cost) - cost
            for (d, v, k), cost in blocks
            if cost < math.inf
        )
    )


def compiled_sweep(
    problem: Problem[X, Theta, S],
    packed: PackedForm,
    rules: Rules,
    before: Floats | None,
    tell: Callable[[int], None],
) -> Sweep:
    """What ``_pelt.pelt`` computes."""
    n, width, budget = len(packed.items), packed.width, Budget(packed.width)
    best, last = sweep = blank(n)
    if before is None:
        before, best[0] = best, 0.0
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
        tell(t)
    return sweep
