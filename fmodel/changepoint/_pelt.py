"""PELT: optimal partitioning that forgets the candidates that can never win again.

A cut never worsens the fit at the mle: ``cost(s, u) >= cost(s, t) + cost(t, u)``. So once starting
at ``s`` has cost more than it does to start afresh at ``t``, it always will.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, S, Theta, X


class Sweep(NamedTuple):
    """One pass of the dynamic programme. Both arrays have an entry for each cut from 0 to n."""

    best: Floats
    """The least cost of the items before the cut, with the penalty for cutting there."""
    last: NDArray[np.int32]
    """Where the last of their segments starts."""


def blank(n: int) -> Sweep:
    return Sweep(np.full(n + 1, math.inf), np.zeros(n + 1, dtype=np.int32))


def pelt(
    problem: Problem[X, Theta, S], before: Floats | None, tell: Callable[[int], None]
) -> Sweep:
    """``best[t] = min(before[s] + cost(s, t)) + penalty``, through ``add_ss`` alone.

    ``before`` is the ``best`` of one segment fewer. None stands for any number: ``best`` itself.
    """
    model, xs, min_size = problem.model, problem.series.without_gaps, problem.min_size
    best, last = sweep = blank(len(xs))
    penalty = problem.penalty if before is None else 0.0
    if before is None:
        before, best[0] = best, 0.0
    stats: dict[int, S] = {}
    expiry: dict[int, int] = {}
    for t in range(1, len(xs) + 1):
        if before[t - 1] < math.inf:
            stats[t - 1] = model.ss(xs[:0])
        x = xs[t - 1 : t]
        stats = {s: model.add_ss(ss, x) for s, ss in stats.items() if expiry.get(s) != t}
        ready = (s for s in stats if t - s >= min_size)
        totals = {s: before[s] + problem.cost(stats[s], s, t) for s in ready}
        if totals:
            last[t] = winner = min(totals, key=totals.__getitem__)
            best[t] = totals[winner] + penalty
        if (
            problem.objective.cuts_never_hurt
        ):  # nothing is known of how an arbitrary message length grows
            for s in totals:
                if totals[s] >= before[t]:  # t takes over only once its segment is long enough
                    expiry.setdefault(s, t + min_size)
        tell(t)
    return sweep
