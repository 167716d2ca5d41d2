"""The exact search: one sweep for any number of changes, or one sweep a segment for exactly k."""

import math
from collections.abc import Callable

from fmodel.changepoint._partition import trace_back
from fmodel.changepoint._pelt import Sweep, blank, pelt
from fmodel.changepoint._problem import Problem, no_finite_cost, problem_of
from fmodel.changepoint._result import Segmentation
from fmodel.core import Batch, Bic, Criterion, Estimable, Floats, Progress
from fmodel.core._outcome import fallible, silent
from fmodel.core._types import S, Theta, X


@fallible
def segment(
    data: Batch[X],
    model: Estimable[X, Theta, S],
    *,
    criterion: Criterion = Bic(),
    changes: int | None = None,
    min_size: int | None = None,
    index: Batch[object] | None = None,
    progress: Progress | None = None,
) -> Segmentation[Theta, S]:
    """The best segmentation under the criterion, exactly.

    Args:
        data: The series, in order.
        model: What each segment follows, with a theta of its own.
        criterion: When one more change is worth having.
        changes: Exactly this many changes, wherever they are best.
        min_size: The fewest items in a segment, gaps aside. By default, the model's ``dof``.
        index: A label for each position. By default, the index of a pandas input.
        progress: Told ``(done, total)`` from time to time.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> found = run(segment([1, 0, 2, 1, 9, 12, 8, 11], Poisson()))
    >>> found.changes, [s.theta for s in found.segments]
    ((4,), [1.0, 10.0])
    """
    problem = problem_of("segment", data, model, criterion, changes, min_size, index)
    return problem.solved(best_cuts(problem, progress or silent))


def best_cuts(problem: Problem[X, Theta, S], progress: Progress) -> list[int]:
    n = problem.series.n
    if problem.changes is not None:
        return _exactly(problem.changes, problem, progress)
    return trace_back(_sweep(problem, None, lambda t: progress(t, n)).last)


def _exactly(changes: int, problem: Problem[X, Theta, S], progress: Progress) -> list[int]:
    n, lasts = problem.series.n, []
    best = blank(n).best
    best[0] = 0.0

    def tell(t: int) -> None:
        progress(len(lasts) * n + t, (changes + 1) * n)

    for _ in range(changes + 1):
        best, last = _sweep(problem, best, tell)
        lasts.append(last)
    if best[n] == math.inf:
        raise no_finite_cost()
    cuts = [n]
    for last in reversed(lasts[1:]):
        cuts.append(int(last[cuts[-1]]))
    return cuts[:0:-1]


def _sweep(
    problem: Problem[X, Theta, S], before: Floats | None, tell: Callable[[int], None]
) -> Sweep:
    problem.model.ss(problem.series.items)
    return pelt(problem, before, tell)
