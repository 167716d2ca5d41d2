"""The plain dynamic programme, which every faster search is held to.

    total(0) = 0
    total(t) = plus(total(s) + cost(xs[s:t]) for s < t)

Costs add along a segmentation, and ``plus`` joins the segmentations, so the two make a semiring.
With the minimum for ``plus``, the total is the cost of the best segmentation. With the soft minimum
it is minus the log of the sum of all their probabilities.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import first_least
from fmodel.changepoint._result import Segment, Segmentation
from fmodel.changepoint._series import checked_min_size, series_of, unusable_cost
from fmodel.core import (
    Batch,
    DataError,
    Fitted,
    Floats,
    Ints,
    Progress,
    S,
    Summary,
    X,
    fallible,
    reporter,
    require_capability,
)

Lasts: TypeAlias = NDArray[np.int32]
"""Where the last segment of each best prefix starts."""


def dynamic_programme(
    n: int,
    costs: Callable[[int, int], Floats],
    plus: Callable[[Floats], float],
    report: Callable[[int], None],
    margin: float = math.inf,
) -> tuple[Floats, Ints]:
    """``total(t)`` for each t, and the earliest start of its last segment that was considered.

    ``costs(first, t)`` is the cost up to ``t`` from each start, from ``first`` on. The earliest
    starts are dropped once they are behind the best by more than the margin.
    """
    totals, firsts = np.zeros(n + 1), np.zeros(n + 2, np.int64)
    for t in range(1, n + 1):
        ways = totals[firsts[t] : t] + costs(int(firsts[t]), t)
        totals[t] = plus(ways)
        firsts[t + 1] = firsts[t] + (ways <= ways.min() + margin).argmax()
        report(t)
    return totals, firsts[:-1]


def soft_minimum(costs: Floats) -> float:
    """``-log(sum(exp(-costs)))``."""
    return -float(np.logaddexp.reduce(-costs))


@fallible
def optimal_partition(
    data: Batch[X],
    summary: Summary[X, S],
    cost: Callable[[S], float],
    *,
    min_size: int = 1,
    index: Batch[object] | None = None,
    progress: Progress | None = None,
) -> Segmentation[None, S]:
    """The segments whose costs have the least sum, for any statistic and any cost of it.

    Nothing is assumed of the cost, so the time is quadratic. It must include the price of a
    segment, and may be ``inf`` to forbid one. The segments have no thetas.

    >>> from fmodel import run
    >>> from fmodel.models import GaussianMean
    >>> model = GaussianMean(sd=1)
    >>> cost = lambda s: 3 - model.ll(s, model.mle(s))
    >>> run(optimal_partition([0, 1, 0, 7, 8, 7, 1], model, cost)).changes
    (3, 6)
    """
    require_capability(summary, Summary, "optimal_partition")
    series = series_of(data, summary, index)
    summary.ss(series.items)  # so that a bad item is named by its place in the whole
    xs, n = series.counted, series.n
    min_size = checked_min_size(min_size, n)

    def checked(s: S, start: int, stop: int) -> float:
        if not (value := float(cost(s))) > -math.inf:
            cure = "make cost return a number, or inf to forbid the segment, or raise min_size"
            raise unusable_cost(value, series.position(start), series.position(stop), cure)
        return value

    stats: list[S] = []  # one for each start, so one more item costs each of them one add_ss
    last, told = [0], reporter(progress)

    def costs(first: int, t: int) -> Floats:
        stats[:] = [summary.add_ss(s, xs[t - 1 : t]) for s in [*stats, summary.ss(xs[:0])]]
        return np.array(
            [checked(stats[s], s, t) if t - s >= min_size else math.inf for s in range(t)]
        )

    def minimum(ways: Floats) -> float:
        last.append(first_least(ways))
        return float(ways[last[-1]])

    best, _ = dynamic_programme(n, costs, minimum, lambda t: told(t, n))
    if best[n] == math.inf:
        raise DataError("every partition has an infinite cost; make cost finite on more segments")
    spans = series.spans(trace_back(last))
    segments = tuple(Segment(a, b, None, summary.ss(series.items[a:b])) for a, b in spans)
    model = cast("Fitted[object, None, S]", summary)
    return Segmentation(
        segments, float(best[n]), model, min_size, series.index, skipped=series.skipped
    )


def trace_back(last: Sequence[int] | Lasts) -> list[int]:
    """The cuts of the best segmentation of all the items."""
    cuts = [len(last) - 1]
    while cuts[-1] > 0:
        cuts.append(int(last[cuts[-1]]))
    return cuts[-2:0:-1]
