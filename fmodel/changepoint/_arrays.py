"""``_pelt.pelt`` under NumPy. A call of NumPy is slow to start, so each step takes many items.

Write ``C`` for the cost at the mle, and let a step take the items from ``t`` on. No segment from
``s`` to a later ``u`` costs less than ``C(s, t) + C(t, u)``. That rules out most candidates for the
whole step, and only the rest are costed at each of its ends.

A few items can be fitted all but exactly, and then bound nothing. So the steps overlap: a step's
first end is ``lag`` items after its start.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fmodel._engine import COST, FloatForm, costs_of, item_states, merged, rows_of, tolerance
from fmodel.changepoint._limits import CELLS, lag_of, step_size
from fmodel.changepoint._pelt import Sweep, blank
from fmodel.changepoint._problem import Problem
from fmodel.core import Floats, Ints, S, Theta, X


def stretches(form: FloatForm[Theta, S], states: Floats) -> Floats:
    """``[:, i, j]`` is the merge of the columns from ``i`` to ``j``. It is junk if ``j < i``."""
    width, count = states.shape
    table = np.zeros((width, count, count))  # [:, k, j] merges the k + 1 columns that end at j
    table[:, 0], known = states, 1
    while known < count:
        more = min(known, count - known)
        earlier, later = table[:, :more, :-known], table[:, known - 1, None, known:]
        table[:, known : known + more, known:] = merged(form, earlier, later)
        known += more
    ends = np.arange(count)
    found: Floats = table.reshape(width, -1).take((ends - ends[:, None]) * count + ends, axis=1)
    return found


class _Candidates(NamedTuple):
    """Many of ``_pelt.Candidate``, in the order of their cuts."""

    cuts: Ints
    states: Floats
    expiry: Floats
    least: Floats
    """``before[cut] + C(cut, t)``, or ``-inf`` if that is no bound."""


def array_sweep(
    problem: Problem[X, Theta, S],
    form: FloatForm[Theta, S],
    given: Floats | None,
    progress: Callable[[int], None],
) -> Sweep:
    """What ``_pelt.pelt`` computes."""
    n, size, lag = len(form), step_size(form), lag_of(form, problem.model.dof)
    best, last = sweep = blank(n)
    before = best if given is None else given
    old = _Candidates(np.empty(0, np.int64), np.empty((form.width, 0)), np.empty(0), np.empty(0))
    for t in range(0, max(n - lag, 0) + 1, size):
        cuts, skipped = np.arange(t, min(t + size + lag - 1, n)), lag - 1 if t else 0
        ends = cuts[skipped:] + 1
        with np.errstate(all="ignore"):
            within = stretches(form, item_states(rows_of(form, slice(t, ends[-1]))))
            totals, starts = _from_earlier(problem, form, before, old, within[:, 0, skipped:], ends)
            costs = _costs(problem, form, within[:, :, skipped:], cuts, ends)
            best[ends] = totals + problem.sweep_penalty
            while True:  # each turn allows one more change within the step
                table = np.vstack([totals, before[cuts, None] + costs])
                lower = np.fmin.reduce(table) + problem.sweep_penalty
                settled, best[ends] = given is not None or (lower == best[ends]).all(), lower
                if settled:
                    break
            winners = _first_least(table)
            last[ends] = np.where(winners == 0, starts, t + winners - 1)
            if ends[-1] < n:
                old = _survivors(
                    problem, form, before, old, within[:, :size, size - 1], cuts[:size]
                )
        problem.require_numbers(sweep.best, sweep.last, slice(ends[0], ends[-1] + 1))
        progress(int(ends[-1]))
    return sweep


def _first_least(table: Floats) -> Ints:
    """``first_least`` of each column. NaN stands for a cut that cannot be reached."""
    least = np.fmin.reduce(table)
    rows: Ints = ((table == least) | (table <= least + tolerance(least))).argmax(axis=0)
    return rows


def _numbers(costs: Floats) -> Floats:
    """The costs with ``-inf`` for NaN, so that nothing hides it."""
    return np.where(np.isnan(costs), -math.inf, costs)


def _costs(
    problem: Problem[X, Theta, S], form: FloatForm[Theta, S], states: Floats, cuts: Ints, ends: Ints
) -> Floats:
    """The cost of the segment from each cut to each end; ``inf`` if it is too short."""
    allowed = ends - cuts[:, None] >= problem.min_size
    costs = np.full(allowed.shape, math.inf)
    chosen = states.reshape(len(states), -1).compress(allowed.ravel(), axis=1)
    costs[allowed] = _numbers(costs_of(form, chosen, problem.objective.what))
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
        least = _numbers(before[cuts] + costs_of(form, states, COST))
        least[t - cuts < problem.shortest_bound] = -math.inf
    beaten = least > before[t] + problem.slack + tolerance(before[t])
    expiry = np.append(old.expiry, np.full(len(fresh), math.inf))
    expiry = np.minimum(expiry, np.where(beaten, t + problem.min_size - 1, math.inf))
    kept = (expiry > t) & (before[cuts] < math.inf)
    return _Candidates(cuts[kept], states.compress(kept, axis=1), expiry[kept], least[kept])
