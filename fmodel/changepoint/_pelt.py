"""PELT: optimal partitioning that forgets the candidates that can never win again.

A cut never worsens the fit at the mle: ``cost(s, u) >= cost(s, t) + cost(t, u)``. So once starting
at ``s`` has cost more than it does to start afresh at ``t``, it always will.

The search is a scan of ``step`` over the items, and it asks nothing of a model but ``add_ss``. The
searches in ``_arrays`` and ``_kernels`` give the same answers, faster.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Generic, NamedTuple

import numpy as np

from fmodel._engine import COST, first_least, tolerance
from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, S, Theta, X


class Candidate(NamedTuple, Generic[S]):
    """A cut at which the last segment may start."""

    cut: int
    before: float
    """The cost of the items before the cut, with the penalty for cutting."""
    s: S
    """The statistic of the items since the cut."""
    expiry: float = math.inf
    """The last step at which it may win."""


class Frontier(NamedTuple, Generic[S]):
    """What is known after ``t`` items."""

    t: int
    best: float
    """Their least cost, with the penalty for cutting after them."""
    last: int
    """Where the last of their segments starts."""
    candidates: tuple[Candidate[S], ...]


def step(
    problem: Problem[X, Theta, S], given: Floats | None, frontier: Frontier[S], t: int
) -> Frontier[S]:
    """Take in the ``t``-th item: ``best(t) = min(before(s) + cost(s, t)) + penalty``.

    ``before`` is ``best`` itself, unless the ``best`` of one segment fewer is ``given``.
    """
    model, x = problem.model, problem.series.counted[t - 1 : t]
    newest = Candidate(t - 1, frontier.best if given is None else given[t - 1], model.ss(x[:0]))
    alive = [
        c._replace(s=model.add_ss(c.s, x))
        for c in (*frontier.candidates, newest)
        if c.before < math.inf and t <= c.expiry
    ]
    ready = [c for c in alive if t - c.cut >= problem.min_size]
    if not ready:
        return Frontier(t, math.inf, 0, tuple(alive))
    totals = np.array([c.before + problem.cost(c.s, c.cut, t) for c in ready])
    best = float(totals.min()) + problem.penalty
    afresh = best if given is None else given[t]
    judged = (
        # A beaten candidate stays until the segment that starts at t is long enough to take over.
        c._replace(expiry=min(c.expiry, t + problem.min_size - 1))
        if c.before + _least_added(problem, c.s, total - c.before) > afresh + tolerance(afresh)
        else c
        for c, total in zip(ready, totals.tolist(), strict=True)
    )
    return Frontier(t, best, ready[first_least(totals)].cut, (*judged, *alive[len(ready) :]))


def _least_added(problem: Problem[X, Theta, S], s: S, cost: float) -> float:
    """The least that these items, which have this cost, add to the cost of a longer segment."""
    if problem.slack == math.inf:
        return -math.inf
    at_mle = cost if problem.objective.what == COST else -problem.model.ll(s, problem.model.mle(s))
    return at_mle - problem.slack


def pelt(problem: Problem[X, Theta, S], given: Floats | None) -> Iterator[Frontier[S]]:
    """The frontier after each number of items, from none to all."""
    items, start = range(1, problem.series.n + 1), Frontier[S](0, 0.0, 0, ())
    return accumulate(items, partial(step, problem, given), initial=start)
