"""``_pelt.pelt`` under NumPy. A call of NumPy is slow to start, so each step takes many items.

Write ``C`` for the cost at the mle, and let a step take the items from ``t`` on. No segment from
``s`` to a later ``u`` costs less than ``C(s, t) + C(t, u)``. That rules out most candidates for the
whole step, and only the rest are costed at each of its ends.

A few items can be fitted all but exactly, and then bound nothing. So the steps overlap: a step's
first end is ``lag`` items after its start.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fmodel._engine import (
    COST,
    FloatForm,
    costs_of,
    item_states,
    merged,
    rows_of,
    scanned,
    tolerance,
)
from fmodel.changepoint._limits import CELLS, lag_of, step_size
from fmodel.changepoint._partition import Lasts
from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, Ints, S, Theta, X


class _Candidates(NamedTuple):
    """Many of ``_pelt.Candidate``, in the order of their cuts."""

    cuts: Ints
    states: Floats
    expiry: Floats
    least: Floats
    """``before[cut] + C(cut, t)``, or ``-inf`` if that is no bound."""


def array_steps(
    problem: Problem[X, Theta, S],
    form: FloatForm[Theta, S],
    before: Floats,
    best: Floats,
    last: Lasts,
) -> Iterator[int]:
    """Fill in ``best`` and ``last``, and say after each step how far they are known."""
    n, size, lag = len(form), step_size(form), lag_of(form, problem.model.dof)
    old = _Candidates(np.empty(0, np.int64), np.empty((form.width, 0)), np.empty(0), np.empty(0))
    for t in range(0, max(n - lag, 0) + 1, size):
        cuts, skipped = np.arange(t, min(t + size + lag - 1, n)), lag - 1 if t else 0
        ends = cuts[skipped:] + 1
        with np.errstate(all="ignore"):
            items = item_states(rows_of(form, slice(t, ends[-1])))
            within = scanned(form, np.triu(items[:, None].repeat(len(cuts), axis=1)))  # i to j
            totals, starts = _from_earlier(problem, form, before, old, within[:, 0, skipped:], ends)
            costs = _costs(problem, form, within[:, :, skipped:], cuts, ends)
            best[ends] = totals + problem.penalty
            while True:  # each turn allows one more change within the step
                table = np.vstack([totals, before[cuts, None] + costs])
                lower = np.fmin.reduce(table) + problem.penalty
                settled, best[ends] = before is not best or (lower == best[ends]).all(), lower
                if settled:
                    break
            winners = _first_least(table)
            last[ends] = np.where(winners == 0, starts, t + winners - 1)
            if ends[-1] < n:
                old = _survivors(
                    problem, form, before, old, within[:, :size, size - 1], cuts[:size]
                )
        yield int(ends[-1])


def _first_least(table: Floats) -> Ints:
    """``first_least`` of each column. NaN stands for a cut that cannot be reached."""
    least = np.fmin.reduce(table)
    rows: Ints = ((table == least) | (table <= least + tolerance(least))).argmax(axis=0)
    return rows


def _costs(
    problem: Problem[X, Theta, S], form: FloatForm[Theta, S], states: Floats, cuts: Ints, ends: Ints
) -> Floats:
    """The cost of the segment from each cut to each end; ``inf`` if it is too short.

    NaN becomes ``-inf``, so that nothing hides it.
    """
    allowed = ends - cuts[:, None] >= problem.min_size
    costs = np.full(allowed.shape, math.inf)
    chosen = states.reshape(len(states), -1).compress(allowed.ravel(), axis=1)
    costs[allowed] = np.fmax(costs_of(form, chosen, problem.objective.what), -math.inf)
    return costs


def _from_earlier(
    problem: Problem[X, Theta, S],
    form: FloatForm[Theta, S],
    before: Floats,
    old: _Candidates,
    heads: Floats,
    ends: Ints,
) -> tuple[Floats, Ints]:
    """For each end, the least total among the old candidates, and its cut.

    ``heads`` has the states of the step's items up to each end.
    """

    def totals_of(rows: Ints) -> Floats:
        states, cuts = merged(form, old.states[:, rows, None], heads[:, None]), old.cuts[rows]
        return before[cuts, None] + _costs(problem, form, states, cuts, ends)

    totals, starts = np.full(len(ends), math.inf), np.zeros(len(ends), np.int64)
    hopeful, lag = np.arange(len(old.cuts)), lag_of(form, problem.model.dof)
    if len(hopeful) * len(ends) * form.width > CELLS // 4:  # else it is quicker to cost them all
        ready = (old.least > -math.inf) & (old.cuts <= ends[0] - max(problem.min_size, 2 * lag))
        leader = np.where(ready, old.least, math.inf).argmin()
        lead, least = totals_of(np.array([leader]))[0], costs_of(form, heads, COST)
        hopeful = np.flatnonzero(~(old.least > (lead + tolerance(lead) - least).max()))
    size = max(CELLS // (len(ends) * form.width), 1)
    for some in (hopeful[i : i + size] for i in range(0, len(hopeful), size)):
        table = np.vstack([totals, totals_of(some)])
        winners, totals = _first_least(table), table.min(axis=0)
        starts = np.where(winners, old.cuts[some[winners - 1]], starts)
    return totals, starts


def _survivors(
    problem: Problem[X, Theta, S],
    form: FloatForm[Theta, S],
    before: Floats,
    old: _Candidates,
    tails: Floats,
    fresh: Ints,
) -> _Candidates:
    """The candidates for the next step. ``tails`` has the states from the fresh cuts up to it."""
    t, cuts = int(fresh[-1]) + 1, np.append(old.cuts, fresh)
    states = np.hstack([merged(form, old.states, tails[:, :1]), tails])
    least = np.full(len(cuts), -math.inf)
    if problem.slack < math.inf:
        least = np.fmax(before[cuts] + costs_of(form, states, COST), -math.inf)
        least[t - cuts < min(problem.min_size, lag_of(form, problem.model.dof))] = -math.inf
    beaten = least > before[t] + problem.slack + tolerance(before[t])
    expiry = np.append(old.expiry, np.full(len(fresh), math.inf))
    expiry = np.minimum(expiry, np.where(beaten, t + problem.min_size - 1, math.inf))
    kept = (expiry > t) & (before[cuts] < math.inf)
    return _Candidates(cuts[kept], states.compress(kept, axis=1), expiry[kept], least[kept])
