"""Every best segmentation over a range of penalties: CROPS (Haynes, Eckley and Fearnhead 2017).

Against the penalty, a segmentation's cost is a straight line whose slope is its number of changes.
The optimum is the lowest of those lines. Given two of them, a search at the penalty where they
cross either finds a lower one, or shows that there is none between them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Generic, NamedTuple

from fmodel._engine import tolerance
from fmodel.changepoint._problem import problem_of
from fmodel.changepoint._result import Segmentation, Theta_co
from fmodel.changepoint._segment import best_cuts
from fmodel.core import (
    Batch,
    Estimable,
    Estimator,
    ParameterError,
    Penalty,
    Progress,
    S,
    Theta,
    X,
    fallible,
    reporter,
)
from fmodel.core._support import non_negative

_SWEEPS = 10  # about how many searches a path takes


@dataclass(frozen=True)
class PathStep(Generic[Theta_co, S]):
    """A segmentation that is the best for every ``Penalty`` from ``low`` to ``high`` nats.

    The segmentation's own ``cost`` is that at the penalty ``low``.
    """

    low: float
    high: float
    segmentation: Segmentation[Theta_co, S]

    @property
    def cost(self) -> float:
        """The cost of the segments alone: minus their log-likelihood."""
        return self.segmentation.cost - self.low * len(self.segmentation.changes)


class _Line(NamedTuple):
    cuts: list[int]
    cost: float
    """Without the penalties."""


def _crossing(more: _Line, fewer: _Line) -> float:
    return (fewer.cost - more.cost) / (len(more.cuts) - len(fewer.cuts))


def _is_below(line: _Line, other: _Line, penalty: float) -> bool:
    """Whether the line is lower at this penalty, by more than rounding."""
    ahead = other.cost - line.cost + penalty * (len(other.cuts) - len(line.cuts))
    return ahead > tolerance(other.cost)


def _lowest_lines(
    best_at: Callable[[float], _Line], low: float, high: float, progress: Progress
) -> list[_Line]:
    """The lines that are the lowest somewhere in the range, by falling number of changes."""
    found, waiting = [best_at(low)], [best_at(high)]
    most, fewest = len(found[0].cuts), len(waiting[0].cuts)
    while waiting:
        more, fewer = found[-1], waiting[-1]
        if len(more.cuts) - len(fewer.cuts) > 1:
            between = best_at(penalty := max(_crossing(more, fewer), low))
            inside = len(fewer.cuts) < len(between.cuts) < len(more.cuts)
            if inside and _is_below(between, more, penalty):
                waiting.append(between)
                continue
        waiting.pop()
        if len(fewer.cuts) < len(more.cuts):
            while found:  # a line that is lowest at just one penalty is no step
                since = _crossing(*found[-2:]) if len(found) > 1 else low
                if _is_below(found[-1], fewer, since):
                    break
                found.pop()
            found.append(fewer)
        progress(most - len(fewer.cuts) + 1, most - fewest + 1)
    if len(found) > 1 and not _is_below(found[-1], found[-2], high):
        found.pop()
    return found


@fallible
def penalty_path(
    data: Batch[X],
    model: Estimable[X, Theta, S],
    *,
    low: float,
    high: float,
    min_size: int | None = None,
    estimator: Estimator[Theta, S] | None = None,
    index: Batch[object] | None = None,
    progress: Progress | None = None,
) -> tuple[PathStep[Theta, S], ...]:
    """Every answer that ``segment`` gives for a ``Penalty`` from ``low`` to ``high`` nats.

    The steps come in rising penalty, and so in falling number of changes. A step that holds over
    a wide range of penalties is a safe choice. The other arguments are those of ``segment``.

    >>> from fmodel import run
    >>> from fmodel.models import GaussianMean
    >>> path = run(penalty_path([0, 0, 2, 2, 9, 9], GaussianMean(sd=1), low=1, high=50))
    >>> [(round(step.low, 1), round(step.high, 1), step.segmentation.changes) for step in path]
    [(1.0, 2.0, (2, 4)), (2.0, 42.7, (4,)), (42.7, 50.0, ())]
    """
    low, high, progress = non_negative("low", low), non_negative("high", high), reporter(progress)
    if low > high:
        raise ParameterError(f"low is {low:g} and high is {high:g}; low must not be the greater")
    problem = problem_of(
        "penalty_path", data, model, Penalty(high), None, min_size, index, estimator, _SWEEPS
    )
    problem.series.warn_of_lost_cells(problem.model)

    def best_at(penalty: float) -> _Line:
        cuts = best_cuts(replace(problem, penalty=min(penalty, problem.penalty)), reporter(None))
        return _Line(cuts, replace(problem, penalty=0.0).solved(cuts).cost)

    lines = _lowest_lines(best_at, low, high, progress)
    ends = [low, *(min(max(_crossing(*pair), low), high) for pair in pairwise(lines)), high]
    return tuple(
        PathStep(start, stop, replace(problem, penalty=start).solved(line.cuts))
        for line, (start, stop) in zip(lines, pairwise(ends), strict=True)
    )
