"""``_pelt.pelt`` under NumPy. A call of NumPy is slow to start, so each step takes many items.

Write ``C`` for the cost at the mle, and let a step take the items from ``t`` on. No segment from
``s`` to a later ``u`` costs less than ``C(s, t) + C(t, u)``. That rules out most candidates for the
whole step, and only the rest are costed at each of its items.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fmodel._engine import COST, FloatForm, costs_of, item_states, merged, tolerance
from fmodel.changepoint._arrays._running import stretches
from fmodel.changepoint._limits import CELLS, step_size
from fmodel.changepoint._pelt import Sweep, blank
from fmodel.changepoint._problem import Problem
from fmodel.changepoint._series import rows_of
from fmodel.core import Floats, Ints, S, Theta, X


class _Candidates(NamedTuple):
    """Many of ``_pelt.Candidate``, in the order of their cuts."""

    cuts: Ints
    states: Floats
    expiry: Floats
    least: Floats
    """``before[cut] + C(cut, t)``, or ``-inf`` if that is not known."""


def array_sweep(
    problem: Problem[X, Theta, S],
    form: FloatForm[Theta, S],
    given: Floats | None,
    progress: Callable[[int], None],
) -> Sweep:
    """What ``_pelt.pelt`` computes."""
    n, size = len(form), step_size(form)
    best, last = sweep = blank(n)
    before = best if given is None else given
    old = _Candidates(np.empty(0, np.int64), np.empty((form.width, 0)), np.empty(0), np.empty(0))
    for t in range(0, n, size):
        ends = np.arange(t + 1, min(t + size, n) + 1)
        with np.errstate(all="ignore"):
            within = stretches(form, item_states(rows_of(form, slice(t, t + size))))
            totals, starts = _from_earlier(problem, form, before, old, within[:, 0], ends)
            costs = _costs(problem, form, within, ends - 1, ends)
            best[ends] = totals + problem.sweep_penalty
            while True:  # each turn allows one more change within the step
                table = np.vstack([totals, before[ends - 1, None] + costs])
                lower = table.min(axis=0) + problem.sweep_penalty
                settled, best[ends] = given is not None or (lower == best[ends]).all(), lower
                if settled:
                    break
            winners = _first_least(table)
            last[ends] = np.where(winners == 0, starts, t + winners - 1)
            if ends[-1] < n:
                old = _survivors(problem, form, before, old, within[:, :, -1], ends)
        progress(int(ends[-1]))
    return sweep


def _first_least(table: Floats) -> Ints:
    """``first_least`` of each column."""
    least = table.min(axis=0)
    rows: Ints = (table <= least + tolerance(least)).argmax(axis=0)
    return rows


def _costs(
    problem: Problem[X, Theta, S], form: FloatForm[Theta, S], states: Floats, cuts: Ints, ends: Ints
) -> Floats:
    """The cost of the segment from each cut to each end; ``inf`` if it is too short."""
    allowed = ends - cuts[:, None] >= problem.min_size
    costs = np.full(allowed.shape, math.inf)
    chosen = states.reshape(len(states), -1).compress(allowed.ravel(), axis=1)
    costs[allowed] = costs_of(form, chosen, problem.objective.what)
    if not costs.min() > -math.inf:
        end, cut = np.argwhere(~(-math.inf < costs.T))[0]
        raise problem.fault(int(cuts[cut]), int(ends[end]))
    return costs


def _least_costs(
    problem: Problem[X, Theta, S], form: FloatForm[Theta, S], states: Floats, sizes: Ints
) -> Floats:
    """``C`` of each state, as a bound. It is ``-inf`` where there is none, or for too few items."""
    costs = np.full(len(sizes), -math.inf)
    if problem.slack < math.inf:
        allowed = sizes >= problem.min_size
        costs[allowed] = costs_of(form, states.compress(allowed, axis=1), COST)
    return np.where(np.isnan(costs), -math.inf, costs)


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

    def totals_of(rows: Ints, columns: slice = slice(None)) -> Floats:
        states = merged(form, old.states[:, rows, None], heads[:, None, columns])
        cuts = old.cuts[rows]
        return before[cuts, None] + _costs(problem, form, states, cuts, ends[columns])

    totals, starts = np.full(len(ends), math.inf), np.zeros(len(ends), np.int64)
    if not len(old.cuts):
        return totals, starts
    leader = np.where(old.least > -math.inf, old.least, math.inf).argmin()
    reach = totals_of(np.array([leader]))[0]
    reach += tolerance(reach) - _least_costs(problem, form, heads, ends - ends[0] + 1)
    # The first few ends have no bound, so there every candidate is costed.
    few = min(problem.min_size - 1, len(ends))
    hopeful = ~(old.least > reach[few:].max(initial=-math.inf))
    for columns, rows in (
        (slice(few), np.arange(len(old.cuts))),
        (slice(few, None), np.flatnonzero(hopeful)),
    ):
        if count := len(ends[columns]):
            size = max(CELLS // (count * form.width), 1)
            for some in (rows[i : i + size] for i in range(0, len(rows), size)):
                table = np.vstack([totals[columns], totals_of(some, columns)])
                winners, totals[columns] = _first_least(table), table.min(axis=0)
                starts[columns] = np.where(winners, old.cuts[some[winners - 1]], starts[columns])
    return totals, starts


def _survivors(
    problem: Problem[X, Theta, S],
    form: FloatForm[Theta, S],
    before: Floats,
    old: _Candidates,
    tails: Floats,
    ends: Ints,
) -> _Candidates:
    """The candidates after the step. ``tails`` has the states from each of its cuts to its end."""
    t, cuts = int(ends[-1]), np.append(old.cuts, ends - 1)
    states = np.hstack([merged(form, old.states, tails[:, :1]), tails])
    least = before[cuts] + _least_costs(problem, form, states, t - cuts)
    beaten = least > before[t] + problem.slack + tolerance(before[t])
    expiry = np.append(old.expiry, np.full(len(ends), math.inf))
    expiry = np.minimum(expiry, np.where(beaten, t + problem.min_size - 1, math.inf))
    kept = (expiry > t) & (before[cuts] < math.inf)
    return _Candidates(cuts[kept], states.compress(kept, axis=1), expiry[kept], least[kept])
