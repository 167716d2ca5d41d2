"""The exact search: one sweep for any number of changes, or k - 1 sweeps for exactly k."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from fmodel._engine import first_least
from fmodel.changepoint._arrays import array_steps
from fmodel.changepoint._limits import require_memory
from fmodel.changepoint._partition import Lasts, trace_back
from fmodel.changepoint._pelt import pelt
from fmodel.changepoint._problem import Problem, no_finite_cost, problem_of
from fmodel.changepoint._result import Segmentation
from fmodel.core import (
    Batch,
    Bic,
    Criterion,
    Estimable,
    Estimator,
    Floats,
    Progress,
    S,
    Theta,
    X,
    fallible,
    reporter,
)


@fallible
def segment(
    data: Batch[X],
    model: Estimable[X, Theta, S],
    *,
    criterion: Criterion = Bic(),
    estimator: Estimator[Theta, S] | None = None,
    changes: int | None = None,
    min_size: int | None = None,
    index: Batch[object] | None = None,
    progress: Progress | None = None,
) -> Segmentation[Theta, S]:
    """The best segmentation under the criterion, exactly.

    Args:
        data: The series, in order.
        model: What each segment follows, with a theta of its own.
        criterion: When one more change is worth having. Under ``Evidence()`` the prior is fitted to
            the segments, unless the model is already calibrated or its prior is stated.
        estimator: Gives each segment's theta from its statistic, in place of the model's ``mle``.
            It does not move the changes.
        changes: Exactly this many changes, wherever they are best.
        min_size: The fewest items in a segment, not counting missing ones. By default it is the
            model's ``dof``, and up to two more unless the criterion is a ``Penalty``. Under
            ``Evidence()`` it is 1.
        index: A label for each position. By default, the index of a pandas input.
        progress: Called with ``(done, total)`` from time to time.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> found = run(segment([1, 0, 2, 1, 9, 12, 8, 11], Poisson()))
    >>> found.changes, [s.theta for s in found.segments]
    ((4,), [1.0, 10.0])
    """
    problem = problem_of("segment", data, model, criterion, changes, min_size, index, estimator)
    problem.series.warn_of_lost_cells(model)
    return problem.solved_by(best_cuts, reporter(progress))


def best_cuts(problem: Problem[X, Theta, S], progress: Progress) -> list[int]:
    n, changes = problem.series.n, problem.changes
    cure = "ask for fewer changes, give a criterion in their place, or use binary_segment"
    rows = 4 + (changes or 0)  # of 4 bytes: two for each of two bests, and one for each last
    require_memory(4 * rows * n, f"searching {n:,} items for {changes or 'any'} changes", cure)
    if changes is not None:
        return _exactly(changes, problem, progress)
    best, last = _sweep(problem, None, lambda t: progress(t, n))
    if best[n] == math.inf:
        raise no_finite_cost()
    return trace_back(last)


def _sweep(
    problem: Problem[X, Theta, S], given: Floats | None, report: Callable[[int], None]
) -> tuple[Floats, Lasts]:
    """``best`` and ``last`` of ``_pelt.Frontier``, for each number of items, on any path."""
    n, form, packed = problem.series.n, problem.path.form, problem.path.packed
    best, last = np.append(0.0, np.full(n, math.inf)), np.zeros(n + 1, np.int32)
    before = best if given is None else given
    if form is None:
        for frontier in pelt(problem, given):
            best[frontier.t], last[frontier.t] = frontier.best, frontier.last
            report(frontier.t)
        return best, last
    if packed is None:
        steps = array_steps(problem, form, before, best, last)
    else:
        from fmodel.changepoint._kernels._sweep import compiled_steps

        steps = compiled_steps(problem, form, packed, before, best, last)
    for start, stop in pairwise(chain([0], steps)):
        if best[start : stop + 1].min() == -math.inf:  # which marks a cost that is no number
            end = int(best.argmin())
            raise problem.fault(int(last[end]), end)
        report(stop)
    return best, last


def _exactly(changes: int, problem: Problem[X, Theta, S], progress: Progress) -> list[int]:
    """Each sweep adds one segment to the best partitions of every prefix.

    The first segment has only one start and the last only one end, so those two need no sweep.
    """
    n, total = problem.series.n, (changes + 1) * problem.series.n
    best, lasts = problem.heads(0, n), list[Lasts]()
    progress(n, total)
    if not changes:
        return []
    free = replace(problem, penalty=0.0)  # it is the same wherever the changes are
    for _ in range(changes - 1):
        best, last = _sweep(free, best, lambda t: progress((1 + len(lasts)) * n + t, total))
        best[0] = math.inf  # no items make no segment
        lasts.append(last)
    totals = best + problem.tails(0, n)
    progress(total, total)
    if totals.min() == math.inf:
        raise no_finite_cost()
    cuts = [first_least(totals)]
    for last in reversed(lasts):
        cuts.append(int(last[cuts[-1]]))
    return cuts[::-1]
