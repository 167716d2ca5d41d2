"""Binary segmentation: make the one cut that gains most, and go on with the two halves."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fmodel._engine import (
    EVIDENCE,
    Fit,
    are_alike,
    confirmed,
    first_least,
    score_stack,
    scores_at,
    tolerance,
)
from fmodel.changepoint._problem import Problem, problem_of
from fmodel.changepoint._result import Segmentation
from fmodel.core import (
    Batch,
    Bic,
    Criterion,
    Estimable,
    Estimator,
    Evidence,
    Floats,
    Iterative,
    ParameterError,
    Progress,
    S,
    Theta,
    X,
    fallible,
    reporter,
)


@dataclass(frozen=True, order=True)
class _Piece:
    """A stretch of the series with its best cut. Pieces sort by what that cut adds to the cost."""

    loss: float
    start: int
    cut: int
    stop: int
    whole: float = field(compare=False)
    halves: Callable[[], tuple["_Piece", "_Piece"]] = field(compare=False)


def _piece(problem: Problem[X, Theta, S], start: int, before: Floats, after: Floats) -> _Piece:
    """The best of all cuts, from the costs of the items before and after each."""
    totals, stop = before + after, start + len(before) - 1
    best, whole = first_least(totals), float(before[-1])

    def halves() -> tuple[_Piece, _Piece]:
        """Each half shares one end with the piece, and so the costs that grow from that end."""
        cut = start + best
        return (
            _piece(problem, start, before[: best + 1].copy(), problem.tails(start, cut)),
            _piece(problem, cut, problem.heads(cut, stop), after[best:].copy()),
        )

    loss = float(totals[best]) - whole if totals[best] < math.inf else math.inf
    return _Piece(loss, start, start + best, stop, whole, halves)


def _swept(problem: Problem[X, Theta, S], start: int, stop: int) -> _Piece:
    return _piece(problem, start, problem.heads(start, stop), problem.tails(start, stop))


def _scored(problem: Problem[X, Theta, S], start: int, stop: int, fit: Fit[X, Theta, S]) -> _Piece:
    """The best of the cuts that the scores at the stretch's own theta propose."""
    xs, least, model = problem.series.counted[start:stop], problem.min_size, problem.model
    local = scores_at(model, fit.theta, xs) if len(xs) >= 2 * least else None
    found = {}
    if local or are_alike(model, xs):
        criterion = Evidence() if problem.objective.what == EVIDENCE else None
        scores = local.of(xs) if local else np.zeros((len(xs), 1))
        guesses = score_stack(scores).cuts(criterion)[None, 1:]
        guesses[0, : least - 1] = guesses[0, len(xs) - least :] = math.inf
        found = confirmed(fit.near, xs, None, np.arange(len(xs))[None], guesses, np.zeros(1))
    if not found:
        return _swept(problem, start, stop)
    (_, place), (left, right) = min(
        sorted(found.items()), key=lambda own: sum(f.cost for f in own[1])
    )
    cut = start + place + 1

    def halves() -> tuple[_Piece, _Piece]:
        return _scored(problem, start, cut, left), _scored(problem, cut, stop, right)

    return _Piece(left.cost + right.cost - fit.cost, start, cut, stop, fit.cost, halves)


def _whole(problem: Problem[X, Theta, S]) -> _Piece:
    if not isinstance(problem.model, Iterative):
        return _swept(problem, 0, problem.series.n)
    fit = Fit(problem.objective, problem.model.ss(problem.series.items))
    return _scored(problem, 0, problem.series.n, fit)


def _rounding(piece: _Piece) -> float:
    """How far rounding may have moved the piece's loss."""
    return tolerance(piece.whole if piece.whole < math.inf else 0.0)


def _pop_best(queue: list[_Piece]) -> _Piece:
    """The piece of least loss, or the earliest of those that tie."""
    tied = [heapq.heappop(queue)]
    while queue and queue[0].loss <= tied[0].loss + _rounding(tied[0]):
        tied.append(heapq.heappop(queue))
    best, *rest = sorted(tied, key=lambda piece: piece.start)
    for piece in rest:
        heapq.heappush(queue, piece)
    return best


def _greedy_cuts(problem: Problem[X, Theta, S], progress: Progress) -> list[int]:
    n, changes = problem.series.n, problem.changes
    wanted, worth = (n, -problem.penalty) if changes is None else (changes, math.inf)
    cuts: list[int] = []
    queue: list[_Piece] = []
    settled = 0
    fresh: tuple[_Piece, ...] = (_whole(problem),)
    while True:
        for piece in fresh:
            if piece.loss < worth - _rounding(piece):
                heapq.heappush(queue, piece)
            else:
                settled += piece.stop - piece.start
        progress(settled if changes is None else len(cuts), wanted)
        if not queue or len(cuts) == wanted:
            return sorted(cuts)
        piece = queue.pop() if changes is None else _pop_best(queue)  # else all are cut
        cuts.append(piece.cut)
        fresh = piece.halves()


@fallible
def binary_segment(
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
    """A good segmentation, greedily: the best cut first, and no cut is ever moved.

    It takes the arguments of ``segment``, whose cost it can equal but never beat. It pays when the
    model is a class of your own, or ``changes`` is large. A model that is fitted by a search, such
    as ``StudentT``, is fitted only at the few cuts that the gradients of its ``lpr`` propose.

    >>> from fmodel import run
    >>> from fmodel.models import GaussianMean
    >>> run(binary_segment([1, 2, 4], GaussianMean(sd=1), changes=1)).changes
    (2,)
    """
    problem = problem_of(
        "binary_segment", data, model, criterion, changes, min_size, index, estimator, sweeps=0
    )
    problem.series.warn_of_lost_cells(model)
    found = problem.solved_by(_greedy_cuts, reporter(progress))
    cuts = found.changes
    if changes is not None and len(cuts) < changes:
        raise ParameterError(
            f"changes is {changes}, but after {len(cuts)} greedy cuts no segment can be split in "
            f"two of min_size {problem.min_size}; lower changes or min_size, or use segment"
        )
    return found
