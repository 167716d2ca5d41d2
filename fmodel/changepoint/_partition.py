"""Optimal partitioning: the plain dynamic programme, which every faster search is held to.

    best(0) = 0
    best(t) = min(best(s) + cost(ss(xs[s:t])) for s <= t - min_size)

Each candidate ``s`` keeps its statistic, so one more item costs it one ``add_ss``.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import first_least
from fmodel.changepoint._result import Segment, Segmentation
from fmodel.changepoint._series import checked_min_size, series_of, unusable_cost
from fmodel.core import (
    Batch,
    DataError,
    Progress,
    S,
    Summary,
    X,
    fallible,
    reporter,
    require_capability,
)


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

    best, last, progress = [0.0], [0], reporter(progress)
    stats: list[S] = []
    for t in range(1, n + 1):
        stats = [summary.add_ss(s, xs[t - 1 : t]) for s in [*stats, summary.ss(xs[:0])]]
        totals = [best[s] + checked(stats[s], s, t) for s in range(t - min_size + 1)] or [math.inf]
        last.append(first_least(np.array(totals)))
        best.append(totals[last[t]])
        progress(t, n)
    if best[n] == math.inf:
        raise DataError("every partition has an infinite cost; make cost finite on more segments")
    spans = series.spans(trace_back(last))
    segments = tuple(Segment(a, b, None, summary.ss(series.items[a:b])) for a, b in spans)
    return Segmentation(segments, best[n], summary, min_size, series.index, skipped=series.skipped)


def trace_back(last: Sequence[int] | NDArray[np.int32]) -> list[int]:
    """The cuts, given where the last segment of each best prefix starts."""
    cuts = [len(last) - 1]
    while cuts[-1] > 0:
        cuts.append(int(last[cuts[-1]]))
    return cuts[-2:0:-1]
