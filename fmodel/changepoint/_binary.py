"""Binary segmentation: make the one cut that gains most, and go on with the two halves."""

import heapq
import math
from dataclasses import dataclass, field

from fmodel._engine import first_least, tolerance
from fmodel.changepoint._problem import Problem, problem_of
from fmodel.changepoint._profile import heads, tails
from fmodel.changepoint._result import Segmentation
from fmodel.core import (
    Batch,
    Bic,
    Criterion,
    Estimable,
    Estimator,
    Floats,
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
    heads: Floats = field(compare=False)
    tails: Floats = field(compare=False)


def _piece(start: int, heads: Floats, tails: Floats) -> _Piece:
    totals = heads + tails
    best = first_least(totals)
    loss = float(totals[best]) - float(heads[-1]) if totals[best] < math.inf else math.inf
    return _Piece(loss, start, start + best, start + len(totals) - 1, heads, tails)


def _halves(problem: Problem[X, Theta, S], piece: _Piece) -> tuple[_Piece, _Piece]:
    """Each half shares one end with the piece, and so the costs that grow from that end."""
    start, cut, stop = piece.start, piece.cut, piece.stop
    return (
        _piece(start, piece.heads[: cut - start + 1].copy(), tails(problem, start, cut)),
        _piece(cut, heads(problem, cut, stop), piece.tails[cut - start :].copy()),
    )


def _rounding(piece: _Piece) -> float:
    """How far rounding may have moved the piece's loss."""
    whole = float(piece.heads[-1])
    return tolerance(whole if whole < math.inf else 0.0)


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
    fresh: tuple[_Piece, ...] = (_piece(0, heads(problem, 0, n), tails(problem, 0, n)),)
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
        fresh = _halves(problem, piece)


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
    model is a class of your own, or ``changes`` is large.

    >>> from fmodel import run
    >>> from fmodel.models import GaussianMean
    >>> run(binary_segment([1, 2, 4], GaussianMean(sd=1), changes=1)).changes
    (2,)
    """
    problem = problem_of(
        "binary_segment",
        data,
        model,
        criterion,
        changes,
        min_size,
        index,
        estimator=estimator,
        sweeps=0,
    )
    problem.series.warn_of_lost_cells(model)
    cuts = _greedy_cuts(problem, reporter(progress))
    if changes is not None and len(cuts) < changes:
        raise ParameterError(
            f"changes is {changes}, but after {len(cuts)} greedy cuts no segment can be split in "
            f"two of min_size {problem.min_size}; lower changes or min_size, or use segment"
        )
    return problem.solved(cuts)
