"""How sure the place of a change is: the likelihood-ratio interval.

Around a true change, the log-likelihood of moving it is a random walk that drifts down on each
side. The chance that one side ever rises by ``c`` nats is at most ``exp(-c)``, for any model. So
the true place is within ``c = -ln(1 - sqrt(level))`` of the best with at least that probability.

A change that was found because it gained more than its price may owe much of that gain to chance.
Given that it passed, it passes by ``c`` nats with a chance of about ``exp(-c)`` wherever the true
change is. So if it passed by less than ``-ln(1 - level)``, no place can be ruled out.
"""

import math
from typing import NamedTuple

import numpy as np

from fmodel.changepoint._problem import problem_of
from fmodel.changepoint._result import Segmentation
from fmodel.changepoint._series import Series
from fmodel.core import (
    Batch,
    Bic,
    DataError,
    Estimable,
    Progress,
    S,
    Theta,
    X,
    fallible,
    in_order,
    reporter,
    wrong_kind,
)
from fmodel.core._support import proper_fraction


class ChangeInterval(NamedTuple):
    """The earliest and the latest position at which the new segment may start, both included."""

    low: int
    high: int


@fallible
def change_intervals(
    data: Batch[X],
    model: Estimable[X, Theta, S],
    segmentation: Segmentation[object, S],
    *,
    level: float = 0.95,
    progress: Progress | None = None,
) -> tuple[ChangeInterval, ...]:
    """For each change, an interval that holds its true position at least ``level`` of the time.

    Each change moves between its two neighbours, which stay, and both thetas are fitted anew. The
    interval takes it that the change exists, and that the model is right. A change that barely paid
    its price may be anywhere between its neighbours. After ``auto_segment``,
    pass its data and the ``model`` of its result.

    >>> from fmodel import run
    >>> from fmodel.changepoint import segment
    >>> from fmodel.models import Poisson
    >>> counts = [1, 0, 2, 1, 0, 4, 9, 12, 8, 11]
    >>> found = run(segment(counts, Poisson()))
    >>> found.changes, run(change_intervals(counts, Poisson(), found))
    ((5,), (ChangeInterval(low=5, high=6),))
    """
    level = min(proper_fraction("level", level), 1 - 1e-15)
    if not isinstance(segmentation, Segmentation):
        raise wrong_kind(segmentation, "a Segmentation")
    data, least = segmentation._searched(data, model), segmentation.min_size
    data = in_order(data, segmentation._names)
    problem = problem_of("change_intervals", data, model, Bic(), None, least, None, sweeps=0)
    cuts, report, found = _cuts(problem.series, segmentation), reporter(progress), []
    position, price = problem.series.position, segmentation._price
    for start, cut, stop in zip(cuts, cuts[1:], cuts[2:], strict=False):
        costs = (ahead := problem.heads(start, stop)) + problem.tails(start, stop)
        barely = price > 0 and ahead[-1] - costs.min() - price < -math.log1p(-level)
        drop = math.inf if barely else -math.log1p(-math.sqrt(level))
        likely = start + np.flatnonzero((costs <= costs.min() + drop) & (costs < math.inf))
        low, high = int(likely.min(initial=cut)), int(likely.max(initial=cut))
        found.append(ChangeInterval(position(low - 1) + 1, position(high)))  # with missing items
        report(len(found), len(cuts) - 2)
    return tuple(found)


def _cuts(series: Series[X], segmentation: Segmentation[object, S]) -> list[int]:
    """The segmentation's changes as cuts of the series, with its two ends."""
    cuts = [0, *map(series.cut, segmentation.changes), series.n]
    if segmentation.size != len(series.items):
        fault = f"it has {segmentation.size} items, and the data {len(series.items)}"
    elif np.diff(cuts).min() < segmentation.min_size:
        fault = f"a segment has fewer than {segmentation.min_size} items that are not missing"
    else:
        return cuts
    raise DataError(f"the segmentation is of other data: {fault}; pass the data that was searched")
