"""The cost of a stretch of the series as it grows from one end: all that one cut depends on."""

import math

import numpy as np

from fmodel._engine import growing_costs
from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, S, Theta, X


def heads(problem: Problem[X, Theta, S], start: int, stop: int) -> Floats:
    """``cost(start, cut)`` for each cut from ``start`` to ``stop``; ``inf`` if it is too short."""
    return _growing(problem, range(start, stop))


def tails(problem: Problem[X, Theta, S], start: int, stop: int) -> Floats:
    """``cost(cut, stop)`` for the same cuts."""
    return _growing(problem, range(stop - 1, start - 1, -1))[::-1]


def _growing(problem: Problem[X, Theta, S], order: range) -> Floats:
    """Entry i is the cost of the first i items of ``order``, less a sum over those items."""
    form, packed, least = problem.path.form, problem.path.packed, problem.min_size
    if form is None:
        costs = _plain(problem, order)
    else:
        costs = growing_costs(form, packed, order, problem.objective.what, least)
    costs[:least] = math.inf
    for size in np.flatnonzero(~(costs > -math.inf))[:1].tolist():
        raise problem.fault(*_ends(order, size))
    return costs


def _ends(order: range, size: int) -> tuple[int, int]:
    start = min(order[0], order[size - 1])
    return start, start + size


def _plain(problem: Problem[X, Theta, S], order: range) -> Floats:
    model, xs = problem.model, problem.series.counted
    s, costs = model.ss(xs[:0]), np.empty(len(order) + 1)
    for size, i in enumerate(order, 1):
        s = model.add_ss(s, xs[i : i + 1])
        if size >= problem.min_size:
            costs[size] = problem.cost(s, *_ends(order, size))
    return costs
