"""Change points with no settings."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, cast

import numpy as np

from fmodel.changepoint._auto._choice import MOST_SEARCHES, Chooser, items_of, model_of
from fmodel.changepoint._auto._columns import Column, cleaned, read_columns
from fmodel.changepoint._auto._noise import noise_about
from fmodel.changepoint._auto._review import reviewed
from fmodel.changepoint._index import index_of, warn_of_absent_dates
from fmodel.changepoint._problem import problem_of
from fmodel.changepoint._result import Segment, Segmentation
from fmodel.core import Batch, Bic, Estimable, Floats, Progress, X, fallible, reporter
from fmodel.core._support import read_only
from fmodel.models import RegressionTheta


@dataclass(frozen=True, repr=False)
class AutoSegmentation(Segmentation[object, object]):
    """A ``Segmentation`` with the model that ``auto_segment`` chose, and what it set aside.

    A column's theta is its level, or a ``RegressionTheta`` on the position; several make a tuple.

    Attributes:
        trend: Whether the segments are straight lines, and not levels.
        wanders: Whether the series is too like a random walk for a change to be told from chance.
            The changes are then its large turns: a description, and not a test.
        outliers: The positions at which a value was set aside.
        columns: The names of the columns, if there are several.
    """

    model: Estimable[object, object, object]
    trend: bool
    wanders: bool
    outliers: tuple[int, ...]
    columns: tuple[str, ...]
    _items: Floats = field(compare=False)
    """The data as ``model`` reads it. Outliers are NaN, and a line's column follows positions."""

    def __setstate__(self, state: dict[str, Floats]) -> None:
        self.__dict__.update(state, _items=read_only(state["_items"], np.float64))

    def _searched(self, data: Batch[X], model: object) -> Batch[X]:
        ours = model == self.model and len(data) == self.size
        return cast("Batch[X]", self._items) if ours else data

    def _parameters(self, segment: Segment[object, object]) -> Iterator[tuple[str, object]]:
        """Each column's level at the segment's start, and for a line its slope a position."""
        thetas = segment.theta if isinstance(segment.theta, tuple) else (segment.theta,)
        prefixes = [f"{name}." for name in self.columns] or [""]
        for prefix, theta in zip(prefixes, thetas, strict=True):
            if isinstance(theta, RegressionTheta):
                yield f"{prefix}level", float(theta.predict([[segment.start]])[0])
                yield f"{prefix}slope", float(theta.coefficients[0])
            else:
                yield f"{prefix}level", theta

    def _method(self) -> str:
        shape = "straight lines" if self.trend else "levels"
        outliers = f", outliers set aside: {len(self.outliers):,}" if self.outliers else ""
        return f"{shape}{' (the large turns of a wandering series)' * self.wanders}{outliers}"


@fallible
def auto_segment(
    data: Batch[object], *, index: Batch[object] | None = None, progress: Progress | None = None
) -> AutoSegmentation:
    """The changes in level or in trend of one or several columns of numbers, with no settings.

    The answer is the same in any units. Gaps and outliers are skipped, and noise may be
    autocorrelated. It does not look for changes in spread: ``segment`` with ``Gaussian`` does.

    >>> from fmodel import run
    >>> found = run(auto_segment([3, 4, 3, 90, 4, 3, None, 4, 11, 12, 11, 11, 12, 11, 12]))
    >>> found.changes, found.outliers, found.trend
    ((8,), (3,), False)
    """
    names, raws = read_columns(data)
    size, tell = len(raws[0]), reporter(progress)
    labels, min_size = index_of(data, index, size), 3 if size < 50 else 4
    columns = [cleaned(raw, min_size - 1) for raw in raws]
    rough, trend, wanders = _choose([c for c in columns if c.varies], min_size, tell)
    columns, changes = reviewed(columns, noise_about(columns, rough, trend)[0], rough, trend)
    if trend:
        warn_of_absent_dates(labels)
    noises, _ = noise_about(columns, changes, trend)
    sds = [math.sqrt(noise.long_run) * c.unit for noise, c in zip(noises, columns, strict=True)]
    model = model_of([min(max(sd, math.ulp(0)), sys.float_info.max) for sd in sds], trend)
    kept = [np.where(c.outliers, np.nan, raw) for raw, c in zip(raws, columns, strict=True)]
    items: Any = read_only(items_of(kept, trend), np.float64)
    problem = problem_of("auto_segment", items, model, Bic(), None, 1, None)
    ends = sorted({0, *map(problem.series.cut, changes), problem.series.n})
    found = problem.solved(ends[1:-1])
    outliers = np.flatnonzero(np.any([column.outliers for column in columns], axis=0))
    tell(MOST_SEARCHES * size, MOST_SEARCHES * size)
    return AutoSegmentation(
        found.segments,
        found.cost,
        problem.model,
        min(min_size, int(np.diff(ends).min())),
        labels,
        trend,
        wanders,
        tuple(outliers.tolist()),
        names if len(names) > 1 else (),
        items,
    )


def _choose(
    columns: list[Column], min_size: int, progress: Progress
) -> tuple[tuple[int, ...], bool, bool]:
    """The changes, whether there is a trend, and whether the series wanders."""
    n = np.count_nonzero(~np.isnan([c.values for c in columns]).all(axis=0)) if columns else 0
    if n < 2 * min_size:
        return (), False, False
    size, searches = len(columns[0].values), count()

    def next_search() -> Progress:
        done = next(searches) * size
        return lambda t, _: progress(done + t, MOST_SEARCHES * size)

    trial, wanders = Chooser(columns, int(n), min_size, next_search).choice()
    return trial.changes, trial.trend, wanders
